"""The evaluator's state: what lasts from pass to pass, and where one pass stands."""

import abc
import ast
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from manyenv.compiler.analysis.heap import Heap
from manyenv.compiler.analysis.heap_types import HeapType
from manyenv.compiler.analysis.overflows import IntFlow
from manyenv.compiler.analysis.types import Type
from manyenv.compiler.errors import Location, Obstacle
from manyenv.compiler.evaluate.syntax import Syntax
from manyenv.compiler.ir.builder import Builder
from manyenv.compiler.ir.nodes import Block, Function, Imm, Instruction, Operand
from manyenv.compiler.loops.column_loops import ColumnLoop
from manyenv.compiler.program import CallOut, FaultSite

Args = Sequence[Any]
Keywords = dict[str, Any]
# The variables of every active frame, by the frame's site and the name.
Variables = dict[tuple[int, str], Any]


class Dead(Exception):
    """No path goes on from here: each has jumped somewhere, or ended in a fault."""


@dataclass
class SharingFacts:
    """See `sharing.py`."""

    after_reset: set[Any] | None = None  # The fields that surely hold an object of the row's own.
    # The names of the fields that may be given a shared object.
    in_steps: set[Any] = field(default_factory=set)
    in_functions: set[Any] = field(default_factory=set)  # In those that are not inlined.


@dataclass
class Facts:
    """What earlier passes have learnt. It only grows, so the passes come to an end.

    A site numbers a place in the program once it is inlined and unrolled.
    """

    heap: Heap
    generators: dict[int, Any]  # The row's stand-in for each global generator, by id.
    fast_math: bool = False
    numba_extras: bool = False
    room: int = 1
    large: set[Any] = field(default_factory=set)  # Functions that are no longer inlined.
    is_compact: bool = False  # Whether most functions are compiled once, to fit the size limit.
    inlined: set[Any] = field(default_factory=set)  # Those that did not compile that way.
    models: dict[int, Any] = field(default_factory=dict)  # This program's own, by the real id.
    sites: dict[tuple[int, Any], int] = field(default_factory=dict)
    loops: dict[int, dict[tuple[int, str], Type]] = field(default_factory=dict)  # At their heads.
    signatures: dict[tuple[int, str], Type] = field(default_factory=dict)  # Of outlined functions.
    unrolled: set[int] = field(default_factory=set)  # Loops that compile only when unrolled.
    not_unrolled: set[int] = field(default_factory=set)  # Those that it did not help.
    large_loops: set[ast.AST] = field(default_factory=set)  # Too large to unroll for speed.
    wide_operations: set[ast.AST] = field(default_factory=set)  # They may pass 64 bits.
    not_fixed: set[int] = field(default_factory=set)  # Comprehensions of run-time length.
    resumable: set[int] = field(default_factory=set)  # Iterators that must keep their place.
    formatted: set[int] = field(default_factory=set)  # Calls that need their f-strings' text.
    characters: set[int] = field(default_factory=set)  # Those beyond ASCII that arrays may hold.
    stored_again: set[int] = field(default_factory=set)  # Sites of lists and dicts that may be.
    raises: dict[int, set[type]] = field(default_factory=dict)  # Of outlined functions.
    # Objects made while compiling, kept so that every pass sees the same ones.
    made: dict[Any, Any] = field(default_factory=dict)
    pruned: int = 0
    operations: int = 0  # Those that earlier passes emitted.
    serials: Iterator[int] = field(default_factory=itertools.count)
    field_bits: dict[tuple[int, Any], int] = field(default_factory=dict)
    reached: dict[str, int] = field(default_factory=dict)  # The fields assigned by then, as bits.
    sharing: SharingFacts | None = None

    def site(self, key: Any) -> int:
        return self.sites.setdefault((0, key), len(self.sites) + 1)

    def begin_pass(self) -> None:
        """Records from sites that have moved to the heap will not be seen again."""
        heap = self.heap
        heap.changed = False
        heap.folded.clear()
        heap.globals_read.clear()
        if self.pruned < len(heap.heap_sites):
            self.pruned = len(heap.heap_sites)
            tables = [target.fields for target in heap.types if target.parent is None]
            for table in (*tables, *self.loops.values(), self.signatures):
                table.update({key: heap.without_moved(of) for key, of in table.items()})


@dataclass(slots=True, eq=False)
class Frame:
    syntax: Syntax
    site: int
    function: Any  # The real function whose text holds this scope: its globals, and its cells.
    parent: "Frame | None"  # The enclosing scope, if that is being evaluated too.
    is_library: bool
    called_from: Location | None = None  # For library code, the program's own line.
    args: Args = ()
    first_argument: Any = None
    makes_closures: bool = False
    unroll: int = 1  # How many turns of a loop over like items are worth unrolling.
    returns: "Label | None" = None
    loops: tuple[tuple["Label", "Label"], ...] = ()  # Where `break` and `continue` go.
    blocks: dict[ast.AST, "Label"] = field(default_factory=dict)  # Where each `LabeledBlock` ends.
    handling: Any = None  # The exception that a bare `raise` raises.
    on_yield: Callable[[Any], None] | None = None


@dataclass(slots=True, eq=False)
class Label:
    """A point where paths meet."""

    start: int  # No earlier exit is for this label.
    frames: int
    regions: int
    dead: Sequence[tuple[int, str]] = ()  # Variables that nothing reads from here on.


class Exit(NamedTuple):
    """A path that waits at a label. Its block is finished when the others are known."""

    label: Label
    block: Block
    variables: Variables
    assigned: int
    value: Any


class Handler(NamedTuple):
    classes: Any
    label: Label
    is_written: bool = False  # As `except` or `suppress`, unlike the evaluator's own.
    is_named: bool = False  # The handler may read the exception.


class Cleanup(NamedTuple):
    run: Callable[[], None]
    skipped_for: Label | None = None


class Allocation(NamedTuple):
    instruction: Instruction
    target: HeapType
    size: Imm | None  # If it is the same each time, and the function has a stack.
    in_loop: bool


class CurrentFunction(NamedTuple):
    """The function being emitted. One with a C signature has no context."""

    context: Operand | None
    row: Operand | None = None
    static: Operand | None = None
    has_stack: bool = False  # Its temporaries may go on the stack.
    raises: set[type] | None = None
    is_entry: bool = False


class Evaluator(abc.ABC):
    """One pass. The abstract methods let the files of this package call each other in a circle."""

    def __init__(self, facts: Facts) -> None:
        self.facts, self.heap = facts, facts.heap
        self.ir = Builder()
        self.module: list[Function] = []
        self.obstacles: list[Obstacle] = []
        self.exits: list[Exit] = []
        self.faults: list[FaultSite] = []
        self.call_outs: list[CallOut] = []
        self.column_loops: list[ColumnLoop] = []
        self.locations: dict[Location | None, int] = {None: 0}
        self.outlined: dict[int, tuple[str, set[type]]] = {}
        self.failed: dict[int, list[Obstacle]] = {}  # The outlined functions that did not compile.
        self.constant_objects: dict[int, tuple[Any, bool]] = {}
        self.looks_for_writes = False  # In the Python text of a function that Numba will run.
        self.called: set[Any] = set()  # The functions that a compact program has inlined.
        self.recursing: set[int] = set()
        self.passed_closures: dict[int, dict[int, Any]] = {}
        self.closures: dict[Any, Any] = {}
        self.class_attributes: dict[Any, Any] = {}
        # The lists and dicts made in this turn of the innermost loop, and not yet stored, by id.
        self.fresh: dict[int, Any] = {}
        # After a load of a union from a field: the key for a test of it, and the value.
        self.last_load: Any = None
        # What the code so far has written to, in order. None stands for anything.
        self.written: list[HeapType | None] = []
        self.writes_of: dict[int, list[HeapType | None]] = {}  # By outlined function.
        self.entry_writes: dict[str, list[HeapType | None]] = {}
        self.foreign_memory: set[HeapType] = set()
        self.int_flow = IntFlow()
        # What is filled in once the layout is known.
        self.used: dict[int, Any] = {}
        self.addresses: list[tuple[Instruction, Any, CurrentFunction]] = []
        self.allocations: list[Allocation] = []
        self.returned: list[Type] = []  # By the outlined functions that have a stack.
        self.late: list[tuple[Imm, Callable[[Any], int]]] = []

        # The path being evaluated.
        self.variables: Variables = {}
        self.assigned = 0  # A bit for each field of a constant object that it has surely assigned.
        # Where it is.
        self.current = CurrentFunction(None)
        self.frame: Any = None
        self.frames: tuple[Frame, ...] = ()
        self.regions: tuple[Handler | Cleanup, ...] = ()
        self.site = 0
        self.node: Any = None
        self.loop_depth = 0
        self.copies = 1  # How many times the enclosing loops have been unrolled.
        self.raising = False

    def place(self) -> tuple[Any, ...]:
        return (
            self.frame,
            self.frames,
            self.regions,
            self.site,
            self.node,
            self.loop_depth,
            self.copies,
            self.raising,
        )

    def return_to(self, place: tuple[Any, ...]) -> None:
        self.frame, self.frames, self.regions, self.site, self.node = place[:5]
        self.loop_depth, self.copies, self.raising = place[5:]

    def child(self, token: Any = None) -> int:
        """A site for something that the current node does."""
        sites = self.facts.sites
        return sites.setdefault((self.site, (self.node, token)), len(sites) + 1)

    def label(self, dead: Sequence[tuple[int, str]] = ()) -> Label:
        return Label(len(self.exits), len(self.frames), len(self.regions), dead)

    def location(self) -> Location | None:
        frame = self.frame
        if frame is None or frame.is_library:
            return frame and frame.called_from
        code = frame.function.__code__
        return Location(code.co_filename, self.node.lineno, code.co_name)

    @abc.abstractmethod
    def evaluate(self, node: ast.expr) -> Any: ...

    @abc.abstractmethod
    def execute(self, body: list[ast.stmt]) -> None: ...

    @abc.abstractmethod
    def assign(self, target: ast.expr, value: Any) -> None: ...

    @abc.abstractmethod
    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any: ...

    @abc.abstractmethod
    def apply(self, function: Any, args: Args, keywords: Keywords) -> Any: ...

    @abc.abstractmethod
    def attribute(self, obj: Any, name: str) -> Any: ...

    @abc.abstractmethod
    def binary(self, operator: Any, a: Any, b: Any) -> Any: ...

    @abc.abstractmethod
    def truth(self, value: Any) -> Any:
        """A bool, or a `Scalar` of one."""
