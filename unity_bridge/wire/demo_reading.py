"""Reading Unity's `.demo` files as Transitions, whose actions are in Unity's range.

A file holds a header, padded to 33 bytes; the behaviour's parameters; and one record per entry of one agent. Each is a
protobuf message after its length.
"""

import contextlib
import dataclasses
import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from unity_bridge.common.errors import ConfigError, SceneError, did_you_mean
from unity_bridge.common.files import spellings_of
from unity_bridge.experience import tables, transitions
from unity_bridge.experience.image_faults import SILENT, ImageFault, corrected
from unity_bridge.experience.sanitizer import absurd_rows
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec
from unity_bridge.experience.steps import CONTINUES, Actions, Steps
from unity_bridge.experience.transitions import Groups, Transitions
from unity_bridge.protocol.messages import BrainParameters, DemoHeader, DemoRecord
from unity_bridge.wire.entries import read_spec, read_steps
from unity_bridge.wire.images import png_size
from unity_bridge.wire.packages import interleaves_raw_images
from unity_bridge.wire.varints import VARINT, varint_value

_LENGTH = re.compile(VARINT)
HEADER_BYTES = 33
VERSIONS = (0, 1)
MAX_BYTES = 2**32
# At most this many zeros are filled in if no record has an action that confirms the declared size.
MAX_UNCONFIRMED_ACTIONS = 2**16
# `unity-bridge record` writes these marks into the behaviour's parameters.
ALIGNED = "Each record holds the action that was taken on it."
TRUE_IMAGES = "Images are as a model gets them."


class Demo(NamedTuple):
    """The content of one `.demo` file, with its images as they were recorded."""

    path: Path
    spec: BehaviorSpec
    data: Transitions
    marks: tuple[str, ...]  # These include ALIGNED and TRUE_IMAGES if the file has them.


def _files(written: str) -> list[Path]:
    """Return the file that `demo_path` names, or the `.demo` files in that folder."""
    if re.search(r"[\x00-\x1f\x85\xa0\u2028\u2029]", written) and not os.path.exists(written):
        raise ConfigError(
            f"demo_path reads as {written!r}: within double quotes, YAML takes a backslash for an escape. "
            "Write the path with forward slashes."
        )
    spellings = spellings_of(written)
    for path in spellings:
        with contextlib.suppress(OSError, ValueError):  # The system may refuse the name itself.
            if path.is_file():
                return [path.resolve()]
            if path.is_dir():
                files = sorted(each.resolve() for each in path.iterdir() if each.suffix.lower() == ".demo")
                if not files:
                    raise ConfigError(f"The folder {path.resolve()} holds no .demo files. Check demo_path.")
                return files
    path, neighbours = spellings[1].absolute(), []
    with contextlib.suppress(OSError):
        neighbours = [each.name for each in path.parent.glob("*.demo")]
    raise ConfigError(
        f"There is no demonstration at {path}.{did_you_mean(path.name, neighbours)} "
        "A relative demo_path counts from the working folder, or from the config file's."
    )


def _messages(content: bytes, start: int) -> Iterator[bytes]:
    """Yield the length-prefixed messages from `start` on.

    Stop at the end of the file, at a message that is cut off, or at zeros, which a crash can leave.
    """
    while prefix := _LENGTH.match(content, start, start + 5):
        length, start = varint_value(prefix[0]), prefix.end()
        if not length or start + length > len(content):
            return
        yield content[start : (start := start + length)]


def _holds_its_shape(observation: Any) -> bool:
    """Return whether the data can fill the declared shape. This is checked before memory is allocated for it."""
    if min(observation.shape, default=-1) < 0:
        return False
    size = math.prod(observation.shape)
    if not observation.compression_type or not size:
        return size == len(observation.float_data.data)
    data = observation.compressed_data
    channels = max(len(observation.compressed_channel_mapping), 3 * data.count(b"IEND"))
    return size <= channels * math.prod(png_size(data) or [0])


def _record(message: bytes) -> Any:
    record = DemoRecord.FromString(message)
    if not (observations := record.agent_info.observations) or not all(map(_holds_its_shape, observations)):
        raise DecodeError("its observations are missing, or do not fit their shapes")
    return record


def _parse(path: Path) -> tuple[Any, list[Any]]:
    def damaged(why: str) -> ConfigError:
        return ConfigError(f"The demonstration {path} cannot be used: {why}. Copy it again, or record it anew.")

    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path} is over {MAX_BYTES >> 30} GiB, the limit for one demonstration.")
        with path.open("rb") as file:
            content = file.read(HEADER_BYTES + 1)
            # This byte is the first message's length. If it is 0, the rest is not worth reading.
            if not content.endswith(b"\0"):
                file.seek(0)
                content = file.read()
    except OSError as error:
        raise ConfigError(f"Cannot read the demonstration {path}: {error.strerror}.") from error
    if content.startswith(b"version https://git-lfs"):
        raise ConfigError(f"{path} is only a Git LFS pointer. Fetch the demonstration with: git lfs pull")
    body = _messages(content, HEADER_BYTES)
    try:
        header = DemoHeader.FromString(next(_messages(content, 0), b""))
        brain = BrainParameters.FromString(next(body))
        # Unity leaves stray bytes after the last record, and counts the steps only when it closes the file.
        records = [_record(each) for each in itertools.islice(body, max(header.number_steps, 0) or None)]
    except (DecodeError, StopIteration):
        raise damaged("it is damaged, or is not a .demo file") from None
    if header.api_version not in VERSIONS:
        raise damaged(f"its version is {header.api_version}, and ML-Agents' are {VERSIONS[0]} and {VERSIONS[1]}")
    if len(records) < header.number_steps:
        raise damaged(f"it is cut off after {len(records)} of its {header.number_steps} steps")
    if len(records) < 2:
        raise damaged("it holds no whole step; Unity completes the file when Play mode ends")
    return brain, records


def _actions(records: Sequence[Any], spec: ActionSpec) -> Actions:
    infos, width = (record.action_info for record in records), spec.continuous + len(spec.branches)
    rows = [[*each.continuous_actions, *each.discrete_actions] or each.vector_actions_deprecated[:] for each in infos]
    widths = {len(row) for row in rows if row}
    if widths - {width} or (not widths and len(rows) * width > MAX_UNCONFIRMED_ACTIONS):
        raise ValueError(f"its actions are not all {spec}")
    values = np.array([row or [0] * width for row in rows], np.float32)
    discrete = values[:, spec.continuous :]
    if absurd_rows(values) is not None or ((discrete < 0) | (discrete >= spec.branches)).any():
        raise ValueError("it holds an action that is not a number, or is outside its branch")
    return Actions(values[:, : spec.continuous].clip(-1, 1), discrete.astype(np.int64))  # No policy goes past ±1.


def _steps(spec: BehaviorSpec, entries: Sequence[Any]) -> Steps:
    mask_size = spec.actions.mask_size
    if any(len(entry.action_mask) == mask_size for entry in entries):
        return read_steps(spec, entries, 0, 0)
    # No mask confirms the declared branch sizes, so they get no memory before they are compared with the scene's.
    steps = read_steps(dataclasses.replace(spec, actions=ActionSpec(1)), entries, 0, 0)
    allowed = np.broadcast_to(True, (len(entries), mask_size))
    return steps._replace(observations=steps.observations._replace(mask=allowed))


def _read(path: Path) -> Demo:
    brain, records = _parse(path)
    try:
        # A file does not name its package version. So it is read uncorrected, with every fault noted that it might
        # have.
        first = records[0].agent_info
        package = "3.0.0" if any(each.dimension_properties for each in first.observations) else "1.0.0"
        spec = dataclasses.replace(read_spec(brain.brain_name, brain, first, package), corrects_images=False)
        actions = _actions(records, spec.actions)
        steps = _steps(spec, [record.agent_info for record in records])
        if any(absurd_rows(values) is not None for values in steps.observations.sensors):
            raise ValueError("an observation in it is NaN or infinite")
    except (SceneError, ValueError) as error:
        raise ConfigError(f"The demonstration {path} cannot be used: {error}") from error

    ended, row = steps.ending != CONTINUES, np.arange(len(records))
    # Up to early 2020, when names gained their team, the record that ends an episode also began the next.
    is_old = "?team=" not in brain.brain_name
    obs_index = row[:-1] if is_old else row[:-1][~ended[:-1]]
    if not len(obs_index):
        raise ConfigError(f"The demonstration {path} holds no decision. Record it anew.")
    # Since then, Unity records the action that led to an observation, so an episode's first record has none.
    firsts = tables.take(actions, row[1:][ended[:-1]])
    is_late = not (is_old or ALIGNED in brain.vector_action_descriptions_deprecated or any(map(np.any, firsts)))
    episode_id, nothing = np.cumsum(ended)[obs_index], np.zeros(len(obs_index), np.int64)
    data = Transitions(
        episode_id=episode_id,
        step=np.arange(len(obs_index)) - np.searchsorted(episode_id, episode_id),
        observations=steps.observations,
        obs_index=obs_index,
        next_obs_index=obs_index + 1,
        action=tables.take(actions, obs_index + is_late),
        log_prob=nothing.astype(np.float32),
        reward=steps.reward[obs_index + 1],
        episode_return=nothing.astype(float),
        ending=steps.ending[obs_index + 1],
        policy_version=nothing,
        role=nothing.astype(np.int8),
        group=Groups.none(len(obs_index)),
    )
    return Demo(path, spec, data, tuple(brain.vector_action_descriptions_deprecated))


def read_demos(written: str) -> list[Demo]:
    """Read the file or folder that `demo_path` names. Raise ConfigError if a file is missing or unusable."""
    return [_read(path) for path in _files(written)]


def _shapes(spec: BehaviorSpec) -> str:
    """Describe a spec by its shapes alone, because old files hold neither a sensor's name nor its kind."""
    return f"sensors {', '.join(str(list(sensor.shape)) for sensor in spec.sensors)} and actions {spec.actions}"


def _sensors_as(spec: BehaviorSpec, demo: Demo) -> tuple[np.ndarray, ...]:
    """Return the demonstration's sensors with their images corrected, as the run's are.

    This assumes that it was recorded with the package version that the player has.
    """
    if TRUE_IMAGES in demo.marks:
        return demo.data.observations.sensors
    possible = SILENT if interleaves_raw_images(spec.package) else ImageFault.RED_ONLY
    # Our older files hold what the player's sensors sent, in an encoding of their own.
    sent_by = spec if ALIGNED in demo.marks else demo.spec
    pairs = zip(demo.data.observations.sensors, sent_by.sensors, strict=True)
    return tuple(corrected(values, sensor.faults & possible) for values, sensor in pairs)


def expert_for(spec: BehaviorSpec, demos: Sequence[Demo]) -> Transitions:
    """Join the demonstrations into one table in episode order. Raise SceneError if one does not fit `spec`."""
    chunks, episode_ids = [], 0
    for demo in demos:
        path, recorded, data, _ = demo
        if _shapes(recorded) != _shapes(spec):
            raise SceneError(
                f"The demonstration {path} has {_shapes(recorded)}, but behaviour '{spec.name}' has {_shapes(spec)}. "
                "Record it with the agent as it is now."
            )
        # An expert may overrule a mask. Its action is then unmasked, or cloning could not make it likelier.
        mask = data.observations.mask.copy()
        branch_starts = np.cumsum((0, *spec.actions.branches), dtype=int)[:-1]
        mask[data.obs_index[:, None], data.action.discrete + branch_starts] = True
        observations = data.observations._replace(sensors=_sensors_as(spec, demo), mask=mask)
        chunks.append(data._replace(episode_id=data.episode_id + episode_ids, observations=observations))
        episode_ids += int(data.episode_id[-1]) + 1
    return transitions.join(chunks)
