"""Fits an old model's weights to a changed scene and a changed network (Berner et al. 2019; Chen et al. 2016).

A new input gets weights of 0, and a new unit gets outgoing weights of 0, so that the network computes what it did.
Where no weights can do that, as with a new LSTM, these are the start from which the old model teaches the new one.
"""

import math
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.checkpoints.old_model import OldModel
from unity_bridge.checkpoints.scene_match import GONE, SceneMatch, SensorMatch
from unity_bridge.checkpoints.weights import shapes_of, under, weights_of
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import Actions
from unity_bridge.networks.action_critics import CriticBase
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.body import Body
from unity_bridge.networks.critics import ValueCritic
from unity_bridge.networks.normalizer import CLIP

RARE = 0.01  # A new choice starts with this chance, so that it is tried and does little harm.
SPREAD = 0.1  # A new continuous action starts at 0 with this deviation, in Unity's range.
Weights = dict[str, Tensor]


class _Reading(NamedTuple):
    """Gives each old input as the sum of two present inputs, each times its scale, and an offset."""

    places: np.ndarray  # It is [old inputs, 2].
    scales: np.ndarray  # It is [old inputs, 2].
    offset: np.ndarray

    @classmethod
    def of(cls, places: np.ndarray) -> "_Reading":
        return cls(np.column_stack([places, places]), np.tile([1.0, 0.0], (len(places), 1)), np.zeros(len(places)))

    def moved(self, by: int) -> "_Reading":
        return self._replace(places=np.where(self.places == GONE, GONE, self.places + by))


def _joined(readings: list[_Reading]) -> _Reading:
    return _Reading(*map(np.concatenate, zip(_Reading.of(np.zeros(0, int)), *readings, strict=True)))


def _prefix(before: int, now: int) -> _Reading:
    return _Reading.of(np.where(np.arange(before) < now, np.arange(before), GONE))


def _read_anew(weights: Weights, layer: str, reading: _Reading, inputs: int) -> None:
    """Change a layer so that it computes from today's `inputs` values what it did from the old ones."""
    weight, bias = weights.get(f"{layer}.weight"), weights.get(f"{layer}.bias")
    # A stack of critics has its inputs on axis 1 too, but its outputs after them.
    if weight is None or weight.shape[1] != len(reading.places):
        return
    weight, (places, scales, offset) = weight.movedim(1, -1), map(torch.from_numpy, reading)
    parts = (weight[..., None] * scales.float())[..., places != GONE]
    new = weight.new_zeros(*weight.shape[:-1], inputs).index_add_(-1, places[places != GONE], parts)
    weights[f"{layer}.weight"] = new.movedim(-1, 1)
    if bias is not None:
        weights[f"{layer}.bias"] = bias + (weight @ offset.float()).reshape(bias.shape)


def _overlay(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Load the weights that fit. In a layer of another width, the old units come first and read only each other."""
    state = weights_of(module)
    for name, new in state.items():
        if (old := weights.get(name)) is None or old.ndim != new.ndim:
            continue
        if old.shape == new.shape:
            state[name] = old
        elif new.ndim == 2 and (len(old) == len(new) or ".lstm." not in name):
            if old.shape[1] == new.shape[1] or ".images." not in name:
                rows, columns = map(min, old.shape, new.shape)
                new[:rows] = 0
                new[:rows, :columns] = old[:rows, :columns]
        elif new.ndim == 1 and ".lstm." not in name:
            new[: len(old)] = old[: len(new)]
    module.load_state_dict(state)


class Surgery:
    """Carries the `old` model's weights into `actor`, and into critics that read the same observations."""

    def __init__(self, old: OldModel, match: SceneMatch, actor: Actor) -> None:
        assert old.actor is not None
        self._old, self._old_actor, self._match, self._actor = old, old.actor, match, actor

    def carry_actor(self) -> None:
        """Load the normaliser, the encoders, the hidden layers and the head."""
        old, actor = self._old_actor, self._actor
        for index in range(len(actor.spec.sensors)):
            self._carry_scale(index)
        body = self._for_this_scene(weights_of(old.body), actor.body, old.ignored, actor.ignored)
        for name, layer in actor.body.layers.named_children():
            if isinstance(layer, nn.Linear) and name != "0":  # An added layer passes its inputs on, roughly.
                body.setdefault(f"layers.{name}.weight", torch.eye(layer.out_features))
        _overlay(actor.body, body)
        if old.network.memory_size == actor.network.memory_size:  # Otherwise the head reads quite other features.
            _overlay(actor.head, self._head_weights())

    def carry_critic(self, critic: nn.Module, weights: Weights) -> bool:
        """Load a critic, or another part of the same kind of trainer. Return False if it must start afresh."""
        reader = critic.body if isinstance(critic, ValueCritic) else critic
        if isinstance(reader, Body):
            body = self._for_this_scene(under("body", weights), reader)
            weights = {name: x for name, x in weights.items() if not name.startswith("body.")}
            weights |= {f"body.{name}": tensor for name, tensor in body.items()}
        elif isinstance(reader, CriticBase):
            weights = self._for_these_choices(self._for_this_scene(weights, reader))
        elif reader is not None and not self._match.is_same and any(x.ndim > 1 for x in weights.values()):
            return False  # It is not known which of its inputs are which.
        before, now = (
            {name: shape for name, shape in shapes_of(each).items() if "senses." not in name}
            for each in (weights, critic.state_dict())
        )
        # A Q critic normalises its layers, so added units would change what the old ones compute.
        is_wider = self._actor.network.hidden_units > self._old_actor.network.hidden_units
        may_grow = is_wider and isinstance(critic, ValueCritic) and isinstance(reader, Body | None)
        if fits := before == now or (may_grow and before.keys() == now.keys()):
            _overlay(critic, weights)
        return fits

    def _carry_scale(self, index: int) -> None:
        """Give a sensor's old values their statistics. New values, and those that never varied, measure their own."""
        if (scale := self._actor.normalizer.scale_of(index)) is None:
            return
        # Values that were not normalised get a scale of 1, which stays for as long as they lie within ±1.
        shape, count = scale.mean.shape, 1.0
        columns, is_known = np.tile([[0.0], [1], [0], [1]], shape.numel()), np.zeros(shape.numel(), bool)
        found = ((i, each) for i, each in self._match.sensors.items() if each.sensor == index)
        for i, places in ((i, places) for i, each in found for places in (each.others, each.places)):
            kept, constant = places != GONE, self._old.constant_values(i)
            is_known[places[kept & ~constant]] = True
            if (old := self._old.scale_of(i)) is not None:
                stored = np.stack([old.mean.numpy(), old.deviation.numpy(), *old.moments]).reshape(4, -1)
                stored[1, constant] = 1
                columns[:, places[kept]], count = stored[:, kept], old.count
        mean, deviation = torch.from_numpy(columns[:2]).reshape(2, *shape)
        state = torch.from_numpy(np.append(count, columns[2:]))
        scale.load_state_dict({"mean": mean, "deviation": deviation, "_extra_state": state})
        scale.restart(~is_known.reshape(shape))

    def _sensor_reading(self, i: int, is_read: bool) -> _Reading:
        """Return how an old vector sensor's values, as its network got them, follow from today's."""
        old, size = self._old, self._old.spec.sensors[i].size
        _, places, others, share = self._match.sensors[i] if is_read else SensorMatch.unblended(0, np.full(size, GONE))
        is_gone, scale = (places == GONE) | old.constant_values(i), np.ones(size)
        if (former := old.scale_of(i)) is None:
            offset = is_gone * old.usual_values(i)
        elif self._actor.network.normalize:
            offset = np.zeros(size)
        else:
            mean, deviation = former.mean.numpy().ravel(), former.deviation.numpy().ravel()
            # A rare flag was clipped, which nothing does now.
            scale = 1 / np.maximum(deviation, old.flags().get(i, 0) * np.maximum(mean, 1 - mean) / CLIP)
            offset = ~is_gone * -mean * scale
        both = np.where(is_gone[:, None], GONE, np.column_stack([places, others]))
        return _Reading(both, scale[:, None] * np.column_stack([1 - share, share]), offset)

    def _encoded(
        self, old_ignored: Collection[int], ignored: Collection[int], only_goals: bool
    ) -> tuple[_Reading, int]:
        """Return the reading of the vectors' and the images' features, and how many of those there are now."""

        def widths(spec: BehaviorSpec, actor: Actor, left_out: Collection[int]) -> dict[int, int]:
            return {
                index: actor.network.hidden_units if each.kind == "image" else each.size
                for index, each in enumerate(spec.sensors)
                if index not in left_out and each.kind != "entities" and (each.goal or not only_goals)
            }

        now, readings = widths(self._match.new, self._actor, ignored), []
        for i, width in widths(self._match.old, self._old_actor, old_ignored).items():
            j = self._match.sensors[i].sensor if i in self._match.sensors else GONE
            is_image = self._match.old.sensors[i].kind == "image"
            reading = _prefix(width, now.get(j, 0)) if is_image else self._sensor_reading(i, j in now)
            readings.append(reading.moved(sum(size for index, size in now.items() if index < j)))
        return _joined(readings), sum(now.values())

    def _for_this_scene(
        self, old: Weights, reader: Body | CriticBase, old_ignored: Collection[int] = (), ignored: Collection[int] = ()
    ) -> Weights:
        """Return a body's or a critic's weights, with its encoders and its first layers fitted to today's sensors."""
        match = self._match
        weights = {name: x for name, x in old.items() if not re.match(r"senses\.(images|entities\.embeddings)\.", name)}
        buffers = [
            [index for index, each in enumerate(spec.sensors) if each.kind == "entities" and index not in left_out]
            for spec, left_out in ((match.old, old_ignored), (match.new, ignored))
        ]
        for i, (j, places, *_) in match.sensors.items():
            weights |= {f"senses.images.{j}.{name}": x for name, x in under(f"senses.images.{i}", old).items()}
            if i in buffers[0] and j in buffers[1]:
                before, now = (f"senses.entities.embeddings.{each.index(k)}" for each, k in zip(buffers, (i, j)))  # noqa: B905
                weights |= {f"{now}.{name}": tensor for name, tensor in under(before, old).items()}
                features = _Reading.of(places[: match.old.sensors[i].shape[1]])
                _read_anew(weights, now, features, match.new.sensors[j].shape[1])
        plain, size = self._encoded(old_ignored, ignored, only_goals=False)
        _read_anew(weights, "senses.entities.context", plain, size)
        _read_anew(weights, "by_goal.code.0.0", *self._encoded(old_ignored, ignored, only_goals=True))
        entities = _prefix(len(old.get("senses.entities.mix.bias", ())), reader.senses.size - size)
        features, size = _joined([plain, entities.moved(size)]), reader.senses.size
        if isinstance(reader, Body):
            _read_anew(weights, "layers.0" if "layers.0.weight" in old else "by_goal.bases", features, size)
            return weights
        if reader.memory is not None:
            _read_anew(weights, "before_memory.0", features, size)
            features, size = _prefix(reader.size, reader.size), reader.size
        with_actions = _joined([features, _Reading.of(match.continuous).moved(size)])
        for layer in ("first", "towers.0.layers.0", "towers.1.layers.0"):
            _read_anew(weights, layer, with_actions, size + match.new.actions.continuous)
        return weights

    def _choice_mix(self) -> Tensor:
        """Return each present choice as a mix of old ones, [new, old]. A new choice is the mean of its branch."""
        match = self._match
        mix, kept = torch.zeros(match.new.actions.mask_size, len(match.choices)), np.flatnonzero(match.choices != GONE)
        mix[match.choices[kept], kept] = 1
        for branch in mix.split(match.new.actions.branches) if len(mix) else ():
            branch[~branch.any(dim=1)] = branch.sum(dim=0) / branch.sum().clamp(min=1)
        return mix

    def _for_these_choices(self, weights: Weights) -> Weights:
        """Return a Q critic's weights with outputs for today's choices, which follow one that all choices share."""
        mix = torch.block_diag(torch.ones(1, 1), self._choice_mix())
        for name, old in weights.items():
            if name.startswith("last."):
                weights[name] = old @ mix.T
            elif re.match(r"towers\.\d+\.last\.", name):
                weights[name] = torch.tensordot(mix, old.unflatten(0, (mix.shape[1], -1)), dims=1).flatten(0, 1)
        return weights

    def _head_weights(self) -> Weights:
        old, head, match = weights_of(self._old_actor.head), self._actor.head, self._match
        is_same_kind = type(head) is type(self._old_actor.head)
        if is_same_kind and match.has_same_actions:
            return old
        if not {"mean.weight", "logits.weight"} & old.keys():  # DQN's scores are no policy.
            return {}
        for layer in ("mean", "logits"):  # The old model may have had only one kind of action.
            old.setdefault(f"{layer}.weight", torch.zeros(0, self._old_actor.body.size))
            old.setdefault(f"{layer}.bias", torch.zeros(0))
        mix, rarity = self._choice_mix(), torch.from_numpy(match.new_choices) * math.log(RARE)
        logits = {"logits.weight": mix @ old["logits.weight"], "logits.bias": mix @ old["logits.bias"] + rarity}
        return logits | self._continuous_weights(old, is_same_kind)

    def _continuous_weights(self, old: Weights, is_same_kind: bool) -> Weights:
        """Return the mean and the deviation of today's continuous actions, for whichever head has them."""
        places, count = self._match.continuous, self._match.new.actions.continuous
        before, now = (_slope(each) for each in (self._old_actor, self._actor))

        def moved(rows: Tensor, fill: float = 0.0) -> Tensor:
            new, kept = rows.new_full((count, *rows.shape[1:]), fill), np.flatnonzero(places != GONE)
            new[places[kept]] = rows[kept]
            return new

        weights = {name: moved(old[name] * (before / now)) for name in ("mean.weight", "mean.bias")}
        first = math.log(SPREAD / now)
        log_std = old.get("log_std", old.get("log_std.bias") if is_same_kind else None)
        log_std = torch.full((len(places),), first) if log_std is None else log_std.flatten() + math.log(before / now)
        weights["log_std.bias"] = moved(log_std, first)
        weights["log_std"] = weights["log_std.bias"][None]
        weights["log_std.weight"] = moved(old.get("log_std.weight", 0 * old["mean.weight"]))
        return weights


def _slope(actor: Actor) -> float:
    """Return the factor between a small action of this actor's policy and the action that Unity receives."""
    small = 2.0**-20
    return float(actor.head.to_unity(Actions(torch.tensor([[small]], dtype=torch.float64), None))[0]) / small
