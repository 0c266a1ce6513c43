"""The processor that this process runs on, as LLVM sees it."""

import functools
import importlib.metadata
from typing import Any

from manyenv.core.locks import ProcessLock

# Threads that make pools at once must not each import a compiler, compile or link.
BUILD_LOCK = ProcessLock()


def target_machine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return machine_for(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def machine_for(triple: str, cpu: str, features: str) -> Any:
    import llvmlite.binding as llvm

    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(
        cpu=cpu,
        features=features,
        opt=3,
        reloc="static" if target.name.startswith("x86") else "default",
        codemodel="jitdefault",
        jit=True,
    )


@functools.cache
def describe_machine() -> str:
    """All that decides which object code LLVM makes of a text."""
    import llvmlite.binding as llvm

    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return repr((llvm.get_process_triple(), processor, importlib.metadata.version("llvmlite")))
