"""The direct loop with its Collectors on a Ray cluster. Each always has one harvest on order."""

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import ray

from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.agents.registry import agent_types
from unity_bridge.cluster.ray_session import ray_running
from unity_bridge.cluster.remote_collector import Delivery, Orders, RemoteCollector
from unity_bridge.common.errors import PlayerError
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.metrics import pace
from unity_bridge.training.direct_loop import Loop
from unity_bridge.wire.players import Launch

log = logging.getLogger(__name__)

RECEIVING = "receiving"  # in timers.json: all that the learner's process does for a harvest but its updates
_POLL_SECONDS = 0.2
_EXIT_SECONDS = 15.0
_IMPORT_SECONDS = 60.0  # beyond --timeout-wait, for a new process to load torch
_PLAYER_NUMBERS = 4096  # as many as an agent's id has room for


@dataclass
class _Post:
    """One of the run's collectors, whichever process fills it now."""

    number: int
    actor: Any = None
    node: str = ""  # once it has answered
    deadline: float = math.inf
    replacements: int = 0
    versions: dict[str, int] = field(default_factory=dict)  # of the weights that it has, by behaviour
    parameters: tuple[bytes, bool] | None = None  # that it has yet to be sent

    def __str__(self) -> str:
        return f"Collector {self.number}" + (f" on {self.node}" if self.node else "")


class ClusterLoop(Loop):
    @contextlib.contextmanager
    def _players_running(self) -> Iterator[None]:
        settings = self._run.config.bridge.cluster
        assert settings is not None
        self._settings = settings
        self._players_started = len(self._launch.numbers) + 1 if self._examiner else 0  # past the evaluation's player
        self._posts = [_Post(number) for number in range(settings.collectors)]
        self._on_order: dict[Any, _Post] = {}
        self._specs: dict[str, BehaviorSpec] = {}
        self._weights: dict[str, tuple[int, list[Any]]] = {}
        cpus = settings.collectors * settings.cpus_per_collector
        with ray_running(settings.address, self._launch.timeout_wait or Launch.timeout_wait, cpus, settings.dashboard):
            try:
                for post in self._posts:
                    self._fill(post)
                yield
            finally:
                closing = [post.actor.close.remote() for post in self._posts if post.node]
                ray.wait(closing, num_returns=len(closing), timeout=_EXIT_SECONDS) if closing else None

    def _fill(self, post: _Post) -> None:
        """A new process gets new player numbers, so its seeds, episodes and teams are none of the old one's."""
        launch, count = self._launch, len(self._launch.numbers)
        numbers = [(self._players_started + index) % _PLAYER_NUMBERS for index in range(count)]
        self._players_started += count
        logs = launch.log_folder and launch.log_folder.resolve()
        remote: Any = ray.remote(num_cpus=self._settings.cpus_per_collector, scheduling_strategy="SPREAD")(
            RemoteCollector
        )
        post.actor = remote.remote(
            dataclasses.replace(launch, numbers=numbers, log_folder=logs),
            self._run.config,
            {each.trainer_type: agent_types()[each.trainer_type] for each in self._run.config.ours.values()},
            self._curriculum.parameters(),
        )
        post.node, post.versions, post.parameters = "", {}, None
        self._order(post)

    def _order(self, post: _Post) -> None:
        weights = {}
        for name in post.versions:
            version, tensors = self.learners[name].snapshot()
            if self._weights.get(name, (None,))[0] != version:
                self._weights[name] = (version, [tensor.numpy(force=True).copy() for tensor in tensors])
            if post.versions[name] != version:
                post.versions[name], weights[name] = version, self._weights[name]
        # All together bring about one rollout, or as much as makes a message worth its cost.
        working = sum(bool(each.node) for each in self._posts) or 1
        wanted = {
            name: learner.harvest_size(working) for name, learner in self.learners.items() if not learner.finished
        }
        parameters, post.parameters = post.parameters, None
        self._on_order[post.actor.collect.remote(Orders(wanted, weights, parameters))] = post
        post.deadline = self._launch.deadline() + _IMPORT_SECONDS

    def _take_turn(self) -> None:
        # Those that have waited longest come first, so none starves while the learner is the bottleneck.
        ready, _ = ray.wait(list(self._on_order), timeout=_POLL_SECONDS, fetch_local=False)
        for order in ready:
            post, start, updating = self._on_order.pop(order), time.perf_counter(), self._seconds_updating()
            try:
                delivery = ray.get(order)
            except (
                ray.exceptions.RayActorError,
                ray.exceptions.ObjectLostError,
                ray.exceptions.OutOfMemoryError,
            ) as error:
                self._replace(post, f"has died ({str(error).strip().splitlines()[-1][:200]})")
            else:
                was_known = bool(self.learners)  # or else the time goes to starting up
                self._accept(post, delivery)
                spent = time.perf_counter() - start - (self._seconds_updating() - updating)
                self._run.seconds.log_value(RECEIVING, spent * was_known, reduce="lifetime_sum")
        self._watch()

    def _seconds_updating(self) -> float:
        return self._run.time_spent().get(pace.UPDATING, 0.0)

    def _watch(self) -> None:
        for order, post in list(self._on_order.items()):
            if time.monotonic() < post.deadline or ray.wait([order], timeout=0, fetch_local=False)[0]:
                continue
            if post.node:
                del self._on_order[order]
                self._replace(post, "has stopped answering")
            else:
                need = f"Each collector needs {self._settings.cpus_per_collector:g} of a node's CPUs; see `ray status`."
                if not any(each.node for each in self._posts) and not self.learners:
                    raise PlayerError(f"The cluster has no room for a collector. {need}")
                log.warning("%s is waiting for room in the cluster. %s", post, need)
                post.deadline = math.inf

    def _accept(self, post: _Post, delivery: Delivery) -> None:
        post.node = delivery.node
        for level, message in delivery.messages:
            log.log(level, "%s: %s", post, message)
        if isinstance(delivery.error, PlayerError):
            return self._do_without(post, f"{post}: {delivery.error}")
        if delivery.error is not None:
            raise type(delivery.error)(f"{post}: {delivery.error}")
        for spec in delivery.new_specs:
            self._specs.setdefault(spec.name, spec).require_layout_of(spec, str(post))
            learner = self._learner_for(spec)
            learner.max_lag = self._settings.max_policy_lag if isinstance(learner.agent, OnPolicyAgent) else math.inf
            post.versions[spec.name] = -1
        self._order(post)  # first, so that it collects while this is learned
        harvest = delivery.harvest
        assert harvest is not None
        shares = {name: spent / len(self._posts) for name, spent in harvest.seconds.items()}
        self._run.seconds.log_dict(shares, reduce="lifetime_sum")
        self._deliver(harvest, post.number)

    def _replace(self, post: _Post, what: str) -> None:
        ray.kill(post.actor)
        if 0 <= self._launch.max_lifetime_restarts <= post.replacements:
            return self._do_without(post, f"{post} {what}, and has used up its restarts (--max-lifetime-restarts).")
        log.warning("%s %s. Another takes its place as soon as a node has room.", post, what)
        post.replacements += 1
        self._fill(post)

    def _do_without(self, post: _Post, story: str) -> None:
        if len(self._posts) == 1:
            raise PlayerError(story)
        log.warning("%s\nThe others go on without it.", story)
        ray.kill(post.actor)
        self._posts.remove(post)

    def _set_parameters(self, parameters: bytes, reset: bool) -> None:
        for post in self._posts:
            post.parameters = (parameters, reset or bool(post.parameters and post.parameters[1]))
