"""Every row of the table of conflicts, reached from a config."""

import pytest

from tests.running.test_agents_in_runs import small
from tests.support.running import read_config
from unity_bridge.common.errors import ConfigError
from unity_bridge.config import compatibility as table

GROUP_CRITERIA = {"behavior": "A", "measure": "group_reward"}
LESSONS = [{"name": "a", "value": 0, "completion_criteria": GROUP_CRITERIA}, {"name": "b", "value": 1}]
OF_A_BEHAVIOR = {
    table.A3C: small("bridge_a3c"),
    table.TEAM_TRAINER: small("bridge_mappo"),
    table.CTCE: small("bridge_mappo", scheme="ctce"),
    table.CTDE_MASAC: small("bridge_masac"),
    table.ONLY_STOCK: {"trainer_type": "ppo"},
    table.SELF_PLAY: {"self_play": {}},
    table.DEMONSTRATIONS: {"behavioral_cloning": {"demo_path": "a.demo"}},
    table.LEARNED_REWARDS: {"reward_signals": {"rnd": {}}},
    table.DEMOS_IN_REPLAY: small("bridge_auto", demo_path="a.demo"),
    table.CRITIC_ONLY: {"network_settings": {"critic_only": ["a"]}},
    table.SHARED_CRITIC: small("bridge_ppo", shared_critic=True),
    table.Q_LEARNING: small("bridge_dqn"),
}
OF_THE_BRIDGE = {
    table.EVALUATION: {"evaluation": True},
    table.STOP: {"stop": {"reward": 1}},
    table.LOCKSTEP: {"lockstep": True},
    table.CLUSTER: {"cluster": {}},
}
PARAMETERS = {table.PARAMETERS: {"p": 1}, table.GROUP_LESSON: {"p": {"curriculum": LESSONS}}}


def check(features):
    config = {"behaviors": {"A": small("bridge_ppo")}, "bridge": {}, "environment_parameters": {}}
    circumstances = {}
    for feature in sorted(features, key=table.CRITIC_ONLY.__eq__):  # last, as a trainer brings its own network
        if feature == table.OTHER_TRAINER:
            config["behaviors"]["B"] = small("bridge_ppo")
        elif feature in OF_A_BEHAVIOR:
            config["behaviors"]["A"] |= OF_A_BEHAVIOR[feature]
        elif feature in OF_THE_BRIDGE:
            config["bridge"] |= OF_THE_BRIDGE[feature]
        elif feature in PARAMETERS:
            config["environment_parameters"] |= PARAMETERS[feature]
        else:
            circumstances[feature] = "because of X"
    read_config(config).require_compatible(circumstances)


@pytest.mark.parametrize("conflict", table.CONFLICTS, ids=lambda conflict: " + ".join(conflict.features))
def test_a_conflict_is_refused_with_its_reason_and_fix_and_each_part_of_it_is_not(conflict):
    with pytest.raises(ConfigError) as raised:
        check(conflict.features)
    assert all(text in str(raised.value) for text in (*conflict.features, conflict.reason, conflict.fix))
    assert ("because of X" in str(raised.value)) >= (table.HOST_LOOP in conflict.features)
    for left_out in conflict.features:
        check([feature for feature in conflict.features if feature != left_out])


def test_all_conflicts_come_together_at_their_lines():
    text = "behaviors:\n  A:\n    trainer_type: bridge_a3c\n    self_play:\nbridge:\n  lockstep: true"
    with pytest.raises(ConfigError, match=r"yaml:4: self_play \('A'\) cannot run with.*\n.*yaml:6: bridge: lockstep"):
        read_config(text)


def test_what_conflicts_within_a_behaviour_may_stand_in_two():
    cloning = small("bridge_ppo") | OF_A_BEHAVIOR[table.DEMONSTRATIONS]
    assert len(read_config({"behaviors": {"A": OF_A_BEHAVIOR[table.CTCE], "B": cloning}}).ours) == 2
