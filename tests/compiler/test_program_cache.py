"""A program from the cache is never stale."""

import copy
import importlib
import sys
import textwrap

import numpy as np
import pytest

from manyenv.compiler import CompiledRows

SOURCE = """
import functools
import numpy as np

SCALE = 2
TABLE = np.array([1, 2, 3])
SETTINGS = {"nested": [5]}

def helper(x, shift=7):
    return x + shift

LIMIT = 37

@functools.cache
def limited(n):
    return n + LIMIT

class Base:
    offset = 11

    @property
    def bonus(self):
        return 13

class Row(Base):
    def __init__(self, start, gain=17):
        self.x, self.gain, self.weights = start, gain, np.array([19, 23])
        self.function = functools.partial(max, 29)

    def step(self, row, argument):
        total = self.x * SCALE + TABLE[1] + SETTINGS["nested"][0] + helper(self.gain)
        total += self.offset + self.bonus + self.weights[1] + self.function(0)
        self.label = f"row_{total}"
        self.result = total + abs(-31) + limited(1)
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Steps rows of a module with this source. Returns whether the program came from the cache."""
    monkeypatch.setenv("MANYENV_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)

    def run(source=SOURCE, build=lambda module, row: module.Row(row)):
        (tmp_path / "cached_rows.py").write_text(source)
        sys.modules.pop("cached_rows", None)
        module = importlib.import_module("cached_rows")
        rows = CompiledRows([build(module, row) for row in range(3)], {"step": module.Row.step})
        assert rows.run("step") == {}
        for row in range(3):
            (expected := build(module, row)).step(row, 0)
            assert rows.load(row).result == expected.result
        assert rows.store({0: rows.load(0)}) is None
        return not rows.program.module

    yield run
    sys.modules.pop("cached_rows", None)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SCALE = 2", "SCALE = 3"),
        ("[1, 2, 3]", "[1, 4, 3]"),
        ("[5]", "[6]"),
        ("LIMIT = 37", "LIMIT = 38"),
        ("shift=7", "shift=8"),
        ("x + shift", "x - shift"),
        ("offset = 11", "offset = 12"),
        ("return 13", "return 14"),
        ("gain=17", "gain=18"),
        ("23]", "24]"),
        ("max, 29", "min, 29"),
        ("Row(Base):\n\n", "Row(Base):\n    offset = 0\n"),
        ("import functools\n", "import functools; abs = int\n"),
    ],
)
def test_any_change_is_seen(run, old, new):
    source = SOURCE.replace("Row(Base):\n", "Row(Base):\n\n")
    assert old in source
    assert [run(source), run(source), run(source.replace(old, new))] == [False, True, False]


def test_rows_that_vary_share_a_program_for_as_long_as_they_fit(run):
    def named(names):
        def build(module, row):
            made = module.Row(row + len(names))
            made.name = names[row]
            return made

        return build

    source = SOURCE + '        self.result += self.name == "c"\n'
    assert not run(source, named("aba"))
    assert run(source, named("bbaa"))
    assert not run(source, named("abc"))
    assert not run(source, lambda module, row: named("abc")(module, np.int32(row)))


def test_another_process_finds_its_own_addresses(run_script, tmp_path):
    script = textwrap.dedent("""
        import types
        import numpy as np
        from manyenv.compiler import CompiledRows

        def step(root, row, argument):
            root.x = np.tanh(root.rng.normal(size=3)).sum()

        def build():
            return [types.SimpleNamespace(rng=np.random.default_rng(seed)) for seed in (1, 2)]

        rows, expected = CompiledRows(build(), {"step": step}), build()[1]
        rows.run("step"), step(expected, 1, 0)
        assert rows.program.heap.host_values and rows.load(1).x == expected.x
        print("evaluated" if rows.program.module else "cached")
    """)
    printed = [run_script(script, MANYENV_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert printed == ["evaluated", "cached"]


class Unseeded:
    def __init__(self):
        self.rng = np.random.default_rng()

    def step(self, row, argument):
        self.child = self.rng.spawn(1)[0]
        self.result = self.rng.random(), self.child.random()


def test_generators_that_numpy_seeded_share_a_program(tmp_path, monkeypatch):
    monkeypatch.setenv("MANYENV_CACHE_DIR", str(tmp_path))
    for count in 2, 5:
        originals = [Unseeded() for _ in range(count)]
        rows = CompiledRows(copy.deepcopy(originals), {"step": Unseeded.step})
        assert rows.run("step") == {}
        for row, expected in enumerate(originals):
            expected.step(row, 0)
            found, entropy = rows.load(row), expected.rng.bit_generator.seed_seq.entropy
            assert found.result == expected.result
            assert found.rng.bit_generator.seed_seq.entropy == entropy
            assert found.child.bit_generator.seed_seq.entropy == entropy
    assert not rows.program.module
