"""One behaviour's training: its algorithm, schedule, summaries and checkpoints. Both loops feed the same one."""

import contextlib
import logging
import math
import statistics
import time
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unity_bridge.agents.auxiliaries import Auxiliaries, AuxiliarySettings
from unity_bridge.agents.base import RATIO_KEY
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.agents.registry import agent_types
from unity_bridge.checkpoints.files import LESSONS, Checkpoints
from unity_bridge.checkpoints.image_layout import settle_layout
from unity_bridge.checkpoints.warm_start import warm_start
from unity_bridge.checkpoints.weights import design_of, load_agent, weights_of
from unity_bridge.common.errors import BridgeError
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning import devices
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.feeds.base import MEASURE_EVERY, Feed, numbers_of
from unity_bridge.learning.feeds.choice import feed_for
from unity_bridge.learning.feeds.rollouts import WorkersFeed
from unity_bridge.learning.feeds.update_ratio import MeasuredRatio
from unity_bridge.learning.group_check import GroupCheck
from unity_bridge.learning.run import Run
from unity_bridge.learning.summaries import Summaries
from unity_bridge.metrics import pace, schema
from unity_bridge.networks.actor import Snapshot
from unity_bridge.networks.capture.steps import mostly_plays_captures
from unity_bridge.networks.export import export_onnx
from unity_bridge.networks.optimizer import optimizers_in
from unity_bridge.networks.unity_rules import check_model

log = logging.getLogger(__name__)

OFF_POLICY_LEAD = 256
MEASURED_RATIO_LEAD = 64  # its decisions take milliseconds each to learn from
SAVE_SECONDS = 300.0  # A killed run loses no more than this, however long `checkpoint_interval` is.
SAVING_SHARE = 0.05  # Saves by the clock take at most this share of the time, as with a large replay buffer.
RECENT_EPISODES = 20  # behind the progress line's mean reward


class Learner:
    """`max_lag` is for policies that act on older weights: on-policy, rows that are more updates old are not learned.

    `during_update` surrounds the gradient steps, and gives whether players go on meanwhile.
    """

    def __init__(
        self,
        spec: BehaviorSpec,
        run: Run,
        callbacks: Sequence[Callback] = (),
        max_lag: float | None = None,
        during_update: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext,
    ) -> None:
        self.name, self.settings, self._run = spec.name, run.config.settings_for(spec.name).for_scene(spec), run
        self.spec = spec  # of one agent, even where the policy plays a whole team
        self.step = self.updates = self.version = self.unused_decisions = 0
        self.learns = run.training and self.settings.learns
        self.is_interrupted = False  # the run is ending before this behaviour has finished
        self.is_warm = False  # it began with another run's weights
        self._callbacks, self._during_update = callbacks, during_update
        self._stop_reason: str | None = None
        self._recent_rewards: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._recent_group_rewards: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._measured = False
        self._next_save = time.monotonic() + SAVE_SECONDS
        self._around: dict[str, Any] = {}  # the resumed checkpoint's; what no callback renews is carried on

        self._build(spec)
        self._max_lag = max_lag if max_lag is None or isinstance(self.agent, OnPolicyAgent) else math.inf
        self.checkpoints = Checkpoints(run.folder, spec.name, self.settings.keep_checkpoints, run.renewals)
        resumed = self._load()
        self.first_step = self._saved_at = self._summarized_at = self.step
        if not self.settings.max_steps and resumed is None:
            self._saved_at = -1  # so that the run's folder has every behaviour's model
        if problems := check_model(model := export_onnx(self.agent.actor), needs_trial=False).objections:
            raise BridgeError(f"The trial export of '{self.name}' failed its check: {' '.join(problems)}")
        log.info("%s: %s on %s; %s.", self.name, self.settings.trainer_type, self.agent.device, spec.in_words())
        if chosen := run.config.settings_for(spec.name).choices_in_words(spec):
            log.info("%s: it chose %s.", self.name, chosen)
        settle_layout(spec, self._around)
        if run.training and not self.learns:
            log.info("%s plays without learning, because its max_steps or learning_rate is 0.", self.name)

        run.begin_writing()
        self.summaries = Summaries(self.name, self.settings, run, self.step)
        if resumed is not None and run.training:
            self.checkpoints.restore_model(self.step, model, is_last=self.step >= self.settings.max_steps)
            self.summaries.logger.set_state(resumed["window"])
        for callback in callbacks:
            if callback.state_key in self._around:
                callback.load_state_dict(self, self._around[callback.state_key])
            callback.on_start(self)

    def _build(self, spec: BehaviorSpec) -> None:
        settings, run, agent_type = self.settings, self._run, agent_types()[self.settings.trainer_type]
        self._heavy = devices.is_heavy(spec, settings.network_settings)
        lacks_its_team = getattr(settings.hyperparameters, "scheme", None) == "ctce" and not spec.group_size
        self._groups = GroupCheck(spec.name, settings.trainer_type, agent_type.for_teams, lacks_its_team)
        has_workers = agent_type.asynchronous and run.training  # they share its memory, which must be the CPU's
        device = torch.device("cpu") if has_workers else devices.choose_device(run.device, self._heavy)
        self.acting_device = device if self._heavy else torch.device("cpu")  # a small network answers sooner there
        self.random = np.random.default_rng([run.seed % 2**32, zlib.crc32(spec.name.encode())])
        torch.manual_seed(int(self.random.integers(2**63)))
        self.agent = agent = agent_type.build(settings.blueprint(spec, device))
        self._actor_tensors = agent.actor.tensors()
        wanted = run.auxiliaries_for(spec, settings) if run.training else AuxiliarySettings()
        self.auxiliaries = extras = Auxiliaries(agent, wanted)
        self._optimizers = optimizers_in(agent, extras)
        self._ratio = MeasuredRatio(run.time_spent, 1 / len(run.config.ours)) if RATIO_KEY in settings.unset else None
        self._feed = Feed()
        if self.learns and has_workers:
            self._feed = WorkersFeed(agent, extras)
        elif self.learns:
            self._feed = feed_for(agent, self.random, extras, ratio=self._ratio)

    @property
    def stop_reason(self) -> str | None:
        """Why it has finished, or None."""
        if not self._run.training:
            return self._stop_reason
        return self._stop_reason or ("it has reached max_steps" if self.step >= self.settings.max_steps else None)

    @property
    def finished(self) -> bool:
        return self.stop_reason is not None

    def stop(self, reason: str = "a callback asked for it") -> None:
        """End this behaviour's training, and save it. The reason completes a sentence that ends in "because"."""
        self._stop_reason = self._stop_reason or reason

    @property
    def progress(self) -> float:
        return self.step / self.settings.max_steps if self.settings.learns else 1.0

    @property
    def recent_reward(self) -> float | None:
        """The mean over the latest 20 episodes, or None before the first has ended."""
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
    def lead(self) -> int:
        """The most decisions that may be gathered during an update. On-policy, the lag is then one update."""
        if isinstance(self.agent, OnPolicyAgent):
            return self.agent.settings.buffer_size
        return OFF_POLICY_LEAD if self._ratio is None else MEASURED_RATIO_LEAD

    def speed_in_words(self, advises: bool) -> str:
        how = {"on_host_loop": self._run.on_host_loop, "paces_itself": self._ratio is not None}
        return self.summaries.pace.closing_line(advises=advises, **how)

    def snapshot(self) -> Snapshot:
        """It shares the actor's memory, so it holds until the next `learn`."""
        return Snapshot(self.version, self._actor_tensors)

    def wanted(self) -> int:
        """Transitions until the next update, summary or checkpoint, or the end."""
        due = [self._until(self.settings.summary_freq)]
        if self._run.training:
            due += [self._until(self.settings.steps_per_checkpoint), self.settings.max_steps - self.step]
        if self.learns:
            due.append(self._feed.wanted())
        return min(due)

    def _until(self, interval: int) -> int:
        return interval - self.step % interval

    def learn(self, data: Transitions | None, worker: int | None = None) -> None:
        """One turn of the loop, with whatever has arrived. A numbered `worker` also gets tags of its own."""
        if self.finished:  # its agents go on acting while other behaviours train
            self.unused_decisions += 0 if data is None else data.size
            return
        next_checkpoint = self.step + self._until(self.settings.steps_per_checkpoint)
        if data is not None:
            if self._run.training:
                data = self._update(data)
            # Cut at each summary, so that a point at step N covers exactly the first N decisions.
            while not self.finished and data.size >= (count := self._until(self.settings.summary_freq)):
                self._count(data.rows(slice(count)), worker)
                self._summarize()
                data = data.rows(slice(count, None))
            if data.size and not self.finished:
                self._count(data, worker)
        for callback in self._callbacks:
            callback.on_turn(self)
        if self.finished:
            self._summarize_and_save()
            log.info("%s has finished at step %d, because %s.", self.name, self.step, self.stop_reason)
        elif self.step >= next_checkpoint:
            self.save()
        elif time.monotonic() > self._next_save:
            self.save(is_interim=True)

    def count_workers_updates(self, worker: int, updates: int, measured: list[dict[str, float]]) -> None:
        """Gradient steps that another process made on this agent. Its data still goes to `learn`."""
        if not self.finished:
            self.updates += updates
            self.summaries.record_worker(worker, updates, measured)

    def _update(self, data: Transitions) -> Transitions:
        """Takes the gradient steps that are due. Returns the rows that fall within `max_steps`."""
        left = self.settings.max_steps - self.step
        self._groups.check(data, is_last=data.size >= left)
        fresh = data = data.rows(slice(left)) if data.size > left else data
        if self.learns and self._max_lag is not None:
            self.summaries.record_lag(lag := self.version - data.policy_version, self._max_lag)
            fresh = data.rows(lag <= self._max_lag)
        if not (self.learns and fresh.size):
            return data
        before, start = self.updates, time.perf_counter()
        players = self._run.config.options.env_settings.num_envs
        with (
            self._during_update() as players_go_on,
            self._run.seconds.log_time(pace.UPDATING, reduce="lifetime_sum"),
            devices.update_threads(self._heavy, players if players_go_on else 0, mostly_plays_captures(self.agent)),
        ):
            for update in self._feed.learn(fresh, self.progress, self.summaries.record):
                self.updates += 1
                if self.updates % MEASURE_EVERY == 0 or not self._measured:
                    self._measured = True
                    self.summaries.record(numbers_of(update))
                if self._run.stop.is_set():
                    break
            if self._ratio is not None:
                self._ratio.observe(self.step, fresh.size, self.updates - before, time.perf_counter() - start)
        if self.updates > before:
            self.version += 1
            # Before it acts again. One sum per optimiser is cheap enough for every update.
            if not math.isfinite(sum(float(optimizer.flat.sum()) for optimizer in self._optimizers)):
                self._saved_at = self.step
                raise self._diverged()
        return data

    def _diverged(self) -> BridgeError:
        return BridgeError(
            f"Training of '{self.name}' diverged by step {self.step}, so it was not saved. "
            "Lower learning_rate, and --resume from the last good checkpoint."
        )

    def _count(self, data: Transitions, worker: int | None) -> None:
        if worker is not None:
            self.summaries.record_share(worker, data)
        self.step += data.size
        if rewards := self.summaries.record_episodes(data):
            self._recent_rewards.extend(rewards)
            self._recent_group_rewards.extend(data.group.episode_return[data.ending != 0].tolist())
        for callback in self._callbacks:
            callback.on_batch(self, data)

    def _summarize(self) -> None:
        gauges = self._feed.gauges(self.progress)
        if self._run.training:
            skipped = sum(optimizer.skipped for optimizer in self._optimizers)
            gauges |= {
                schema.TRAIN_UPDATES: self.updates,
                **self.agent.gauges(self.progress),
                **({schema.DIAG_SKIPPED_UPDATES: skipped} if skipped else {}),
            }
        if self._run.config.bridge.histograms:
            self.summaries.write_histograms(self.agent, self.step)
        self._summarized_at, self._measured = self.step, False
        with self.summaries.writing(self.step, gauges) as scalars:
            for callback in self._callbacks:
                callback.on_summary(self, scalars)
        self.checkpoints.catch_up()

    def state_dict(self) -> dict[str, Any]:
        """A checkpoint's content."""
        weights, extras, device = weights_of(self.agent), weights_of(self.auxiliaries), self.agent.device
        if not all(tensor.isfinite().all() for tensor in (*weights.values(), *extras.values())):
            raise self._diverged()
        random = {"numpy": self.random.bit_generator.state, "torch": torch.get_rng_state()}
        if device.type == "cuda":
            random["cuda"] = torch.cuda.get_rng_state(device)
        states = {each.state_key: state for each in self._callbacks if (state := each.state_dict(self)) is not None}
        return {
            "trainer_type": self.settings.trainer_type,
            "design": design_of(self.agent),
            "signals": [signal.name for signal in self.settings.signals],
            "agent": weights,
            "aids": extras,
            "around": self._around | states | {LESSONS: dict(self._run.lessons())},
            "step": self.step,
            "updates": self.updates,
            "random": random,
            "window": self.summaries.logger.get_state(),
        }

    def _load_state_dict(self, path: Path, content: dict[str, Any]) -> None:
        """All but the summary window and the callbacks' parts, which wait until the Learner has proved sound."""
        load_agent(path, content, self.settings.trainer_type, self.agent, self.auxiliaries)
        self.step, self.updates, self._around = content["step"], content["updates"], content["around"]
        self.random.bit_generator.state = content["random"]["numpy"]
        torch.set_rng_state(content["random"]["torch"])
        if self.agent.device.type == "cuda" and "cuda" in content["random"]:
            torch.cuda.set_rng_state(content["random"]["cuda"], self.agent.device)

    def _load(self) -> dict[str, Any] | None:
        """Returns the checkpoint that the run resumes from, if any."""
        run = self._run
        if (newest := self.checkpoints.newest() if run.resume else None) is None:
            self.is_warm = warm_start(self.agent, self.name, self.settings, run.initialize_from)
            if not self.is_warm:
                if run.resume:
                    log.warning("%s has no checkpoint in %s yet, so it starts from step 0.", self.name, run.folder)
                elif not self.learns:
                    log.warning(
                        "%s is untrained. Add --resume, --initialize-from or init_path for a trained one.", self.name
                    )
            return None
        self._load_state_dict(*newest)
        self._feed.load(self.checkpoints.folder)
        log.info("%s: resuming from step %d.", self.name, self.step)
        if self.learns and self.finished:
            log.info("%s has reached max_steps already. Raise it to train on.", self.name)
        return newest[1]

    def save(self, is_interim: bool = False) -> None:
        """A run that has learned nothing, or whose weights are broken, leaves the good files alone."""
        if not self._run.training or self.step == self._saved_at:
            return
        start = time.monotonic()
        kept = self.checkpoints.save(self.step, self.state_dict(), export_onnx(self.agent.actor), is_interim)
        self._saved_at = self.step
        try:
            self._feed.save(self.checkpoints.folder)
        except BridgeError as error:
            log.warning("%s The checkpoint is whole, and the next one tries again.", error)
        self._next_save = start + max(SAVE_SECONDS, (time.monotonic() - start) / SAVING_SHARE)
        for callback in self._callbacks:
            callback.on_checkpoint(self, kept)

    def _summarize_and_save(self) -> None:
        try:
            if self.step > self._summarized_at:
                self._summarize()
        finally:
            self.save()

    def close(self) -> None:
        """The last, partial window and the last checkpoint, however the run ends."""
        self.is_interrupted = not self.finished or self.step > self._summarized_at
        self._summarize_and_save()
        self.checkpoints.catch_up()
        if self.step > self.first_step:
            if any(self._recent_group_rewards):
                log.info("%s: its last episodes in this run had %s.", self.name, self.recent_rewards_in_words)
            if self.learns:
                self._run.metrics.check_contract(self.name)
                if not self.updates:
                    log.warning("%s ended before its first update, so its model is untrained.", self.name)
        for callback in self._callbacks:
            callback.on_end(self)
