"""Packs a native shard's rows, and gives a row its own Python objects again when it needs them."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manyenv.compiler import CompiledRows
from manyenv.compiler.rows.packed import PackedRows, SharedObjects
from manyenv.core.buffers import Arrays
from manyenv.core.packing import Places
from manyenv.core.shard import Load, Rebuild
from manyenv.sources.native.python_rows import PythonRows


class NativePacker:
    """Keeps rows for snapshots as copies of their memory. It is valid for one compiled program.

    A packed row also refers to the Python objects that its memory stands for. A row *shares* those
    with its snapshots, so it must get new ones before Python code may change them.
    """

    def __init__(
        self, compiled: CompiledRows, python: PythonRows, moved_to_python: Callable[[int], None]
    ) -> None:
        """`moved_to_python` is told of each row whose state is now in its Python objects."""
        self.columns: Arrays = {}
        self.rows = rows = compiled.packed_rows(self._restore_objects)
        self.program, self._moved_to_python = compiled.program, moved_to_python
        self.expand = functools.partial(_expand, rows, python.saver())
        self._compiled, self._python, self._count = compiled, python, len(python.block)
        self._objects = rows.objects
        # By row, its own objects if it has shared them. Snapshots may since have let go of them.
        self._given: dict[int, weakref.ref[SharedObjects]] = {}

    def unshared(self, places: Places) -> list[int]:
        """Those of the rows that must `share` their objects before they can be packed."""
        if places is None and None not in self._objects[: self._count]:
            return []
        return [place for place in places or range(self._count) if self._objects[place] is None]

    def share(self, place: int) -> None:
        self._objects[place] = objects = self._compiled.shared_objects(place)
        self._given[place] = weakref.ref(objects)

    def pack(self, places: Places) -> Sequence[Sequence[Any]]:
        if places is None:
            return self.rows.pack(None, self._count), self._objects
        return self.rows.pack(places, len(places)), [self._objects[place] for place in places]

    def unpack(self, places: Places, parts: Sequence[Sequence[Any]]) -> None:
        records, objects = parts
        self.rows.unpack(places, records)
        if places is None:
            self._objects[: self._count] = objects
        else:
            for place, each in zip(places, objects, strict=True):
                self._objects[place] = each

    def _restore_objects(self, place: int) -> Any:
        given, objects = self._given.get(place), weakref.ref(self._objects[place])
        if given is not None and given() is objects():
            self._objects[place] = None
            if given() is None:  # Nothing else holds them, so they are the row's as before.
                del self._given[place]
                return None
            self._objects[place] = objects()
        state = self.expand(1, self.pack([place]))
        row = self._python.block[place]
        if self._release_env(place):
            self._python.rebuild(Rebuild([row]))
        self._python.load(Load([row], state))
        self._objects[place] = None
        self._moved_to_python(row)
        return self._python.roots[place]

    def close(self) -> None:
        self._objects[:] = [None] * len(self._objects)
        for place in list(self._given):
            self._release_env(place)

    def _release_env(self, place: int) -> bool:
        """Leave the row's env to the snapshots that hold it, if any do. It closes with the last."""
        given = self._given.pop(place, None)
        if given is None or (objects := given()) is None:
            return False
        weakref.finalize(objects, self._python.detach_env(place))
        return True


def _expand(
    rows: PackedRows, save: Callable[[Any], Arrays], count: int, parts: Sequence[Sequence[Any]]
) -> Arrays:
    saved: dict[tuple[int, int], Arrays] = {}  # A search often has one leaf many times over.
    keys = [(id(record), id(objects)) for record, objects in zip(*parts, strict=False)]
    for key, record, objects in zip(keys, *parts, strict=False):
        if key not in saved:
            with rows.lock:
                saved[key] = save(rows.read(record, objects))
    return {name: np.concatenate([saved[key][name] for key in keys]) for name in saved[keys[0]]}
