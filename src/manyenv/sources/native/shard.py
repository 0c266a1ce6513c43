"""A block of Python envs whose state lives in compiled rows, and returns to Python on demand."""

import contextlib
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np

from manyenv.compiler.errors import NeedsStreams
from manyenv.compiler.rows.contents import Kind, kind_of
from manyenv.core.buffers import Arrays
from manyenv.core.commands import RESET, SEEDED_RESET
from manyenv.core.errors import CompileError, EnvError, EnvsLost, Unsupported, cause_of, with_cause
from manyenv.core.heartbeat import announced
from manyenv.core.kernel import ShardKernel
from manyenv.core.packing import Places
from manyenv.core.shard import (
    EVERY_ROW,
    Assign,
    Call,
    Load,
    Placement,
    Rebuild,
    Save,
    StepExtras,
    StepRequest,
)
from manyenv.core.shard_features import RowImages, SnapshotInspection
from manyenv.sources.compiled.calls.frequent import CompiledCall, FrequentCalls
from manyenv.sources.compiled.calls.results import put_result
from manyenv.sources.native.calls import CallEntries
from manyenv.sources.native.comparison import compare
from manyenv.sources.native.compiling import compile_rows
from manyenv.sources.native.kernel import callbacks
from manyenv.sources.native.kernel.agents import callbacks as agent_callbacks
from manyenv.sources.native.kernel.plan import plan_for
from manyenv.sources.native.option_resets import NO_OPTIONS, Group, OptionResets
from manyenv.sources.native.packing import NativePacker
from manyenv.sources.native.python_rows import SETTINGS, PythonRows, build_spares
from manyenv.sources.native.stepper import NativeStepper
from manyenv.sources.native.trial import TrialSettings
from manyenv.sources.python.source import PythonSource

# Every call of a pure sim copies this much for each row, at most.
_LARGEST_EXPORT = 64 * 1024
# Calls back into Python for each step of an env. With more, threads would mostly wait for the GIL.
_MOST_CALL_OUTS = 0.1
_RESETS = bytes([RESET, SEEDED_RESET])
# The share of steps that may fall outside the columns. With more, moving rows in and out of the
# columns would cost more than the columns save.
_MOST_ONE_BY_ONE = 0.3
_OWN_CALLBACKS = (*callbacks.OWN, *agent_callbacks.OWN, put_result)


class NativeShard:
    """Each row's state is in compiled memory, in its Python objects, or in both.

    `_read` brings the objects up to date, and `_change` also marks them as about to change.
    `_leave_python` stores the changed ones before the next step, and compiles again if it must.
    """

    row_by_row = False

    def __init__(
        self,
        source: PythonSource,
        placement: Placement,
        trial: TrialSettings,
        least_gain: float,
        fast_math: bool,
    ) -> None:
        self._name, self._placement, self._block = source.name, placement, placement.block
        with contextlib.ExitStack() as closers:
            self._python = python = PythonRows(source.build(placement), placement.block)
            closers.callback(python.shard.close)
            self.description = python.shard.description
            # The spares stay, so that what `set_attr` changes in every row differs from theirs.
            # It is then data, and not a new constant that compiles the env again each time.
            self._spares = spares = build_spares(source, python, placement)
            closers.callback(spares.shard.close)
            began = time.perf_counter()
            with announced(f"compiling {source.name}...", placement):
                self._compiled = compile_rows(self.description, python, spares, fast_math=fast_math)
                closers.callback(self._compiled.close)
                self._seconds = time.perf_counter() - began
                self._comparison = compare(self._compiled, spares, len(self._block), trial)
            if self._comparison.gain < least_gain:
                calls = "".join(f", as it calls back into {c}" for c in self._call_outs()[:1])
                raise CompileError(
                    f"compiled, it has only {self._comparison.gain:.1f} times the speed{calls}"
                )
            self._closers = closers.pop_all()
        self._suits_threads = self._comparison.call_outs <= _MOST_CALL_OUTS
        self._fast_math = fast_math
        if self._comparison.one_by_one > _MOST_ONE_BY_ONE:
            self._compiled.drop_columns()
        # The rows whose Python objects are up to date, and those of them that may have changed.
        self._in_python = set(self._block)
        self._changed: set[int] = set()
        self._recompiles: list[str] = []
        self._given_up: str | None = None
        self._exported = False
        self._packer: NativePacker | None = None
        self._call_entries = CallEntries(self._compiled, self._block, self._is_in_kernel)
        self._frequent = FrequentCalls(self._compile_call)
        self._option_resets = OptionResets(self._compiled, plan_for(self.description), self._block)

    def attach(self, arrays: Arrays) -> None:
        self._python.attach(arrays)
        threads = self._placement.threads if self._suits_threads else 1
        self._stepper = NativeStepper(
            self._compiled, self.description, self._python.buffers, self._block, threads=threads
        )
        self._closers.callback(self._stepper.close)

    def run(self, request: StepRequest) -> StepExtras | None:
        if request is not EVERY_ROW and not self._exported and self._resets_every_row(request):
            # Storing a row checks the globals and shared objects that were compiled as constants.
            self._change(self._block[:1])
        if self._in_python:
            self._leave_python()
            if self._given_up:
                return self._run_in_python(request)
        resets = None if request.options is None else self._plan_resets(request)
        extras = self._stepper.run(request, self._run_in_python, resets)
        if extras is not None and extras.losses and not self._placement.tolerant:
            _raise_first(extras.losses)
        return extras

    def _plan_resets(self, request: StepRequest) -> tuple[OptionResets, list[Group]] | None:
        """None if no row that is to reset has options."""
        commands, rows = self._python.buffers.commands, request.rows
        places = ((commands == RESET) | (commands == SEEDED_RESET)).nonzero()[0]
        if rows is not None:
            places = np.intersect1d(places, rows - self._block.start, assume_unique=True)
        groups = self._option_resets.groups(request.options, places)
        if all(form is NO_OPTIONS for _, form, _ in groups):
            return None
        if not self._exported:
            self._option_resets.compile_frequent(groups, self._compiling_resets)
        return self._option_resets, groups

    @contextlib.contextmanager
    def _compiling_resets(self) -> Iterator[None]:
        try:
            with announced(f"compiling {self._name}.reset with options...", self._placement):
                yield
        finally:
            self._call_entries.follow_program()
            self._stepper.follow_program()

    def shard_kernel(self) -> ShardKernel:
        def fail(row: int, fault: int) -> None:
            _raise_first(stepper.take_losses(self._run_in_python))

        stepper = self._stepper
        return ShardKernel(
            *stepper.kernel_addresses(), fail, self._is_in_kernel, stepper.take_extras
        )

    def _is_in_kernel(self) -> bool:
        if self._in_python:
            self._leave_python()
        return not self._given_up

    def _resets_every_row(self, request: StepRequest) -> bool:
        commands = self._python.buffers.commands
        return request.covers(self._block) and not commands.tobytes().strip(_RESETS)

    def export_rows(self) -> RowImages | None:
        self._leave_python()
        images = self._compiled.images(len(self._block), _LARGEST_EXPORT)
        self._exported = images is not None and not self._given_up
        return images if self._exported else None

    def compile_resets(self, options: dict[str, Any]) -> None:
        with self._compiling_resets():
            self._option_resets.compile_like(options)

    def _run_in_python(self, request: StepRequest) -> StepExtras | None:
        if self._exported:
            raise Unsupported(
                "compile=True envs under a pure sim take only seeds and options below 2**63"
            )
        self._change(self._block if request.rows is None else request.rows.tolist())
        return self._python.run(request)

    def call(self, request: Call) -> list[Any]:
        if self._given_up or self.description.agents or request.name in SETTINGS:
            return self._call_in_python(request)
        return self._frequent.answer(request, self._call_in_python)

    def _compile_call(self, request: Call, example: Any) -> CompiledCall:
        if self._exported or not self._is_in_kernel():
            raise CompileError("the env cannot be compiled again now")
        try:
            with announced(f"compiling {self._name}.{request.name}...", self._placement):
                return self._call_entries.add(request, example)
        finally:
            self._stepper.follow_program()

    def _call_in_python(self, request: Call) -> list[Any]:
        if request.name not in SETTINGS:
            self._read(row for row in request.rows if not self._refresh(row, request.name))
        if not self._python.only_reads(request):
            self._change(request.rows)
        return self._python.call(request)

    def _refresh(self, row: int, name: str) -> bool:
        """Whether a number or the like could be read without the rest of its row."""
        if row in self._in_python:
            return True
        place = row - self._block.start
        layer = self._python.roots[place].env
        while self._compiled.refresh(place, layer, name):
            if name in vars(layer) or hasattr(type(layer), name):
                return kind_of(type(vars(layer).get(name, layer))) is Kind.ATOM
            is_wrapper = isinstance(layer, gymnasium.Wrapper)
            if not (is_wrapper and self._compiled.refresh(place, layer, "env")):
                break
            layer = layer.env
        return False

    def assign(self, request: Assign) -> None:
        self._change(request.rows)
        self._python.assign(request)

    def rebuild(self, request: Rebuild) -> None:
        self._change(request.rows)
        self._python.rebuild(request)

    def inspect_snapshots(self) -> SnapshotInspection:
        """No trial is needed: an env with state outside it would not have compiled."""
        self._read(self._block[:1])
        return SnapshotInspection(self._python.shard.inspect_snapshots().obstacle)

    def save(self, request: Save) -> Arrays:
        # Saving makes the generators that an env has yet to use.
        self._change(request.rows)
        return self._python.save(request)

    def load(self, request: Load) -> None:
        self._change(request.rows)
        self._python.load(request)

    def row_packer(self, places: Places, to_pack: bool) -> NativePacker | None:
        if self._in_python:
            self._leave_python()
        packer = self._packer
        if packer is None or packer.program is not self._compiled.program or self._given_up:
            packer = self._packer = self._new_packer() if to_pack else None
        if to_pack and packer and (unshared := packer.unshared(places)):
            rows = [self._block[place] for place in unshared]
            self._change(rows)
            self._python.create_lazy_generators(rows)
            self._leave_python()
            if packer.program is not self._compiled.program or self._given_up:
                return self.row_packer(places, to_pack)
            for place in unshared:
                packer.share(place)
        return packer

    def _new_packer(self) -> NativePacker | None:
        """State in a native object or behind `get_state` is not in the row's memory alone."""
        is_lent = any(block.target.lent for block in self._compiled.program.layout.blocks)
        if is_lent or self._given_up or self._exported or self._python.has_get_state():
            return None
        return NativePacker(self._compiled, self._python, self._note_change)

    def _note_change(self, row: int) -> None:
        self._in_python.add(row)
        self._changed.add(row)

    def _read(self, rows: Iterable[int]) -> None:
        for row in rows:
            if row not in self._in_python:
                self._compiled.load(row - self._block.start)
                self._in_python.add(row)

    def _change(self, rows: Sequence[int]) -> None:
        self._read(rows)
        self._changed.update(rows)

    def _leave_python(self) -> None:
        if self._changed and not self._given_up:
            first, roots = self._block.start, self._python.roots
            changed = {row - first: roots[row - first] for row in self._changed}
            try:
                with announced(None, self._placement), contextlib.ExitStack() as stack:
                    notice = announced(f"compiling {self._name} again...", self._placement)
                    reason = self._compiled.store(changed, lambda: stack.enter_context(notice))
            except CompileError as error:
                return self._give_up(str(error))
            except NeedsStreams:
                return self._give_up("it has begun to draw from random or np.random")
            if reason:
                self._recompiles.append(reason)
                self._call_entries.follow_program()
                self._stepper.follow_program()
        if not self._given_up:
            self._changed.clear()
            self._in_python.clear()

    def _give_up(self, reason: str) -> None:
        """Python is slower but exact, where an error would end the user's run."""
        self._read(self._block)
        self._given_up = reason
        warnings.warn(
            f"{self._name} runs in Python from now on, because of a change to it: {reason}",
            stacklevel=1,
        )

    @property
    def has_streams(self) -> bool:
        return self._python.has_streams

    def explain(self) -> list[str]:
        if self._given_up:
            return [f"It has gone back to Python, because of a change to it: {self._given_up}"]
        lines = ["It steps as machine code, outside Python."]
        if self._block.start == 0:
            summary = self._comparison.summary
            lines.append(f"It took {self._seconds:.1f} s to compile. In a trial it was {summary}.")
        if self._fast_math:
            lines.append("With fast_math=True, its results may differ from Python's by rounding.")
        lines.append(self._explain_columns())
        if self._placement.threads > 1 and not self._suits_threads:
            lines.append("It calls back into Python so often that it steps on one thread.")
        if self.has_streams:
            lines.append("Each env has its own streams in place of random and np.random.")
        lines += self._option_resets.explain()
        if self._recompiles:
            count, last = len(self._recompiles), self._recompiles[-1]
            lines.append(f"Compiles since then: {count}. The reason for the last: {last}")
        lines += self._frequent.explain()
        calls = [f"It calls back into {call}." for call in self._call_outs()]
        return lines + (calls or ["Nothing in the env calls back into Python."])

    def _explain_columns(self) -> str:
        columns, apart = self._compiled.program.columns, "The envs step one by one, not in columns"
        if self._comparison.one_by_one > _MOST_ONE_BY_ONE:
            share = f"{self._comparison.one_by_one:.0%}"
            return f"{apart}: {share} of the trial's steps had a branch or a state unfit for them."
        if isinstance(columns, str):
            return f"{apart}: " + (f"a step {columns}." if columns else "they have several agents.")
        text = "Its state is in columns, and vector instructions step several envs at once"
        if not columns.scalar_calls:
            return f"{text}."
        text += ", apart from its calls of maths functions"
        return f"{text}." if self._fast_math else f"{text}. fast_math=True may remove those."

    def _call_outs(self) -> list[str]:
        return self._compiled.program.describe_call_outs(_OWN_CALLBACKS)

    def close(self) -> None:
        with self._closers:
            # Reading every row takes long, and few envs look at their state as they close.
            fields = {name for type in self._compiled.program.heap.types for name in type.fields}
            if self._python.closing_may_read(fields):
                self._read(self._block)
            if self._packer:
                self._packer.close()


def _raise_first(losses: list[EnvsLost]) -> None:
    first = losses[0]
    raise with_cause(EnvError(str(first), first.env_id), cause_of(first)) from first.__cause__
