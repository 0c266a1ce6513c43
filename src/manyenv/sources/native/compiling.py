"""Compiles the kernel for some rows."""

import contextlib
import functools

from manyenv.compiler import CompiledRows
from manyenv.compiler.errors import NeedsStreams
from manyenv.core.buffers import ShardSpec
from manyenv.core.errors import CompileError
from manyenv.sources.native import streams
from manyenv.sources.native.kernel.plan import is_number, plan_for
from manyenv.sources.native.kernel.row import PATHS, entry_for
from manyenv.sources.native.python_rows import PythonRows
from manyenv.sources.native.stepper import ENTRY


def compile_rows(
    description: ShardSpec, *groups: PythonRows, fast_math: bool = False
) -> CompiledRows:
    """The groups' rows, one after the other. They get streams if the env needs them."""
    leaves = list(description.action.leaves)
    if agents := description.agents:
        leaves += [*agents.observation.leaves, *(agents.state.leaves if agents.state else ())]
    for leaf in leaves:
        if not (leaf.fixed and is_number(leaf.dtype.type)):
            raise CompileError(
                f"the env cannot be compiled: the space of its {leaf.name} is {leaf.space}, and "
                "compiled envs take only bools, integers, float32 and float64 in fixed shapes. "
                "Use Box, Discrete, MultiDiscrete or MultiBinary there, or leave `compile` off"
            )
    plan = plan_for(description)
    entries = {ENTRY: entry_for(plan)}
    roots = [root for group in groups for root in group.roots]
    paths = () if agents else PATHS
    # A PettingZoo env's `step` is there twice, for the living and the dead, with each agent's code.
    room = 4 if agents else 1
    build = functools.partial(
        CompiledRows, roots, entries, streams.stand_ins, fast_math=fast_math, paths=paths, room=room
    )
    # Streams cost 5 KiB and a fraction of a millisecond for each row, and few envs need them.
    with contextlib.suppress(NeedsStreams):
        return build()
    for group in groups:
        group.add_streams()
    return build()
