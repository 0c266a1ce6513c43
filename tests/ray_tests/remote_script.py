"""A user's script: its envs exist only in `__main__`. It prints what its remote runners did."""

import json
import os
import sys

import gymnasium
import numpy as np
import psutil
import ray
from gymnasium import spaces
from ray.rllib.algorithms.ppo import PPOConfig

import manyenv

SPACE = spaces.Box(0, 1000, (2,), np.float32)


class Walk(gymnasium.Env):
    """Observes a draw made at the reset, and the steps since. The reward is the action."""

    observation_space, action_space = SPACE, spaces.Discrete(2)

    def __init__(self, length=9):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.draw, self.steps = self.np_random.random(), 0
        return np.float32([self.draw, 0]), {}

    def step(self, action):
        self.steps += 1
        return np.float32([self.draw, self.steps]), action, self.steps == self.length, False, {}

    def pid(self):
        return os.getpid()


class CompiledWalk(manyenv.CompiledEnv):
    observation_space, action_space = SPACE, spaces.Discrete(2)
    length: int = 9
    draw: float
    steps: int

    def start(self):
        self.draw, self.steps = self.np_random.random(), 0

    def advance(self, action):
        self.steps += 1
        return float(action), self.steps == self.length

    def observe(self):
        return self.draw, self.steps


class Walks(manyenv.BatchedEnv):
    observation_space, action_space = SPACE, spaces.Discrete(2)

    def __init__(self, num_envs, length=9):
        self.length, self.state = length, np.zeros((num_envs, 2), np.float32)

    def reset(self, mask, seeds):
        for row in np.flatnonzero(mask):
            self.state[row] = np.random.default_rng(seeds[row]).random(), 0
        return self.state

    def step(self, actions):
        self.state[:, 1] += 1
        ended = self.state[:, 1] == self.length
        return self.state, actions, ended, np.zeros_like(ended), {}


def sample(runner, name):
    runner.config.env = name
    runner.make_env()
    episodes = runner.sample(num_episodes=runner.num_envs)
    return {
        "pool": repr(runner.env.unwrapped),
        "observations": [np.asarray(e.get_observations()).tolist() for e in episodes],
        "rewards": [np.asarray(e.get_rewards()).tolist() for e in episodes],
        "actions": [np.asarray(e.get_actions()).tolist() for e in episodes],
    }


def on_each(function):
    groups = algorithm.env_runner_group, algorithm.eval_env_runner_group
    return [
        r for group in groups for r in group.foreach_env_runner(function, local_env_runner=False)
    ]


gymnasium.register("Walk-v0", "__main__:Walk")
manyenv.register_rllib("batched", Walks, autoreset_mode="SameStep", copy=False)
manyenv.register_rllib("compiled", CompiledWalk, autoreset_mode="Disabled")
manyenv.register_rllib("id", "Walk-v0", backend="inline")
manyenv.register_rllib("factory", lambda **kwargs: gymnasium.make("Walk-v0", **kwargs))

ray.init(address=sys.argv[1])
algorithm = (
    PPOConfig()
    .environment("batched", env_config={"length": 3})
    .env_runners(
        gym_env_vectorize_mode="vector_entry_point", num_env_runners=1, num_envs_per_env_runner=4
    )
    .evaluation(evaluation_num_env_runners=1, evaluation_interval=1, evaluation_duration=4)
    .training(train_batch_size_per_learner=64, minibatch_size=32, num_epochs=1)
    .rl_module(model_config={"fcnet_hiddens": [8]})
    .debugging(seed=5)
    .build_algo()
)
result = algorithm.train()
report = {
    "lengths": [float(r["env_runners"]["episode_len_mean"]) for r in (result, result["evaluation"])]
}
for name in "batched", "compiled", "id", "factory":
    report[name] = on_each(lambda runner, name=name: sample(runner, name))

pids = on_each(lambda runner: (os.getpid(), runner.env.unwrapped.call("pid")[0]))
runners, workers = ([psutil.Process(pid) for pid in each] for each in zip(*pids, strict=True))
report["parents"] = [
    worker.parent() == runner for worker, runner in zip(workers, runners, strict=True)
]
# One runner dies with no chance to close its pool.
ray.kill(algorithm.env_runner_group._worker_manager.actors()[1])
algorithm.stop()
report["workers"] = [worker.pid for worker in workers]
print(json.dumps(report))
