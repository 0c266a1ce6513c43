"""Makes envs that draw from `np.random.*` or `random.*` repeatable in a worker process.

A worker is a fresh interpreter, so the script's `np.random.seed` does not reach it. Its global
generators are therefore seeded from the script's while the envs are built, and from the rows' seeds
whenever all of its rows are seeded at once.
"""

import contextlib
import hashlib
import pickle
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.core.commands import SEEDED_RESET

# In a worker: the state of each generator that the envs' constructors used, or else None.
_after_building: list[bytes | None] = [None, None]


def script_seed() -> int:
    """Stands for the state of this process's global generators, and does not advance them."""
    return _digest(*_states())


def advance() -> None:
    """As the constructors would have done in this process, so that the next pool differs."""
    np.random.random()
    random.random()


@contextlib.contextmanager
def building(seed: int | None, block: range) -> Iterator[None]:
    """Around the constructors in a worker. Without a seed, its generators stay as they are."""
    if seed is not None:
        _seed_numpy(_digest(seed, block.start))
        random.seed(_digest(seed, block.start, "random"))
    before = _states()
    yield
    _after_building[:] = [
        new if new != old else None for old, new in zip(before, _states(), strict=True)
    ]
    # The script's generators have not moved, so the next pool would play the very same episodes.
    if _after_building[0] is None:
        _seed_numpy(None)
    if _after_building[1] is None:
        random.seed()


def used_in_building(shard: Any, rows: list[int]) -> list[bool]:
    """A `Query` for shards in workers."""
    return [any(_after_building)] * len(rows)


def follow_seeds(commands: np.ndarray, seeds: np.ndarray, block: range) -> None:
    """Before a worker carries out these commands for its whole block.

    Seeding only some rows must not make the draws of the others repeat.
    """
    if commands[0] == SEEDED_RESET and (commands == SEEDED_RESET).all():
        # A constructor may have seeded a generator from the env's own settings.
        _seed_numpy(_digest(seeds.tobytes(), block.start, _after_building[0]))
        random.seed(_digest(seeds.tobytes(), block.start, _after_building[1], "random"))


def _states() -> list[bytes]:
    return [pickle.dumps(np.random.get_state(legacy=False)), pickle.dumps(random.getstate())]


def _digest(*parts: object) -> int:
    digests = (hashlib.sha256(p if type(p) is bytes else repr(p).encode()).digest() for p in parts)
    return int.from_bytes(hashlib.sha256(b"".join(digests)).digest()[:16])


def _seed_numpy(seed: int | None) -> None:
    np.random.seed(None if seed is None else np.frombuffer(seed.to_bytes(16), np.uint32))
