"""Collects experience on a Ray cluster. Each remote collector always has one request to work on."""

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import ray

from unity_bridge.agents.registry import agent_types
from unity_bridge.cluster.ray_session import ray_running
from unity_bridge.cluster.remote_collector import RemoteCollector, Request, Response
from unity_bridge.collecting.sampler import SampleBatch, Sampler
from unity_bridge.common.errors import PlayerError
from unity_bridge.config.auto import TRAINERS
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.metrics import pace
from unity_bridge.wire.players import LaunchOptions

log = logging.getLogger(__name__)

# In timers.json, this is all the time that the learner's process spends on a batch, apart from updates.
RECEIVING = "receiving"
SMALLEST_BATCH = 128
_POLL_SECONDS = 0.2
_EXIT_SECONDS = 15.0
_IMPORT_SECONDS = 60.0  # A new process gets this long, on top of --timeout-wait, to load torch.
_PLAYER_NUMBERS = 4096  # An agent's id has room for this many player numbers.


@dataclass
class _Worker:
    """Tracks one of the run's collectors, across the processes that replace each other in that place."""

    number: int
    actor: Any = None
    node: str = ""  # This is empty until the collector has answered.
    deadline: float = math.inf
    replacements: int = 0
    # These are the versions of the weights that it has, by behaviour.
    versions: dict[str, int] = field(default_factory=dict)
    parameters: tuple[bytes, bool] | None = None  # These wait to be sent with the next request.

    def __str__(self) -> str:
        return f"Collector {self.number}" + (f" on {self.node}" if self.node else "")


class RaySampler(Sampler):
    """Starts collectors on a Ray cluster, sends them new weights, and replaces those that die or stop answering."""

    def __init__(self, run: Run, launch: LaunchOptions, parameters: bytes, learners: Mapping[str, Learner]) -> None:
        settings = run.config.bridge.cluster
        assert settings is not None
        self.max_lag = settings.max_policy_lag
        self._run, self._launch, self._settings = run, launch, settings
        self._parameters, self._learners = parameters, learners
        # The numbers start after those of the evaluation's player.
        self._players_started = len(launch.numbers) + 1 if run.config.bridge.evaluates else 0
        self._workers = [_Worker(number) for number in range(settings.collectors)]
        self._pending: dict[Any, _Worker] = {}
        self._specs: dict[str, BehaviorSpec] = {}
        self._weights: dict[str, tuple[int, list[Any]]] = {}
        cpus, patience = (
            settings.collectors * settings.cpus_per_collector,
            launch.timeout_wait or LaunchOptions.timeout_wait,
        )
        with contextlib.ExitStack() as stack:
            stack.enter_context(ray_running(settings.address, patience, cpus, settings.dashboard))
            stack.callback(self._close_workers)
            for worker in self._workers:
                self._start(worker)
            self._closing = stack.pop_all()

    def close(self) -> None:
        """Close the collectors' players, and disconnect from Ray."""
        self._closing.close()

    def _close_workers(self) -> None:
        if closing := [worker.actor.close.remote() for worker in self._workers if worker.node]:
            ray.wait(closing, num_returns=len(closing), timeout=_EXIT_SECONDS)

    def _start(self, worker: _Worker) -> None:
        """Start a collector's process. It gets new player numbers, so its seeds, episodes and teams are new too."""
        launch, count = self._launch, len(self._launch.numbers)
        numbers = [(self._players_started + index) % _PLAYER_NUMBERS for index in range(count)]
        self._players_started += count
        logs = launch.log_folder and launch.log_folder.resolve()
        remote: Any = ray.remote(num_cpus=self._settings.cpus_per_collector, scheduling_strategy="SPREAD")(
            RemoteCollector
        )
        types = [each.trainer_type for each in self._run.config.ours.values()]
        worker.actor = remote.remote(
            dataclasses.replace(launch, numbers=numbers, log_folder=logs),
            {name: agent_types()[name] for name in (*types, *TRAINERS.values())},
            self._parameters,
        )
        worker.node, worker.versions, worker.parameters = "", {}, None
        self._request(worker)

    def _request(self, worker: _Worker) -> None:
        weights, settings = {}, {name: self._learners[name].settings for name, x in worker.versions.items() if x < 0}
        for name in worker.versions:
            version, tensors = self._learners[name].snapshot()
            if self._weights.get(name, (None,))[0] != version:
                self._weights[name] = (version, [tensor.numpy(force=True).copy() for tensor in tensors])
            if worker.versions[name] != version:
                worker.versions[name], weights[name] = version, self._weights[name]
        # The collectors together bring about one rollout, unless a batch would be too small to be worth a message.
        working = sum(bool(each.node) for each in self._workers) or 1
        wanted = {
            name: max(learner.lead // (2 * working), SMALLEST_BATCH)
            for name, learner in self._learners.items()
            if not learner.finished
        }
        parameters, worker.parameters = worker.parameters, None
        self._pending[worker.actor.collect.remote(Request(wanted, weights, parameters, settings))] = worker
        worker.deadline = self._launch.deadline() + _IMPORT_SECONDS

    def sample(self, wanted: Mapping[str, int]) -> Iterator[SampleBatch]:
        """Yield a batch if a collector has one ready. The Learners set the batches' sizes, so `wanted` is unused."""
        # The collector that has waited longest comes first, so none starves while the learner is the bottleneck.
        ready, _ = ray.wait(list(self._pending), timeout=_POLL_SECONDS, fetch_local=False)
        for future in ready:
            worker, start, updating = self._pending.pop(future), time.perf_counter(), self._seconds_updating()
            try:
                response = ray.get(future)
            except (
                ray.exceptions.RayActorError,
                ray.exceptions.ObjectLostError,
                ray.exceptions.OutOfMemoryError,
            ) as error:
                self._replace(worker, f"has died ({str(error).strip().splitlines()[-1][:200]})")
            else:
                was_known = bool(self._learners)  # Before the first Learner exists, the time counts as start-up.
                yield from self._accept(worker, response)
                spent = time.perf_counter() - start - (self._seconds_updating() - updating)
                self._run.seconds.log_value(RECEIVING, spent * was_known, reduce="lifetime_sum")
        self._check_deadlines()

    def _seconds_updating(self) -> float:
        return self._run.time_spent().get(pace.UPDATING, 0.0)

    def _check_deadlines(self) -> None:
        """Replace collectors that have missed their deadline, and report those that still wait for free CPUs."""
        for future, worker in list(self._pending.items()):
            if time.monotonic() < worker.deadline or ray.wait([future], timeout=0, fetch_local=False)[0]:
                continue
            if worker.node:
                del self._pending[future]
                self._replace(worker, "has stopped answering")
            else:
                need = f"Each collector needs {self._settings.cpus_per_collector:g} of a node's CPUs. Add a node."
                if not any(each.node for each in self._workers) and not self._learners:
                    raise PlayerError(f"The cluster has no free CPUs for a collector. {need}")
                log.warning("%s is waiting for free CPUs in the cluster. %s", worker, need)
                worker.deadline = math.inf

    def _accept(self, worker: _Worker, response: Response) -> Iterator[SampleBatch]:
        worker.node = response.node
        for level, message in response.messages:
            log.log(level, "%s: %s", worker, message)
        if isinstance(response.error, PlayerError):
            self._drop(worker, f"{worker}: {response.error}")
            return
        if response.error is not None:
            raise type(response.error)(f"{worker}: {response.error}")
        batch = response.batch
        assert batch is not None
        for spec in batch.new_behaviors:
            self._specs.setdefault(spec.name, spec).require_layout_of(spec, str(worker))
            yield SampleBatch.announcing(spec)
            worker.versions[spec.name] = -1
        self._request(worker)  # This comes first, so that the worker collects while its batch is learned from.
        shares = {name: spent / len(self._workers) for name, spent in batch.seconds.items()}
        yield batch._replace(seconds=shares, worker=worker.number)

    def _replace(self, worker: _Worker, what: str) -> None:
        ray.kill(worker.actor)
        if 0 <= self._launch.max_lifetime_restarts <= worker.replacements:
            return self._drop(worker, f"{worker} {what}, and has used up its restarts (--max-lifetime-restarts).")
        log.warning("%s %s. Another takes its place as soon as a node has free CPUs.", worker, what)
        worker.replacements += 1
        self._start(worker)

    def _drop(self, worker: _Worker, message: str) -> None:
        if len(self._workers) == 1:
            raise PlayerError(message)
        log.warning("%s\nThe others go on without it.", message)
        ray.kill(worker.actor)
        self._workers.remove(worker)

    def set_parameters(self, parameters: bytes, reset: bool) -> None:
        """Keep new environment parameters for each collector's next request. A reset that is still due is kept too."""
        self._parameters = parameters
        for worker in self._workers:
            worker.parameters = (parameters, reset or bool(worker.parameters and worker.parameters[1]))
