"""What the caller has given each row, and so what a rebuilt env must be given again."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.core.copies import own_copy
from manyenv.core.shard import Assign, Load
from manyenv.state import blobs, columns
from manyenv.state.plain import NotPlain

# One row's `set_attr` values, by name and whether the row had been reset, with each call's number.
Values = dict[tuple[str, bool], tuple[int, Any]]
_FORMS = {"begun": ((), np.dtype(np.bool_)), "given": columns.BYTES}
# In a snapshot, for a row whose configuration is unknown or is not plain data.
_UNKNOWN = b""


class RowConfigLog:
    """A row's attributes and its last reset options.

    An attribute is set again on the same side of the env's first reset as it was at first: a reset
    may need it, or may be what creates it, and Gymnasium puts an unknown one on a wrapper.

    A row restored from a snapshot that has no such log gets that snapshot's state as its
    *origin*, which a rebuilt env is loaded with.
    """

    per_row = True

    def __init__(self, count: int) -> None:
        self.options = np.full(count, None, object)
        self._begun = np.zeros(count, np.bool_)
        self._values: dict[int, Values] = {}
        self._calls = 0
        self._origins = np.full(count, None, object)
        self._places = np.zeros(count, np.int64)  # Each row's entry in its origin.

    def note_request(self, rows: Any, options: dict[str, Any] | None) -> None:
        self._begun[rows] = True
        if options:
            self.options[rows] = own_copy(options)

    def note_assignment(self, request: Assign) -> None:
        self._calls += 1
        for row, value in zip(request.rows, request.values, strict=True):
            key = request.name, bool(self._begun[row])
            self._values.setdefault(row, {})[key] = self._calls, own_copy(value)

    def loads(self, rows: np.ndarray) -> Iterator[Load]:
        for group, origin in by_identity(rows, self._origins):
            if origin is not None:
                state = {k: columns.select(v, self._places[group]) for k, v in origin.items()}
                yield Load(group.tolist(), state)

    def assignments(self, rows: np.ndarray, after_reset: bool) -> list[Assign]:
        requests: dict[tuple[int, str], Assign] = {}
        for row in rows.tolist():
            for (name, begun), (call, value) in self._values.get(row, {}).items():
                if begun == after_reset:
                    request = requests.setdefault((call, name), Assign([], name, []))
                    request.rows.append(row)
                    request.values.append(value)
        return [requests[key] for key in sorted(requests)]

    def save_state(self, rows: np.ndarray) -> Arrays:
        given = np.full(len(rows), None, object)
        given[:] = _pack(None, {})
        for place in _is_set(self.options[rows]).nonzero()[0].tolist():
            options = self.options[rows[place]]
            is_as_before = place and options is self.options[rows[place - 1]]
            given[place] = given[place - 1] if is_as_before else _pack(options, {})
        for place in np.isin(rows, list(self._values)).nonzero()[0].tolist():
            given[place] = _pack(self.options[rows[place]], self._values[rows[place]])
        given[_is_set(self._origins[rows])] = _UNKNOWN
        if columns.is_constant(given):
            given = columns.uniform(given[0], len(rows))
        return {"begun": self._begun[rows], "given": given}

    def prepare_load(self, rows: np.ndarray, state: Arrays, envs: Arrays) -> Callable[[], None]:
        """Check and decode `state`, which may be empty. The function returned cannot fail."""
        if state:
            columns.require_forms(state, _FORMS, "the pool's restarts")
        given = state["given"] if state else columns.uniform(_UNKNOWN, len(rows))
        decoded = {blob: _unpack(blob) for blob in columns.distinct(given) - {_UNKNOWN}}
        places: dict[bytes, Any] = {given[0]: ...}
        if not columns.is_uniform(given):
            places = {}
            for place, blob in enumerate(given.tolist()):
                places.setdefault(blob, []).append(place)

        def apply() -> None:
            known = np.array(list(self._values), np.int64)
            for row in known[np.isin(known, rows)].tolist():
                del self._values[row]
            self._begun[rows] = state.get("begun", False)
            self._places[rows] = np.arange(len(rows))
            for blob, chosen in places.items():
                options, values = decoded.get(blob, (None, {}))
                self.options[rows[chosen]] = options
                self._origins[rows[chosen]] = envs if blob == _UNKNOWN else None
                if values:
                    self._values.update({row: dict(values) for row in rows[chosen].tolist()})
                    self._calls = max(self._calls, *(call for call, _ in values.values()))

        return apply


def by_identity(rows: np.ndarray, objects: np.ndarray) -> list[tuple[np.ndarray, Any]]:
    """`rows` in groups that have one object in `objects`, each with that object."""
    groups: dict[int, list[int]] = {}
    for row, value in zip(rows.tolist(), objects[rows].tolist(), strict=True):
        groups.setdefault(id(value), []).append(row)
    return [(np.array(group), objects[group[0]]) for group in groups.values()]


def _is_set(objects: np.ndarray) -> np.ndarray:
    return objects != np.array(None)


def _pack(options: dict[str, Any] | None, values: Values) -> bytes:
    # Never a pickle, so that restarts do not decide whether a file needs `allow_pickle`.
    try:
        return blobs.pack_plain([options, [[*key, *entry] for key, entry in values.items()]])
    except NotPlain:
        return _UNKNOWN


def _unpack(blob: bytes) -> tuple[dict[str, Any] | None, Values]:
    try:
        options, entries = blobs.unpack(blob)
        values = {(str(name), bool(begun)): (int(call), v) for name, begun, call, v in entries}
        return None if options is None else dict(options), values
    except (TypeError, ValueError):
        raise ValueError("the snapshot is damaged: it does not say what a row was given") from None
