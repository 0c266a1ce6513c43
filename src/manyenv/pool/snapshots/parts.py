"""The parts of a snapshot beside the envs' state and the pool's own."""

from collections.abc import Collection

from manyenv.pool import current_info
from manyenv.pool.engine import Engine
from manyenv.pool.resets import RestoredOptions
from manyenv.pool.runners.resets import options
from manyenv.pool.stateful import Stateful


def parts_to_save(engine: Engine) -> dict[str, Stateful]:
    parts = engine.stateful()
    if current_info.wants_saving(engine):
        parts[current_info.PART] = current_info.SavedInfos(engine)
    return parts


def parts_to_load(engine: Engine, saved: Collection[str]) -> dict[str, Stateful]:
    """Any pool can take kept options and infos, and loses its own if the snapshot has none."""
    parts = engine.stateful()
    if options.PART in parts or options.PART in saved:
        parts[options.PART] = RestoredOptions(engine)
    if engine.description.info is not None or not engine.source.traits.infos_in_buffers:
        parts[current_info.PART] = current_info.SavedInfos(engine)
    return parts
