"""A `CompiledEnv`'s kernel and a copy of its columns, for a pure sim."""

import os
from typing import Any

import numpy as np

from manyenv.compiler.c_functions import function_address
from manyenv.core.kernel import AskShards, KernelColumn, PureKernel, Use
from manyenv.sources.compiled.kernel import CompiledKernel, fault_error, load
from manyenv.sources.compiled.schema import GENERATOR, OPTION, TILE, EnvSchema, Slot


def export_kernel(schema: EnvSchema, compiled: CompiledKernel, ask_shards: AskShards) -> PureKernel:
    kernel, exports = load(compiled), ask_shards(_export_columns)
    columns = [_column(slot, exports) for slot in schema.own_slots()]
    for name, buffer in schema.describe(compiled.info_dtypes).columns().items():
        columns.append(KernelColumn(name, Use.BUFFER, buffer.shape, buffer.dtype))
    return PureKernel(
        function_address(kernel),
        kernel,
        compiled.program.key or os.urandom(32).hex(),
        schema.cls.__name__,
        columns,
        {name: OPTION + name for name in schema.options},
        fault_error,
    )


def _export_columns(shard: Any, rows: list[int]) -> list[dict[str, np.ndarray]]:
    return [shard.export_columns()] * len(rows)


def _column(slot: Slot, exports: list[tuple[range, dict[str, np.ndarray]]]) -> KernelColumn:
    column = KernelColumn(slot.name, Use.STATE, slot.shape, slot.dtype)
    if slot.name == GENERATOR:
        # A pure sim starts by seeding every row.
        return column
    values = _gather([(block, columns[slot.name]) for block, columns in exports])
    if slot.writable:
        return column._replace(values=values) if values.view(np.uint8).any() else column
    is_shared = len(values) == 1
    values = np.repeat(values, TILE) if is_shared and not slot.shape else values
    return column._replace(use=Use.PARAMETER, values=values, is_shared=is_shared)


def _gather(parts: list[tuple[range, np.ndarray]]) -> np.ndarray:
    """One column from each shard's part of it. If all rows are the same, just one of them."""
    first = parts[0][1][:1]
    if all(part.tobytes() == first.tobytes() * len(part) for _, part in parts):
        return first
    return np.concatenate([np.broadcast_to(p, (len(block), *p.shape[1:])) for block, p in parts])
