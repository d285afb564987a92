"""These tables hold what a player reports and what an actor answers."""

from typing import Any, NamedTuple

import numpy as np

from unity_bridge.experience.specs import ActionSpec

CONTINUES, TERMINATED, TRUNCATED = 0, 1, 2  # These are the values of the `ending` column.
TRAIN, OPPONENT, EVALUATION = 0, 1, 2  # The `role` column says whose policy acted. Only TRAIN is learned from.


class Actions(NamedTuple):
    """Actions are arrays or tensors. If the behaviour lacks one kind of action, that field has no columns."""

    continuous: Any  # [rows, actions] float32
    discrete: Any  # [rows, branches] int64


class Observations(NamedTuple):
    """Observations hold all that an agent knows when it decides: its sensors, allowed actions and memory."""

    sensors: tuple[np.ndarray, ...]  # [rows, *shape]: float32, or uint8 for images
    mask: np.ndarray  # It is [rows, sum of branches], and True for an allowed choice.
    memory: np.ndarray  # It is [rows, size], and holds the actor's state before this observation.


class Steps(NamedTuple):
    """This table has one row per entry of a player's message. An agent may have several, in the order of events."""

    agent: np.ndarray  # This int64 id is unique over all players.
    ending: np.ndarray
    reward: np.ndarray  # This was earned since the agent's previous entry.
    group: np.ndarray  # This int64 id is unique over all players, and 0 means no group.
    group_reward: np.ndarray
    tick: np.ndarray  # This is the number of the player's message.
    invalid: np.ndarray  # If True, the entry held an unusable number, so the transitions to and from it are dropped.
    observations: Observations


class Choices(NamedTuple):
    """This table has one row per decision: the action that a policy chose, and which policy that was."""

    action: Actions  # These are as sampled. The actor maps them to Unity's range.
    log_prob: np.ndarray
    policy_version: np.ndarray
    role: np.ndarray


def idle_actions(spec: ActionSpec, mask: np.ndarray) -> Actions:
    """Return actions that do as little as possible: zeros, and the first allowed choice of each branch."""
    first_allowed = [each.argmax(axis=1) for each in np.split(mask, np.cumsum(spec.branches, dtype=int), axis=1)[:-1]]
    discrete = np.array(first_allowed, np.int64).reshape(len(spec.branches), len(mask)).T
    return Actions(np.zeros((len(mask), spec.continuous), np.float32), discrete)


def in_player(player: int, ids: np.ndarray) -> np.ndarray:
    """Combine Unity's 32-bit ids with the player's index, so that they are unique over all players."""
    return (ids.astype(np.int64) & 0xFFFFFFFF) | (player << 32)


def player_of(agent: np.ndarray) -> np.ndarray:
    """Return the player's index from ids that `in_player` made."""
    return agent >> 32
