"""One behaviour's learning: its algorithm, its gradient steps and its summaries."""

import contextlib
import math
import zlib
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from unity_bridge.agents.auxiliaries import Auxiliaries, AuxiliarySettings
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.agents.registry import agent_types
from unity_bridge.agents.return_range import ReturnRange
from unity_bridge.agents.temperature import AnnealedTemperature, Temperature
from unity_bridge.checkpoints.files import LESSONS
from unity_bridge.checkpoints.weights import design_of, load_agent, weights_of
from unity_bridge.common.errors import BridgeError
from unity_bridge.config.behavior import BehaviorSettings
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning import devices
from unity_bridge.learning.group_check import GroupCheck
from unity_bridge.learning.run import Run
from unity_bridge.learning.summaries import Summaries
from unity_bridge.learning.updaters.base import MEASURE_EVERY, Updater, numbers_of
from unity_bridge.learning.updaters.choice import updater_for
from unity_bridge.learning.updaters.update_ratio import UpdateRatio
from unity_bridge.metrics import pace, schema
from unity_bridge.networks.actor import Snapshot
from unity_bridge.networks.capture.steps import mostly_plays_captures
from unity_bridge.networks.normalizer import AdvantageScale, ReturnScale
from unity_bridge.networks.optimizer import optimizers_in
from unity_bridge.networks.value_scale import ValueScale

OFF_POLICY_LEAD = 256
MEASURED_RATIO_LEAD = 64  # Such a trainer takes milliseconds to learn from each decision.
RECENT_EPISODES = 20  # `recent_reward` is the mean of this many.
SCHEDULES_BEGAN = "schedules_began"  # This is a key of a checkpoint's `around`.
# These parts of an agent depend on the size of its rewards.
REWARD_UNITS = (ReturnScale, AdvantageScale, ValueScale, ReturnRange, Temperature, AnnealedTemperature)

DuringUpdate = Callable[["Learner", int], contextlib.AbstractContextManager[bool]]  # It takes the number of new rows.


class Listener(Protocol):
    """The two hooks of a callback that fall on an exact step, so that the Learner must call them itself."""

    def on_batch(self, learner: "Learner", data: Transitions) -> None:
        """Hear of rows that have been learned from and counted."""

    def on_summary(self, learner: "Learner", scalars: dict[str, float]) -> None:
        """Hear of a point that is about to be written."""


class Plan(NamedTuple):
    """Holds the settings that a behaviour trains with in its scene, and its update ratio if those leave it open."""

    settings: BehaviorSettings
    ratio: UpdateRatio | None = None


class Learner:
    """Turns one behaviour's Transitions into gradient steps and summaries. It neither reads nor writes a model.

    `max_lag` is for policies that act on older weights: an on-policy trainer drops rows that are more updates old.
    `during_update` surrounds the gradient steps, and gives whether players go on meanwhile.
    """

    summaries: Summaries  # `open_curves` makes it, because a run's old curves must stay until its weights have loaded.

    def __init__(
        self,
        spec: BehaviorSpec,
        run: Run,
        listeners: Sequence[Listener] = (),
        max_lag: float | None = None,
        during_update: DuringUpdate = lambda learner, arriving: contextlib.nullcontext(False),
        plan: Plan | None = None,
    ) -> None:
        self.name, self._run = spec.name, run
        self.settings, self._ratio = plan or Plan(run.config.settings_for(spec.name))
        self.spec = spec  # It describes one agent, even where the policy plays a whole team.
        self.step = self.first_step = self.summarized_at = self.updates = self.version = 0
        self.learns = run.training and self.settings.learns
        self.is_interrupted = False  # The run is ending before this behaviour has finished.
        self.is_warm = False  # It began with another run's weights.
        self.doubts_its_scene = False  # It has resumed, and it is not yet known whether its scene is as it was.
        self.is_paused = False  # For now it counts its rows, and does not learn from them.
        self.has_diverged = False
        self.notes: dict[str, Any] = {}  # Checkpoints keep these for others, such as the callbacks.
        self.recent_rewards: deque[float] = deque(maxlen=RECENT_EPISODES)
        self.recent_group_rewards: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._listeners, self._during_update = listeners, during_update
        self._stop_reason: str | None = None
        self._has_measured = False

        settings, agent_type = self.settings, agent_types()[self.settings.trainer_type]
        self._is_heavy = devices.is_heavy(spec, settings.network_settings)
        lacks_its_team = getattr(settings.hyperparameters, "scheme", None) == "ctce" and not spec.group_size
        self._groups = GroupCheck(spec.name, settings.trainer_type, agent_type.for_teams, lacks_its_team)
        device = self._choose_device()
        self.acting_device = device if self._is_heavy else torch.device("cpu")  # A small network answers sooner there.
        self.random = np.random.default_rng([run.seed % 2**32, zlib.crc32(spec.name.encode())])
        torch.manual_seed(int(self.random.integers(2**63)))
        self.agent = agent_type.build(settings.blueprint(spec, device))
        wanted = run.auxiliaries_for(spec, settings) if run.training else AuxiliarySettings()
        self.auxiliaries = Auxiliaries(self.agent, wanted)
        self._actor_tensors, self._optimizers = self.agent.actor.tensors(), optimizers_in(self.agent, self.auxiliaries)
        self._max_lag = max_lag if max_lag is None or isinstance(self.agent, OnPolicyAgent) else math.inf
        self.updater = self._make_updater() if self.learns else Updater()
        self._first_units = [
            (part, weights_of(part)) for part in self.agent.modules() if isinstance(part, REWARD_UNITS)
        ]

    def _choose_device(self) -> torch.device:
        return devices.choose_device(self._run.device, self._is_heavy)

    def _make_updater(self) -> Updater:
        return updater_for(self.agent, self.random, self.auxiliaries, ratio=self._ratio)

    def forget_units(self) -> None:
        """Measure the size of the rewards anew. The critics keep their weights, and so their values' proportions."""
        for part, weights in self._first_units:
            part.load_state_dict(weights)

    def forget_experience(self) -> None:
        """Empty the buffer, forget the rewards' units and begin the schedules again, because the scene has changed."""
        self.notes[SCHEDULES_BEGAN] = self.step
        self.updater = Updater()  # The old buffer must be freed before the new one measures the free memory.
        self.updater = self._make_updater()
        self.forget_units()
        self.recent_rewards.clear()
        self.recent_group_rewards.clear()

    def replace_actor(self, weights: Mapping[str, torch.Tensor]) -> None:
        """Give the actor these weights, as a new version for the policies that act."""
        self.agent.actor.load_state_dict(weights)
        self.version += 1

    def open_curves(self) -> None:
        """Begin to write summaries, from the step that it is at."""
        self.summaries = Summaries(self.name, self.settings, self._run, self.step)

    @property
    def stop_reason(self) -> str | None:
        """Why it has finished, or None."""
        if not self._run.training:
            return self._stop_reason
        return self._stop_reason or ("it has reached max_steps" if self.step >= self.settings.max_steps else None)

    @property
    def finished(self) -> bool:
        """Whether it has reached `max_steps` or has been stopped."""
        return self.stop_reason is not None

    def stop(self, reason: str = "a callback asked for it") -> None:
        """End this behaviour's training, and save it. The reason completes a sentence that ends in "because"."""
        self._stop_reason = self._stop_reason or reason

    @property
    def progress(self) -> float:
        """The share of `max_steps` that is done or, if the scene has changed, of the steps that were left then."""
        began = self.notes.get(SCHEDULES_BEGAN, 0)
        return (self.step - began) / max(self.settings.max_steps - began, 1) if self.settings.learns else 1.0

    @property
    def recent_reward(self) -> float | None:
        """The mean over the latest 20 episodes, or None before the first has ended."""
        return sum(self.recent_rewards) / len(self.recent_rewards) if self.recent_rewards else None

    @property
    def paces_itself(self) -> bool:
        """Whether its ratio of decisions to gradient steps is chosen by the scene's measured speed."""
        return self._ratio is not None

    @property
    def lead(self) -> int:
        """The most decisions that may be gathered during an update. On-policy, the lag is then one update."""
        if isinstance(self.agent, OnPolicyAgent):
            return self.agent.settings.buffer_size
        return MEASURED_RATIO_LEAD if self.paces_itself else OFF_POLICY_LEAD

    def snapshot(self) -> Snapshot:
        """Return the actor's weights. They share its memory, so they hold only until the next `learn`."""
        return Snapshot(self.version, self._actor_tensors)

    def wanted(self) -> int:
        """Return the number of transitions until the next update, summary or checkpoint, or the end."""
        return min(self.steps_until_due(), self.updater.wanted()) if self.learns else self.steps_until_due()

    def steps_until_due(self, arriving: int = 0) -> int:
        """Return the number of steps, after those that are arriving, until a summary, a checkpoint or the end."""
        due = [self.steps_until(self.settings.summary_freq, arriving)]
        if self._run.training:
            due.append(self.steps_until(self.settings.steps_per_checkpoint, arriving))
            due.append(self.settings.max_steps - self.step - arriving)
        return min(due)

    def steps_until(self, interval: int, arriving: int = 0) -> int:
        """Return the number of steps, after those that are arriving, until the next multiple of `interval`."""
        return interval - (self.step + arriving) % interval

    def learn(self, data: Transitions, worker: int | None = None) -> None:
        """Take the gradient steps that are due, and count the rows. A numbered `worker` also gets tags of its own."""
        if self._run.training:
            data = self._update(data)
        # The rows are cut at each summary, so that a point at step N covers exactly the first N decisions.
        while not self.finished and data.size >= (count := self.steps_until(self.settings.summary_freq)):
            self._count(data.rows(slice(count)), worker)
            self.summarize()
            data = data.rows(slice(count, None))
        if data.size and not self.finished:
            self._count(data, worker)

    def _update(self, data: Transitions) -> Transitions:
        """Return the rows that fall within `max_steps`."""
        left = self.settings.max_steps - self.step
        self._groups.check(data, is_last=data.size >= left)
        fresh = data = data.rows(slice(left)) if data.size > left else data
        if self.learns and self._max_lag is not None:
            self.summaries.record_lag(lag := self.version - data.policy_version, self._max_lag)
            fresh = data.rows(lag <= self._max_lag)
        if self.is_paused or not (self.learns and fresh.size):
            return data
        if isinstance(self.agent, OnPolicyAgent):
            self.agent.version = self.version
        before, searched = self.updates, self._search_strength
        players = self._run.config.options.env_settings.num_envs
        with (
            self._during_update(self, fresh.size) as players_go_on,
            self._run.seconds.log_time(pace.UPDATING, reduce="lifetime_sum"),
            devices.update_threads(self._is_heavy, players if players_go_on else 0, mostly_plays_captures(self.agent)),
        ):
            for update in self.updater.learn(fresh, self.progress, self.summaries.record):
                self.updates += 1
                if self.updates % MEASURE_EVERY == 0 or not self._has_measured:
                    self._has_measured = True
                    self.summaries.record(numbers_of(update))
                if self._run.stop.is_set():
                    break
        # A search may end during the warm-up of replay, and the policies that act must hear of that at once.
        if self.updates > before or self._search_strength != searched:
            self.version += 1
            # Broken weights must never act. One sum per optimiser is cheap enough for every update.
            if not math.isfinite(sum(float(optimizer.flat.sum()) for optimizer in self._optimizers)):
                self.has_diverged = True
                raise self._diverged()
        return data

    @property
    def _search_strength(self) -> float:
        return self.agent.search.strength if self.agent.search else 0.0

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
            self.recent_rewards.extend(rewards)
            self.recent_group_rewards.extend(data.group.episode_return[data.ending != 0].tolist())
        for listener in self._listeners:
            listener.on_batch(self, data)

    def summarize(self) -> None:
        """Write a point on every curve, for the steps since the last one."""
        gauges = self.updater.gauges(self.progress)
        if self._run.training:
            skipped = sum(optimizer.skipped for optimizer in self._optimizers)
            gauges |= {
                schema.TRAIN_UPDATES: self.updates,
                **self.agent.gauges(self.progress),
                **({schema.DIAG_SKIPPED_UPDATES: skipped} if skipped else {}),
            }
        if self._run.config.bridge.histograms:
            self.summaries.write_histograms(self.agent, self.step)
        self.summarized_at, self._has_measured = self.step, False
        with self.summaries.writing(self.step, gauges) as scalars:
            for listener in self._listeners:
                listener.on_summary(self, scalars)

    def state_dict(self) -> dict[str, Any]:
        """Return a checkpoint's content. Raises BridgeError if any weight is not finite."""
        weights, extras, device = weights_of(self.agent), weights_of(self.auxiliaries), self.agent.device
        if not all(tensor.isfinite().all() for tensor in (*weights.values(), *extras.values())):
            raise self._diverged()
        random = {"numpy": self.random.bit_generator.state, "torch": torch.get_rng_state()}
        if device.type == "cuda":
            random["cuda"] = torch.cuda.get_rng_state(device)
        return {
            "trainer_type": self.settings.trainer_type,
            "spec": self.spec.as_dict(),
            "settings": self.settings.as_dict(),
            "design": design_of(self.agent),
            "signals": [signal.name for signal in self.settings.signals],
            "agent": weights,
            "aids": extras,
            "around": self.notes | {LESSONS: dict(self._run.lessons())},
            "step": self.step,
            "updates": self.updates,
            "random": random,
            "window": self.summaries.logger.get_state(),
        }

    def load_state_dict(self, path: Path, content: dict[str, Any]) -> None:
        """Take up all of a checkpoint but its open summary window. `path` is only for messages."""
        load_agent(path, content, self.settings.trainer_type, self.agent, self.auxiliaries)
        self.step = self.first_step = self.summarized_at = content["step"]
        self.updates, self.notes = content["updates"], content["around"]
        self.random.bit_generator.state = content["random"]["numpy"]
        torch.set_rng_state(content["random"]["torch"])
        if self.agent.device.type == "cuda" and "cuda" in content["random"]:
            torch.cuda.set_rng_state(content["random"]["cuda"], self.agent.device)
