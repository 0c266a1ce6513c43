"""Compiles LLVM text, and holds the pieces of it that every handler needs."""

import ctypes
from typing import Any

import llvmlite.binding as llvm

from manyenv.adapters.jax import ffi, floats
from manyenv.compiler.targets.cpu.machine import target_machine

# `python(outcome, frame, first, second)` stores the address of an error, or 0, in that word of
# memory. It cannot just return it: Ctrl-C can strike before a function's first line, and ctypes
# then prints the exception and returns anything.
Python = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)
_INTERRUPTED = "KeyboardInterrupt: a call to the envs was interrupted"

# `list_data` writes the address of each buffer's data. There is always at least one buffer.
COMMON = f"""
@python = global ptr null
@usual_floats = global ptr null
declare i32 @fegetenv(ptr)
declare i32 @fesetenv(ptr)

define internal void @use_usual_floats(ptr %before) alwaysinline {{
  call i32 @fegetenv(ptr %before)
  %usual = load ptr, ptr @usual_floats
  call i32 @fesetenv(ptr %usual)
  ret void
}}

define internal i64 @word(ptr %words, i64 %index) alwaysinline {{
  %place = getelementptr i64, ptr %words, i64 %index
  %value = load i64, ptr %place
  ret i64 %value
}}

define internal ptr @link(ptr %words, i64 %index) alwaysinline {{
  %place = getelementptr ptr, ptr %words, i64 %index
  %value = load ptr, ptr %place
  ret ptr %value
}}

define internal void @list_data(ptr %buffers, i64 %count, ptr %list) {{
entry:
  br label %body
body:
  %i = phi i64 [0, %entry], [%next, %body]
  %buffer = call ptr @link(ptr %buffers, i64 %i)
  %data = call ptr @link(ptr %buffer, i64 {ffi.BUFFER_DATA})
  %place = getelementptr ptr, ptr %list, i64 %i
  store ptr %data, ptr %place
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %body, label %done
done:
  ret void
}}

@interrupted = private constant [{len(_INTERRUPTED) + 1} x i8] c"{_INTERRUPTED}\\00"

define internal ptr @ask_python(ptr %frame, i64 %first, i64 %second) {{
entry:
  %outcome = alloca ptr
  %request = alloca {{i64, ptr, ptr, i32}}
  store ptr @interrupted, ptr %outcome
  %address = ptrtoint ptr %outcome to i64
  %index = lshr i64 %address, 3
  %python = load ptr, ptr @python
  call void %python(i64 %index, ptr %frame, i64 %first, i64 %second)
  %answer = load volatile ptr, ptr %outcome
  %unanswered = icmp eq ptr %answer, @interrupted
  br i1 %unanswered, label %fail, label %done
done:
  ret ptr %answer
fail:
  store {{i64, ptr, ptr, i32}} {{i64 32, ptr null, ptr @interrupted, i32 2}}, ptr %request
  %api = call ptr @link(ptr %frame, i64 {ffi.FRAME_API})
  %create = call ptr @link(ptr %api, i64 {ffi.API_CREATE_ERROR})
  %error = call ptr %create(ptr %request)
  ret ptr %error
}}
"""


def compile_texts(texts: list[str], **outside: Any) -> Any:
    """An engine that owns the code. `outside` gives global pointers their ctypes objects.

    They are set afterwards, so that the text holds no address of this process.
    """
    machine = target_machine()
    # A context of its own, as Numba may be using the global one on another thread.
    context = llvm.create_context()
    module, *others = (llvm.parse_assembly(t, context) for t in texts)
    for part in (module, *others):
        part.triple, part.data_layout = machine.triple, str(machine.target_data)
    for other in others:
        module.link_in(other)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization, tuning.loop_unrolling = True, False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    for variable, value in (outside | {"usual_floats": floats.USUAL}).items():
        cell = ctypes.c_void_p.from_address(engine.get_global_value_address(variable))
        cell.value = ctypes.cast(value, ctypes.c_void_p).value
    return engine
