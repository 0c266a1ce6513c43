"""The handler through which XLA calls Python. It does what would be slow to do there."""

from typing import Any

from manyenv.adapters.jax import ffi, floats
from manyenv.adapters.jax.native.machine import COMMON, compile_texts

# Python gets the range of words of memory that list the addresses of the arguments' data, and then
# of the results'. In an inquiry the range is empty.
_SOURCE = f"""
{COMMON}

define ptr @handler(ptr %frame) {{
entry:
  %modes = alloca i64, i64 {floats.MODES_BYTES // 8}
  %extension = call i64 @word(ptr %frame, i64 {ffi.FRAME_EXTENSION})
  %inquiry = icmp ne i64 %extension, 0
  br i1 %inquiry, label %inquire, label %run
inquire:
  %answer = call ptr @ask_python(ptr %frame, i64 0, i64 0)
  ret ptr %answer
run:
  %argument_count = call i64 @word(ptr %frame, i64 {ffi.FRAME_ARGUMENT_COUNT})
  %argument_buffers = call ptr @link(ptr %frame, i64 {ffi.FRAME_ARGUMENTS})
  %result_count = call i64 @word(ptr %frame, i64 {ffi.FRAME_RESULT_COUNT})
  %result_buffers = call ptr @link(ptr %frame, i64 {ffi.FRAME_RESULTS})
  %count = add i64 %argument_count, %result_count
  %arguments = alloca ptr, i64 %count
  %results = getelementptr ptr, ptr %arguments, i64 %argument_count
  call void @list_data(ptr %argument_buffers, i64 %argument_count, ptr %arguments)
  call void @list_data(ptr %result_buffers, i64 %result_count, ptr %results)
  %address = ptrtoint ptr %arguments to i64
  %start = lshr i64 %address, 3
  %stop = add i64 %start, %count
  call void @use_usual_floats(ptr %modes)
  %error = call ptr @ask_python(ptr %frame, i64 %start, i64 %stop)
  call i32 @fesetenv(ptr %modes)
  ret ptr %error
}}
"""


def open_to(name: str, python: Any) -> Any:
    """Register a handler that calls `python`. That and what this returns must stay alive."""
    engine = compile_texts([_SOURCE], python=python)
    ffi.register(name, engine.get_function_address("handler"))
    return engine
