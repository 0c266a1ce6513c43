"""Resets and steps some rows of a pool, even if the pool can only step all of them together."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from manyenv.adapters.poll.batches import join_actions, split_results
from manyenv.adapters.poll.readers import RowReader, RowResult
from manyenv.core.batching import Info, put
from manyenv.pool.arguments import Seed
from manyenv.pool.engine import Engine

Options = dict[str, Any] | None


class AsyncRows:
    """For a pool with the capability "first_ready". Each row starts as soon as it is told to."""

    def __init__(self, engine: Engine, reader: RowReader) -> None:
        self._engine, self._reader = engine, reader

    def reset(self, envs: list[int], seed: Seed, options: Options) -> None:
        mask = _mask(self._engine.num_envs, envs)
        self._engine.async_reset(seed, options=options, mask=mask, automatic=options is None)

    def step(self, actions: dict[int, list[Any]]) -> None:
        batch = join_actions(self._engine.description.action, list(actions.values()))
        self._engine.send(batch, list(actions))

    def withdraw(self, envs: Iterable[int]) -> list[int]:
        """Take back those of these rows' steps that have not begun."""
        return []

    def collect(self, timeout: float | None, more_to_come: bool) -> list[RowResult]:
        """The rows that are done. `more_to_come`: some row has yet to be given its action."""
        own_infos: dict[int, Info] = {}
        results = self._engine.recv_ready(timeout, own_infos)
        if results is None:
            return []
        received = self._reader.split(self._engine, results, results[4]["env_id"].tolist())
        for row in received if own_infos else ():
            for key, value in own_infos.get(row.env, {}).items():
                row.info[f"env_{key}" if key in row.info else key] = value
        return received

    def forget(self) -> None:
        """The pool has dropped its work."""


class LockstepRows:
    """For a pool that has only `reset` and `step`. Actions are kept until `collect`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._rests = "rest" in self._engine.capabilities
        # Each row's latest action: a batch needs one even for a row whose results are not wanted.
        self._actions: list[list[Any]] = [[]] * self._engine.num_envs
        self._due: dict[int, list[Any]] = {}
        self._received: list[RowResult] = []
        self._running = np.zeros(self._engine.num_envs, np.bool_)  # They have an episode under way.

    def reset(self, envs: list[int], seed: Seed, options: Options) -> None:
        count = self._engine.num_envs
        mask = _mask(count, envs)
        observations, info = self._engine.reset(
            seed=seed, options=options, mask=None if mask.all() else mask, automatic=options is None
        )
        self._running |= mask
        never = np.zeros(count, np.bool_)
        put(info, "valid", never, ~never)
        results = (
            observations,
            np.zeros((count, *self._engine.description.reward_shape)),
            never,
            never,
            info,
        )
        self._received += split_results(self._engine, results, envs, whole=True)

    def step(self, actions: dict[int, list[Any]]) -> None:
        self._due |= actions

    def withdraw(self, envs: Iterable[int]) -> list[int]:
        return [env for env in envs if self._due.pop(env, None) is not None]

    def collect(self, timeout: float | None, more_to_come: bool) -> list[RowResult]:
        received, self._received = self._received, []
        if received or not self._due or (more_to_come and not self._rests):
            return received
        due, self._due = self._due, {}
        for env, action in due.items():
            self._actions[env] = action
        engine, envs = self._engine, sorted(due)
        mask = _mask(engine.num_envs, envs) if self._rests else None
        if not (self._rests or self._running.all()):
            # These rows wait for `try_reset` and cannot stand still, so they play on unseen.
            engine.reset(mask=~self._running)
            self._running[:] = True
        actions = [action or due[envs[0]] for action in self._actions]
        results = engine.step(join_actions(self._engine.description.action, actions), mask)
        self._running &= ~self._engine.ops.fetch(results[2] | results[3])
        return split_results(self._engine, results, envs, whole=True)

    def forget(self) -> None:
        self._due, self._received = {}, []
        self._running[:] = False


def _mask(count: int, envs: list[int]) -> np.ndarray:
    mask = np.zeros(count, np.bool_)
    mask[envs] = True
    return mask
