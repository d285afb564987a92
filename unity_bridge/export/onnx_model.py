"""Playing any ML-Agents model file with onnxruntime, the way Unity plays it."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from unity_bridge.common.errors import BridgeError, SceneError
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec
from unity_bridge.experience.steps import Actions, Observations
from unity_bridge.experience.tables import as_floats
from unity_bridge.export import tensor_names as names

MAX_MODEL_BYTES = 2**31 - 1  # This is protobuf's own limit.
OLD_VECTORS, OLD_IMAGE = "vector_observation", "visual_observation_"  # Version 2 names its inputs this way.
DRAWS = ("Random", "Multinomial")  # The names of the operators that draw random values begin with these.
# onnxruntime has one seed for the whole process, which a session reads while it is being created.
_SEED_LOCK = threading.Lock()


def read_model(path: Path) -> bytes:
    """Return a model file's bytes. Raise BridgeError if it cannot be read, or is too large to be a model."""
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise BridgeError(f"{path} is over 2 GiB, which no ONNX model can be.")
        return path.read_bytes()
    except OSError as error:
        raise BridgeError(f"Cannot read the model {path.resolve()}: {error.strerror}.") from error


def fed_outputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Return the outputs that the graph gives a value to.

    Some of Unity's own models list an output that nothing feeds. Unity ignores it, but onnxruntime refuses the model.
    """
    fed = {name for node in graph.node for name in node.output} | {
        each.name for each in (*graph.initializer, *graph.input)
    }
    return [value for value in graph.output if value.name in fed]


def _without_unfed_outputs(content: bytes) -> onnx.ModelProto:
    proto = onnx.load_from_string(content)
    fed = fed_outputs(proto.graph)
    del proto.graph.output[:]
    proto.graph.output.extend(fed)
    return proto


def runtime() -> Any:
    """Import and return onnxruntime. It is imported late so that training works on a Python that has no wheel of it."""
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        raise BridgeError(
            "Playing or checking a model needs onnxruntime: pip install onnxruntime. If pip finds none for this "
            "Python, use Python 3.14 or earlier."
        ) from error
    return onnxruntime


class OnnxModel:
    """Plays an ONNX model in ML-Agents' version 2 or 3. A `seed` makes its sampled actions repeatable."""

    def __init__(self, content: bytes, seed: int | None = None) -> None:
        onnxruntime = runtime()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # More threads would spin on the cores that the player needs.
        options.log_severity_level = 4
        proto = _without_unfed_outputs(content)
        self._draws, content = any(x.op_type.startswith(DRAWS) for x in proto.graph.node), proto.SerializeToString()
        with _SEED_LOCK:
            if seed is not None:
                onnxruntime.set_seed(seed)
            self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self._random = np.random.default_rng(seed)
        self.inputs = {each.name: tuple(each.shape[1:]) for each in self._session.get_inputs()}
        self.outputs = [each.name for each in self._session.get_outputs()]
        self.on_zeros = self.run(self._zeros(1))
        if names.OLD_ACTION in self.outputs and not {names.CONTINUOUS, names.DISCRETE} & set(self.outputs):
            self._rename_old_outputs()

    def _rename_old_outputs(self) -> None:
        is_continuous = any(self.constant(names.OLD_IS_CONTINUOUS))
        today = (names.CONTINUOUS, names.CONTINUOUS_SHAPE) if is_continuous else (names.DISCRETE, names.DISCRETE_SHAPE)
        renamed = dict(zip((names.OLD_ACTION, names.OLD_ACTION_SHAPE), today, strict=True))
        self.outputs = [renamed.get(name, name) for name in self.outputs]
        self.on_zeros = self.run(self._zeros(1))

    def _zeros(self, rows: int) -> dict[str, np.ndarray]:
        """Return all-zero inputs with every other dynamic axis at 1, on which Unity reads a model's constants."""
        feeds = {}
        for each in self._session.get_inputs():
            shape = [size if isinstance(size, int) else 1 if axis else rows for axis, size in enumerate(each.shape)]
            dtype = {"tensor(int32)": np.int32, "tensor(int64)": np.int64}.get(each.type, np.float32)
            feeds[each.name] = np.zeros(shape, dtype)
        return feeds

    def run(self, feeds: dict[str, np.ndarray]) -> dict[str, Any]:
        """Run the model on these inputs, and return all its outputs by name."""
        return dict(zip(self.outputs, self._session.run(None, feeds), strict=True))

    def constant(self, name: str) -> tuple[int, ...]:
        """Return a constant output's values as integers, or an empty tuple if the model has no such output."""
        return tuple(int(value) for value in np.ravel(self.on_zeros.get(name, ())))

    @property
    def version(self) -> int:
        """The version of ML-Agents' model format, from the `version_number` output."""
        return self.constant(names.VERSION)[0]

    @property
    def memory_size(self) -> int:
        """The size of each agent's recurrent state, or 0 if the model has no memory."""
        return self.constant(names.MEMORY_SIZE)[0]

    @property
    def actions(self) -> ActionSpec:
        """The actions that the model outputs. Version 2 gives only the sum of its branches' sizes."""
        branches = tuple(size for size in self.constant(names.DISCRETE_SHAPE) if size)
        return ActionSpec(sum(self.constant(names.CONTINUOUS_SHAPE)), branches)

    def _sensors_by_input(self, spec: BehaviorSpec) -> dict[str, list[int]]:
        feeding: dict[str, list[int]] = {}
        for index, sensor in enumerate(spec.sensors):
            name = names.observation(index)
            if self.version == 2 and len(sensor.shape) == 1:
                name = OLD_VECTORS
            elif self.version == 2 and len(sensor.shape) == 3:
                name = f"{OLD_IMAGE}{sum(other.startswith(OLD_IMAGE) for other in feeding)}"
            feeding.setdefault(name, []).append(index)
        return feeding

    def require_fit(self, spec: BehaviorSpec) -> None:
        """Raise SceneError, listing each difference, unless the model's sensors and actions match the behaviour's."""
        taken = {
            name: shape for name, shape in self.inputs.items() if name.startswith(("obs_", OLD_VECTORS, OLD_IMAGE))
        }
        problems = []
        for name, indices in self._sensors_by_input(spec).items():
            sensors = [spec.sensors[index] for index in indices]
            shape = sensors[0].shape if len(sensors) == 1 else (sum(sensor.size for sensor in sensors),)
            if (expected := taken.pop(name, None)) != shape:
                found = f"the model's {name} is {list(expected)}" if expected else f"the model has no {name}"
                problems.append(f"the scene has sensor {' + '.join(map(str, sensors))}, but {found}")
        problems += [
            f"the model takes {name} {list(shape)}, but the scene has no such sensor" for name, shape in taken.items()
        ]
        actions = spec.actions
        if self.version == 2 and actions.branches:
            actions = ActionSpec(actions.continuous, (actions.mask_size,))
        if actions != self.actions:
            problems.append(f"the scene's actions are {spec.actions}, but the model's are {self.actions}")
        if problems:
            raise SceneError(
                f"The model does not fit behaviour '{spec.name}': {'; '.join(problems)}. "
                "Use a model that was trained on this behaviour. If the scene has changed, train on from the model's "
                "run with --initialize-from, which keeps what it has learned."
            )

    def act(
        self, spec: BehaviorSpec, observations: Observations, deterministic: bool = False
    ) -> tuple[Actions, np.ndarray]:
        """Return an action in Unity's range for each row, and the memory after it."""
        rows = len(observations.mask)
        feeds = self._zeros(rows)
        for name, indices in self._sensors_by_input(spec).items():
            feeds[name] = np.concatenate([as_floats(observations.sensors[index]) for index in indices], axis=1)
        if names.MASKS in feeds:
            feeds[names.MASKS] = observations.mask.astype(np.float32)
        if names.MEMORY_IN in feeds and self.memory_size:
            feeds[names.MEMORY_IN] = observations.memory[:, None, : self.memory_size]
        results = self.run(feeds)
        continuous, discrete = np.zeros((rows, 0), np.float32), np.zeros((rows, 0), np.int64)
        if spec.actions.continuous:
            continuous = results[names.DETERMINISTIC_CONTINUOUS if deterministic else names.CONTINUOUS]
        if spec.actions.branches and self.version == 2:
            # Version 2 gives log-probabilities for Unity to sample. The largest after adding Gumbel noise is a sample.
            scores = results[names.DISCRETE] + (
                0 if deterministic else self._random.gumbel(size=observations.mask.shape)
            )
            parts = np.split(scores, np.cumsum(spec.actions.branches)[:-1], axis=1)
            discrete = np.stack([part.argmax(axis=1) for part in parts], axis=1)
        elif spec.actions.branches:
            discrete = results[names.DETERMINISTIC_DISCRETE if deterministic else names.DISCRETE]
        memory = results[names.MEMORY_OUT].reshape(rows, -1) if self.memory_size else observations.memory
        return Actions(continuous, discrete), memory

    @property
    def has_chance(self) -> bool:
        """True if the model samples its actions, unless Deterministic Inference is ticked."""
        return self._draws or (self.version == 2 and bool(self.actions.branches))

    @property
    def can_be_deterministic(self) -> bool:
        """True if the model can give its most likely actions, which Deterministic Inference needs."""
        needed = [names.DETERMINISTIC_CONTINUOUS] if self.actions.continuous else []
        needed += [names.DETERMINISTIC_DISCRETE] if self.actions.branches and self.version > 2 else []
        return all(name in self.outputs for name in needed)
