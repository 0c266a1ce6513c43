"""Calls a function of MuJoCo's so that an error returns, where it would end the process.

MuJoCo reports an error to a handler that must not return. Ours jumps back to the caller, as that
of the bindings does. This is LLVM's text, because our own IR has no call that returns twice.
"""

import ctypes
import functools
import string

from manyenv.compiler.library.mujoco import binary
from manyenv.compiler.library.mujoco.structs import struct
from manyenv.compiler.targets.cpu.linker import compile_text, link

# A report is the function's result, in one word, or else the error's text.
REPORT_SIZE = 1024

# `trap` is the report's address and then a `jmp_buf`. The bindings have MuJoCo time its every
# stage, which takes up to a fifth of a step, so whichever thread finds the clock on turns it off.
_MODULE = string.Template("""
@format = private constant [7 x i8] c"%s%s%s\\00"
@colon = private constant [3 x i8] c": \\00"
@nothing = private constant [1 x i8] zeroinitializer
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)
declare i32 @snprintf(ptr, i64, ptr, ...)

define internal void @jump(ptr %function, ptr %text) {
  %trap = call ptr @pthread_getspecific(i64 $key)
  %report = load ptr, ptr %trap
  %unnamed = icmp eq ptr %function, null
  %name = select i1 %unnamed, ptr @nothing, ptr %function
  %colon = select i1 %unnamed, ptr @nothing, ptr @colon
  call i32 (ptr, i64, ptr, ...) @snprintf(
    ptr %report, i64 $size, ptr @format, ptr %name, ptr %colon, ptr %text)
  %buffer = getelementptr i8, ptr %trap, i64 16
  call void @_longjmp(ptr %buffer, i32 1)
  unreachable
}
$handlers
define i32 @trapped(ptr %report, ptr %function $parameters) {
start:
  %trap = alloca [1024 x i8], align 16
  store ptr %report, ptr %trap
  call i32 @pthread_setspecific(i64 $key, ptr %trap)
  $install
  %clock = load atomic i64, ptr $clock monotonic, align 8
  %timed = icmp ne i64 %clock, 0
  br i1 %timed, label %untime, label %try
untime:
  store atomic i64 0, ptr $clock monotonic, align 8
  br label %try
try:
  %buffer = getelementptr i8, ptr %trap, i64 16
  %failed = call i32 @_setjmp(ptr %buffer) returns_twice
  %first = icmp eq i32 %failed, 0
  br i1 %first, label %call, label %finally
call:
  $call
  br label %finally
finally:
  $uninstall
  br i1 %timed, label %time, label %end
time:
  store atomic i64 %clock, ptr $clock monotonic, align 8
  br label %end
end:
  ret i32 %failed
}
""")
# Warnings are counted in the `MjData`, where the caller looks for them.
_TEXT_HANDLERS = """
define internal void @on_error(ptr %text) {
  call void @jump(ptr null, ptr %text)
  unreachable
}
define internal void @on_warning(ptr %text) {
  ret void
}
"""
_LOG_HANDLER = string.Template("""
define internal void @on_message(ptr %message) {
  %at_level = getelementptr i8, ptr %message, i64 $level
  %level = load i32, ptr %at_level
  %fatal = icmp eq i32 %level, $error
  br i1 %fatal, label %error, label %other
error:
  %at_function = getelementptr i8, ptr %message, i64 $func
  %function = load ptr, ptr %at_function
  %text = getelementptr i8, ptr %message, i64 $subject
  call void @jump(ptr %function, ptr %text)
  unreachable
other:
  ret void
}
""")


@functools.cache
def trapped_caller(result: str, parameters: tuple[str, ...]) -> int:
    """The address of `int trapped(report, function, ...)`, which gives 1 after an error.

    The function's types are LLVM's.
    """
    handlers, setters = _handlers()
    arguments = [f"{type} %a{i}" for i, type in enumerate(parameters)]
    call = f"call {result} %function({', '.join(arguments)})"
    text = _MODULE.substitute(
        key=_thread_key(),
        size=REPORT_SIZE,
        clock=_pointer(binary.CLOCK),
        handlers=handlers,
        install="\n".join(f"call void {_pointer(s)}(ptr {h})" for s, h in setters.items()),
        uninstall="\n".join(f"call void {_pointer(setter)}(ptr null)" for setter in setters),
        parameters="".join(f", {argument}" for argument in arguments),
        call=call if result == "void" else f"%out = {call}\nstore {result} %out, ptr %report",
    )
    return link(compile_text(text), ["trapped"])["trapped"]


def _handlers() -> tuple[str, dict[str, str]]:
    """Their text, and each by the function that installs it."""
    import mujoco

    if not hasattr(binary.library(), binary.LOG_HANDLER):
        setters = {binary.ERROR_HANDLER: "@on_error", binary.WARNING_HANDLER: "@on_warning"}
        return _TEXT_HANDLERS, setters
    try:
        offsets = {name: member.offset for name, member in struct("mjLogMessage").members.items()}
        text = _LOG_HANDLER.substitute(offsets, error=int(mujoco.mjtLogLevel.mjLOG_ERROR))
    except (AttributeError, KeyError) as error:
        raise binary.unsupported(f"it reports errors in an unknown way ({error!r})") from None
    return text, {binary.LOG_HANDLER: "@on_message"}


def _pointer(symbol: str) -> str:
    return f"inttoptr (i64 {binary.address_of_symbol(symbol)} to ptr)"


@functools.cache
def _thread_key() -> int:
    key = ctypes.c_uint64()
    if ctypes.CDLL(None).pthread_key_create(ctypes.byref(key), None):
        raise MemoryError("the process has no key left for a thread's own data")
    return key.value
