"""Pickles a view of a MuJoCo model or its data as the path to it, so that it stays a view."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.core.numpy_versions import byte_bounds
from manyenv.state import overlaps
from manyenv.state.objects import is_a

_ELEMENT = re.compile(r"_(MjModel|MjData)(\w+)Views")
_STRUCTS = {"MjOption": "opt", "MjStatistic": "stat"}


def is_owner(value: Any) -> bool:
    return is_a(value, "mujoco.MjModel") or is_a(value, "mujoco.MjData")


def is_part(value: Any) -> bool:
    """Whether it is a view such as `model.opt` or `data.body("torso")`."""
    name = type(value).__name__
    is_ours = type(value).__module__ == "mujoco._structs"
    return is_ours and (name in _STRUCTS or bool(_ELEMENT.fullmatch(name)))


def reduce_view(value: Any, owners: list[Any]) -> tuple[Any, ...] | None:
    """How to pickle a part or an array. None if it is in none of these owners."""
    for owner in owners:
        if type(value) is np.ndarray:
            start, stop = byte_bounds(value)
            for path, whole in _arrays_of(owner):
                if whole.ctypes.data <= start and stop <= whole.ctypes.data + whole.nbytes:
                    form = value.shape, value.strides, value.dtype, value.flags.writeable
                    return array_view, (owner, path, value.ctypes.data - whole.ctypes.data, *form)
        elif found := _ELEMENT.fullmatch(type(value).__name__):
            method = found[2].lower()
            try:
                if is_a(owner, f"mujoco.{found[1]}") and element(owner, method, value.id) is value:
                    return element, (owner, method, value.id)
            except IndexError:
                continue
        elif (name := _STRUCTS.get(type(value).__name__)) and getattr(owner, name, None) is value:
            return getattr, (owner, name)
    return None


def _arrays_of(owner: Any) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    """Its arrays that stay at one address. The bindings build any other anew at each access."""
    for path in ((), *((name,) for name in _STRUCTS.values() if hasattr(owner, name))):
        holder = functools.reduce(getattr, path, owner)
        for name in dir(holder):
            array = None if name[0] == "_" else getattr(holder, name)
            if type(array) is np.ndarray and array is getattr(holder, name):
                yield (*path, name), array


# Pickles name the functions below, so a move needs an entry in `moved.py`.


def array_view(owner: Any, path: tuple[str, ...], *place: Any) -> np.ndarray:
    return overlaps.view(functools.reduce(getattr, path, owner), *place)


def element(owner: Any, method: str, index: int) -> Any:
    return getattr(owner, method)(index)
