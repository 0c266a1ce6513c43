"""Libraries that come only with one of the package's extras."""

import importlib
import importlib.util
from types import ModuleType


def is_installed(*modules: str) -> bool:
    return all(importlib.util.find_spec(module) is not None for module in modules)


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
