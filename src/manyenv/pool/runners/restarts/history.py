"""Logs and bounds a pool's restarts, and gives rebuilt envs their seeds."""

import logging
import os
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays, Buffers, join_seed
from manyenv.core.errors import EnvError, EnvsLost
from manyenv.pool.runners.restarts.faults import Fault, RowFaults
from manyenv.pool.stateful import require_fit

# An env may fail this often with neither a finished episode nor `_RECOVERY_STEPS` in between.
MOST_FAILURES = 10
_RECOVERY_STEPS = 1000

logger = logging.getLogger("manyenv")


def giving_up(error: EnvError) -> EnvError:
    return EnvError(
        f"env {error.env_id} has failed {MOST_FAILURES} times running, so it is not restarted "
        f"again and the pool is closed. The last time: {error}",
        error.env_id,
    )


class RestartHistory:
    per_row = True

    def __init__(self, count: int, faults: RowFaults) -> None:
        self._faults = faults
        self.has_given_up = False
        self._seeds = np.frombuffer(bytearray(os.urandom(16 * count)), np.uint64).reshape(count, 2)
        self._restarts = np.zeros(count, np.int64)  # Since the row was given its seed.
        self._failures = np.zeros(count, np.int64)
        self._good_steps = np.zeros(count, np.int64)
        self._tokens: deque[Any] = deque(maxlen=4 * count)

    def knows(self, loss: EnvsLost) -> bool:
        return loss.token in self._tokens

    def add(self, loss: EnvsLost) -> None:
        """Raises `EnvError` at one failure too many."""
        self._tokens.append(loss.token)
        self._restarts[loss.rows] += 1
        self._failures[loss.env_id] += 1
        self._good_steps[loss.env_id] = 0
        if self._failures[loss.env_id] >= MOST_FAILURES:
            self.has_given_up = True
            raise giving_up(loss) from None
        first, last = loss.rows[0], loss.rows[-1]
        who = f"env {first}" if first == last else f"envs {first} to {last}"
        logger.warning("restarting %s: %s", who, loss)

    def note_success(self, rows: np.ndarray, buffers: Buffers, restarted: np.ndarray) -> None:
        """Count one request that `rows` have come through."""
        if self._failures.any():
            rows = rows[~restarted[rows]]
            self._good_steps[rows] += 1
            ended = buffers.terminated[rows] | buffers.truncated[rows]
            self._failures[rows[ended | (self._good_steps[rows] >= _RECOVERY_STEPS)]] = 0

    def note_seeds(self, rows: np.ndarray, seeds: np.ndarray) -> None:
        self._seeds[rows], self._restarts[rows] = seeds, 0

    def fresh_seeds(self, rows: Any) -> np.ndarray:
        """Each follows from the row's last given seed and its restarts since, and fits an int64."""
        seeds = np.zeros((len(rows), 2), np.uint64)
        for i, row in enumerate(rows):
            key = (int(self._restarts[row]),)
            sequence = np.random.SeedSequence(join_seed(self._seeds[row]), spawn_key=key)
            seeds[i, 0] = sequence.generate_state(1, np.uint64)[0] >> np.uint64(1)
        return seeds

    def save_state(self, rows: Any) -> Arrays:
        if (lost := self._faults.has(Fault.EPISODE_LOST, rows)).any():
            raise RuntimeError(f"env {rows[lost][0]} has lost its episode: step or reset it first")
        return {"seeds": self._seeds[rows], "restarts": self._restarts[rows]}

    def prepare_load(self, rows: np.ndarray, state: Arrays, envs: Arrays) -> Callable[[], None]:
        if state:
            require_fit(self, "restarts", state)

        def load() -> None:
            self._faults.clear(Fault.EPISODE_LOST, rows)
            if state:
                self._seeds[rows], self._restarts[rows] = state["seeds"], state["restarts"]

        return load
