"""The Ray backend, on a local Ray in a network of its own.

Ray's processes cannot be stopped between rounds, so the contenders share one process, which this
file is when run as a script.
"""

import contextlib
import functools
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
from gymnasium import spaces

WORKERS = (1, 2, 4, 8, 16)


def measure(results, arguments):
    isolated = Path(__file__).parents[2] / "tests/ray_tests/isolated.py"
    command = [sys.executable, isolated, sys.executable, "-P", __file__, str(arguments.rounds)]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout
    busy, rollouts, waiting, driver = json.loads(output.splitlines()[-1])
    work = "Ray: Python envs of 1 ms a step, 64 envs"
    results.ratio(work, results.record(work, busy), "processes", "processes", 0.85)
    work = "Ray: collect on the workers, CartPole, 4096 envs"
    results.ratio(work, results.record(work, rollouts), "the local pool", "local", 0.5)
    results.record("Ray: envs that wait 20 ms a step, 64 envs", waiting)
    least = min(waiting[f"{k} workers"] / (k * waiting["1 workers"]) for k in WORKERS)
    results.at_least("Ray: envs that wait, at worst of 2 to 16 workers, to linear", least, 0.8)
    results.targets.append(("Ray: the driver's CPU time for each worker and step", "", driver, ""))


class Slow(gymnasium.Env):
    observation_space = spaces.Box(0, 1, (8,))
    action_space = spaces.Discrete(2)

    def __init__(self, turns=0, seconds=0):
        self._turns, self._seconds = turns, seconds
        self._observation = self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        return self._observation, {}

    def step(self, action):
        sum(range(self._turns))
        if self._seconds:
            time.sleep(self._seconds)
        return self._observation, 1.0, False, False, {}


def race(field, rounds):
    """Each of `field` is (work, the env steps that it makes). Returns their median speeds."""
    speeds = {name: [] for name in field}
    for _ in range(rounds + 1):
        for name, (work, steps) in field.items():
            started = time.perf_counter()
            work()
            speeds[name].append(steps / (time.perf_counter() - started))
    return {name: statistics.median(values[1:]) for name, values in speeds.items()}


def stepping(envs, times):
    envs.reset(seed=0)
    actions = [envs.action_space.sample() for _ in range(times)]
    return lambda: [envs.step(batch) for batch in actions], times * envs.num_envs


def main(rounds):
    import ray

    import manyenv

    def collecting(envs, **settings):
        envs.reset(seed=0)
        work = functools.partial(manyenv.collect, envs, lambda obs: obs[:, 2] > 0, 128, **settings)
        return work, 128 * envs.num_envs

    @contextlib.contextmanager
    def pools():
        with contextlib.ExitStack() as stack:
            yield lambda *args, **kwargs: stack.enter_context(manyenv.make(*args, **kwargs))

    turns = int(race({"sum": (lambda: sum(range(10**5)), 10**5)}, 21)["sum"] / 1000)
    ray.init(address="local", include_dashboard=False)
    with pools() as make:
        field = {
            name: stepping(make(Slow, 64, backend=backend, env_kwargs={"turns": turns}), 3)
            for name, backend in (("manyenv", "ray"), ("processes", "processes"))
        }
        busy = race(field, rounds)
    with pools() as make:
        remote = make(
            "CartPole-v1", 4096, backend="ray", num_workers=2, backend_options={"num_cpus": 0}
        )
        field = {"manyenv": collecting(remote, on_workers=True)}
        rollouts = race(field | {"local": collecting(make("CartPole-v1", 4096))}, rounds)
    waiting = {}
    for k in WORKERS:
        settings = {"env_kwargs": {"seconds": 0.02}, "backend_options": {"num_cpus": 0}}
        with manyenv.make(Slow, 64, backend="ray", num_workers=k, **settings) as envs:
            work, began = stepping(envs, 1), time.process_time()
            waiting |= race({f"{k} workers": work}, 2 + 2 * k)
            driver = (time.process_time() - began) / (3 + 2 * k) / k
    print(json.dumps([busy, rollouts, waiting, f"{1000 * driver:.2f} ms"]))


if __name__ == "__main__":
    main(int(sys.argv[1]))
