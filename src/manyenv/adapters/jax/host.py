"""A pool that keeps its state outside JAX. JAX holds a ticket, which each call uses up.

Every call takes the ticket from the one before, so XLA cannot change their order.
"""

import atexit
import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.adapters.jax.host_call import Arrays, HostCall
from manyenv.adapters.jax.host_results import Filler
from manyenv.adapters.jax.outputs import Output, Outputs, Results, by_role
from manyenv.adapters.jax.seeds import Seeds, for_pool
from manyenv.pool.engine import Engine

# Up to this many, most steps end no episode, and a whole batch of final observations is waste.
_FEW_ROWS = 128


class _Turn:
    """Whose turn it is on one pool. All sims of that pool share it."""

    def __init__(self) -> None:
        self.ticket = int.from_bytes(os.urandom(7))
        self.lock = threading.RLock()
        self.thread: int | None = None  # The one that is inside a call.
        self.mode: AutoresetMode | None = None  # The pool's, if a call has set it.
        self.in_flight = 0
        self.reads_infos = False  # Whether any sim passes on the envs' own.


_turns: weakref.WeakKeyDictionary[Engine, _Turn] = weakref.WeakKeyDictionary()


class HostBackend:
    state_words = 2

    def __init__(self, engine: Engine, outputs: Outputs, use_ffi: bool) -> None:
        self._engine = engine
        self._outputs = outputs
        self._use_ffi = use_ffi
        self._layout = engine.description.action
        self._turn = _turns.setdefault(engine, _Turn())
        self._calls: dict[Any, HostCall] = {}
        self._turn.mode = None  # Building a sim has set the pool's.
        self._turn.reads_infos |= outputs.has_env_infos
        self._everyone = np.ones(engine.num_envs, np.bool_)
        engine.watch(self._catch_up, self._catch_up)
        # Last in, first out: this must run before the pools are closed at exit.
        atexit.unregister(_await_programs)
        atexit.register(_await_programs)

    def init(self, seeds: Seeds, learns: bool = True) -> tuple[jax.Array, Results]:
        return self._call(self._init, (learns,), None, seeds, self._outputs.reset)

    def reset(
        self, state: Any, mask: Any, seeds: Seeds, learns: bool = True
    ) -> tuple[jax.Array, Results]:
        """Unless it `learns`, a normalised pool's statistics stay as they are."""
        arguments = seeds if mask is None else (*seeds, mask)
        return self._call(self._reset, (learns,), state, arguments, self._outputs.reset)

    def step(
        self, state: Any, actions: list[Any], mask: Any, mode: AutoresetMode
    ) -> tuple[jax.Array, Results]:
        outputs = self._outputs.step(mode is AutoresetMode.SAME_STEP)
        arguments = actions if mask is None else [*actions, mask]
        return self._call(self._step, (mode,), state, arguments, outputs)

    def tally(
        self, state: Any, actions: list[Any], mask: Any, totals: Any
    ) -> tuple[jax.Array, Results]:
        arguments = [totals, *actions] if mask is None else [totals, *actions, mask]
        return self._call(self._tally, (), state, arguments, self._outputs.tally)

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
            filler = Filler(self._engine, outputs, results[1:])
            run = self._in_turn(work, settings, filler, checks_ticket=state is not None)
            self._calls[key] = HostCall(run, given, results, self._use_ffi)
        state, *arrays = self._calls[key](*arguments)
        return state, by_role(outputs, arrays)

    def _in_turn(
        self,
        work: Callable[..., Any],
        settings: tuple[Any, ...],
        filler: Filler,
        checks_ticket: bool,
    ) -> Callable[[Arrays, Arrays], None]:
        turn = self._turn

        def run(arguments: Arrays, results: Arrays) -> None:
            with turn.lock:
                if checks_ticket:
                    if arguments[0].tobytes() != turn.ticket.to_bytes(8):
                        raise RuntimeError(
                            "the state is stale: these envs keep their state outside JAX, so each "
                            "state works once, and none from before an init() or evaluate(). Pass "
                            "the state that the latest call returned."
                        )
                    arguments = arguments[1:]
                turn.thread = threading.get_ident()
                try:
                    answer = work(arguments, *settings)
                finally:
                    turn.thread = None
                # A call that the pool refuses leaves the state good.
                turn.ticket += 1
                results[0].data.cast("B")[:] = turn.ticket.to_bytes(8)
                filler.fill(results[1:], *answer)

        return run

    def _init(self, arguments: Arrays, learns: bool) -> tuple[Any, ...]:
        self._turn.mode = None
        return self._reset(arguments, learns)

    def _reset(self, arguments: Arrays, learns: bool) -> tuple[Any, ...]:
        words, kinds, *given = arguments
        mask = given[0].copy() if given else None
        seeds = for_pool(words, kinds, self._everyone if mask is None else mask)
        with contextlib.nullcontext() if learns else self._engine.not_learning():
            observations, _ = self._engine.reset(seed=seeds, mask=mask)
        self._turn.in_flight = 0
        return (observations,)

    def _step(self, arguments: Arrays, mode: AutoresetMode) -> tuple[Any, ...]:
        if mode is not self._turn.mode:
            self._set_mode(mode)
        if len(arguments) == 1 and self._layout.is_array:
            return self._engine.step(arguments[0])
        count = len(self._layout.leaves)
        mask = arguments[count].copy() if len(arguments) > count else None
        return self._engine.step(self._layout.join(arguments), mask)

    def _tally(self, arguments: Arrays) -> tuple[Any, ...]:
        with self._engine.not_learning():
            answer = self._step(arguments[1:], AutoresetMode.DISABLED)
        before = np.ascontiguousarray(arguments[0]).view(np.float64)[:, 0]
        return *answer, before + self._engine.last_rewards()

    def _send(self, arguments: Arrays, mode: AutoresetMode) -> tuple[Any, ...]:
        if mode is not self._turn.mode:
            self._set_mode(mode)
        self._engine.send(self._layout.join(arguments), arguments[-1])
        self._turn.in_flight += len(arguments[-1])
        return ()

    def _recv(self, arguments: Arrays) -> tuple[Any, ...]:
        size = self._engine.batch_size
        if self._turn.in_flight < size:
            raise RuntimeError(
                f"recv() returns batch_size={size} rows, but {self._turn.in_flight} are in "
                "flight: send() more first"
            )
        answer = self._engine.recv()
        self._turn.in_flight -= size
        return answer

    def _set_mode(self, mode: AutoresetMode) -> None:
        dense_finals = self._engine.num_envs > _FEW_ROWS
        self._engine.claim("to_jax()", mode, dense_finals, env_infos=self._turn.reads_infos)
        self._turn.mode = mode

    def _catch_up(self) -> None:
        """JAX runs programs in the background, and one may not have finished with the pool."""
        if self._turn.thread != threading.get_ident():
            _await_programs()


def _await_programs() -> None:
    # A program's error is for whoever reads its results.
    with contextlib.suppress(jax.errors.JaxRuntimeError, ValueError):
        jax.effects_barrier()
