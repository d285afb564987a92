"""Connects the Runner to A3C's workers. The workers learn, and the main process only counts, reports and saves."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Iterator, Mapping
from multiprocessing.connection import Connection, wait
from typing import Any, cast

import torch
import torch.multiprocessing

from unity_bridge.a3c.worker import NewParameters, Shared, Work, work
from unity_bridge.agents.a3c import A3C
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.collecting.sampler import SampleBatch, Sampler
from unity_bridge.common.errors import PlayerError
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.wire.players import LaunchOptions

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_EXIT_SECONDS = 15.0


class A3CSampler(Sampler):
    """Starts one worker process per player, shares the agents with the workers, and yields what they have collected."""

    def __init__(self, run: Run, launch: LaunchOptions, parameters: bytes, learners: Mapping[str, Learner]) -> None:
        self._learners, self._processes = learners, list[Any]()
        self._workers: dict[Connection, int] = {}
        self._shared: dict[str, Shared] = {}
        context = torch.multiprocessing.get_context("spawn")
        try:
            for number in launch.numbers:
                ours, theirs = context.Pipe()
                own = dataclasses.replace(launch, numbers=(number,))
                arguments = (theirs, own, parameters, run.device, log.getEffectiveLevel())
                process = context.Process(target=work, args=arguments, name=f"a3c-{number}", daemon=True)
                process.start()
                theirs.close()
                self._processes.append(process)
                self._workers[ours] = number
        except BaseException:
            self.close()
            raise

    def sample(self, wanted: Mapping[str, int]) -> Iterator[SampleBatch]:
        """Yield a batch for each worker that has reported.

        Workers choose their own batch size, so `wanted` is unused.
        """
        for worker in cast(list[Connection], wait(list(self._workers), _POLL_SECONDS)):
            try:
                message = worker.recv()
            except (EOFError, ConnectionError):
                message = PlayerError(f"The process of player {self._workers[worker]} ended unexpectedly.")
            if isinstance(message, Work):
                yield self._batch(self._workers[worker], message)
                for name, shared in self._shared.items():
                    shared.progress.fill_(self._learners[name].progress)
            elif isinstance(message, BehaviorSpec):
                yield SampleBatch.announcing(message)
                self._send(worker, self._share(message))
            elif isinstance(message, PlayerError) and len(self._workers) > 1:
                log.warning("%s\nThe others go on without it.", message)
                del self._workers[worker]
                worker.close()
            else:
                raise message

    def _share(self, spec: BehaviorSpec) -> Shared:
        learner = self._learners[spec.name]
        assert isinstance(learner.agent, OnPolicyAgent)
        learner.agent.blueprint.spec.require_layout_of(spec, "another player")
        shared = Shared(learner.agent, learner.auxiliaries, torch.tensor(learner.progress, device="cpu"))
        return self._shared.setdefault(spec.name, shared)

    def _batch(self, number: int, done: Work) -> SampleBatch:
        for name, segment in done.segments.items():
            learner = self._learners[name]
            if not learner.finished:
                learner.updates += segment.updates
                learner.summaries.record_worker(number, segment.updates, segment.measurements)
            if segment.estimates is not None and isinstance(learner.agent, A3C):
                learner.agent.rescale(segment.estimates)
        shares = {name: spent / len(self._workers) for name, spent in done.batch.seconds.items()}
        return done.batch._replace(seconds=shares, worker=number)

    def set_parameters(self, parameters: bytes, reset: bool) -> None:
        """Send new environment parameters to every worker, which also resets its scene if `reset` is set."""
        for worker in self._workers:
            self._send(worker, NewParameters(parameters, reset))

    def _send(self, worker: Connection, message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # The next call of `sample` notices that the worker has ended.
            worker.send(message)

    def close(self) -> None:
        """Stop the workers, and kill any that has not exited in time."""
        for worker in self._workers:
            worker.close()  # The worker then closes its player, as it would if this process were killed.
        deadline = time.monotonic() + _EXIT_SECONDS
        for process in self._processes:
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()
            process.join()
