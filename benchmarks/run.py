"""Measures manyenv beside its peers, and prints Markdown tables. See docs/performance.md."""

import argparse
import importlib.metadata
import os
import platform
import statistics
import tempfile

import footprint
from timing import Contender, race

CARTPOLE = "CartPole-v1"
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
GYMNASIUM = ("SyncVectorEnv", "AsyncVectorEnv")


class Results:
    def __init__(self, rounds, seconds):
        self._timing = rounds, seconds
        self.speeds = []
        self.targets = []

    def race(self, work, field):
        speeds = race(field, *self._timing)
        self.speeds.append((work, "; ".join(f"{k} {_short(v)}" for k, v in speeds.items())))
        return speeds

    def ratio(self, work, speeds, peer, prefixes, target):
        """Ours against the fastest contender whose name starts with one of `prefixes`."""
        ratio = speeds["manyenv"] / max(v for k, v in speeds.items() if k.startswith(prefixes))
        wanted, verdict = (f"≥ {target}x", _met(ratio >= target)) if target else ("", "")
        self.targets.append((f"{work}, against {peer}", wanted, f"{ratio:.2f}x", verdict))

    def limit(self, work, value, target, unit):
        self.targets.append(
            (work, f"≤ {target}{unit}", f"{value:.3g}{unit}", _met(value <= target))
        )


def compiled(results, arguments):
    for n, target in (4096, 50), (64, 12):
        work = f"Compiled CartPole, {n} envs"
        field = {
            "manyenv": Contender("manyenv_by_id", CARTPOLE, n),
            "Gymnasium NumPy": Contender("gymnasium_numpy", CARTPOLE, n),
        }
        for threads in sorted({1, CORES}):
            field[f"EnvPool ({threads} threads)"] = Contender(
                "envpool", CARTPOLE, n, threads=threads
            )
        speeds = results.race(work, field)
        results.ratio(work, speeds, "EnvPool", "EnvPool", target)
        results.ratio(work, speeds, "Gymnasium's NumPy CartPole", "Gymnasium", 3 * (n == 4096))


def _python_field(env_id, n, **settings):
    return {
        "manyenv": Contender("manyenv_by_factory", env_id, n, **settings),
        "SyncVectorEnv": Contender("gymnasium_sync", env_id, n, **settings),
        "AsyncVectorEnv": Contender("gymnasium_async", env_id, n, **settings),
    }


def python(results, arguments):
    for env_id, n in (CARTPOLE, 64), ("Acrobot-v1", 64), ("LunarLander-v3", 32):
        work = f"Python {env_id.partition('-')[0]}, {n} envs"
        field = _python_field(env_id, n)
        field["ceiling"] = Contender("plain_loop", env_id, n // CORES, copies=CORES)
        with_puffer = arguments.puffer_python and n == 64
        for workers in sorted({0, 1, CORES, 2 * CORES}) if with_puffer else ():
            settings = {"python": arguments.puffer_python, "workers": workers}
            field[f"PufferLib ({workers} workers)"] = Contender("pufferlib", env_id, n, **settings)
        speeds = results.race(work, field)
        results.ratio(work, speeds, "Gymnasium", GYMNASIUM, 1.6)
        if with_puffer:
            results.ratio(work, speeds, "PufferLib", "PufferLib", 1.3)
        results.ratio(work, speeds, "the ceiling", "ceiling", None)


def small(results, arguments):
    for work, field in (
        ("Python CartPole, 8 envs", _python_field(CARTPOLE, 8)),
        ("Python CartPole, 64 envs, torch policy", _python_field(CARTPOLE, 64, policy=True)),
    ):
        results.ratio(work, results.race(work, field), "Gymnasium", GYMNASIUM, 0.95)


def size(results, arguments):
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
    results.limit("Compiled CartPole: time to first step, cold", median(cold, "seconds"), 8, " s")
    results.limit("Compiled CartPole: time to first step, warm", median(warm, "seconds"), 1.5, " s")
    results.limit("1M compiled CartPoles: idle load on one core", 100 * million["idle"], 2, "%")
    results.limit("1M compiled CartPoles: memory, compiler included", million["mib"], 500, " MiB")
    field = {f"{n:,} envs": Contender("manyenv_by_id", CARTPOLE, n) for n in (10**5, 10**6)}
    smaller, larger = results.race("Compiled CartPole, large pools", field).values()
    results.limit("1M compiled CartPoles: cost of a step, against 100k", smaller / larger, 2, "x")


def _short(speed):
    return f"{speed / 1e6:.3g}M" if speed >= 999_500 else f"{speed / 1e3:.3g}k"


def _met(met):
    return "yes" if met else "NO"


def _print_table(header, rows):
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


def main():
    groups = {group.__name__: group for group in (compiled, python, small, size)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(groups), default=list(groups))
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--seconds", type=float, default=0.1, help="the length of a round")
    parser.add_argument("--puffer-python", help="an interpreter that has pufferlib-core")
    arguments = parser.parse_args()
    results = Results(arguments.rounds, arguments.seconds)
    for name in arguments.only:
        groups[name](results, arguments)
    packages = ("numpy", "numba", "gymnasium", "envpool")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    print(f"{CORES} cores, {platform.machine()}, Python {platform.python_version()}, {versions}")
    _print_table(("Work", "Target", "Measured", "Met"), results.targets)
    _print_table(("Work", "Env steps a second"), results.speeds)
    if "python" in arguments.only and not arguments.puffer_python:
        print("\nPufferLib was not measured: pass --puffer-python.")


if __name__ == "__main__":
    main()
