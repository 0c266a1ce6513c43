"""How long examples/torch_ppo.py takes to reach a return of 475, with only its `make` line changed.

The clock runs from the first reset to the last update. Imports and building the envs are left out.
"""

import argparse
import runpy
import statistics
import time
import warnings
from pathlib import Path

import gymnasium
import torch
from timing import CORES, Timed

import manyenv

CARTPOLE = "CartPole-v1"
EXAMPLE = runpy.run_path(Path(__file__).parents[1] / "examples/torch_ppo.py")
NUM_ENVS = EXAMPLE["NUM_ENVS"]


def envpool(threads):
    def make(seed):
        import envpool

        # It takes its seed when it is made, and warns that the one in `reset` is ignored.
        warnings.filterwarnings("ignore", message=".*(precision lowered|seed)")
        return envpool.make_gymnasium(CARTPOLE, num_envs=NUM_ENVS, num_threads=threads, seed=seed)

    return make


MAKERS = {
    "manyenv": lambda seed: manyenv.make(CARTPOLE, NUM_ENVS),
    "SyncVectorEnv": lambda seed: gymnasium.make_vec(CARTPOLE, NUM_ENVS, "sync"),
    **{f"EnvPool (num_threads={threads})": envpool(threads) for threads in sorted({1, CORES})},
}


def solve(make, seed):
    envs = Timed(make(seed * NUM_ENVS), "step")
    started = time.perf_counter()
    steps, mean_return = EXAMPLE["train"](envs, seed)
    seconds = time.perf_counter() - started
    envs.close()
    return seconds, envs.seconds, steps, mean_return >= EXAMPLE["GOAL"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    torch.set_num_threads(1)
    # Torch imports much on an optimizer's first use, which the first contender must not pay for.
    solve(MAKERS["manyenv"], 0)
    runs = {name: [] for name in MAKERS}
    for seed in seeds:
        for name, make in MAKERS.items():
            runs[name].append(solve(make, seed))
    print(f"{CORES} cores, {NUM_ENVS} envs, one torch thread; medians, and the range over seeds\n")
    print("| Envs | Solved | Seconds to 475 | Env steps | The env's share of the time |")
    print("| --- | --- | --- | --- | --- |")
    for name, results in runs.items():
        seconds, in_env, steps, solved = zip(*results, strict=True)
        cells = (
            name,
            f"{sum(solved)} of {len(seeds)}",
            f"{statistics.median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})",
            f"{statistics.median(steps) / 1e3:.0f}k",
            f"{sum(in_env) / sum(seconds):.0%}",
        )
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
