import shutil

import numpy as np
import pytest

from tests.agents.probes import make_agent
from tests.export.test_export import opinionated_actor
from tests.support.commands import ROOT
from tests.support.experience import BUFFER, GOAL, irregular_experience, spec_of
from tests.support.optional import from_mlagents
from unity_bridge.cli.main import main
from unity_bridge.common.errors import ConfigError, SceneError
from unity_bridge.experience import tables
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.export.exporter import export_onnx
from unity_bridge.wire.demo_reading import expert_for, read_demos
from unity_bridge.wire.demo_writing import Recording

SAMPLE = ROOT / "trainer_configs" / "basic" / "large-goal.demo"
BASIC = spec_of(SensorSpec("Basic", (20,)), actions=ActionSpec(0, (3,)))


@pytest.mark.parametrize(
    ("name", "shapes", "actions", "decisions"),
    [
        ("3DBall", [(8,)], ActionSpec(2), 548),
        ("Basic", [(20,)], ActionSpec(0, (3,)), 72),
        ("Food", [(49,), (4,)], ActionSpec(3, (2,)), 3996),
        ("GridWorld", [(3, 64, 84)], ActionSpec(0, (5,)), 39),
        ("Hallway", [(105,), (3,)], ActionSpec(0, (5,)), 4394),
    ],
)
def test_unitys_demonstrations_load(shared, name, shapes, actions, decisions):
    ((_, spec, data, _),) = read_demos(str(shared / "unity" / "demos" / f"Expert{name}.demo"))
    assert ([sensor.shape for sensor in spec.sensors], spec.actions, data.size) == (shapes, actions, decisions)
    if name == "Basic":  # the record that ends an episode is also the next one's first observation
        assert data.observations.sensors[0][data.obs_index].argmax(axis=1)[:15].tolist() == [
            *range(10, 17),
            *range(10, 17),
            10,
        ]
    if name == "GridWorld":  # its actions are recorded a step late: read as they stand, each episode would begin idle
        assert np.count_nonzero(data.action.discrete[data.step == 0]) == 11  # of 13
        assert np.take_along_axis(data.observations.mask[data.obs_index], data.action.discrete, axis=1).all()


def test_what_we_write_reads_back_here_and_in_ml_agents(tmp_path):
    spec = spec_of(BUFFER, SensorSpec("grid", (4, 20, 20), "image"), GOAL, name="A long name, é" * 3)
    data = irregular_experience(make_agent("bridge_dqn", spec))
    data = data.rows(np.isin(data.episode_id, data.episode_id[data.ending != 0])).in_episode_order()
    recording, path = Recording(), tmp_path / "own.demo"
    recording.add(data)
    path.write_bytes(recording.file(spec))

    read = expert_for(spec, read_demos(str(path)))
    for ours, theirs in ((data.obs_index, read.obs_index), (data.next_obs_index, read.next_obs_index)):
        np.testing.assert_equal(
            tables.take(read.observations.sensors, theirs), tables.take(data.observations.sensors, ours)
        )
    np.testing.assert_equal((read.action, read.reward, read.ending), (data.action, data.reward, data.ending))

    loader = from_mlagents("mlagents.trainers.demo_loader")
    # ML-Agents takes an episode's last observation for a decision too.
    buffer = loader.demo_to_buffer(str(path), 1)[1]
    np.testing.assert_array_equal(
        np.array(buffer[loader.BufferKey.DISCRETE_ACTION])[read.obs_index], data.action.discrete
    )
    np.testing.assert_allclose(
        np.array(buffer[loader.ObsUtil.get_name_at(1)])[read.obs_index] * 255,
        read.observations.sensors[1][read.obs_index],
        atol=1e-3,
    )


def test_record_plays_a_model_into_a_file(tmp_path, capsys):
    model, out = tmp_path / "model.onnx", tmp_path / "out.demo"
    model.write_bytes(export_onnx(opinionated_actor(spec_of(SensorSpec("v", (2,)), actions=ActionSpec(1, (2,))))))
    command = ["record", str(model), "--env", "mock:Scripted", "--episodes", "4", "--out", str(out)]
    main(command)
    assert "4 episodes, 24 decisions, mean reward 1.5" in capsys.readouterr().out
    assert read_demos(str(out))[0].data.step.tolist() == [*range(4), *range(4), *range(8), *range(8)]
    with pytest.raises(SystemExit, match="--force"):
        main(command)


def test_a_folder_and_backslashes(tmp_path):
    (tmp_path / "my demos").mkdir()
    for name in ("a.demo", "b.DEMO", "a.demo.meta"):
        shutil.copy(SAMPLE, tmp_path / "my demos" / name)
    expert = expert_for(BASIC, read_demos(f"{tmp_path}\\my demos"))
    assert (expert.size, len(set(expert.episode_id))) == (140, 20)


def test_bad_files_are_named(tmp_path):
    content = SAMPLE.read_bytes()
    for written, expected in [
        (content[:2000], r"cut off after \d+ of its 80 steps"),
        (b"", "damaged, or is not a .demo"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ]:
        (tmp_path / "x.demo").write_bytes(written)
        with pytest.raises(ConfigError, match=rf"x\.demo.*{expected}"):
            read_demos(str(tmp_path / "x.demo"))
    with pytest.raises(ConfigError, match=r"no demonstration at .*y\.demo\. Did you mean 'x\.demo'"):
        read_demos(str(tmp_path / "y.demo"))
    with pytest.raises(ConfigError, match="forward slashes"):
        read_demos("Demos\new.demo")
    with pytest.raises(
        SceneError, match=r"large-goal\.demo has sensors \[20\] and .*\[3\], but .* \[3\] and .* 2 cont"
    ):
        expert_for(spec_of(), read_demos(str(SAMPLE)))


@pytest.mark.filterwarnings("ignore:Unexpected end-group tag")
def test_any_damage_gives_a_clear_error_or_sound_data(tmp_path):
    random, refused = np.random.default_rng(0), 0
    for _ in range(300):
        content = bytearray(SAMPLE.read_bytes())
        for place in random.integers(600, size=2):
            content[place] = random.integers(256)
        (tmp_path / "x.demo").write_bytes(content)
        try:
            assert np.isfinite(expert_for(BASIC, read_demos(str(tmp_path / "x.demo"))).observations.sensors[0]).all()
        except (ConfigError, SceneError):
            refused += 1
    assert 50 < refused < 300
