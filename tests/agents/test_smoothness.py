"""`smoothness` has one meaning in every algorithm, whatever the rewards' size."""

import numpy as np
import pytest

from tests.agents.probes import Probe, best_action, make_agent
from tests.support.running import read_config
from unity_bridge.common.errors import ConfigError
from unity_bridge.config.auto import with_method
from unity_bridge.experience.specs import ActionSpec


def jump(trainer_type, size, smoothness, actions=None):
    """Each decision pays 1, and up to half more or less for an action that swings from one side to the other."""

    def pay(sign, age, actions):
        action = np.hstack([actions.continuous, 2 * actions.discrete - 1])[:, 0]
        return size * (1 + 0.5 * (2 * age - 1) * action)

    probe = Probe(pay, length=2, actions=actions or ActionSpec(1))
    changes = {"init_entcoef": 1e-3 * size} if "sac" in trainer_type else {}
    agent = probe.teach(make_agent(trainer_type, probe.spec, smoothness=smoothness, **changes))
    return np.ptp([np.hstack(best_action(agent, probe.observations([1], age))).item() for age in (0, 1)])


@pytest.mark.parametrize("trainer_type", ["bridge_ppo", "bridge_sac", "bridge_auto"])
def test_a_swing_is_given_up_only_if_it_costs_more_than_it_earns(trainer_type):
    assert jump(trainer_type, 0.01, smoothness=3) < 0.25
    assert jump(trainer_type, 100, smoothness=0.03) > 0.5


def test_a_branch_keeps_its_choice():
    assert [jump("bridge_ppo", 1, each, ActionSpec(0, (2,))) for each in (0, 3)] == [1, 0]


@pytest.mark.parametrize("method", ["sac", "ppo", "mappo"])
def test_bridge_auto_keeps_the_key_for_its_method(method):
    config = read_config("behaviors: {Kart: {trainer_type: bridge_auto, hyperparameters: {smoothness: 1.5}}}")
    assert with_method(config.settings_for("Kart"), method, {}, "Kart").hyperparameters.smoothness == 1.5


def test_masac_says_that_it_cannot():
    with pytest.raises(ConfigError, match="Use bridge_mappo"):
        read_config("behaviors: {Team: {trainer_type: bridge_masac, hyperparameters: {smoothness: 1}}}")
