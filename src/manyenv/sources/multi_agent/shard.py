"""A block of PettingZoo envs, stepped by the loop that steps any Python envs."""

from typing import Any

import gymnasium

from manyenv.core.buffers import Arrays, ShardSpec
from manyenv.sources.multi_agent.bridge import Bridge
from manyenv.sources.multi_agent.record import FLAGS
from manyenv.sources.multi_agent.row import AgentRow, copy_pair
from manyenv.sources.python.shard import PythonShard


class MultiAgentShard(PythonShard):
    """A bridge has checked its results already, so its row is copied as it is."""

    envs: list[Any]

    @staticmethod
    def describe(env: gymnasium.Env) -> ShardSpec:
        assert isinstance(env, Bridge)
        return env.description

    def attach(self, arrays: Arrays) -> None:
        super().attach(arrays)
        self._rewards = self._buffers.rewards
        self._flags = [self._buffers.outcomes[name] for name in FLAGS]
        self._store, self._store_final = self._store_row, self._store_final_row
        self._copiers: dict[int, _RowCopier] = {}

    def _take_work(self, rows: Any) -> Any:
        own: Any = ...
        if rows is not None:
            # One row is usual in first-ready use, where arithmetic on an array is slow.
            own = (rows.item() if len(rows) == 1 else rows) - self._block.start
        for flags in self._flags:
            flags[own] = False
        return super()._take_work(rows)

    def _store_row(self, i: int, observations: Any) -> None:
        row, copier = self.envs[i].row, self._copiers.get(i)
        if copier is None or copier.row is not row:  # The env is new, or has been rebuilt.
            copier = self._copiers[i] = _RowCopier(row, self._buffers.current, self._flags, i)
        for target, source in copier.after_step if row.has_stepped else copier.after_reset:
            target[:] = source

    def _store_final_row(self, i: int, observations: Any) -> None:
        row = self.envs[i].row
        for name, array in row.current.items():
            self._buffers.finals[name][i : i + 1] = array
        for flags, array in zip(self._flags, row.flags.values(), strict=True):
            flags[i] = array[0]

    def env_objects(self, rows: list[int]) -> list[Any]:
        return [bridge.env for bridge in super().env_objects(rows)]


class _RowCopier:
    """The pairs of a place in the buffers, and the part of a bridge's row that goes there."""

    def __init__(self, row: AgentRow, current: Arrays, flags: list[Any], i: int) -> None:
        def pair(buffer: Any, array: Any) -> tuple[Any, Any]:
            return copy_pair(buffer[i : i + 1], array)

        self.row = row
        # A same-step reset must leave the flags of the step before it.
        self.after_reset = [pair(current[name], a) for name, a in row.current.items() if a.size]
        self.after_step = [*self.after_reset, *map(pair, flags, row.flags.values())]
