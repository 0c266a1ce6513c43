"""Links the kernel with the user's functions, optimises the whole, and writes object code."""

import re
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from manyenv.compiler.targets.cpu.machine import target_machine
from manyenv.sources.compiled import kernel
from manyenv.sources.compiled.compiler import allocation, trigonometry

_TRIGONOMETRY = re.compile(r"@llvm\.(sin|cos)\.(?:v(\d+))?f64\b")
# Code that holds addresses from this process needs the objects there to stay alive.
_kept_alive: list[Any] = []


def emit(loops: ir.Module, libraries: list[Any]) -> tuple[bytes, list[str], bool]:
    """The object code, the symbols that it imports, and whether another process can load it."""
    machine = target_machine()
    module = optimised(loops, libraries, machine)
    declared = [v.name for v in (*module.functions, *module.global_variables) if v.is_declaration]
    imports = [name for name in declared if not name.startswith("llvm.")]
    portable = not any("numba.dynamic.globals" in v.name for v in module.global_variables)
    if not portable:
        _kept_alive.append(libraries)
    return machine.emit_object(module), imports, portable


def optimised(loops: ir.Module, libraries: list[Any], machine: Any) -> Any:
    module = llvm.parse_assembly(str(loops))
    module.data_layout = str(machine.target_data)
    _link(module, allocation.SOURCE)
    for library in libraries:
        module.link_in(library._get_module_for_linking(), preserve=True)
    _optimise(module, machine, vectorise=True)

    # LLVM has now chosen the vector widths, so sine and cosine can be written for them.
    text, replacements = str(module), ir.Module()
    for which, width in sorted(set(_TRIGONOMETRY.findall(text))):
        trigonometry.define(replacements, f"manyenv_{which}{width}", which, int(width or 0) or None)
    if replacements.globals:
        module = llvm.parse_assembly(_TRIGONOMETRY.sub(r"@manyenv_\1\2", text))
        _link(module, str(replacements))
        _optimise(module, machine, vectorise=False)
    return module


def _link(module: Any, source: str) -> None:
    other = llvm.parse_assembly(source)
    other.triple, other.data_layout = module.triple, module.data_layout
    module.link_in(other)


def _optimise(module: Any, machine: Any, vectorise: bool) -> None:
    for value in (*module.functions, *module.global_variables):
        # Addresses of this process stay visible by name, so that `emit` can tell of them.
        keep = value.name.startswith((kernel.ENTRY, "llvm.", "numba.dynamic"))
        if not value.is_declaration and not keep:
            value.linkage = "internal"
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.loop_unrolling = vectorise
    tuning.loop_interleaving = vectorise
    tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    manager = passes.getModulePassManager()
    if not vectorise:
        manager.add_sinking_pass()
    manager.run(module, passes)
