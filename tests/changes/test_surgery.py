"""A model that starts from another does as that one did, although its scene or its network has changed."""

import numpy as np
import pytest
import torch

from tests.running.test_agents_in_runs import small
from tests.running.test_learner import trained
from tests.support.experience import BUFFER, GOAL, irregular_experience, random_observations, spec_of
from tests.support.running import make_run
from unity_bridge.checkpoints.warm_start import warm_start
from unity_bridge.checkpoints.weights import weights_of
from unity_bridge.common.errors import BridgeError
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.teachers import ActorTeacher
from unity_bridge.learning.updaters.handover import Handover, Plan
from unity_bridge.networks.layers import one_hot
from unity_bridge.running.auto_choice import AutoChoice

CPU = torch.device("cpu")
CAMERA = SensorSpec("camera", (1, 20, 20), "image")
OLD = spec_of(BUFFER, CAMERA, GOAL, SensorSpec("VectorSensor_size3", (3,)), actions=ActionSpec(1, (3,)))
NEW = spec_of(
    SensorSpec("added", (2,)),
    SensorSpec("buffer", (6, 5), "entities"),
    CAMERA,
    SensorSpec("goal", (3,), goal=True),
    SensorSpec("StackingSensor_size2_VectorSensor_size4", (8,)),
    actions=ActionSpec(2, (3, 2)),
)


def settings_of(trainer, **network):
    settings = small(trainer)
    settings.get("overrides", settings)["network_settings"] = {"hidden_units": 8, "normalize": True} | network
    return settings


def learner_of(folder, spec, settings):
    run = make_run(folder, settings)
    return Learner(spec, run, plan=AutoChoice(run).plan_for(spec))


def saved(folder, spec, settings, observations=None):
    """An agent whose weights are all far from 0, as its checkpoint has it."""
    learner = learner_of(folder, spec, settings)
    observations = observations or random_observations(spec, 200, np.random.default_rng(1))
    learner.agent.actor.normalizer.update(observations.sensors, np.arange(200))
    with torch.no_grad():
        for parameter in learner.agent.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    learner.open_curves()
    learner._run.checkpoints_of("Test").save(0, learner.state_dict(), b"")
    learner._run.metrics.close()
    return learner.agent


def carried(folder, spec, settings):
    learner = learner_of(folder / "new", spec, settings)
    return learner.agent, warm_start(learner.agent, learner.settings, folder)


def labels(agent, observations):
    return ActorTeacher(agent.actor, CPU).label(observations)[0]


def in_both_scenes(state_size=0):
    new = random_observations(NEW, 20, np.random.default_rng(0), state_size)
    _, buffer, camera, goal, stacked = new.sensors
    buffer[:, 5] = 0
    return new._replace(sensors=(buffer[:, :5, :4], camera, goal[:, :2], stacked[:, 4:7]), mask=new.mask[:, :3]), new


def values(agent, observations, continuous, discrete):
    observed, critic = agent.actor.observe(observations, CPU), agent.critic
    chosen = one_hot(discrete, agent.blueprint.spec.actions.branches)
    if hasattr(critic, "body"):
        return critic((critic.body or agent.actor.body)(observed))
    if hasattr(critic, "towers"):
        return critic.logits(critic(critic.features(agent.encoded(observed)), continuous), chosen)
    return critic(critic.features(observed), continuous, chosen)


@pytest.mark.parametrize(
    ("trainer", "network"),
    [
        ("bridge_ppo", {"memory": {"sequence_length": 2, "memory_size": 4}}),
        ("bridge_ppo", {"normalize": False, "num_layers": 1}),
        ("bridge_sac", {}),
        ("bridge_auto", {}),
    ],
)
def test_a_grown_scene_changes_neither_actions_nor_values(tmp_path, trainer, network):
    old = saved(tmp_path, OLD, settings := settings_of(trainer, **network))
    new, start = carried(tmp_path, NEW, settings)
    before, now = in_both_scenes(old.actor.state_size)
    wanted, own = labels(old, before), labels(new, now._replace(mask=np.hstack([before.mask, np.ones((20, 2), bool)])))
    np.testing.assert_allclose(own.continuous[..., :1], wanted.continuous, atol=1e-4)
    np.testing.assert_allclose(own.chances[:, :3], wanted.chances, atol=1e-4)
    # The new actions do next to nothing, but are tried.
    np.testing.assert_allclose(own.continuous[..., 1], [[0, -0.1, 0.1]] * 20, atol=1e-3)
    np.testing.assert_allclose(own.chances[:, 3:], [[0.99, 0.01]] * 20, atol=1e-3)
    continuous, discrete = torch.rand(20, 2), torch.randint(2, (20, 2))
    assert start.has_critic
    torch.testing.assert_close(
        values(new, now, continuous, discrete),
        values(old, before, continuous[:, :1], discrete[:, :1]),
        atol=1e-4,
        rtol=0,
    )


def test_a_wider_network_computes_the_same_and_its_new_units_can_learn(tmp_path):
    spec = spec_of(CAMERA, OLD.sensors[-1])
    old = saved(tmp_path, spec, settings_of("bridge_ppo"))
    new, start = carried(tmp_path, spec, settings_of("bridge_a2c", hidden_units=12))
    observations = random_observations(spec, 20, np.random.default_rng(0))
    torch.testing.assert_close(labels(new, observations), labels(old, observations))
    assert start.has_critic
    assert new.actor.body(new.actor.observe(observations, CPU))[:, 8:].std(dim=0).min() > 0


@pytest.mark.parametrize("normalize", [True, False])
def test_a_value_that_is_gone_reads_as_its_mean(tmp_path, normalize):
    spec, settings = spec_of(SensorSpec("v", (3,))), settings_of("bridge_ppo", normalize=normalize)
    old = trained(tmp_path, spec=spec, settings=settings).agent
    new, start = carried(tmp_path, spec_of(SensorSpec("v", (2,))), settings)
    seen = random_observations(spec, 20, np.random.default_rng(0))
    seen.sensors[0][:, 2] = mean = start.old.usual_values(0)[2]
    assert mean == pytest.approx(1, abs=0.4)
    own = labels(new, seen._replace(sensors=(seen.sensors[0][:, :2],)))
    torch.testing.assert_close(own, labels(old, seen), atol=1e-3, rtol=0)


def test_an_input_that_was_constant_does_no_harm_and_gets_a_scale_of_its_own(tmp_path):
    spec, random, settings = spec_of(SensorSpec("v", (2,))), np.random.default_rng(0), settings_of("bridge_ppo")
    (spare := random_observations(spec, 200, random)).sensors[0][:, 1] = -1
    old, (new, _) = saved(tmp_path, spec, settings, spare), carried(tmp_path, spec, settings)
    live = spare._replace(sensors=(np.column_stack([spare.sensors[0][:, 0], random.normal(5, 0.01, 200)]).astype("f"),))
    torch.testing.assert_close(labels(new, live), labels(old, spare))
    new.actor.normalizer.update(live.sensors, np.arange(200))
    scaled = new.actor.observe(live, CPU).sensors[0][:, 1]
    assert (scaled.mean(), scaled.std()) == (pytest.approx(0, abs=0.01), pytest.approx(1, abs=0.01))
    torch.testing.assert_close(labels(new, live), labels(old, spare))


def test_a_model_that_cannot_be_taught_is_refused_and_a_resume_points_to_initialize_from(tmp_path):
    saved(tmp_path / "old", spec_of(), settings := settings_of("bridge_ppo"))
    other = settings_of("bridge_ppo", memory={"sequence_length": 2})
    with pytest.raises(BridgeError, match="cannot teach it, because it does not train"):
        trained(tmp_path / "new", settings=other | {"max_steps": 0}, initialize_from=tmp_path / "old")
    with pytest.raises(BridgeError, match=r"the scene was .* --initialize-from old\."):
        trained(tmp_path / "old", spec=spec_of(GOAL), settings=settings, resume=True)


@pytest.mark.parametrize("trainer", ["bridge_ppo", "bridge_sac"])
def test_a_new_critic_learns_while_the_actor_stands_still(tmp_path, trainer):
    learner = learner_of(tmp_path, spec_of(), settings_of(trainer, normalize=False) | {"max_steps": 2000})
    learner.open_curves()
    learner.updater = Handover(learner.updater, learner.agent, learner.random, Plan(2000), learner.forget_units)
    actor, critic = weights_of(learner.agent.actor), weights_of(learner.agent.critic)
    for seed in range(100):
        learner.learn(irregular_experience(learner.agent, ticks=20, seed=seed))
        if any(not torch.equal(tensor, actor[name]) for name, tensor in weights_of(learner.agent.actor).items()):
            break
        has_critic_moved = not all(map(torch.equal, critic.values(), weights_of(learner.agent.critic).values()))
    learner._run.metrics.close()
    assert has_critic_moved
    assert 0.1 < learner.progress < 0.4
