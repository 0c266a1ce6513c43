"""The info that goes with the observations that a pool shows now, after a restore too."""

from collections.abc import Callable

import numpy as np

from manyenv.core.batching import Info
from manyenv.core.buffers import Arrays
from manyenv.core.errors import Unsupported
from manyenv.core.infos import info_of_row
from manyenv.core.shard import Call, StepExtras
from manyenv.pool.engine import Engine
from manyenv.pool.info_log import UNKNOWN
from manyenv.state import blobs, columns
from manyenv.state.plain import NotPlain

PART = "infos"
_NOT_SAVED = b""


def current_info(engine: Engine, user: str) -> Info:
    """As from a `reset`, but with each row's latest entries."""
    log, layout = engine.info_log, engine.description.info
    log.is_wanted = True
    rows = (log.unknown_rows() & engine.ops.fetch(engine.episodes.started)).nonzero()[0]
    if len(rows) and not engine.source.traits.infos_in_buffers:
        raise Unsupported(
            f"{user} needs the info of env {rows[0]}'s observation, which its "
            "snapshot does not hold. Step or reset the pool first. Snapshots hold infos of plain "
            "data once a pool has been used with with_info=True"
        )
    if len(rows) and layout is not None:
        infos = engine.access(user, Call(rows.tolist(), "info", (), {}))
        for row, info in zip(rows.tolist(), infos, strict=True):
            for buffer, value in zip(engine.buffers.infos, layout.conform(info), strict=True):
                buffer[row] = value
        log.note((), rows)
    return engine.exclusively(user, engine.latest_info)


def wants_saving(engine: Engine) -> bool:
    """Infos that sit in buffers follow from the envs' state."""
    is_sparse = not engine.source.traits.infos_in_buffers and engine.description.device is None
    return engine.info_log.is_wanted and is_sparse


class SavedInfos:
    """Never a pickle, so that infos do not decide whether a file needs `allow_pickle`."""

    per_row = True

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def save_state(self, rows: np.ndarray) -> Arrays:
        batch, unknown = self._engine.latest_info(own=True), self._engine.info_log.unknown_rows()
        saved = (_NOT_SAVED if unknown[row] else _pack(info_of_row(batch, row)) for row in rows)
        return {"infos": columns.of_bytes(saved)}

    def prepare_load(self, rows: np.ndarray, state: Arrays, envs: Arrays) -> Callable[[], None]:
        log, infos = self._engine.info_log, {}
        if state:
            columns.require_forms(state, {"infos": columns.BYTES}, "the pool's infos")
            each = zip(rows.tolist(), state["infos"].tolist(), strict=True)
            infos = {row: blobs.unpack(blob) for row, blob in each if blob != _NOT_SAVED}
        if not all(isinstance(info, dict) for info in infos.values()):
            raise ValueError("the snapshot is damaged: a row's info is no dict")

        def load() -> None:
            log.note(UNKNOWN, rows)
            if infos:
                log.note([StepExtras(infos)], np.array(list(infos)))
                log.is_wanted = True

        return load


def _pack(info: Info) -> bytes:
    try:
        return blobs.pack_plain(info)
    except NotPlain:
        return _NOT_SAVED
