"""Exporting an actor as an ONNX model that Unity loads."""

import copy
import io
import threading
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from unity_bridge.export import tensor_names as names
from unity_bridge.export.importer_fixes import fix_for_importers
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.default_device import cpu_by_default

OPSET = 9
MODEL_VERSION = 3
# torch's exporter keeps global state, and stock trainers may export from threads of their own.
EXPORT_LOCK = threading.RLock()
# These arguments of torch.onnx.export choose the exporter that can write opset 9. Old versions have no other.
TORCHSCRIPT_EXPORTER: dict[str, Any] = {"dynamo": False} if torch.__version__ >= "2.5" else {}


class _UnityModel(nn.Module):
    def __init__(self, actor: Actor, deterministic: bool, always_samples: bool) -> None:
        super().__init__()
        self.actor, self._deterministic = actor, deterministic or actor.network.deterministic
        self._always_samples = always_samples
        actions, self._memory_size = actor.spec.actions, actor.network.memory_size
        self.inputs = {names.observation(i): sensor.shape for i, sensor in enumerate(actor.spec.sensors)}
        # The constants are stored as weights, because that is where Barracuda looks for them.
        self.constants: dict[str, list] = {names.VERSION: [MODEL_VERSION], names.MEMORY_SIZE: [self._memory_size]}
        self.results = []
        if actions.continuous:
            self.constants[names.CONTINUOUS_SHAPE] = [actions.continuous]
            self.results += [names.CONTINUOUS, names.DETERMINISTIC_CONTINUOUS]
        if actions.branches:
            self.inputs[names.MASKS] = (actions.mask_size,)
            self.constants[names.DISCRETE_SHAPE] = [list(actions.branches)]
            self.results += [names.DISCRETE, names.DETERMINISTIC_DISCRETE]
        if self._memory_size:
            self.inputs[names.MEMORY_IN] = (1, self._memory_size)
            self.results.append(names.MEMORY_OUT)
        for name, value in self.constants.items():
            self.register_buffer(f"stored_{name}", torch.tensor(value, dtype=torch.float32, device="cpu"))

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        actor, given = self.actor, dict(zip(self.inputs, tensors, strict=True))
        sensors = actor.normalizer(tensors[: len(actor.spec.sensors)])
        memory = given[names.MEMORY_IN].reshape(-1, self._memory_size) if self._memory_size else tensors[0]
        features, memory = actor.body.step(sensors, memory)
        for index in actor.ignored:
            # Unity demands every sensor's input, and an unused one is dropped. This adds 0, even for a NaN.
            first = tensors[index].reshape(-1, actor.spec.sensors[index].size)[:, :1]
            features = features + (first > 0).float() * 0
        policy = actor.head(features, given.get(names.MASKS))
        best = actor.head.to_unity(policy.mode())
        # One tensor as two outputs becomes an Identity. Two equal nodes would stop the import in package 3.0.0.
        drawn = best if self._deterministic else actor.head.to_unity(policy.sample())
        best = drawn if self._always_samples else best
        results = {
            names.CONTINUOUS: drawn.continuous,
            names.DETERMINISTIC_CONTINUOUS: best.continuous,
            names.DISCRETE: drawn.discrete,
            names.DETERMINISTIC_DISCRETE: best.discrete,
        }
        if self._memory_size:
            results[names.MEMORY_OUT] = memory.reshape(-1, 1, self._memory_size)
        constants = [self.get_buffer(f"stored_{name}") for name in self.constants]
        return (*constants, *(results[name] for name in self.results))


@cpu_by_default()
def export_onnx(actor: Actor, deterministic: bool = False, always_samples: bool = False) -> bytes:
    """Return the actor as an ONNX file, with normalisation, masks and the mapping to Unity's range inside it.

    A `deterministic` model takes its most likely actions whether or not Deterministic Inference is ticked. A model that
    `always_samples` draws its actions in both cases.
    """
    model = _UnityModel(copy.deepcopy(actor).cpu().eval(), deterministic, always_samples)
    examples = tuple(torch.ones(2, *shape, device="cpu") for shape in model.inputs.values())
    file = io.BytesIO()
    # Tracing samples actions; the run's random numbers must not depend on when it saves.
    with EXPORT_LOCK, torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            examples,
            file,  # type: ignore[arg-type]
            opset_version=OPSET,
            input_names=list(model.inputs),
            output_names=[*model.constants, *model.results],
            dynamic_axes={name: {0: "batch"} for name in (*model.inputs, *model.results)},
            **TORCHSCRIPT_EXPORTER,
        )
    proto = onnx.load_from_string(file.getvalue())
    fix_for_importers(proto, model.inputs)
    if actor.spec.gym_spaces:
        proto.metadata_props.add(key=names.GYM_SPACES, value=actor.spec.gym_spaces)
    return proto.SerializeToString()
