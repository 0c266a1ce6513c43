"""Where the classes and functions that stored snapshots name are now."""

# From "module:name" as a release pickled it. A key without a name stands for the whole module.
_MOVED = {
    "manyenv.core.state.natives": "manyenv.state.natives",
    "manyenv.core.state.objects": "manyenv.state.objects",
    "manyenv.core.state.overlaps": "manyenv.state.overlaps",
}


def current_name(module: str, name: str) -> tuple[str, str]:
    moved = _MOVED.get(f"{module}:{name}") or _MOVED.get(module, module)
    module, _, new_name = moved.partition(":")
    return module, new_name or name
