"""Compiles the kernel for some rows, and says so if that takes long."""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Iterator

from manyenv.compiler import CompiledRows
from manyenv.compiler.errors import NeedsStreams
from manyenv.core.buffers import ShardSpec
from manyenv.core.errors import CompileError
from manyenv.core.shard import Placement
from manyenv.sources.native import streams
from manyenv.sources.native.kernel.plan import is_native_number, plan_for
from manyenv.sources.native.kernel.row import PATHS, entry_for
from manyenv.sources.native.python_rows import PythonRows
from manyenv.sources.native.stepper import ENTRY

logger = logging.getLogger("manyenv")

_QUIET_SECONDS = 1.0
_HEARTBEAT_SECONDS = 0.05


def compile_rows(
    description: ShardSpec, *groups: PythonRows, fast_math: bool = False
) -> CompiledRows:
    """The groups' rows, one after the other. They get streams if the env needs them."""
    leaves = list(description.action.leaves)
    if agents := description.agents:
        leaves += [*agents.observation.leaves, *(agents.state.leaves if agents.state else ())]
    for leaf in leaves:
        if not (leaf.fixed and is_native_number(leaf.dtype.type)):
            raise CompileError(
                f"the env cannot be compiled: the space of its {leaf.name} is {leaf.space}, and "
                "compiled envs take only bools, integers, float32 and float64 in fixed shapes. "
                "Use Box, Discrete, MultiDiscrete or MultiBinary there, or leave `compile` off"
            )
    plan = plan_for(description)
    entries = {ENTRY: entry_for(plan)}
    roots = [root for group in groups for root in group.roots]
    paths = () if agents else PATHS
    build = functools.partial(
        CompiledRows, roots, entries, streams.stand_ins, fast_math=fast_math, paths=paths
    )
    # Streams cost 5 KiB and a fraction of a millisecond for each row, and few envs need them.
    with contextlib.suppress(NeedsStreams):
        return build()
    for group in groups:
        group.add_streams()
    return build()


@contextlib.contextmanager
def announced(message: str | None, placement: Placement) -> Iterator[None]:
    """Log any message if the block lasts. It is no call to an env, so no deadline applies."""
    done, began = threading.Event(), time.monotonic()

    def watch() -> None:
        is_told = message is None or placement.block.start > 0  # The first shard speaks for all.
        while not done.wait(_HEARTBEAT_SECONDS):
            placement.cursor[1] += 1
            if not is_told and time.monotonic() - began > _QUIET_SECONDS:
                logger.warning("%s", message)
                is_told = True

    watcher = threading.Thread(target=watch, name="manyenv-compiling", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
