"""Snapshots of compiled rows, kept as copies of their memory until more is asked of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.buffers import Arrays
from manyenv.core.packing import PacksRows, Places, RowPacker, packing_shard
from manyenv.pool.current_info import wants_saving
from manyenv.pool.engine import Engine
from manyenv.pool.info_log import UNKNOWN
from manyenv.pool.shard_access import ask_shards
from manyenv.pool.snapshots import identity, own_state
from manyenv.pool.snapshots.contents import Contents, grouped

# The bytes of a row's columns, and then its items from `RowPacker.pack`.
PackedRow = tuple[Any, ...]
_ENDED = "pool/ended"


class Format(NamedTuple):
    """What is needed to expand packed rows. It holds none of the pool's memory."""

    identity: dict[str, Any]
    record: np.dtype  # A field for each column, under its name in `Contents.columns`.
    expand_envs: Callable[[int, Sequence[Sequence[Any]]], Arrays]

    def expand(self, rows: list[PackedRow], whole: bool) -> Contents:
        records, *parts = zip(*rows, strict=True)
        table = np.frombuffer(b"".join(records), self.record)
        state = {name: table[name].copy() for name in self.record.names or ()}
        state["pool/started"] = np.ones(len(rows), np.bool_)
        state |= grouped("env", self.expand_envs(len(rows), parts))
        return Contents(self.identity, len(rows), state, [], whole, {})


class Packer:
    """Packs the rows of one pool. Its methods must run within a call of the engine."""

    def __init__(self, shard: PacksRows) -> None:
        self._shard = shard
        self._envs: RowPacker | None = None

    def pack(
        self, engine: Engine, places: Places, registered: bool
    ) -> tuple[Format, list[PackedRow]] | None:
        episodes = engine.episodes
        envs = (
            self._shard.row_packer(places, True)
            if episodes.all_started and not wants_saving(engine)
            else None
        )
        if envs is None:
            return None
        if envs is not self._envs:
            self._lay_out(engine, envs, identity.of(engine, registered))
        if places is None:
            for field, column in self._columns:
                field[...] = column
            self._ended[...] = episodes.ended
            records = self._records.tolist()
        else:
            count, index = len(places), _index(places)
            for field, column in (*self._columns, (self._ended, episodes.ended)):
                field[:count] = column[index]
            records = self._records[:count].tolist()
        return self._format, list(zip(records, *envs.pack(places)))  # noqa: B905

    def unpack(self, engine: Engine, places: Places, format: Format, rows: list[PackedRow]) -> bool:
        """False, with nothing changed, if the rows must be expanded first."""
        envs = self._envs
        if envs is None or format is not self._format:
            return False
        if self._shard.row_packer(places, False) is not envs:
            return False
        records, *parts = zip(*rows)  # noqa: B905
        data = b"".join(records)
        self._memory[: len(data)] = data
        ended = self._ended if places is None else self._ended[: len(rows)]
        if engine.autoreset_mode is AutoresetMode.SAME_STEP and ended.any():
            return False
        try:
            envs.unpack(places, parts)
            if places is None:
                engine.info_log.latest = UNKNOWN
                for field, column in self._columns:
                    column[...] = field
                engine.episodes.resume(None, ended)
            else:
                index = _index(places)
                engine.info_log.note(UNKNOWN, index)
                for field, column in self._columns:
                    column[index] = field[: len(rows)]
                engine.episodes.resume(index, ended)
        except BaseException as error:
            engine.recover(error)
            raise
        return True

    def _lay_out(self, engine: Engine, envs: RowPacker, env: dict[str, Any]) -> None:
        columns = grouped("pool", own_state.live_columns(engine)) | grouped("env", envs.columns)
        fields = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
        record = np.dtype([*fields, (_ENDED, np.bool_)], align=True)
        self._envs, memory = None, np.zeros(engine.num_envs * record.itemsize, np.uint8)
        table, self._memory = memory.view(record), memory.data
        self._records = memory.view(f"V{record.itemsize}")
        self._columns = [(table[name], column) for name, column in columns.items()]
        self._ended = table[_ENDED]
        self._format, self._envs = Format(env, record, envs.expand), envs


def packer_for(engine: Engine) -> Packer | None:
    """There is one if the pool has a single shard in this process, and arrays of fixed size."""
    spec = engine.description
    if not engine.in_process or len(engine.blocks) > 1 or spec.device:
        return None
    if spec.action.row_spaces or any(c.dtype == object for c in spec.columns().values()):
        return None
    ((_, shard),) = ask_shards(engine, "snapshot()", packing_shard)
    return Packer(shard) if shard and engine.source.native else None


def _index(places: list[int]) -> Any:
    return slice(places[0], places[0] + 1) if len(places) == 1 else np.array(places)
