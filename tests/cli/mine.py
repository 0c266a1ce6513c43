"""A user's envs and policies, sound and not."""

import multiprocessing
import os
import signal
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

import manyenv

gymnasium.register("Short-v0", "gymnasium.envs.classic_control:AcrobotEnv", max_episode_steps=5)


class Walk(gymnasium.Env):
    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, habit=None, note=None):
        self.habit, self.note = habit, note

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        observation = np.zeros(1, np.float64 if self.habit == "widens" else np.float32)
        if self.habit == "raises":
            self.stumble()
        if self.habit == "prints":
            print("step")
            os.write(1, b"step\n")
        if self.habit == "crashes":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.habit == "segfaults":
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.habit == "hangs":
            time.sleep(1000)
        if self.habit == "hangs_in_async" and multiprocessing.parent_process():
            Path(self.note).touch()
            time.sleep(1000)
        info = {"time": time.time()} if self.habit == "times" else {}
        if self.habit == "gambles":
            observation[0] = np.random.rand()
        return observation + 2 * (self.habit == "escapes"), 0.0, False, False, info

    def stumble(self):
        return np.stack([np.zeros(2), np.zeros(3)])


class Uncompilable(manyenv.CompiledEnv):
    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def start(self):
        pass

    def advance(self, action):
        if action == 7:
            open("log")  # noqa: SIM115
        return 0.0, False

    def observe(self):
        return 0


def _holding(lock):
    def build(habit=None):
        with lock:
            return Walk(habit)

    return build


unpicklable = _holding(threading.Lock())
several = [Walk] * 3
number = 3


def pendulum(limit=10):
    return gymnasium.make("Pendulum-v1", max_episode_steps=limit)


def balance(observations):
    return observations @ [0.1, 0.5, 10.0, 2.0] > 0


def broken(observations):
    return 1 / 0


def too_few(observations):
    return [0]


class Picky(gymnasium.Env):
    """It allows one action at a time, says which in the way that `where` names, and pays 1."""

    action_space = spaces.MultiDiscrete([3, 2], start=[1, 0])
    masks = spaces.Tuple([spaces.MultiBinary(3), spaces.MultiBinary(2)])

    def __init__(self, where):
        self.where = where
        key = "action_mask" if where == "observation" else "other"
        self.observation_space = spaces.Dict({key: self.masks})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show()

    def step(self, action):
        if list(action) != self.allowed:
            raise ValueError("that move is illegal")
        self.steps += 1
        observation, info = self.show()
        return observation, 1.0, self.steps == 4, False, info

    def show(self):
        first, second = self.np_random.integers([3, 2]).tolist()
        self.allowed = [first + 1, second]
        self.mask = np.eye(3, dtype=np.int8)[first], np.eye(2, dtype=np.int8)[second]
        info = {"action_mask": self.mask} if self.where == "info" else {}
        return dict.fromkeys(self.observation_space, self.mask), info


class PickyWithMethod(Picky):
    def action_masks(self):
        return np.concatenate(self.mask)
