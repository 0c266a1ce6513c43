"""The layout of MuJoCo's structs, from the description of its headers that the package ships.

It is believed only after it has been compared with what the bindings give for a small model.
"""

import ctypes
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.library.mujoco.binary import library, unsupported

NUMBERS = {
    name: np.dtype(code)
    for code, names in {
        "d": ("mjtNum", "double"),
        "f": ("float",),
        "i": ("int",),
        "I": ("unsigned int",),
        "?": ("mjtBool",),
        "B": ("mjtByte", "char"),
        "int64": ("mjtSize", "int64_t"),
        "uint64": ("size_t", "uintptr_t", "uint64_t"),
    }.items()
    for name in names
}
_POINTER = ctypes.sizeof(ctypes.c_void_p)
_PROBE = """
<mujoco><worldbody><geom type="plane" size="1 1 1"/>
  <body pos="0 0 .09"><freejoint/><geom size=".1"/><site name="s"/>
    <body pos="0 0 .3"><joint name="j"/><geom size=".1"/></body></body></worldbody>
  <actuator><motor joint="j"/></actuator><sensor><gyro site="s"/></sensor></mujoco>
"""


class Member(NamedTuple):
    offset: int
    item: Any  # A dtype, the name of a struct, or None for what has no use here.
    shape: tuple[Any, ...]  # Behind a pointer, a length may be the name of another member.
    is_pointer: bool


class Struct(NamedTuple):
    members: dict[str, Member]
    size: int
    alignment: int


@functools.cache
def struct(name: str) -> Struct:
    from mujoco.introspect.structs import STRUCTS

    return _lay_out(STRUCTS[name].fields)


def _lay_out(fields: Any) -> Struct:
    members, size, widest = {}, 0, 1
    for field in fields:
        declared, shape = field.type, ()
        if hasattr(declared, "extents"):
            declared, shape = declared.inner_type, tuple(declared.extents)
        if is_pointer := hasattr(declared, "inner_type"):
            each = alignment = _POINTER
            name = getattr(declared.inner_type, "name", None)
            item = NUMBERS.get(str(name), name)
        elif hasattr(declared, "fields"):
            item, (_, each, alignment) = None, _lay_out(declared.fields)
        elif declared.name in NUMBERS:
            item = NUMBERS[declared.name]
            each, alignment = item.itemsize, item.alignment
        else:
            item, (_, each, alignment) = declared.name, struct(declared.name)
        offset, widest = size + -size % alignment, max(widest, alignment)
        size = offset + each * math.prod(shape)
        shape = tuple(field.array_extent or ()) if is_pointer else shape
        members[field.name] = Member(offset, item, shape, is_pointer)
    return Struct(members, size + -size % widest, widest)


def address_of_struct(obj: Any) -> int:
    """Of an `MjModel` or an `MjData`."""
    return obj._address  # noqa: SLF001


def pointer_in(obj: Any, kind: str, name: str) -> int:
    at = address_of_struct(obj) + struct(kind).members[name].offset
    return ctypes.c_void_p.from_address(at).value or 0


def address_by_array(obj: Any, kind: str) -> int:
    """The address of a smaller struct, which the bindings tell only through an array in it."""
    name, member = next(pair for pair in struct(kind).members.items() if pair[1].shape)
    return getattr(obj, name).ctypes.data - member.offset


@functools.cache
def probe() -> tuple[Any, Any]:
    """A model and its data, which the layouts are known to fit. Raises `NotImplementedError`."""
    import mujoco

    library()
    model = mujoco.MjModel.from_xml_string(_PROBE)
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, 3)
    try:
        start = address_of_struct(model)
        _compare(model, "mjModel", start)
        _compare(model.opt, "mjOption", start + struct("mjModel").members["opt"].offset)
        _compare(model.stat, "mjStatistic", start + struct("mjModel").members["stat"].offset)
        _compare(data, "mjData", address_of_struct(data))
        _compare(data.contact[0], "mjContact", pointer_in(data, "mjData", "contact"))
        warnings = address_of_struct(data) + struct("mjData").members["warning"].offset
        for items, kind, at, name in (
            (data.contact, "mjContact", pointer_in(data, "mjData", "contact"), "dist"),
            (data.warning, "mjWarningStat", warnings, "number"),
        ):
            column, (members, size, _) = getattr(items, name), struct(kind)
            if (column.ctypes.data, column.strides) != (at + members[name].offset, (size,)):
                raise LookupError(kind)
    except (ImportError, AttributeError, LookupError) as error:
        raise unsupported(f"its structs are not as it describes them ({error!r})") from None
    return model, data


def _compare(obj: Any, kind: str, start: int) -> None:
    for name, (offset, item, shape, is_pointer) in struct(kind).members.items():
        value = getattr(obj, name, None) if isinstance(item, np.dtype) else None
        if type(value) is np.ndarray and value.size and not value.flags.owndata:
            at = (
                ctypes.c_void_p.from_address(start + offset).value if is_pointer else start + offset
            )
            fits = (value.ctypes.data, value.itemsize) == (at, item.itemsize)
        elif isinstance(value, int | float) and not (shape or is_pointer):
            fits = np.frombuffer(ctypes.string_at(start + offset, item.itemsize), item)[0] == value
        else:
            continue
        if not fits:
            raise LookupError(f"{kind}.{name}")
