"""The on-policy algorithms share an actor, a value critic, and advantages computed from fresh experience."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.agents.base import (
    EXTRINSIC,
    MAX_BUFFER,
    Agent,
    AgentSettings,
    Blueprint,
    Measurements,
    Schedule,
    Update,
    scheduled,
)
from unity_bridge.agents.rollout import Rollout, RolloutBatch, Targets
from unity_bridge.agents.search import Search
from unity_bridge.agents.smoothness import next_decisions
from unity_bridge.common.settings import setting
from unity_bridge.experience import returns, tables
from unity_bridge.experience.steps import CONTINUES
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics import schema, tags
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.body import Body, Observed
from unity_bridge.networks.capture.steps import captured
from unity_bridge.networks.critics import ValueCritic
from unity_bridge.networks.distributions import HybridDistribution
from unity_bridge.networks.heads import GaussianHead
from unity_bridge.networks.normalizer import AdvantageScale
from unity_bridge.networks.padding import mean_squared_error
from unity_bridge.networks.precision import Precision, chooses_bfloat16, features_of

_VALUES_PER_PASS = 2**20  # A pass over this many stays in the CPU's cache, and bounds the memory for images.
NOVELTY_BONUS, NOVELTY_BATCH = 0.008, 256  # The bonus per decision is about this share of the reward that is sought.


@dataclass(frozen=True)
class OnPolicySettings(AgentSettings):
    """All on-policy algorithms have these keys under `hyperparameters`. Subclass it to add your own."""

    buffer_size: int = setting(10240, "Decisions gathered before each update.", at_least=1, at_most=MAX_BUFFER)
    beta: float = setting(5e-3, "Weight of the entropy bonus.")
    beta_schedule: Schedule | None = setting(None, "`linear` decays to 1e-5. Unset, it follows the learning rate's.")
    shared_critic: bool | None = setting(
        None, "The critic reads the actor's features; cheaper with cameras. [Unset](algorithms.md#memory), usually off."
    )
    precision: Precision = setting(
        "auto", "Of gradient steps on a CPU. `auto` takes [bfloat16](algorithms.md#bfloat16) where that is quicker."
    )

    def doubts(self) -> dict[str, str]:
        """Return a warning if the entropy bonus is negative."""
        return {"beta": "beta is below 0, so exploring is punished."} if self.beta < 0 else {}

    def beta_at(self, progress: float) -> float:
        """Return the scheduled weight of the entropy bonus."""
        return scheduled(self.beta, self.beta_schedule or self.learning_rate_schedule, progress, floor=1e-5)


class OnPolicyAgent(Agent):
    """Subclass this to learn from fresh rollouts. It has `actor`, `critic` and `optimizer`; you write `update`."""

    Settings: ClassVar[type[AgentSettings]] = OnPolicySettings

    keeps_time_horizon = True  # If False, rewards are summed to the end of the rollout, past `time_horizon`.

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.actor = Actor(blueprint.spec, blueprint.network, GaussianHead)
        self.critic = self.new_critic()
        self.episodic = np.array([signal.episodic for signal in blueprint.signals])
        self.optimizer = self.optimizer_for(self.actor, self.critic)
        self.search = Search(self) if getattr(self.settings, "search_for_reward", False) else None
        self.version = 0  # The Learner sets this. A row with a lower `policy_version` came from older weights.
        # This keeps the critic's memory for episodes that outlast a rollout.
        self._open_episodes: dict[int, Tensor] = {}
        rows = getattr(self.settings, "batch_size", self.settings.buffer_size)
        self.in_bfloat16 = self.device.type == "cpu" and chooses_bfloat16(self.settings.precision, self.actor, rows)

    def new_critic(self) -> ValueCritic:
        """Build the value critic, with its own encoder unless `shared_critic` is set."""
        own_body = None if self.settings.shared_critic else Body(self.blueprint.spec, self.blueprint.network)
        return ValueCritic(own_body, self.actor.body.size, len(self.blueprint.signals))

    @property
    def lambd(self) -> float:
        """GAE's lambda. At 1, an advantage is the discounted rewards that followed, less the critic's estimate."""
        return 1.0

    def gauges(self, progress: float) -> dict[str, float]:
        """Return the learning rate and the weight of the entropy bonus."""
        return {**super().gauges(progress), schema.A2C.ENTROPY_BETA: self.settings.beta_at(progress)}

    def histogram_groups(self) -> Mapping[str, nn.Module]:
        """Return the actor and the critic, for histograms."""
        return {"actor": self.actor, "critic": self.critic}

    def batches(self, rollout: Rollout, random: np.random.Generator) -> Iterator[RolloutBatch]:
        """Yield one batch for each gradient step on this rollout. By default that is the whole rollout, once."""
        yield rollout.whole()

    def scaled(self, advantage: np.ndarray) -> np.ndarray:
        """Return the rollout's advantages, normalised to a mean of 0 and a deviation of 1."""
        return (
            (advantage - advantage.mean()) / (advantage.std() + np.float32(1e-8)) if len(advantage) > 1 else advantage
        )

    def evaluate(self, batch: RolloutBatch) -> tuple[HybridDistribution, Tensor]:
        """Return the policy's action distribution for the batch, and the critic's loss on it."""
        features = features_of(self.actor.body, batch.observed, self.in_bfloat16)
        policy = self.actor.head(features, batch.observed.mask)
        if self.critic.body is not None:
            observed = batch.observed._replace(memory=batch.critic_memory)
            features = features_of(self.critic.body, observed, self.in_bfloat16)
        return policy, mean_squared_error(self.critic(features), batch.targets.value, batch.targets.weight)

    def measure_losses(
        self, policy: HybridDistribution, actor: Tensor, critic: Tensor, entropy: Tensor, weights: Tensor | None = None
    ) -> Measurements:
        """Return the three losses and the policy's spread as metrics, by tag."""
        measured = {
            schema.LOSS_ACTOR: actor,
            schema.LOSS_CRITIC: critic * self.critic.scale.deviation.square().mean(),  # This is in reward units.
            schema.LOSS_ENTROPY: entropy,
            schema.POLICY_ENTROPY: policy.entropy(weights),
        }
        if policy.gaussian:
            measured[schema.POLICY_ACTION_STD] = policy.gaussian.log_std.exp().mean()
        return measured

    def measure_rollout(self, values: np.ndarray, errors: np.ndarray, advantage: np.ndarray) -> Measurements:
        """Return metrics of the first reward signal's values, by tag.

        `errors` are the targets minus the values, and `advantage` is what the actor is given.
        """
        return {
            schema.VALUE_MEAN: values.mean(),
            schema.VALUE_TD_TARGET: (values + errors).mean(),
            schema.VALUE_TD_ERROR_MEAN: errors.mean(),
            schema.VALUE_TD_ERROR_MAX: errors.max(),
            schema.VALUE_TD_ERROR_MIN: errors.min(),
        }

    def estimate(self, data: Transitions, observations: Observed) -> tuple[np.ndarray, np.ndarray, Tensor]:
        """Return values and advantages, both [rows, signals], and the critic's memory before each sequence.

        The rows must be in episode order.
        """
        followed = data.followed()
        values, next_values, critic_memory = self._values(data, observations, followed)
        # As in ML-Agents, the critic's estimate takes over after every `time_horizon` decisions of an episode.
        summed = followed & ((not self.keeps_time_horizon) | ((data.step + 1) % self.blueprint.time_horizon != 0))
        errors = returns.advantages(
            data.rewards, values, next_values, data.ending, summed, self.gammas, self.lambd, self.episodic
        )
        return values, errors, critic_memory

    def _with_bonus(self, data: Transitions, observations: Observed) -> Transitions:
        """Let the search count the scene's rewards, and add its bonus for new observations to them."""
        if (search := self.search) is None:
            return data
        search.notice(data)
        if not search.gives_bonus:
            return data
        with torch.enable_grad():
            bonus = search.bonus(observations.sensors, NOVELTY_BATCH).numpy(force=True)[data.next_obs_index]
        return data._replace(reward=data.reward + np.float32(NOVELTY_BONUS * search.reward_size) * bonus)

    @torch.no_grad()
    def prepare(self, data: Transitions) -> Rollout:
        """Compute advantages and value targets for the transitions, and return them as a rollout of tensors."""
        data = data.in_episode_order()
        followed = data.followed()
        observations = self.actor.observe(data.observations, self.device)
        values, errors, critic_memory = self.estimate(self._with_bonus(data, observations), observations)
        advantage = self.scaled(errors @ self.strengths)
        if self.search is not None:
            advantage[self.actor.repeats(data.observations)[data.obs_index]] = 0
        self.critic.rescale(values + errors)
        action = tables.map_arrays(self.tensor, data.action)
        measurements = dict(self.measure_rollout(values[:, 0], errors[:, 0], advantage))
        for signal, mean in zip(self.blueprint.signals, values.mean(axis=0), strict=True):
            if signal.name != EXTRINSIC:
                measurements[tags.member(schema.VALUE_SIGNAL_MEAN, signal.name)] = mean
        if self.blueprint.spec.actions.continuous:
            measurements[schema.POLICY_ACTION_ABS_MEAN] = self.actor.head.to_unity(action).continuous.abs().mean()
        value = self.critic.scale(self.tensor(values + errors))
        targets = Targets(action, self.tensor(data.log_prob), self.tensor(advantage), value)
        if smoothness := getattr(self.settings, "smoothness", 0):
            paid = data.rewards @ self.strengths, errors @ self.strengths
            targets = targets._replace(later=next_decisions(smoothness, observations, data.next_obs_index, *paid))
        memory = self.blueprint.network.memory
        pieces = returns.runs_of(followed, memory.sequence_length) if memory else None
        return Rollout(observations, self.tensor(data.obs_index), critic_memory, targets, pieces, measurements)

    def rows_per_pass(self, observations: Observed) -> int:
        """Return how many of these observations a network may take at once, outside a gradient step."""
        return max(_VALUES_PER_PASS // (sum(x[0].numel() for x in observations.sensors) + 8 * self.actor.body.size), 1)

    def _values(
        self, data: Transitions, observations: Observed, followed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Tensor]:
        """Return V of each row's observation and of its next one, and the critic's memory before each sequence."""
        body = self.critic.body or self.actor.body
        passes = zip(*(x.split(self.rows_per_pass(observations)) for x in observations.sensors), strict=True)
        encoded = torch.cat([body.encode(sensors) for sensors in passes])
        if body.memory is None:
            values = self.critic.values(encoded).cpu().numpy()
            return values[data.obs_index], values[data.next_obs_index], encoded.new_zeros(data.size, 0)

        assert self.blueprint.network.memory is not None
        starts, lengths = returns.runs_of(followed, self.blueprint.network.memory.sequence_length)
        ends = starts + lengths - 1
        # A shared body continues from the actor's memory.
        before = observations.memory[self.tensor(data.obs_index[starts])]
        if self.critic.body is not None:
            blank = torch.zeros_like(before[0])
            before = torch.stack([self._open_episodes.get(each, blank) for each in data.episode_id[starts].tolist()])
        remembered, after = encoded.new_empty(data.size, body.memory.width), torch.empty_like(before)
        # The first sequences of all episodes run together, then those that continue them, and so on.
        chosen = np.flatnonzero(~followed[starts - 1])
        while len(chosen):
            rows = np.concatenate([np.arange(starts[each], ends[each] + 1) for each in chosen])
            inputs, places = encoded[self.tensor(data.obs_index[rows])], self.tensor(chosen)
            remembered[self.tensor(rows)], after[places] = body.memory.follow(inputs, lengths[chosen], before[places])
            chosen = chosen[followed[ends[chosen]]] + 1
            before[self.tensor(chosen)] = after[self.tensor(chosen - 1)]
        is_open = ~followed[ends] & (data.ending[ends] == CONTINUES)
        self._open_episodes = dict(
            zip(data.episode_id[ends[is_open]].tolist(), after[self.tensor(is_open)], strict=True)
        )
        last = encoded[self.tensor(data.next_obs_index[ends])]
        then = body.features(last, body.memory.step(last, after)[0])
        values = self.critic.values(body.features(encoded[self.tensor(data.obs_index)], remembered)).cpu().numpy()
        next_values = np.roll(values, -1, axis=0)
        next_values[ends] = self.critic.values(then).cpu().numpy()
        return values, next_values, before


class PolicyGradient(OnPolicyAgent):
    """This base class of VPG and A2C takes one plain policy-gradient step on each rollout."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.advantage_scale = AdvantageScale()

    def scaled(self, advantage: np.ndarray) -> np.ndarray:
        """Return the advantages, scaled by running statistics that carry over between rollouts."""
        return self.advantage_scale.scaled(advantage)

    def update(self, batch: RolloutBatch, progress: float) -> Update:
        """Ascend E[log pi(a|s) A] and the entropy bonus, and fit the critic."""
        return self._plain_step(batch, self.settings.learning_rate_at(progress), self.settings.beta_at(progress))

    @captured
    def _plain_step(self, batch: RolloutBatch, rate: Tensor, beta: Tensor) -> Update:
        policy, critic_loss = self.evaluate(batch)
        actor_loss = -(policy.log_prob(batch.targets.action) * batch.targets.advantage).mean()
        entropy_loss = -beta * policy.entropy()
        self.optimizer.step(actor_loss + 0.5 * critic_loss + entropy_loss, rate)
        return Update(lambda: self.measure_losses(policy, actor_loss, critic_loss, entropy_loss))
