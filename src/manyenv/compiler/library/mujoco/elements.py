"""Named access, as in `data.body("torso").xpos`, and the functions between names and ids.

An element is a record of its owner and its id. One that the env held before it was compiled has
the address and the shape of each of its arrays instead.
"""

from typing import Any

from manyenv.compiler.library.mujoco import structure as known
from manyenv.compiler.library.mujoco.members import as_int, is_record
from manyenv.compiler.library.primitives import (
    borrow,
    cast,
    constant_array,
    constants,
    get_field,
    is_choice,
    is_constant,
    load,
    read,
    record,
    unrolled,
    view,
)
from manyenv.compiler.library.registry import specialized, static


@specialized
def find(owner: Any, key: Any, cls: type, method: str) -> Any:
    return record(cls, _owner_=owner, _id_=_id_of(owner, key, method))


def _id_of(owner: Any, key: Any, method: str) -> Any:
    for structure in constants(owner._structure_):
        if isinstance(key, str) and is_choice(key):
            for name in constants(key):
                return known.element_id(structure, method, name)
        names = known.element_names(structure, method)
        if isinstance(key, str):
            if not key or key not in names:
                raise KeyError(f"Invalid name '{key}'")
            return names.index(key)
        index = as_int(key)
        if not 0 <= index < len(names):
            raise IndexError(f"Invalid index {index}. Valid indices from 0 to {len(names) - 1}")
        return index
    raise AssertionError


@static
def hidden_name(name: str) -> str:
    return f"_{name}_"


def get_of_element(element: Any, method: str, name: str) -> Any:
    if name == "id":
        return element._id_
    if not is_record(element):
        held = get_field(element, hidden_name(name))
        return held if name == "name" else borrow(element, *held)
    owner, index = element._owner_, element._id_
    for structure in constants(owner._structure_):
        if name == "name":
            return known.element_names(structure, method)[index]
        place = known.element_place(structure, method, name, index if is_constant(index) else None)
        if not is_constant(index):
            table = constant_array(known.element_table, structure, method, name)
            offset, shape = cast(load(table, index, 0), int), place.shape[:0]
            for axis in unrolled(range(len(place.shape))):
                length = place.shape[axis]
                shape += (cast(load(table, index, 1 + axis), int) if length is None else length,)
        elif place.is_constant:
            return constant_array(known.element_values, structure, method, name, index)
        else:
            offset, shape = place.rows[0][0], place.shape
        start = owner._address_ if place.pointer is None else read(owner._address_ + place.pointer)
        array = borrow(owner, start + offset, shape, place.dtype)
        return view(array, shape, array.strides, read_only=place.is_constant)
    raise AssertionError


def set_of_element(element: Any, value: Any, method: str, name: str) -> None:
    if name in ("id", "name"):
        raise AttributeError(f"property '{name}' has no setter")
    get_of_element(element, method, name)[...] = value


@static
def _id_by_name(names: tuple[str | None, ...], name: str) -> int:
    return names.index(name) if name in names else -1


@specialized
def name_to_id(m: Any, type: Any, name: Any) -> Any:
    if not isinstance(name, str):
        raise NotImplementedError("`mj_name2id` is given a name that is not a string")
    for structure in constants(m._structure_):
        for object_type in constants(type):
            names = _names(structure, object_type)
            if not is_choice(name):
                return names.index(name) if name in names else -1
            for option in constants(name):
                return _id_by_name(names, option)
    raise AssertionError


def id_to_name(m: Any, type: Any, id: Any) -> Any:
    for structure in constants(m._structure_):
        for object_type in constants(type):
            names, index = _names(structure, object_type), as_int(id)
            return names[index] if names and 0 <= index < len(names) else None
    raise AssertionError


def _names(structure: str, object_type: Any) -> Any:
    if not is_constant(object_type):
        raise NotImplementedError("the type of the MuJoCo object is known only at run time")
    return known.object_names(structure, as_int(object_type))
