"""What only a team's critic can learn."""

import numpy as np
import pytest

from tests.agents.probes import AGENTS, Probe, best_action, make_agent
from tests.support.experience import Actor, steps_of
from unity_bridge.experience.specs import ActionSpec
from unity_bridge.experience.steps import CONTINUES, TERMINATED
from unity_bridge.learning.updaters.choice import updater_for

PROBE = Probe(None, actions=ActionSpec(0, (2,)))
SIGN, GROUP, IDS = np.tile([-1, 1], AGENTS // 2), 1 + np.arange(AGENTS) // 2, np.arange(AGENTS)


@pytest.mark.parametrize("name", ["bridge_mappo", "bridge_masac"])
@pytest.mark.parametrize(("scheme", "gives"), [("ctde", 1), ("dtde", 0)])
def test_an_agent_that_has_left_is_credited_only_by_the_teams_critic(name, scheme, gives):
    """One of each pair leaves at once. It takes 0.2 for itself, or gives the team 2, which is paid a step later."""
    agent, random = make_agent(name, PROBE.spec, scheme=scheme), np.random.default_rng(0)
    actor, updater, leaves = Actor(agent), updater_for(agent, random), SIGN < 0
    for done in range(100):
        first = steps_of(IDS, 0 * IDS, 0 * IDS, PROBE.observations(SIGN), GROUP, 0, 3 * done)
        gave = actor.answer(first).discrete[leaves, 0]
        observations = PROBE.observations(np.where(leaves, SIGN, 2 * gave.repeat(2) - 1), age=1)
        ending, taken = np.where(leaves, TERMINATED, CONTINUES), leaves * 0.2 * (1 - gave.repeat(2))
        actor.answer(steps_of(IDS, ending, taken, observations, GROUP, 0, 3 * done + 1))
        observations = PROBE.observations(SIGN[~leaves], age=2)
        actor.answer(
            steps_of(IDS[~leaves], 0 * gave + 1, 0 * gave, observations, GROUP[~leaves], 2 * gave, 3 * done + 2)
        )
        list(updater.learn(actor.assembler.take(), done / 100, lambda measured: None))
    assert best_action(agent, PROBE.observations([-1])).discrete.item() == gives
