"""The functions that XLA calls: one runs a routine, and one calls Python."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manyenv.adapters.jax import ffi, floats
from manyenv.compiler.abi import WORD
from manyenv.compiler.c_functions import bind, compile_function, function_address
from manyenv.compiler.library.primitives import c_call, stack_memory
from manyenv.compiler.routines import running
from manyenv.compiler.routines import words as w
from manyenv.compiler.routines.routine import Routine
from manyenv.compiler.runtime.tables import get, put
from manyenv.compiler.threads.processor import MODES_BYTES, load_modes, save_modes

# `python(outcome, frame, first, second)` stores the address of an error, or 0, in that word of
# memory. It cannot just return it: Ctrl-C can strike before a function's first line, and ctypes
# then prints the exception and returns anything.
_Python = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)
_INTERRUPTED = ffi.error_request(b"KeyboardInterrupt: a call to the envs was interrupted")
_UNANSWERED = 1
# A handler's own words. They end with how far each array's next entry is, under `vmap`.
_PYTHON, _USUAL_FLOATS, _REQUEST, _ROUTINE, _STRIDES = range(5)


def register_callback(name: str, python: Callable[..., None]) -> Callable[[], None]:
    """`python` gets the range of words of memory that list the addresses of the arguments' data,
    and then of the results'. In an inquiry the range is empty.

    After a call of what this returns, the handler fails without calling Python.
    """
    words = _register(name, _call_python, python, [])

    def stop() -> None:
        # The handler fails a call that has not been answered, so any harmless function will do.
        words[_PYTHON] = function_address(ctypes.pythonapi.Py_IsInitialized)

    return stop


def register_routine(name: str, routine: Routine, strides: Sequence[int]) -> None:
    """Its arrays are the call's arguments and then its results, of which the first is the state.

    The leading axes that `vmap` adds to that say how often it runs, `strides` bytes further on.
    Python runs only to tell XLA the version, and to put a fault into words.
    """

    def explain(outcome: int, frame: int, call: int, _: int) -> None:
        if ffi.answer_inquiry(frame):
            ffi.MEMORY[outcome] = 0
            return
        error: BaseException = MemoryError("there is not enough memory to step the envs")
        if call:
            number, row, value = (ctypes.c_int64 * 3).from_address(call + WORD * w.FAULT_NUMBER)
            error = routine.error_factories[number](row, value)
        ffi.MEMORY[outcome] = ffi.create_error(frame, error)

    _register(name, _run_routine, explain, [routine.link(), *strides])


def _register(name: str, handler: Any, python: Callable[..., None], more: list[int]) -> np.ndarray:
    callback, shared = _Python(python), (floats.USUAL, _INTERRUPTED)
    words = np.array([function_address(callback), *map(ctypes.addressof, shared), *more], np.int64)
    # XLA never forgets a handler, so neither do we.
    ffi.keep_for_good((callback, words, shared))
    ffi.register(name, bind(compile_function(handler, 2), words.ctypes.data))
    return words


# The rest is compiled, and never runs as Python.


def _call_python(own: int, frame: int) -> int:
    if get(frame, ffi.FRAME_EXTENSION):
        return _ask_python(own, frame, 0, 0)
    count = _count_arrays(frame)
    call = running.new_frame(0, count)
    if not call:
        return _create_error(own, frame)
    start = _list_data(frame, call) // WORD
    before = _use_usual_floats(own)
    error = _ask_python(own, frame, start, start + count)
    load_modes(before)
    running.free_frame(call, count)
    return error


def _run_routine(own: int, frame: int) -> int:
    if get(frame, ffi.FRAME_EXTENSION):
        return _ask_python(own, frame, 0, 0)
    count = _count_arrays(frame)
    call = running.new_frame(get(own, _ROUTINE), count)
    if not call:
        return _ask_python(own, frame, 0, 0)
    bases, state = _list_data(frame, call), get(get(frame, ffi.FRAME_RESULTS), 0)
    left, error = 1, 0
    for axis in range(get(state, ffi.BUFFER_RANK) - 1):
        left *= get(get(state, ffi.BUFFER_DIMENSIONS), axis)
    before = _use_usual_floats(own)
    while left:
        running.run(call)
        left = 0 if running.has_failed(call) else left - 1
        for place in range(count if left else 0):
            put(bases, place, get(bases, place) + get(own, _STRIDES + place))
    load_modes(before)
    if running.has_failed(call):
        error = _ask_python(own, frame, call, 0)
    running.free_frame(call, count)
    return error


def _count_arrays(frame: int) -> int:
    return get(frame, ffi.FRAME_ARGUMENT_COUNT) + get(frame, ffi.FRAME_RESULT_COUNT)


def _list_data(frame: int, call: int) -> int:
    """Put the address of each buffer's data in a routine's frame, and return where."""
    bases, arguments = call + WORD * (w.BASES + w.FIRST_ARRAY), get(frame, ffi.FRAME_ARGUMENT_COUNT)
    for place in range(arguments):
        put(bases, place, get(get(get(frame, ffi.FRAME_ARGUMENTS), place), ffi.BUFFER_DATA))
    for place in range(get(frame, ffi.FRAME_RESULT_COUNT)):
        data = get(get(get(frame, ffi.FRAME_RESULTS), place), ffi.BUFFER_DATA)
        put(bases, arguments + place, data)
    return bases


def _use_usual_floats(own: int) -> int:
    before: int = stack_memory(MODES_BYTES)
    save_modes(before)
    load_modes(get(own, _USUAL_FLOATS))
    return before


def _ask_python(own: int, frame: int, first: int, second: int) -> int:
    outcome = stack_memory(WORD)
    put(outcome, 0, _UNANSWERED)
    c_call(get(own, _PYTHON), None, outcome // WORD, frame, first, second)
    return _create_error(own, frame) if get(outcome, 0) == _UNANSWERED else get(outcome, 0)


def _create_error(own: int, frame: int) -> int:
    return c_call(get(get(frame, ffi.FRAME_API), ffi.API_CREATE_ERROR), int, get(own, _REQUEST))
