"""Whether a value fits a space, and its conversion without loss."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from manyenv.core.copies import CopyArray, own_copy

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_REAL = (int, float, np.floating, np.integer, np.bool_)


class SpaceMismatch(ValueError):
    """A value does not fit. `index` is where in the array, if a single element is at fault."""

    def __init__(self, message: str, index: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.index = index


def as_numbers(value: Any) -> np.ndarray:
    """Lists, scalars and CPU tensors as a numeric array, copying only where it must."""
    if getattr(value, "requires_grad", False):
        value = value.detach()
    try:
        array = np.asarray(value)
        if array.dtype == object:
            array = np.asarray(value := array.tolist())
    except (TypeError, ValueError) as error:
        raise SpaceMismatch(f"cannot be read as an array of numbers ({error})") from None
    if array.dtype.kind not in "biuf":
        raise SpaceMismatch(f"must hold real numbers, got {value!r:.80}")
    is_listed = isinstance(value, list | tuple) and array.dtype == np.float64 and array.size
    return _unrounded(value, array) if is_listed else array


def _unrounded(items: Any, floats: np.ndarray) -> np.ndarray:
    """NumPy reads `[2**63 + 1, 5]` as floats, though an integer dtype holds both exactly."""
    if not 2**53 <= np.abs(floats).max() <= 2**64 or (floats != np.floor(floats)).any():
        return floats
    whole = [int(item) for item in np.asarray(items, object).flat]
    dtype = np.int64 if min(whole) < 0 else np.uint64
    fits = np.iinfo(dtype).min <= min(whole) and max(whole) <= np.iinfo(dtype).max
    if not fits or whole == floats.ravel().tolist():
        return floats
    return np.array(whole, dtype).reshape(floats.shape)


def conform(value: Any, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """`value` with exactly this shape and dtype. Floats may round; nothing else may change."""
    array = as_numbers(value)
    if array.shape != shape:
        got = f"shape {array.shape}" if array.shape else f"the scalar {array}"
        raise SpaceMismatch(f"must have shape {shape}, got {got}")
    if dtype.kind == "f" or np.can_cast(array.dtype, dtype):
        return array.astype(dtype, copy=False)
    with np.errstate(invalid="ignore"):
        cast = array.astype(dtype)
    changed = cast != array
    if changed.any():
        index = first_true(changed)
        raise SpaceMismatch(f"must fit {dtype}, got {array[index]}", index)
    return cast


def read_number(value: Any, name: str) -> float:
    if isinstance(value, _REAL):
        try:
            return float(value)
        except OverflowError:
            raise SpaceMismatch(f"{name} is an integer too large for a float") from None
    try:
        array = as_numbers(value)
    except SpaceMismatch as mismatch:
        raise SpaceMismatch(f"{name} {mismatch}") from None
    if array.size != 1:
        hint = ". A vector needs an env with a `reward_space`" if name == "reward" else ""
        raise SpaceMismatch(f"{name} must be one number, got shape {array.shape}{hint}")
    return float(array.item())


def read_vector(value: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    try:
        return conform(value, shape, np.dtype(np.float64))
    except SpaceMismatch as mismatch:
        raise SpaceMismatch(f"{name} {mismatch}") from None


def own_info(info: Any, copy_array: CopyArray = np.ndarray.copy) -> dict[Any, Any]:
    if type(info) is dict:
        return own_copy(info, copy_array)
    if not isinstance(info, Mapping):
        raise SpaceMismatch(f"info must be a dict, got {info!r:.80}")
    return own_copy(dict(info))


def on_host(value: Any) -> Any:
    """A tensor, from any device, as an array. Anything else is returned as it is."""
    if not hasattr(value, "detach"):
        return value
    try:
        return value.detach().cpu().numpy()
    except TypeError:
        # NumPy has no bfloat16, which a policy under autocast gives.
        return value.detach().cpu().float().numpy()


def first_true(flags: np.ndarray) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(flags.argmax(), flags.shape))


def batches_as_tuple(space: spaces.Space) -> bool:
    """Whether Gymnasium knows no batched form of this space but a tuple of its values."""
    return batch_space.dispatch(type(space)) is batch_space.dispatch(spaces.Space)


def batch_values(space: spaces.Space, values: Sequence[Any]) -> Any:
    """Gymnasium's batched form, which a user may have registered for a space of their own."""
    empty: Any = create_empty_array(space, len(values))
    return concatenate(space, values, empty)


def unbatch_values(space: spaces.Space, batch: Any, count: int) -> list[Any]:
    """The inverse of `batch_values`."""
    if batches_as_tuple(space):
        return list(batch)
    return list(iterate(batch_space(space, count), batch))


def defines_equality(value: Any) -> bool:
    return any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])


def check_kind(space: spaces.Space, value: Any) -> None:
    """Refuse a value of the wrong kind for a space of variable size.

    Bounds, lengths and character sets pass, as a Box's bounds do. So does anything in a
    user-defined space, whose `contains` may be missing or slow.
    """
    if isinstance(space, spaces.Text):
        if not isinstance(value, str):
            raise SpaceMismatch(f"must be a str, got {value!r:.80}")
    elif isinstance(space, spaces.Graph):
        if not isinstance(value, spaces.GraphInstance):
            raise SpaceMismatch(f"must be a GraphInstance, got {value!r:.80}")
    elif isinstance(space, spaces.OneOf):
        count = len(space.spaces)
        if not (isinstance(value, tuple | list) and len(value) == 2 and value[0] in range(count)):
            raise SpaceMismatch(f"must be (index below {count}, value), got {value!r:.80}")
    elif isinstance(space, spaces.Sequence) and not hasattr(value, "__len__"):
        raise SpaceMismatch(f"must be a sequence, got {value!r:.80}")


def integer_limits(space: spaces.Space) -> tuple[np.ndarray, np.ndarray] | None:
    """The least and greatest action allowed. A Box has none: policies overshoot its bounds."""
    if isinstance(space, spaces.Discrete):
        return np.asarray(space.start), np.asarray(space.start + (space.n - 1))
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + (space.nvec - 1)
    if isinstance(space, spaces.MultiBinary):
        return np.asarray(0), np.asarray(1)
    return None
