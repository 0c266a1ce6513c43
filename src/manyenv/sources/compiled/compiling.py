"""Makes an env's kernel. The compiler keeps it on disk."""

from typing import Any

import gymnasium
import numpy as np

from manyenv.compiler.compiled_function import CompiledFunction, load_function, program_for
from manyenv.compiler.errors import Refused, Uncompilable
from manyenv.compiler.program import Entry
from manyenv.sources.compiled.diagnostics import check_names, compile_error
from manyenv.sources.compiled.env import CompiledEnv
from manyenv.sources.compiled.kernel import CompiledKernel, note_fault
from manyenv.sources.compiled.row_code import job, passes, receiver, stores
from manyenv.sources.compiled.row_code.plan import KernelPlan
from manyenv.sources.compiled.schema import EnvSchema


class _NoGenerators(dict[int, Any]):
    def __missing__(self, key: int) -> Any:
        raise Uncompilable("this generator ignores the env's seed. Draw from `self.np_random`")


def kernel_for(schema: EnvSchema) -> CompiledKernel:
    try:
        info_dtypes = _info_dtypes(schema)
        entry = _entry(job.run_job, KernelPlan(schema, info_dtypes))
        function = load_function(entry, _NoGenerators(), note_fault)
    except Refused as refusal:
        raise compile_error(schema, refusal.obstacles) from None
    faults = (fault for fault in function.program.faults if fault.cls is receiver.NeedsCarry)
    if wide := {fault.arguments.only.items[0].only.value for fault in faults}:  # type: ignore[union-attr]
        schema.wide = tuple(sorted({*schema.wide, *wide}))
        return kernel_for(schema)
    check_names(schema, function.program)
    return CompiledKernel(function.address, info_dtypes, function.program)


def load_method(function: Any, plan: KernelPlan, method: Any) -> CompiledFunction:
    """Compile a frequent call. It rounds as Python does, as it did before it was compiled."""
    entry = _entry(function, plan)._replace(constants=(plan, method), fast_math=False)
    return load_function(entry, _NoGenerators(), note_fault)


def _entry(function: Any, plan: KernelPlan) -> Entry:
    models = (
        (CompiledEnv.__setattr__, receiver.set_attribute),
        (vars(gymnasium.Env)["np_random"].fget, receiver.np_random),
    )
    return Entry(function, (plan,), 1, fast_math=True, models=models, numba_extras=True)


def _info_dtypes(schema: EnvSchema) -> list[str]:
    """For each leaf of the info, a dtype that holds all that the code can return there."""
    if schema.info is None:
        return []
    program, _ = program_for(_entry(job.survey_info, KernelPlan(schema, None)), _NoGenerators())
    found: dict[str, list[type]] = {f"infos_{i}": [] for i in range(len(schema.info.leaves))}
    for fault in program.faults:
        if fault.cls is passes.InfoHolds:
            slot, cls = (item.only.value for item in fault.arguments.only.items)  # type: ignore[union-attr]
            if stores.is_number(cls):
                found[slot].append(int if issubclass(cls, int) and cls is not bool else cls)
    return [np.result_type(*classes or [float]).name for classes in found.values()]
