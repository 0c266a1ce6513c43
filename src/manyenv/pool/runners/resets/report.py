"""`info["episode_seed"]`."""

from typing import Any

import numpy as np

from manyenv.core.batching import Info, put
from manyenv.core.device import NumpyOps
from manyenv.pool.episodes import Episodes
from manyenv.pool.runners.resets.seeds import EpisodeSeeds
from manyenv.pool.stages.stage import Stage, StepOutcome

KEY = "episode_seed"


class SeedReport(Stage):
    """The seed of the episode that each returned observation belongs to, final ones included."""

    info_keys = (KEY,)
    has_final_info = True

    def __init__(self, seeds: EpisodeSeeds, episodes: Episodes, ops: NumpyOps) -> None:
        self._seeds, self._episodes, self._ops = seeds, episodes, ops

    def after_reset(self, learn: bool, info: Info) -> None:
        self.add_current(info)

    def add_current(self, info: Info) -> None:
        self._put(info, self._seeds.words, None, self._episodes.started)

    def after_step(self, outcome: StepOutcome, info: Info) -> None:
        rows, started = outcome.rows, self._episodes.started
        self._put(info, self._seeds.words, rows, started if rows is None else started[rows])

    def after_finals(self, outcome: StepOutcome, final_info: Info) -> None:
        self._put(final_info, self._seeds.before, outcome.rows, outcome.ended)

    def _put(self, info: Info, words: np.ndarray, rows: np.ndarray | None, has: Any) -> None:
        ops = self._ops
        seeds = self._seeds.numbers(words if rows is None else words[rows])
        if np.count_nonzero(shown := ops.fetch(has)) < len(seeds):
            seeds *= shown
        put(info, KEY, seeds if seeds.dtype == object else ops.send(seeds), ops.copy(has))
