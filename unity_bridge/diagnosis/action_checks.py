"""Checks for actions that have no effect, and for actions that the policy no longer varies."""

from collections.abc import Iterator

import numpy as np

from unity_bridge.diagnosis import advice
from unity_bridge.diagnosis.evidence import Evidence
from unity_bridge.diagnosis.findings import Setup, Sign, listed, note, note_if_flat, warning

LONG_EPISODE = 10
AT_THE_BOUND, MOSTLY, ALWAYS = 0.98, 0.9, 0.99


def check_actions(evidence: Evidence, setup: Setup) -> Iterator[Sign]:
    """Yield a sign if the scene ignores actions, and one for actions that are stuck on a single value."""
    yield from _ignored(evidence, setup)
    if evidence.actions is None:
        return
    continuous, discrete = evidence.actions
    remedy = f"If observations are large, fix that first.{advice.more_exploration(setup)}"
    shares = np.maximum((continuous >= AT_THE_BOUND).mean(axis=0), (continuous <= -AT_THE_BOUND).mean(axis=0))
    if stuck := np.flatnonzero(shares > MOSTLY).tolist():
        text = f"continuous action {listed(stuck)} is at one end of its range in over {MOSTLY:.0%} of decisions."
        yield note_if_flat("stuck-action", f"{text} {remedy}", "continuous")
    for branch, (chosen, size) in enumerate(zip(discrete.T, evidence.spec.actions.branches, strict=True)):
        if size > 1 and (counts := np.bincount(chosen)).max() > ALWAYS * len(chosen):
            text = f"discrete branch {branch} takes action {counts.argmax()} in over {ALWAYS:.0%} of decisions."
            yield note_if_flat("stuck-action", f"{text} {remedy}", "discrete")


def _ignored(evidence: Evidence, setup: Setup) -> Iterator[Sign]:
    effects, continuous = evidence.effects, evidence.spec.actions.continuous
    if False not in effects or setup.plays_itself:
        return
    # In a scene that only asks a question, the answer changes only the reward, in a way that no simple test can see.
    would_show = evidence.episodes.mean_length >= LONG_EPISODE and not setup.has_memory
    if any(effects):
        idle = [index for index, effect in enumerate(effects) if effect is False]
        parts = {
            "ContinuousActions": [each for each in idle if each < continuous],
            "DiscreteActions": [each - continuous for each in idle if each >= continuous],
        }
        names = " and ".join(f"index {listed(indices)} of {kind}" for kind, indices in parts.items() if indices)
        text = (
            f"no effect on the reward or on any observation was found for {names}, though other actions have one. An "
            "effect may be slow or rare. Otherwise check the indices in OnActionReceived, and the sizes in Behavior "
            "Parameters."
        )
        yield (note if would_show else note_if_flat)("ignored-actions", text)
    # If no observation ever changes, the sensor checks give better advice.
    elif not all(each.is_constant.all() for each in evidence.sensors):
        # The test can miss a change in an image, so only vector sensors justify a warning.
        moving = [each for each in evidence.sensors if each.changes_in_episodes]
        is_sure = would_show and evidence.reward_is_steady and all(each.sensor.kind == "vector" for each in moving)
        text = (
            f"no action ({evidence.spec.actions}) had any effect on the reward or on an observation in "
            f"{evidence.episodes.decisions:,} decisions. Check that OnActionReceived is an override and reads its "
            "ActionBuffers, that the Rigidbody is not kinematic or frozen, that the force is large enough, and that "
            "the agent observes what it moves."
        )
        yield (warning if is_sure else note_if_flat)("ignored-actions", text)
