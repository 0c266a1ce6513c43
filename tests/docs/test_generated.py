"""The generated parts of the manual are those of today's code."""

import inspect
import re

import pytest
from support.manual import ROOT

from . import diagram, interface, reference


@pytest.mark.parametrize(
    ("name", "generate"), [("api.md", reference.page), ("autoreset.svg", diagram.svg)]
)
def test_it_is_current(name, generate):
    assert (ROOT / "docs" / name).read_text() == generate(), "run `python -m tests.docs`"


def test_the_reference_has_every_class_of_ours_that_a_public_call_returns():
    source = "".join(path.read_text() for path in ROOT.glob("src/**/*.py"))
    ours = set(re.findall(r"^class (\w+)", source, re.MULTILINE))
    described = [value for _, _, values in reference.groups() for value in values]
    functions = [value for value in described if inspect.isfunction(value)]
    for cls in filter(inspect.isclass, described):
        functions += interface.methods(cls).values()
    returned = {name for function in functions for name in reference.names_returned(function)}
    assert "Sim" in returned
    assert returned & ours <= {value.__name__ for value in described}
