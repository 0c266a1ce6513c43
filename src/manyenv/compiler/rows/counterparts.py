"""Finds which objects of the rows correspond, which differ, and which are shared.

All rows are walked at once. A column holds what one path leads to in each row, so that comparing
rows is the work of builtins over a whole column, and costs less than building the rows did.
"""

import collections
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import UNSET, is_number, root_of
from manyenv.compiler.library.borrowed import is_borrowed
from manyenv.compiler.library.objects import attributes_of, hidden_fields_of, slots_of
from manyenv.compiler.rows import trees
from manyenv.compiler.rows.contents import (
    Kind,
    atom_key,
    children_of,
    contents_of,
    frozen_parts,
    is_view,
    kind_of,
)

Column = Sequence[Any]


@dataclass(slots=True, eq=False)
class _Group:
    """One object of each row. No object is in two groups, or twice in one."""

    column: Any
    varies: bool | None  # None until it is asked for, where that takes long.
    peers: list[Any] | None = None
    # If it varies: whether the objects have one structure, their columns, and which are the same.
    parts: tuple[bool, list[Column], list[bool]] | None = None


class _KnownRows(dict[int, Any]):
    """The column of a list or a dict within a tree, for the rows that have been expanded."""

    def __missing__(self, row: int) -> None:
        return None


class RowCounterparts:
    """`shared` are objects that are known to be reachable from outside the rows."""

    def __init__(self, roots: Sequence[Any], shared: Iterable[Any] = ()) -> None:
        self._hidden: dict[int, dict[Any, Any]] = {}
        self._shared = {id(obj): obj for obj in reachable(shared)}
        while newly_shared := self._walk(roots):
            self._shared |= {id(obj): obj for obj in reachable(newly_shared)}

    def is_owned(self, obj: Any) -> bool:
        if type(obj) is np.ndarray:
            obj = root_of(obj)
        return id(obj) in self._groups or id(obj) in self._unmatched

    def canonical(self, obj: Any) -> Any:
        if (group := self._groups.get(id(obj))) is not None:
            return group.column[0]
        if type(obj) is np.ndarray and is_view(obj):
            return obj if self.canonical(root := root_of(obj)) is root else None
        return None

    def peers(self, obj: Any) -> list[Any]:
        """Enough of them to show every type, every constant and every object that any holds."""
        group = self._groups[id(obj)]
        if group.peers is None:
            alike, columns, same = group.parts or (True, [], [])
            varying = itertools.compress(columns, map(operator.not_, same))
            rows = {0}.union(*map(_witnesses, varying)) if alike else range(len(group.column))
            group.peers = [group.column[row] for row in sorted(rows)]
        return group.peers

    def varies(self, obj: Any) -> bool:
        if type(obj) is np.ndarray:
            obj = root_of(obj)
        if (group := self._groups.get(id(obj))) is None:
            return id(obj) in self._unmatched
        if group.varies is None:
            first = contents_of(group.column[0]).data
            group.varies = first is None or any(
                contents_of(peer).data != first for peer in group.column[1:]
            )
        return group.varies

    def differing(self, obj: Any) -> tuple[Any, ...] | None:
        """What all rows have in common in an object that varies. None for any other."""
        group = self._groups.get(id(obj))
        if group is None or group.parts is None:
            return () if id(obj) in self._unmatched else None
        alike, columns, same = group.parts
        if not alike:
            return ()
        if kind_of(type(obj)) is Kind.INSTANCE:
            structure = tuple(
                dict.fromkeys(name for x in group.column for name in attributes_of(x))
            )
        else:
            structure = contents_of(obj).structure
        return structure, *(
            (column[0],) if is_same else ("varies", *sorted({type(x).__name__ for x in column}))
            for column, is_same in zip(columns, same, strict=True)
        )

    def in_row(self, obj: Any, row: int) -> Any:
        """An owned object's counterpart in one row, or None."""
        if (group := self._groups.get(id(obj))) is not None:
            return group.column[row]
        return obj if self._unmatched.get(id(obj), (None, None))[1] == row else None

    def column_of(self, obj: Any) -> Column | None:
        """The counterparts in all rows, if each has one and they are outside any tree."""
        group = self._groups.get(id(obj))
        return None if group is None or type(group.column) is _KnownRows else group.column

    def corresponds(self, column: Column) -> bool:
        """Whether every row has the same here, or a counterpart."""
        first = column[0]
        if all(map(operator.is_, column, itertools.repeat(first))):
            return True
        if len(set(map(type, column))) > 1:
            return False
        if isinstance(first, tuple):
            is_even = len(set(map(len, column))) == 1
            return is_even and all(map(self.corresponds, zip(*column, strict=True)))
        return _are_equal(column) if kind_of(type(first)) is Kind.ATOM else self._is_group(column)

    def expand(self, row: int) -> None:
        """Find a row's objects within the trees that were compared as wholes."""
        if row in self._expanded:
            return
        self._expanded.add(row)
        for tops, paths, groups in self._trees:
            for obj, group in zip(trees.follow(tops[row], paths), groups, strict=True):
                if type(obj) is type(group.column[0]) and not self._is_listed(obj):
                    group.column[row], self._groups[id(obj)] = obj, group

    def take_hidden_fields(self) -> dict[int, dict[Any, Any]]:
        """Those that the walk has read, by id. A generator's state is slow to read again."""
        taken, self._hidden = self._hidden, {}
        return taken

    def is_elsewhere(self, obj: Any, row: int) -> bool:
        """Whether the object is known to be shared, or to belong to another row."""
        if id(obj) in self._shared or id(obj) in self._identical:
            return True
        return self.is_owned(obj) and self.in_row(obj, row) is not obj

    def _walk(self, roots: Sequence[Any]) -> list[Any]:
        """Returns the objects that were taken for owned and turned out to be shared."""
        self._groups: dict[int, _Group] = {}
        self._unmatched: dict[int, tuple[Any, int]] = {}  # Owned, with its row.
        self._identical: dict[int, Any] = {}
        self._queue: collections.deque[_Group] = collections.deque()
        self._mixed: list[Column] = []
        self._trees: list[tuple[Column, trees.Paths, list[_Group]]] = []
        self._expanded = {0}
        self._compare(tuple(roots))
        # Breadth first: where rows differ in aliasing, the shortest path decides.
        while self._queue:
            group = self._queue.popleft()
            if self._is_tree(group.column):
                continue
            alike, columns, equal = _split(group.column, self._note_hidden_fields)
            same = [self._compare(column) for column in columns]
            group.varies = not (equal and all(same))
            group.parts = (alike, columns, same) if group.varies else None
        shared = [obj for column in self._mixed for obj in self._adopt(column)]
        return shared + [obj for obj in self._identical.values() if self._is_listed(obj)]

    def _is_tree(self, tops: Column) -> bool:
        if type(tops[0]) not in (list, dict) or (paths := trees.paths_if_alike(tops)) is None:
            return False
        groups = [_Group(_KnownRows({0: obj}), False) for obj in trees.follow(tops[0], paths)]
        self._groups |= {id(group.column[0]): group for group in groups}
        self._trees.append((tops, paths, groups))
        return True

    def _note_hidden_fields(self, obj: Any) -> dict[Any, Any]:
        self._hidden[id(obj)] = hidden_fields_of(obj)
        return self._hidden[id(obj)]

    def _is_listed(self, obj: Any) -> bool:
        return id(obj) in self._groups or id(obj) in self._unmatched

    def _is_group(self, column: Column) -> bool:
        group = self._groups.get(id(column[0]))
        return group is not None and all(map(operator.is_, column, group.column))

    def _compare(self, column: Column) -> bool:
        """Whether every row has the same here, or a counterpart."""
        first = column[0]
        cls = type(first)
        kind = kind_of(cls)
        if all(map(operator.is_, column, itertools.repeat(first))):
            if kind is not Kind.ATOM:
                self._note_identical(first)
            return True
        if len(set(map(type, column))) == 1:
            if kind is Kind.ATOM:
                return _are_equal(column)
            if kind is not Kind.TUPLE:
                if self._match(column, kind):
                    return True
            elif len(set(map(len, column))) == 1:
                return all([self._compare(items) for items in zip(*column, strict=True)])  # noqa: C419
        self._mixed.append(column)
        return False

    def _note_identical(self, obj: Any) -> None:
        if isinstance(obj, tuple):
            for item in obj:
                if kind_of(type(item)) is not Kind.ATOM:
                    self._note_identical(item)
        else:
            obj = root_of(obj) if type(obj) is np.ndarray else obj
            self._identical[id(obj)] = obj

    def _match(self, column: Column, kind: Kind) -> bool:
        if id(column[0]) in self._groups:
            return self._is_group(column)
        if kind is Kind.ARRAY and any(map(is_borrowed, column)):
            return False  # Each is at its own address, which is row data.
        if kind is Kind.FROZEN or kind is Kind.ARRAY:
            forms, parts = zip(*map(frozen_parts, column), strict=True)
            if not _all_equal(forms):
                return False
            if not all([self._compare(part) for part in zip(*parts, strict=True)]):  # noqa: C419
                return False
        group = _Group(column, False)
        members = dict.fromkeys(map(id, column), group)
        if len(members) < len(column) or not self._groups.keys().isdisjoint(members):
            return False
        if self._shared and not self._shared.keys().isdisjoint(members):
            return False
        first = column[0]
        if kind is Kind.ARRAY and is_view(first) and not self.is_owned(first):
            return True  # Equal views of shared memory.
        self._groups |= members
        if kind is Kind.FOREIGN or (kind is Kind.ARRAY and first.dtype != object):
            group.varies = None
        elif kind is not Kind.FROZEN and not (kind is Kind.ARRAY and is_view(first)):
            self._queue.append(group)
        return True

    def _adopt(self, column: Column) -> Iterable[Any]:
        """Give each row the objects that only it has here. Yields those that two rows have."""
        if all(kind_of(cls) is Kind.ATOM for cls in set(map(type, column))):
            return
        for row, start in enumerate(column):
            stack = [start]
            while stack:
                obj = stack.pop()
                kind = kind_of(type(obj))
                if kind is Kind.ATOM or id(obj) in self._shared:
                    continue
                if self._is_listed(obj):
                    if self.in_row(obj, row) is not obj:
                        yield obj
                    continue
                if kind is not Kind.TUPLE:
                    self._unmatched[id(obj)] = obj, row
                stack += children_of(obj)


def reachable(start: Iterable[Any]) -> Iterable[Any]:
    """These objects and all that they hold, less atoms."""
    seen: dict[int, Any] = {}
    stack = list(start)
    while stack:
        obj = stack.pop()
        if id(obj) not in seen and kind_of(type(obj)) is not Kind.ATOM:
            seen[id(obj)] = obj
            stack += children_of(obj)
    return seen.values()


def _split(column: Column, hidden_fields: Callable[[Any], Any]) -> tuple[bool, list[Column], bool]:
    """Whether the objects have one structure, the columns that they hold, and whether all else
    about them is equal."""
    cls = type(column[0])
    values: Sequence[Any]
    if kind_of(cls) is Kind.INSTANCE:
        plain = cls.__dictoffset__ and not slots_of(cls) and not _intercepts(cls)
        dicts: list[Any] = list(map(vars if plain else attributes_of, column))
        if _all_equal(list(map(tuple, dicts))):
            return True, list(zip(*map(dict.values, dicts), strict=True)), True
        names = dict.fromkeys(itertools.chain.from_iterable(dicts))
        return True, [[found.get(name, UNSET) for found in dicts] for name in names], False
    if cls is list or cls is dict:
        values = column if cls is list else [(*found, *found.values()) for found in column]
        alike = equal = _all_equal(list(map(len, values)))
    else:
        structures, data, values = zip(
            *(contents_of(x, hidden_fields) for x in column), strict=True
        )
        alike = _all_equal(structures)
        equal = alike and _all_equal(data)
    if _all_equal(list(map(len, values))):
        return alike, list(zip(*values, strict=True)), equal
    # As tuples of different lengths, whose items have no counterparts.
    return False, [list(map(tuple, values))], False


def _intercepts(cls: type) -> bool:
    return cls.__getattribute__ is not object.__getattribute__  # type: ignore[comparison-overlap]


def _all_equal(items: Sequence[Any]) -> bool:
    return items.count(items[0]) == len(items)


def _are_equal(atoms: Column) -> bool:
    first = atoms[0]
    if type(first) in (int, str) or (type(first) is float and abs(first) > 0):
        return _all_equal(atoms)
    key = atom_key(first)
    return all(atom_key(atom) == key for atom in atoms)


def _witnesses(column: Column) -> Iterable[int]:
    """Rows that between them show all that a column holds. Two numbers stand for their class."""
    first = column[0]
    if all(map(operator.is_, column, itertools.repeat(first))):
        return ()
    if isinstance(first, tuple) and {
        (type(x), isinstance(x, tuple) and len(x)) for x in column
    } == {(type(first), len(first))}:
        return set().union(*map(_witnesses, zip(*column, strict=True)))
    found: dict[Any, int] = {}
    numbers: collections.Counter[type] = collections.Counter()
    for row, value in enumerate(column):
        cls = type(value)
        if numbers[cls] < 2 or not is_number(value):
            key = atom_key(value) if kind_of(cls) is Kind.ATOM else id(value)
            if key not in found:
                found[key] = row
                numbers[cls] += is_number(value)
    return found.values()
