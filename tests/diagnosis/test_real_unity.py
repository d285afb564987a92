"""Runs and demonstrations from real Unity raise no alarm."""

import numpy as np

from unity_bridge.diagnosis.diagnoser import check_scene
from unity_bridge.diagnosis.evidence import Evidence
from unity_bridge.diagnosis.findings import Setup
from unity_bridge.report.review import review_runs
from unity_bridge.wire.demo_reading import read_demos


def test_runs(shared):
    reviews = {each.behavior: each for each in review_runs([shared / "runs"])}
    assert not [x for each in reviews.values() for x in each.record.findings if x.level == "warning"]
    assert [reviews[name].verdict.kind for name in ("3DBall", "AsteroidsPlayer", "SmallWallJump")] == [
        "learned",
        "learned",
        "still rising",
    ]


def test_demonstrations(shared):
    """Each demonstration is repeated until it is long enough to judge. Its expert counts as already trained."""
    demos = read_demos(str(shared / "unity" / "demos"))
    assert len(demos) == 5
    for _, spec, data, _ in demos:
        evidence = Evidence(spec, lambda actions: actions, 10**6, acts_at_random=False)
        assert any(evidence.add(data._replace(episode_id=data.episode_id + 10**4 * i)) for i in range(10**3))
        assert all(each.rows >= 1000 and np.isfinite(each.low).all() for each in evidence.sensors)
        assert not [each for each in check_scene(evidence, Setup(10**6), is_fresh=False) if each.level == "warning"]
