"""Wall time to a trained policy, for one PPO script in which only the `make` line changes.

Each run is a new process with an empty cache. Its clock includes building and compiling the envs,
and leaves out the imports.
"""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import envpool
import gymnasium
import numpy as np
import torch
from timing import CORES, Timed

import manyenv

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from third_party.catalog import make_env  # noqa: E402

EXAMPLE = runpy.run_path(ROOT / "examples/torch_ppo.py")
NUM_ENVS = EXAMPLE["NUM_ENVS"]
# The mean return of the last 100 episodes that counts as trained.
GOALS = {"MinAtar/Breakout-v1": 5.0, "MiniGrid-Empty-5x5-v0": 0.9}


def factory(name):
    if name.startswith("MiniGrid"):
        from minigrid.wrappers import ImgObsWrapper

        return lambda: ImgObsWrapper(gymnasium.make(name))
    return lambda: make_env(name)


def make_envpool(name, seed):
    return envpool.make_gymnasium(name, num_envs=NUM_ENVS, num_threads=CORES, seed=seed)


MAKERS = {
    "compile=True": lambda name, _: manyenv.make(factory(name), NUM_ENVS, compile=True),
    "SyncVectorEnv": lambda name, _: gymnasium.vector.SyncVectorEnv([factory(name)] * NUM_ENVS),
    "EnvPool": make_envpool,
}


class AsVectors:
    """The script's network takes each image as one vector of floats between 0 and about 1."""

    def __init__(self, envs):
        self._envs, self.num_envs = envs, NUM_ENVS
        space = envs.single_observation_space
        self._key = "image" if isinstance(space, gymnasium.spaces.Dict) else None
        image = space[self._key] if self._key else space
        self._scale = np.float32(1 if image.dtype == bool else 0.1)
        self.single_observation_space = gymnasium.spaces.Box(0, 1, (int(np.prod(image.shape)),))
        self.single_action_space = envs.single_action_space

    def reset(self, seed):
        return self._flatten(*self._envs.reset(seed=seed))

    def step(self, actions):
        return self._flatten(*self._envs.step(actions))

    def _flatten(self, observations, *rest):
        images = observations[self._key] if self._key else observations
        return images.reshape(NUM_ENVS, -1) * self._scale, *rest


def train(name, maker, seed):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    # Both import much at their first use.
    factory(name)().close()
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()
    started = time.perf_counter()
    envs = Timed(MAKERS[maker](name, seed * NUM_ENVS), "step")
    made = time.perf_counter() - started
    steps, mean_return = EXAMPLE["train"](AsVectors(envs), seed, GOALS[name])
    return (
        time.perf_counter() - started,
        made,
        envs.seconds,
        steps,
        bool(mean_return >= GOALS[name]),
    )


def in_new_process(*run):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, "--one", json.dumps(run)]
        variables = os.environ | {"MANYENV_CACHE_DIR": cache}
        return json.loads(subprocess.check_output(command, env=variables).splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--one", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        return print(json.dumps(train(*arguments.one)))
    print(f"{CORES} cores, {NUM_ENVS} envs, one torch thread; medians over the seeds\n")
    print("| Env and return | Envs | Reached | Seconds | In `make` | In `step` | Env steps |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name, goal in GOALS.items():
        runs = {maker: [] for maker in MAKERS if maker != "EnvPool" or "MiniGrid" in name}
        for seed in range(arguments.seeds):
            for maker, results in runs.items():
                results.append(in_new_process(name, maker, seed))
        for maker, results in runs.items():
            *seconds, steps, reached = zip(*results, strict=True)
            cells = (
                f"{name}, {goal:g}",
                maker,
                f"{sum(reached)} of {len(reached)}",
                *(f"{statistics.median(each):.1f}" for each in seconds),
                f"{statistics.median(steps) / 1e3:.0f}k",
            )
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
