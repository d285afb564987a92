"""Checks for mistakes in what an agent observes."""

import re
from collections.abc import Iterator

import numpy as np

from unity_bridge.diagnosis.evidence import Evidence
from unity_bridge.diagnosis.findings import Setup, Sign, listed, note_if_flat, warning
from unity_bridge.diagnosis.sensor_ranges import HUGE, LARGE, SensorRange

FEWEST_ROWS, OFTEN = 1000, 0.01
FEWEST_VALUES = 4  # A smaller sensor may be a few flags that are rarely set.
_RAYS = re.compile(r"Ray|(?<![a-zA-Z])ray")
_RAY_ADVICE = (
    "Check its Detectable Tags, Ray Layer Mask and Ray Length, that it moves with the agent, and that the rays do not "
    "begin inside the agent's own collider."
)


def check_sensors(evidence: Evidence, setup: Setup) -> Iterator[Sign]:
    """Yield signs of sensors whose values are too large, never change, are blank or are padded with zeros."""
    for seen in evidence.sensors:
        if seen.rows >= FEWEST_ROWS:
            yield from _large_values(seen, setup)
            if not seen.sensor.goal and evidence.episodes.has_explored:
                yield from _constant_values(seen, evidence)


def _large_values(seen: SensorRange, setup: Setup) -> Iterator[Sign]:
    sensor, is_vector = seen.sensor, seen.sensor.kind == "vector"
    limits = [limit for limit, rows in seen.rows_past.items() if rows >= OFTEN * seen.rows]
    if not limits or (setup.normalizes and is_vector):
        return
    extremes = np.where(-seen.low > seen.high, seen.low, seen.high).ravel()
    worst, others = int(np.abs(extremes).argmax()), np.flatnonzero(np.abs(extremes) > LARGE).tolist()
    others.remove(worst)
    text = f"index {worst} of sensor {sensor} reaches {extremes[worst]:.4g}"
    text += f" (also past ±{LARGE:g}: index {listed(others)})" if others else ""
    text += ", and networks learn from values of about ±1. "
    if is_vector:
        text += "Set normalize: true under network_settings, or divide by the largest value in CollectObservations. "
    else:
        text += "normalize does not scale this kind of sensor, so divide by the largest value in C#. "
    text += "Observe positions relative to the agent or its area."
    yield (warning if HUGE in limits else note_if_flat)("large-observations", text, seen.index)


def _constant_values(seen: SensorRange, evidence: Evidence) -> Iterator[Sign]:
    sensor, has_rays = seen.sensor, bool(_RAYS.search(seen.sensor.name))
    others = [each for each in evidence.sensors if each is not seen]
    advice = _RAY_ADVICE if has_rays else "Read its values anew at each decision, and not once in Start or Initialize."
    if not any(each.changes_in_episodes for each in others):
        advice += " If the agent does not move either, check OnActionReceived."
    if sensor.is_camera and (seen.high.max(axis=(1, 2)) - seen.low.min(axis=(1, 2))).max() < 1.5 / 255:
        text = (
            f"sensor {sensor} has shown one flat colour (brightness {seen.high.mean():.3g}) for {seen.rows:,} "
            "decisions, so the agent is blind. Unity must render: no --no-graphics and no server build, and xvfb-run "
            "where there is no display. Then check the sensor's Camera, and its Culling Mask."
        )
        yield warning("blank-camera", text, seen.index)
    elif seen.is_constant.all():
        is_sure = sensor.kind != "entities" and (has_rays or sensor.size >= (FEWEST_VALUES if others else 2))
        text = f"sensor {sensor} has sent the same values for {seen.rows:,} decisions. {advice}"
        yield (warning if is_sure else note_if_flat)("frozen-sensor", text, seen.index)
    elif not seen.changes_in_episodes and evidence.episodes.mean_length >= 5:
        # A sensor without rays may rightly report something that holds for a whole episode.
        is_sure = has_rays and any(evidence.effects)
        text = f"sensor {sensor} has not changed during an episode in {seen.rows:,} decisions. {advice}"
        # If no action has an effect, the agent is standing still and the sensor is not at fault.
        if any(evidence.effects) or False not in evidence.effects:
            yield (warning if is_sure else note_if_flat)("frozen-sensor", text, seen.index)
    elif "VectorSensor" in sensor.name and sensor.kind == "vector":
        used = np.flatnonzero(((seen.low != 0) | (seen.high != 0)).reshape(sensor.stacks, -1).any(axis=0))
        if (zeros := sensor.size // sensor.stacks - 1 - used[-1]) > 0:
            text = (
                f"sensor {sensor} is always 0 from index {used[-1] + 1} on. Unity pads with zeros, so Space Size may "
                f"be {zeros} more than CollectObservations adds. Is an observation missing?"
            )
            yield note_if_flat("padded-observations", text, seen.index)
