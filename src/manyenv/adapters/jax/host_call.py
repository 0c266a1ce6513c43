"""Calls Python from a JAX program, with NumPy arrays that look straight into XLA's buffers."""

import ctypes
import functools
import itertools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import io_callback

from manyenv.adapters.jax import ffi
from manyenv.core.errors import Unsupported

_TARGET = "manyenv_host"
# A program names its call by number, so one that outlives its pool fails cleanly.
_calls: "weakref.WeakValueDictionary[int, HostCall]" = weakref.WeakValueDictionary()
_numbers = itertools.count()

Arrays = list[np.ndarray]
Structs = Sequence[jax.ShapeDtypeStruct]


class HostCall:
    """`function(arguments, results)` fills every result, and keeps neither list's arrays."""

    def __init__(
        self,
        function: Callable[[Arrays, Arrays], None],
        arguments: Structs,
        results: Structs,
        use_ffi: bool,
    ) -> None:
        self._function = function
        self._arguments, self._results = list(arguments), list(results)
        self._use_ffi = use_ffi
        self._number = next(_numbers)
        _calls[self._number] = self
        self._last: tuple[list[int], Arrays, Arrays] = [], [], []

    def __call__(self, *arguments: Any) -> list[jax.Array]:
        call = jax.custom_batching.custom_vmap(self._bind)
        call.def_vmap(_refuse_vmap)
        return call(np.array([self._number, 0], np.uint32), *arguments)

    def _bind(self, number: Any, *arguments: Any) -> list[jax.Array]:
        if not self._use_ffi:
            return io_callback(self._run_callback, self._results, *arguments, ordered=True)
        _register()
        call = jax.ffi.ffi_call(_TARGET, self._results, has_side_effect=True)
        return list(call(number, *arguments))

    def _run_callback(self, *arguments: Any) -> Arrays:
        results = [np.empty(struct.shape, struct.dtype) for struct in self._results]
        self._function([np.asarray(argument) for argument in arguments], results)
        return results

    def run(self, addresses: list[int]) -> None:
        last = self._last
        # In a loop, XLA uses the same buffers at every turn.
        if addresses != last[0]:
            views = list(map(_view, addresses[1:], self._arguments + self._results))
            count = len(self._arguments)
            last = self._last = addresses, views[:count], views[count:]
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


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
def _handler(frame: int) -> int | None:
    # ctypes would only print an exception, and XLA would take the unwritten results as good.
    try:
        if not ffi.answer_inquiry(frame):
            addresses = ffi.addresses(frame)
            call = _calls.get(ffi.word(addresses[0], 0))
            if call is None:
                raise RuntimeError("the pool that this program was compiled for no longer exists")
            call.run(addresses)
    except BaseException as error:
        return ffi.create_error(frame, error)
    return None


@functools.cache
def _register() -> None:
    ffi.register(_TARGET, _handler)
