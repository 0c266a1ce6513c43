"""Envs and policies as they are named on the command line."""

import functools
import importlib
import importlib.util
import operator
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium

from manyenv.cli.failures import users_code
from manyenv.core.errors import did_you_mean


class NamedEnv(NamedTuple):
    """An env for `make`, and how a program would write it."""

    env: Any
    expression: str
    imports: tuple[str, ...] = ()


def find_env(target: str) -> NamedEnv:
    """An id, `module:name` for a class or factory, or `module:id` for an id that it registers."""
    if ":" not in target and not target.endswith(".py"):
        module_name, _, name = target.rpartition(".")
        if module_name and name.isidentifier() and not _is_registered(target):
            raise ValueError(f"write a colon after the module, as in '{module_name}:{name}'")
        return NamedEnv(target, f'"{target}"')
    module, name = _import(target)
    if module.__name__ == "pettingzoo" and not hasattr(module, name):
        factory = functools.partial(module.make, env_type="aec", id=name)
        written = f'functools.partial(pettingzoo.make, env_type="aec", id="{name}")'
        return NamedEnv(factory, written, ("import functools", "import pettingzoo"))
    if name in gymnasium.registry and not hasattr(module, name):
        return NamedEnv(name, f'"{module.__name__}:{name}"', _path_lines(target))
    env = _member(module, name, list(gymnasium.registry))
    line = f"from {module.__name__} import {name.partition('.')[0]}"
    return NamedEnv(env, name, (*_path_lines(target), line))


def _path_lines(target: str) -> tuple[str, ...]:
    """What a program in the working folder needs in order to find a file that is elsewhere."""
    file = Path(target.rpartition(":")[0])
    if file.suffix != ".py" or file.parent.resolve() == Path.cwd().resolve():
        return ()
    return (f"import sys; sys.path.insert(0, {str(file.parent)!r})",)


def _is_registered(env_id: str) -> bool:
    return any(env_id in (spec.id, spec.name) for spec in gymnasium.registry.values())


def find_function(target: str) -> Any:
    function = _member(*_import(target), [])
    if not callable(function):
        raise ValueError(f"{target} is not a function")
    return function


def _import(target: str) -> tuple[ModuleType, str]:
    place, _, name = target.rpartition(":")
    if not (place and name):
        raise ValueError(f"expected MODULE:NAME or FILE.py:NAME, got {target!r}")
    # As `python -m` does; an installed command does not look in the working folder by itself.
    _search_in(os.getcwd())
    module = _module_of(Path(place)) if place.endswith(".py") else place
    if not all(module.split(".")) or "/" in module:
        raise ValueError(f"{place!r} is neither a module's name nor a file that ends in .py")
    with users_code(f"importing {module}"):
        try:
            return importlib.import_module(module), name
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise
            missing = error
    raise missing


def _module_of(file: Path) -> str:
    """Make a file importable by name, so that worker processes can import it too."""
    if not file.is_file():
        raise FileNotFoundError(f"there is no file {file}")
    _search_in(str(file.absolute().parent))
    spec = None if "." in file.stem else importlib.util.find_spec(file.stem)
    if not (spec and spec.origin and Path(spec.origin).resolve() == file.resolve()):
        raise ValueError(f"{file} cannot be imported as the module {file.stem!r}: rename it")
    return file.stem


def _search_in(folder: str) -> None:
    if folder not in sys.path:
        sys.path.insert(0, folder)


def _member(module: ModuleType, name: str, other_names: list[str]) -> Any:
    try:
        return operator.attrgetter(name)(module)
    except AttributeError:
        hint = did_you_mean(name, [*dir(module), *other_names])
        raise ValueError(f"module {module.__name__!r} has no {name!r}.{hint}") from None
