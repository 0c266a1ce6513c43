"""How long examples/spread_ppo.py takes to reach its goal, with the env compiled and in Python.

The clock runs from the first reset to the last episode. Building the envs is timed apart, and with
compile=True that is far shorter once the machine code is in the cache.
"""

import argparse
import runpy
import statistics
import time
from pathlib import Path

import torch
from timing import CORES, Timed

EXAMPLE = runpy.run_path(Path(__file__).parents[1] / "examples/spread_ppo.py")


def solve(agents, seed):
    timed, started = Timed(agents, "step", "reset"), time.perf_counter()
    steps, mean_return = EXAMPLE["train"](timed, seed)
    return time.perf_counter() - started, timed.seconds, steps, mean_return >= EXAMPLE["GOAL"]


def measure(compile, seeds):
    started = time.perf_counter()
    with EXAMPLE["make_agents"](compile) as agents:
        building = time.perf_counter() - started
        if compile:
            # Torch imports much on an optimizer's first use, which no run must pay for.
            solve(agents, 0)
        seconds, in_env, steps, solved = zip(*(solve(agents, s) for s in seeds), strict=True)
    return (
        "compile=True" if compile else "Python",
        f"{sum(solved)} of {len(seeds)}",
        f"{statistics.median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})",
        f"{statistics.median(steps) / 1e3:.0f}k",
        f"{sum(in_env) / sum(seconds):.0%}",
        f"{building:.1f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    torch.set_num_threads(1)
    count, goal = EXAMPLE["NUM_ENVS"], EXAMPLE["GOAL"]
    print(f"{CORES} cores, {count} envs, one torch thread; medians, and the range over seeds\n")
    print(f"| Envs | Solved | Seconds to {goal} | Env steps | The env's share | Seconds to build |")
    print("| --- | --- | --- | --- | --- | --- |")
    for compile in (True, False):
        print(f"| {' | '.join(measure(compile, seeds))} |", flush=True)


if __name__ == "__main__":
    main()
