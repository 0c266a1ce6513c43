"""What can be checked of actions, masks and ids before they have values."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from manyenv.core.layout import Layout
from manyenv.core.values import SpaceMismatch, as_numbers
from manyenv.pool.arguments import check_mask


def is_traced(value: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def as_array(value: Any, name: str) -> Any:
    """`value` as JAX will see it. With x64 off, JAX itself would cut a large integer in silence."""
    if isinstance(value, jax.Array):
        return value
    if is_traced(value):
        return jnp.asarray(value)
    try:
        array = as_numbers(value)
    except SpaceMismatch as mismatch:
        raise ValueError(f"{name} {mismatch}") from None
    narrow = array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
    if array.dtype.kind != "f" and (changed := narrow != array).any():
        raise ValueError(f"{name} holds {array[changed][0]}, which does not fit {narrow.dtype}")
    return narrow


def read_actions(layout: Layout, actions: Any, count: int) -> list[Any]:
    """One batch for each leaf, of booleans, integers, float32 or float64."""
    try:
        parts = layout.split(actions)
    except SpaceMismatch as mismatch:
        raise ValueError(f"{mismatch}; each of its leaves holds a batch") from None
    batches = []
    for leaf, part in zip(layout.leaves, parts, strict=True):
        batch = as_array(part, f"the batch of {leaf.name}")
        if batch.shape != (count, *leaf.shape):
            raise ValueError(
                f"the batch of {leaf.name} for {count} envs must have shape "
                f"{(count, *leaf.shape)}, got shape {batch.shape}"
            )
        if jnp.issubdtype(batch.dtype, jnp.floating) and batch.dtype.itemsize < 4:
            batch = batch.astype(np.float32)
        if getattr(batch.dtype, "kind", "V") not in "biuf":
            raise ValueError(f"the batch of {leaf.name} must hold real numbers, got {batch.dtype}")
        batches.append(batch)
    return batches


def read_mask(mask: Any, num_envs: int) -> Any:
    return None if mask is None else check_mask(as_array(mask, "the mask"), num_envs)


def read_env_ids(env_ids: Any, num_envs: int) -> Any:
    array = as_array(np.arange(num_envs) if env_ids is None else env_ids, "env_ids")
    if array.ndim != 1 or not jnp.issubdtype(array.dtype, jnp.integer):
        raise ValueError(
            f"env_ids must be a list of integers, got dtype {array.dtype} and shape {array.shape}"
        )
    return array


def read_state(state: Any, words: int) -> Any:
    if getattr(state, "dtype", None) != np.uint32 or state.shape != (words,):
        raise ValueError(
            f"the state must be what init() and later calls of this sim return, {words} uint32 "
            f"words; got {state!r:.80}"
        )
    return state
