"""Memory, start-up time and idle load."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import footprint
from timing import Contender

CARTPOLE = "CartPole-v1"


def _first_command(cache):
    command = [sys.executable, "-m", "manyenv", "run", CARTPOLE, "--num-envs", "4096"]
    variables, start = {**os.environ, "MANYENV_CACHE_DIR": cache}, time.perf_counter()
    subprocess.run(command, env=variables, check=True, capture_output=True)
    return time.perf_counter() - start


def measure(results, arguments):
    def median(runs, key):
        return statistics.median(run[key] for run in runs)

    runs = [footprint.measure("python", 64) for _ in range(3)]
    results.limit("64 Python CartPoles: memory of all processes", median(runs, "mib"), 200, " MiB")
    results.limit("64 Python CartPoles: time to first step", median(runs, "seconds"), 1.5, " s")
    results.limit("64 Python CartPoles: idle load on one core", 100 * median(runs, "idle"), 2, "%")
    with tempfile.TemporaryDirectory() as folder:
        caches = [os.path.join(folder, str(i)) for i in range(3)]
        cold, warm = (
            [footprint.measure("compiled", 4096, MANYENV_CACHE_DIR=cache) for cache in caches]
            for _ in range(2)
        )
        million = footprint.measure("compiled", 10**6, MANYENV_CACHE_DIR=os.path.join(folder, "m"))
        first = [_first_command(os.path.join(folder, f"first{i}")) for i in range(3)]
    results.limit("The README's first command, cold", statistics.median(first), 2.5, " s")
    results.limit("Compiled CartPole: time to first step, cold", median(cold, "seconds"), 2.5, " s")
    results.limit("Compiled CartPole: time to first step, warm", median(warm, "seconds"), 1.5, " s")
    results.limit("1M compiled CartPoles: idle load on one core", 100 * million["idle"], 2, "%")
    results.limit("1M compiled CartPoles: memory, compiler included", million["mib"], 500, " MiB")
    field = {f"{n:,} envs": Contender("manyenv_by_id", CARTPOLE, n) for n in (10**5, 10**6)}
    smaller, larger = results.race("Compiled CartPole, large pools", field).values()
    results.limit("1M compiled CartPoles: cost of a step, against 100k", smaller / larger, 2, "x")
