"""The rules by which `bridge_auto` chooses a method and its settings.

A checkpoint stores what was chosen, so these may change without harm to a run that is resumed.
"""

import math
from typing import Any, NamedTuple

from unity_bridge.agents.base import GAMMA_KEY
from unity_bridge.config.auto import ENCODER, LAYER_NORM, NORMALIZE, OWN, UNITS, given_keys
from unity_bridge.config.behavior import BehaviorSettings
from unity_bridge.experience.replay import replay_bytes
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.turns import TAKING_TURNS
from unity_bridge.networks.images import SMALLEST_SIDE

WIDTH = 128
SMALL_SCENE = 512  # A scene's size is its number of inputs, plus 8 for each action.
LARGEST_BOARD = 19
REPLAY_BYTES, MOST_OBSERVATIONS = 2**30, 1_000_000
SEQUENCES_PER_BATCH = 8
RATIOS = (0.25, 1.0, 2.0, 4.0, 16.0)  # These are the decisions per update that `sac` chooses from.
SLOW_SCENE, VERY_SLOW_SCENE = 0.001, 0.008  # These are seconds per decision. The Editor is about as slow as the first.


class RandomPlay(NamedTuple):
    """Describes what a few hundred exchanges of random play have shown."""

    exchanges_per_choice: float = 1.0
    longest_episode: int = 1
    has_small_inputs: bool = False  # Every observed value was between -1 and 1.


def may_take_turns(spec: BehaviorSpec, settings: BehaviorSettings) -> bool:
    """Tell whether the method depends on who decides when, which only playing the scene shows."""
    suits_q_learning = not (spec.actions.continuous or spec.group_size > 1 or settings.network_settings.critic_only)
    return settings.self_play is not None and suits_q_learning


def method_for(spec: BehaviorSpec, settings: BehaviorSettings, play: RandomPlay) -> tuple[str, str]:
    """Return the method, and a reason that completes a sentence which ends in "because"."""
    if named := given_keys(settings).get("method"):
        return named.strip().lower(), "the config asks for it"
    if settings.hyperparameters.demo_path:
        return "sac", "it replays demonstrations"
    if play.exchanges_per_choice > TAKING_TURNS:
        return "dqn", "the sides take turns, so it can explore widely and learn from both"
    if spec.group_size:
        return "mappo", "its agents are in groups, and share the credit for what those earn"
    if settings.self_play:
        return "ppo", "its opponents keep changing, which would outdate replayed steps"
    if not spec.actions.continuous and settings.max_steps >= _steps_for_ppo(spec, settings):
        return "ppo", "its actions are discrete and max_steps leaves room, so many cheap updates get there soonest"
    return "sac", "it has no group and no opponent, so replay needs the fewest steps"


def _steps_for_ppo(spec: BehaviorSpec, settings: BehaviorSettings) -> int:
    """Return the shortest run with discrete actions that PPO is chosen for. Rays and memory make replay costly."""
    if any(each.kind == "image" for each in spec.sensors):
        return 1_000_000
    return 100_000 if settings.network_settings.memory or any(each.is_rays for each in spec.sensors) else 250_000


def values_for(method: str, spec: BehaviorSpec, settings: BehaviorSettings, play: RandomPlay) -> dict[str, Any]:
    """Return the method's settings for this scene and length of run, by dotted key."""
    steps, images = settings.max_steps, [each.shape[1:] for each in spec.sensors if each.kind == "image"]
    memory, given = settings.network_settings.memory, given_keys(settings)
    values: dict[str, Any] = {NORMALIZE: True, UNITS: WIDTH if _is_small(spec) else 2 * WIDTH}
    if images:
        side = min(map(min, images))
        values[ENCODER] = next(kind for kind in ("simple", "match3", "fully_connected") if side >= SMALLEST_SIDE[kind])
    if method == "sac":
        own = _off_policy(spec, settings, bool(images)) | {"critic_units": values[UNITS], "critic_norm": "layer"}
    elif method == "dqn":
        own = _turn_based(spec, settings)
        gamma = round(min(max(1 - 3 / play.longest_episode, 0.85), 0.99), 2)
        values |= {UNITS: 2 * WIDTH, NORMALIZE: not play.has_small_inputs, GAMMA_KEY: gamma}
        if images and max(map(max, images)) <= LARGEST_BOARD:
            values |= {ENCODER: "board", "network_settings.num_layers": 1}
    else:
        own = _on_policy(spec, settings)
        values |= {LAYER_NORM: True, "time_horizon": 128}
    if method != "dqn":  # Any game of turns soon ends with a reward.
        own["search_for_reward"] = not settings.demo_paths
        if settings.self_play:  # Most early goals are a rival's luck or blunder, so it takes many more to learn from.
            own["search_finds"] = 3000
    batch = max(own["batch_size"], SEQUENCES_PER_BATCH * memory.sequence_length if memory else 0)
    own["batch_size"] = min(batch, int(float(given.get(f"{OWN}.buffer_size", batch))))
    own["buffer_size"] = max(own["buffer_size"], batch, int(float(given.get(f"{OWN}.batch_size", 0))))
    reports = {"summary_freq": min(max(steps // 50, 1000), 50_000), "checkpoint_interval": max(steps // 20, 20_000)}
    return values | {f"{OWN}.{key}": value for key, value in own.items()} | reports


def _off_policy(spec: BehaviorSpec, settings: BehaviorSettings, has_images: bool) -> dict[str, Any]:
    return {
        # Adam moves each weight alike, so a layer's output moves by more the more inputs it has.
        "learning_rate": _rounded(min(6e-3 / math.sqrt(_inputs(spec)), 1e-3)),
        "batch_size": 32 if has_images else 128,
        # One exploratory discrete choice can spoil an n-step return, while continuous noise only blurs it. An agent
        # with rays moves through a scene, where one decision changes less than the critics' error.
        "n_step": 1 + 2 * bool(spec.actions.continuous) + 2 * any(each.is_rays for each in spec.sensors),
        # A reward travels back by `n_step` decisions in 1 / tau updates, and a short run has few of those.
        "tau": _rounded(min(max(2000 / max(settings.max_steps, 1), 0.02), 0.06)),
        # Image batches are small and costly, so their rows must be the most useful ones.
        "prioritized_replay": has_images,
        "buffer_size": _replay_size(spec, settings),
        "buffer_init_steps": min(max(1000 * spec.actions.continuous, 2000), 5000, settings.max_steps // 4),
    }


def _turn_based(spec: BehaviorSpec, settings: BehaviorSettings) -> dict[str, Any]:
    return {
        "both_sides": settings.self_play is not None,
        "learning_rate": _rounded(min(4e-2 / math.sqrt(_inputs(spec)), 4e-3)),
        "weight_decay": 0.1,
        "input_decay": 0.01,
        "batch_size": 512,
        "steps_per_update": min(max(settings.max_steps // 25_000, 16), 64),
        "n_step": 1,
        "tau": 0.04,
        "temperature": 0.17,
        "exploration_initial_eps": 0.2,
        "exploration_final_eps": 0.2,
        # The rare positions that decide a game are meant to count for more than their share.
        "priority_beta": 0.0,
        "priority_final_beta": 0.0,
        "buffer_size": _replay_size(spec, settings),
        "buffer_init_steps": min(5000, settings.max_steps // 10),
        "save_replay_buffer": True,
    }


def _on_policy(spec: BehaviorSpec, settings: BehaviorSettings) -> dict[str, Any]:
    """A short run needs frequent and bold updates. A long one gains from steadier ones."""
    max_steps, branches = settings.max_steps, len(spec.actions.branches)
    rollout = 2048 if max_steps < 2_000_000 else 4096 if max_steps < 10_000_000 else 8192
    own = {"learning_rate": 1e-3 if max_steps < 10_000_000 else 5e-4, "num_epoch": 4, "beta": 0.01}
    if not spec.actions.continuous:
        # A policy that settles early on its choices stays stuck in the first way that sometimes pays.
        own |= {"beta": _rounded(0.03 / branches), "lambd": 0.95 if settings.self_play else 0.9}
    if settings.network_settings.memory:
        # Until the agent has learned what to remember, its rewards look like luck. Bold updates and a large entropy
        # bonus then drown what little it knows, and it unlearns goals that it had found.
        own |= {"learning_rate": min(own["learning_rate"], 7e-4), "beta": min(own["beta"], 0.012), "lambd": 0.95}
    return own | {"batch_size": rollout // 8, "buffer_size": rollout}


def steps_per_update(spec: BehaviorSpec, settings: BehaviorSettings, seconds_per_decision: float) -> float:
    """Return the update ratio of `sac`. The clock only tells a fast scene from a slow one, whose time is free."""
    is_heavy = settings.network_settings.memory or any(each.kind == "image" for each in spec.sensors)
    ratio: float = 4 if is_heavy else 1 if _is_small(spec) else 2
    if seconds_per_decision >= VERY_SLOW_SCENE:
        ratio /= 4
    elif seconds_per_decision < SLOW_SCENE:
        # A short run should be quick, and a long one should not take days.
        ratio = max(ratio, 2) if settings.max_steps < 50_000 else ratio * max(settings.max_steps / 250_000, 1)
    return min(RATIOS, key=lambda each: abs(math.log(each / ratio)))


def _inputs(spec: BehaviorSpec) -> int:
    return sum(each.size if each.kind == "vector" else WIDTH for each in spec.sensors)


def _is_small(spec: BehaviorSpec) -> bool:
    return _inputs(spec) + 8 * (spec.actions.continuous + len(spec.actions.branches)) <= SMALL_SCENE


def _replay_size(spec: BehaviorSpec, settings: BehaviorSettings) -> int:
    each = replay_bytes(spec, 0, settings.network_settings.memory_size, prioritized=False)
    return min(int(_rounded(REPLAY_BYTES // each)), MOST_OBSERVATIONS)


def _rounded(value: float) -> float:
    return float(f"{value:.1e}")
