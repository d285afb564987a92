"""Converting one behaviour's agent entries from protobuf to arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unity_bridge.common.errors import SceneError
from unity_bridge.experience.image_faults import ImageFault, channels_first, corrected
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec, SensorSpec, sensor_from_unity
from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRUNCATED, Observations, Steps, in_player
from unity_bridge.experience.tables import as_bytes_if_exact
from unity_bridge.wire.images import decode_all
from unity_bridge.wire.packages import faults_of

_GOAL = 1
_OLD_CONTINUOUS = 1


def read_spec(name: str, brain: Any, first_entry: Any, package: str) -> BehaviorSpec:
    """Return a behaviour's spec. Its actions come from the brain parameters, and its sensors from an entry."""
    actions = ActionSpec(brain.action_spec.num_continuous_actions, tuple(brain.action_spec.discrete_branch_sizes))
    if actions == ActionSpec():  # The player is from before hybrid actions.
        sizes = tuple(brain.vector_action_size_deprecated)
        actions = (
            ActionSpec(sum(sizes))
            if brain.vector_action_space_type_deprecated == _OLD_CONTINUOUS
            else ActionSpec(0, sizes)
        )
    sensors = tuple(
        sensor_from_unity(
            each.name or f"sensor {index}",
            tuple(each.shape),
            tuple(each.dimension_properties),
            each.observation_type == _GOAL,
            faults_of(each, package),
        )
        for index, each in enumerate(first_entry.observations)
    )
    return BehaviorSpec(name, sensors, actions, package=package)


def read_floats(spec: BehaviorSpec, sensor: SensorSpec, packed: Sequence[bytes]) -> np.ndarray:
    """Return one uncompressed sensor as an array, given each agent's packed floats. Images are corrected."""
    values = np.frombuffer(bytearray().join(packed), "<f4").reshape(len(packed), *sensor.shape)
    if sensor.kind != "image":
        return values
    images = as_bytes_if_exact(values)
    if ImageFault.CHANNELS_LAST in sensor.faults:
        return channels_first(images)
    return corrected(images, spec.corrections(sensor))


def read_steps(spec: BehaviorSpec, entries: Sequence[Any], player: int, tick: int) -> Steps:
    """Return parsed entries as Steps. Raise SceneError if an entry's sensors differ from the spec's."""
    count = len(entries)
    scalars = np.array(
        [
            (
                entry.id,
                (TRUNCATED if entry.max_step_reached else TERMINATED) if entry.done else CONTINUES,
                entry.reward,
                entry.group_id,
                entry.group_reward,
            )
            for entry in entries
        ]
    )
    observations = [entry.observations[:] for entry in entries]
    for own in observations:
        if len(own) != len(spec.sensors):
            raise SceneError(
                f"Behaviour '{spec.name}' has the sensors {', '.join(map(str, spec.sensors))}, but one of its agents "
                f"now sends {', '.join(f'{each.name!r} {list(each.shape)}' for each in own) or 'none'}. "
                "All agents of a behaviour need the same sensors."
            )
    columns = zip(spec.sensors, zip(*observations, strict=True), strict=True)
    sensors = tuple(_read_sensor(spec, sensor, column) for sensor, column in columns)
    mask = np.ones((count, spec.actions.mask_size), bool)
    if mask.size:
        for row, entry in enumerate(entries):
            if len(entry.action_mask) == mask.shape[1]:  # The mask is empty until the agent first forbids an action.
                mask[row] = np.logical_not(entry.action_mask[:])
    group = scalars[:, 3]
    return Steps(
        agent=in_player(player, scalars[:, 0]),
        ending=scalars[:, 1].astype(np.int8),
        reward=scalars[:, 2].astype(np.float32),
        group=in_player(player, group) * (group != 0),
        group_reward=scalars[:, 4].astype(np.float32),
        tick=np.full(count, tick, np.int64),  # The default integer has 32 bits on Windows.
        invalid=np.zeros(count, bool),
        observations=Observations(sensors, mask, np.zeros((count, 0), np.float32)),
    )


def _read_sensor(spec: BehaviorSpec, sensor: SensorSpec, observations: Sequence[Any]) -> np.ndarray:
    def read_error(what: str) -> SceneError:
        return SceneError(
            f"Behaviour '{spec.name}': sensor {sensor} cannot be read, because {what}. "
            "A sensor must keep one shape, for all agents of a behaviour and for the whole run."
        )

    shape, size = list(sensor.shape), 4 * sensor.size
    if ImageFault.CHANNELS_LAST in sensor.faults:
        shape = [*shape[1:], shape[0]]
    for each in observations:
        if each.shape[:] != shape:
            raise read_error(f"it now sends the shape {list(each.shape)}")
    if observations[0].compression_type and sensor.kind == "image":
        try:
            files = [(each.compressed_data, each.compressed_channel_mapping[:]) for each in observations]
            images = decode_all(sensor.shape, files, ImageFault.SHORT_BLANKS in sensor.faults)
        except ValueError as error:
            raise read_error(str(error)) from error
        return corrected(images, spec.corrections(sensor) & ImageFault.RED_ONLY)
    # Packed floats are the tail of their message, and slicing bytes is far quicker than iterating over numbers.
    packed = [each.float_data.SerializeToString() for each in observations]
    expected = 1 + (size.bit_length() + 6) // 7 + size if size else 0
    for each, content in zip(observations, packed, strict=True):
        if len(content) != expected:
            raise read_error(f"it now sends {len(each.float_data.data)} values")
    return read_floats(spec, sensor, [content[-size:] for content in packed])
