"""How long a compiled env is compared with Python."""

from typing import NamedTuple


class Trial(NamedTuple):
    """These steps are played from each seed. Python stops early once it has used its time."""

    seeds: tuple[int, ...] = (0,)
    steps: int = 64
    seconds: float = 0.1
