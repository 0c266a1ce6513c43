"""Envs, policies and values as they are named on the command line."""

import ast
import importlib
import operator
import os
import sys
import traceback
from typing import Any

import click
import gymnasium

from manyenv.core.errors import did_you_mean

_WORDS = {"true": True, "false": False, "none": None}


def find_env(target: str) -> Any:
    """An id, `module:name` for a class or factory, or `module:id` for an id that it registers."""
    if ":" not in target:
        return target
    module, name = _import(target)
    if name in gymnasium.registry and not hasattr(module, name):
        return name
    return _member(module, name, list(gymnasium.registry))


def find_function(target: str) -> Any:
    if ":" not in target:
        raise ValueError(f"expected module:function, got {target!r}")
    function = _member(*_import(target), [])
    if not callable(function):
        raise ValueError(f"{target} is not a function")
    return function


def read_assignments(assignments: tuple[str, ...]) -> dict[str, Any]:
    """`name=value` pairs. A value is a Python literal if it reads as one, and else a string."""
    values = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise click.BadParameter(f"expected NAME=VALUE, got {assignment!r}")
        try:
            values[name] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            values[name] = _WORDS.get(text.lower(), text)
    return values


def _import(target: str) -> tuple[Any, str]:
    # As `python -m` does; an installed command does not look in the working folder by itself.
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    module, _, name = target.partition(":")
    try:
        return importlib.import_module(module), name
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise
        raise click.ClickException(f"importing {module} failed\n{traceback.format_exc()}") from None


def _member(module: Any, name: str, other_names: list[str]) -> Any:
    try:
        return operator.attrgetter(name)(module)
    except AttributeError:
        hint = did_you_mean(name, [*dir(module), *other_names])
        raise ValueError(f"module {module.__name__!r} has no {name!r}.{hint}") from None
