"""A Parallel env whose results take unusual forms, or wrong ones, by a habit of each row's own."""

import enum

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Habit(enum.Enum):
    PLAIN = enum.auto()
    UNUSUAL_TYPES = enum.auto()
    LEAVES_WITHOUT_A_FLAG = enum.auto()
    REPORTS_ITS_DEAD = enum.auto()
    # The rest are faults.
    SHORT_OBSERVATION = enum.auto()
    FRACTION = enum.auto()
    NO_OBSERVATION = enum.auto()
    NO_REWARD = enum.auto()
    TWO_REWARDS = enum.auto()
    STRANGER = enum.auto()
    SHORT_MASK = enum.auto()
    SHORT_STATE = enum.auto()
    RAISES = enum.auto()


SOUND, FAULTS = list(Habit)[:4], list(Habit)[4:]


class Unruly(ParallelEnv):
    """Its two agents have unlike spaces, and one has the name of a key of the pool's info."""

    metadata = {"name": "unruly"}
    possible_agents = ["scout", "valid"]
    state_space = spaces.Box(0, 99, (2,))
    render_mode = None
    _observations = {
        "scout": spaces.Box(1, 99, (2,), np.int16),
        "valid": spaces.Dict(at=spaces.Discrete(99), action_mask=spaces.MultiBinary(2)),
    }
    _actions = {"scout": spaces.Discrete(3, start=1), "valid": spaces.Discrete(2)}

    def __init__(self, habit=Habit.PLAIN):
        self.habit = habit

    def observation_space(self, agent):
        return self._observations[agent]

    def action_space(self, agent):
        return self._actions[agent]

    def does(self, habit):
        return self.habit is habit and self.t == 2

    def state(self):
        return [1.0] if self.does(Habit.SHORT_STATE) else np.array([self.t, 0.1])

    def observe(self):
        seen = np.array([self.t + 1, 7])
        other = {"at": self.t, "action_mask": np.int8([1, self.t % 2])}
        return {"scout": seen, "valid": other}

    def reset(self, seed=None, options=None):
        self.t, self.agents = options["t"] if options else 0, list(self.possible_agents)
        return self.observe(), {}

    def step(self, actions):
        self.t += 1
        observations, infos = self.observe(), {"valid": {"t": self.t}, "common": 1.5}
        rewards = {agent: int(action) for agent, action in actions.items()}
        ended = dict.fromkeys(self.agents, self.t >= 4)
        if self.does(Habit.UNUSUAL_TYPES):
            observations["scout"] = range(2, 4)
            rewards["scout"], rewards["valid"] = np.float32([0.5]), [True]
            ended["scout"] = np.int8(0)
            infos["scout"] = {"action_mask": (1, 0.0, True)}
        if self.does(Habit.LEAVES_WITHOUT_A_FLAG):
            self.agents.remove("scout")
        if self.habit is Habit.REPORTS_ITS_DEAD and self.t >= 2:
            ended["scout"] = True
        self.misbehave(observations, rewards, infos)
        self.agents = [agent for agent in self.agents if not ended[agent]]
        return observations, rewards, ended, {}, infos

    def misbehave(self, observations, rewards, infos):
        if self.does(Habit.SHORT_OBSERVATION):
            observations["scout"] = np.array([1])
        if self.does(Habit.FRACTION):
            observations["valid"] = {"at": 0.5, "action_mask": np.int8([1, 1])}
        if self.does(Habit.NO_OBSERVATION):
            del observations["valid"]
        if self.does(Habit.NO_REWARD):
            del rewards["scout"]
        if self.does(Habit.TWO_REWARDS):
            rewards["valid"] = np.float32([1, 2])
        if self.does(Habit.STRANGER):
            rewards["nobody"] = 1
        if self.does(Habit.SHORT_MASK):
            infos["scout"] = {"action_mask": np.ones(2)}
        if self.does(Habit.RAISES):
            raise RuntimeError("a fault")
