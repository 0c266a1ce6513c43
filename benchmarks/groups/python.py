"""Unchanged Python envs, on an idle machine and beside other programs."""

import contextlib
import os
import subprocess
import sys

import gymnasium
import numpy as np
from contenders import started
from timing import CORES, Contender

CARTPOLE = "CartPole-v1"
GYMNASIUM = ("SyncVectorEnv", "AsyncVectorEnv")
# It ends by itself if this process is killed.
SPIN = "import os\nwhile os.getppid() == {}: sum(range(10**5))"


@contextlib.contextmanager
def _busy(cores):
    with contextlib.ExitStack() as stack:
        for _ in range(cores):
            command = [sys.executable, "-c", SPIN.format(os.getpid())]
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        yield


def _python_field(env_id, n, **settings):
    return {
        "manyenv": Contender("manyenv_by_factory", env_id, n, **settings),
        "SyncVectorEnv": Contender("gymnasium_sync", env_id, n, **settings),
        "AsyncVectorEnv": Contender("gymnasium_async", env_id, n, **settings),
    }


def measure(results, arguments):
    _measure_idle(results, arguments)
    _measure_frames(results)
    for load, cores, targets in (
        ("half the cores busy", CORES // 2, {CARTPOLE: 0.85, "Acrobot-v1": 0.95}),
        ("all cores busy", CORES, {CARTPOLE: 0.95, "Acrobot-v1": 1.2}),
    ):
        for env_id, target in targets.items():
            work = f"Python {env_id.partition('-')[0]}, 64 envs, {load}"
            with _busy(cores):
                speeds = results.race(work, _python_field(env_id, 64))
            results.ratio(work, speeds, "Gymnasium", GYMNASIUM, target)
    work = "Python CartPole, two jobs at once, each with 64 envs and a torch policy"
    speeds = results.race(work, _python_field(CARTPOLE, 64, policy=True, copies=2))
    results.ratio(work, speeds, "Gymnasium", GYMNASIUM, None)


def _measure_idle(results, arguments):
    for env_id, n in (CARTPOLE, 64), ("Acrobot-v1", 64), ("LunarLander-v3", 32):
        work = f"Python {env_id.partition('-')[0]}, {n} envs"
        field = _python_field(env_id, n)
        field["ceiling"] = Contender("plain_loop", env_id, n // CORES, copies=CORES)
        field["slowest core's pace"] = Contender(
            "plain_loop", env_id, n // CORES, copies=CORES, pace=min
        )
        with_puffer = arguments.puffer_python and n == 64
        for workers in sorted({0, 1, CORES, 2 * CORES}) if with_puffer else ():
            settings = {"python": arguments.puffer_python, "workers": workers}
            field[f"PufferLib ({workers} workers)"] = Contender("pufferlib", env_id, n, **settings)
        speeds = results.race(work, field)
        results.ratio(work, speeds, "Gymnasium", GYMNASIUM, 1.7)
        if with_puffer:
            results.ratio(work, speeds, "PufferLib", "PufferLib", 1.3)
        results.ratio(work, speeds, "the ceiling", "ceiling", None)
        results.ratio(work, speeds, "the slowest core's pace", "slowest", 0.9)
    for work, field, target in (
        ("Python CartPole, 8 envs", _python_field(CARTPOLE, 8), 1.0),
        ("Python CartPole, 64 envs, torch policy", _python_field(CARTPOLE, 64, policy=True), 1.1),
    ):
        results.ratio(work, results.race(work, field), "Gymnasium", GYMNASIUM, target)


def _measure_frames(results):
    work = "Python envs with 480x640 camera frames, 8 envs"
    field = {
        f"in the {place}": Contender("groups.python.cameras", place, 8)
        for place in ("observation", "info")
    }
    speeds = results.race(work, field)
    cost = speeds["in the observation"] / speeds["in the info"]
    results.limit(f"{work}: a step with them in the info, against in the observation", cost, 2, "x")


class Camera(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, place):
        frame, frames = (
            np.ones((480, 640, 3), np.uint8),
            gymnasium.spaces.Box(0, 255, (480, 640, 3), np.uint8),
        )
        self.observation_space = self.action_space if place == "info" else frames
        self.observation, self.info = (0, {"rgb": frame}) if place == "info" else (frame, {})

    def reset(self, *, seed=None, options=None):
        return self.observation, self.info

    def step(self, action):
        return self.observation, 0.0, False, False, self.info


def cameras(place, n):
    import manyenv

    return started(manyenv.make(Camera, n, env_kwargs={"place": place}))
