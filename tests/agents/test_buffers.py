"""An algorithm gets the buffer that it names, whatever its class."""

import numpy as np
import pytest

from tests.agents.probes import make_agent, timing_out
from tests.agents.test_auxiliaries import expert_of
from unity_bridge.agents.auxiliaries import Auxiliaries, AuxiliarySettings
from unity_bridge.agents.sac import SAC
from unity_bridge.learning.updaters.choice import updater_for
from unity_bridge.learning.updaters.replay import ReplayUpdater
from unity_bridge.learning.updaters.rollouts import RolloutUpdater
from unity_bridge.learning.updaters.teams import TeamReplayUpdater

PROBE = timing_out()


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("bridge_mappo", {}, RolloutUpdater),
        ("bridge_auto", {}, ReplayUpdater),
        ("bridge_masac", {}, TeamReplayUpdater),
        ("bridge_masac", {"scheme": "dtde"}, ReplayUpdater),
    ],
)
def test_each_trainer_gets_its_buffer(name, changes, expected):
    agent = make_agent(name, PROBE.spec, **changes)
    assert type(updater_for(agent, np.random.default_rng(0))) is expected


def test_any_off_policy_algorithm_can_ask_for_demonstrations():
    rewards = []

    class Shown(SAC):
        replay_kind = "demonstrations"

        def update(self, batch, progress):
            rewards.append(batch.reward)
            return super().update(batch, progress)

    blueprint = make_agent("bridge_sac", PROBE.spec).blueprint
    vars(blueprint.settings)["demo_path"] = "shown"
    agent, expert = Shown(blueprint), expert_of(PROBE)
    plan = AuxiliarySettings(demos={"shown": expert._replace(reward=expert.reward + 6)})
    PROBE.teach(agent, 4, Auxiliaries(agent, plan))
    assert rewards
    assert all(batch.tolist() == [1] * 32 + [7] * 32 for batch in rewards)
