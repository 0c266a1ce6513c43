"""Keeps whole programs on disk, so that a second `make` evaluates nothing.

A file's key is the fingerprint of the entries and the rows. The file lists what else the evaluator
read, which is globals and the data of arrays. What those are now completes the key of the program,
which names Python objects by their numbers in the fingerprint.
"""

import contextlib
import dataclasses
import functools
import hashlib
import io
import pickle
import sys
import types
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from manyenv.compiler.analysis.heap import Heap
from manyenv.compiler.analysis.heap_types import HeapType
from manyenv.compiler.analysis.layout import HeapLayout
from manyenv.compiler.analysis.values import UNSET, offset_in_root, root_of
from manyenv.compiler.errors import NeedsStreams
from manyenv.compiler.library.objects import IMMUTABLE_TYPE, namespace_of
from manyenv.compiler.library.primitives import Vector
from manyenv.compiler.program import Entry, Program
from manyenv.compiler.rows.contents import Kind, contents_of, is_view, kind_of
from manyenv.compiler.rows.counterparts import RowCounterparts
from manyenv.compiler.rows.fingerprint import Fingerprint, Uncacheable
from manyenv.compiler.rows.records import view_of
from manyenv.compiler.runtime import tables
from manyenv.compiler.targets.cpu.cache import read_cached, write_cached
from manyenv.compiler.targets.cpu.linker import compile_module, link
from manyenv.compiler.toolchain import describe_toolchain

# The owner of a namespace, as its number or as "module:qualified name", and a name in it.
Read = tuple[str | int, str]
_TOOLCHAIN = frozenset(["manyenv", "gymnasium", "numpy", *sys.stdlib_module_names])


class _Inputs(NamedTuple):
    reads: list[Read]
    data: list[int]  # The numbers of the arrays and foreign objects whose data matters.


class _File(NamedTuple):
    object_code: bytes
    program: bytes  # Empty if the evaluator stopped at a draw from a global generator.


def load_program(
    entries: Mapping[str, Entry],
    counterparts: RowCounterparts,
    generators: Any,
    cached: bool = True,
) -> tuple[Program, dict[str, int]]:
    """The program and the address of each entry. One from the cache has no module."""
    cache = _ProgramCache(tuple(entries.items()), counterparts)
    if not cached or (found := cache.read()) is None:
        # A program from the cache does not pay for importing the evaluator.
        from manyenv.compiler.evaluate.passes import build_program

        try:
            program = build_program(entries, counterparts, generators)
        except NeedsStreams as need:
            cache.write(need.heap, None, b"")
            raise
        found = program, compile_module(program.module)
        cache.write(program.heap, *found)
    for_columns = [] if isinstance(found[0].columns, str) else [tables.TILE_CODE, tables.ROW_CODE]
    return found[0], link(found[1], [*entries, *for_columns])


class _ProgramCache:
    def __init__(self, entries: Any, counterparts: RowCounterparts) -> None:
        self._entries, self._counterparts = entries, counterparts

    def read(self) -> tuple[Program, bytes] | None:
        """The program and its object code. The rows that vary may still not fit its types."""
        with contextlib.suppress(Uncacheable):
            fingerprint, key = self._start()
            if (body := read_cached(key)) is not None:
                inputs = pickle.loads(body)
                _add_reads(fingerprint, inputs.reads)
                if (body := read_cached(self._full_key(key, fingerprint, inputs))) is not None:
                    file = pickle.loads(body)
                    if not file.program:
                        raise NeedsStreams
                    reader = _Reader(file.program, fingerprint, self._counterparts)
                    program = reader.read_program()
                    for place, name in inputs.reads:
                        program.heap.note_read(_owner_at(place, fingerprint), name)
                    return program, file.object_code
        return None

    def write(self, heap: Heap, program: Program | None, object_code: bytes) -> None:
        with contextlib.suppress(Uncacheable):
            fingerprint, key = self._start()
            reads = []
            for (_, name), (owner, _) in heap.globals_read.items():
                if (place := _place_of(owner, fingerprint)) is not None:
                    reads.append((place, name))
                    _add_reads(fingerprint, reads[-1:])
            data = [n for n, obj in enumerate(fingerprint.objects) if _data_matters(obj, heap)]
            full_key = self._full_key(key, fingerprint, inputs := _Inputs(reads, data))
            if program:
                program.key = full_key
            pickled = _Writer(fingerprint, program).write_program() if program else b""
            write_cached(full_key, pickle.dumps(_File(object_code, pickled)))
            write_cached(key, pickle.dumps(inputs))

    def _full_key(self, key: str, fingerprint: Fingerprint, inputs: _Inputs) -> str:
        digest = self._digest(fingerprint, inputs.data)
        return hashlib.sha256(repr((key, inputs, digest)).encode()).hexdigest()

    def _start(self) -> tuple[Fingerprint, str]:
        fingerprint = Fingerprint(self._counterparts)
        fingerprint.add(self._entries)
        return fingerprint, hashlib.sha256(
            (describe_toolchain() + gymnasium.__version__ + fingerprint.digest()).encode()
        ).hexdigest()

    def _digest(self, fingerprint: Fingerprint, data: list[int]) -> str:
        if data and data[-1] >= len(fingerprint.objects):
            raise Uncacheable
        for obj in map(fingerprint.objects.__getitem__, data):
            state = "varies" if self._counterparts.varies(obj) else contents_of(obj).data
            if state is None and type(obj) is not np.ndarray and not callable(obj):
                raise Uncacheable  # It cannot be pickled, so a change in it would go unseen.
            fingerprint.add(state)
        if id(hash) in fingerprint.numbers:
            # The program may hold hashes, some of which are this process's own.
            fingerprint.add((hash("manyenv"), hash(None)))
        return fingerprint.digest()


def _place_of(owner: Any, fingerprint: Fingerprint) -> str | int | None:
    """None for what cannot change, or comes from the compiler or from a pure function."""
    if isinstance(owner, type) and owner.__flags__ & IMMUTABLE_TYPE:
        return None
    if id(owner) in fingerprint.numbers:
        return fingerprint.numbers[id(owner)]
    if isinstance(owner, type):
        if owner.__module__.startswith("manyenv."):
            return None
        place = f"{owner.__module__}:{owner.__qualname__}"
    elif type(owner) is dict or isinstance(owner, types.ModuleType):
        place = f"{namespace_of(owner).get('__name__')}:"
    else:
        return None
    found = _owner_at(place, fingerprint)
    if found is not owner and vars(found) is not owner:
        raise Uncacheable
    return place


def _owner_at(place: str | int, fingerprint: Fingerprint) -> Any:
    try:
        if isinstance(place, int):
            return fingerprint.objects[place]
        module, _, name = place.partition(":")
        return functools.reduce(getattr, filter(None, name.split(".")), sys.modules[module])
    except (LookupError, AttributeError):
        raise Uncacheable from None


def _add_reads(fingerprint: Fingerprint, reads: list[Read]) -> None:
    for place, name in reads:
        owner = _owner_at(place, fingerprint)
        if type(owner) is not dict and not hasattr(owner, "__dict__"):
            raise Uncacheable
        fingerprint.add(namespace_of(owner).get(name, UNSET))


def _data_matters(obj: Any, heap: Heap) -> bool:
    is_used = id(obj) in heap.folded or heap.known_type(obj) is not None
    return is_used and kind_of(type(obj)) in (Kind.ARRAY, Kind.FOREIGN)


class _Writer(pickle.Pickler):
    def __init__(self, fingerprint: Fingerprint, program: Program) -> None:
        self._file = io.BytesIO()
        # With protocol 5 an array would come back as a view of another.
        super().__init__(self._file, 4)
        self._fingerprint, self._program, self._heap = fingerprint, program, program.heap

    def write_program(self) -> bytes:
        heap, program = self._heap, self._program
        types_ = [target for target in heap.types if target.parent is None]
        members = [(self._needed(target.members.values()), target) for target in types_]
        folded = [obj for obj in heap.folded.values() if not self._is_part_of_toolchain(obj)]
        for obj in (*folded, *(obj for objects, _ in members for obj in objects)):
            self._check_known(obj)
        places = list(program.layout.pinned.values()), list(program.layout.static.values())
        state = members, folded, heap.made_arrays(), places, heap.constants, heap.host_values
        try:
            self.dump((dataclasses.replace(program, module=[]), *state))
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError):
            raise Uncacheable from None
        return self._file.getvalue()

    def _needed(self, members: Iterable[Any]) -> list[Any]:
        """Those that only some rows have did no more than shape the types."""
        numbers, heap = self._fingerprint.numbers, self._heap
        is_per_row = self._program.layout.is_per_row
        return [obj for obj in members if id(heap.holder(obj)) in numbers or not is_per_row(obj)]

    def _is_part_of_toolchain(self, obj: Any) -> bool:
        """A cell that is not in the fingerprint is one of a function that is not either."""
        if id(obj) in self._fingerprint.numbers:
            return False
        if type(obj) is types.FunctionType:
            return str(obj.__globals__.get("__name__")).partition(".")[0] in _TOOLCHAIN
        return type(obj) is types.CellType

    def _check_known(self, obj: Any) -> None:
        """A copy will do only for what the evaluator made from objects in the fingerprint."""
        holder = self._heap.holder(obj)
        is_made = type(holder) is Vector or self._heap.is_made(holder)
        can_change = kind_of(type(holder)) in (Kind.ARRAY, Kind.INSTANCE, Kind.CONTAINER)
        can_change |= type(holder) is types.FunctionType
        if can_change and not is_made and id(holder) not in self._fingerprint.numbers:
            raise Uncacheable

    def persistent_id(self, obj: Any) -> Any:
        if (number := self._fingerprint.numbers.get(id(obj))) is not None:
            return number
        heap = self._heap
        if obj is heap or obj is UNSET:
            return "heap" if obj is heap else "unset"
        if (holder := heap.holder(obj)) is not obj:
            return (
                "part",
                holder,
                next(n for n, part in heap.hidden_fields(holder).items() if part is obj),
            )
        if heap.counterparts.is_owned(obj) and not (type(obj) is np.ndarray and is_view(obj)):
            raise Uncacheable
        if type(obj) is np.ndarray and is_view(obj):
            geometry = (*obj.shape, *obj.strides, offset_in_root(obj))
            return "view", root_of(obj), obj.dtype, geometry, obj.flags.writeable
        return None

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is HeapType:
            return object.__new__, (HeapType,), vars(obj) | {"members": {}}
        if type(obj) is HeapLayout:
            return object.__new__, (HeapLayout,), vars(obj) | {"pinned": {}, "static": {}}
        return NotImplemented


class _Reader(pickle.Unpickler):
    def __init__(self, data: bytes, fingerprint: Fingerprint, rows: RowCounterparts) -> None:
        super().__init__(io.BytesIO(data))
        self._objects, self._heap = fingerprint.objects, Heap(rows)

    def read_program(self) -> Program:
        heap = self._heap
        program, members, folded, made, places, constants, host_values = self.load()
        heap.constants, heap.host_values = constants, host_values
        heap.folded = {id(obj): obj for obj in folded}
        for objects, target in members:
            heap.adopt(target, objects)
        for array in made:
            heap.add_made(array)
        for cell, function, args in host_values:
            cell[...] = function(*args)
        layout = program.layout
        layout.pinned, layout.static = ({id(p[0]): p for p in pairs} for pairs in places)
        return program

    def persistent_load(self, key: Any) -> Any:
        if isinstance(key, int):
            return self._objects[key]
        if isinstance(key, str):
            return self._heap if key == "heap" else UNSET
        if key[0] == "part":
            return self._heap.hidden_fields(key[1])[key[2]]
        view = view_of(*key[1:4]).view()
        view.flags.writeable = key[4]
        return view
