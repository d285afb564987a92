"""Tiny scenes whose true values are known, and the means to train any agent on them in this process."""

import dataclasses
import os

import numpy as np
import torch

from tests.support.experience import Actor, spec_of, steps_of
from unity_bridge.agents import Blueprint, OnPolicyAgent
from unity_bridge.agents.adhdp import ADHDP
from unity_bridge.agents.adp import ADP
from unity_bridge.agents.auto import Auto
from unity_bridge.agents.auxiliaries import Auxiliaries
from unity_bridge.agents.base import Signal
from unity_bridge.agents.mappo import MAPPO
from unity_bridge.agents.masac import MASAC
from unity_bridge.agents.registry import agent_types
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRUNCATED, Observations
from unity_bridge.learning.updaters.choice import updater_for
from unity_bridge.networks.settings import NetworkSettings

DEVICE = torch.device(os.environ.get("TEST_DEVICE", "cpu"))
GAMMA = 0.5
AGENTS = 64
# Quick to learn, and with so little entropy bonus that a soft value is the plain one. Each agent takes those it has.
QUICK = {
    "learning_rate": 1e-2,
    "learning_rate_schedule": "linear",
    "batch_size": 64,
    "num_epoch": 1,
    "beta": 0.0,
    "steps_per_update": 64,
    "tau": 0.2,
    "n_step": 1,
    "init_entcoef": 1e-3,
    "exploration_fraction": 0.8,
    "noise_std": 0.4,
    "caps_spatial": 0.0,
    "caps_temporal": 0.0,
    "warmup_updates": 2,
    "critic_phase": 3,
    "actor_phase": 1,
    "actor_rate_share": 1.0,
    "buffer_init_steps": 0,
    "critic_units": 16,
}


def make_agent(trainer_type, spec, network=None, time_horizon=64, signals=None, **changes):
    agent_type = agent_types()[trainer_type]
    keys = {field.name for field in dataclasses.fields(agent_type.Settings)}
    quick = {**QUICK, "buffer_size": 64 if issubclass(agent_type, OnPolicyAgent) else 20_000}
    if agent_type is ADP:  # it has a model to learn first
        quick |= {"steps_per_update": 24, "warmup_updates": 150}
    settings = agent_type.Settings(**{key: value for key, value in quick.items() if key in keys} | changes)
    network = NetworkSettings(**{"hidden_units": 16, "num_layers": 1, **(network or {})})
    signals = signals or (Signal("extrinsic", GAMMA, 1.0),)
    return agent_type.build(Blueprint(spec, settings, network, signals, time_horizon, DEVICE))


def agent_with_auxiliaries(trainer_type, spec, plan, scene=True, **changes):
    """With these learned rewards and this cloning; `scene` is whether the scene's reward counts too."""
    signals = (*[Signal("extrinsic", GAMMA, 1.0)] * scene, *(each.signal(name) for name, each in plan.rewards.items()))
    agent = make_agent(trainer_type, spec, signals=signals, **changes)
    return agent, Auxiliaries(agent, plan)


@dataclasses.dataclass
class Probe:
    """An episode lasts `length` decisions. Each agent sees its `sign`, -1 or 1, and its age, unless `blind`."""

    pay: callable  # (sign, age, actions) -> reward
    length: int = 1
    ending: int = TERMINATED  # or a function of the signs
    actions: ActionSpec = dataclasses.field(default_factory=lambda: ActionSpec(1))
    blind: bool = False
    hides_age: bool = False
    sign_shows_once: bool = False
    forbidden: int | None = None

    @property
    def spec(self):
        return spec_of(SensorSpec("probe", (2,)), actions=self.actions)

    def observations(self, sign, age=0, state_size=0):
        sign = np.asarray(sign, np.float32)
        shown_sign, shown_age = sign * (not self.sign_shows_once or age == 0), age * (not self.hides_age)
        seen = np.column_stack([shown_sign, np.full_like(sign, shown_age)]) * (not self.blind)
        mask = np.tile(np.arange(self.actions.mask_size) != self.forbidden, (len(sign), 1))
        return Observations((seen.astype(np.float32),), mask, np.zeros((len(sign), state_size), np.float32))

    def play(self, actor, random):
        """One episode for each agent; gives the rewards after each decision."""
        sign, reward = random.choice([-1, 1], AGENTS), np.zeros(AGENTS)
        last = self.ending(sign) if callable(self.ending) else self.ending
        for age in range(self.length + 1):
            ending = np.full(AGENTS, last if age == self.length else CONTINUES)
            actions = actor.answer(steps_of(np.arange(AGENTS), ending, reward, self.observations(sign, age)))
            if age:
                yield reward
            if actions is not None:
                assert self.forbidden not in actions.discrete
                reward = np.broadcast_to(self.pay(sign, age, actions), AGENTS)

    def teach(self, agent, rounds=150, auxiliaries=None):
        random, actor = np.random.default_rng(0), Actor(agent)
        updater, done = updater_for(agent, random, auxiliaries), 0
        while done < rounds:
            for _ in self.play(actor, random):
                list(updater.learn(actor.assembler.take(), done / rounds, lambda measured: None))
                done += 1
        return agent


def timing_out(ending=TRUNCATED):
    return Probe(lambda sign, age, actions: 1.0, length=2, ending=ending, blind=True)


@torch.no_grad()
def value_of(agent, observations):
    """What the agent's own critic says that acting at its best is worth."""
    observed = agent.actor.observe(observations, agent.device)
    alone = np.arange(len(observations.mask))  # for a team's critic, each row is a team of one
    if isinstance(agent, MAPPO):
        return agent.critic.values(agent.team_features(observed, alone[:, None]))[:, 0].cpu().numpy()
    if isinstance(agent, OnPolicyAgent):
        return agent.critic.values((agent.critic.body or agent.actor.body)(observed))[:, 0].cpu().numpy()
    if isinstance(agent, Auto):
        critic, observed = agent.critic, agent.encoded(observed)
        best = agent.actor.head.to_unity(agent.actor(observed).mode())
        logits = critic.logits(critic(critic.features(observed), best.continuous), agent.one_hot(best.discrete))
        return (critic.values(logits).mean(dim=0) * agent.returns.unit).cpu().numpy()
    unit = agent.value_scale.unit.item()
    if isinstance(agent, ADP):
        return -unit * agent.critic(observed.sensors[0])[0].cpu().numpy()
    policy = agent.actor(observed)
    best = agent.actor.head.to_unity(policy.mode())
    if not hasattr(agent, "critic"):
        return unit * agent.actor.head.value(policy, best).cpu().numpy()
    fractions = (torch.arange(16, device=agent.device) + 0.5) / 16
    if isinstance(agent, MASAC):
        features = agent.team_features(agent.critic, observed, best, agent.tensor(alone), len(alone))
    else:
        features = agent.critic.features(observed)
    values = agent.critic(features, best.continuous, agent.one_hot(best.discrete), fractions)
    return values.mean(dim=(0, 2)).cpu().numpy() * (-unit if isinstance(agent, ADHDP) else unit)


def best_action(agent, observations):
    return agent.actor.act(observations, agent.device, "best").for_unity
