"""GAIL's default reward ends episodes where the expert does, and keeps them going where the expert does."""

import numpy as np
import pytest
import torch

from tests.agents.probes import AGENTS, Probe, agent_with_auxiliaries, best_action
from tests.agents.test_auxiliaries import SMALL, played
from tests.support.experience import Actor, steps_of
from unity_bridge.agents.auxiliaries import AuxiliarySettings
from unity_bridge.agents.rewards.gail import GAILSettings
from unity_bridge.experience.specs import ActionSpec
from unity_bridge.experience.step_batch import step_batch_of
from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRUNCATED
from unity_bridge.learning.updaters.choice import updater_for

END = 1


class Exit(Probe):
    """There is nothing to see, and one of two actions ends the episode. So only endings tell the expert apart."""

    def play(self, actor, random):
        agents, reward = np.arange(AGENTS), np.zeros(AGENTS)
        actions = actor.answer(steps_of(agents, np.full(AGENTS, CONTINUES), reward, self.observations(reward)))
        while True:
            ended = agents[actions.discrete[:, 0] == END]
            rows = np.concatenate([ended, agents])
            ending, nothing = np.repeat([TERMINATED, CONTINUES], [len(ended), AGENTS]), np.zeros(len(rows))
            actions = actor.answer(steps_of(rows, ending, nothing, self.observations(nothing)))
            yield reward


def gail_for(name, expert_ending, **changes):
    probe = Probe(lambda sign, age, actions: 0, ending=expert_ending, actions=ActionSpec(0, (2,)), blind=True)
    plan = AuxiliarySettings({"gail": GAILSettings(demo_path="", **SMALL, **changes)}, demos={"": played(probe)})
    return agent_with_auxiliaries(name, probe.spec, plan, scene=False)


@pytest.mark.parametrize("name", ["bridge_gail", "bridge_dqn"])
@pytest.mark.parametrize(("expert_ending", "best"), [(TERMINATED, END), (TRUNCATED, 1 - END)])
def test_it_ends_episodes_only_if_the_expert_does(name, expert_ending, best):
    torch.manual_seed(0)
    agent, auxiliaries = gail_for(name, expert_ending, gamma=0.8)
    scene, random, actor = Exit(None, actions=ActionSpec(0, (2,)), blind=True), np.random.default_rng(0), Actor(agent)
    updater = updater_for(agent, random, auxiliaries)
    for done, _ in zip(range(40), scene.play(actor, random), strict=False):
        list(updater.learn(actor.assembler.take(), done / 40, lambda measured: None))
    assert best_action(agent, scene.observations([0])).discrete.item() == best


@pytest.mark.parametrize(("gamma", "horizon"), [(0.9, 9), (1.0, 1000)])
def test_an_ending_is_paid_for_ever_by_the_ratio_of_the_ending_rates(gamma, horizon):
    gail = gail_for("bridge_gail", TERMINATED, gamma=gamma)[1].rewards["gail"]
    data = played(Probe(lambda sign, age, actions: 0, length=4, actions=ActionSpec(0, (2,)), blind=True))
    seen = gail.to_tensors(step_batch_of(data, np.arange(data.size)))
    gail.update(seen, np.random.default_rng(0))
    reward = gail.reward(seen)
    step, last = reward[seen.terminated == 0].mean().item(), reward[seen.terminated == 1].mean().item()
    assert last - step == pytest.approx(horizon * (step + np.log(4)), rel=0.05)
