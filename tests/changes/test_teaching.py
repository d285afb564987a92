"""Where weights cannot be carried, the old model teaches the new one."""

import contextlib

import numpy as np
import pytest
import torch

import unity_bridge
from tests.changes import cues
from tests.changes.test_surgery import CPU, learner_of, saved, settings_of
from tests.support.experience import irregular_experience, random_observations, spec_of
from tests.support.running import make_run
from unity_bridge.agents.registry import agent_types
from unity_bridge.checkpoints.files import read_checkpoint
from unity_bridge.checkpoints.scene_match import SceneMatch
from unity_bridge.config.changes import Changes
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.export.exporter import export_onnx
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.learning import course
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.leash import FIRST, Leash
from unity_bridge.learning.new_actions import NewActions
from unity_bridge.learning.teachers import ActorTeacher, OnnxTeacher
from unity_bridge.learning.teaching import Teaching
from unity_bridge.running.auto_choice import AutoChoice
from unity_bridge.running.takeover import Takeover

OFF_POLICY = {"hyperparameters": {"steps_per_update": 40, "batch_size": 32}, "network_settings": {"hidden_units": 12}}
MEMORY = {"network_settings": {"hidden_units": 16, "memory": {"sequence_length": 4, "memory_size": 16}}}


def models_of(result):
    return sorted((result.folder / "Cues").glob("Cues-[0-9]*.onnx"), key=lambda path: (len(path.name), path.name))


def test_another_trainer_exports_no_model_that_is_worse_than_the_old_one(tmp_path, learned):
    cues.copied(learned, tmp_path, "old")
    settings = {"trainer_type": "bridge_sac", "checkpoint_interval": 500, "keep_checkpoints": 0} | OFF_POLICY
    first, *_, last = models_of(cues.train(tmp_path, 3000, {"extra": 1}, settings, initialize_from="old"))
    assert (old := cues.score(learned / "Cues.onnx")) > 2.5
    assert cues.score(first, extra=1) > 0.95 * old
    assert cues.score(last, extra=1) > 0.85 * old


def test_an_added_memory_is_taught_even_if_the_run_is_stopped_and_resumed(tmp_path, learned, caplog):
    class Stop(unity_bridge.Callback):
        def on_batch(self, learner, data):
            learner.stop()

    cues.copied(learned, tmp_path, "old")
    cues.train(tmp_path, 1600, settings=cues.PPO | MEMORY, initialize_from="old", callbacks=[Stop()])
    assert "--resume goes on with that" in caplog.text
    result = cues.train(tmp_path, 1600, settings=cues.PPO | MEMORY, resume=True)
    assert cues.score(result.folder / "Cues.onnx") > 0.85 * cues.score(learned / "Cues.onnx")
    assert not read_checkpoint(result.folder / "Cues" / "checkpoint.pt")["around"]["takeover"]


def test_a_large_reward_unit_is_not_inherited(tmp_path, learned):
    cues.copied(learned, tmp_path, "old")
    result = cues.train(tmp_path, 2000, {"pay": 0.001}, initialize_from="old")
    unit = read_checkpoint(result.folder / "Cues" / "checkpoint.pt")["agent"]["critic.scale.deviation"]
    assert unit < 0.002


def test_a_teacher_keeps_its_memory_from_one_round_to_the_next(tmp_path):
    agent = saved(tmp_path, spec_of(), settings_of("bridge_ppo", memory={"sequence_length": 2, "memory_size": 4}))
    teaching = Teaching(agent.actor, ActorTeacher(agent.actor, CPU), CPU, np.random.default_rng(0))
    data = irregular_experience(agent)
    for rows in np.array_split(np.arange(data.size), 3):
        teaching.add(data.rows(rows))
        assert teaching.label() < 1e-5


def test_an_exported_model_teaches_what_its_actor_would(tmp_path):
    actor = saved(tmp_path, spec_of(), settings_of("bridge_ppo")).actor
    one = random_observations(spec_of(), 1, np.random.default_rng(0))
    many = one._replace(sensors=(one.sensors[0].repeat(200, 0),), mask=one.mask.repeat(200, 0))
    drawn = OnnxTeacher(OnnxModel(export_onnx(actor), seed=0), spec_of()).label(many)[0]
    for own, wanted in zip(drawn, ActorTeacher(actor, CPU).label(one)[0], strict=True):
        np.testing.assert_allclose(own.mean(axis=0), wanted[0], atol=0.06)


def test_the_leash_pulls_an_actor_back_and_follows_the_reward(tmp_path):
    agent = learner_of(tmp_path, spec_of(), settings_of("bridge_sac")).agent
    leash, data = Leash(agent.actor, CPU, np.random.default_rng(0)), irregular_experience(agent, ticks=300)
    data, seen = data._replace(ending=0 * data.ending), data.observations
    before = ActorTeacher(agent.actor, CPU).label(seen)[0].continuous
    leash.add(data._replace(reward=np.ones(data.size)), is_held=True)
    with torch.no_grad():
        agent.actor.head.mean.bias.add_(1)
    leash.pull()
    assert 0.02 < np.abs(ActorTeacher(agent.actor, CPU).label(seen)[0].continuous - before).mean() < 1.5 * FIRST
    leash.add(data._replace(reward=np.full(data.size, 0.9)), is_held=False)
    assert leash.length < FIRST
    for reward in range(2, 7):
        assert not leash.is_loose
        leash.add(data._replace(reward=np.full(data.size, reward)), is_held=False)
    assert leash.is_loose


@pytest.mark.parametrize("trainer", [name for name, agent in agent_types().items() if not agent.needs_signal])
def test_every_trainer_teaches_and_is_taught_in_a_changed_scene(tmp_path, monkeypatch, trainer):
    monkeypatch.setattr(course, "STEPS_PER_ROUND", 1)
    branches = () if trainer in ("bridge_ddpg", "bridge_adp", "bridge_adhdp") else (2,)
    trainers, source = ["bridge_ppo", trainer, trainer, "bridge_ppo"], None
    for size, name in enumerate(trainers, 1):
        spec = spec_of(SensorSpec("v", (size,)), actions=ActionSpec(size, branches))
        settings = settings_of(name, num_layers=1 + (size > 1)) | {"max_steps": 120}
        run = make_run(tmp_path / str(size), settings, initialize_from=source)
        with contextlib.closing(run.metrics):
            takeover = Takeover(learner := Learner(spec, run, plan=AutoChoice(run).plan_for(spec)), run)
            assert takeover.begin() == (size > 1)
            learner.open_curves()
            for seed in range(4):
                learner.learn(irregular_experience(learner.agent, ticks=16, seed=seed))
            assert not takeover.is_teaching
            run.checkpoints_of("Test").save(0, learner.state_dict(), b"")
        source = run.folder


def test_new_actions_are_tried_more_until_that_costs_reward(tmp_path):
    agent = learner_of(tmp_path, spec_of(actions=ActionSpec(2, (3,))), settings_of("bridge_ppo")).agent
    match = SceneMatch(spec_of(actions=ActionSpec(1, (2,))), agent.actor.spec, Changes(), {})
    head, data = agent.actor.head, irregular_experience(agent, ticks=300)
    new_actions = NewActions(head, match)
    for reward in (1, 2, 0):
        assert not new_actions.is_over
        new_actions.add(data._replace(reward=np.full(data.size, reward), ending=0 * data.ending))
        new_actions.adjust()
    assert new_actions.is_over
    # It has risen twice, and fallen once.
    np.testing.assert_allclose(head.log_std.detach().exp(), [[1, 1.6]], atol=0.01)
    np.testing.assert_allclose(head.logits.bias.detach().exp(), [1, 1, 32 ** (1 / 3)], atol=0.01)
