"""What can be learnt from the objects that `numba.njit` returns."""

import contextlib
import ctypes
import dis
import inspect
import itertools
import pickle
import sys
import types
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.library.numba import dtype_of
from manyenv.core.code_objects import nested_code

_checked: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def is_from_numba(value: Any) -> bool:
    return str(type(value).__module__).startswith("numba.")


def is_dispatcher(value: Any) -> bool:
    return is_from_numba(value) and hasattr(type(value), "get_call_template")


def _mentioned(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """The globals, captured values and attributes of modules that a function names."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    captured = {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}
    for code in nested_code(function.__code__):
        value = None
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                value = captured.get(name, function.__globals__.get(name))
            elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and inspect.ismodule(value):
                value = getattr(value, name, None)
            else:
                value = None
                continue
            yield name, value


def reachable(dispatcher: Any) -> list[Any]:
    """All that a dispatcher's code names, at any depth, and the dispatcher itself."""
    found, pending = {id(dispatcher): dispatcher}, [dispatcher]
    while pending:
        function = pending.pop()
        function = function.py_func if is_dispatcher(function) else function
        is_code = inspect.isfunction(function)
        if is_code and not str(function.__module__).startswith(("numba.", "numpy")):
            new = {id(v): v for _, v in _mentioned(function) if id(v) not in found}
            found |= new
            pending += new.values()
    return list(found.values())


def require_no_hidden_draws(dispatcher: Any) -> None:
    for value in reachable(dispatcher):
        module = type(getattr(value, "__self__", None)).__module__
        if module in ("random", "numpy.random.mtrand") or value is np.random.seed:
            raise Uncompilable(
                f"{dispatcher.__name__}() draws from Numba's own generator, which belongs to a "
                "thread and not to an env",
                "pass it `self.np_random`, or the numbers that you have drawn from that",
            )


def needs_the_gil(dispatcher: Any) -> bool:
    """Numba's default pool of threads ends the process if two callers use it at once."""
    return any(
        value.targetoptions.get("parallel")
        if is_dispatcher(value)
        else is_from_numba(value) and "ObjMode" in type(value).__name__
        for value in reachable(dispatcher)
    )


def with_bounds_checks(dispatcher: Any) -> Any:
    """A twin that raises at a bad index, where the original would reach another row's memory."""
    options = dispatcher.targetoptions
    # With `fastmath`, checks would change the order of a sum.
    if options.get("fastmath") or options.get("parallel") or options.get("boundscheck") is not None:
        return dispatcher
    if dispatcher not in _checked:
        function = dispatcher.py_func
        scope = dict(function.__globals__)
        copy = types.FunctionType(
            function.__code__, scope, None, function.__defaults__, function.__closure__
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        twin = type(dispatcher)(copy, dispatcher.locals, {**options, "boundscheck": True})
        _checked[dispatcher] = twin
        for name, value in _mentioned(function):
            if is_dispatcher(value) and scope.get(name) is value:
                scope[name] = with_bounds_checks(value)
        if not dispatcher._can_compile:  # noqa: SLF001
            for signature in dispatcher.nopython_signatures:
                twin.compile(signature)
            twin.disable_compile()
    return _checked[dispatcher]


def signature_for(dispatcher: Any, samples: Sequence[Any]) -> Any:
    """The one that Numba would run for such arguments. None if it has no machine code for them."""
    with contextlib.suppress(Exception):
        kinds = tuple(map(dispatcher.typeof_pyval, samples))
        if dispatcher._can_compile:  # noqa: SLF001
            dispatcher.compile(kinds)
            found = dispatcher.overloads[kinds]
            return None if found.objectmode else found.signature
        signatures = dispatcher.nopython_signatures
        return dispatcher.typingctx.resolve_overload(dispatcher.py_func, signatures, kinds, {})
    return None


def code_address(dispatcher: Any, place: int) -> int:
    """That of the machine code of `dispatcher.signatures[place]`."""
    found = dispatcher.overloads[dispatcher.signatures[place]]
    return found.library.get_pointer_to_function(found.fndesc.llvm_func_name)


def release_address() -> int:
    """That of the function which drops a reference to memory that Numba allocated."""
    return sys.modules["numba.core.runtime._nrt_python"].c_helpers["MemInfo_release"]


def is_tuple(kind: Any) -> bool:
    return type(kind).__name__.endswith("Tuple")


def examples_of(kind: Any, any_sign: bool = False) -> list[Any]:
    """One for each kind of value that Python can get from a result of this type.

    With `any_sign`, an int64 may be a uint64 instead.
    """
    name = type(kind).__name__
    if (dtype := dtype_of(kind)) is not None:
        is_wide = dtype == np.uint64 or (any_sign and dtype == np.int64)
        return [2**63 if is_wide else dtype.type(1).item()]
    if name == "Complex":
        return [1j]
    if name == "NoneType":
        return [None]
    if name == "Optional":
        return [None, *examples_of(kind.type, any_sign)]
    if name in ("UnicodeType", "StringLiteral"):
        return ["text"]
    if name.endswith("EnumMember"):
        return list(kind.instance_class)[:1]
    if name == "Array" and dtype_of(kind.dtype) is not None:
        return [np.ones((1,) * kind.ndim, kind.dtype.name)]
    if name == "List":
        return [examples_of(kind.dtype, any_sign)]
    if is_tuple(kind):
        cls = getattr(kind, "instance_class", tuple)
        parts = (examples_of(part, any_sign) for part in kind)
        return [tuple.__new__(cls, items) for items in itertools.product(*parts)]
    raise Uncompilable(
        f"a function under Numba returns a {kind}, which compiled code cannot hold",
        "return numbers, arrays, or tuples or lists of them",
    )


def can_hold(kind: Any) -> bool:
    with contextlib.suppress(Uncompilable):
        return bool(examples_of(kind))
    return False


class _Raised(ctypes.Structure):
    """The start of Numba's record of an exception: its class, arguments and place, pickled."""

    _fields_ = [("pickled", ctypes.c_void_p), ("size", ctypes.c_int32)]


def exception_at(address: int) -> BaseException:
    if not address:
        return RuntimeError("a function under Numba failed, and left no record of why")
    record = _Raised.from_address(address)
    cls, arguments, _ = pickle.loads(ctypes.string_at(record.pickled, record.size))
    # Those that are known only at run time have a placeholder.
    return cls(*(each for each in arguments or () if isinstance(each, str | int | float)))
