"""`bridge_auto`'s own method is a soft actor-critic that needs no tuning. `running/auto_rules.py` sizes it.

It follows SimbaV2 (Lee et al. 2025) and XQC (Palenicek et al. 2025).

It has their scaled rewards, categorical critics with normalised layers and unit weights, and small temperature.
Departures: the networks are sized for a CPU; targets may span several decisions, and hold no entropy, so that values
are the scene's own returns (Yu et al. 2022); and the discount follows the episodes' length as the run finds it out.
Images are shifted at random, and their encoders learn from the critics alone, as in DrQ-v2 (Yarats et al. 2021).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unity_bridge.agents.base import GAMMA_KEY, Blueprint, Measurements, Schedule, Update
from unity_bridge.agents.off_policy import OffPolicyAgent, OffPolicySettings, ReplayBatch
from unity_bridge.agents.return_range import ReturnRange
from unity_bridge.agents.search import Search, SearchSettings
from unity_bridge.agents.smoothness import SmoothnessSettings, replay_penalty
from unity_bridge.agents.temperature import AnnealedTemperature
from unity_bridge.common.settings import setting, with_default
from unity_bridge.experience.augmentation import shifted
from unity_bridge.experience.steps import Observations
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics import schema
from unity_bridge.networks.action_critics import Target
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.body import Observed
from unity_bridge.networks.capture.steps import captured
from unity_bridge.networks.categorical_critic import LARGEST, CategoricalCritic, Norm
from unity_bridge.networks.heads import SquashedHead
from unity_bridge.networks.layers import join, parts_of

# This weights the squared error of the mean. Cross-entropy alone ignores which support points are close together.
MEAN_WEIGHT = 3.0
REVIVAL = 0.1  # An underrated choice gets a gradient as if its probability were higher by this much.
NOVELTY_BONUS = 0.05  # This is the search's bonus per decision, in the critics' unit.
LAST_RATE = 0.3  # The linear schedule ends at this share of the first learning rate.


@dataclass(frozen=True)
class AutoSettings(SearchSettings, SmoothnessSettings, OffPolicySettings):
    """These are the keys under `hyperparameters` for `bridge_auto`."""

    learning_rate: float = with_default(OffPolicySettings, "learning_rate", 1e-3)
    learning_rate_schedule: Schedule = with_default(OffPolicySettings, "learning_rate_schedule", "linear")
    buffer_size: int = with_default(OffPolicySettings, "buffer_size", 1_000_000)
    buffer_init_steps: int = with_default(OffPolicySettings, "buffer_init_steps", 1000)
    tau: float = with_default(OffPolicySettings, "tau", 0.02)
    n_step: int = with_default(OffPolicySettings, "n_step", 3)
    save_replay_buffer: bool = with_default(OffPolicySettings, "save_replay_buffer", True)
    priority_alpha: float = with_default(OffPolicySettings, "priority_alpha", 0.8)
    priority_beta: float = with_default(OffPolicySettings, "priority_beta", 0.0)
    critic_units: int = setting(256, "Width of the critics' hidden layers.", at_least=1, at_most=8192)
    critic_norm: Norm = setting("layer", "The normalisation of those layers.")
    policy_delay: int = setting(2, "Critic steps per actor step.", at_least=1)
    init_temperature: float = setting(0.02, "At the start, where the largest return is about 4.", above=0, at_most=0.2)
    image_shift: float = setting(
        0.05, "The largest shift of a camera, as a share of its shorter side.", at_least=0, at_most=0.5
    )
    demo_path: str | None = setting(None, "A `.demo` file, or a folder of them, that fills half of each batch.")

    def learning_rate_at(self, progress: float) -> float:
        """Return the learning rate. The linear schedule lowers it to `LAST_RATE` of its first value, not to 0."""
        is_linear = self.learning_rate_schedule == "linear"
        return self.learning_rate * (1 - (1 - LAST_RATE) * min(progress, 1) * is_linear)


def _branch_gain(log_probs: Tensor, values: Tensor, allowed: Tensor, alpha: Tensor) -> Tensor:
    """Return the expected value of one branch's choices. The first three arguments are [rows, choices].

    The gradient of that value vanishes for a choice whose probability is near 0, however good the critics later find
    it. So a choice that is better than the policy's average is also pulled up directly.
    """
    with torch.no_grad():
        soft_values = (values - alpha * log_probs) * allowed
        advantages = soft_values - (log_probs.exp() * soft_values).sum(dim=1, keepdim=True)
    return (log_probs.exp() * values + REVIVAL * advantages.clamp(min=0) * allowed * log_probs).sum(dim=1).mean()


class Auto(OffPolicyAgent):
    """Auto is a soft actor-critic with categorical critics. It chooses its discount from the scene."""

    Settings = AutoSettings
    settings: AutoSettings

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        spec, network, settings = blueprint.spec, blueprint.network, self.settings
        self.actor = Actor(spec, network, SquashedHead).to(self.device)
        images = self.actor.body.senses.images
        encoded = [int(index) for index in images]
        self.critic = CategoricalCritic(spec, network, settings.critic_units, settings.critic_norm, encoded)
        self.temperature = AnnealedTemperature(spec.actions, settings.init_temperature)
        self.critic_optimizer = self.optimizer_for(self.critic, images)
        of_images = set(images.parameters())
        own = [each for each in self.actor.parameters() if each not in of_images]
        self.actor_optimizer = self.optimizer_for(nn.ParameterList(own), self.temperature)
        self.target = Target(self.critic, with_buffers=True)
        self.returns = ReturnRange()
        self.search = Search(self) if settings.search_for_reward else None
        self.replay_kind = "demonstrations" if settings.demo_path else "decisions"

    def notice(self, data: Transitions) -> None:
        """Update the normaliser, the scale of returns and, unless the config sets it, the discount."""
        super().notice(data)
        if self.search is not None:
            self.search.notice(data)
        self.returns.notice_lengths(data)
        if GAMMA_KEY in self.blueprint.unset:
            self.gammas[0] = self.returns.fitting_gamma
        self.returns.update(data, data.rewards @ self.strengths, float(self.gammas[0]))

    def notice_demonstrations(self, expert: Transitions) -> None:
        """Take statistics from the demonstrations.

        They may hold the only rewards so far, which set the critics' unit.
        """
        self.returns.expect(float(abs(expert.rewards @ self.strengths).max()))
        super().notice_demonstrations(expert)
        self.returns.forget_open_episodes()

    def update(self, batch: ReplayBatch, progress: float) -> Update:
        """Take one gradient step on the critics, and one on the actor at every `policy_delay`-th call."""
        if (search := self.search) is not None and search.strength:
            search.follow(progress)
            if search.gives_bonus:
                bonus = search.bonus(batch.later.picked_sensors(), self.settings.batch_size)
                batch = batch._replace(reward=batch.reward + NOVELTY_BONUS * self.returns.unit * bonus)
        with_actor = self.critic_optimizer.announce_step() % self.settings.policy_delay == 0
        return self._step(batch, self.settings.learning_rate_at(progress), min(float(progress), 1.0), with_actor)

    def augmented(self, observations: Observations) -> Observations:
        """Return the observations with each camera image shifted by a few random pixels."""
        sensors = list(observations.sensors)
        for index, sensor in enumerate(self.blueprint.spec.sensors):
            if sensor.is_camera and (most := round(self.settings.image_shift * min(sensor.shape[1:]))):
                shifts = torch.randint(-most, most + 1, (len(sensors[index]), 2), device="cpu")
                sensors[index] = shifted(sensors[index], shifts.numpy())
        return observations._replace(sensors=tuple(sensors))

    def encoded(self, observed: Observed) -> Observed:
        """Return the observations with each image that the actor sees replaced by its encoder's features."""
        images = self.actor.body.senses.images
        sensors = (images[str(i)](x) if str(i) in images else x for i, x in enumerate(observed.sensors))
        return observed._replace(sensors=tuple(sensors))

    @torch.no_grad()
    def _targets(self, batch: ReplayBatch) -> tuple[Tensor, Tensor]:
        """Return the target distributions, [rows, points], and how much of each lies outside the support.

        Each row uses the target critic that gives it the lower value.
        """
        critic, later = self.target.network, self.encoded(batch.later)
        continuous, discrete = self.actor.head.to_unity(self.actor(later).sample())
        chances = critic.logits(critic(critic.features(later), continuous), self.one_hot(discrete)).softmax(dim=2)
        values = chances @ critic.points
        chances = torch.where((values[0] < values[1])[:, None], chances[0], chances[1])
        targets, moved = critic.projected(chances, batch.reward / self.returns.unit, batch.discount)
        return targets, (chances * (moved.abs() > LARGEST)).sum(dim=1)

    @captured
    def _step(self, batch: ReplayBatch, rate: Tensor, progress: Tensor, with_actor: bool) -> Update:
        critic, unit = self.critic, self.returns.unit
        targets, clipped = self._targets(batch)
        now = self.encoded(batch.now)
        features = critic.features(now)
        # The actor and critics each use the other's weights from before this step, so they can run in parallel.
        detached = now._replace(sensors=tuple(each.detach() for each in now.sensors))
        measure_actor = self._actor_step(batch, detached, features.detach(), rate, progress) if with_actor else dict
        logits = critic.logits(
            critic(features, batch.action.continuous, learns=True), self.one_hot(batch.action.discrete)
        )
        losses = -(logits.log_softmax(dim=2) * targets).sum(dim=2)
        errors = targets @ critic.points - critic.values(logits)
        self.critic_optimizer.step(((losses + MEAN_WEIGHT * errors.square()) @ batch.weight).sum() / len(targets), rate)
        critic.keep_unit_weights()
        self.target.follow(self.settings.tau)

        def measure() -> Measurements:
            predicted = critic.values(logits).mean(dim=0) * unit
            return {
                **self.measure_errors(batch, predicted, targets @ critic.points * unit),
                **measure_actor(),
                schema.SAC.LOSS_Q1: losses[0].mean(),
                schema.SAC.LOSS_Q2: losses[1].mean(),
                schema.SAC.Q_MEAN: predicted.mean(),
                schema.AUTO.CLIPPED_TARGETS: clipped.mean(),
            }

        return Update(measure, errors.detach().mean(dim=0))

    def _actor_step(
        self, batch: ReplayBatch, now: Observed, features: Tensor, rate: Tensor, progress: Tensor
    ) -> Callable[[], Measurements]:
        critic, policy, alpha, unit = self.critic, self.actor(now), self.temperature(), self.returns.unit
        unsquashed, discrete = policy.sample()
        outputs, chosen = critic(features, unsquashed.tanh()), self.one_hot(discrete)
        gains, parts = [], []
        if policy.gaussian:
            gains.append(critic.values(critic.logits(outputs, chosen)).amin(dim=0).mean())
            parts.append(-policy.gaussian.log_prob(unsquashed)[:, None])
        # The expectation is exact within each branch, with the other branches held at their samples.
        if policy.branches:
            sizes = self.blueprint.spec.actions.branches
            values = critic.values(critic.alternatives(outputs.detach(), chosen)).mean(dim=0)
            columns = (parts_of(values, sizes), parts_of(now.mask, sizes), alpha[-len(sizes) :])
            gains += map(_branch_gain, policy.branches.log_probs(), *columns)
            parts.append(policy.branches.entropies())
        entropies = join(parts).mean(dim=0)
        loss, alpha_loss = -sum(gains) - entropies @ alpha, self.temperature.loss(entropies, now.mask, progress)
        if self.settings.smoothness:
            loss = loss + replay_penalty(self.settings, self.actor, policy, batch) / unit
        self.actor_optimizer.step(loss + alpha_loss, rate)
        self.temperature.keep_in_range(progress)

        def measure() -> Measurements:
            measured = {
                schema.LOSS_POLICY: loss * unit,
                schema.LOSS_ENTROPY: -entropies @ alpha * unit,
                schema.POLICY_ENTROPY: policy.entropy(),
                schema.SAC.LOSS_ALPHA: alpha_loss,
                schema.SAC.ALPHA_VALUE: (alpha[0] if policy.gaussian else alpha.mean()) * unit,
                schema.SAC.LOG_PI_MEAN: -entropies.sum(),
            }
            if policy.gaussian:
                measured[schema.POLICY_ACTION_STD] = policy.gaussian.log_std.exp().mean()
                if policy.branches:
                    measured[schema.POLICY_ALPHA_DISCRETE] = alpha[1:].mean() * unit
            return measured

        return measure

    def gauges(self, progress: float) -> dict[str, float]:
        """Return the learning rate and the current discount."""
        return super().gauges(progress) | {schema.AUTO.GAMMA: float(self.gammas[0])}

    def histogram_groups(self) -> Mapping[str, nn.Module]:
        """Return the actor and the critics, for histograms."""
        return {"policy": self.actor, "q": self.critic}
