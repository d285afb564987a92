"""Humanoid with as many actions as Unity's Walker: 39 muscles, two or three of which pull on each of its 17 motors."""

import gymnasium
import numpy as np

MUSCLES, MOTORS, STRONGEST = 39, 17, 0.4


def _make() -> gymnasium.Env:
    pulls = np.arange(MUSCLES) % MOTORS == np.arange(MOTORS)[:, None]
    mixing = STRONGEST * pulls / np.sqrt(pulls.sum(axis=1, keepdims=True))  # noise reaches a motor as in Humanoid
    return gymnasium.wrappers.TransformAction(
        gymnasium.make("Humanoid-v4"),
        lambda action: (mixing @ action).clip(-STRONGEST, STRONGEST),
        gymnasium.spaces.Box(-1, 1, (MUSCLES,)),
    )


gymnasium.register("WideHumanoid-v0", _make)
