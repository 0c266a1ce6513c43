"""What compiled code takes as constant in a model: its sizes, its names and how its parts connect.

A digest of these, the structure, is a hidden field of each `MjModel` and `MjData`. A change to it
therefore compiles the env again, and rows may differ in it. Everything else is read from memory.
"""

import functools
import hashlib
import threading
import weakref
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.library.mujoco.binary import has_callbacks
from manyenv.compiler.library.mujoco.structs import probe, struct
from manyenv.compiler.library.registry import static

MODEL, DATA = "mjModel", "mjData"
CALLBACKS = "a MuJoCo callback (mjcb_*) is installed, and would run outside the compiled env"

_CONNECTIONS = frozenset(
    "body_parentid body_rootid body_mocapid jnt_type jnt_bodyid dof_bodyid dof_jntid geom_bodyid "  # noqa: SIM905
    "site_bodyid eq_type actuator_trntype actuator_trnid actuator_biastype sensor_type "
    "sensor_dim hfield_nrow hfield_ncol numeric_size tuple_size tex_height tex_width "
    "tex_nchannel".split()
)
_samples: dict[str, weakref.WeakSet[Any]] = {}
_lock = threading.RLock()


class ArrayPlace(NamedTuple):
    """Where the arrays of one name are, for some of a model's bodies, joints or the like."""

    pointer: int | None  # The offset of the member that points to them. None if all are empty.
    dtype: np.dtype
    shape: tuple[int | None, ...]  # None where they differ.
    is_constant: bool
    rows: tuple[tuple[int, ...], ...]  # For each: its offset from that pointer, and its shape.


@static
def is_constant_array(kind: str, name: str) -> bool:
    is_index = name.endswith(("adr", "num")) and name != "dof_simplenum"
    return kind == MODEL and (is_index or name in _CONNECTIONS)


@functools.cache
def _constant_members() -> tuple[list[str], list[str]]:
    model = probe()[0]
    members = {n: member for n, member in struct(MODEL).members.items() if hasattr(model, n)}
    sizes = [name for name, member in members.items() if name[0] == "n" and not member.is_pointer]
    return sizes, [n for n, m in members.items() if m.is_pointer and is_constant_array(MODEL, n)]


def structure_of(obj: Any, kind: str) -> str:
    """Also keeps the object at hand, for as long as it lives, as a sample of that structure."""
    import mujoco

    model, (sizes, arrays) = obj if kind == MODEL else obj.model, _constant_members()
    facts = mujoco.__version__, has_callbacks(), [getattr(model, name) for name in sizes]
    parts = [repr(facts).encode(), model.names, *(getattr(model, n).tobytes() for n in arrays)]
    structure = f"{kind} {hashlib.sha256(b''.join(parts)).hexdigest()}"
    with _lock:
        _samples.setdefault(structure, weakref.WeakSet()).add(obj)
    return structure


@static
def kind_of(structure: str) -> str:
    return structure.partition(" ")[0]


def _sample(structure: str) -> Any:
    with _lock:
        known = list(_samples[structure])
    return next(obj for obj in known if structure_of(obj, kind_of(structure)) == structure)


@static
@functools.cache
def size(structure: str, name: str) -> int:
    return getattr(_sample(structure), name)


@static
@functools.cache
def array_form(structure: str, name: str) -> tuple[tuple[int, ...], np.dtype]:
    array = getattr(_sample(structure), name)
    if type(array) is not np.ndarray or not array.flags.c_contiguous:
        raise NotImplementedError(f"compiled code cannot read `{name}` of an {kind_of(structure)}")
    return array.shape, array.dtype


def values(structure: str, name: str) -> np.ndarray:
    return getattr(_sample(structure), name)


@static
@functools.cache
def object_names(structure: str, object_type: int) -> tuple[str | None, ...]:
    """What `mj_id2name` gives, up to the last that has a name."""
    import mujoco

    model = _sample(structure)
    # Even an object without a name takes one byte of the names.
    names = [mujoco.mj_id2name(model, object_type, i) for i in range(model.nnames)]
    while names and names[-1] is None:
        names.pop()
    return tuple(names)


@static
@functools.cache
def element_names(structure: str, method: str) -> tuple[str, ...]:
    """The names of all that a method of named access, such as `body`, can give."""
    find, names = getattr(_sample(structure), method), list[str]()
    try:
        while True:
            names.append(find(len(names)).name)
    except IndexError:
        return tuple(names)


@static
@functools.cache
def element_id(structure: str, method: str, key: int | str) -> int:
    return getattr(_sample(structure), method)(key).id


@static
@functools.cache
def element_place(structure: str, method: str, name: str, index: int | None) -> ArrayPlace:
    """For one element, or with None for all."""
    owner, kind = _sample(structure), kind_of(structure)
    indices = range(len(element_names(structure, method))) if index is None else [index]
    arrays = [getattr(getattr(owner, method)(i), name) for i in indices]
    if not arrays:
        raise IndexError(f"the model has no {method}")
    field, start = _holder(owner, kind, [array for array in arrays if array.size])
    if not all(array.flags.c_contiguous and array.ndim == arrays[0].ndim for array in arrays):
        raise NotImplementedError(f"compiled code cannot read `{name}` of a {method}")
    lengths = zip(*(array.shape for array in arrays), strict=True)
    return ArrayPlace(
        None if field is None else struct(kind).members[field].offset,
        arrays[0].dtype,
        tuple(axis[0] if len(set(axis)) == 1 else None for axis in lengths),
        field is not None and is_constant_array(kind, field),
        tuple((a.ctypes.data - start if a.size else 0, *a.shape) for a in arrays),
    )


def element_table(structure: str, method: str, name: str) -> Any:
    return element_place(structure, method, name, None).rows


def element_values(structure: str, method: str, name: str, index: int) -> np.ndarray:
    return getattr(getattr(_sample(structure), method)(index), name)


def _holder(owner: Any, kind: str, arrays: list[np.ndarray]) -> tuple[str | None, int]:
    """The owner's array that these are parts of, by its name and its address."""
    if not arrays:
        return None, 0
    for name, member in struct(kind).members.items():
        whole = getattr(owner, name, None) if member.is_pointer else None
        if type(whole) is np.ndarray and all(np.may_share_memory(whole, a) for a in arrays):
            return name, whole.ctypes.data
    raise NotImplementedError("compiled code cannot find this array in MuJoCo's memory")
