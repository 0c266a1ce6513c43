import ctypes

import pytest

from manyenv import CompileError
from manyenv.compiler.ir.builder import Builder, word
from manyenv.compiler.ir.nodes import F64, I32, I64, Function, Imm
from manyenv.compiler.ir.printer import format_module
from manyenv.compiler.ir.verifier import InvalidIR, verify
from manyenv.compiler.targets.cpu import linker


def absolute(ending=lambda code, x, negated, result: code.effect("return", result)):
    code = Builder()
    code.block = entry = code.new_block(I64)
    (x,), join = entry.parameters, code.new_block(I64)
    negative, positive = code.branch(code.compare("slt", x, word(0)))
    code.block = negative
    code.jump(join, negated := code.binary("sub", word(0), x))
    code.block = positive
    code.jump(join, x)
    code.block = join
    ending(code, x, negated, join.parameters[0])
    return [Function("absolute", I64, entry, exported=True)]


def address_of(module):
    return linker.link(linker.compile_module(module), [module[0].name])[module[0].name]


def test_a_valid_function_prints_and_runs():
    lines = format_module(absolute()).splitlines()
    assert lines[:4] == [
        "export function absolute -> i64",
        "  b2(v3: i64):",
        "    v6: i1 = icmp[slt] v3, i64 0",
        "    branch v6, b7, b8",
    ]
    address = address_of(absolute())
    assert ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address)(-5) == 5


def returning(value):
    return lambda code, *values: code.effect("return", value(code, *values))


@pytest.mark.parametrize(
    ("ending", "problem"),
    [
        (returning(lambda code, x, negated, result: negated), "does not dominate"),
        (returning(lambda code, x, *_: Imm(I32, 0)), "does not fit"),
        (returning(lambda code, x, *_: Imm(I64, None)), "not an operand"),
        (returning(lambda code, x, *_: code.binary("fadd", x, x)), "does not fit"),
        (returning(lambda code, x, *_: code.emit(I64, "zext", x)), "does not fit"),
        (returning(lambda code, x, *_: code.load(I64, x)), "does not fit"),
        (returning(lambda code, x, *_: code.emit(I64, "call", detail="absolute")), "does not fit"),
        (lambda code, x, *_: code.jump(code.block, x, x), "does not fit"),
        (lambda code, x, *_: code.binary("add", x, x), "terminator"),
        (lambda code, x, *_: [code.effect("return", x) for _ in "ab"], "terminator"),
    ],
)
def test_the_verifier_finds(ending, problem):
    with pytest.raises(InvalidIR, match=problem):
        verify(absolute(ending))


def function_of_floats(body):
    code = Builder()
    code.block = entry = code.new_block(F64, F64, F64)
    code.effect("return", body(code, *entry.parameters))
    address = address_of([Function("f", F64, entry, exported=True)])
    return ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(address)


def test_a_product_and_a_sum_round_twice():
    f = function_of_floats(lambda code, a, b, c: code.binary("fadd", code.binary("fmul", a, b), c))
    assert f(0.1, 10.0, -1.0) == 0.0


def test_a_missing_symbol_is_an_error_each_time():
    for _ in range(2):
        with pytest.raises(CompileError, match="cannot be linked"):
            function_of_floats(lambda code, a, *_: code.emit(F64, "call", a, detail="no_such_one"))


def test_the_cache_serves_only_whole_files_for_the_same_text(tmp_path, monkeypatch):
    monkeypatch.setenv("MANYENV_CACHE_DIR", str(tmp_path))

    def add(number):
        return function_of_floats(lambda code, a, *_: code.binary("fadd", a, Imm(F64, number)))

    assert add(1.0)(1, 0, 0) == 2
    (file,) = tmp_path.iterdir()
    written = file.stat().st_ino, file.read_bytes()
    assert (add(2.0)(1, 0, 0), add(1.0)(1, 0, 0)) == (3, 2)
    assert file.stat().st_ino == written[0]
    file.write_bytes(written[1][:-9])
    assert add(1.0)(1, 0, 0) == 2
    assert file.read_bytes() == written[1]
