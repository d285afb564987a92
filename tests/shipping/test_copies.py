"""Small copies, and difficulty levels."""

import functools
import json

import numpy as np
import pytest
import torch

import unity_bridge
from tests.shipping.drive import Drive
from tests.support.commands import ROOT
from tests.support.experience import CAMERA, VECTOR, random_observations, spec_of
from unity_bridge.cli.main import main
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.export.exporter import export_onnx
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.export.unity_rules import check_model
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.heads import GaussianHead
from unity_bridge.networks.settings import MemorySettings, NetworkSettings
from unity_bridge.shipping.arithmetic import multiply_adds
from unity_bridge.shipping.handicaps import LessSharp, Slower
from unity_bridge.shipping.search import find_strength


def test_a_small_copy_scores_as_its_teacher_does_and_passes_the_gate(trained, tmp_path):
    out = tmp_path / "small.onnx"
    keywords = {"out": out, "hidden_units": 4, "num_layers": 1, "steps": 1500, "episodes": 16, "num_envs": 8}
    report = unity_bridge.distill(trained(True), Drive, **keywords)
    assert report.student.score == pytest.approx(2, abs=0.15)
    assert (report.student.multiply_adds, report.student.bytes) == (2 * 4 + 4 * 3, out.stat().st_size)
    assert not check_model(out.read_bytes()).objections
    assert unity_bridge.gate(out, Drive, 16, as_trained=True, seed=9).passed
    with pytest.raises(unity_bridge.BridgeError, match="--force"):
        unity_bridge.distill(trained(True), Drive, **keywords)
    with pytest.raises(unity_bridge.BridgeError, match="the trained model itself"):
        unity_bridge.distill(out, Drive, force=True, **keywords)


def test_the_arithmetic_of_convolutions_and_memory_is_counted():
    spec = spec_of(SensorSpec("Grid", (2, 5, 5), "image"), actions=ActionSpec(1))
    network = NetworkSettings(hidden_units=8, num_layers=1, vis_encode_type="board", memory=MemorySettings(4, 6))
    convolutions, dense, lstm = 25 * 16 * 9 * (2 + 16), 25 * 16 * 8 + 8 * 8, 4 * 3 * (8 + 3)
    assert multiply_adds(export_onnx(Actor(spec, network, GaussianHead))) == convolutions + dense + lstm + 3


@pytest.mark.parametrize("is_discrete", [False, True])
def test_a_level_has_its_score_when_it_is_played_again(trained, tmp_path, is_discrete):
    drive = functools.partial(Drive, is_discrete)
    best, level = unity_bridge.levels(trained(is_discrete), drive, scores=[0.8], out=tmp_path, episodes=8, num_envs=8)
    assert level.is_on_target and ("rests" if is_discrete else "continuous actions at") in level.handicap
    assert not check_model((tmp_path / "Drive-level-0.8.onnx").read_bytes()).objections
    again = unity_bridge.gate(level.path, drive, 24, as_trained=True, seed=9, num_envs=8)
    assert again.passed and again.score == pytest.approx(0.8, abs=0.07 * best.score)


def test_no_level_is_better_than_the_best(trained, tmp_path):
    with pytest.raises(unity_bridge.BridgeError, match="no level can score 9"):
        unity_bridge.levels(trained(True), Drive, scores=[1, 9], out=tmp_path / "levels", episodes=4)
    assert not (tmp_path / "levels").exists()


def test_a_rest_keeps_the_memory_the_masks_and_the_other_actions():
    torch.manual_seed(0)
    spec, random = spec_of(VECTOR, CAMERA, actions=ActionSpec(2, (3, 4))), np.random.default_rng(0)
    actor = Actor(spec, NetworkSettings(hidden_units=8, memory=MemorySettings(4, 6)), GaussianHead)
    actor.head.logits.bias.data[0] = -9  # It would never rest by itself.
    content = Slower(actor, False, (0, 2)).model(0.75)
    assert not check_model(content).objections
    plain, slow = OnnxModel(export_onnx(actor, deterministic=True)), OnnxModel(content)
    memories, rested = [np.zeros((16, each.memory_size), np.float32) for each in (plain, slow)], []
    for _ in range(32):
        seen = random_observations(spec, 16, random)
        seen.mask[:], seen.mask[:8, 0] = True, False
        (usual, own), memories = zip(
            *(x.act(spec, seen._replace(memory=m)) for x, m in zip((plain, slow), memories, strict=True)), strict=True
        )
        np.testing.assert_allclose(own.continuous, usual.continuous * [0.25, 1], atol=1e-6)
        assert (own.discrete[:, 1] == usual.discrete[:, 1]).all() and (own.discrete[:8] == usual.discrete[:8]).all()
        rested.append(not own.discrete[8:, 0].any())
    assert rested == [False] * 5 + [True] * 12 + [False] * 4 + [True] * 11


def test_a_less_sharp_model_errs_first_between_nearly_equal_choices():
    spec = spec_of(VECTOR, actions=ActionSpec(0, (3,)))
    actor = Actor(spec, NetworkSettings(hidden_units=4, deterministic=True), GaussianHead).requires_grad_(False)
    actor.head.logits.weight.zero_()
    actor.head.logits.bias.copy_(torch.tensor([1.0, 0.9, -1.0]))
    seen = random_observations(spec, 1000, np.random.default_rng(0))
    seen.mask[:] = True
    chosen = OnnxModel(LessSharp(actor, 0.01).model(1 / 3), seed=0).act(spec, seen, deterministic=True)[0].discrete
    assert np.bincount(chosen[:, 0], minlength=3) == pytest.approx([731, 269, 0], abs=50)


@pytest.mark.parametrize("target", [0.1, 0.25, 0.4])
def test_the_search_finds_a_share_of_wins_on_a_steep_curve(target):
    random, misses = np.random.default_rng(0), []

    def share(strength):
        return 0.5 / (1 + np.exp(25 * (strength - 0.8)))

    def play(strength, count):
        scores.setdefault(strength, []).extend((random.random(count) < share(strength)).astype(float).tolist())

    for _ in range(10):
        scores = {}
        misses.append(abs(share(find_strength(play, scores, target, 1.0, 50)) - target))
    assert max(misses) < 0.07


def test_check_summarises_a_demonstration(capsys):
    main(["check", str(ROOT / "trainer_configs" / "basic" / "large-goal.demo"), "--json"])
    summary = json.loads(capsys.readouterr().out)
    assert (summary["behavior"], summary["actions"]["branches"]) == ("Basic", [3])
    assert summary["mean_reward"] == pytest.approx(0.93, abs=0.01)
