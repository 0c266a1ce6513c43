"""Raises where a local is read before it is assigned. Numba would read it as zero."""

from typing import Any

from numba.core import analysis, ir

from manyenv.sources.compiled.compiler.editing import Editor
from manyenv.sources.compiled.compiler.guards import bound_requirer


def guard_unbound_locals(function: Any) -> None:
    """At run time, since an `if`/`elif` over every action is sound though it has no `else`."""
    blocks, editor = function.blocks, Editor(function)
    entry = blocks[min(blocks)]
    flags = {
        name: entry.scope.redefine(f"{name}_is_bound", entry.loc)
        for name in sorted(_read_before_assigned(blocks))
        if not name.startswith("$")
    }

    def visit(statement: Any) -> None:
        is_assignment = isinstance(statement, ir.Assign)
        read = statement.value if is_assignment else statement
        variables = [read] if isinstance(read, ir.Var) else getattr(read, "list_vars", list)()
        for name in sorted({variable.name for variable in variables} & flags.keys()):
            editor.bind(editor.call(bound_requirer(name), flags[name]))
        if is_assignment and statement.target.name in flags:
            editor.bind(ir.Const(True, editor.loc), flags[statement.target.name])

    entry.body[:0] = [ir.Assign(ir.Const(False, entry.loc), f, entry.loc) for f in flags.values()]
    editor.rewrite(visit)


def _read_before_assigned(blocks: dict[int, Any]) -> set[str]:
    """The variables that some path from the entry reads with no assignment before."""
    effects = analysis.compute_use_defs(blocks)
    live = {label: set(effects.usemap[label]) for label in blocks}
    size = -1
    while size != (size := sum(map(len, live.values()))):
        for label, block in blocks.items():
            for target in block.terminator.get_targets():
                live[label] |= live[target] - effects.defmap[label]
    return live[min(blocks)]
