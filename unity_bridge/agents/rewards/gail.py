"""Generative adversarial imitation (Ho and Ermon 2016): the reward is how like the expert a discriminator finds a step.

`use_vail` adds the information bottleneck of Peng et al. 2019. Departure from ML-Agents: the gradient penalty pulls
the logit's slope to 0 (Thanh-Tung et al. 2019). Pulling it to 1 keeps a slope, and so a false reward, also where the
policy already equals the expert.

A reward that stops at an episode's end pays for surviving if it is positive, and for ending if it is negative, whatever
the expert does. So by default an ending leads to an absorbing state, whose reward is learned like any other and paid
for ever (Kostrikov et al. 2019, Discriminator-Actor-Critic). Departure from that paper: no network learns that
state's logit. It is the last step's, which tells a win from a loss, plus the log of the ratio of how often the expert
and the policy end an episode.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.agents.base import Agent, Measurements, Update
from unity_bridge.agents.rewards.base import LearnedReward, LearnedRewardSettings
from unity_bridge.common.settings import setting
from unity_bridge.experience.step_batch import StepBatch, step_batch_of
from unity_bridge.experience.steps import TERMINATED
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics import schema
from unity_bridge.networks.body import ObservationEncoder
from unity_bridge.networks.layers import hidden_layers, linear

CODE_SIZE = 128
INFORMATION = 0.5  # The bottleneck lets through this many nats.
LARGEST_LOGIT = 16.0  # Logits are clamped to this size when they become rewards.
RATE_BATCHES = 20  # The policy's rate of endings is averaged over about this many batches.
LONGEST_HORIZON = 1000  # This caps the horizon, in decisions, when gamma is at or near 1.

softplus = nn.functional.softplus


@dataclass(frozen=True, kw_only=True)
class GAILSettings(LearnedRewardSettings):
    """These are the keys under `reward_signals.gail`."""

    demo_path: str = setting(help="A `.demo` file, or a folder of them.")
    use_actions: bool = setting(False, "The discriminator sees actions and endings too, and not only observations.")
    use_vail: bool = setting(False, "A bottleneck keeps the discriminator from becoming too sure.")
    reward_form: Literal["absorbing", "positive", "neutral", "negative"] = setting(
        "absorbing",
        "`absorbing` also learns from the demonstration whether episodes should end. `positive` is ML-Agents' "
        "-log(1 - D), which pays for never finishing; `negative` is log D, which pays for any ending; `neutral` is "
        "their sum, which favours ending until the agent imitates well.",
    )
    gradient_penalty: float = setting(0.1, "Weight of the discriminator's squared slope.", at_least=0)

    episodic: ClassVar[bool] = True


class Bottleneck(nn.Module):
    """This variational bottleneck limits how much information reaches the discriminator's last layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mean = linear(width, CODE_SIZE, gain=0.1)
        self.log_std = nn.Parameter(torch.zeros(CODE_SIZE))
        self.multiplier = nn.Parameter(torch.zeros(()))  # This Lagrange multiplier rises while too much gets through.

    def forward(self, x: Tensor, noisy: bool) -> tuple[Tensor, Tensor]:
        """Return the code for `x`, and its mean KL divergence from a standard normal."""
        mean, std = self.mean(x), self.log_std.exp()
        divergence = (0.5 * (mean.square() + std.square() - 1) - self.log_std).sum(dim=1).mean()
        return mean + std * torch.randn_like(mean) if noisy else mean, divergence

    def loss(self, divergence: Tensor) -> Tensor:
        """Return the penalty for a divergence above `INFORMATION`. The same loss trains the multiplier."""
        excess = divergence - INFORMATION
        return self.multiplier.detach().clamp(min=0) * excess - self.multiplier * excess.detach()


class Discriminator(LearnedReward):
    """The discriminator learns to tell the expert's steps from the policy's, and rewards those that look expert."""

    settings: GAILSettings

    def __init__(self, agent: Agent, settings: GAILSettings, expert: Transitions) -> None:
        super().__init__(agent, settings)
        self._expert, network = expert, settings.network
        self.senses = ObservationEncoder(self.spec, network)
        inputs = self.senses.size + (self.action_size + 1) * settings.use_actions
        self.layers = hidden_layers(inputs, network.hidden_units, network.num_layers)
        self.bottleneck = Bottleneck(network.hidden_units) if settings.use_vail else None
        self.verdict = linear(CODE_SIZE if settings.use_vail else network.hidden_units, 1, gain=0.1)
        self._expert_ending_rate = self._ending_rate = float(np.mean(expert.ending == TERMINATED))
        self._batches = 0  # The first batch replaces `_ending_rate`, so a checkpoint need not hold it.
        self.create_optimizer(self.senses, self.layers, self.verdict, *filter(None, [self.bottleneck]))

    def _inputs(self, steps: StepBatch) -> list[Tensor]:
        action = (
            [torch.cat([self.flat_action(steps), steps.terminated[:, None]], dim=1)]
            if self.settings.use_actions
            else []
        )
        return [*steps.now, *action]

    def _logits(self, inputs: list[Tensor], noisy: bool = False) -> tuple[Tensor, Tensor | None]:
        count, divergence = len(self.spec.sensors), None
        x = self.layers(torch.cat([self.senses(inputs[:count])[0], *inputs[count:]], dim=1))
        if self.bottleneck is not None:
            x, divergence = self.bottleneck(x, noisy)
        return self.verdict(x)[:, 0], divergence

    def _value_of_ending(self, logits: Tensor) -> Tensor:
        """Return the discounted sum of rewards in the absorbing state after a last step with these logits."""
        unseen = 1 / self._expert.size  # A demonstration cannot tell a rate below this from 0.
        log_ratio = math.log((self._expert_ending_rate + unseen) / (self._ending_rate + unseen))
        return (logits + log_ratio) * self.settings.gamma / max(1 - self.settings.gamma, 1 / LONGEST_HORIZON)

    def reward(self, steps: StepBatch) -> Tensor:
        """Return each step's reward, computed from the discriminator's logit as `reward_form` says."""
        logits = self._logits(self._inputs(steps))[0].clamp(-LARGEST_LOGIT, LARGEST_LOGIT)
        if self.settings.reward_form == "absorbing":
            return logits + steps.terminated * self._value_of_ending(logits)
        forms = {"positive": softplus(logits), "neutral": logits, "negative": -softplus(-logits)}
        return forms[self.settings.reward_form]

    def _slope(self, ours: list[Tensor], experts: list[Tensor]) -> Tensor:
        """Return the logit's mean squared gradient at random points between the policy's steps and the expert's."""
        share = torch.rand(len(ours[0]), device=self.device)
        between = [
            a.lerp(b, share.view(-1, *[1] * (a.dim() - 1))).requires_grad_() for a, b in zip(ours, experts, strict=True)
        ]
        slopes = torch.autograd.grad(self._logits(between)[0].sum(), between, create_graph=True)
        return torch.stack([slope.square().sum() for slope in slopes]).sum() / len(share)

    def update(self, steps: StepBatch, random: np.random.Generator) -> Update:
        """Train the discriminator on these steps of the policy, and on as many random steps of the expert."""
        self._batches += 1
        self._ending_rate += (float(steps.terminated.mean()) - self._ending_rate) / min(self._batches, RATE_BATCHES)
        shown = step_batch_of(self._expert, random.integers(self._expert.size, size=len(steps.terminated)))
        ours, experts = self._inputs(steps), self._inputs(self.to_tensors(shown, in_unity_range=True))
        logits, divergence = self._logits([torch.cat(pair) for pair in zip(ours, experts, strict=True)], noisy=True)
        on_ours, on_experts = logits.chunk(2)
        loss = softplus(on_ours).mean() + softplus(-on_experts).mean()
        penalty = self.settings.gradient_penalty * self._slope(ours, experts) if self.settings.gradient_penalty else 0.0
        bottleneck_loss = 0.0 if self.bottleneck is None or divergence is None else self.bottleneck.loss(divergence)
        self.optimizer.step(loss + penalty + bottleneck_loss, self.settings.learning_rate)
        if self.bottleneck is not None:
            self.bottleneck.multiplier.data.clamp_(min=0)

        def measure() -> Measurements:
            measured = {
                schema.GAIL.LOSS_DISCRIMINATOR: loss,
                schema.GAIL.LOSS_GENERATOR: softplus(-on_ours).mean(),
                schema.GAIL.EXPERT_ACCURACY: (on_experts > 0).float().mean(),
                schema.GAIL.POLICY_ACCURACY: (on_ours < 0).float().mean(),
                schema.DIAG_EXPERT_ESTIMATE: on_experts.sigmoid().mean(),
                schema.DIAG_POLICY_ESTIMATE: on_ours.sigmoid().mean(),
                schema.LOSS_GRADIENT_PENALTY: penalty,
            }
            if self.bottleneck is not None and divergence is not None:
                measured |= {schema.LOSS_VAIL_KL: divergence, schema.TRAIN_VAIL_BETA: self.bottleneck.multiplier}
            return measured

        return Update(measure)
