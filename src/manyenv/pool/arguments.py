"""Masks, row ids, options and seeds as callers give them, checked and put in one form."""

import operator
from typing import Any

import numpy as np

from manyenv.core.buffers import SEED_LIMIT
from manyenv.core.device import TorchOps
from manyenv.core.recipe import PerEnv, one_each
from manyenv.core.shard import RowOptions
from manyenv.core.values import SpaceMismatch, as_numbers

Seed = int | np.integer | np.random.SeedSequence | list | tuple | np.ndarray | None
# Each row's seed as two words, and which rows have one.
SeedWords = tuple[np.ndarray, np.ndarray]
Options = dict[str, Any] | PerEnv | None
_WORD = 2**64
_SCALARS = frozenset({bool, int, float, str, np.bool_, np.int32, np.int64, np.float32, np.float64})


class AutomaticReset(dict):
    """Marks a reset as standing in for an autoreset. As options, it passes through wrappers."""


def read_reset(options: Any, mask: Any, num_envs: int, device: TorchOps | None) -> tuple[Any, Any]:
    """The mask of the rows to reset, or None for all, and the options for their envs."""
    if isinstance(options, dict) and "reset_mask" in options:
        if mask is not None:
            raise ValueError("give either mask= or options['reset_mask'], not both")
        options = dict(options)
        mask = options.pop("reset_mask")
    options = None if options is None else read_options(options, num_envs)
    return None if mask is None else read_mask(mask, num_envs, device), options


def read_options(options: Any, count: int) -> dict[str, Any] | RowOptions:
    """The dict that all `count` rows share, or else each one's."""
    if isinstance(options, PerEnv):
        each = one_each(options, "options", count)
    elif not isinstance(options, dict):
        raise TypeError(f"options must be a dict, or a PerEnv of dicts; got {options!r:.80}")
    else:
        varied = {k: one_each(v, k, count) for k, v in options.items() if isinstance(v, PerEnv)}
        if not varied:
            _require_no_mask(options)
            return options
        each = [options | {k: v[row] for k, v in varied.items()} for row in range(count)]
    places: dict[Any, int] = {}
    choices: list[Any] = []
    numbers = []
    for row, own in enumerate(each):
        if own is not None and not isinstance(own, dict):
            raise TypeError(f"the options of env {row} must be a dict or None, got {own!r:.80}")
        # Rows whose options are equal can be reset together.
        is_plain = type(own) is dict and _SCALARS.issuperset(map(type, (*own, *own.values())))
        # With their types, since NumPy 1 prints a float32 as it does a float.
        key = (repr(own), *map(type, own.values())) if own is not None and is_plain else id(own)
        numbers.append(places.setdefault(key, len(places)))
        if len(choices) < len(places):
            _require_no_mask(own or {})
            choices.append(own)
    return RowOptions(choices, np.array(numbers, np.int64))


def _require_no_mask(options: dict[str, Any]) -> None:
    if "reset_mask" in options:
        raise ValueError("'reset_mask' is no option for an env: choose rows by mask= or env_ids=")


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


def read_seed_list(seeds: Any, name: str) -> np.ndarray:
    """The two words of each seed in a list of any length."""
    if isinstance(seeds, range) and seeds and 0 <= seeds[0] <= seeds[-1] < 2**62:
        seeds = np.arange(seeds.start, seeds[-1] + 1, seeds.step)
    if not (isinstance(seeds, list | tuple | range) or np.ndim(seeds) == 1):
        raise TypeError(f"{name} must be a sequence of integers, got {seeds!r:.80}")
    if not len(seeds):
        raise ValueError(f"{name} needs at least one seed")
    words, seeded = read_seeds(seeds, len(seeds))
    if not seeded.all():
        raise TypeError(f"{name} must hold only integers, but entry {seeded.argmin()} is None")
    return words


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
