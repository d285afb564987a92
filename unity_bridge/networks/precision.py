"""bfloat16 for a body's matrix products in gradient steps, on CPUs that have it. Weights and outputs stay float32."""

import logging
import time
from typing import Literal

import torch
from torch import Tensor

from unity_bridge.networks.actor import Actor
from unity_bridge.networks.body import Body, Observed

log = logging.getLogger(__name__)

Precision = Literal["auto", "float32", "bfloat16"]
FEWEST_UNITS, FEWEST_ROWS, MOST_TIMED_ROWS = 256, 256, 2048
LEAST_GAIN = 1.3  # well clear of a timing's noise, so that a machine chooses alike each time
TIMINGS = 3


def features_of(body: Body, observed: Observed, in_bfloat16: bool) -> Tensor:
    if not in_bfloat16:
        return body(observed)
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        return body(observed).float()


def chooses_bfloat16(precision: Precision, actor: Actor, rows: int) -> bool:
    spec, network = actor.spec, actor.network
    # Three digits would blur a raw position, and errors would add up in a memory. Convolutions gain little.
    suits = network.normalize and not network.memory and all(sensor.kind == "vector" for sensor in spec.sensors)
    if precision == "bfloat16" and not suits:
        log.warning(
            "%s stays in float32: bfloat16 is for vector sensors with normalize: true, and no memory.", spec.name
        )
    if precision == "auto" and suits and _is_quicker(actor, rows):
        log.info("%s: gradient steps use bfloat16, which is quicker here. precision: float32 turns it off.", spec.name)
        return True
    return precision == "bfloat16" and suits


def cpu_has_bfloat16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _is_quicker(actor: Actor, rows: int) -> bool:
    """Timed, because some CPUs only imitate it. It draws no random number, and leaves the body as it is."""
    spec, body = actor.spec, actor.body
    if body.size < FEWEST_UNITS or rows < FEWEST_ROWS or not cpu_has_bfloat16():
        return False
    rows = min(rows, MOST_TIMED_ROWS)
    nothing = torch.zeros(rows, 0, device="cpu")
    observed = Observed(tuple(nothing.new_ones(rows, *sensor.shape) for sensor in spec.sensors), nothing, nothing)
    plain, reduced = (min(_seconds(body, observed, way) for _ in range(TIMINGS)) for way in (False, True))
    return plain > LEAST_GAIN * reduced


@torch.enable_grad()
def _seconds(body: Body, observed: Observed, in_bfloat16: bool) -> float:
    start = time.perf_counter()
    torch.autograd.grad(features_of(body, observed, in_bfloat16).sum(), list(body.parameters()))
    return time.perf_counter() - start
