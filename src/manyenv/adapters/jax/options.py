"""Reset options as arrays, which may be traced."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from manyenv.adapters.jax.arguments import is_traced
from manyenv.core.errors import did_you_mean
from manyenv.core.recipe import PerEnv, one_each
from manyenv.core.values import SpaceMismatch, as_numbers, conform


class OptionForm(NamedTuple):
    """What is known of an option before it has a value."""

    name: str
    by_row: bool
    # If set, its array holds 32-bit words of this 64-bit dtype, which JAX would otherwise narrow.
    wide: np.dtype | None


Forms = tuple[OptionForm, ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Options:
    forms: Forms = field(metadata={"static": True})
    arrays: tuple[Any, ...]


NO_OPTIONS = Options((), ())


def read_options(options: Any, num_envs: int, fixed: Mapping[str, np.dtype] | None) -> Options:
    """`fixed` has the dtype of each option that the envs take, if they are compiled."""
    if options is None:
        return NO_OPTIONS
    if not isinstance(options, Mapping) or "reset_mask" in options:
        raise TypeError(
            "options must be a dict of numbers, or of arrays with an entry for each env, and "
            f"without 'reset_mask'; got {options!r:.80}"
        )
    forms, arrays = [], []
    for name, value in options.items():
        if fixed is not None and name not in fixed:
            hint = did_you_mean(name, list(fixed))
            warnings.warn(f"the env ignores the reset option {name!r}.{hint}", stacklevel=3)
            continue
        value = one_each(value, name, num_envs) if isinstance(value, PerEnv) else value
        try:
            array = _read(value, num_envs, None if fixed is None else fixed[name])
        except SpaceMismatch as mismatch:
            raise ValueError(f"the reset option {name!r} {mismatch}") from None
        is_wide = isinstance(array, np.ndarray) and array.dtype.itemsize == 8
        forms.append(OptionForm(name, array.ndim > 0, array.dtype if is_wide else None))
        arrays.append(array[..., None].copy().view(np.uint32) if is_wide else array)
    return Options(tuple(forms), tuple(arrays))


def _read(value: Any, num_envs: int, dtype: np.dtype | None) -> Any:
    array: Any = jnp.asarray(value) if is_traced(value) else as_numbers(jax.device_get(value))
    if array.shape[:1] not in ((), (num_envs,)) or (dtype is not None and array.ndim > 1):
        raise SpaceMismatch(
            f"must be a number, or have an entry for each of {num_envs} envs; "
            f"got shape {array.shape}"
        )
    if jnp.issubdtype(array.dtype, jnp.floating) and array.dtype.itemsize < 4:
        array = array.astype(np.float32)
    if dtype is None:
        return array
    if isinstance(array, np.ndarray):
        return conform(np.broadcast_to(array, num_envs), (num_envs,), dtype)
    if dtype.kind != "f" and not np.can_cast(array.dtype, dtype):
        raise SpaceMismatch(f"must fit {dtype}, got {array.dtype}")
    return jnp.broadcast_to(array, num_envs)


def options_for_pool(forms: Forms, arrays: Sequence[np.ndarray]) -> dict[str, Any] | None:
    """Once the arrays have values. An env gets Python's numbers, or arrays of its own."""
    options: dict[str, Any] = {}
    for (name, by_row, wide), given in zip(forms, arrays, strict=True):
        array = given.copy() if wide is None else given.copy().view(wide)[..., 0]
        values = array.tolist() if array.ndim <= 1 else list(array)
        options[name] = PerEnv(values) if by_row else values
    return options or None
