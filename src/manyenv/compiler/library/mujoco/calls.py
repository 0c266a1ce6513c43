"""Calls MuJoCo's C functions, with the checks that the bindings make and some that they do not."""

import ctypes
from typing import Any

import numpy as np

from manyenv.compiler.errors import SimulationError
from manyenv.compiler.library.mujoco import binary, trap
from manyenv.compiler.library.mujoco.members import (
    as_int,
    bindings_class,
    get_of_owner,
    member_of,
    size_of,
)
from manyenv.compiler.library.mujoco.signatures import STATE_SIZE, Parameter, Signature, signatures
from manyenv.compiler.library.mujoco.structure import CALLBACKS, DATA, MODEL
from manyenv.compiler.library.numpy.layout import is_contiguous
from manyenv.compiler.library.primitives import (
    abort,
    address_of,
    borrow,
    c_call,
    call_out_like,
    cast,
    host_value,
    read,
    stack_memory,
    unrolled,
    write,
)
from manyenv.compiler.library.registry import outlined, specialized, static

_LARGEST = 1e10  # `mjMAXVAL`.


class MujocoWarning(SimulationError):
    """MuJoCo has thrown away a state, controls or contacts. Its arguments are MuJoCo's numbers."""

    def __str__(self) -> str:
        import mujoco

        return mujoco.mju_warningText(*self.args)


@static
def _signature(name: str) -> Signature:
    return signatures()[name]


@static
def _order(name: str, given: int, keywords: tuple[str, ...]) -> tuple[int | str | None, ...]:
    """For each parameter: its place among the arguments, its keyword, or None if it is left out."""
    parameters = signatures()[name].parameters
    rest = [p.name if p.name in keywords else None for p in parameters[given:]]
    needed = [p for p in parameters[given:] if p.name not in keywords and not p.is_optional]
    if needed or given > len(parameters) or not set(keywords) <= set(rest):
        raise NotImplementedError(
            f"`{name}` is called with arguments that the compiler does not know"
        )
    return *range(given), *rest


def call(name: str, args: Any, keywords: Any) -> Any:
    signature, order = _signature(name), _order(name, len(args), tuple(keywords))
    words: Any = ()
    values: Any = ()
    for key in unrolled(order):
        values += (None if key is None else args[key] if type(key) is int else keywords[key],)
    given = {signature.parameters[i].name: values[i] for i in unrolled(range(len(values)))}
    for i in unrolled(range(len(values))):
        words += (_word(name, signature.parameters[i], values[i], given),)
    if "objid" in given and "objtype" in given:
        _check_object(given["m"], as_int(given["objtype"]), as_int(given["objid"]))
    if not _runs_engine(name):
        return _trapped(name, *words)
    _prepare(given["d"]._address_)
    result = _trapped(name, *words)
    _check_warnings(given["d"]._address_)
    return result


def step(m: Any, d: Any, nstep: Any = 1) -> None:
    for _ in range(as_int(nstep)):
        call("mj_step", (m, d), {})
    # MuJoCo would notice this only at the next step, which an episode that ends never takes.
    for name in unrolled(("qpos", "qvel")):
        for value in get_of_owner(d, DATA, name):
            if not abs(value) <= _LARGEST:
                abort(
                    SimulationError,
                    f"NaN, Inf or a huge value in {name}. The simulation is unstable.",
                )


@static
def _runs_engine(name: str) -> bool:
    parameters = signatures()[name].parameters
    if not any(p.name == "d" and p.item == DATA and p.is_written for p in parameters):
        return False
    if binary.has_callbacks():
        raise NotImplementedError(CALLBACKS)
    return True


@static
def _is_owner(parameter: Parameter, cls: type) -> bool:
    if isinstance(parameter.item, str) and not issubclass(
        cls, bindings_class("M" + parameter.item[1:])
    ):
        raise TypeError(f"`{parameter.name}` must be an {parameter.item}, not {cls.__name__}")
    return isinstance(parameter.item, str)


@specialized
def _word(function: str, parameter: Parameter, value: Any, given: Any) -> Any:
    """An argument as C takes it."""
    if _is_owner(parameter, type(value)):
        return address_of(borrow(value, value._address_, (), np.uint8), parameter.is_written)
    if parameter.shape is not None:
        if value is None and parameter.is_optional:
            return 0
        return _array(function, parameter, value, given)
    if parameter.item.kind == "f":
        return cast(float(value), parameter.item)
    number = as_int(bool(value) if isinstance(value, np.bool_) else value)
    if parameter.limit and not 0 <= number < get_of_owner(given["m"], MODEL, parameter.limit):
        raise IndexError(f"{function}() is given {number} as its {parameter.name}, which is no id")
    if not -(2**31) <= number < 2**31:
        raise TypeError(f"{function}() is given {number} as its {parameter.name}")
    return cast(number, np.int64 if parameter.item.itemsize == 8 else np.int32)


def _array(function: str, parameter: Parameter, value: Any, given: Any) -> Any:
    shape: Any = ()
    for length in unrolled(parameter.shape or ()):
        if length == STATE_SIZE:
            length = call("mj_stateSize", (given["m"], given[_state_keyword(function)]), {})
        shape += (get_of_owner(given["m"], MODEL, length) if type(length) is str else length,)
    array = value if parameter.is_written else np.ascontiguousarray(value, parameter.item)
    if not (isinstance(array, np.ndarray) and array.dtype == parameter.item):
        raise TypeError(f"{function}() needs an array of {parameter.item} as its {parameter.name}")
    is_column = len(shape) == 1 and array.shape == (*shape, 1)
    fits = array.shape == shape or is_column
    if not (fits and is_contiguous(array.shape, array.strides, array.itemsize)):
        raise TypeError(
            f"{function}() needs a contiguous array of shape {shape} as its {parameter.name}"
        )
    return address_of(array, parameter.is_written)


@static
def _state_keyword(function: str) -> str:
    return signatures()[function].parameters[-1].name


@static
def _counts_by_type() -> tuple[tuple[int, str], ...]:
    import mujoco

    counts = {"BODY": "nbody", "XBODY": "nbody", "GEOM": "ngeom", "SITE": "nsite", "CAMERA": "ncam"}
    return tuple((int(getattr(mujoco.mjtObj, f"mjOBJ_{of}")), n) for of, n in counts.items())


def _check_object(model: Any, object_type: int, index: int) -> None:
    for known_type, count in unrolled(_counts_by_type()):
        if object_type == known_type and not 0 <= index < get_of_owner(model, MODEL, count):
            raise IndexError(f"MuJoCo is given {index} as an objid, which is no id")


@static
def _machine_types(name: str) -> tuple[str, tuple[str, ...]]:
    def of(dtype: np.dtype, least: int) -> str:
        return {"d": "double", "f": "float"}.get(dtype.char, f"i{8 * max(dtype.itemsize, least)}")

    _, result, parameters = signatures()[name]
    words = ("i64" if p.shape or isinstance(p.item, str) else of(p.item, 4) for p in parameters)
    return "void" if result is None else of(result, 1), tuple(words)


@static
def _fatal_error() -> Any:
    import mujoco

    return mujoco.FatalError


def _text_at(address: int) -> str:
    return ctypes.string_at(address).decode(errors="replace")


def _trapped(name: str, *words: Any) -> Any:
    report = stack_memory(trap.REPORT_SIZE)
    caller = host_value(trap.trapped_caller, *_machine_types(name))
    if c_call(caller, np.int32, report, host_value(binary.address_of_symbol, name), *words):
        raise _fatal_error()(call_out_like("", _text_at, report))
    result = _signature(name).result
    return None if result is None else read(report, result).item()


@static
def _callback_names() -> tuple[str, ...]:
    return binary.callback_names()


@static
def _serious_warnings() -> tuple[int, ...]:
    """All but that of a near-singular inertia, which discards nothing."""
    import mujoco

    kinds = range(int(mujoco.mjtWarning.mjNWARNING))
    return tuple(kind for kind in kinds if kind != int(mujoco.mjtWarning.mjWARN_INERTIA))


def _warning(data: int, kind: int, name: str) -> int:
    start = data + member_of(DATA, "warning").offset + kind * size_of("mjWarningStat")
    return start + member_of("mjWarningStat", name).offset


@outlined
def _prepare(data: int) -> None:
    for name in unrolled(_callback_names()):
        if read(host_value(binary.address_of_symbol, name)):
            abort(SimulationError, CALLBACKS)
    # MuJoCo counts from zero again when it resets an unstable simulation, so a rise may not show.
    for kind in unrolled(_serious_warnings()):
        write(_warning(data, kind, "number"), np.int32(0))


@outlined
def _check_warnings(data: int) -> None:
    for kind in unrolled(_serious_warnings()):
        if read(_warning(data, kind, "number"), np.int32):
            abort(MujocoWarning, kind, cast(read(_warning(data, kind, "lastinfo"), np.int32), int))
