"""A pool that keeps its state outside JAX. JAX holds a ticket, which each call uses up.

Every call takes the ticket from the one before, so XLA cannot change their order.
"""

import atexit
import contextlib
import functools
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.adapters.jax import fork
from manyenv.adapters.jax.host_call import Arrays, HostCall, is_in_program
from manyenv.adapters.jax.host_results import ResultWriter
from manyenv.adapters.jax.options import NO_OPTIONS, Forms, Options, options_for_pool
from manyenv.adapters.jax.outputs import Output, Outputs, Results, by_role
from manyenv.adapters.jax.seeds import Seeds, for_pool
from manyenv.pool.engine import Engine

# `close` takes another thread's program for over once it has left the pool alone for this long,
_PAUSE_SECONDS = 0.1
# or this long if a result is still due. Nor does it wait longer for a thread that keeps calling.
_PATIENCE_SECONDS = 3.0
_STALE = (
    "the state is stale: these envs keep their state outside JAX, so each state works once, and "
    "none from before an init() or evaluate(). Pass the state that the latest call returned."
)


class _PoolState:
    """What all sims of one pool share."""

    def __init__(self) -> None:
        self.ticket = int.from_bytes(os.urandom(7))
        self.lock = threading.RLock()
        self.busy = False  # The thread that holds the lock is inside a call.
        self.mode: AutoresetMode | None = None  # The pool's, if a call has set it.
        self.in_flight = 0
        self.reads_infos = False  # Whether any sim passes on the envs' own.
        self.thread = 0  # The last to call a sim from Python.
        self.last_call = -math.inf  # When a program last used the pool.
        self.holds: bytes | None = None  # Names the pure state that the rows are in, if any.

    def before_close(self) -> None:
        """JAX lets a thread wait only for its own programs, so others' are watched instead."""
        await_programs()
        is_alone = threading.active_count() == 1 or not threading.main_thread().is_alive()
        if is_alone or is_in_program() or fork.is_child():
            return
        start, due = time.monotonic(), jax.live_arrays()
        while due := [array for array in due if not _is_settled(array)]:
            if time.monotonic() > max(start, self.last_call) + _PATIENCE_SECONDS:
                return
            time.sleep(_PAUSE_SECONDS / 10)
        # JAX runs a small program on the caller's thread, and its results do not exist yet.
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (now := time.monotonic()) < deadline:
            if not self.busy and now > self.last_call + _PAUSE_SECONDS:
                return
            time.sleep(_PAUSE_SECONDS / 10)

    def before_move(self, what: str) -> None:
        """A move made on the pool itself must not land between the steps of a program."""
        if is_in_program():
            raise _interrupting(what)
        # A thread can wait only for the programs that it has started itself.
        if self.thread != threading.get_ident() and not fork.is_child():
            raise RuntimeError(
                f"{what} is refused: another thread may be running a JAX program on the pool. "
                "Step and reset through the sim, or give each thread a pool of its own."
            )
        await_programs()
        self.holds = None


_pool_states: weakref.WeakKeyDictionary[Engine, _PoolState] = weakref.WeakKeyDictionary()


class HostBackend:
    state_words = 2
    option_dtypes: dict[str, np.dtype] | None = None  # Only compiled envs declare theirs.
    maps = False  # Whether `vmap` works.
    # Up to this many, most steps end no episode, and a whole batch of final observations is waste.
    few_rows = 128

    def __init__(self, engine: Engine, outputs: Outputs, use_ffi: bool) -> None:
        self._engine = engine
        self._outputs = outputs
        self._use_ffi = use_ffi
        self._layout = engine.description.action
        self._shared = _pool_states.setdefault(engine, _PoolState())
        self._calls: dict[Any, HostCall] = {}
        # Building a sim has set the pool's mode, which may have reset rows.
        self._shared.mode = self._shared.holds = None
        self._shared.reads_infos |= outputs.has_env_infos
        self._everyone = np.ones(engine.num_envs, np.bool_)
        self.note_caller()
        engine.watch(self.before_access, self._shared.before_close, self._shared.before_move)
        # Last in, first out: this must run before the pools are closed at exit.
        atexit.unregister(await_programs)
        atexit.register(await_programs)

    @staticmethod
    def before_access() -> None:
        if is_in_program():
            raise _interrupting("reaching the pool's envs")
        await_programs()

    def note_caller(self) -> None:
        self._shared.thread = threading.get_ident()

    def init(
        self, seeds: Seeds, learns: bool = True, options: Options = NO_OPTIONS
    ) -> tuple[jax.Array, Results]:
        arguments = (*seeds, *options.arrays)
        return self._call(self._init, (learns, options.forms), None, arguments, self._outputs.reset)

    def reset(
        self,
        state: Any,
        mask: Any,
        seeds: Seeds,
        learns: bool = True,
        options: Options = NO_OPTIONS,
    ) -> tuple[jax.Array, Results]:
        """Unless it `learns`, it is an evaluation's: statistics stay, and kept options apply."""
        arguments = (*seeds, *options.arrays, *(() if mask is None else (mask,)))
        return self._call(
            self._reset, (learns, options.forms), state, arguments, self._outputs.reset
        )

    def step(
        self, state: Any, actions: list[Any], mask: Any, mode: AutoresetMode
    ) -> tuple[jax.Array, Results]:
        outputs = self._outputs.step(mode is AutoresetMode.SAME_STEP)
        arguments = actions if mask is None else [*actions, mask]
        return self._call(self._step, (mode,), state, arguments, outputs)

    def evaluation_step(
        self, state: Any, actions: list[Any], mask: Any, totals: Any
    ) -> tuple[jax.Array, Results]:
        arguments = [totals, *actions] if mask is None else [totals, *actions, mask]
        return self._call(
            self._evaluation_step, (), state, arguments, self._outputs.evaluation_step
        )

    def send(self, state: Any, actions: list[Any], env_ids: Any, mode: AutoresetMode) -> jax.Array:
        return self._call(self._send, (mode,), state, [*actions, env_ids], [])[0]

    def recv(self, state: Any, mode: AutoresetMode) -> tuple[jax.Array, Results]:
        outputs = self._outputs.recv(mode is AutoresetMode.SAME_STEP)
        return self._call(self._recv, (), state, [], outputs, self._engine.batch_size)

    def _call(
        self,
        work: Callable[..., Any],
        settings: tuple[Any, ...],
        state: Any,
        arguments: Sequence[Any],
        outputs: list[Output],
        rows: int | None = None,
    ) -> tuple[jax.Array, Results]:
        """Have `work(arguments, *settings)` run on the host, and its answer fill `outputs`."""
        arguments = list(arguments) if state is None else [state, *arguments]
        given = [jax.ShapeDtypeStruct(argument.shape, argument.dtype) for argument in arguments]
        results = [jax.ShapeDtypeStruct((self.state_words,), np.uint32)]
        results += [output.struct(rows or self._engine.num_envs) for output in outputs]
        key = work.__name__, settings, tuple(given), tuple(results)
        if key not in self._calls:
            writer = ResultWriter(self._engine, outputs, results[1:])
            run = self._one_at_a_time(work, settings, writer, takes_state=state is not None)
            self._calls[key] = HostCall(run, given, results, self._use_ffi, self.maps)
        state, *arrays = self._calls[key](*arguments)
        return state, by_role(outputs, arrays)

    def _one_at_a_time(
        self,
        work: Callable[..., Any],
        settings: tuple[Any, ...],
        writer: ResultWriter,
        takes_state: bool,
    ) -> Callable[[Arrays, Arrays], None]:
        shared = self._shared

        def run(arguments: Arrays, results: Arrays) -> None:
            with shared.lock:
                if shared.busy:
                    raise _interrupting("a call on the sim")
                try:
                    shared.busy = True
                    taken = arguments[0] if takes_state else None
                    self._take_state(taken)
                    answer = work(arguments[1:] if takes_state else arguments, *settings)
                    # A call that the pool refuses leaves the state good.
                    self._give_state(results[0], taken)
                    writer.write(results[1:], *answer)
                finally:
                    shared.last_call, shared.busy = time.monotonic(), False

        return run

    def _take_state(self, state: np.ndarray | None) -> None:
        if state is not None and state.tobytes() != self._shared.ticket.to_bytes(8):
            raise RuntimeError(_STALE)

    def _give_state(self, state: np.ndarray, taken: np.ndarray | None) -> None:
        self._shared.ticket += 1
        state.data.cast("B")[:] = self._shared.ticket.to_bytes(8)

    def _init(self, arguments: Arrays, learns: bool, forms: Forms) -> tuple[Any, ...]:
        self._shared.mode = None
        return self._reset(arguments, learns, forms)

    def _reset(self, arguments: Arrays, learns: bool, forms: Forms) -> tuple[Any, ...]:
        words, kinds, *given = arguments
        mask = given.pop().copy() if len(given) > len(forms) else None
        seeds = for_pool(words, kinds, self._everyone if mask is None else mask)
        reset = functools.partial(
            self._engine.reset,
            seed=seeds,
            options=options_for_pool(forms, given),
            mask=mask,
            watcher=True,
            automatic=not learns,
        )
        observations, _ = reset() if learns else self._engine.without_learning(reset)
        self._shared.in_flight = 0
        return (observations,)

    def _step(self, arguments: Arrays, mode: AutoresetMode) -> tuple[Any, ...]:
        if mode is not self._shared.mode:
            self._set_mode(mode)
        if len(arguments) == 1 and self._layout.is_array:
            return self._engine.step(arguments[0], watcher=True)
        count = len(self._layout.leaves)
        mask = arguments[count].copy() if len(arguments) > count else None
        return self._engine.step(self._layout.join(arguments), mask, watcher=True)

    def _evaluation_step(self, arguments: Arrays) -> tuple[Any, ...]:
        answer = self._engine.without_learning(self._step, arguments[1:], AutoresetMode.DISABLED)
        before = np.ascontiguousarray(arguments[0]).view(np.float64)[..., 0]
        return *answer, before + self._engine.last_rewards()

    def _send(self, arguments: Arrays, mode: AutoresetMode) -> tuple[Any, ...]:
        if mode is not self._shared.mode:
            self._set_mode(mode)
        self._engine.send(self._layout.join(arguments), arguments[-1], watcher=True)
        self._shared.in_flight += len(arguments[-1])
        return ()

    def _recv(self, arguments: Arrays) -> tuple[Any, ...]:
        size = self._engine.batch_size
        if self._shared.in_flight < size:
            raise RuntimeError(
                f"recv() returns batch_size={size} rows, but {self._shared.in_flight} are in "
                "flight: send() more first"
            )
        answer = self._engine.recv(watcher=True)
        self._shared.in_flight -= size
        return answer

    def _set_mode(self, mode: AutoresetMode) -> None:
        engine = self._engine
        dense_finals = engine.num_envs > self.few_rows or bool(engine.description.agents)
        self._shared.mode = None  # Unknown, if an interrupt cuts this short.
        engine.claim("to_jax()", mode, dense_finals, env_infos=self._shared.reads_infos)
        self._shared.mode = mode


def _interrupting(what: str) -> RuntimeError:
    return RuntimeError(
        f"{what} is refused: it interrupts a running JAX program, as a signal handler does. To "
        "checkpoint on a signal, set a flag in the handler, and act on it between programs."
    )


def _is_settled(array: Any) -> bool:
    try:
        return bool(array.is_ready())
    except RuntimeError:
        return True  # It has been donated or deleted.


def await_programs() -> None:
    """JAX runs programs in the background, and one may not have finished with the pool.

    A program cannot wait for itself, and a forked child has no thread that would finish one.
    """
    if not (is_in_program() or fork.is_child()):
        # A program's error is for whoever reads its results.
        with contextlib.suppress(jax.errors.JaxRuntimeError, ValueError):
            jax.effects_barrier()
