"""Writing episodes as a `.demo` file that ML-Agents reads."""

import io
from typing import Any

import numpy as np
from PIL import Image

from unity_bridge.common.errors import BridgeError
from unity_bridge.experience import transitions
from unity_bridge.experience.specs import BehaviorSpec, SensorSpec
from unity_bridge.experience.steps import TRUNCATED
from unity_bridge.experience.transitions import Transitions
from unity_bridge.protocol.messages import PNG, BrainParameters, DemoHeader, DemoRecord
from unity_bridge.wire.demo_reading import ALIGNED, HEADER_BYTES, MAX_BYTES, TRUE_IMAGES
from unity_bridge.wire.varints import field

MAX_NAME_BYTES = 12  # The header has a fixed size.
_FLOATS = b"\x0a"  # This is the key of `data` in observation.proto.
_PROPERTIES = {"entities": [4, 1], "image": [1, 2, 2]}


def _observe(observation: Any, sensor: SensorSpec, values: np.ndarray) -> None:
    observation.name, observation.observation_type = sensor.name, int(sensor.goal)
    observation.shape[:] = sensor.shape
    observation.dimension_properties[:] = _PROPERTIES.get(sensor.kind, [1] * len(sensor.shape))
    if values.dtype != np.uint8:
        # Parsing packed floats is far quicker than handing protobuf a list of numbers.
        observation.float_data.SetInParent()
        observation.float_data.MergeFromString(field(_FLOATS, values.astype("<f4").tobytes()))
        return
    spare, files = -len(values) % 3, io.BytesIO()
    for planes in np.pad(values, ((0, spare), (0, 0), (0, 0))).reshape(-1, 3, *sensor.shape[1:]):
        Image.fromarray(planes.transpose(1, 2, 0)).save(files, "PNG")
    observation.compression_type, observation.compressed_data = PNG, files.getvalue()
    observation.compressed_channel_mapping[:] = [*range(len(values)), *[-1] * spare]


def _record(spec: BehaviorSpec, data: Transitions, obs_index: int, reward: float, action_row: int) -> Any:
    record = DemoRecord()
    record.agent_info.reward = reward
    for sensor, values in zip(spec.sensors, data.observations.sensors, strict=True):
        _observe(record.agent_info.observations.add(), sensor, values[obs_index])
    record.agent_info.action_mask[:] = (~data.observations.mask[obs_index]).tolist()
    record.action_info.continuous_actions[:] = data.action.continuous[action_row].tolist()
    record.action_info.discrete_actions[:] = data.action.discrete[action_row].tolist()
    return record


def _demo_file(spec: BehaviorSpec, data: Transitions) -> bytes:
    """Return the file's bytes. `data` holds whole episodes in episode order, with actions in Unity's range."""
    records = []
    for row in range(data.size):
        records.append(_record(spec, data, data.obs_index[row], data.reward[row - 1] if data.step[row] else 0.0, row))
        if data.ending[row]:
            last = _record(spec, data, data.next_obs_index[row], data.reward[row], row)
            last.agent_info.done, last.agent_info.max_step_reached = True, bool(data.ending[row] == TRUNCATED)
            records.append(last)
    scores = data.episode_return[data.ending != 0]
    header = DemoHeader(
        api_version=1,
        demonstration_name=spec.name.encode()[:MAX_NAME_BYTES].decode(errors="ignore"),
        number_steps=len(records),
        number_episodes=len(scores),
        mean_reward=scores.mean(),
    )
    brain = BrainParameters(
        brain_name=f"{spec.name}?team=0",
        vector_action_descriptions_deprecated=[ALIGNED, TRUE_IMAGES],
        action_spec={
            "num_continuous_actions": spec.actions.continuous,
            "num_discrete_actions": len(spec.actions.branches),
            "discrete_branch_sizes": spec.actions.branches,
        },
    )
    first, *rest = (field(b"", message.SerializeToString()) for message in (header, brain, *records))
    return first.ljust(HEADER_BYTES, b"\0") + b"".join(rest)


class Recording:
    """Collects whole episodes in memory, to be written as one `.demo` file."""

    def __init__(self) -> None:
        self._chunks: list[Transitions] = []
        self._bytes = 0

    def add(self, data: Transitions) -> None:
        """Keep these transitions. Raise BridgeError if the recording grows too large to be read back."""
        self._chunks.append(data.compacted())
        self._bytes += sum(sensor.nbytes for sensor in self._chunks[-1].observations.sensors)
        if self._bytes > MAX_BYTES // 2:
            raise BridgeError(
                f"The observations have passed {MAX_BYTES >> 31} GiB. Record fewer --episodes into each of several "
                "files, and give demo_path their folder."
            )

    def file(self, spec: BehaviorSpec) -> bytes:
        """Return the bytes of a `.demo` file that holds everything added so far."""
        return _demo_file(spec, transitions.join(self._chunks).in_episode_order())
