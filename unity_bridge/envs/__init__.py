"""Opening an environment by name, training on Gymnasium and PettingZoo, and giving Unity scenes their APIs."""

from typing import TYPE_CHECKING, Any

from unity_bridge.envs.extras import require_gymnasium

if TYPE_CHECKING:
    from unity_bridge.envs.parallel import UnityParallelEnv
    from unity_bridge.envs.vector import UnityVectorEnv

__all__ = ["to_gymnasium", "to_pettingzoo"]


def to_gymnasium(
    env: Any = None, *, behavior: str | None = None, autoreset_mode: Any = "SameStep", **player: Any
) -> "UnityVectorEnv":
    """Return a Unity scene as a Gymnasium `VectorEnv` with one slot per agent.

    `env` is a build, `mock:<scene>`, or None for the Editor. `behavior` chooses among several; the others stand idle.
    `autoreset_mode` is one of Gymnasium's `AutoresetMode`s, or its value: "SameStep", "NextStep" or "Disabled".
    `player` takes `num_envs`, `seed`, `base_port`, `no_graphics`, `time_scale`, `timeout_wait`, `env_args`,
    `environment_parameters` and `side_channels`. Raises BridgeError if the agents do not all decide on the same
    ticks.
    """
    require_gymnasium()
    from unity_bridge.envs.stepped_scene import SteppedScene
    from unity_bridge.envs.vector import UnityVectorEnv, read_mode

    mode = read_mode(autoreset_mode)
    return UnityVectorEnv(SteppedScene(env, behavior, player, restarts_agents=True), mode)


def to_pettingzoo(env: Any = None, *, behavior: str | None = None, **player: Any) -> "UnityParallelEnv":
    """Return a Unity scene behind PettingZoo's parallel API. An agent whose episode ends is out until `reset`.

    The arguments are those of `to_gymnasium`, without `autoreset_mode`. With no `behavior`, all that are there at the
    start take part.
    """
    require_gymnasium()
    from unity_bridge.envs.parallel import UnityParallelEnv
    from unity_bridge.envs.stepped_scene import SteppedScene

    return UnityParallelEnv(SteppedScene(env, behavior, player, restarts_agents=False))
