"""The routines that start, reset and step a pure state."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.compiler.routines.builtin import BuiltinRoutine
from manyenv.compiler.routines.routine import Address, ColumnRef
from manyenv.compiler.routines.words import Phase
from manyenv.compiler.threads.pool import ThreadPool
from manyenv.pool.native import operations as shared
from manyenv.pool.native.checks import require_within, with_value
from manyenv.pool.native.step import KernelCall, StepColumns, add_step
from manyenv.pool.pure import layout as names
from manyenv.pool.pure import operations
from manyenv.pool.pure.layout import PureLayout, Region, buffer

# A traced seed can be refused only once it has a value, so its kind goes with it.
SEEDED, UNSEEDED, NEGATIVE = range(3)
_FLAGS = "terminated", "truncated"


def negative_seed(row: int) -> str:
    return f"env {row}: a seed must be at least 0"


class OutputLike(Protocol):
    """One of the results that follow the state."""

    @property
    def role(self) -> str: ...

    @property
    def key(self) -> Any: ...

    def overflow(self, row: int, value: int, dtype: np.dtype) -> str: ...


class Move:
    """Call one of `init`, `reset` and `step`, and then take `routine`.

    Its arrays are the arguments, the constants, the state, the outputs and then scratch memory.
    Each is described by anything with a shape and a dtype.
    """

    def __init__(
        self,
        layout: PureLayout,
        threads: ThreadPool | None,
        arguments: Mapping[str, Any],
        constants: Mapping[str, Any],
        outputs: Sequence[tuple[OutputLike, Any]],
    ) -> None:
        self._layout = layout
        self.routine = routine = BuiltinRoutine(layout.rows, threads)
        forms = {**arguments, **constants}
        self._given = {name: routine.array(f.shape, f.dtype) for name, f in forms.items()}
        self._mask = self._given.get("mask")
        self._state = routine.array((layout.state.words,), np.uint32)
        self._outputs = [(output, routine.array(f.shape, f.dtype)) for output, f in outputs]
        self._result = {(output.role, output.key): result for output, result in self._outputs}
        self._column = (
            _columns_in(layout.state, self._state)
            | _columns_in(layout.parameters, self._given["parameters"])
            | _columns_in(layout.scratch, routine.array((layout.scratch.words,), np.uint32))
        )
        self._shared = set(layout.shared)

    def init(self) -> None:
        layout, add = self._layout, self.routine.add
        mark = self._column[names.SIGNATURE], layout.signature
        add(Phase.FIRST, operations.new_state, self._state, 4 * layout.state.words, *mark)
        for name, first in _columns_in(layout.firsts, self._given["first_values"]).items():
            by_row = layout.firsts.places[name].rows == layout.rows
            add(
                Phase.SHARED,
                shared.copy if by_row else operations.repeat,
                self._column[name],
                first,
            )
        self._reset(SEEDED)

    def reset(self) -> None:
        self._take_state()
        self._reset(UNSEEDED)

    def step(self, mode: AutoresetMode) -> None:
        layout, column, add = self._layout, self._column, self.routine.add
        self._take_state()
        column |= {buffer(role): self._result[role, None] for role in _FLAGS}
        for output, _ in self._outputs:
            if output.role == "info" and self._mask is not None:
                add(Phase.SHARED, operations.clear, self._source_of(output), None)
        action, waiting, ended = layout.description.action, column[names.ENDED], column[names.ENDS]
        buffers = {name: column[buffer(name)] for name in layout.description.columns()}
        actions = [self._given[f"actions_{i}"] for i in range(len(action.leaves))]
        valid = self._result["valid", None]
        columns = StepColumns(buffers, actions, self._mask, waiting, valid, ended)
        add_step(self.routine, columns, action, mode, self._kernel_call())
        self._deliver("obs", "info", "reward")
        if mode is AutoresetMode.SAME_STEP:
            self._deliver_finals(ended)
        else:
            add(Phase.SHARED, shared.either, waiting, waiting, ended)
        if "totals" in self._given:
            self._add_to_totals(buffers["rewards"])
        elif layout.has_statistics:
            totals = column[names.RETURNS], column[names.LENGTHS]
            last = self._result["episode", "r"], column[names.LAST_LENGTHS]
            outcome = buffers["rewards"], valid, ended
            add(Phase.SHARED, shared.count_episodes, *outcome, *totals, *last)
            for output, target in self._outputs:
                if (output.role, output.key) == ("episode", "l"):
                    self._narrow(target, last[1], output)

    def _take_state(self) -> None:
        add, layout = self.routine.add, self._layout
        size = 4 * layout.state.words
        add(Phase.FIRST, operations.take_state, self._state, self._given["state"], size)
        add(
            Phase.FIRST,
            *(operations.find_other_mark, self._column[names.SIGNATURE], layout.signature),
            make_error=lambda *_: ValueError("the state does not come from a sim of these envs"),
        )

    def _reset(self, last_kind: int) -> None:
        layout, column, add = self._layout, self._column, self.routine.add
        kinds, seeds = self._given["seed_kinds"], column[buffer("seeds")]
        require_within(self.routine, kinds, self._mask, [(SEEDED, last_kind)], _refuse_seed)
        words = self._given["seed_words"]._replace(width=seeds.width, dtype=seeds.dtype)
        add(Phase.SHARED, shared.copy, seeds, words)
        add(Phase.SHARED, operations.plan_resets, column[buffer("commands")], kinds, self._mask)
        for name in (names.ENDED, names.RETURNS, names.LENGTHS):
            if name in column:
                add(Phase.SHARED, operations.clear, column[name], self._mask)
        for option, parameter in layout.kernel.options.items():
            if given := self._given.get(names.option(option)):
                column[parameter] = column[names.option(option)]
                self._shared.discard(parameter)
                if given.width == 2:  # The words of a 64-bit number.
                    given = given._replace(width=1, dtype=column[parameter].dtype)
                add(Phase.SHARED, shared.copy, column[parameter], given)
        self._kernel_call().add_to(self.routine)
        self._deliver("obs")

    def _kernel_call(self) -> KernelCall:
        kernel, table = self._layout.kernel, self._column[names.TABLE]
        entries: dict[int, list[int]] = {}
        for place, name in enumerate(self._layout.table):
            column = self._column[name]
            stride = 0 if name in self._shared else column.row_bytes
            entries.setdefault(column.base, []).extend((place, column.offset, stride))
        for base, words in entries.items():
            operands = table._replace(base=base, offset=0), self.routine.constant(np.array([words]))
            self.routine.add(Phase.FIRST, operations.fill_table, table, *operands)
        self.routine.keep(kernel.owner)
        return KernelCall(Address(kernel.address, kernel.digest), table, kernel.fault_error)

    def _source_of(self, output: OutputLike) -> ColumnRef:
        if output.role == "reward":
            return self._column[buffer("rewards")]
        if output.role.endswith("obs"):
            return self._column[buffer(f"{output.role}ervations_{output.key}")]
        infos = self._layout.description.info
        assert infos is not None
        position = [leaf.path for leaf in infos.leaves].index(output.key)
        return self._column[buffer(f"{output.role}s_{position}")]

    def _deliver(self, *roles: str) -> None:
        for output, target in self._outputs:
            if output.role in roles:
                self._narrow(target, self._source_of(output), output)

    def _narrow(self, target: ColumnRef, source: ColumnRef, output: OutputLike) -> None:
        self.routine.add(Phase.SHARED, shared.copy, target, source)
        if target.dtype.kind in "iu" and target.dtype != source.dtype:
            make_error = _overflow(target, source, output)
            self.routine.add(
                Phase.SHARED, operations.find_changed, target, source, make_error=make_error
            )

    def _deliver_finals(self, ended: ColumnRef) -> None:
        """They are the current values, but in the rows whose episode has ended."""
        add = self.routine.add
        listed = self._column[names.ENDED_ROWS], self._column[names.ENDED_COUNTS]
        add(Phase.SHARED, operations.list_rows, *listed, ended)
        for output, target in self._outputs:
            if output.role.startswith("final_"):
                current = self._result[output.role.removeprefix("final_"), output.key]
                add(Phase.SHARED, shared.copy, target, current)
                source = self._source_of(output)
                operands = operations.copy_listed, target, source, *listed
                add(Phase.SHARED, *operands, make_error=_overflow(target, source, output))

    def _add_to_totals(self, rewards: ColumnRef) -> None:
        before, after = (
            words._replace(width=1, dtype=rewards.dtype)
            for words in (self._given["totals"], self._result["total_words", None])
        )
        self.routine.add(Phase.SHARED, operations.add, after, before, rewards)
        self.routine.add(Phase.SHARED, shared.copy, self._result["total", None], after)


def _columns_in(region: Region, memory: ColumnRef) -> dict[str, ColumnRef]:
    return {
        name: ColumnRef(memory.base, place.offset, place.width, place.dtype)
        for name, place in region.places.items()
    }


def _overflow(target: ColumnRef, source: ColumnRef, output: OutputLike) -> Any:
    return with_value(source, lambda row, n: ValueError(output.overflow(row, n, target.dtype)))


def _refuse_seed(row: int, kind: int) -> ValueError:
    if kind == NEGATIVE:
        return ValueError(negative_seed(row))
    return ValueError(f"env {row} has no seed: compiled envs are pure, so init() needs one")
