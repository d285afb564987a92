"""Using bfloat16 for the matrix products of gradient steps, on CPUs that have it. Weights and outputs stay float32."""

import logging
from typing import Literal

import torch
from torch import Tensor

from unity_bridge.networks.actor import Actor
from unity_bridge.networks.body import Body, Observed

log = logging.getLogger(__name__)

Precision = Literal["auto", "float32", "bfloat16"]
MIN_UNITS, MIN_ROWS = 256, 256  # In a smaller step, converting the numbers costs more than it saves.


def features_of(body: Body, observed: Observed, in_bfloat16: bool) -> Tensor:
    """Return the body's features in float32, computing its matrix products in bfloat16 if asked."""
    if not in_bfloat16:
        return body(observed)
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        return body(observed).float()


def chooses_bfloat16(precision: Precision, actor: Actor, rows: int) -> bool:
    """Return whether gradient steps on `rows` rows should use bfloat16. Log it if that may surprise the user."""
    spec, network = actor.spec, actor.network
    # bfloat16's three digits would blur a raw position, and errors would add up in a memory. Convolutions gain little.
    suits = network.normalize and not network.memory and all(sensor.kind == "vector" for sensor in spec.sensors)
    if precision == "bfloat16" and not suits:
        log.warning(
            "%s stays in float32: bfloat16 is for vector sensors with normalize: true, and no memory.", spec.name
        )
    if precision == "auto" and suits and actor.body.size >= MIN_UNITS and rows >= MIN_ROWS and cpu_has_bfloat16():
        log.info("%s: gradient steps use bfloat16, which this CPU has. precision: float32 turns it off.", spec.name)
        return True
    return precision == "bfloat16" and suits


def cpu_has_bfloat16() -> bool:
    """Return whether the CPU has x86 instructions for bfloat16. Without them torch emulates it, which is slower."""
    if not torch.backends.mkldnn.is_available():
        return False
    if hasattr(torch.cpu, "get_capabilities"):
        return any(torch.cpu.get_capabilities().get(flag) for flag in ("avx512_bf16", "amx_bf16"))
    # Older versions of torch tell only through this private function, and the oldest not at all.
    return getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
