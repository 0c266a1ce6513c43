"""What happens in whole games, which clipped rewards and episodes of one life would hide."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manyenv.sources.atari.settings import GameSettings

SCORE_KEYS = ("raw_reward", "game_over", "game_score", "game_length")
_ONE = np.array(1, np.int64)  # NumPy would convert an int at each use.


class GameScores:
    """For the games of a native shard. `places` is any index into them."""

    def __init__(self, rows: Sequence[GameSettings]) -> None:
        self._limits = np.array([1.0 if row.reward_clipping else np.inf for row in rows])
        self._floors = -self._limits
        self._reward, self._score = np.zeros((2, len(rows)))
        self._length = np.zeros(len(rows), np.int64)
        self._over = np.zeros(len(rows), np.bool_)

    def count_step(self, place: int, reward: int, game_over: bool) -> None:
        self._reward[place], self._over[place] = reward, game_over
        self._score[place] += reward
        self._length[place] += 1

    def count_step_of_all(self, rewards: np.ndarray, game_over: np.ndarray) -> None:
        self._reward[:], self._over[:] = rewards, game_over
        self._score += self._reward
        self._length += _ONE

    def reset(self, places: Any, new_game: bool) -> None:
        self._reward[places] = self._over[places] = 0
        if new_game:
            self._score[places] = self._length[places] = 0

    def rewards(self, places: Any) -> Any:
        """Those of the latest steps, clipped if the settings say so."""
        raised = np.maximum(self._reward[places], self._floors[places])
        return np.minimum(raised, self._limits[places])

    def infos(self, places: Any) -> dict[str, Any]:
        columns = self._reward, self._over, self._score, self._length
        return {key: column[places].copy() for key, column in zip(SCORE_KEYS, columns, strict=True)}
