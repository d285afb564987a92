"""Words advice on settings so that it names only keys which the behaviour's trainer has."""

from collections.abc import Mapping

from unity_bridge.diagnosis.findings import Setup

SELF_TUNING = "bridge_auto"  # It sets aside the keys that tune an algorithm, so advice names none.
_EXPLORE = {
    "beta": "raise beta",
    "init_entcoef": "raise init_entcoef",
    "noise_std": "raise noise_std",
    "exploration_final_eps": "raise exploration_final_eps",
}
_LOWER_RATE = {"learning_rate": "lower learning_rate"}


def _sentence(setup: Setup, by_key: Mapping[str, str], otherwise: str = "") -> str:
    """Join the changes whose keys the trainer has. The sentence begins with a space, so that it may be empty."""
    words = ", or ".join(change for key, change in by_key.items() if key in setup.tuning_keys) or otherwise
    return f" {words[0].upper()}{words[1:]}." if words else ""


def steadier(setup: Setup) -> str:
    """Say how to keep a run from collapsing."""
    normalize = "" if setup.normalizes else ", and set normalize: true"
    return _sentence(setup, {"learning_rate": f"lower learning_rate{normalize}"})


def smaller_updates(setup: Setup) -> str:
    """Say how to make each update change the policy less."""
    return _sentence(setup, _LOWER_RATE | {"num_epoch": "lower num_epoch", "batch_size": "raise batch_size"})


def more_exploration(setup: Setup) -> str:
    """Say how to keep a policy trying other actions."""
    return _sentence(setup, _EXPLORE | _LOWER_RATE, "make the first reward easier to find, such as with a curriculum")


def longer_horizon(setup: Setup) -> str:
    """Say how to make a late reward count for the first decisions."""
    keys = {"learning_rate": "raise gamma", "beta": "raise time_horizon"}
    return f"{_sentence(setup, keys)} A longer Decision Period makes episodes shorter."


def quicker_updates(setup: Setup, would_use_gpu: bool) -> str:
    """Say how to spend less time on updates."""
    keys = {"num_epoch": "lower num_epoch, or raise batch_size", "steps_per_update": "raise steps_per_update"}
    gpu = " Its network is large enough for a GPU: --torch-device cuda." * would_use_gpu
    return (
        _sentence(
            setup,
            keys,
            "this is normal for this trainer, which computes more for each step so that it needs fewer steps",
        )
        + gpu
    )


def memory(setup: Setup) -> str:
    """Suggest memory to a trainer that has none."""
    add = " If the right action depends on something that it saw earlier, add memory: {} under network_settings."
    return "" if setup.has_memory else add


def next_try(setup: Setup) -> str:
    """Say what to try with a run that has not learned, and has no mistake in its scene that a check could find."""
    easier = " If it seldom meets the goal by chance, add a curriculum or demonstrations."
    return easier * (not setup.plays_itself) + memory(setup)
