"""A shipped model samples among nearly equal choices where that costs nothing."""

import numpy as np
import pytest
import torch

from unity_bridge.evaluation.candidates import Candidate
from unity_bridge.evaluation.episodes import Episode
from unity_bridge.evaluation.race import Budget, Entrant, Race
from unity_bridge.evaluation.variety import varied
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec, SensorSpec
from unity_bridge.experience.steps import Observations
from unity_bridge.export.exporter import export_onnx
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.export.tempering import tempered, usual_temperature
from unity_bridge.export.unity_rules import check_model
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.q_head import QHead
from unity_bridge.networks.settings import NetworkSettings


def test_a_tempered_q_network_draws_only_among_its_best_allowed_choices():
    spec = BehaviorSpec("Test", (SensorSpec("Vector", (1,)),), ActionSpec(0, (4,)))
    actor = Actor(spec, NetworkSettings(hidden_units=4), lambda size, actions: QHead(size, actions, 3, True, 0.1))
    with torch.no_grad():
        actor.head.scores.weight.zero_()
        actor.head.scores.bias.copy_(torch.tensor([90.0, 50.0, 48.0, 10.0]))
    model = export_onnx(tempered(actor, usual_temperature(actor, stakes=100)))
    assert not check_model(model).objections
    seen = Observations((np.zeros((4000, 1), np.float32),), np.tile([0, 1, 1, 1], (4000, 1)), np.zeros((4000, 0)))
    chosen = OnnxModel(model, seed=0).act(spec, seen)[0].discrete[:, 0]
    assert np.bincount(chosen, minlength=4) / 4000 == pytest.approx([0, 0.731, 0.269, 0], abs=0.02)


@pytest.mark.parametrize(
    ("harmless_up_to", "episodes", "expected"),
    [(9, 400, 2), (0.5, 400, 0.5), (0, 400, None), (9, 150, 1), (9, 50, None)],
)
def test_the_winner_gets_enough_variety_unless_that_costs_or_cannot_be_measured(harmless_up_to, episodes, expected):
    """Its entropy is enough from a temperature of 2."""

    def play(candidate, count, max_length, seconds):
        wins = 0.8 if (candidate.temperature or 0) <= harmless_up_to else 0.6
        return [Episode(float(number < wins * count), 1) for number in range(count)]

    winner = Entrant(Candidate("greedy", {}, samples=False))
    winner.fresh_episodes = play(winner.player, episodes, 1, 1)
    race = Race([winner], play, 8, 10, Budget(1, 1), lambda: 0)
    assert varied(race, winner, 1, lambda each: each.temperature, False, True).player.temperature == expected
