"""A block of compiled envs: one native call steps them all."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from manyenv.compiler.c_functions import function_address
from manyenv.core.buffers import Arrays, join_seed
from manyenv.core.commands import RESET, SEEDED_RESET
from manyenv.core.errors import env_failure
from manyenv.core.kernel import ShardKernel
from manyenv.core.packing import Places, RowPacker
from manyenv.core.shard import EVERY_ROW, Assign, Call, Load, Placement, Save, StepRequest
from manyenv.sources.compiled.calls.frequent import FrequentCalls
from manyenv.sources.compiled.calls.over_columns import compile_call
from manyenv.sources.compiled.columns import ShardColumns
from manyenv.sources.compiled.diagnostics import class_lookups
from manyenv.sources.compiled.env import CompiledEnv
from manyenv.sources.compiled.instances import RowInstances
from manyenv.sources.compiled.kernel import CompiledKernel, Job, fault_error, load, spans_of
from manyenv.sources.compiled.options import OptionColumns
from manyenv.sources.compiled.schema import EnvSchema
from manyenv.sources.compiled.snapshot import CompiledSnapshots
from manyenv.sources.compiled.thread_pool import SharedJob


class CompiledShard:
    row_by_row = False

    def __init__(
        self,
        schema: EnvSchema,
        compiled: CompiledKernel,
        values: Mapping[str, np.ndarray],
        make_env: Callable[[int], CompiledEnv],
        placement: Placement,
    ) -> None:
        self.description = schema.describe(compiled.info_dtypes)
        self._schema = schema
        self._first = first = placement.block.start
        self._count = len(placement.block)
        self._threads = placement.threads
        self._kernel, self._program = load(compiled), compiled.program
        self._columns = ShardColumns(schema.own_slots(), self._count, values)
        lookups = class_lookups(schema.cls, compiled.program)
        self._rows = RowInstances(schema, self._columns, lambda row: make_env(first + row), lookups)
        self._options = OptionColumns(schema, self._columns, placement.block)
        self._frequent = FrequentCalls(
            partial(compile_call, schema, self._columns, self._rows, placement)
        )
        self._every_row: Job | None = None
        self._seeded = np.zeros(self._count, np.bool_)

    def attach(self, arrays: Arrays) -> None:
        self._commands, self._seeds = arrays["commands"], arrays["seeds"]
        self._columns.attach(
            {f"buffer {name}": arrays[name] for name in self.description.columns()}
        )
        if self._threads > 1:
            self._every_row = SharedJob(
                self._kernel, self._columns, self._count, self._first, self._threads
            )
        else:
            self._every_row = self._job((0, self._count))
        self._run_every_row = self._every_row.run

    def run(self, request: StepRequest) -> None:
        if request is EVERY_ROW:
            return self._run_every_row()
        rows = None if request.rows is None else request.rows - self._first
        commands = self._commands if rows is None else self._commands[rows]
        resets = commands == RESET
        if SEEDED_RESET in commands.tobytes():
            seeded = commands == SEEDED_RESET
            self._seeded[seeded if rows is None else rows[seeded]] = True
            resets |= seeded
        try:
            if request.options:
                resetting = resets.nonzero()[0] if rows is None else rows[resets]
                self._options.apply(request.options, resetting)
            if rows is None:
                self._run_every_row()
            else:
                self._job(spans_of(rows)).run()
        finally:
            if request.options:
                self._options.restore_defaults()

    def shard_kernel(self) -> ShardKernel:
        job, first = self._every_row, self._first

        def fail(row: int, fault: int) -> None:
            raise fault_error(first + row, fault)

        threads = job.threads if isinstance(job, SharedJob) else None
        return ShardKernel(
            function_address(self._kernel), self._columns.table.ctypes.data, threads, fail
        )

    def explain(self) -> list[str]:
        calls = [f"It calls back into {call}." for call in self._program.describe_call_outs()]
        return calls + self._frequent.explain()

    def _job(self, spans: Any) -> Job:
        return Job(self._kernel, self._columns, spans, self._first)

    def export_columns(self) -> dict[str, np.ndarray]:
        return self._columns.export()

    def call(self, request: Call) -> list[Any]:
        rows = [row - self._first for row in request.rows] if self._first else request.rows
        if (values := self._rows.read_all(rows, request.name)) is not None:
            return values
        return self._frequent.answer(request, self._call_in_python)

    def _call_in_python(self, request: Call) -> list[Any]:
        results = []
        for row in request.rows:
            i = row - self._first
            try:
                if request.name == "np_random_seed":
                    # Gymnasium's -1 means "not known".
                    results.append(join_seed(self._seeds[i]) if self._seeded[i] else -1)
                else:
                    results.append(self._rows.call(i, request.name, request.args, request.kwargs))
            except Exception as error:
                raise env_failure(error, row, f"call({request.name!r})") from error
        return results

    def assign(self, request: Assign) -> None:
        request.apply(self._rows.assign, self._first)

    def save(self, request: Save) -> Arrays:
        return self._snapshots.save(request.rows)

    def load(self, request: Load) -> None:
        self._snapshots.load(request.rows, request.state)

    def row_packer(self, places: Places, to_pack: bool) -> RowPacker | None:
        return self._snapshots.packer()

    @cached_property
    def _snapshots(self) -> CompiledSnapshots:
        sample = self._rows.sample
        return CompiledSnapshots(self._schema, sample, self._columns, self._seeded, self._first)

    def close(self) -> None:
        if self._every_row is not None:
            self._every_row.close()
        self._rows.close()
        # A traceback may keep the shard alive, but need not keep its columns.
        vars(self).clear()
