"""Masks, row ids and seeds as callers give them, checked and put in one form."""

import operator
from typing import Any

import numpy as np

from manyenv.core.buffers import SEED_LIMIT
from manyenv.core.device import TorchOps
from manyenv.core.values import SpaceMismatch, as_numbers

Seed = int | np.integer | np.random.SeedSequence | list | tuple | np.ndarray | None
# Each row's seed as two words, and which rows have one.
SeedWords = tuple[np.ndarray, np.ndarray]
_WORD = 2**64


def read_reset(
    options: Any, mask: Any, num_envs: int, device: TorchOps | None
) -> tuple[Any, dict[str, Any] | None]:
    """The mask of the rows to reset, or None for all, and the options for their envs."""
    if options is not None and not isinstance(options, dict):
        raise TypeError(f"options must be a dict, got {options!r:.80}")
    if options is not None and "reset_mask" in options:
        if mask is not None:
            raise ValueError("give either mask= or options['reset_mask'], not both")
        options = dict(options)
        mask = options.pop("reset_mask")
    return None if mask is None else read_mask(mask, num_envs, device), options


def read_mask(mask: Any, num_envs: int, device: TorchOps | None = None) -> Any:
    """A copy: an array, or a tensor on `device`."""
    if device is not None and device.xp.is_tensor(mask):
        return device.send(check_mask(mask, num_envs, device.xp.bool)).clone()
    array = check_mask(np.array(np.asarray(mask)), num_envs)
    return array if device is None else device.send(array)


def check_mask(mask: Any, num_envs: int, boolean: Any = np.bool_) -> Any:
    """For an array of any library, whose dtype for truth values is `boolean`."""
    # Integers are refused even when 0 or 1: they are as likely to be meant as row ids.
    if mask.dtype != boolean or mask.shape != (num_envs,):
        raise ValueError(
            f"a mask must hold {num_envs} booleans, one for each env; "
            f"got dtype {mask.dtype} and shape {tuple(mask.shape)}"
        )
    return mask


def read_env_ids(env_ids: Any, num_envs: int) -> np.ndarray:
    if env_ids is None:
        return np.arange(num_envs)
    try:
        rows = as_numbers(env_ids)
    except SpaceMismatch as mismatch:
        raise ValueError(f"env_ids {mismatch}") from None
    if rows.ndim > 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise ValueError(f"env_ids must be a list of integers, got {env_ids!r:.80}")
    ordered = rows.flatten()
    ordered.sort()
    for row in (ordered.item(0), ordered.item(-1)) if rows.size else ():
        if not 0 <= row < num_envs:
            raise ValueError(f"env_ids names env {row}; the rows are 0 to {num_envs - 1}")
    if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise ValueError(f"env_ids names env {twice[0]} more than once")
    return rows.astype(np.int64).reshape(-1)


def read_seeds(seed: Seed, num_envs: int) -> SeedWords:
    words = np.zeros((num_envs, 2), np.uint64)
    seeded = np.full(num_envs, seed is not None)
    if seed is None:
        pass
    elif isinstance(seed, np.random.SeedSequence):
        # Not `spawn`, which changes its argument. 63 bits, so that a seed fits an int64.
        words[:, 0] = seed.generate_state(num_envs, np.uint64) >> np.uint64(1)
    elif isinstance(seed, list | tuple | range) or np.ndim(seed) > 0:
        seeds: Any = seed
        if len(seeds) != num_envs:
            raise ValueError(f"a list of seeds needs {num_envs}, one an env; got {len(seeds)}")
        if isinstance(seed, np.ndarray) and seed.ndim == 1 and seed.dtype.kind in "iu":
            _read_seed(seed.min())
            words[:, 0] = seed
            return words, seeded
        for row, one in enumerate(seeds):
            seeded[row] = one is not None
            if one is not None:
                words[row, 1], words[row, 0] = divmod(_read_seed(one), _WORD)
    else:
        first = _read_seed(seed)
        _read_seed(first + num_envs - 1)
        high, low = map(np.uint64, divmod(first, _WORD))
        words[:, 0] = low + np.arange(num_envs, dtype=np.uint64)
        words[:, 1] = high + (words[:, 0] < low)
    return words, seeded


def _read_seed(seed: Any) -> int:
    try:
        number = operator.index(seed)
    except TypeError:
        raise TypeError(
            f"a seed must be an integer, a list of them or a SeedSequence, got {seed!r:.80}"
        ) from None
    if not 0 <= number < SEED_LIMIT:
        raise ValueError(f"a seed must be at least 0 and below 2**128, got {number}")
    return number
