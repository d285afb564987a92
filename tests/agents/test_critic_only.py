"""Sensors that only the critic reads."""

import numpy as np
import pytest

from tests.agents.probes import DEVICE, best_action, make_agent, value_of
from tests.agents.test_every_agent import exercised
from tests.export.test_export import MEMORY, assert_export_equals
from tests.support.experience import BUFFER, CAMERA, GOAL, VECTOR, random_observations, spec_of
from unity_bridge.checkpoints.weights import design_of
from unity_bridge.common.errors import SceneError


@pytest.mark.parametrize("name", ["bridge_ppo", "bridge_sac", "bridge_auto"])
@pytest.mark.parametrize(("hidden", "memory"), [([VECTOR], None), ([CAMERA, BUFFER, GOAL], MEMORY)])
def test_the_critic_reads_them_and_the_model_takes_and_ignores_them(name, hidden, memory):
    network = {"critic_only": [sensor.name for sensor in hidden], "memory": memory}
    agent, _ = exercised(name, CAMERA, BUFFER, VECTOR, GOAL, network=network)
    model, spec = assert_export_equals(agent.actor, DEVICE), agent.blueprint.spec
    first, other = (
        random_observations(spec, 5, np.random.default_rng(seed), agent.actor.state_size) for seed in (0, 1)
    )
    actions = model.act(spec, first, deterministic=True)[0].continuous
    for index, sensor in enumerate(spec.sensors):

        def seeing(values, index=index):
            return first._replace(sensors=(*first.sensors[:index], values, *first.sensors[index + 1 :]))

        changed = seeing(other.sensors[index])
        is_ignored = np.array_equal(best_action(agent, changed).continuous, best_action(agent, first).continuous)
        assert is_ignored == (sensor in hidden)
        if sensor in hidden:
            broken = seeing(np.full(first.sensors[index].shape, np.nan, np.float32))
            np.testing.assert_array_equal(model.act(spec, broken, deterministic=True)[0].continuous, actions)
        if memory is None:
            assert not np.array_equal(value_of(agent, changed), value_of(agent, first))


@pytest.mark.parametrize(
    ("names", "message"),
    [(["gaol"], r"no sensor named 'gaol'.*'goal'.*'vector' \[3\]"), (["goal", "vector"], "names every sensor")],
)
def test_wrong_names_are_explained(names, message):
    with pytest.raises(SceneError, match=message):
        make_agent("bridge_ppo", spec_of(VECTOR, GOAL), {"critic_only": names})


def test_a_checkpoint_tells_which_sensors_its_actor_ignores():
    plain, hiding = (make_agent("bridge_ppo", spec_of(VECTOR, GOAL), {"critic_only": x}) for x in (None, ["goal"]))
    assert design_of(hiding) == design_of(plain) | {"critic_only": ["sensor 1"]}
