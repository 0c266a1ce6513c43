"""Seeds of 128 bits as four uint32 words, low first, which mean the same with x64 on or off."""

import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from manyenv.adapters.jax.arguments import is_traced
from manyenv.pool import arguments
from manyenv.pool.pure.moves import NEGATIVE, SEEDED, UNSEEDED, negative_seed

_OLD_KEY = "If this is a key from jax.random.PRNGKey, pass jax.random.wrap_key_data(key)"


class Seeds(NamedTuple):
    words: Any
    kinds: Any


def read_seeds(seed: Any, num_envs: int) -> Seeds:
    """Each row's seed, from any form that a pool takes, traced or not, or from a JAX key."""
    if seed is None:
        return Seeds(jnp.zeros((num_envs, 4), np.uint32), jnp.full(num_envs, UNSEEDED, np.uint8))
    if is_traced(seed):
        seed = jnp.asarray(seed)
    if not isinstance(seed, jax.Array):
        words, seeded = arguments.read_seeds(seed, num_envs)
        if isinstance(seed, int | np.integer):
            return count_from(read_seed(seed), jnp.arange(num_envs))
        return Seeds(words.view(np.uint32), np.where(seeded, SEEDED, UNSEEDED).astype(np.uint8))
    if seed.shape == () and jnp.issubdtype(seed.dtype, jax.dtypes.prng_key):
        bits = jax.random.bits(seed, (num_envs, 4), np.uint32)
        # 63 bits, as from a `SeedSequence`, so that a seed fits an int64.
        keep = np.array([2**32 - 1, 2**31 - 1, 0, 0], np.uint32)
        return Seeds(bits & keep, jnp.full(num_envs, SEEDED, np.uint8))
    if seed.shape == ():
        return count_from(read_seed(seed), jnp.arange(num_envs))
    # A key from `jax.random.PRNGKey` cannot be told from two seeds.
    may_be_key = seed.shape == (2,) and seed.dtype == np.uint32
    if may_be_key and num_envs == 2:
        warnings.warn(
            f"two uint32 values are read as one seed for each env. {_OLD_KEY}", stacklevel=3
        )
    if seed.shape != (num_envs,) or not jnp.issubdtype(seed.dtype, jnp.integer):
        raise ValueError(
            f"seeds must be an integer, {num_envs} of them or one key from jax.random.key; "
            f"got dtype {seed.dtype} and shape {seed.shape}"
            + (f". {_OLD_KEY}" if may_be_key else "")
        )
    return _split(seed)


def read_seed(seed: Any) -> Seeds:
    """One integer, traced or not."""
    if not isinstance(seed, jax.Array):
        return Seeds(arguments.read_seeds(seed, 1)[0].view(np.uint32)[0], np.uint8(SEEDED))
    if seed.shape != () or not jnp.issubdtype(seed.dtype, jnp.integer):
        raise TypeError(f"a seed must be an integer, got dtype {seed.dtype} and shape {seed.shape}")
    return _split(seed)


@jax.jit
def _split(seeds: jax.Array) -> Seeds:
    low = seeds.astype(np.uint32)
    zero = low & 0  # Under `vmap` over a mesh, it is split among devices as the seeds are.
    high = (seeds >> 32).astype(np.uint32) if seeds.dtype.itemsize == 8 else zero
    kinds = jnp.where(seeds < 0, NEGATIVE, SEEDED).astype(np.uint8)
    return Seeds(jnp.stack([low, high, zero, zero], -1), kinds)


@jax.jit
def count_from(first: Seeds, offsets: jax.Array) -> Seeds:
    """`first + offsets`."""
    carry, words = offsets.astype(np.uint32), []
    for word in first.words:
        words.append(word + carry)
        carry = (words[-1] < carry).astype(np.uint32)
    return Seeds(jnp.stack(words, -1), jnp.broadcast_to(first.kinds, offsets.shape))


def for_pool(words: np.ndarray, kinds: np.ndarray, rows: np.ndarray) -> Any:
    """The seeds of the rows in the mask `rows`, as `Pool.reset` takes them."""
    if (negative := rows & (kinds == NEGATIVE)).any():
        raise ValueError(negative_seed(int(negative.argmax())))
    if (kinds == UNSEEDED).all():
        return None
    wide = np.ascontiguousarray(words).view(np.uint64)
    if not kinds.any() and not wide[:, 1].any():
        return wide[:, 0].copy()
    pairs = zip(wide.tolist(), kinds.tolist(), strict=True)
    return [high << 64 | low if kind == SEEDED else None for (low, high), kind in pairs]
