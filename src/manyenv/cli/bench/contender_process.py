"""Keeps one contender in a process of its own, where it may print, crash or hang.

That process is the worker of a pool of one, which already has deadlines, reports a crash, and ends
all that it started, even if the command is killed.
"""

import logging
import os
import time
import warnings
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from manyenv.cli.bench import peers
from manyenv.cli.bench.contenders import Contender
from manyenv.cli.bench.probe import EnvProfile, probe
from manyenv.cli.bench.stepping import FirstReadyStepper, Stepper
from manyenv.cli.bench.workload import Workload
from manyenv.cli.failures import Failure, explain
from manyenv.core.closing import Closing
from manyenv.core.errors import CompileError, EnvError, cause_of
from manyenv.core.machine import usable_cores
from manyenv.executors.processes.launch import THREAD_CAPS
from manyenv.frontend.compiling import first_obstacle
from manyenv.frontend.make import make

# Of a round's time, spent first on waking the workers and filling the processor's caches.
_WARM_UP_SHARE = 0.2


class ContenderProcess(Closing):
    """The command's end of it. Each method raises `Failure` if the contender fails."""

    def __init__(self, workload: Workload, timeout: float) -> None:
        self._timeout = timeout
        # It stands for the user's program, whose maths libraries are not held to one thread.
        threads = {name: os.environ.get(name, usable_cores()) for name in THREAD_CAPS}
        self._pool = make(
            _ContenderEnv,
            backend="processes",
            env_kwargs={"workload": workload},
            timeout=timeout,
            backend_options={"env": threads},
        )

    def probe(self) -> EnvProfile:
        return self._ask("probe")

    def build(self, contender: Contender) -> str | None:
        """Returns the reason, if the contender is too large to try or cannot be compiled."""
        return self._ask("build", contender, self._timeout / 2)

    def speed(self, seconds: float) -> float:
        return self._ask("speed", seconds)

    def close(self) -> None:
        self._pool.close()

    def _ask(self, method: str, *arguments: Any) -> Any:
        began = time.monotonic()
        try:
            (answer,) = self._pool.call("answer", method, *arguments)
        except EnvError as error:
            if time.monotonic() - began >= self._timeout:
                cause = f"the env hung, or needs more than --timeout {self._timeout:g} seconds"
                raise Failure(cause) from None
            # The rest of the message is about our pool of one, which the user does not know of.
            how = cause_of(error).worker_exit
            raise Failure(f"the env's process {how}" if how else str(error)) from None
        if isinstance(answer, Failure):
            raise answer
        return answer


class _ContenderEnv(gymnasium.Env):
    """The worker's end. It is an env only so that a pool will hold it."""

    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._envs: VectorEnv | None = None
        self._step_seconds = 0.0
        # Output would bury the report, and a terminal's speed would count as the env's.
        with open(os.devnull, "w") as nothing:
            os.dup2(nothing.fileno(), 1)
            os.dup2(nothing.fileno(), 2)
        logging.disable()
        warnings.showwarning = lambda *args, **kwargs: None

    def answer(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self, method)(*arguments)
        except (Exception, SystemExit) as error:
            return explain(error)

    def probe(self) -> EnvProfile:
        return probe(self._workload)

    def build(self, contender: Contender, seconds: float) -> str | None:
        workload = self._workload
        self._stepper: Stepper | FirstReadyStepper
        if contender.settings is None:
            try:
                self._envs = peers.vector_env(contender.name, workload, seconds)
            except peers.TooManyEnvs as reason:
                return str(reason)
            self._stepper = Stepper(self._envs, workload.seed)
        else:
            try:
                self._envs = pool = workload.pool(**contender.settings)
            except CompileError as error:
                return f"It cannot be compiled: {first_obstacle(error)}."
            kind = FirstReadyStepper if contender.batch_size else Stepper
            self._stepper = kind(pool, workload.seed)
        # The first step may compile or load what the env needs.
        self._step_seconds = workload.num_envs / self._stepper.speed(0)
        return None

    def speed(self, seconds: float) -> float:
        warm_up = _WARM_UP_SHARE * seconds
        if self._step_seconds < warm_up:
            self._stepper.speed(warm_up)
        speed = self._stepper.speed(seconds - warm_up)
        self._step_seconds = self._workload.num_envs / speed
        return speed

    def close(self) -> None:
        if self._envs is not None:
            self._envs.close()
