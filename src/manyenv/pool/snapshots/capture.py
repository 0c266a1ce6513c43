"""Takes a snapshot of a pool, and restores one: wholly, or not at all."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.core.errors import Unsupported
from manyenv.core.packing import Places
from manyenv.core.shard import Load, Runner, Save
from manyenv.pool.arguments import read_env_ids
from manyenv.pool.engine import Engine
from manyenv.pool.snapshots import identity, own_state
from manyenv.pool.snapshots.contents import OPTIONAL_PARTS, UNLISTED_PARTS, Contents, group, grouped
from manyenv.pool.snapshots.packed import Packer, packer_for
from manyenv.pool.snapshots.parts import parts_to_load, parts_to_save
from manyenv.pool.snapshots.snapshot import Snapshot, contents_of, packed, packed_rows_of
from manyenv.state import columns

_REMEDIES = {
    "statistics": ": episode_stats= must be the same",
    "episode_seeds": ": episode_seeds= must be the same",
}


class Snapshots:
    """Takes and restores the snapshots of one pool.

    `registered` says whether the pool was made from an id.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # Looked for at the first snapshot, once the envs are known to be savable.
        self._packer: Packer | None = None
        self._has_looked = False

    def take(self, env_ids: Any, registered: bool) -> Snapshot:
        engine = self._engine
        if not self._has_looked:
            _begin(engine, env_ids, "snapshot()")
            self._packer, self._has_looked = packer_for(engine), True
        if (packer := self._packer) and engine.is_bare:
            places = _places(engine, env_ids, "snapshot()")
            found = engine.run_idle("snapshot()", lambda _: packer.pack(engine, places, registered))
            if found:
                return packed(*found, len(found[1]) == engine.num_envs)
        return _take(engine, env_ids, registered)

    def restore(self, snapshot: Snapshot, env_ids: Any, registered: bool) -> Any:
        if not isinstance(snapshot, Snapshot):
            raise TypeError(
                "restore() takes a Snapshot, from snapshot() or Snapshot.load(); "
                f"got {snapshot!r:.80}"
            )
        engine, packer = self._engine, self._packer
        if packer and engine.is_bare and (found := packed_rows_of(snapshot)):
            places, (format, rows) = _places(engine, env_ids, "restore()"), found
            count = engine.num_envs if places is None else len(places)
            rows = rows * count if len(rows) == 1 else rows

            def unpack(runner: Runner) -> Any:
                fits = len(rows) == count and packer.unpack(engine, places, format, rows)
                return engine.observations() if fits else None

            if (observations := engine.run_idle("restore()", unpack, True)) is not None:
                return observations
        return _restore(engine, snapshot, env_ids, registered)


def _places(engine: Engine, env_ids: Any, what: str) -> Places:
    engine.catch_up(what)
    if env_ids is None:
        return None
    row = env_ids[0] if type(env_ids) is list and len(env_ids) == 1 else None
    if type(row) is int and 0 <= row < engine.num_envs:
        return [row]
    return _read_rows(engine, env_ids, what).tolist()


def _read_rows(engine: Engine, env_ids: Any, what: str) -> np.ndarray:
    rows = read_env_ids(env_ids, engine.num_envs)
    if not len(rows):
        raise ValueError(f"{what} needs at least one row, and env_ids is empty")
    return rows


def _take(engine: Engine, env_ids: Any, registered: bool) -> Snapshot:
    rows, order = _begin(engine, env_ids, "snapshot()")
    own = identity.of(engine, registered)
    snapshot = Snapshot(engine.run_idle("snapshot()", lambda r: _save(engine, r, rows, own)))
    return snapshot if order is None else snapshot[order.argsort()]


def _restore(engine: Engine, snapshot: Snapshot, env_ids: Any, registered: bool) -> Any:
    rows, order = _begin(engine, env_ids, "restore()")
    own = identity.of(engine, registered)
    identity.require_same(contents_of(snapshot).identity, own, engine.source.traits)
    if len(snapshot) not in (1, len(rows)):
        raise ValueError(
            f"the snapshot has {len(snapshot)} rows, for {len(rows)} of the pool's: give as many "
            "env_ids, or select from it with snapshot[rows]"
        )
    if len(snapshot) != len(rows):
        snapshot = snapshot[np.zeros(len(rows), np.int64)]
    elif order is not None:
        snapshot = snapshot[order]
    contents = contents_of(snapshot)
    return engine.run_idle("restore()", lambda r: _load(engine, r, rows, contents), restores=True)


def _begin(engine: Engine, env_ids: Any, what: str) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows in ascending order and, if they were not given so, where each was."""
    engine.require_open(what)
    if reason := engine.snapshot_obstacle(what):
        raise Unsupported(f"{what} needs the capability 'snapshot', and {reason}")
    engine.require("snapshot", what)
    rows = _read_rows(engine, env_ids, what)
    engine.catch_up(what)
    if env_ids is None or (rows[1:] > rows[:-1]).all():
        return rows, None
    order = rows.argsort()
    return rows[order], order


def _save(engine: Engine, runner: Runner, rows: np.ndarray, own: dict[str, Any]) -> Contents:
    whole, listed, parts = len(rows) == engine.num_envs, _listed(rows), parts_to_save(engine)
    try:
        # A fault that is still unread would be saved as if all were well.
        engine.ops.raise_faults()
    except BaseException as error:
        engine.recover(error)
        raise
    state = grouped("pool", own_state.save(engine, columns.index_of(listed)))
    state |= grouped("env", _save_envs(runner, listed))
    pool_wide: Arrays = {}
    for name, part in parts.items():
        if part.per_row or whole:
            (state if part.per_row else pool_wide).update(grouped(name, part.save_state(rows)))
    names = sorted(parts.keys() - UNLISTED_PARTS)
    return Contents(own, len(rows), state, names, whole, pool_wide)


def _load(engine: Engine, runner: Runner, rows: np.ndarray, contents: Contents) -> Any:
    """Check every part, load the envs, which may still refuse, and then apply the parts."""
    envs = group(contents.columns, "env")
    loads = _prepare_parts(engine, rows, contents, envs)
    index = columns.index_of(_listed(rows))
    loads.append(own_state.prepare_load(engine, index, group(contents.columns, "pool")))
    refusal = None
    try:
        refusal = _load_envs(engine, runner, rows, envs)
        for load in loads if refusal is None else ():
            load()
    except BaseException as error:
        error.add_note("The envs could not be put back as they were: reset the pool.")
        engine.recover(error)
        raise
    if refusal is not None:
        raise refusal
    return engine.observations()


def _prepare_parts(
    engine: Engine, rows: np.ndarray, contents: Contents, envs: Arrays
) -> list[Callable[[], None]]:
    parts = parts_to_load(engine, contents.parts)
    for name in sorted((parts.keys() ^ set(contents.parts)) - OPTIONAL_PARTS):
        has, lacks = ("pool", "snapshot") if name in parts else ("snapshot", "pool")
        raise ValueError(f"the {has} has {name}, and the {lacks} has not{_REMEDIES.get(name, '')}")
    whole = contents.whole and len(rows) == engine.num_envs
    return [
        part.prepare_load(
            rows, group(contents.columns if part.per_row else contents.pool_wide, name), envs
        )
        for name, part in parts.items()
        if part.per_row or whole
    ]


def _listed(rows: np.ndarray) -> Sequence[int]:
    run = range(int(rows[0]), int(rows[-1]) + 1)
    return run if len(run) == len(rows) else rows.tolist()


def _save_envs(runner: Runner, rows: Sequence[int]) -> Arrays:
    first, *others = runner.save(Save(rows))
    for other in others:
        forms = {name: columns.form_of(column) for name, column in other.items()}
        columns.require_forms(first, forms, "another worker's envs")
    if not others:
        return first
    return {name: np.concatenate([part[name] for part in (first, *others)]) for name in first}


def _load_envs(
    engine: Engine, runner: Runner, rows: np.ndarray, state: Arrays
) -> BaseException | None:
    """Returns an error after which every env is as it was, and raises any other.

    A shard that refuses changes nothing, but by then another may have accepted.
    """
    alone = any(int(rows[0]) in block and int(rows[-1]) in block for block in runner.blocks)
    try:
        backup = None if alone else _back_up(engine, runner, rows)
    except BaseException as error:
        return error
    try:
        runner.load(Load(_listed(rows), state))
    except BaseException as error:
        if alone and isinstance(error, ValueError):
            return error
        if backup is not None and not runner.broken:
            with contextlib.suppress(Exception):
                runner.load(backup)
                return error
        raise
    return None


def _back_up(engine: Engine, runner: Runner, rows: np.ndarray) -> Load | None:
    """An env may have no state to give before its first reset, and then it has none to lose."""
    for kept in (rows, rows[engine.ops.fetch(engine.episodes.started)[rows]]):
        if not len(kept):
            return Load([], {})
        try:
            return Load(_listed(kept), _save_envs(runner, _listed(kept)))
        except Exception:
            if runner.broken:
                raise
    return None
