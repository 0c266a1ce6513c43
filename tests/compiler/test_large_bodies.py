"""Large loop bodies and functions are compiled once, and give the same results."""

import numpy as np
import pytest

from manyenv.compiler import CompiledRows
from manyenv.compiler.evaluate import iteration, outlining
from manyenv.compiler.targets.cpu.llvm_text import to_llvm

NAMES = "north", "east", "south"


@pytest.fixture(autouse=True)
def _small_is_large(tmp_path, monkeypatch):
    monkeypatch.setenv("MANYENV_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(iteration, "_LARGE_BODY", 20)
    monkeypatch.setattr(iteration, "_LARGE_LOOP", 20)
    monkeypatch.setattr(outlining, "_LARGE", 20)
    monkeypatch.setattr(outlining, "_LARGE_WITHOUT_RESULT", 20)


class Row:
    def __init__(self, start):
        self.x, self.kept = np.full(3, float(start)), np.zeros(3)
        self.gains = {"north": 2.0, "east": 3.0, "south": 5.0}
        self.north, self.east, self.south = 7.0, 11.0, 13.0

    def loop(self, row, argument):
        for name in NAMES:
            self.x = np.sqrt(self.x * self.gains[name] + 1)
            if self.x[0] > 2.2:
                break
        self.result = self.x.tolist()

    def attributes(self, row, argument):
        self.result = {name: (self.x * getattr(self, name) + 1).sum() for name in NAMES}

    def move(self):
        self.kept = self.x + 1
        self.x += np.sqrt(self.kept * 2)

    def look(self):
        return [self.x * 2 + self.kept]

    def calls(self, row, argument):
        self.move()
        first = self.look()
        self.move()
        second = self.look()
        self.move()
        third = self.look()
        self.result = [*first[0], *second[0], *third[0], *self.kept]


@pytest.mark.parametrize("method", [Row.loop, Row.attributes, Row.calls])
def test_results(method):
    rows = CompiledRows([Row(start) for start in range(3)], {"step": method}, room=2)
    expected = [Row(start) for start in range(3)]
    for _ in range(2):
        assert rows.run("step") == {}
        for row, python in enumerate(expected):
            method(python, row, 0)
            assert rows.load(row).result == python.result
    assert to_llvm(rows.program.module).count("call double @llvm.sqrt") == (
        method != Row.attributes
    )
