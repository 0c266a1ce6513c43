"""Calls Python from a JAX program, with NumPy arrays that look straight into XLA's buffers."""

import ctypes
import functools
import inspect
import itertools
import math
import sys
import time
import traceback
import weakref
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import jax
import numpy as np
from jax.experimental import io_callback

from manyenv.adapters.jax import ffi
from manyenv.adapters.jax.ffi import MEMORY
from manyenv.adapters.jax.floats import usual_floats
from manyenv.adapters.jax.handlers import register_callback
from manyenv.adapters.jax.placement import ffi_or_callback, over_lanes
from manyenv.compiler.targets.cpu.machine import BUILD_LOCK
from manyenv.core.errors import Unsupported

_TARGET = "manyenv_host"
# A program names its call by number, so one that outlives its pool fails cleanly.
_calls: dict[int, "weakref.ref[HostCall]"] = {}
_numbers = itertools.count()
# At exit. One nap is long enough for a callback that is waiting for the GIL to get it.
_NAP_SECONDS, _MOST_NAPS = 0.01, 300

Arrays = list[np.ndarray]
Structs = Sequence[jax.ShapeDtypeStruct]


class HostCall:
    """`function(arguments, results)` fills every result, and keeps neither list's arrays.

    The first result may be the same array as the first argument.
    """

    def __init__(
        self,
        function: Callable[[Arrays, Arrays], None],
        arguments: Structs,
        results: Structs,
        use_ffi: bool,
        maps: bool,
    ) -> None:
        self._maps = maps
        self._function = function
        self._arguments, self._results = list(arguments), list(results)
        self._is_in_place = self._arguments[:1] == self._results[:1]
        self._use_ffi = use_ffi
        self._number = next(_numbers)
        _calls[self._number] = weakref.ref(self)
        self._last: tuple[bytes, Arrays, Arrays] = b"", [], []

    def __call__(self, *arguments: Any) -> list[jax.Array]:
        call = jax.custom_batching.custom_vmap(self._bind)
        call.def_vmap(self._one_by_one if self._maps else _refuse_vmap)
        return call(np.array([self._number, 0], np.uint32), *arguments)

    def _one_by_one(self, size: int, mapped: list[bool], number: Any, *arguments: Any) -> Any:
        in_turn = functools.partial(jax.lax.map, lambda lane: self(*lane))
        return over_lanes(in_turn, size, mapped[1:], list(arguments)), [True] * len(self._results)

    def _bind(self, number: Any, *arguments: Any) -> list[jax.Array]:
        if not self._use_ffi:
            return io_callback(self.run_callback, self._results, *arguments, ordered=True)
        return ffi_or_callback(self._through_ffi, self._through_python, number, *arguments)

    def _through_python(self, number: Any, *arguments: Any) -> list[jax.Array]:
        return io_callback(self.run_callback, self._results, *arguments)

    def _through_ffi(self, number: Any, *arguments: Any) -> list[jax.Array]:
        with BUILD_LOCK.held():
            _register()
        # A state that is changed in place spares a loop a copy at every turn.
        aliases = {1: 0} if self._is_in_place else None
        call = jax.ffi.ffi_call(
            _TARGET, self._results, has_side_effect=True, input_output_aliases=aliases
        )
        return list(call(number, *arguments))

    def run_callback(self, *arguments: Any) -> Arrays:
        results = [np.empty(struct.shape, struct.dtype) for struct in self._results]
        with usual_floats():
            self._function([np.asarray(argument) for argument in arguments], results)
        return results

    def run(self, addresses: memoryview) -> None:
        last = self._last
        # In a loop, XLA uses the same buffers at every turn.
        if addresses.tobytes() != last[0]:
            views = list(map(_view, addresses[1:], self._arguments + self._results))
            count = len(self._arguments)
            if self._is_in_place and addresses[1] == addresses[1 + count]:
                views[count] = views[0]
            last = self._last = addresses.tobytes(), views[:count], views[count:]
        self._function(last[1], last[2])


def _view(address: int, struct: jax.ShapeDtypeStruct) -> np.ndarray:
    size = math.prod(struct.shape) * struct.dtype.itemsize
    memory = (ctypes.c_char * size).from_address(address) if size else None
    return np.ndarray(struct.shape, struct.dtype, memory)


def _refuse_vmap(*arguments: Any) -> Any:
    raise Unsupported(
        "vmap needs a state that JAX can copy, which only plain compiled envs have. "
        "This pool keeps its state outside JAX: make a larger pool instead."
    )


def _enter(outcome: int, frame: int, start: int, stop: int) -> None:
    try:
        if start == stop:
            ffi.answer_inquiry(frame)
        elif (call := _calls[MEMORY[MEMORY[start] >> 3]]()) is None:
            raise RuntimeError("the pool that this program was compiled for no longer exists")
        else:
            call.run(MEMORY[start:stop])
        MEMORY[outcome] = 0
    except BaseException as error:
        MEMORY[outcome] = ffi.create_error(frame, error)


def is_in_program() -> bool:
    """Whether XLA has called this thread, and waits for it.

    By the stack, since a signal handler can run before a callback has had time to set a flag.
    """
    return _has_callback(inspect.currentframe())


def _has_callback(innermost: FrameType | None) -> bool:
    callbacks = _enter.__code__, HostCall.run_callback.__code__
    return any(frame.f_code in callbacks for frame, _ in traceback.walk_stack(innermost))


@functools.cache
def _register() -> None:
    # As a finalizer it runs at exit when the pools close, after any exit handler that uses them.
    weakref.finalize(_enter, _stop_callbacks, register_callback(_TARGET, _enter))


def _stop_callbacks(stop: Callable[[], None]) -> None:
    """Another thread's program may outlast the interpreter, and would then hang at the GIL."""
    stop()
    for _ in range(_MOST_NAPS):
        time.sleep(_NAP_SECONDS)
        if not any(map(_has_callback, sys._current_frames().values())):  # noqa: SLF001
            return
