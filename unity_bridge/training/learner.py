"""An agent with its schedule, its summaries and its checkpoints. Both loops feed the same one."""

import logging
import math
import statistics
import zlib
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unity_bridge.agents.aids import AidPlan, Aids
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.agents.registry import agent_types
from unity_bridge.common.errors import BridgeError
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics import pace, schema
from unity_bridge.networks.actor import Manner
from unity_bridge.networks.export import export_onnx
from unity_bridge.networks.optimizer import optimizers_in
from unity_bridge.networks.unity_rules import check_model
from unity_bridge.training import devices
from unity_bridge.training.acting import ActorCopy, Snapshot
from unity_bridge.training.best_model import BestModel
from unity_bridge.training.checkpoints import Checkpoints
from unity_bridge.training.feeds.base import MEASURE_EVERY, Feed, numbers_of
from unity_bridge.training.feeds.choice import feed_for
from unity_bridge.training.feeds.rollouts import WorkersFeed
from unity_bridge.training.group_watch import GroupWatch
from unity_bridge.training.image_layout import settle_layout
from unity_bridge.training.judge import Judge
from unity_bridge.training.run import Run
from unity_bridge.training.saved_learner import content_of, diverged, restore
from unity_bridge.training.summaries import Summaries
from unity_bridge.training.warm_start import warm_start

log = logging.getLogger(__name__)

SMALLEST_REMOTE_HARVEST = 128
OFF_POLICY_LEAD = 256
RECENT_EPISODES = 20  # behind the progress line's mean reward


class Learner:
    def __init__(self, spec: BehaviorSpec, run: Run, lesson_length: int = 1) -> None:
        self.name, self.settings, self._run = spec.name, run.config.settings_for(spec.name), run
        self.step = self.updates = self.version = 0
        self.lesson_rewards: deque[float] = deque(maxlen=lesson_length)  # the curriculum's; newest first
        self._recent_rewards: deque[float] = deque(maxlen=RECENT_EPISODES)
        self.lesson_group_rewards: deque[float] = deque(maxlen=lesson_length)
        self._recent_group_rewards: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._measured, self._learns = False, run.training and self.settings.learns
        self.max_lag: float | None = None  # set by a loop whose actors lag: by how many versions they may
        self.meanwhile: Callable[[], AbstractContextManager[None]] | None = None  # what goes on during an update
        # The state of what stands around a Learner, by name: as its checkpoint had it, and how to get it for the next.
        self.restored: dict[str, Any] = {}
        self.also_saved: dict[str, Callable[[], Any]] = {}

        settings = self.settings
        self._heavy = devices.is_heavy(spec, settings.network_settings)
        agent_type = agent_types()[settings.trainer_type]
        lacks_its_team = getattr(settings.hyperparameters, "scheme", None) == "ctce" and not spec.group_size
        self._groups = GroupWatch(spec.name, settings.trainer_type, agent_type.for_teams, lacks_its_team)
        has_workers = agent_type.asynchronous and run.training  # they share its memory, which must be the CPU's
        device = torch.device("cpu") if has_workers else devices.choose_device(run.device, self._heavy)
        self.random = np.random.default_rng([run.seed % 2**32, zlib.crc32(spec.name.encode())])
        torch.manual_seed(int(self.random.integers(2**63)))
        self.agent = agent_type.build(settings.blueprint(spec, device))
        self._actor_tensors = self.agent.actor.tensors()
        self.aids = Aids(self.agent, run.demonstrations.plan_for(spec, settings) if run.training else AidPlan())
        self._optimizers = optimizers_in(self.agent, self.aids)
        self._feed = Feed()
        if self._learns:
            self._feed = (
                WorkersFeed(self.agent, self.aids) if has_workers else feed_for(self.agent, self.random, self.aids)
            )
        self._checkpoints = Checkpoints(run.folder, spec.name, settings.keep_checkpoints, run.renewals)
        window = self._load()
        self._first_step = self._saved_at = self._summarized_at = self.step
        if not settings.max_steps and not self.restored:
            self._saved_at = -1  # so that the run's folder has every behaviour's model
        if problems := check_model(model := export_onnx(self.agent.actor)).objections:
            raise BridgeError(f"The trial export of '{self.name}' failed its check: {' '.join(problems)}")
        log.info("%s: %s on %s; %s.", self.name, settings.trainer_type, device, spec.layout())
        settle_layout(spec, self.restored, run.on_host_loop)
        if run.training and not self._learns:
            log.info("%s plays without learning, because its max_steps or learning_rate is 0.", self.name)

        run.listener.started(self.name, settings)
        if window is not None:  # it resumes training
            self._checkpoints.restore_model(self.step, model, is_last=self.step >= settings.max_steps)
        writer = run.metrics.open(self.name, settings.trainer_type, {"seed": run.seed, **settings.as_dict()})
        self.summaries = Summaries(
            self.name, writer, run.metrics.user_names(self.name), pace.Pace(self.step, run.time_spent)
        )
        if window is not None:
            self.summaries.logger.set_state(window)
        best = BestModel(self.name, self._checkpoints, self.agent.actor, run.resume and run.training)
        self.judge = Judge(self.name, run, best, self.step, settings.summary_freq)
        self.also_saved["judge"] = self.judge.watch.get_state
        if "judge" in self.restored:
            self.judge.watch.set_state(self.restored["judge"])

    @property
    def finished(self) -> bool:
        return self._run.training and (self.step >= self.settings.max_steps or self.judge.watch.reason is not None)

    @property
    def progress(self) -> float:
        return self.step / self.settings.max_steps if self.settings.learns else 1.0

    @property
    def recent_reward(self) -> float | None:
        return sum(self._recent_rewards) / len(self._recent_rewards) if self._recent_rewards else None

    @property
    def recent_rewards_in_words(self) -> str | None:
        """In a team scene an agent's own reward is often 0 throughout, and then only its group's is told."""
        own, group = self._recent_rewards, self._recent_group_rewards
        shown = {
            "mean reward": own if any(own) or not any(group) else (),
            "mean group reward": group if any(group) else (),
        }
        return ", ".join(f"{name} {statistics.fmean(values):.4g}" for name, values in shown.items() if values) or None

    @property
    def final_model(self) -> Path:
        return self._checkpoints.final_model

    def actor_copy(self, manner: Manner = "explore") -> ActorCopy:
        """A small network answers sooner from the CPU, wherever it learns."""
        device = self.agent.device if self._heavy else torch.device("cpu")
        return ActorCopy(
            self.agent.actor, self.version, device, "sample" if manner == "explore" and not self._learns else manner
        )

    def snapshot(self) -> Snapshot:
        """It shares the actor's memory, so it holds until the next `learn`."""
        return Snapshot(self.version, self._actor_tensors)

    def wanted(self) -> int:
        """Transitions until the next update, summary or checkpoint, or the end."""
        due = [self._until(self.settings.summary_freq)]
        if self._run.training:
            due += [self._until(self.settings.steps_per_checkpoint), self.settings.max_steps - self.step]
        if self._learns:
            due.append(self._feed.wanted())
        return min(due)

    @property
    def lead(self) -> int:
        """The most decisions that may be gathered during an update. On-policy, the lag is then one update."""
        return self.agent.settings.buffer_size if isinstance(self.agent, OnPolicyAgent) else OFF_POLICY_LEAD

    def harvest_size(self, collectors: int) -> int:
        """For each of several collectors that do not wait for the Learner."""
        return max(self.lead // (2 * collectors), SMALLEST_REMOTE_HARVEST)

    def _until(self, interval: int) -> int:
        return interval - self.step % interval

    def learn(self, data: Transitions, collector: int | None = None) -> None:
        """A numbered `collector` also gets tags of its own."""
        if self.finished:  # its agents go on acting while other behaviours train
            return
        settings, training = self.settings, self._run.training
        if training:
            self._groups.check(data, is_last=self.step + data.size >= settings.max_steps)
            if data.size > settings.max_steps - self.step:
                data = data.rows(slice(settings.max_steps - self.step))
            if self._learns and (fresh := self._fresh(data)).size:
                self._update(fresh)
        checkpoint_is_due = data.size >= self._until(settings.steps_per_checkpoint)
        # Cut at each summary, so that a point at step N covers exactly the first N decisions.
        while data.size >= (count := self._until(settings.summary_freq)):
            self._count(data.rows(slice(count)), collector)
            self._judge()
            self._summarize()
            data = data.rows(slice(0) if self.finished else slice(count, None))
        self._count(data, collector)
        self.judge.watch.check_clock()
        if checkpoint_is_due and not self.finished:
            self.save()
        if self.finished:
            self._conclude()

    def check_clock(self) -> None:
        """While nothing arrives that it can learn from."""
        if not self.finished:
            self.judge.watch.check_clock()
            if self.finished:
                self._conclude()

    def _conclude(self) -> None:
        if self.step > self._summarized_at:
            self._judge()
        self._close()
        reason = self.judge.watch.reason or "it has reached max_steps"
        log.info("%s has finished at step %d, because %s.", self.name, self.step, reason)
        self._run.listener.finished(self.name, reason)

    def _judge(self) -> None:
        if self._run.training:
            self.judge.judge(self.step, self.finished, self.summaries, lambda: content_of(self))

    def count_workers_updates(self, worker: int, updates: int, measured: list[dict[str, float]]) -> None:
        """Gradient steps that another process made on this agent. Its data still goes to `learn`."""
        if not self.finished:
            self.updates += updates
            self.summaries.record_worker(worker, updates, measured)

    def _fresh(self, data: Transitions) -> Transitions:
        if self.max_lag is None:
            return data
        lag = self.version - data.policy_version
        self.summaries.record_lag(lag, self.max_lag)
        return data.rows(lag <= self.max_lag)

    def _update(self, data: Transitions) -> None:
        before = self.updates
        with (
            self.meanwhile() if self.meanwhile else nullcontext(),
            self._run.seconds.log_time(pace.UPDATING, reduce="lifetime_sum"),
            devices.update_threads(self._heavy, players_wait=self.meanwhile is None),
        ):
            for update in self._feed.learn(data, self.progress, self.summaries.record):
                self.updates += 1
                if self.updates % MEASURE_EVERY == 0 or not self._measured:
                    self._measured = True
                    self.summaries.record(numbers_of(update))
                if self._run.stop.is_set():
                    break
        if self.updates > before:
            self.version += 1
            # Before it acts again. One sum per optimiser is cheap enough for every update.
            if not math.isfinite(sum(float(optimizer.flat.sum()) for optimizer in self._optimizers)):
                self._saved_at = self.step
                raise diverged(self)

    def _count(self, data: Transitions, collector: int | None) -> None:
        if collector is not None:
            self.summaries.record_share(collector, data)
        self.step += data.size
        rewards = self.summaries.record_episodes(data)
        self.lesson_rewards.extendleft(rewards)
        self.lesson_group_rewards.extendleft(data.group.score[data.ending != 0].tolist())
        self.judge.watch.add_episodes((data.score + data.group.score)[data.ending != 0].tolist(), self.summaries.stage)
        self._recent_rewards.extend(rewards)
        self._recent_group_rewards.extend(data.group.score[data.ending != 0].tolist())

    def _summarize(self) -> None:
        standing = self._feed.standing(self.progress)
        if self._run.training:
            skipped = sum(optimizer.skipped for optimizer in self._optimizers)
            standing |= {
                schema.TRAIN_UPDATES: self.updates,
                **self.agent.standing(self.progress),
                **({schema.DIAG_SKIPPED_UPDATES: skipped} if skipped else {}),
            }
        if self._run.config.bridge.histograms:
            self.summaries.write_histograms(self.agent, self.step)
        self._summarized_at, self._measured = self.step, False
        self._run.listener.summarized(self.summaries.write(self.step, standing))
        self._checkpoints.catch_up()

    def save(self) -> None:
        """A run that has learned nothing, or whose weights are broken, leaves the good files alone."""
        if not self._run.training or self.step == self._saved_at:
            return
        kept = self._checkpoints.save(self.step, content_of(self), export_onnx(self.agent.actor))
        self._saved_at = self.step
        try:
            self._feed.save(self._checkpoints.folder)
        except BridgeError as error:
            log.warning("%s The checkpoint is whole, and the next one tries again.", error)
        self._run.listener.saved(self.name, kept, self.final_model, self.recent_reward)

    def _load(self) -> Any:
        """Returns the saved state of the summary window, if the run resumes."""
        run = self._run
        newest = self._checkpoints.newest() if run.resume else None
        if newest is None:
            if not warm_start(self.agent, self.name, self.settings, run.initialize_from):
                if run.resume:
                    log.warning("%s has no checkpoint in %s yet, so it starts from step 0.", self.name, run.folder)
                elif not self._learns:
                    log.warning(
                        "%s is untrained. Add --resume, --initialize-from or init_path for a trained one.", self.name
                    )
            return None
        path, content = newest
        restore(self, path, content)
        self._feed.load(self._checkpoints.folder)
        log.info("%s: resuming from step %d.", self.name, self.step)
        if self._learns and self.step >= self.settings.max_steps:
            log.info("%s has reached max_steps already. Raise it to train on.", self.name)
        return content["window"] if run.training else None

    def _close(self) -> None:
        try:
            if self.step > self._summarized_at:
                self._summarize()
        finally:
            self.save()

    def finish(self) -> None:
        """The last, partial window and the last checkpoint, however the run ends."""
        self._close()
        self._checkpoints.catch_up()
        if self.step > self._first_step:
            log.info("%s: %s", self.name, self.summaries.pace.closing_line(on_host_loop=self._run.on_host_loop))
            if any(self._recent_group_rewards):
                log.info("%s: its last episodes in this run had %s.", self.name, self.recent_rewards_in_words)
            if self._learns:
                self._run.metrics.check_contract(self.name)
                if not self.updates:
                    log.warning("%s ended before its first update, so its model is untrained.", self.name)
                self._name_the_model()

    def _name_the_model(self) -> None:
        """A score stands only beside a file that earned it. Training's episodes were many older models'."""
        last, best = self._checkpoints.newest_model(self.step), self.judge.best.description
        for path in {self.final_model, self._checkpoints.best.model} & self._run.renewals.pending.keys():
            log.warning("%s is out of date. Close the program that holds it, and --resume writes it.", path)
        if self.judge.examine is not None and best:
            log.info("%s: the model for Unity is %s. The last one, unscored, is %s", self.name, best, last)
        else:
            log.info("%s: the model for Unity, which unity-bridge eval can score, is %s", self.name, last)
