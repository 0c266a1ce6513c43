"""Takes a snapshot of a pool, and restores one: wholly, or not at all."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.core.errors import Unsupported
from manyenv.core.shard import Load, Save
from manyenv.pool.arguments import read_env_ids
from manyenv.pool.snapshots import identity, own_state
from manyenv.pool.snapshots.contents import Contents, group, grouped
from manyenv.pool.snapshots.snapshot import Snapshot
from manyenv.state import columns

if TYPE_CHECKING:
    from manyenv.pool.pool import Pool

_REMEDIES = {"statistics": ": episode_stats= must be the same"}


def take(pool: "Pool", env_ids: Any) -> Snapshot:
    rows, order = _begin(pool, env_ids, "snapshot()")
    whole, listed, parts = len(rows) == pool.num_envs, _listed(rows), _parts(pool)
    if pool._description.device is not None:
        # A fault that is still unread would be saved as if all were well.
        pool._read_faults()  # type: ignore[attr-defined]
    state = grouped("pool", own_state.save(pool, columns.index_of(listed)))
    state |= grouped("env", _save_envs(pool, listed))
    if pool._restarts:
        state |= grouped("provisions", pool._restarts.provisions.save(rows))
    pool_wide: Arrays = {}
    for name, part in parts.items():
        if part.per_row or whole:
            saved = {key: np.array(array) for key, array in part.save_state(rows).items()}
            (state if part.per_row else pool_wide).update(grouped(name, saved))
    contents = Contents(identity.of(pool), len(rows), state, sorted(parts), whole, pool_wide)
    return Snapshot(contents) if order is None else Snapshot(contents)[order.argsort()]


def restore(pool: "Pool", snapshot: Snapshot, env_ids: Any) -> Any:
    if not isinstance(snapshot, Snapshot):
        raise TypeError(
            f"restore() takes a Snapshot, from snapshot() or Snapshot.load(); got {snapshot!r:.80}"
        )
    rows, order = _begin(pool, env_ids, "restore()")
    identity.require_same(snapshot._contents.identity, identity.of(pool), pool._source.traits)
    if len(snapshot) not in (1, len(rows)):
        raise ValueError(
            f"the snapshot has {len(snapshot)} rows, for {len(rows)} of the pool's: give as many "
            "env_ids, or select from it with snapshot[rows]"
        )
    if len(snapshot) != len(rows):
        snapshot = snapshot[np.zeros(len(rows), np.int64)]
    elif order is not None:
        snapshot = snapshot[order]
    contents, listed = snapshot._contents, _listed(rows)
    parts = _matching_parts(pool, contents)
    apply = own_state.prepare(pool, columns.index_of(listed), group(contents.columns, "pool"))
    # It has no state to give for a row that has just been lost, so it cannot be undone: it is last.
    restarts, record = parts.pop("restarts", None), group(contents.columns, "restarts")
    if restarts is not None:
        _require_fit("restarts", record, restarts.save_state(rows[:0]), per_row=True)
    envs, provide = group(contents.columns, "env"), None
    if pool._restarts:
        saved = group(contents.columns, "provisions")
        provide = pool._restarts.provisions.prepare(rows, saved, envs)
    with contextlib.ExitStack() as undo:
        for name, part in parts.items():
            if part.per_row or (contents.whole and len(rows) == pool.num_envs):
                state = group(contents.columns if part.per_row else contents.pool_wide, name)
                _load_part(name, part, rows, state, undo)
        _load_envs(pool, rows, envs)
        undo.pop_all()
    try:
        apply()
        if provide is not None:
            provide()
        if restarts is not None:
            restarts.load_state(rows, record)
    except BaseException as error:
        pool._recover(error)
        raise
    return pool._observations()


def _begin(pool: "Pool", env_ids: Any, what: str) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows in ascending order and, if they were not given so, where each was."""
    pool._require_idle(what)
    if "snapshot" not in pool.capabilities and (reason := pool._description.unsavable):
        raise Unsupported(f"{what} needs the capability 'snapshot', and {reason}")
    pool._require("snapshot", what)
    rows = read_env_ids(env_ids, pool.num_envs)
    if not len(rows):
        raise ValueError(f"{what} needs at least one row, and env_ids is empty")
    if pool._before_access:
        pool._before_access()
    pool._settle()
    if env_ids is None or (rows[1:] > rows[:-1]).all():
        return rows, None
    order = rows.argsort()
    return rows[order], order


def _listed(rows: np.ndarray) -> Sequence[int]:
    run = range(int(rows[0]), int(rows[-1]) + 1)
    return run if len(run) == len(rows) else rows.tolist()


def _parts(pool: "Pool") -> dict[str, Any]:
    statistics = {"statistics": pool._statistics} if pool._statistics else {}
    return statistics | pool._stateful()


def _matching_parts(pool: "Pool", contents: Contents) -> dict[str, Any]:
    parts = _parts(pool)
    for name in sorted((parts.keys() ^ set(contents.parts)) - {"restarts"}):
        has, lacks = ("pool", "snapshot") if name in parts else ("snapshot", "pool")
        raise ValueError(f"the {has} has {name}, and the {lacks} has not{_REMEDIES.get(name, '')}")
    return {name: part for name, part in parts.items() if name in contents.parts}


def _load_part(
    name: str, part: Any, rows: np.ndarray, state: Arrays, undo: contextlib.ExitStack
) -> None:
    before = {key: np.array(array) for key, array in part.save_state(rows).items()}
    _require_fit(name, state, before, part.per_row)
    undo.callback(part.load_state, rows, before)
    # Copies, as the part may keep them.
    part.load_state(rows, {key: array.copy() for key, array in state.items()})


def _require_fit(name: str, saved: Arrays, own: Arrays, per_row: bool) -> None:
    if not per_row:
        # With a leading axis, a pool-wide array is checked as a column is.
        saved, own = ({key: array[None] for key, array in side.items()} for side in (saved, own))
    forms = {key: columns.form_of(array) for key, array in own.items()}
    columns.require_forms(saved, forms, f"the pool's {name}")


def _save_envs(pool: "Pool", rows: Sequence[int]) -> Arrays:
    with _closing_if_broken(pool):
        first, *others = pool._executor.save(Save(rows))
    for other in others:
        forms = {name: columns.form_of(column) for name, column in other.items()}
        columns.require_forms(first, forms, "another worker's envs")
    if not others:
        return first
    return {name: np.concatenate([part[name] for part in (first, *others)]) for name in first}


def _load_envs(pool: "Pool", rows: np.ndarray, state: Arrays) -> None:
    """A shard that refuses changes nothing, but by then another may have accepted."""
    alone = any(int(rows[0]) in block and int(rows[-1]) in block for block in pool._executor.blocks)
    backup = None if alone else _back_up(pool, rows)
    # Loading a row takes it to be sound, but one that had lost its episode has still lost it.
    cut = pool._restarts.record.cut[rows] if pool._restarts else None
    try:
        pool._executor.load(Load(_listed(rows), state))
    except BaseException as error:
        undone = alone and isinstance(error, ValueError)
        try:
            if backup is not None and not pool._executor.broken:
                with contextlib.suppress(Exception):
                    pool._executor.load(backup)
                    if pool._restarts:
                        pool._restarts.record.cut[rows] |= cut
                    undone = True
        finally:
            if not undone:
                error.add_note("The envs could not be put back as they were: reset the pool.")
                pool._recover(error)
        raise


def _back_up(pool: "Pool", rows: np.ndarray) -> Load | None:
    """An env may have no state to give before its first reset, and then it has none to lose."""
    ops = pool._description.ops
    for kept in (rows, rows[ops.fetch(pool._episodes.started)[rows]]):
        if not len(kept):
            return Load([], {})
        try:
            return Load(_listed(kept), _save_envs(pool, _listed(kept)))
        except Exception:
            if pool.closed:
                raise
    return None


@contextlib.contextmanager
def _closing_if_broken(pool: "Pool") -> Iterator[None]:
    try:
        yield
    finally:
        if pool._executor.broken:
            pool.close()
