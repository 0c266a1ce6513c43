"""Other people's envs under `compile=True`: how many compile, their speed, and what it costs.

Run as a script, it prints one measurement of each env that it is given, as lines of JSON.
"""

import functools
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import gymnasium

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "benchmarks"), str(ROOT / "tests")]

from contenders import started  # noqa: E402
from third_party.catalog import CASES, make_env  # noqa: E402
from timing import CORES, Contender, random_actions, speed  # noqa: E402

ROWS = 1024
# A step of 1024 slow envs outlasts a round. Fewer stay in the cache, which favours Python.
SYNC_ROWS = 32
ROUNDS, ROUND_SECONDS = 5, 0.03
DOOR_KEY = "MiniGrid-DoorKey-8x8-v0"
STACKED = "CartPole-v1 under FrameStackObservation"
# Each is made again in a new process, with the cache full.
WARM = ("CartPole-v1", "Taxi-v4", "MinAtar/Breakout-v1", "InvManagement-v0", DOOR_KEY)


def measure(results, arguments):
    names = [*CASES, *arguments.more_envs]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MANYENV_CACHE_DIR"] = cache
        cold = _in_new_process("cold", *names, STACKED)
        warm = {name: _in_new_process("warm", name)[name] for name in WARM}
        memory = _in_new_process("memory", DOOR_KEY)[DOOR_KEY]
        field = {"manyenv": Contender("groups.unchanged.compiled", DOOR_KEY, ROWS)}
        for threads in sorted({1, CORES}):
            field[f"EnvPool ({threads} threads)"] = Contender(
                "groups.unchanged.envpool", DOOR_KEY, ROWS, threads=threads
            )
        work = f"{DOOR_KEY}, {ROWS} envs"
        results.ratio(work, results.race(work, field, rounds=11), "EnvPool", "EnvPool", 1.5)
        del os.environ["MANYENV_CACHE_DIR"]

    for name, run in cold.items():
        if "error" in run:
            results.speeds.append((name, run["error"]))
        else:
            results.record(f"{name} (made in {run['make']:.1f} s)", run["speeds"])
    gains = {name: run["gain"] for name, run in cold.items() if "gain" in run}
    results.at_least(f"{STACKED}, against SyncVectorEnv", gains.pop(STACKED, 0), 100)
    results.count("Envs that compile", len(gains), len(names), 66)
    results.count("Envs that gain 3x", sum(gain >= 3 for gain in gains.values()), len(names), 0)
    results.at_least("Their median, against SyncVectorEnv", statistics.median(gains.values()), 100)
    for family, target in ("MinAtar", 30), ("MiniGrid", 50):
        least = min(gains.get(name, 0) for name in names if name.startswith(family))
        results.at_least(f"The slowest {family} env, against SyncVectorEnv", least, target)
    seconds = [cold[name]["make"] for name in gains]
    results.limit("Cold make, median", statistics.median(seconds), 2, " s")
    results.limit("Cold make, longest", max(seconds), 15, " s")
    for name, run in warm.items():
        extra = run["make"] - run["sync"] if "make" in run else float("inf")
        results.limit(f"Warm make of {name}, beyond SyncVectorEnv's construction", extra, 0.5, " s")
    mib = memory.get("mib", [float("inf")])
    results.limit(f"{DOOR_KEY}, 4096 envs: memory", max(mib), 1024, " MiB")
    results.limit("Its growth over a million steps", mib[-1] - mib[0], 16, " MiB")


def _in_new_process(kind, *names):
    """By name. After an env that crashes its process, another takes up the rest."""
    found = {}
    while left := [name for name in names if name not in found]:
        done = subprocess.run([sys.executable, __file__, kind, *left], stdout=subprocess.PIPE)
        found |= dict(map(json.loads, done.stdout.splitlines()))
        if lost := [name for name in left if name not in found]:
            found[lost[0]] = {"error": f"its process ended with status {done.returncode}"}
    return found


def _factory(name):
    from manyenv.cli.targets import find_env

    if name == STACKED:
        return lambda: gymnasium.wrappers.FrameStackObservation(gymnasium.make("CartPole-v1"), 4)
    factory = functools.partial(make_env, name) if name in CASES else find_env(name).env
    factory().close()  # Its imports are no part of `make`.
    return factory


def compiled(name, n):
    import manyenv

    return started(manyenv.make(_factory(name), n, compile=True))


def envpool(name, n, threads):
    import contenders

    _factory(name)  # For the action space.
    return contenders.envpool(name, n, threads)


def _timed(build):
    began = time.perf_counter()
    return build(), time.perf_counter() - began


def _stepping(envs):
    return random_actions(started(envs)[0], None, envs.num_envs)


def cold(name):
    import manyenv

    factory = _factory(name)
    ours, seconds = _timed(lambda: manyenv.make(factory, ROWS, compile=True))
    with ours:
        field = {"manyenv": ours, "SyncVectorEnv": _sync(factory, SYNC_ROWS)}
        advances = {label: _stepping(envs) for label, envs in field.items()}
        rounds = {label: [] for label in field}
        for _, label in itertools.product(range(ROUNDS + 1), field):
            rounds[label].append(speed(advances[label], field[label].num_envs, ROUND_SECONDS))
    speeds = {label: statistics.median(each[1:]) for label, each in rounds.items()}
    return {"make": seconds, "speeds": speeds, "gain": speeds["manyenv"] / speeds["SyncVectorEnv"]}


def warm(name):
    import manyenv

    factory = _factory(name)
    ours, seconds = _timed(lambda: manyenv.make(factory, ROWS, compile=True))
    ours.close()
    return {"make": seconds, "sync": _timed(lambda: _sync(factory, ROWS))[1]}


def memory(name, rows=4096):
    """After the first episodes, whose heaps are still growing, and a million steps later."""
    import psutil

    import manyenv

    with manyenv.make(_factory(name), rows, compile=True) as envs:
        advance, mib = _stepping(envs), []
        for steps in (700, 10**6 // rows + 1):
            for _ in range(steps):
                advance()
            mib.append(psutil.Process().memory_info().rss / 2**20)
    return {"mib": mib}


def _sync(factory, n):
    if not factory().has_wrapper_attr("reward_space"):
        return gymnasium.vector.SyncVectorEnv([factory] * n)
    # Its subclass for vector rewards.
    from mo_gymnasium.wrappers.vector import MOSyncVectorEnv

    return MOSyncVectorEnv([factory] * n)


def main(kind, *names):
    # The pipe is for results alone.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    warnings.simplefilter("ignore")
    for name in names:
        try:
            found = {"cold": cold, "warm": warm, "memory": memory}[kind](name)
        except Exception as error:
            found = {"error": f"{type(error).__name__}: {error}".splitlines()[0][:100]}
        print(json.dumps([name, found]), file=replies, flush=True)


if __name__ == "__main__":
    # Its folder has modules named `jax` and `torchrl`, which would hide the libraries.
    sys.path.remove(str(Path(__file__).parent))
    main(*sys.argv[1:])
