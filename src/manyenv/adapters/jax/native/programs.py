"""What a pool does around the kernel in `reset` and `step`, as LLVM code for one state."""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from manyenv.adapters.jax import seeds
from manyenv.adapters.jax.native import plan as columns
from manyenv.adapters.jax.native.checks import check_actions, check_fit
from manyenv.adapters.jax.native.code import BYTES, I8, I32, I64, WORDS, Array, Code
from manyenv.adapters.jax.native.plan import Plan, Region, buffer
from manyenv.adapters.jax.native.routine import LANE, RUN_KERNEL, Source
from manyenv.adapters.jax.outputs import Output
from manyenv.core import commands
from manyenv.core.errors import ResetNeeded
from manyenv.sources.compiled import kernel

_FLOAT = np.dtype(np.float64)


class Program:
    """`lane(arguments, results, lane, fault)`, which is nonzero after a fault.

    The constants follow the arguments. The results are the state, the outputs and the scratch.
    """

    def __init__(
        self,
        plan: Plan,
        arguments: dict[str, Any],
        constants: dict[str, Any],
        outputs: list[Output],
        results: list[Any],
    ) -> None:
        self._plan, self._rows = plan, plan.rows
        kind = ir.FunctionType(I32, [BYTES.as_pointer(), BYTES.as_pointer(), I64, WORDS])
        function = ir.Function(ir.Module(), kind, LANE)
        # So that no arithmetic can move out to where XLA's floating-point modes hold.
        function.attributes.add("noinline")
        inputs, targets, lane, fault = function.args
        self._code = code = Code(function, fault)
        self._b = b = code.b

        def address(listed: Any, position: int) -> Any:
            return b.load(b.gep(listed, [I64(position)]))

        def array(listed: Any, position: int, struct: Any) -> Array:
            dtype, size = np.dtype(struct.dtype), math.prod(struct.shape)
            start = b.gep(address(listed, position), [b.mul(lane, I64(size * dtype.itemsize))])
            return Array(start, math.prod(struct.shape[1:]), dtype)

        self._given = {name: array(inputs, i, v) for i, (name, v) in enumerate(arguments.items())}
        self._mask = self._given.get("mask")
        self._state, *arrays = (array(targets, i, struct) for i, struct in enumerate(results))
        self._outputs = list(zip(outputs, arrays, strict=True))
        self._result = {(output.role, output.key): array for output, array in self._outputs}
        fixed = {name: address(inputs, len(arguments) + i) for i, name in enumerate(constants)}
        self._column = (
            self._columns_in(plan.state, self._state.address)
            | self._columns_in(plan.parameters, fixed["constants"])
            | self._columns_in(plan.scratch, address(targets, len(results)))
        )
        self._first_values = fixed.get("first_values")

    def finish(self) -> Source:
        self._b.ret(I32(0))
        return Source(str(self._code.module), self._code.complaints)

    def init(self) -> None:
        code, plan = self._code, self._plan
        code.fill(self._state, plan.state.words, 0)
        code.put(self._column[columns.SIGNATURE], 0, plan.signature)
        for name, first in self._columns_in(plan.firsts, self._first_values).items():
            if plan.firsts.places[name].rows == self._rows:
                code.copy(self._column[name], first, self._rows)
            else:
                with code.loop(self._rows) as row:
                    code.copy(code.row(self._column[name], row), first, 1)
        self._refuse_seeds(
            seeds.UNSEEDED,
            lambda row: f"env {row} has no seed: compiled envs are pure, so init() needs one",
        )
        self._reset()

    def reset(self) -> None:
        self._take_state()
        self._reset()

    def step(self) -> None:
        self._step(commands.STEP)
        ended, code = self._column[columns.ENDED], self._code
        with code.loop(self._rows) as row:
            code.put(ended, row, self._b.or_(code.get(ended, row), self._has_ended(row)))

    def step_and_reset(self) -> None:
        self._step(commands.STEP_THEN_RESET)

    def _columns_in(self, region: Region, base: Any) -> dict[str, Array]:
        return {
            name: Array(self._b.gep(base, [I64(place.offset)]), place.width, place.dtype)
            for name, place in region.places.items()
        }

    def _take_state(self) -> None:
        code, b, given = self._code, self._b, self._given["state"]
        with b.if_then(b.icmp_unsigned("!=", given.address, self._state.address)):
            code.copy(self._state, given, self._plan.state.words)
        signature = code.get(self._column[columns.SIGNATURE])
        with b.if_then(b.icmp_unsigned("!=", signature, I64(self._plan.signature))):
            code.fail(lambda *_: ValueError("the state does not come from a sim of these envs"))

    def _refuse_seeds(self, kind: int, message: Any) -> None:
        self._code.refuse(
            self._given["seed_kinds"],
            self._rows,
            lambda value, _: self._b.icmp_unsigned("==", value, I8(kind)),
            lambda row, _: ValueError(message(row)),
            self._mask,
        )

    def _reset(self) -> None:
        code, b, column = self._code, self._b, self._column
        self._refuse_seeds(seeds.NEGATIVE, seeds.negative_seed)
        words = self._given["seed_words"]
        code.copy(words._replace(address=column[buffer("seeds")].address), words, self._rows)
        cleared = [columns.ENDED, columns.RETURNS, columns.LENGTHS]
        with code.loop(self._rows) as row:
            code.put(column[buffer("commands")], row, commands.REST)
            with b.if_then(self._is_chosen(row)):
                unseeded = code.is_set(self._given["seed_kinds"], row)
                command = b.select(unseeded, I8(commands.RESET), I8(commands.SEEDED_RESET))
                code.put(column[buffer("commands")], row, command)
                for name in cleared if self._plan.has_statistics else cleared[:1]:
                    code.put(column[name], row, 0)
        self._run_kernel()
        for output, target in self._outputs:
            self._deliver(target, self._source_of(output), output)

    def _step(self, command: int) -> None:
        code, b, column, rows = self._code, self._b, self._column, self._rows
        self._take_state()
        code.refuse(
            column[columns.ENDED],
            rows,
            lambda value, _: b.icmp_unsigned("!=", value, I8(0)),
            _reset_needed,
            self._mask,
        )
        for i, leaf in enumerate(self._plan.description.action.leaves):
            check_actions(code, self._given[f"actions_{i}"], rows, leaf, self._mask)
            # A copy even of the same dtype, as an env may write to its action.
            code.copy(column[buffer(f"actions_{i}")], self._given[f"actions_{i}"], rows)
        with code.loop(rows) as row:
            chosen = self._is_chosen(row)
            code.put(self._result["valid", None], row, b.zext(chosen, I8))
            code.put(
                column[buffer("commands")], row, b.select(chosen, I8(command), I8(commands.REST))
            )
        for role in ("terminated", "truncated"):
            column[buffer(role)] = self._result[role, None]
        for output, _ in self._outputs:
            if output.role == "info" and self._mask is not None:
                code.fill(self._source_of(output), rows, 0)
        self._run_kernel()

        for output, target in self._outputs:
            if output.role in ("obs", "info", "reward"):
                self._deliver(target, self._source_of(output), output)
        if "totals" in self._given:
            self._add_to_totals()
        elif command == commands.STEP_THEN_RESET or self._plan.has_statistics:
            self._deliver_endings()

    def _is_chosen(self, row: Any) -> Any:
        return ir.IntType(1)(1) if self._mask is None else self._code.is_set(self._mask, row)

    def _has_ended(self, row: Any) -> Any:
        flags = (self._result[role, None] for role in ("terminated", "truncated"))
        return self._b.or_(*(self._code.get(flag, row) for flag in flags))

    def _source_of(self, output: Output) -> Array:
        if output.role == "reward":
            return self._column[buffer("rewards")]
        if output.role.endswith("obs"):
            return self._column[buffer(f"{output.role}ervations_{output.key}")]
        infos = self._plan.description.info
        assert infos is not None
        position = [leaf.path for leaf in infos.leaves].index(output.key)
        return self._column[buffer(f"{output.role}s_{position}")]

    def _deliver(self, target: Array, source: Array, output: Output) -> None:
        check_fit(self._code, source, self._rows, output, target.dtype)
        self._code.copy(target, source, self._rows)

    def _run_kernel(self) -> None:
        code, b, plan = self._code, self._b, self._plan
        table = code.local(np.int64, 2 * len(plan.table))
        for i, name in enumerate(plan.table):
            column = self._column[name]
            code.put(table, 2 * i, b.ptrtoint(column.address, I64))
            code.put(table, 2 * i + 1, 0 if name in plan.shared else column.row_bytes)
        job = code.local(np.int64, kernel.JOB_SPANS + 2)
        code.put(job, kernel.JOB_TABLE, b.ptrtoint(table.address, I64))
        code.put(job, kernel.JOB_SPAN_COUNT, 1)
        code.put(job, kernel.JOB_SPANS, 0)
        code.put(job, kernel.JOB_SPANS + 1, self._rows)
        run = ir.Function(code.module, ir.FunctionType(I32, [WORDS]), RUN_KERNEL)
        failed = b.call(run, [job.address])
        with b.if_then(b.icmp_unsigned("!=", failed, I32(0)), likely=False):
            where, why = (code.get(job, i) for i in (kernel.JOB_FAULT_ROW, kernel.JOB_FAULT))
            code.fail(kernel.fault_error, where, why)

    def _add_to_totals(self) -> None:
        code = self._code
        before, after = (
            Array(array.address, 1, _FLOAT)
            for array in (self._given["totals"], self._result["total_words", None])
        )
        rewards = self._column[buffer("rewards")]
        with code.loop(self._rows) as row:
            code.put(after, row, self._b.fadd(code.get(before, row), code.get(rewards, row)))
        code.copy(self._result["total", None], after, self._rows)

    def _deliver_endings(self) -> None:
        """The outputs that are special in the rows whose episode has ended."""
        code, b, column, rows = self._code, self._b, self._column, self._rows
        # Listed with no branch for each row, which short episodes would make a guess.
        listed, count = column[columns.ENDED_ROWS], code.local(np.int64)
        code.put(count, 0, 0)
        with code.loop(rows) as row:
            code.put(listed, code.get(count), row)
            code.put(count, 0, b.add(code.get(count), b.zext(self._has_ended(row), I64)))

        special = []
        for output, target in self._outputs:
            if output.role.startswith("final_"):
                code.copy(target, self._result[output.role[len("final_") :], output.key], rows)
                special.append((output, target, self._source_of(output)))
            elif output.role == "episode":
                code.fill(target, rows, 0)
                total = column[columns.RETURNS if output.key == "r" else columns.LENGTHS]
                special.append((output, target, total))
        if self._plan.has_statistics:
            returns, lengths = column[columns.RETURNS], column[columns.LENGTHS]
            with code.loop(rows) as row:
                reward = code.get(column[buffer("rewards")], row)
                code.put(returns, row, b.fadd(code.get(returns, row), reward))
                step = b.zext(self._is_chosen(row), I64)
                code.put(lengths, row, b.add(code.get(lengths, row), step))
        with code.loop(code.get(count)) as i:
            row = code.get(listed, i)
            for output, target, source in special:
                check_fit(code, code.row(source, row), 1, output, target.dtype, row)
                code.copy(code.row(target, row), code.row(source, row), 1)
                if output.role == "episode":
                    code.put(source, row, 0)


def _reset_needed(row: int, value: Any) -> Exception:
    return ResetNeeded(
        f"env {row} has finished its episode and autoreset is Disabled: reset it before step()"
    )
