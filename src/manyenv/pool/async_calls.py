"""`AsyncVectorEnv`'s way of splitting a call in two."""

import functools
import multiprocessing
from collections.abc import Callable
from typing import Any

from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError

from manyenv.core.batching import Info
from manyenv.core.errors import EnvError
from manyenv.pool.arguments import Seed
from manyenv.pool.engine import Engine
from manyenv.pool.results import Step


class AsyncCalls:
    """The `_async` and `_wait` methods of `Pool`. One such call may be pending at a time."""

    _engine: Engine
    # The call's name, and what waits for its result.
    _pending: tuple[str, Callable[[float | None], Any]] | None = None
    call: Callable[..., tuple[Any, ...]]

    def step_async(self, actions: Any) -> None:
        """Start a step of every row. Envs on workers run it while the caller goes on."""
        self._require_free("step")
        if self._engine.description.device is not None:
            return self._run_now("step", functools.partial(self._engine.step, actions))
        self._engine.send(actions)
        self._pending = "step", self._receive

    def step_wait(self, timeout: float | None = None) -> Step:
        """The result of `step_async`, as `step` gives it.

        After `timeout` seconds it raises `multiprocessing.TimeoutError`, and can be called again.
        """
        return self._wait("step", timeout)

    def reset_async(self, seed: Seed = None, options: dict[str, Any] | None = None) -> None:
        """Start what `reset` does."""
        self._require_free("reset")
        engine = self._engine
        has_mask = isinstance(options, dict) and "reset_mask" in options
        if engine.description.device is not None or has_mask:
            return self._run_now("reset", lambda: engine.reset(seed=seed, options=options))
        engine.async_reset(seed, options=options)
        self._pending = "reset", self._receive_reset

    def reset_wait(self, timeout: float | None = None) -> tuple[Any, Info]:
        """The result of `reset_async`, as `reset` gives it. `timeout` is as in `step_wait`."""
        return self._wait("reset", timeout)

    def call_async(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        """Make a `call` now, and keep its result for `call_wait`."""
        self._require_free("call")
        self._run_now("call", functools.partial(self.call, name, *args, **kwargs))

    def call_wait(self, timeout: float | None = None) -> tuple[Any, ...]:
        """The result of `call_async`."""
        return self._wait("call", timeout)

    def _require_free(self, name: str) -> None:
        if self._pending is not None:
            pending = self._pending[0]
            message = f"{name}_async() is refused until {pending}_wait() has been called"
            raise AlreadyPendingCallError(message, pending)

    def _run_now(self, name: str, work: Callable[[], Any]) -> None:
        try:
            result, failure = work(), None
        except EnvError as error:
            result, failure = None, error

        def finish(timeout: float | None) -> Any:
            if failure is not None:
                raise failure
            return result

        self._pending = name, finish

    def _wait(self, name: str, timeout: float | None) -> Any:
        self._engine.require_open(f"{name}_wait()")
        if self._pending is None or self._pending[0] != name:
            raise NoAsyncCallError(f"call {name}_async() before {name}_wait()", name)
        pending, self._pending = self._pending, None
        if (result := pending[1](timeout)) is None:
            self._pending = pending
            raise multiprocessing.TimeoutError(f"{name}_wait() timed out after {timeout} s")
        return result

    def _receive(self, timeout: float | None) -> Step | None:
        return self._engine.recv_all(timeout)

    def _receive_reset(self, timeout: float | None) -> tuple[Any, Info] | None:
        if (step := self._receive(timeout)) is None:
            return None
        observations, *_, info = step
        return observations, {key: info[key] for key in info if key not in _OF_STEPS}


_OF_STEPS = ("valid", "_valid", "restarted", "_restarted")
