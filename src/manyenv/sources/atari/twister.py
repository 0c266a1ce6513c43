"""C++'s `std::mt19937`, from which ALE draws its no-op counts and sticky actions."""

import copy
import random
from collections.abc import Iterable

import numpy as np

_WORDS, _RANGE = 624, 2**32


class Twister:
    def __init__(self, state: Iterable[int]) -> None:
        """`state` is 624 words and a place among them. Only GCC's library gives the place."""
        # Python's generator is the same algorithm, and the quickest to call for one number.
        self._random = random.Random(0)
        self._random.setstate((3, (*map(int, state), _WORDS)[: _WORDS + 1], None))

    @classmethod
    def seeded(cls, seed: int) -> "Twister":
        # NumPy's legacy generator expands a seed as C++ does; Python's does not.
        return cls(np.random.RandomState(seed).get_state(legacy=False)["state"]["key"])

    def state(self) -> np.ndarray:
        return np.array(self._random.getstate()[1], np.uint32)

    def is_in_step_with(self, other: "Twister") -> bool:
        """Libraries lay out one state in different ways, so this compares what comes next."""
        mine, theirs = (copy.copy(each._random) for each in (self, other))  # noqa: SLF001
        return mine.getrandbits(32 * _WORDS) == theirs.getrandbits(32 * _WORDS)

    def fraction(self) -> float:
        return self._random.getrandbits(32) / _RANGE

    def below(self, bound: int) -> int:
        """As GCC's `uniform_int_distribution`, by Lemire's multiply-and-reject method."""
        while True:
            number, rest = divmod(self._random.getrandbits(32) * bound, _RANGE)
            if rest >= _RANGE % bound:
                return number
