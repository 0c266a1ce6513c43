"""Times contenders in many short interleaved rounds, each in a process of its own.

A contender is stopped between its rounds, so that one whose workers spin costs the next nothing.
Run as a script, this file is that process.
"""

import contextlib
import functools
import importlib
import itertools
import json
import os
import signal
import statistics
import subprocess
import sys
import time

import gymnasium
import numpy as np

WARM_UP_SECONDS = 0.03
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


class Contender:
    def __init__(
        self, builder, env_id, n, *, python=sys.executable, copies=1, pace=None, **settings
    ):
        """`builder` is a function in `contenders`, or `module.function`.

        `copies` processes run at once, and their speeds are added. With `pace=min`, each counts
        as no faster than the slowest.
        """
        self._command = [python, __file__, json.dumps([builder, env_id, n, settings])]
        self._copies = copies
        self._pace = pace or statistics.fmean
        self._processes = []

    def __enter__(self):
        for _ in range(self._copies):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self._processes.append(subprocess.Popen(self._command, process_group=0, **pipes))
        self.round(0.3)
        return self

    def round(self, seconds):
        self._signal(signal.SIGCONT)
        for process in self._processes:
            print(seconds, file=process.stdin, flush=True)
        speed = self._copies * self._pace([float(p.stdout.readline()) for p in self._processes])
        self._signal(signal.SIGSTOP)
        return speed

    def __exit__(self, *exception):
        self._signal(signal.SIGCONT)
        for process in self._processes:
            process.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
        self._signal(signal.SIGKILL)

    def _signal(self, number):
        for process in self._processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)


class Timed:
    """Adds up the seconds that envs spend in the methods of these names."""

    def __init__(self, envs, *names):
        self._envs = envs
        self.seconds = 0.0
        for name in names:
            setattr(self, name, functools.partial(self._call, getattr(envs, name)))

    def __getattr__(self, name):
        return getattr(self._envs, name)

    def _call(self, method, *args, **kwargs):
        started = time.perf_counter()
        results = method(*args, **kwargs)
        self.seconds += time.perf_counter() - started
        return results


def race(field, rounds, seconds):
    """Each contender's median speed, in env steps a second."""
    speeds = {name: [] for name in field}
    with contextlib.ExitStack() as stack:
        for contender in field.values():
            stack.enter_context(contender)
        for _ in range(rounds):
            for name, contender in field.items():
                speeds[name].append(contender.round(seconds))
    return {name: statistics.median(values) for name, values in speeds.items()}


def random_actions(step, env_id, n):
    # Where Gymnasium does not know the env, the space comes with `step` or with its vector env.
    space = getattr(getattr(step, "__self__", None), "single_action_space", None)
    space = getattr(step, "action_space", space) or gymnasium.make(env_id).action_space
    space = gymnasium.vector.utils.batch_space(space, n)
    space.seed(0)
    batches = itertools.cycle([space.sample() for _ in range(61)])
    return lambda: step(next(batches))


def torch_policy(step, env_id, n):
    import torch
    from torch import nn

    env = gymnasium.make(env_id)
    (inputs,), outputs = env.observation_space.shape, int(env.action_space.n)
    layers = [nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh()]
    network = nn.Sequential(*layers, nn.Linear(64, outputs))
    observations = np.zeros((n, inputs), np.float32)

    def advance():
        nonlocal observations
        with torch.no_grad():
            logits = network(torch.from_numpy(observations))
            actions = torch.distributions.Categorical(logits=logits).sample()
        observations = step(actions.numpy())[0]

    return advance


def speed(advance, n, seconds):
    calls, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        advance()
        calls += 1
    return calls * n / elapsed


def serve(builder, env_id, n, settings):
    # The pipe is for speeds alone: what a peer prints goes to stderr.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    drive = torch_policy if settings.pop("policy", False) else random_actions
    module, _, name = builder.rpartition(".")
    step, close = getattr(importlib.import_module(module or "contenders"), name)(
        env_id, n, **settings
    )
    # A `step` that makes several `steps` a call brings its own actions.
    advance = step if hasattr(step, "steps") else drive(step, env_id, n)
    n *= getattr(step, "steps", 1)
    for line in sys.stdin:
        speed(advance, n, WARM_UP_SECONDS)
        print(speed(advance, n, float(line)), file=replies, flush=True)
    close()


if __name__ == "__main__":
    serve(*json.loads(sys.argv[1]))
