"""What the front end needs for a trial of a compiled env, without importing the compiler."""

from typing import NamedTuple


class TrialSettings(NamedTuple):
    """These steps are played from each seed. Python stops early once it has used its time."""

    seeds: tuple[int, ...] = (0,)
    steps: int = 64
    seconds: float = 0.1
