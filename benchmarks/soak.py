"""Steps pools through random kills, hangs and exceptions, and checks every transition.

Each episode shows its seed, and is replayed from that on an env that never fails. Meanwhile
signal handlers, forked children and second threads make calls of their own on the same pools.
"""

import argparse
import collections
import contextlib
import ctypes
import itertools
import logging
import os
import random
import signal
import sys
import threading
import time

import gymnasium
import numpy as np
import psutil
from gymnasium import spaces

import manyenv

NUM_ENVS, TIMEOUT = 8, 0.5
LONGEST_CALL_SECONDS = 30
FAULTS = {
    "raise": lambda: 1 / 0,
    "exit": lambda: os._exit(3),
    "segfault": lambda: ctypes.string_at(0),
    "hang": lambda: time.sleep(1e6),
}
SIGNALS = {"kill": signal.SIGKILL, "stop": signal.SIGSTOP}
INTRUDERS = ("handler", "fork", "thread")


class Walk(gymnasium.Env):
    """A random walk that depends on every action. `armed` is (fault, method, calls until then)."""

    observation_space = spaces.Dict(
        {"episode": spaces.Discrete(2**62), "x": spaces.Box(-1e9, 1e9), "note": spaces.Text(20)}
    )
    action_space = spaces.Discrete(3)
    armed = trainer = None

    def arm(self, *fault):
        self.armed = fault

    def signal_at_next_step(self, trainer):
        self.trainer = trainer

    def pid(self):
        return os.getpid()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._fail_if_due("reset")
        return self.begin(int(self.np_random.integers(2**62))), {}

    def begin(self, episode):
        self.episode, self.rng, self.x, self.steps = episode, random.Random(episode), 0.0, 0
        return self._observe()

    def step(self, action):
        self.x += self.rng.gauss() + int(action) - 1
        if self.trainer:
            os.kill(vars(self).pop("trainer"), signal.SIGUSR1)
        self._fail_if_due("step")
        self.steps += 1
        return self._observe(), self.x, abs(self.x) > 6, self.steps == 40, {"steps": self.steps}

    def _observe(self):
        return {"episode": self.episode, "x": np.float32([self.x]), "note": f"step{self.steps}"}

    def _fail_if_due(self, method):
        if self.armed and self.armed[1] == method:
            fault, _, calls = self.armed
            self.armed = fault, method, calls - 1
            if not calls:
                FAULTS[fault]()


class QuietWalk(Walk):
    """With no text and few infos, most of its steps come back through shared memory alone."""

    observation_space = spaces.Dict({key: Walk.observation_space[key] for key in ("episode", "x")})

    def step(self, action):
        *results, info = super().step(action)
        return *results, {} if self.steps % 4 else info

    def _observe(self):
        return {key: value for key, value in super()._observe().items() if key != "note"}


class Auditor:
    """Follows one row, with a replay of its episode beside it."""

    def __init__(self, env, mode, tally):
        self._mode, self._tally = mode, tally
        self._replay, self._shown = env(), None
        self.ended = True

    def start(self, observation):
        self._shown, self.ended = self._replay.begin(int(observation["episode"])), False
        self._expect(observation, self._shown)

    def follow(self, action, observation, reward, terminated, truncated, info):
        last = info.get("final_obs", observation)
        if self.ended:
            self._expect((reward, terminated, truncated, info["valid"]), (0, False, False, False))
            return self.start(observation)
        if info["restarted"]:
            got = last, reward, terminated, truncated, info["valid"]
            self._expect(got, (self._shown, 0, False, True, False))
            self._tally["episodes cut"] += 1
        else:
            self._shown, *expected, details = self._replay.step(action)
            steps = info.get("final_info", info).get("steps")
            got = last, reward, terminated, truncated, steps, info["valid"]
            self._expect(got, (self._shown, *expected, details.get("steps"), True))
            self._tally["transitions checked"] += 1
            self._tally["episodes replayed"] += bool(terminated or truncated)
        self.ended = bool(terminated or truncated)
        if self.ended and self._mode == "SameStep":
            self.start(observation)

    def _expect(self, got, expected):
        if got != expected:
            self._tally["wrong transitions"] += 1
            print(f"wrong: got {got}, expected {expected}", file=sys.stderr)


def row_of(batch, i):
    """One row of a batch of observations or of infos."""
    return {
        key: row_of(value, i) if isinstance(value, dict) else value[i]
        for key, value in batch.items()
        if not key.startswith("_") and batch.get(f"_{key}", [True] * NUM_ENVS)[i]
    }


class Run:
    """One pool that lives through the whole soak."""

    def __init__(self, env, mode, batch_size, rng, tally):
        self._rng, self._tally, self._mode = rng, tally, mode
        self._in_flight = batch_size < NUM_ENVS
        self._auditors = [Auditor(env, mode, tally) for _ in range(NUM_ENVS)]
        self._actions = np.zeros(NUM_ENVS, int)
        self.envs = manyenv.make(
            env,
            NUM_ENVS,
            num_workers=2,
            batch_size=batch_size,
            autoreset_mode=mode,
            timeout=TIMEOUT,
            on_error="restart",
        )
        if self._in_flight:
            self.envs.async_reset(seed=0)
        else:
            self._reset(np.ones(NUM_ENVS, bool))

    def _reset(self, mask):
        observations, _ = self._patiently(self.envs.reset, mask=mask)
        for row in np.flatnonzero(mask):
            self._auditors[row].start(row_of(observations, row))

    def advance(self):
        if self._in_flight:
            result = self._patiently(self.envs.recv)
            rows = result[4]["env_id"]
            places = range(len(rows))
        else:
            self._actions = self._rng.integers(3, size=NUM_ENVS)
            mask = self._rng.random(NUM_ENVS) < 0.8 if self._rng.random() < 0.3 else None
            result = self._patiently(self.envs.step, self._actions, mask)
            rows = places = range(NUM_ENVS) if mask is None else np.flatnonzero(mask)
        observations, *numbers, info = result
        for row, i in zip(rows, places, strict=True):
            outcome = row_of(observations, i), *(part[i] for part in numbers), row_of(info, i)
            self._auditors[row].follow(self._actions[row], *outcome)
        if self._in_flight:
            self._actions[rows] = self._rng.integers(3, size=len(rows))
            self._patiently(self.envs.send, self._actions[rows], rows)
        elif self._mode == "Disabled":
            self._reset(np.array([auditor.ended for auditor in self._auditors]))

    def inject(self, kind):
        row = [self._rng.integers(NUM_ENVS)]
        try:
            if kind in SIGNALS:
                os.kill(*self.envs.call("pid", env_ids=row), SIGNALS[kind])
            else:
                method, calls = ("reset", 0) if self._rng.random() < 0.3 else ("step", 3)
                self.envs.call("arm", kind, method, calls, env_ids=row)
        except manyenv.EnvError:
            self._tally["calls that met a fault"] += 1

    @contextlib.contextmanager
    def intruded_on(self, kind):
        if kind == "thread":
            over = threading.Event()
            thread = threading.Thread(target=self._read_until, args=(over,))
            thread.start()
            try:
                yield
            finally:
                over.set()
                thread.join()
            return
        # The signal comes from inside an env's step, so no step of the handler's can be right.
        intrude = self._step_out_of_turn if kind == "handler" else self._step_in_a_child
        alone = threading.Lock()

        def handle(*_):
            # A fork that interrupts another waits for ever on the standard library's fork locks.
            if alone.acquire(blocking=False):
                try:
                    intrude()
                finally:
                    alone.release()

        signal.signal(signal.SIGUSR1, handle)
        with contextlib.suppress(manyenv.EnvError):
            self.envs.call("signal_at_next_step", os.getpid())
        yield
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)

    def _is_refused(self):
        try:
            self.envs.step(self._actions)
        except RuntimeError as error:
            return "is refused" in str(error)
        return False

    def _step_out_of_turn(self):
        self._tally["handlers refused" if self._is_refused() else "intruders let in"] += 1

    def _step_in_a_child(self):
        if not (child := os.fork()):
            refused = self._is_refused()
            self.envs.close()
            os._exit(not refused)
        self._tally["intruders let in" if os.waitpid(child, 0)[1] else "children refused"] += 1

    def _read_until(self, over):
        """Each call is refused, or gets the trainer's next one refused."""
        while not over.wait(0.001):
            try:
                right = self.envs.get_attr("action_space") == (Walk.action_space,) * NUM_ENVS
                self._tally["threads' calls answered" if right else "intruders let in"] += 1
            except manyenv.EnvError:
                self._tally["calls that met a fault"] += 1
            except RuntimeError as error:
                refused = "another thread" in str(error)
                self._tally["threads refused" if refused else "intruders let in"] += 1

    def _patiently(self, call, *args, **kwargs):
        """A refused call must have changed nothing, so it can be made again."""
        while True:
            try:
                return call(*args, **kwargs)
            except RuntimeError as error:
                if "another thread" not in str(error):
                    raise
                time.sleep(0.0005)


# The env, the autoreset mode and the batch size.
POOLS = (
    (Walk, "NextStep", 8),
    (QuietWalk, "SameStep", 8),
    (Walk, "Disabled", 8),
    (Walk, "NextStep", 3),
    (Walk, "SameStep", 3),
    (QuietWalk, "NextStep", 3),
    (QuietWalk, "SameStep", 3),
)


class Restarts(logging.Handler):
    def __init__(self, tally):
        super().__init__()
        self._tally = tally

    def emit(self, record):
        self._tally["faults"] += 1


def footprint():
    me = psutil.Process()
    family = [me, *me.children(recursive=True)]
    alive = [process for process in family if process.status() != psutil.STATUS_ZOMBIE]
    return {
        "MiB": round(me.memory_info().rss / 2**20),
        "descriptors": me.num_fds(),
        "processes": len(alive),
    }


def soak(seconds, seed=0, rounds=None, steps_between=150):
    """Returns the tally, the footprint early and late, and the longest call in seconds."""
    rng, tally, longest = np.random.default_rng(seed), collections.Counter(), 0.0
    handler = Restarts(tally)
    logging.getLogger("manyenv").addHandler(handler)
    runs = [Run(*settings, rng, tally) for settings in POOLS]
    kinds, footprints = itertools.cycle([*FAULTS, *SIGNALS]), []
    on_signal = signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    began = time.monotonic()
    try:
        for turn, run in enumerate(itertools.cycle(runs)):
            if turn == rounds or time.monotonic() - began > seconds:
                break
            run.inject(next(kinds))
            # Shifted at each cycle of the faults, so that every pair comes up.
            with run.intruded_on(INTRUDERS[(turn + turn // 6) % len(INTRUDERS)]):
                for _ in range(steps_between):
                    started = time.monotonic()
                    run.advance()
                    longest = max(longest, time.monotonic() - started)
            footprints.append(footprint())
    finally:
        for run in runs:
            run.envs.close()
        signal.signal(signal.SIGUSR1, on_signal)
        logging.getLogger("manyenv").removeHandler(handler)
    return tally, footprints[len(footprints) // 10], footprints[-1], longest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    tally, early, late, longest = soak(60 * arguments.minutes, arguments.seed)
    for name, count in sorted({"wrong transitions": 0, "intruders let in": 0, **tally}.items()):
        print(f"{name}: {count:,}")
    print(f"longest call: {longest:.1f} s\nafter a tenth of the run: {early}\nat the end: {late}")
    grew = late["MiB"] > early["MiB"] + 5 or late["descriptors"] > early["descriptors"] + 4
    wrong = tally["wrong transitions"] or tally["intruders let in"]
    sys.exit(bool(wrong or grew or longest > LONGEST_CALL_SECONDS))


if __name__ == "__main__":
    main()
