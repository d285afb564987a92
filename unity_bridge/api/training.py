"""The direct loop's one way in, for Python and for `mlagents-learn` alike."""

import contextlib
import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unity_bridge.a3c.learner import SharedLearner
from unity_bridge.a3c.sampler import A3CSampler
from unity_bridge.api.arguments import config_from
from unity_bridge.api.user_callbacks import guarded
from unity_bridge.checkpoints.run_folder import LOGS
from unity_bridge.cluster.ray_session import prepare_ray
from unity_bridge.common.console import logging_to_console
from unity_bridge.common.errors import BridgeError, ConfigError
from unity_bridge.common.memory import explaining_lack_of_memory
from unity_bridge.config.compatibility import EDITOR
from unity_bridge.config.run_config import RunConfig
from unity_bridge.envs.source import Env, EnvSource, features_of, launch_options, open_source
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.devices import torch_for_a_run
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.running.curriculum import Curriculum
from unity_bridge.running.runner import Runner, WorkerSampler
from unity_bridge.running.session import Session
from unity_bridge.running.signals import stop_on_signals
from unity_bridge.wire.user_channels import SideChannel, UserChannels

log = logging.getLogger(__name__)

_TRAINING = threading.RLock()  # A callback may start another run, because that puts the outer run's state back.


@dataclass(frozen=True)
class TrainResult:
    """What a call of `train` has produced. The dicts are by behaviour."""

    models: dict[str, Path]  # These are the models for Unity, which the closing lines name.
    steps: dict[str, int]
    stop_reasons: dict[str, str | None]  # None for one that had not finished, as when the Editor left Play mode
    folder: Path
    seed: int


class Interrupted(KeyboardInterrupt):
    """Ctrl+C or a request to end has stopped the run, and all is saved."""


def train(
    config: str | os.PathLike | Mapping[str, Any] | RunConfig,
    env: Env = None,
    *,
    callbacks: Iterable[Callback] = (),
    side_channels: Iterable[SideChannel] | None = None,
    **keywords: Any,
) -> TrainResult:
    """Train as `mlagents-learn` does, and leave the same files.

    `config` is a YAML file's path, or the same as a dict. `env` is a build, `mock:<scene>`, `gym:<id>`, or a function
    that makes a Gymnasium or PettingZoo environment; with None it is the config's `env_path`, or else the Editor.
    The other keywords are the command's flags, such as `run_id`, `results_dir`, `seed`, `resume`, `force`, `num_envs`
    and `base_port`; and `wandb`, `wandb_project`, `wandb_entity`, `wandb_run_name`, `wandb_tags`, `wandb_group` and
    `wandb_upload`.
    `side_channels` are objects like ML-Agents' `SideChannel`, which exchange messages with the scene.

    Raises BridgeError for what a user can fix, and while another thread is training. After Ctrl+C it saves, and then
    raises KeyboardInterrupt.
    """
    with _only_run(), logging_to_console() as logger, explaining_lack_of_memory(), torch_for_a_run():
        named = {"env": env} if isinstance(env, str | os.PathLike) else {}
        config, own = config_from(config, keywords | named), guarded(callbacks)
        if config.options.debug:
            logger.setLevel(logging.DEBUG)
        env = config.options.env_settings.env_path if env is None else env
        features = features_of(env, config.options.env_settings.num_envs)
        watches = config.options.checkpoint_settings.inference
        if watches and config.options.env_settings.num_envs == 1:
            features.pop(EDITOR, None)  # Watching needs no cluster, worker or evaluation.
        config.require_compatible(features)
        channels = UserChannels(side_channels)
        if channels and (config.asynchronous or config.bridge.cluster) and not watches:
            raise ConfigError(
                "side_channels cannot run with bridge_a3c or bridge: cluster, whose players talk to other processes. "
                "Use bridge_a2c in place of bridge_a3c, and num_envs in place of a cluster."
            )
        with contextlib.closing(Session(config, may_delete=bool(keywords.get("force")))) as session:
            return _run(session, env, own, channels)


@contextlib.contextmanager
def _only_run() -> Iterator[None]:
    if not _TRAINING.acquire(blocking=False):
        raise BridgeError(
            "Another thread is already in train(). Two runs in one process would share torch's random numbers, and "
            "change each other's results. Run them one after another, or give each a process of its own."
        )
    try:
        yield
    finally:
        _TRAINING.release()


def _run(session: Session, env: Env, callbacks: list[Callback], channels: UserChannels) -> TrainResult:
    run = session.run
    with _source_for(run, env, channels) as source:
        if not run.config.bridge.cluster:
            source.require_free_ports()
        if run.config.bridge.evaluates and not source.is_editor:
            source.for_evaluation().require_free_ports()
        session.check_inputs()
        workers = _workers_for(run)
        log.info("Unity Bridge: the direct loop runs, because every behaviour has a bridge trainer. Seed %d.", run.seed)
        session.open_folder()
        curriculum = Curriculum(run.config.parameters, run.seed, session.status)
        with stop_on_signals(run.stop, run.hurry):
            learner_type = SharedLearner if workers is A3CSampler else Learner
            runner = Runner(run, source, curriculum, [*session.callbacks, *callbacks], workers, learner_type)
            models = runner.run()
    if run.stop.is_set():
        raise Interrupted
    steps = {name: learner.step for name, learner in runner.learners.items()}
    return TrainResult(
        models, steps, {name: x.stop_reason for name, x in runner.learners.items()}, run.folder, run.seed
    )


def _source_for(run: Run, env: Env, channels: UserChannels) -> contextlib.AbstractContextManager[EnvSource]:
    bridge, names = run.config.bridge, list(run.config.ours)
    launch = launch_options(run.config.options, seed=run.seed, log_folder=run.folder / LOGS, listen=bridge.listen)
    is_remote = bridge.cluster is not None and run.training and not bridge.evaluates
    return open_source(env, launch, names[0] if len(names) == 1 else None, is_remote, channels)


def _workers_for(run: Run) -> WorkerSampler | None:
    config = run.config
    if not run.training:
        return None
    if config.asks_for_threads:
        if config.asynchronous or config.bridge.cluster:
            log.info("threaded: true has no effect here, because the players have processes of their own already.")
        elif not config.threaded:
            log.warning("threaded: true has no effect until every behaviour has it, because they share the players.")
        else:
            log.info("threaded: true: Unity goes on during updates, so a seed does not fix the result.")
    if config.bridge.cluster is not None:
        prepare_ray(config.bridge.cluster.address)
        from unity_bridge.cluster.sampler import RaySampler

        return RaySampler
    return A3CSampler if config.asynchronous else None
