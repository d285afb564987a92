"""`bridge_auto` chooses its sizes from the scene. Checkpoints depend on them, so a change needs a migration."""

import math
from typing import Any

from unity_bridge.experience.replay import replay_bytes
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.networks.images import SMALLEST_SIDE
from unity_bridge.networks.settings import NetworkSettings

SIZED_KEYS = (
    "network_settings.hidden_units",
    "network_settings.vis_encode_type",
    "hyperparameters.critic_units",
    "hyperparameters.learning_rate",
    "hyperparameters.batch_size",
    "hyperparameters.n_step",
    "hyperparameters.tau",
    "hyperparameters.prioritized_replay",
    "hyperparameters.buffer_size",
    "hyperparameters.buffer_init_steps",
    "summary_freq",
    "checkpoint_interval",
)
UNITS = 128
SMALL_SCENE = 512  # A scene's size is its number of inputs, plus 8 for each action.
REPLAY_BYTES, MOST_OBSERVATIONS = 2**30, 1_000_000
SEQUENCES_PER_BATCH = 8


def sizes_for(spec: BehaviorSpec, network: NetworkSettings, max_steps: int) -> dict[str, Any]:
    """Return values for `SIZED_KEYS` that suit the scene's sensors and actions, and the length of the run."""
    actions, images = spec.actions, [each for each in spec.sensors if each.kind == "image"]
    inputs = sum(each.size if each.kind == "vector" else UNITS for each in spec.sensors)
    is_small = inputs + 8 * (actions.continuous + len(actions.branches)) <= SMALL_SCENE
    length = network.memory.sequence_length if network.memory else 1
    fitting = REPLAY_BYTES // replay_bytes(spec, 0, network.memory_size, prioritized=False)
    sizes: dict[str, Any] = {
        "network_settings.hidden_units": UNITS if is_small else 2 * UNITS,
        "hyperparameters.critic_units": UNITS if is_small else 2 * UNITS,
        # Adam moves each weight alike, so a layer's output moves by more the more inputs it has.
        "hyperparameters.learning_rate": _rounded(min(6e-3 / math.sqrt(inputs), 1e-3)),
        "hyperparameters.batch_size": max(32 if images else 128, SEQUENCES_PER_BATCH * length),
        # One exploratory discrete choice can spoil an n-step return, while continuous noise only blurs it.
        "hyperparameters.n_step": 1 if actions.branches else 3,
        # A reward travels back by `n_step` decisions in 1 / tau updates, and a short run has few of those.
        "hyperparameters.tau": _rounded(min(max(2000 / max(max_steps, 1), 0.02), 0.06)),
        # Image batches are small and costly, so their rows must be the most useful ones.
        "hyperparameters.prioritized_replay": bool(images),
        "hyperparameters.buffer_size": min(int(_rounded(fitting)), MOST_OBSERVATIONS),
        "hyperparameters.buffer_init_steps": min(max(1000 * actions.continuous, 2000), 5000, max_steps // 4),
        "summary_freq": min(max(max_steps // 50, 1000), 50_000),
        "checkpoint_interval": max(max_steps // 20, 20_000),
    }
    if images:
        side = min(min(each.shape[1:]) for each in images)
        fits = (kind for kind in ("simple", "match3", "fully_connected") if side >= SMALLEST_SIDE[kind])
        sizes["network_settings.vis_encode_type"] = next(fits)
    return sizes


def _rounded(value: float) -> float:
    return float(f"{value:.1e}")
