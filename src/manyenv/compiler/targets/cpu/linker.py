"""Turns a module into machine code in this process."""

import functools
import hashlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from manyenv.compiler.ir.nodes import Module
from manyenv.compiler.targets.cpu import trigonometry
from manyenv.compiler.targets.cpu.c_runtime import bind_c_runtime
from manyenv.compiler.targets.cpu.cache import read_cached, write_cached
from manyenv.compiler.targets.cpu.llvm_text import to_llvm
from manyenv.compiler.targets.cpu.machine import BUILD_LOCK, describe_machine, target_machine
from manyenv.core.errors import CompileError

# By digest. Code stays for the life of the process, so it is never freed under a running step.
_libraries: dict[bytes, Any] = {}
_numbers = itertools.count()


def compile_module(module: Module, cached: bool = True) -> bytes:
    """The object code, from the disk if this text has been compiled before."""
    text = to_llvm(module)
    key = hashlib.sha256((_toolchain() + text).encode()).hexdigest()
    with BUILD_LOCK.held():
        if not cached:
            return compile_text(text)
        if (object_code := read_cached(key)) is None:
            write_cached(key, object_code := compile_text(text))
    return object_code


def link(object_code: bytes, names: Sequence[str]) -> dict[str, int]:
    """The address of each of these exported functions."""
    key = hashlib.sha256(object_code).digest()
    with BUILD_LOCK.held():
        if key not in _libraries:
            _libraries[key] = _link(object_code, names)
        return {name: _libraries[key][name] for name in names}


def compile_text(text: str) -> bytes:
    machine = target_machine()
    with optimised(text, machine) as module:
        return bytes(machine.emit_object(module))


def optimised(text: str, machine: Any) -> Any:
    """No instruction has fast-math flags, so LLVM neither fuses nor reorders float arithmetic."""
    import llvmlite.binding as llvm

    context = _new_context()

    def parse(source: str) -> Any:
        parsed = llvm.parse_assembly(source, context)
        parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
        parsed.verify()
        return parsed

    tuning = llvm.create_pipeline_tuning_options(2)
    module, builder = parse(text), llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    for wanted in trigonometry.definitions(str(module)) if "@manyenv_sin" in text else ():
        module.link_in(parse(wanted))
        _inline(module, llvm.create_pass_builder(machine, tuning))
    return module


def _is_llvm_15() -> bool:
    import llvmlite.binding as llvm

    return llvm.llvm_version_info[0] == 15


def _new_context() -> Any:
    """Our text has opaque pointers, which llvmlite 0.44 would otherwise turn on for Numba too."""
    import llvmlite.binding as llvm

    if _is_llvm_15():
        return llvm.context.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))
    return llvm.create_context()


def _inline(module: Any, builder: Any) -> None:
    import llvmlite.binding as llvm

    if _is_llvm_15():
        # In llvmlite 0.44, only the older pass manager has all of these.
        passes, arguments = llvm.create_module_pass_manager(), [module]
        names = "instruction_combining", "gvn", "jump_threading", "cfg_simplification", "sink"
    else:
        passes, arguments = llvm.create_new_module_pass_manager(), [module, builder]
        names = "instruction_combine", "new_gvn", "jump_threading", "simplify_cfg", "sinking"
    for name in ("always_inliner", *names):
        getattr(passes, f"add_{name}_pass")()
    passes.run(*arguments)


def _link(object_code: bytes, names: Sequence[str]) -> Any:
    import llvmlite.binding as llvm

    builder = llvm.JITLibraryBuilder().add_object_img(object_code)
    bind_c_runtime(builder, object_code)
    for name in names:
        builder.export_symbol(name)
    try:
        return builder.link(_engine(), f"library{next(_numbers)}")
    except RuntimeError as error:
        raise CompileError(f"the compiled code cannot be linked: {error}") from None


@functools.cache
def _engine() -> Any:
    """Unlike LLVM's older engine, this one does not end the process over a missing symbol."""
    import llvmlite.binding as llvm

    machine = target_machine()
    # Arm code reaches only 4 GiB for its constants, and only JITLink keeps the two together.
    is_arm = machine.triple.startswith(("aarch64", "arm64")) and "windows" not in machine.triple
    return llvm.create_lljit_compiler(machine, use_jit_link=is_arm)


@functools.cache
def _toolchain() -> str:
    folder = Path(__file__).parent
    sources = b"".join(file.read_bytes() for file in sorted(folder.glob("*.py")))
    return describe_machine() + hashlib.sha256(sources).hexdigest()
