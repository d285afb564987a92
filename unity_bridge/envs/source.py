"""Turning what a user gives as `env` into a pool of environments."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unity_bridge.common.errors import ConfigError, PlayerError
from unity_bridge.config import compatibility
from unity_bridge.config.document import ConfigErrors, Node
from unity_bridge.config.options import RunOptions
from unity_bridge.config.parameters import bind_parameters, seeded
from unity_bridge.envs.extras import require_gymnasium
from unity_bridge.envs.pool import EnvPool
from unity_bridge.mock.catalog import GYM
from unity_bridge.mock.errors import MockError
from unity_bridge.mock.launcher import is_mock, resolve_env
from unity_bridge.wire.builds import find_build
from unity_bridge.wire.players import LaunchOptions, Players
from unity_bridge.wire.ports import any_free_ports
from unity_bridge.wire.side_channels import Engine, encode_parameters
from unity_bridge.wire.user_channels import SideChannel, UserChannels

MAX_PLAYERS = 1024

# An env is a build, mock:<scene>, gym:<id>, a function that makes a Gymnasium or PettingZoo environment, or None for
# the Editor.
Env = str | os.PathLike | Callable[[], Any] | None


@dataclass(frozen=True)
class EnvSource:
    """All that is needed to open a pool of environments, as often as a run needs one.

    If `make_env` is given, only `numbers` and `seed` are used from `launch`.
    """

    launch: LaunchOptions
    make_env: Callable[[], Any] | None = None
    # If given, this names a Gymnasium environment's behaviour in place of the environment's own name.
    behavior: str | None = None
    gym_spaces: str = ""  # These are the spaces of a `gym:<id>` task as text, because its player cannot send them.
    channels: UserChannels | None = None
    has_rivals: bool = False  # A PettingZoo environment's agents are then put on different teams.

    @property
    def is_editor(self) -> bool:
        """True if the environment is the Unity Editor."""
        return self.launch.build is None and self.make_env is None

    def open(self, parameters: bytes = b"") -> EnvPool:
        """Start the environments with these encoded environment parameters. The caller must close the pool."""
        if self.make_env is None:
            return Players(self.launch, parameters, self.channels)
        require_gymnasium()
        from unity_bridge.envs.in_process import open_in_process

        return open_in_process(self.make_env, self.launch.numbers, self.launch.seed, self.behavior, self.has_rivals)

    def with_launch(self, **changes: Any) -> "EnvSource":
        """Return a copy with these launch options changed."""
        return dataclasses.replace(self, launch=dataclasses.replace(self.launch, **changes))

    def for_evaluation(self) -> "EnvSource":
        """Return a source of one extra player, numbered after the others so that it has its own port and seed."""
        number, hidden = max(self.launch.numbers) + 1, self.launch.no_graphics or self.launch.no_graphics_monitor
        return self.with_launch(numbers=(number,), no_graphics=hidden, no_graphics_monitor=False)

    def require_free_ports(self) -> None:
        """Raise PlayerError if a player's port cannot be listened on. A function's environments need no port."""
        if self.make_env is None:
            self.launch.require_free_ports()


def features_of(env: Env, num_envs: int) -> dict[str, str]:
    """Return the features of this environment that `config/compatibility.py` checks for conflicts."""
    features = {
        compatibility.EDITOR: env is None,
        compatibility.FUNCTION_ENV: callable(env),
        compatibility.SEVERAL_PLAYERS: num_envs > 1,
    }
    return {feature: "" for feature, is_there in features.items() if is_there}


def launch_options(options: RunOptions, **further: Any) -> LaunchOptions:
    """Check a run's options, and return them as LaunchOptions. `further` overrides fields, such as `build`."""
    env, engine = options.env_settings, options.engine_settings
    if not 1 <= env.num_envs <= MAX_PLAYERS:
        raise ConfigError(f"--num-envs must be from 1 to {MAX_PLAYERS}.")
    if env.num_areas < 1:
        raise ConfigError("--num-areas must be at least 1.")
    if env.timeout_wait < 0:
        raise ConfigError("--timeout-wait must be a number of seconds, or 0 to wait for ever.")
    names = {field.name for field in dataclasses.fields(LaunchOptions)}
    values = {name: value for name, value in (vars(env) | vars(engine)).items() if name in names}
    values |= {"env_args": env.env_args or [], "engine": Engine(*(getattr(engine, key) for key in Engine._fields))}
    values |= {"build": None, "numbers": range(env.num_envs), **further}
    return LaunchOptions(**values)


@contextlib.contextmanager
def launcher_for(env: str, env_args: Sequence[str]) -> Iterator[str]:
    """Yield the path of a temporary launcher for `mock:` or `gym:`. A build's path is yielded unchanged."""
    with tempfile.TemporaryDirectory(prefix="unity-bridge-", ignore_cleanup_errors=True) as folder:
        try:
            path = resolve_env(env, env_args, Path(folder))
        except MockError as error:
            raise ConfigError(str(error)) from error
        yield path


@contextlib.contextmanager
def open_source(
    env: Env,
    launch: LaunchOptions,
    behavior: str | None = None,
    is_remote: bool = False,
    channels: UserChannels | None = None,
) -> Iterator[EnvSource]:
    """Check `env` and yield its EnvSource, without starting a player.

    If `is_remote` is set, the build may be missing here, as only other machines need it.
    """
    if channels and callable(env):
        raise ConfigError("side_channels cannot run with a function as env: only a Unity scene has them. Remove them.")
    if env is None or callable(env):
        yield EnvSource(launch, env, behavior, channels=channels)
        return
    if not isinstance(env, str | os.PathLike):
        raise ConfigError(
            f"env must be a build's path, mock:<scene>, gym:<id>, None, or a function; it is a {type(env).__name__}. "
            "For a Gymnasium or PettingZoo environment, give a function that makes one, such as lambda: MyEnv()."
        )
    name, spaces = os.fspath(env), ""
    with launcher_for(name, launch.env_args) as path:
        if name.startswith(GYM):
            from unity_bridge.envs.gym_spaces import GymSpaces

            task = GymSpaces.of_task(name.removeprefix(GYM).strip())
            task.warn_of_guesses()
            spaces = task.as_text()
        build = portable = name if is_mock(name) else os.path.abspath(name)
        with contextlib.suppress(*[PlayerError] * is_remote):
            build = find_build(path)
        yield EnvSource(dataclasses.replace(launch, build=build, env=portable), gym_spaces=spaces, channels=channels)


@contextlib.contextmanager
def open_pool(
    env: Env,
    *,
    behavior: str | None = None,
    num_envs: int = 1,
    seed: int = 0,
    base_port: int | None = None,
    no_graphics: bool = False,
    time_scale: float = 20,
    timeout_wait: float = 60,
    env_args: Sequence[Any] = (),
    environment_parameters: Mapping[str, Any] | None = None,
    side_channels: Iterable[SideChannel] | UserChannels | None = None,
    has_rivals: bool = False,
) -> Iterator[EnvPool]:
    """Yield a pool for playing outside a training run: on free ports, with temporary logs and with no restarts."""
    errors, seed = ConfigErrors("the call"), seed % 2**31
    curricula = seeded(bind_parameters(Node.of(environment_parameters), errors), seed)
    features = features_of(env, num_envs) | ({compatibility.PARAMETERS: ""} if curricula else {})
    for conflict in compatibility.conflicts_in(dict.fromkeys(features, compatibility.Use()), []):
        errors.add(*conflict)
    flags = {"num_envs": num_envs, "no_graphics": no_graphics, "time_scale": time_scale, "env_args": env_args}
    options = RunOptions().with_flags(flags | {"base_port": base_port}, errors).with_values(timeout_wait=timeout_wait)
    with tempfile.TemporaryDirectory(prefix="unity-bridge-", ignore_cleanup_errors=True) as logs:
        launch = launch_options(options, seed=seed, max_lifetime_restarts=0, log_folder=Path(logs))
        if not base_port and env is not None:
            launch = dataclasses.replace(launch, ports=dict(enumerate(any_free_ports(num_envs))))
        parameters = encode_parameters({name: lessons[0].value for name, lessons in curricula.items()})
        channels = side_channels if isinstance(side_channels, UserChannels) else UserChannels(side_channels)
        with (
            open_source(env, launch, behavior, channels=channels) as source,
            contextlib.closing(dataclasses.replace(source, has_rivals=has_rivals).open(parameters)) as pool,
        ):
            yield pool
