"""A teacher labels the states that its student reaches, and the student learns those labels (DAgger; Ross et al. 2011).

The teacher's own states would not do: after its first error, the student would be somewhere that it has never seen.
"""

import copy
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unity_bridge.agents.rollout import gather
from unity_bridge.experience import returns, tables, transitions
from unity_bridge.experience.steps import CONTINUES, Actions, Observations
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.teachers import ActorTeacher, Labels, Teacher, labels_of
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.distributions import HybridDistribution
from unity_bridge.networks.layers import join, on_device
from unity_bridge.networks.optimizer import Adam

BATCH, IMAGE_BATCH, LONGEST_SEQUENCE = 256, 64, 32
MOST_EXAMPLES, MOST_BYTES = 20_000, 2**28  # Past either limit, the oldest examples go.
MOST_OPEN_EPISODES = 50_000  # A reset or a crash leaves episodes that never end.
CONTINUOUS_WEIGHT = 10.0  # This makes a squared error about a KL divergence, at a usual deviation of the actions.


class _Examples(NamedTuple):
    """Holds labelled observations, in episode order."""

    observations: Observations
    labels: Labels
    followed: np.ndarray


def _distance(own: Labels, wanted: Labels, branches: int) -> float:
    """Return the root mean square difference per action, where another choice counts as 1, as does half the range."""
    squares = ((own.continuous - wanted.continuous) ** 2).mean(1).sum() + (
        (own.chances - wanted.chances) ** 2
    ).sum() / 2
    return float(squares / (len(own.chances) * (own.continuous.shape[2] + branches))) ** 0.5


def distance_on_made_up_states(student: Actor, teacher: Teacher, device: torch.device) -> float:
    """Return how far a student's actions are from its teacher's, before there is any experience to tell by."""
    random, spec, rows = np.random.default_rng(0), student.spec, 32
    sensors = [
        on_device(random.uniform(-1, 1, (rows, *each.shape)).astype(np.float32), device) for each in spec.sensors
    ]
    unscaled = tuple(each.numpy(force=True) for each in student.normalizer.undone(sensors))

    def labels(actor: Teacher) -> Labels:
        mask, memory = np.ones((rows, spec.actions.mask_size), bool), np.zeros((rows, actor.state_size), np.float32)
        return actor.label(Observations(unscaled, mask, memory))[0]

    return _distance(labels(ActorTeacher(student, device)), labels(teacher), len(spec.actions.branches))


class Teaching:
    """Gathers a student's experience, has a teacher label it, and moves the student toward those labels."""

    def __init__(self, student: Actor, teacher: Teacher, device: torch.device, random: np.random.Generator) -> None:
        self._student, self._teacher, self._device, self._random = student, teacher, device, random
        # The student's weights belong to its trainer's optimisers, so a copy takes the gradient steps.
        self._copy = copy.deepcopy(student)
        self._optimizer = Adam(self._copy.parameters(), max_grad_norm=1.0)
        self._batch_size = IMAGE_BATCH if any(each.kind == "image" for each in student.spec.sensors) else BATCH
        self._waiting: list[Transitions] = []
        self._memories: dict[int, np.ndarray] = {}  # This has the teacher's memory in each open episode.
        self._examples: _Examples | None = None
        self._pieces: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def unlabelled(self) -> int:
        """The number of rows that wait for `label`."""
        return sum(each.size for each in self._waiting)

    def add(self, data: Transitions) -> None:
        """Keep these rows for `label`."""
        self._waiting.append(data)

    @torch.no_grad()
    def label(self) -> float:
        """Have the teacher label the waiting rows. Return the student's distance on them, as it has not seen them."""
        data, self._waiting = transitions.join(self._waiting).in_episode_order(), []
        observations = tables.take(data.observations, data.obs_index)
        new = _Examples(observations, self._labels(data, observations), data.followed())
        self._keep(new if self._examples is None else tables.concatenate([self._examples, new]))
        some = tables.take(new, self._random.permutation(data.size)[: 4 * self._batch_size])
        return self._distance_on(some)

    def _labels(self, data: Transitions, observations: Observations) -> Labels:
        teacher = self._teacher
        if not teacher.state_size:
            parts = (slice(start, start + self._batch_size) for start in range(0, data.size, self._batch_size))
            return tables.concatenate([teacher.label(tables.take(observations, rows))[0] for rows in parts])
        starts, lengths = returns.runs_of(data.followed())
        episodes, blank = data.episode_id[starts].tolist(), np.zeros(teacher.state_size, np.float32)
        memory, order, found = np.stack([self._memories.pop(each, blank) for each in episodes]), [], []
        for time in range(lengths.max()):
            order.append(rows := starts[goes_on := lengths > time] + time)
            labels, memory[goes_on] = teacher.label(tables.take(observations, rows)._replace(memory=memory[goes_on]))
            found.append(labels)
        is_open = data.ending[starts + lengths - 1] == CONTINUES
        still_open = itertools.compress(zip(episodes, memory, strict=True), is_open)
        self._memories = dict([*self._memories.items(), *still_open][-MOST_OPEN_EPISODES:])
        return tables.take(tables.concatenate(found), np.argsort(np.concatenate(order)))

    def _keep(self, examples: _Examples) -> None:
        fitting = MOST_BYTES * len(examples.followed) // tables.bytes_in(examples)
        self._examples = examples = tables.take(examples, slice(-max(min(MOST_EXAMPLES, fitting), 1), None))
        if memory := self._student.network.memory:
            self._pieces = returns.runs_of(examples.followed, min(memory.sequence_length, LONGEST_SEQUENCE))

    def _distance_on(self, examples: _Examples) -> float:
        own = ActorTeacher(self._student, self._device).label(examples.observations)[0]
        return _distance(own, examples.labels, len(self._student.spec.actions.branches))

    def distance(self) -> float:
        """Return how far the student's actions are from the teacher's, on a batch of the labelled rows."""
        if (examples := self._examples) is None:
            return 0.0
        rows = self._random.integers(len(examples.followed), size=self._batch_size)
        return self._distance_on(tables.take(examples, rows))

    def learn(self, rates: Iterable[float]) -> Tensor:
        """Take a gradient step on the labelled rows for each of these learning rates, and return the last loss."""
        for own, theirs in zip(self._copy.tensors(), self._student.tensors(), strict=True):
            own.copy_(theirs)
        for rate in rates:
            self._optimizer.step(loss := self._loss(), rate)
        for own, theirs in zip(self._copy.parameters(), self._student.parameters(), strict=True):
            theirs.detach().copy_(own.detach())
        return loss.detach()

    def _loss(self) -> Tensor:
        examples, actor, pieces = self._examples, self._copy, self._pieces
        assert examples is not None
        units = len(pieces[0] if pieces else examples.followed)
        chosen = self._random.integers(units, size=max(self._batch_size * units // len(examples.followed), 1))
        rows, first_rows, sequences = gather(chosen, pieces, self._device)
        observations = tables.take(examples.observations, rows)._replace(
            memory=examples.observations.memory[first_rows]
        )
        observed = actor.observe(observations, self._device)._replace(sequences=sequences)
        wanted = tables.map_arrays(lambda column: on_device(column[rows], self._device), examples.labels)
        policy = actor(observed)
        if not isinstance(policy, HybridDistribution):
            branches = actor.spec.actions.branches
            best = [each.argmax(dim=1, keepdim=True) for each in wanted.chances.split(branches, 1)] if branches else []
            shown = Actions(wanted.continuous[:, 0], join(best or [wanted.chances.long()]))
            return actor.head.imitation_loss(policy, shown)
        errors = labels_of(actor, policy, observed.mask).continuous - wanted.continuous
        loss = CONTINUOUS_WEIGHT * errors.square().mean(dim=1).sum()
        if policy.branches:
            loss = loss - (wanted.chances * join(policy.branches.log_probs())).sum()
        return loss / len(rows)
