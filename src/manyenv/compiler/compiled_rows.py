"""Compiles functions over one object for each row, and runs them on the rows' native state."""

import contextlib
import ctypes
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from manyenv.compiler.analysis.types import Type
from manyenv.compiler.compiled_runtime import runtime
from manyenv.compiler.errors import Obstacle, Refused
from manyenv.compiler.library import load_models
from manyenv.compiler.program import Entry, Program
from manyenv.compiler.program_cache import load_program
from manyenv.compiler.rows.assumptions import Assumptions
from manyenv.compiler.rows.binding import ProgramMismatch
from manyenv.compiler.rows.callbacks import Callbacks, RowFault
from manyenv.compiler.rows.counterparts import RowCounterparts
from manyenv.compiler.rows.encoding import StaticMemory
from manyenv.compiler.rows.loans import memory_kept
from manyenv.compiler.rows.packed import PackedRows, SharedObjects
from manyenv.compiler.rows.state import RowStates
from manyenv.compiler.runtime import tables
from manyenv.compiler.runtime.memory import Callback, Images, RowMemory
from manyenv.compiler.targets.cpu.machine import BUILD_LOCK
from manyenv.core.garbage import without_garbage_collection

__all__ = ["CompiledRows", "RowFault"]

HEAP_LIMIT = 256 * 2**20
Spans = Sequence[tuple[int, int]] | np.ndarray  # Each is (start, stop).


class CompiledRows:
    """Each entry is compiled as `function(root, row, argument)`, where the last two are ints.

    There must be two roots or more, built apart, so that what they share can be told from what
    each owns. `generators` gives a root's stand-ins for global generators, by the global's id.

    `paths` lets the first entry run on rows in columns. A path is the names that it gives to
    `takes_path`, and the first is the one to vectorise. The entry's raw addresses must be its
    argument or words found through it, plus a constant times the row, and be valid for every row.
    Arrays that are found in different ways must not overlap.
    """

    program: Program
    _callbacks: Callbacks
    _states: RowStates

    def __init__(
        self,
        roots: Sequence[Any],
        entries: Mapping[str, Callable[[Any, int, int], Any]],
        generators: Callable[[Any], dict[int, Any]] | None = None,
        heap_limit: int = HEAP_LIMIT,
        fast_math: bool = False,
        paths: tuple[tuple[str, ...], ...] = (),
        room: int = 1,
    ) -> None:
        if len(roots) < 2:
            raise ValueError("two roots are needed to tell what rows share")
        self._roots, self._entries = list(roots), dict(entries)
        self._first_entries = self._entries
        self._generators, self._heap_limit = generators, heap_limit
        self._fast_math, self._paths, self._room = fast_math, paths, room
        self._faults: dict[int, RowFault] = {}
        self._tables: dict[tuple[str, int], np.ndarray] = {}
        with BUILD_LOCK.held():
            load_models()
            self.kernel = runtime().kernel
            self._compile()

    def table(self, entry: str, argument: int = 0) -> np.ndarray:
        """The table of a job for `kernel`. Whoever runs the job must hold this object meanwhile."""
        if (entry, argument) not in self._tables:
            self._tables[entry, argument] = np.array(self._table(entry, argument), np.int64)
        return self._tables[entry, argument]

    def run(self, entry: str, argument: int = 0, spans: Spans | None = None) -> dict[int, RowFault]:
        """Run an entry on this thread, without the GIL. A row's fault does not stop the others."""
        return self.prepared(entry, argument, spans)()

    def prepared(
        self, entry: str, argument: int, spans: Spans | None
    ) -> Callable[[], dict[int, RowFault]]:
        """`run`, ready to repeat."""
        bounds = np.ravel([(0, len(self._roots))] if spans is None else spans)
        if bounds.size and not 0 <= bounds.min() <= bounds.max() <= len(self._roots):
            raise IndexError(f"the spans {spans} are not within {len(self._roots)} rows")
        table = np.array(self._table(entry, argument), np.int64)
        job = np.zeros(tables.JOB_SPANS + len(bounds), np.int64)
        job[tables.JOB_TABLE], job[tables.JOB_SPAN_COUNT] = table.ctypes.data, len(bounds) // 2
        job[tables.JOB_SPANS :] = bounds
        address, program = ctypes.c_void_p(job.ctypes.data), self.program

        def run(job: np.ndarray = job) -> dict[int, RowFault]:
            nonlocal program
            if program is not self.program:
                table[:], program = self._table(entry, argument), self.program
            return self.take_faults() if self.kernel(address) else {}

        return run

    def add_entry(self, name: str, function: Callable[[Any, int, int], Any]) -> None:
        """Compile again with this entry too. If that is refused, nothing changes.

        The entry is dropped if it later stands in the way of compiling a changed row.
        """
        for row in range(len(self._roots)):
            self.load(row)
        before, self._entries = self._entries, {**self._entries, name: function}
        try:
            with BUILD_LOCK.held():
                self._compile()
        except BaseException:
            self._entries = before
            raise

    def has_entry(self, name: str) -> bool:
        return name in self._entries

    def take_faults(self) -> dict[int, RowFault]:
        """Those since the last call, in the order of the rows. Call it after a job has faulted."""
        self._states.memory.check_jobs_started()
        faults = {row: self._faults.pop(row) for row in sorted(self._faults)}
        if not faults:
            # Nothing else can stop a callback before it has noted the fault.
            raise KeyboardInterrupt
        return faults

    def load(self, row: int) -> Any:
        """Bring a row's state into its Python objects, and return its root."""
        packed = self._states.packed
        if packed and packed.objects[row] and (root := self._take_back(row)) is not None:
            self._roots[row] = root
        else:
            self._states.load(row)
        return self._roots[row]

    def store(
        self, roots: Mapping[int, Any], before_compiling: Callable[[], object] = lambda: None
    ) -> str | None:
        """Set rows to the state of these roots, which are loaded ones or new ones.

        If the program no longer fits, it is compiled again and the reason is returned. If that is
        refused, no job may run until these rows have been stored again.
        """
        for row, root in roots.items():
            self._roots[row] = root
        try:
            self._states.store(roots)
        except ProgramMismatch as mismatch:
            for row in range(len(self._roots)):
                if row not in roots:
                    self.load(row)
            reason = str(mismatch)
        else:
            return None
        before_compiling()
        with BUILD_LOCK.held():
            try:
                self._compile()
            except Refused:
                if self._entries is self._first_entries:
                    raise
                self._entries = self._first_entries
                self._compile()
        return reason

    def read(self, row: int, name: str) -> Any:
        """One attribute of a row's root."""
        return self._states.read(row, self._roots[row], name)

    def refresh(self, row: int, obj: Any, name: str) -> bool:
        """Bring one attribute of one of a row's objects up to date, but not what it holds in turn.

        Returns False where that takes a `load` of the whole row.
        """
        return self._states.refresh(row, obj, name)

    def field_type(self, name: str) -> Type | None:
        """That of an attribute of the roots, or None if the program does not use it."""
        return self._states.field_type(name)

    def images(self, count: int, largest: int) -> Images | None:
        """For the first `count` rows, if a row's heap never passes `largest` bytes.

        They hold until a row is next loaded or stored.
        """
        live = self.program.most_live_bytes
        return None if live is None or live > largest else self._states.memory.images(count, live)

    def packed_rows(self, take_back: Callable[[int], Any]) -> PackedRows:
        """For the present program. Before a row that shares objects is loaded, `take_back(row)`
        must end that, and return either None or a new root that has the row's state already."""
        self._take_back, states = take_back, self._states
        states.packed = PackedRows(states.static, states.memory, len(self._roots))
        return states.packed

    def shared_objects(self, row: int) -> SharedObjects:
        return SharedObjects(self._roots[row], self._states.binding(row))

    def borrowed_memory_kept(self, rows: Iterable[int]) -> contextlib.AbstractContextManager[None]:
        """Undoes what jobs do in place to these rows' native objects."""
        return memory_kept(map(self._states.binding, rows))

    def count_call_outs(self) -> int:
        """How often the present program has called back into Python."""
        return self._callbacks.calls

    def count_one_by_one(self) -> int:
        """How often a row has been left to the first entry itself, if the rows have columns."""
        return self._states.memory.count_one_by_one()

    def drop_columns(self) -> None:
        """Run every row by itself from now on. No result changes."""
        self._paths = ()
        self._states.memory.drop_columns()

    def heap_sizes(self) -> np.ndarray:
        """The bytes that each row's heap takes now."""
        return self._states.memory.heap_sizes()

    def close(self) -> None:
        """No job may start after this."""
        if hasattr(self, "_states"):
            del self._callbacks.states, self._states
            self._roots.clear()

    def _table(self, entry: str, argument: int) -> list[int]:
        return [self._states.memory.control, self._addresses[entry], argument]

    def _compile(self) -> None:
        try:
            self._build(cached=True)
        except ProgramMismatch:
            # A program from the cache was compiled for other rows, which may have varied less.
            try:
                self._build(cached=False)
            except ProgramMismatch as mismatch:
                raise Refused([Obstacle(None, str(mismatch), "leave `compile` off")]) from None

    def _build(self, cached: bool) -> None:
        symbols = {name: f"manyenv_entry{i}" for i, name in enumerate(self._entries)}
        root = self._roots[0]
        entries = {
            symbols[name]: Entry(
                f, (root,), 2, self._fast_math, () if i else self._paths, room=self._room
            )
            for i, (name, f) in enumerate(self._entries.items())
        }
        generators = self._generators(root) if self._generators else {}
        shared: list[Any] = []
        while True:
            with without_garbage_collection():
                counterparts = RowCounterparts(self._roots, shared)
            if counterparts.canonical(root) is not root:
                problem = "the envs are not separate objects of one class"
                raise Refused([Obstacle(None, problem, "build a new env for each row")])
            with without_garbage_collection():
                program, addresses = load_program(entries, counterparts, generators, cached)
            static = StaticMemory(program)
            assumptions = Assumptions(program.heap, static.objects.values())
            if not (found := assumptions.owned_yet_shared()):
                break
            shared += found
        callbacks = Callbacks(self._faults, self._heap_limit)
        count, limit = len(self._roots), self._heap_limit
        memory = RowMemory(
            runtime(), program.layout, count, static.words, limit, Callback(callbacks)
        )
        if not isinstance(columns := program.columns, str):
            code = [addresses[name] for name in (columns.entry, tables.TILE_CODE, tables.ROW_CODE)]
            memory.add_columns(code, columns.table)
        with without_garbage_collection():
            callbacks.states = RowStates(self._roots, counterparts, static, assumptions, memory)
        if hasattr(self, "_states"):
            del self._callbacks.states
        self.program, self._callbacks, self._states = program, callbacks, callbacks.states
        self._addresses = {name: addresses[symbol] for name, symbol in symbols.items()}
        for key, table in self._tables.items():
            table[:] = self._table(*key)
