"""These updaters add learned rewards to any agent's experience, and train those rewards alongside the agent."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch

from unity_bridge.agents.auxiliaries import Auxiliaries
from unity_bridge.agents.base import EXTRINSIC, Agent, Update
from unity_bridge.agents.off_policy import OffPolicyAgent, ReplayBatch
from unity_bridge.experience import tables
from unity_bridge.experience.replay import ReplaySample
from unity_bridge.experience.step_batch import StepBatch, step_batch_of
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.updaters.base import MEASURE_EVERY, Record, Updater, UpdaterWrapper, numbers_of
from unity_bridge.learning.updaters.replay import ReplayUpdater
from unity_bridge.learning.updaters.rollouts import RolloutUpdater
from unity_bridge.learning.updaters.update_ratio import UpdateRatio
from unity_bridge.metrics import schema, tags

ROWS_PER_PASS = 1024
MAX_OPEN_EPISODES = 200_000  # A reset or a crash leaves episodes that never end.


def _train_rewards(auxiliaries: Auxiliaries, steps: StepBatch, random: np.random.Generator, record: Record) -> None:
    for reward in auxiliaries.rewards.values():
        update = reward.update(reward.to_tensors(steps), random)
        if reward.optimizer.announce_step() % MEASURE_EVERY == 1:
            record(numbers_of(update))


class LearnedRewardUpdater(UpdaterWrapper):
    """This wrapper gives arriving rows a reward for each signal, and reports the sums per episode."""

    def __init__(self, inner: Updater, agent: Agent, auxiliaries: Auxiliaries, owns_normalizer: bool) -> None:
        super().__init__(inner)
        self._agent, self._auxiliaries, self._owns_normalizer = agent, auxiliaries, owns_normalizer
        self._tags = [tags.member(schema.ROLLOUT_SIGNAL_REWARD, signal.name) for signal in agent.blueprint.signals]
        self._sums: dict[int, np.ndarray] = {}

    @torch.no_grad()
    def _rewards(self, data: Transitions) -> np.ndarray:
        names = [signal.name for signal in self._agent.blueprint.signals]
        rewards = np.empty((data.size, len(names)), np.float32)
        for start in range(0, data.size, ROWS_PER_PASS):
            rows = np.arange(start, min(start + ROWS_PER_PASS, data.size))
            steps = step_batch_of(data, rows)
            for name, reward in self._auxiliaries.rewards.items():
                rewards[rows, names.index(name)] = reward.reward(reward.to_tensors(steps)).numpy(force=True)
        if names[0] == EXTRINSIC:
            rewards[:, 0] = data.scene_reward
        return rewards

    def _report_episodes(self, data: Transitions, record: Record) -> None:
        episode_ids, place = np.unique(data.episode_id, return_inverse=True)
        sums = np.zeros((len(episode_ids), len(self._tags)))
        np.add.at(sums, place, data.rewards * self._agent.strengths)
        for episode_id, added in zip(episode_ids.tolist(), sums, strict=True):
            self._sums[episode_id] = self._sums.pop(episode_id, 0) + added
        for episode_id in data.episode_id[data.ending != 0].tolist():
            record(dict(zip(self._tags, self._sums.pop(episode_id).tolist(), strict=True)))
        if len(self._sums) > MAX_OPEN_EPISODES:
            self._sums = dict(list(self._sums.items())[-MAX_OPEN_EPISODES // 2 :])

    def learn(self, data: Transitions, progress: float, record: Record) -> Iterator[Update]:
        """Compute each signal's reward for the data, and pass the result to the inner updater."""
        if self._owns_normalizer:
            self._auxiliaries.notice(data)
        data = data._replace(signal_rewards=self._rewards(data))
        self._report_episodes(data, record)
        return self.inner.learn(data, progress, record)


class RolloutRewardsUpdater(UpdaterWrapper):
    """This wrapper trains the learned rewards on the rollout that an on-policy agent is learning from."""

    inner: RolloutUpdater

    def __init__(
        self, inner: RolloutUpdater, agent: Agent, auxiliaries: Auxiliaries, random: np.random.Generator
    ) -> None:
        super().__init__(inner)
        self._auxiliaries, self._random = auxiliaries, random
        self._batch_size = getattr(agent.settings, "batch_size", ROWS_PER_PASS)

    def learn(self, data: Transitions, progress: float, record: Record) -> Iterator[Update]:
        """Yield the agent's gradient steps. With each, train every learned reward on a random batch of the rollout."""
        for update in self.inner.learn(data, progress, record):
            rollout = self.inner.in_use
            assert rollout is not None
            rows = self._random.choice(rollout.size, min(self._batch_size, rollout.size), replace=False)
            _train_rewards(self._auxiliaries, step_batch_of(rollout, rows), self._random, record)
            yield update


class RewardedReplayUpdater(ReplayUpdater):
    """This updater computes learned rewards anew for each replayed batch, because they change as they train."""

    def __init__(
        self, agent: OffPolicyAgent, auxiliaries: Auxiliaries, random: np.random.Generator, ratio: UpdateRatio
    ) -> None:
        super().__init__(agent, random, ratio)
        self._auxiliaries, self._batches, self._batches_per_draw = auxiliaries, 0, 1
        interval = getattr(agent.settings, "reward_signal_steps_per_update", None) or agent.settings.steps_per_update
        self._reward_steps_per_batch, self._reward_steps_owed = agent.settings.steps_per_update / interval, 0.0

    def _batch(self, sample: ReplaySample, progress: float, record: Record) -> ReplayBatch:
        batch = super()._batch(sample, progress, record)
        steps, rows, places = self._replay.single_steps(sample, self._settings.n_step)
        paid, estimates = self._learned_rewards(batch, steps, rows, places, progress)
        if self._batches % MEASURE_EVERY == 0:
            record({tags.member(schema.VALUE_SIGNAL_MEAN, name): float(v.mean()) for name, v in estimates.items()})
        self._batches += 1
        self._reward_steps_owed += self._reward_steps_per_batch
        while self._reward_steps_owed >= 1:
            self._reward_steps_owed -= 1
            _train_rewards(self._auxiliaries, tables.take(steps, places == 0), self._random, record)
        return batch._replace(reward=batch.reward + paid)

    def _learned_rewards(
        self, batch: ReplayBatch, steps: StepBatch, rows: np.ndarray, places: np.ndarray, progress: float
    ) -> tuple[torch.Tensor, Mapping[str, torch.Tensor]]:
        """Return what the learned signals add to each row's reward, and the values of those with their own critic."""
        agent, paid, estimates = self._agent, torch.zeros_like(batch.reward), {}
        for signal in agent.blueprint.signals:
            if (learned := self._auxiliaries.rewards.get(signal.name)) is None:
                continue
            with torch.no_grad():
                each = learned.reward(learned.to_tensors(steps)) * agent.tensor(
                    (signal.gamma**places).astype(np.float32)
                )
            reward = torch.zeros_like(paid).index_add_(0, agent.tensor(rows), each)
            if (own := self._auxiliaries.own_discounts.get(signal.name)) is not None:
                ended = np.bincount(rows, steps.terminated) * signal.episodic
                discount = agent.tensor((signal.gamma ** np.bincount(rows) * (1 - ended)).astype(np.float32))
                reward, estimates[signal.name] = own.learn(agent, batch, reward, discount, progress)
            paid += signal.strength * reward
        return paid, estimates
