"""Libraries that come only with one of the package's extras."""

import importlib
import importlib.metadata
import importlib.util
import re
from types import ModuleType


def is_installed(*modules: str) -> bool:
    # With no origin it is only a folder of that name, such as the one that Ray keeps its logs in.
    specs = map(importlib.util.find_spec, modules)
    return all(spec is not None and spec.origin is not None for spec in specs)


def release_of(distribution: str) -> tuple[int, ...]:
    """Its major and minor version."""
    return tuple(map(int, re.findall(r"\d+", importlib.metadata.version(distribution))[:2]))


def install_command(extra: str) -> str:
    return f'pip install "manyenv[{extra}]"'


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say what to install for `purpose`."""
    if not is_installed(module.partition(".")[0]):
        raise ModuleNotFoundError(
            f"{purpose} needs {module}, which is not installed. Run: {install_command(extra)}",
            name=module,
        )
    return importlib.import_module(module)
