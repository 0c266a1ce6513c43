"""When a row's episode ends, and what its reset means. Both paths keep to these rules."""

from dataclasses import dataclass

import numpy as np

_ALE_SEEDS = 2**31


def ale_seed(seed: int | None) -> int:
    """ALE takes 31 bits, so a larger seed is hashed. Left to itself, ALE would use the clock."""
    if seed is not None and seed < _ALE_SEEDS:
        return seed
    return int(np.random.SeedSequence(seed).generate_state(1)[0]) % _ALE_SEEDS


@dataclass
class EpisodeProgress:
    limit: int | None  # In steps.
    ends_with_life: bool
    steps: int = 0
    lives: int = 0
    # Only a life has ended, so an unseeded reset leaves the game as it is.
    game_goes_on: bool = False

    def start(self, lives: int) -> None:
        self.steps, self.lives, self.game_goes_on = 0, lives, False

    def lost_life(self, lives: int) -> bool:
        # Some games show no lives for a few frames before they are over.
        return 0 < lives < self.lives

    def count_step(self, over: bool, out_of_frames: bool, lives: int) -> tuple[bool, bool]:
        """Returns `terminated` and `truncated`."""
        terminated = over or (self.ends_with_life and self.lost_life(lives))
        self.steps += 1
        self.lives = lives
        out_of_steps = self.limit is not None and self.steps >= self.limit
        self.game_goes_on = terminated and not (over or out_of_frames or out_of_steps)
        return terminated, out_of_steps or (out_of_frames and not terminated)
