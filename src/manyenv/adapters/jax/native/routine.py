"""Turns a program into machine code, with an entry for XLA and one for Python."""

import ctypes
import hashlib
import math
from typing import Any, NamedTuple

import numpy as np

from manyenv.adapters.jax import ffi, floats
from manyenv.adapters.jax.native import helpers
from manyenv.adapters.jax.native.code import FAULT_CHECK, FAULT_ROW, FAULT_VALUE, Complaint
from manyenv.adapters.jax.native.machine import COMMON, Python, compile_texts
from manyenv.sources.compiled import kernel
from manyenv.sources.compiled.cache import CompiledKernel

LANE, RUN_KERNEL = "lane", "run_kernel"

# The first result is the state. Its leading axes, which `vmap` adds, count the lanes.
_ENTRIES = f"""
{COMMON}
@work = global ptr null
@timing = global ptr null
declare i32 @{LANE}(ptr, ptr, i64, ptr)

define i32 @{RUN_KERNEL}(ptr %job) {{
  %place = getelementptr ptr, ptr %job, i64 {kernel.JOB_TIMING}
  %timing = load ptr, ptr @timing
  store ptr %timing, ptr %place
  %work = load ptr, ptr @work
  %status = call i32 %work(ptr %job)
  %failed = and i32 %status, {kernel.FAULTED}
  ret i32 %failed
}}

define i32 @lanes(ptr %arguments, ptr %results, i64 %count, ptr %fault) {{
entry:
  %modes = alloca i64, i64 {floats.MODES_BYTES // 8}
  call void @use_usual_floats(ptr %modes)
  br label %test
test:
  %i = phi i64 [0, %entry], [%next, %body]
  %more = icmp slt i64 %i, %count
  br i1 %more, label %body, label %done
body:
  %failed = call i32 @{LANE}(ptr %arguments, ptr %results, i64 %i, ptr %fault)
  %next = add i64 %i, 1
  %good = icmp eq i32 %failed, 0
  br i1 %good, label %test, label %done
done:
  %status = phi i32 [0, %test], [1, %body]
  call i32 @fesetenv(ptr %modes)
  ret i32 %status
}}

define internal i64 @count_lanes(ptr %state) {{
entry:
  %rank = call i64 @word(ptr %state, i64 {ffi.BUFFER_RANK})
  %sizes = call ptr @link(ptr %state, i64 {ffi.BUFFER_DIMENSIONS})
  br label %body
body:
  %axis = phi i64 [0, %entry], [%next, %body]
  %count = phi i64 [1, %entry], [%product, %body]
  %size = call i64 @word(ptr %sizes, i64 %axis)
  %product = mul i64 %count, %size
  %next = add i64 %axis, 1
  %more = icmp slt i64 %next, %rank
  br i1 %more, label %body, label %done
done:
  ret i64 %count
}}

define ptr @handler(ptr %frame) {{
entry:
  %fault = alloca i64, i64 3
  %extension = call i64 @word(ptr %frame, i64 {ffi.FRAME_EXTENSION})
  %inquiry = icmp ne i64 %extension, 0
  br i1 %inquiry, label %explain, label %run
run:
  %argument_count = call i64 @word(ptr %frame, i64 {ffi.FRAME_ARGUMENT_COUNT})
  %argument_buffers = call ptr @link(ptr %frame, i64 {ffi.FRAME_ARGUMENTS})
  %arguments = alloca ptr, i64 %argument_count
  call void @list_data(ptr %argument_buffers, i64 %argument_count, ptr %arguments)
  %result_count = call i64 @word(ptr %frame, i64 {ffi.FRAME_RESULT_COUNT})
  %result_buffers = call ptr @link(ptr %frame, i64 {ffi.FRAME_RESULTS})
  %results = alloca ptr, i64 %result_count
  call void @list_data(ptr %result_buffers, i64 %result_count, ptr %results)
  %state = call ptr @link(ptr %result_buffers, i64 0)
  %count = call i64 @count_lanes(ptr %state)
  %failed = call i32 @lanes(ptr %arguments, ptr %results, i64 %count, ptr %fault)
  %good = icmp eq i32 %failed, 0
  br i1 %good, label %done, label %explain
done:
  ret ptr null
explain:
  %record = ptrtoint ptr %fault to i64
  %error = call ptr @ask_python(ptr %frame, i64 %record, i64 0)
  ret ptr %error
}}
"""

_POINTER = ctypes.c_void_p
_Lanes = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER, ctypes.c_int64, _POINTER)
_Fault = ctypes.c_int64 * 3


class Source(NamedTuple):
    text: str
    complaints: list[Complaint]


class Routine:
    """Python runs only to tell XLA the version, and to put a fault into words."""

    def __init__(self, name: str, source: Source, image: CompiledKernel, threads: int) -> None:
        self._name = name
        self._complaints = source.complaints
        self._helper = Python(self._help)
        work, timing = kernel.load(image), None
        if threads > 1:
            thread_pool = helpers.thread_pool_of(threads)
            self._timing = thread_pool.timing(ctypes.cast(work, ctypes.c_void_p).value)
            work, timing = thread_pool.lead, self._timing.ctypes.data
        self._engine = engine = compile_texts(
            [source.text, _ENTRIES], work=work, timing=timing, python=self._helper
        )
        self._lanes = _Lanes(engine.get_function_address("lanes"))
        self._registered = False

    def target(self) -> str:
        """Its name for `jax.ffi.ffi_call`."""
        if not self._registered:
            ffi.register(self._name, self._engine.get_function_address("handler"))
            self._registered = True
        return self._name

    def run(self, arguments: list[np.ndarray], results: list[np.ndarray]) -> None:
        lists = [(_POINTER * len(x))(*(a.ctypes.data for a in x)) for x in (arguments, results)]
        fault = _Fault()
        if self._lanes(*lists, math.prod(results[0].shape[:-1]), fault):
            raise self._error(fault)

    def _error(self, fault: Any) -> Exception:
        return self._complaints[fault[FAULT_CHECK]](fault[FAULT_ROW], fault[FAULT_VALUE])

    def _help(self, outcome: int, frame: int, fault: int, _: int) -> None:
        if ffi.answer_inquiry(frame):
            ffi.MEMORY[outcome] = 0
        else:
            ffi.MEMORY[outcome] = ffi.create_error(frame, self._error(_Fault.from_address(fault)))


# XLA never forgets a handler, so neither do we. No routine holds a pool or its parameters.
_routines: dict[str, Routine] = {}


def link(source: Source, image: CompiledKernel, threads: int) -> Routine:
    digest = hashlib.sha256(f"{threads} {source.text}".encode() + image.object_code).hexdigest()
    name = f"manyenv_{digest[:32]}"
    if name not in _routines:
        ffi.keep_for_good(_routines.setdefault(name, Routine(name, source, image, threads)))
    return _routines[name]
