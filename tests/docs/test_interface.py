"""The public names and signatures are promised. To change one, edit its line in interface.txt."""

import inspect
import tomllib
from pathlib import Path

import pytest

import manyenv

from . import interface

_PARTS = Path(__file__).with_name("interface.txt").read_text().split("# ")[1:]
PINNED = dict(part.strip().split("\n", 1) for part in _PARTS)


def lines_of(values):
    for value in values:
        name = value.__name__
        if not inspect.isclass(value):
            yield name + interface.signature(value)
            continue
        base = "".join(f": {base.__name__}" for base in interface.bases(value))
        yield f"class {name}{interface.constructor(value)}{base}"
        yield from (f"    {line}" for line in interface.parameters(value))
        yield from (f"    .{attribute}" for attribute in interface.attributes(value))
        for method, function in sorted(interface.methods(value).items()):
            yield f"    .{method}{interface.signature(function)}"


@pytest.mark.parametrize("module", interface.MODULES, ids=lambda module: module.__name__)
def test_the_exports(module):
    assert "\n".join(lines_of(interface.exported(module))) == PINNED[module.__name__]


def test_the_version_is_the_project_s():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert manyenv.__version__ == project["version"]


def test_the_one_exported_module():
    assert [n for n in manyenv.__all__ if inspect.ismodule(getattr(manyenv, n))] == ["spaces"]


@pytest.mark.parametrize("extra", interface.RETURNED)
def test_what_calls_return(extra):
    assert "\n".join(lines_of(interface.returned(extra))) == PINNED[f"returned: {extra}"]
