"""Specs and experience made up on the spot."""

import numpy as np

from unity_bridge.experience.assembler import Assembler
from unity_bridge.experience.memories import Memories
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec, SensorSpec
from unity_bridge.experience.steps import CONTINUES, Choices, Observations, Steps
from unity_bridge.experience.tables import take

VECTOR = SensorSpec("vector", (3,))
GOAL = SensorSpec("goal", (2,), goal=True)
CAMERA = SensorSpec("camera", (3, 36, 40), "image")
BUFFER = SensorSpec("buffer", (5, 4), "entities")
HYBRID = ActionSpec(2, (3, 4))


def spec_of(*sensors, actions=HYBRID, name="Test"):
    return BehaviorSpec(name, sensors or (VECTOR,), actions)


def random_observations(spec, rows, random, state_size=0):
    sensors = []
    for sensor in spec.sensors:
        values = random.normal(1, 2, (rows, *sensor.shape)).astype(np.float32)
        if sensor.kind == "image":
            values = random.integers(256, size=values.shape, dtype=np.uint8)
        elif sensor.kind == "entities":
            values[np.arange(sensor.shape[0]) >= random.integers(sensor.shape[0] + 1, size=(rows, 1))] = 0
        sensors.append(values)
    mask = random.random((rows, spec.actions.mask_size)) < 0.6
    start = 0
    for size in spec.actions.branches:
        mask[np.arange(rows), start + random.integers(size, size=rows)] = True
        start += size
    return Observations(tuple(sensors), mask, random.normal(0, 0.5, (rows, state_size)).astype(np.float32))


def steps_of(agents, ending, reward, observations, group=0, group_reward=0, tick=0):
    count = len(agents)
    return Steps(
        agent=np.asarray(agents, np.int64),
        ending=np.asarray(ending, np.int8),
        reward=np.asarray(reward, np.float32),
        group=np.full(count, group, np.int64),
        group_reward=np.full(count, group_reward, np.float32),
        tick=np.full(count, tick, np.int64),
        invalid=np.zeros(count, bool),
        observations=observations,
    )


class Actor:
    """Answers Steps with an agent's own actor, as a Collector would."""

    def __init__(self, agent):
        self.agent, self.assembler, self.tick = agent, Assembler(), 0
        self._memories = Memories(agent.actor.state_size)

    def answer(self, steps):
        if self.agent.actor.state_size:
            memory = self._memories.recall(steps.agent, steps.ending)
            steps = steps._replace(observations=steps.observations._replace(memory=memory))
        self.assembler.saw(steps)
        agents, observations = take((steps.agent, steps.observations), steps.ending == CONTINUES)
        if not len(agents):
            return None
        decisions = self.agent.actor.act(observations, self.agent.device)
        if self.agent.actor.state_size:
            self._memories.store(agents, decisions.memory)
        self.assembler.chose(Choices(decisions.action, decisions.log_prob, *np.zeros((2, len(agents)), np.int64)))
        return decisions.for_unity


def irregular_experience(agent, ticks=40, seed=0, actor=None):
    """Five agents in two groups, who decide, end and time out at random, on random observations."""
    random, actor = np.random.default_rng(seed), actor or Actor(agent)
    for _ in range(ticks):
        agents = random.permutation(5)[: random.integers(1, 6)]
        ending = random.choice(3, len(agents), p=[0.85, 0.1, 0.05])
        observations = random_observations(agent.blueprint.spec, len(agents), random)
        actor.tick += 1
        actor.answer(
            steps_of(agents, ending, random.normal(size=len(agents)), observations, agents // 3 + 1, 0, actor.tick)
        )
    return actor.assembler.take()
