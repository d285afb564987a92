"""A small copy of a model, which learns what the model would do in the states that the copy reaches."""

import dataclasses
import logging
import os
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unity_bridge.api.evaluation import ModelOrPath
from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.policies import Policy, TorchPolicy
from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import write_atomically
from unity_bridge.config.binding import bind
from unity_bridge.config.document import ConfigErrors, Node
from unity_bridge.envs.source import Env
from unity_bridge.evaluation.intervals import GAME_RESULTS, mean_score
from unity_bridge.evaluation.model_player import explaining_failure, require_sound_numbers
from unity_bridge.evaluation.ranking import is_better
from unity_bridge.evaluation.sensor_log import SensorLog
from unity_bridge.experience.scene_profile import SceneProfile
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import TRAIN
from unity_bridge.experience.transitions import Transitions
from unity_bridge.export import tensor_names
from unity_bridge.export.exporter import export_onnx
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.learning.teachers import OnnxTeacher
from unity_bridge.learning.teaching import Teaching
from unity_bridge.networks.actor import Actor, Snapshot
from unity_bridge.networks.heads import GaussianHead
from unity_bridge.networks.images import SMALLEST_SIDE
from unity_bridge.networks.settings import MemorySettings, NetworkSettings
from unity_bridge.shipping.arithmetic import multiply_adds
from unity_bridge.shipping.trials import MAX_LENGTH, Trials, model_to_ship, require_free, trials_of

log = logging.getLogger(__name__)

STEPS = 60_000
ROUND, UPDATES_PER_ROUND = 2000, 200  # After this many decisions the teacher labels them, and the copy learns.
FIRST_RATE = 1e-2  # The learning rate falls from this to 0.
CPU = torch.device("cpu")


@dataclass(frozen=True)
class ModelSummary:
    """Gives one model's score and its costs."""

    path: str
    score: float  # This is the mean reward, a group's included. In a game it is the share of wins against the teacher.
    interval: tuple[float, float] | None  # 95%
    bytes: int
    multiply_adds: int  # These are for one decision of one agent.


@dataclass(frozen=True)
class DistillReport:
    """Compares a small copy with its teacher. It holds the fields of `unity-bridge distill --json`."""

    behavior: str
    episodes: int
    is_game: bool
    teacher: ModelSummary
    student: ModelSummary


def _new_student(spec: BehaviorSpec, teacher: OnnxModel, size: NetworkSettings) -> Actor:
    side = min((min(each.shape[1:]) for each in spec.sensors if each.kind == "image"), default=0)
    encoder: Any = next((kind for kind in ("simple", "board") if side >= SMALLEST_SIDE[kind]), "simple")
    memory_size = min(teacher.memory_size + teacher.memory_size % 2, 2 * size.hidden_units)
    memory = MemorySettings(memory_size=memory_size) if memory_size else None
    network = dataclasses.replace(size, normalize=True, vis_encode_type=encoder, memory=memory)
    spec = dataclasses.replace(spec, gym_spaces=teacher.metadata.get(tensor_names.GYM_SPACES, spec.gym_spaces))
    return Actor(spec, network, GaussianHead)


def _fit_scales(student: Actor, seen: SceneProfile) -> None:
    """Scale each value by its range. By its deviation, a ray's rare hit would be clipped."""
    for index, ranges in seen.sensors.items():
        scale, width = student.normalizer.scale_of(index), ranges.high - ranges.low
        assert scale is not None
        for buffer, values in ((scale.mean, ranges.mean), (scale.deviation, np.where(width > 1e-6, width / 2, 1))):
            buffer.copy_(torch.from_numpy(values).reshape(buffer.shape))


def _teach(student: Actor, trials: Trials, steps: int) -> None:
    """Let the student play for this many decisions, and learn from the teacher after each round."""
    scene, spec, original = trials.scene, student.spec, trials.original._replace(behavior=student.spec.name)
    assert original.model is not None
    teacher = OnnxTeacher(original.model, spec, scene.deterministic)
    teaching = Teaching(student, teacher, CPU, np.random.default_rng(scene.seed % 2**32))
    own, others, seen = TorchPolicy(student, 0, CPU, "sample"), dict[str, Policy](), SceneProfile(spec)

    def policy_for(asking: BehaviorSpec, team: int) -> Policy:
        if asking.name != spec.name and asking.name not in others:
            others[asking.name] = original.policy(asking, TRAIN)
        return others.get(asking.name, own)

    collector, rounds = Collector(scene.pool, policy_for), -(-steps // ROUND)
    for number, rates in enumerate(np.split(np.linspace(FIRST_RATE, 0, rounds * UPDATES_PER_ROUND), rounds), 1):
        while teaching.unlabelled < steps / rounds:
            data: Transitions | None = collector.collect({}).transitions.get(spec.name)
            require_sound_numbers(collector)
            if data is not None:
                teaching.add(data)
                seen.add(data)
        if number <= 1 + rounds // 10:  # By then it plays well enough to have met the values' usual ranges.
            _fit_scales(student, seen)
        distance = teaching.label()
        teaching.learn(rates.tolist())
        own.load(Snapshot(number, student.tensors()))
        if number % max(rounds // 5, 1) == 0:
            log.info("%s: round %d of %d. The copy's actions differ by %.2f.", spec.name, number, rounds, distance)
    collector.hand_back()


def _summary(path: Path, model: bytes, scores: list[float], is_game: bool) -> ModelSummary:
    score = mean_score(scores, GAME_RESULTS if is_game else None)
    return ModelSummary(str(path), score.value, score.interval, len(model), multiply_adds(model))


def _exported(student: Actor, trials: Trials, teacher_has_chance: bool) -> bytes:
    """Return the student acting as its teacher does, by chance or not, unless the other way is clearly better."""
    like_teacher, other = (
        export_onnx(student, deterministic=not samples, always_samples=samples)
        for samples in (teacher_has_chance, not teacher_has_chance)
    )
    if trials.is_game:  # A model that never samples plays the same game again and again.
        return like_teacher
    usual_scores, other_scores = (trials.play(each, trials.scene.episodes).scores for each in (like_teacher, other))
    return other if is_better(other_scores, usual_scores) else like_teacher


def distill(
    model: ModelOrPath,
    env: Env = None,
    *,
    out: str | os.PathLike,
    hidden_units: int = 32,
    num_layers: int = 2,
    steps: int = STEPS,
    episodes: int = 100,
    force: bool = False,
    deterministic: bool = False,
    behavior: str | None = None,
    max_length: int = MAX_LENGTH,
    **player: Any,
) -> DistillReport:
    """Teach a small network to act like any ML-Agents model, or a run's best model, and write it to `out`.

    The copy plays `steps` decisions in `env` while it learns, and then both models play `episodes` episodes. With
    `deterministic`, it learns the teacher's most likely actions. An existing file is replaced only with `force`. The
    other arguments are those of `evaluate`. Raises BridgeError.
    """
    errors, out = ConfigErrors("distill"), Path(out)
    size = bind(Node.of({"hidden_units": hidden_units, "num_layers": num_layers}), NetworkSettings, "it", errors)
    errors.raise_if_any()
    if not 1 <= steps <= 10**8:
        raise BridgeError(f"--steps must be from 1 to {10**8:,}.")
    if out.suffix != ".onnx":
        raise BridgeError(f"Unity imports only models that end in .onnx. Try --out {out}.onnx")
    require_free([out], teacher := model_to_ship(model, behavior), force)
    with trials_of(teacher, env, episodes, deterministic, behavior, max_length, **player) as trials:
        torch.manual_seed(trials.scene.seed)
        before, session = trials.play(teacher.content, episodes), OnnxModel(teacher.content)
        if session.actions != before.spec.actions and session.version > 2:
            raise BridgeError(f"{teacher.path} moves a whole team at once, as under ctce. distill cannot copy that.")
        log.info("%s: the teacher scores %.4g.", before.spec.name, statistics.fmean(before.scores))
        student = _new_student(before.spec, session, size)
        with explaining_failure():
            _teach(student, trials, steps)
        small = _exported(student, trials, session.has_chance and not deterministic)
        after = trials.play(small, episodes, (seen := SensorLog()).add)
        write_atomically(out, small := trials.with_card(small, after.spec, after.scores, seen))
    summaries = (
        _summary(path, content, played.scores, trials.is_game)
        for path, content, played in ((teacher.path, teacher.content, before), (out, small, after))
    )
    return DistillReport(before.spec.name, episodes, trials.is_game, *summaries)
