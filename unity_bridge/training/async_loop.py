"""The direct loop for A3C: a process per player learns, and this one counts, reports and saves."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from typing import Any, cast

import torch
import torch.multiprocessing

from unity_bridge.agents.a3c import A3C
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.common.errors import PlayerError
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.training.async_worker import NewParameters, Shared, Work, work
from unity_bridge.training.collector import Harvest
from unity_bridge.training.direct_loop import Loop

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_EXIT_SECONDS = 15.0


class AsyncLoop(Loop):
    @contextlib.contextmanager
    def _players_running(self) -> Iterator[None]:
        self._workers: dict[Connection, int] = {}
        self._shared: dict[str, Shared] = {}
        context, processes = torch.multiprocessing.get_context("spawn"), []
        try:
            for number in self._launch.numbers:
                ours, theirs = context.Pipe()
                launch = dataclasses.replace(self._launch, numbers=(number,))
                arguments = (theirs, launch, self._curriculum.parameters(), self._run.device, log.getEffectiveLevel())
                process = context.Process(target=work, args=arguments, name=f"a3c-{number}", daemon=True)
                process.start()
                theirs.close()
                processes.append(process)
                self._workers[ours] = number
            yield
        finally:
            for worker in self._workers:
                worker.close()  # it then dismisses its player, as it would if we were killed
            deadline = time.monotonic() + _EXIT_SECONDS
            for process in processes:
                process.join(max(deadline - time.monotonic(), 0))
                process.kill()
                process.join()

    def _take_turn(self) -> None:
        for worker in cast(list[Connection], wait(list(self._workers), _POLL_SECONDS)):
            try:
                message = worker.recv()
            except (EOFError, ConnectionError):
                message = PlayerError(f"The process of player {self._workers[worker]} ended unexpectedly.")
            if isinstance(message, Work):
                self._account(self._workers[worker], message)
            elif isinstance(message, BehaviorSpec):
                self._send(worker, self._share(message))
            elif isinstance(message, PlayerError) and len(self._workers) > 1:
                log.warning("%s\nThe others go on without it.", message)
                del self._workers[worker]
                worker.close()
            else:
                raise message

    def _share(self, spec: BehaviorSpec) -> Shared:
        if spec.name not in self._shared:
            learner = self._learner_for(spec)
            assert isinstance(learner.agent, OnPolicyAgent)
            self._shared[spec.name] = Shared(learner.agent, learner.aids, torch.tensor(learner.progress))
        self._shared[spec.name].agent.blueprint.spec.require_layout_of(spec, "another player")
        return self._shared[spec.name]

    def _account(self, number: int, done: Work) -> None:
        count = len(self._workers)
        self._run.seconds.log_dict({name: spent / count for name, spent in done.seconds.items()}, reduce="lifetime_sum")
        for name, segment in done.segments.items():
            learner = self.learners[name]
            learner.count_workers_updates(number, segment.updates, segment.measurements)
            if segment.estimates is not None and isinstance(learner.agent, A3C):
                learner.agent.rescale(segment.estimates)
        transitions = {name: segment.data for name, segment in done.segments.items()}
        self._deliver(Harvest(transitions, done.scene_stats, done.seconds, done.lost_a_player), number)
        for name, shared in self._shared.items():
            shared.progress.fill_(self.learners[name].progress)

    def _set_parameters(self, parameters: bytes, reset: bool) -> None:
        for worker in self._workers:
            self._send(worker, NewParameters(parameters, reset))

    def _send(self, worker: Connection, message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # its end is noticed at the next turn
            worker.send(message)
