"""Small Gymnasium and PettingZoo environments whose best play is known."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Aim(gymnasium.Env):
    """One decision: match the target, which lies far outside Unity's range of actions."""

    observation_space = spaces.Dict(target=spaces.Box(10, 20, (1,)), noise=spaces.Discrete(3, start=5))
    action_space = spaces.Box(10, 20, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"target": self.np_random.uniform(12, 18, 1).astype(np.float32), "noise": 6}
        return self.seen, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.seen, -abs(float(action[0] - self.seen["target"][0])), True, False, {}


class Counter(gymnasium.Env):
    """Cut off after three steps. It writes every observation into one array, as some real environments do."""

    observation_space, action_space = spaces.Box(0, 3, (1,)), spaces.Discrete(2, start=-1)

    def __init__(self):
        self.count, self.is_closed = np.zeros(1, np.float32), False

    def reset(self, *, seed=None, options=None):
        self.count[:] = 0
        return self.count, {}

    def step(self, action):
        self.count += 1
        return self.count, float(action), False, bool(self.count[0] == 3), {}

    def close(self):
        self.is_closed = True


class Relay:
    """The parallel API. Each runner is paid for naming its cue; the first leaves after one step, and 2 is forbidden."""

    possible_agents = ("runner_0", "runner_1", "coach")

    def observation_space(self, agent):
        return spaces.Box(0, 1, (3,)) if agent == "coach" else spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Box(-5, 5, (1,)) if agent == "coach" else spaces.Discrete(3)

    def _seen(self):
        self.cues = {agent: int(self.random.integers(2)) for agent in self.agents}
        seen = {agent: np.ones(3, np.float32) if agent == "coach" else cue for agent, cue in self.cues.items()}
        return seen, {agent: {} if agent == "coach" else {"action_mask": np.int8([1, 1, 0])} for agent in seen}

    def reset(self, seed=None, options=None):
        self.random = np.random.default_rng(seed) if seed is not None else self.random
        self.agents, self.age = list(self.possible_agents), 0
        return self._seen()

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(actions[agent] != 2 for agent in actions if agent != "coach")
        self.age += 1
        rewards = {agent: 0.5 if agent == "coach" else float(actions[agent] == self.cues[agent]) for agent in actions}
        terminated = {agent: agent == "runner_0" for agent in actions}
        truncated = dict.fromkeys(actions, self.age == 3)
        seen, infos = self._seen()
        self.agents = [agent for agent in actions if not (terminated[agent] or truncated[agent])]
        return seen, rewards, terminated, truncated, infos

    def close(self):
        pass


class Quiz:
    """The turn-based API. Two players take turns to name a cue, twice each. A tie goes to the first."""

    possible_agents, agent_iter = ("player_0", "player_1"), None
    prizes = (1.0, -1.0)

    def observation_space(self, agent):
        return spaces.Discrete(3)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.random = np.random.default_rng(seed) if seed is not None else self.random
        self.agents, self.points, self.turn, self.cue = list(self.possible_agents), [0, 0], 0, self.random.integers(3)

    @property
    def agent_selection(self):
        return self.agents[self.turn % len(self.agents)]

    def last(self):
        is_over, winner = self.turn == 4, self.possible_agents[self.points[1] > self.points[0]]
        return self.cue, is_over * self.prizes[self.agent_selection != winner], is_over, False, {}

    def step(self, action):
        assert (action is None) == (self.turn == 4)
        if action is None:
            self.agents.remove(self.agent_selection)
        else:
            self.points[self.turn % 2] += int(action == self.cue)
            self.turn, self.cue = self.turn + 1, self.random.integers(3)

    def close(self):
        pass
