"""What a player reports, and what an actor answers."""

from typing import Any, NamedTuple

import numpy as np

from unity_bridge.experience.specs import ActionSpec

CONTINUES, TERMINATED, TRUNCATED = 0, 1, 2  # the `ending` column
TRAIN, OPPONENT, EVALUATION = 0, 1, 2  # the `role` column: whose policy acted. Only the first is learned from


class Actions(NamedTuple):
    """Arrays or tensors. A kind of action that the behaviour lacks has no columns."""

    continuous: Any  # [rows, actions] float32
    discrete: Any  # [rows, branches] int64


class Observations(NamedTuple):
    """What an agent has before it when it decides."""

    sensors: tuple[np.ndarray, ...]  # [rows, *shape]: float32, or uint8 for images
    mask: np.ndarray  # [rows, sum of branches] bool; true is allowed
    memory: np.ndarray  # [rows, size] float32: the actor's state before it saw this


class Steps(NamedTuple):
    """One row per entry of a player's message. An id may come more than once, in the order of events."""

    agent: np.ndarray  # int64, unique over the players
    ending: np.ndarray
    reward: np.ndarray  # since this agent's entry before
    group: np.ndarray  # int64, unique over the players; 0 is none
    group_reward: np.ndarray
    tick: np.ndarray  # the number of the player's message
    invalid: np.ndarray  # it held an absurd number, so the transitions to and from it are dropped
    observations: Observations


class Choices(NamedTuple):
    """One row per decision."""

    action: Actions  # as sampled; the actor maps them to Unity's range
    log_prob: np.ndarray
    policy_version: np.ndarray
    role: np.ndarray


def idle_actions(spec: ActionSpec, mask: np.ndarray) -> Actions:
    """Zeros, or the first action that is allowed."""
    first_allowed = [each.argmax(axis=1) for each in np.split(mask, np.cumsum(spec.branches, dtype=int), axis=1)[:-1]]
    discrete = np.array(first_allowed, np.int64).reshape(len(spec.branches), len(mask)).T
    return Actions(np.zeros((len(mask), spec.continuous), np.float32), discrete)


def in_player(player: int, ids: np.ndarray) -> np.ndarray:
    """Unity's 32-bit ids made unique over the players."""
    return (ids.astype(np.int64) & 0xFFFFFFFF) | (player << 32)


def player_of(agent: np.ndarray) -> np.ndarray:
    return agent >> 32
