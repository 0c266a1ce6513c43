"""`episode_seeds`: the seed of each row's episode, and the rule for its next."""

import copy
import secrets
import zlib
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from manyenv.core.buffers import Arrays, join_seed
from manyenv.pool.arguments import read_seed_list
from manyenv.pool.stateful import require_fit

# Only the low 31 bits change, so a seed that suits `np.random.seed` or an int32 leads to others
# that do. The stride is near 2**31 over the golden ratio, and no term of the continued fraction
# of their ratio exceeds 3. So rows with consecutive seeds repeat none in 400 million episodes.
_PERIOD, _STRIDE = 2**31, 1_327_220_129
_LOW_BITS, _STEP = np.array(_PERIOD - 1, np.uint64), np.array(_STRIDE, np.uint64)
_SEED = np.dtype("V16")


def read_episode_seeds(given: Any, num_envs: int) -> "EpisodeSeeds | None":
    """From the argument of `make`."""
    if given is None or isinstance(given, bool | np.bool_):
        return DerivedSeeds(num_envs) if given else None
    return ListedSeeds(read_seed_list(given, "episode_seeds"), num_envs)


class EpisodeSeeds:
    """A seed is two words, as in the buffers.

    Attributes:
        words: The seed of each row's latest episode.
        before: That of the episode before it.
    """

    per_row = True

    def __init__(self, count: int) -> None:
        self.words = np.zeros((count, 2), np.uint64)
        self.before = np.zeros((count, 2), np.uint64)
        # Whether a seed has ever been too large for an int64.
        self._is_wide = False

    def advance(self, rows: np.ndarray, buffer: np.ndarray) -> None:
        """Start the next episode of `rows`, and write their seeds to `buffer` too."""
        # Whole seeds are much quicker to index than rows of two words.
        words = self.words.view(_SEED).reshape(-1)
        self.before.view(_SEED).reshape(-1)[rows] = latest = words[rows]
        words[rows] = buffer.view(_SEED).reshape(-1)[rows] = self._next(rows, latest)

    def _next(self, rows: np.ndarray, latest: np.ndarray) -> np.ndarray:
        """Both arrays of seeds have the dtype `_SEED`. It may change `latest`."""
        raise NotImplementedError

    def give(self, rows: np.ndarray, words: np.ndarray) -> None:
        """Start the next episode of `rows` from the caller's seeds."""
        self.words[rows] = words
        self._note_width(words)

    def numbers(self, words: np.ndarray) -> np.ndarray:
        return seed_numbers(words, self._is_wide)

    def part(self, block: range) -> Self:
        """A copy for the rows of one worker."""
        part = copy.copy(self)
        for name in ("before", *self._columns()):
            setattr(part, name, getattr(self, name)[block.start : block.stop].copy())
        return part

    def save_state(self, rows: np.ndarray) -> Arrays:
        return {name: getattr(self, name)[rows] for name in self._columns()}

    def prepare_load(self, rows: np.ndarray, state: Arrays, envs: Arrays) -> Callable[[], None]:
        if state.keys() != self.save_state(rows[:0]).keys():
            raise ValueError("episode_seeds= is True for only one of the pool and the snapshot")
        require_fit(self, "episode seeds", state)

        def load() -> None:
            for name in self._columns():
                getattr(self, name)[rows] = state[name]
            self._note_width(state["words"])

        return load

    def _columns(self) -> tuple[str, ...]:
        return ("words",)

    def _note_width(self, words: np.ndarray) -> None:
        self._is_wide = self._is_wide or _is_wide(words)


class DerivedSeeds(EpisodeSeeds):
    """Episode k after the seed s has the low 31 bits of `s + k * _STRIDE`, and the others of s."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.words[:, 0] = (secrets.randbelow(_PERIOD) + np.arange(count)) % _PERIOD

    def _next(self, rows: np.ndarray, latest: np.ndarray) -> np.ndarray:
        low = latest.view(np.uint64)[::2]
        low ^= (low ^ (low + _STEP)) & _LOW_BITS
        return latest


class ListedSeeds(EpisodeSeeds):
    """Each row walks through the list. A restored row goes on as the one that was saved would.

    Attributes:
        place: Where in the list each row's next seed is.
        stride: How far the row moves for each episode.
    """

    def __init__(self, listed: np.ndarray, count: int) -> None:
        super().__init__(count)
        self._listed, self._checksum = listed.view(_SEED).reshape(-1), zlib.crc32(listed.data)
        self.place = np.arange(count) % len(listed)
        self.stride = np.full(count, count)
        self._note_width(listed)

    def _next(self, rows: np.ndarray, latest: np.ndarray) -> np.ndarray:
        return self._listed[self._take_places(rows)]

    def give(self, rows: np.ndarray, words: np.ndarray) -> None:
        self._take_places(rows)
        super().give(rows, words)

    def _take_places(self, rows: np.ndarray) -> np.ndarray:
        places = self.place[rows]
        self.place[rows] = (places + self.stride[rows]) % len(self._listed)
        return places

    def save_state(self, rows: np.ndarray) -> Arrays:
        return super().save_state(rows) | {"checksum": np.full(len(rows), self._checksum)}

    def prepare_load(self, rows: np.ndarray, state: Arrays, envs: Arrays) -> Callable[[], None]:
        load = super().prepare_load(rows, state, envs)
        if (state["checksum"] != self._checksum).any():
            raise ValueError("the snapshot is from a pool with another list as episode_seeds=")
        if not ((state["place"] >= 0) & (state["place"] < len(self._listed))).all():
            raise ValueError("the snapshot is damaged: a row's next seed is outside episode_seeds=")
        return load

    def _columns(self) -> tuple[str, ...]:
        return "words", "place", "stride"


def seed_numbers(words: np.ndarray, may_be_wide: bool = True) -> np.ndarray:
    """Seeds as int64 or, if one does not fit, as Python's integers."""
    if may_be_wide and _is_wide(words):
        return np.fromiter(map(join_seed, words), object, len(words))
    return words[:, 0].astype(np.int64)


def _is_wide(words: np.ndarray) -> bool:
    return bool(words[:, 1].any() or (words[:, 0] >> np.uint64(63)).any())
