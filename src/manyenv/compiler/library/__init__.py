"""Models of builtins and libraries, in plain Python that the evaluator reads like any other."""

import functools
import importlib
import pkgutil


@functools.cache
def load_models() -> None:
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
