"""The state and parameters that a `CompiledEnv` class declares."""

import collections
import inspect
import re
import weakref
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from manyenv.compiler.abi import INT_MAX, INT_MIN, LOST_CARRY
from manyenv.compiler.library.low_bits import LowBits
from manyenv.core.values import SpaceMismatch, as_numbers, conform

_NOT_FIELDS = {"observation_space", "action_space", "max_episode_steps", "metadata", "render_mode"}
_SCALARS = {"bool": "bool", "bool_": "bool", "int": "int64", "float": "float64"} | {
    name: name
    for name in (
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
        "float32",
        "float64",
    )
}


class StateArray(np.ndarray):
    """Marks an array as each env's own state, where a plain array is a read-only table."""


def array(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """Declare array state in a `CompiledEnv`, in the class body or in `__init__`. Starts as zeros.

    Args:
        shape: The shape for one env. It is fixed once the env is built.
        dtype: A boolean, integer, float32 or float64 type.
    """
    if np.dtype(dtype).name not in _SCALARS:
        raise TypeError(f"array state must be bool, an integer, float32 or float64, not {dtype}")
    if shape == ():
        raise ValueError("array state needs a dimension; declare one number as `name: float`")
    return np.zeros(shape, dtype).view(StateArray)


@dataclass(frozen=True)
class Field:
    """The Python form converts what is assigned to a field just as compiled code does."""

    name: str
    is_parameter: bool
    is_array: bool
    dtype: np.dtype | None  # For a number. None for an array, or a constant such as a string.

    def convert(self, value: Any, current: Any, built: bool) -> Any:
        """`value` as it is stored. Until the env is `built`, an array may take a new shape."""
        if self.dtype is not None:
            return self._number(value, self.dtype)
        if not self.is_array or value is current:
            return value
        try:
            return self._array(value, current, built)
        except SpaceMismatch as mismatch:
            raise ValueError(f"self.{self.name} {mismatch}") from None

    def _number(self, value: Any, dtype: np.dtype) -> Any:
        if type(value) is float and dtype == np.float64:
            return value
        given = np.asarray(value)
        if given.ndim or given.dtype.kind not in ("biuf" if dtype.kind == "f" else "biu"):
            raise TypeError(f"self.{self.name} holds one {type_name(dtype)}, got {value!r:.80}")
        number = given.astype(dtype)[()]
        if dtype.kind != "f" and number != given:
            raise OverflowError(f"self.{self.name} holds one {type_name(dtype)}, got {value}")
        return python_number(number)

    def _array(self, value: Any, current: np.ndarray | None, built: bool) -> np.ndarray:
        given = as_numbers(value)
        if current is not None and (built or not isinstance(value, StateArray)):
            if built and given.dtype.kind == "f" != current.dtype.kind:
                raise TypeError(f"self.{self.name} holds {current.dtype}, got {given.dtype}")
            given = conform(given, current.shape if built else given.shape, current.dtype)
        if not self.is_parameter:
            return given.copy()
        table = given.view()
        table.flags.writeable = False
        return table


def split_int(number: int | LowBits) -> tuple[int, int]:
    """What the primitive `low_and_carry` gives."""
    bits = number if isinstance(number, int) else number & 2**64 - 1
    carry, low = divmod(bits - INT_MIN, 2**64)
    is_whole = isinstance(number, int) and INT_MIN <= carry <= INT_MAX
    return low + INT_MIN, carry if is_whole else LOST_CARRY


def joined_int(low: int, carry: int) -> int | LowBits:
    return LowBits(low, 64) if carry == LOST_CARRY else low + (carry << 64)


def is_python_int(value: Any) -> bool:
    return type(value) is int or type(value) is LowBits


def python_number(number: Any) -> Any:
    """`int`, `float` and `bool` fields hold Python's own numbers; other dtypes hold NumPy's."""
    return number.item() if number.dtype.name in ("bool", "int64", "float64") else number


def type_name(dtype: np.dtype) -> str:
    return {"int64": "int", "float64": "float"}.get(dtype.name, dtype.name)


_declared: weakref.WeakKeyDictionary[type, dict[str, Field]] = weakref.WeakKeyDictionary()


def fields_of(cls: type) -> dict[str, Field]:
    # Not at class creation: a class that arrives by pickle gets its body afterwards.
    if cls not in _declared:
        _declared[cls] = _read_fields(cls)
    return _declared[cls]


def is_mutable_object(value: Any) -> bool:
    """A container or a record, which is state if the env's code changes it."""
    if is_dataclass(value) and not isinstance(value, type):
        return not value.__dataclass_params__.frozen  # type: ignore[attr-defined]
    return isinstance(value, list | dict | set | collections.deque)


def has_default(cls: type, name: str) -> bool:
    """`CompiledEnv`'s own `elapsed_steps` is no default for a field of that name."""
    own = (base for base in cls.__mro__ if not base.__module__.startswith("manyenv.sources."))
    return any(name in vars(base) for base in own)


def _read_fields(cls: type) -> dict[str, Field]:
    annotations: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith(("gymnasium.", "manyenv.sources.")):
            annotations |= {
                k: np.ndarray for k, v in vars(base).items() if isinstance(v, StateArray)
            }
            annotations |= inspect.get_annotations(base)
    fields = {}
    for name, annotation in annotations.items():
        # Annotations may be strings, so all are read by name.
        text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
        default = inspect.getattr_static(cls, name, None)
        if name in _NOT_FIELDS or "ClassVar" in text or isinstance(default, property):
            continue
        scalar = _SCALARS.get(re.sub(r"^(np|numpy)\.", "", text))
        is_array = isinstance(default, np.ndarray) or bool(
            re.fullmatch(r"[\w.]*ndarray(\[.*\])?", text, re.IGNORECASE)
        )
        is_parameter = has_default(cls, name) and not isinstance(default, StateArray)
        if is_parameter and default is None:
            # A placeholder for `__init__` to fill in.
            scalar, is_array = None, False
        if is_parameter or is_array or scalar:
            fields[name] = Field(name, is_parameter, is_array, np.dtype(scalar) if scalar else None)
    return fields
