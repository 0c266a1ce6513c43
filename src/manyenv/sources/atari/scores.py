"""What happens in whole games, which clipped rewards and episodes of one life would hide."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manyenv.sources.atari.settings import Settings


class Scores:
    """For the games of a native shard. `places` is any index into them."""

    def __init__(self, rows: Sequence[Settings]) -> None:
        self._limits = np.array([1.0 if row.reward_clipping else np.inf for row in rows])
        self._reward, self._score = np.zeros((2, len(rows)))
        self._length = np.zeros(len(rows), np.int64)
        self._over = np.zeros(len(rows), np.bool_)

    def count_steps(self, places: Any, rewards: Any, game_over: Any) -> None:
        self._reward[places], self._over[places] = rewards, game_over
        self._score[places] += rewards
        self._length[places] += 1

    def reset(self, places: Any, new_game: bool) -> None:
        self._reward[places] = self._over[places] = 0
        if new_game:
            self._score[places] = self._length[places] = 0

    def rewards(self, places: Any) -> Any:
        """Those of the latest steps, clipped if the settings say so."""
        limits = self._limits[places]
        return np.minimum(np.maximum(self._reward[places], -limits), limits)

    def infos(self, places: Any) -> dict[str, Any]:
        return {
            "raw_reward": self._reward[places].copy(),
            "game_over": self._over[places].copy(),
            "game_score": self._score[places].copy(),
            "game_length": self._length[places].copy(),
        }
