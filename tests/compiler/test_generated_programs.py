"""Set `MANYENV_PROGRAMS` to a range of seeds, such as `100-2000`, for a longer search."""

import os

import pytest
from support.compiling import assert_same
from support.programs import load_program, write_program

SEEDS = range(*map(int, os.environ.get("MANYENV_PROGRAMS", "0-16").split("-")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_program_runs_as_in_cpython(seed):
    lines = write_program(seed)
    print("\n".join(lines))
    function, cases = load_program(lines, seed)
    assert_same(function, *cases, native=False, calls=2)
