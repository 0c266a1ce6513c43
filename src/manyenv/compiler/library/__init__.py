"""Models of builtins and libraries, in plain Python that the evaluator reads like any other."""

import functools
import importlib
import pkgutil
import sys

from manyenv.compiler.library.registry import CLASSES, NAMED_CLASSES, ONCE_IMPORTED


def load_models() -> None:
    _import_models()
    for name, model in NAMED_CLASSES.items():
        module, _, cls = name.partition(":")
        if module in sys.modules:
            CLASSES[getattr(sys.modules[module], cls)] = model
    for module in ONCE_IMPORTED.keys() & sys.modules.keys():
        ONCE_IMPORTED.pop(module)()


@functools.cache
def _import_models() -> None:
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
