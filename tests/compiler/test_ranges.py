"""Simplifying by ranges must change no value in a row whose guards hold."""

import random

from manyenv.compiler.columns.expressions import Expressions, signed
from manyenv.compiler.columns.ranges import Ranges, offset_range
from manyenv.compiler.ir.nodes import I1, I64

NUMBERS = [*range(-3, 14), 500, 2**31, 2**32 - 1, 2**32, 2**62, 2**63 - 1, -(2**63)]
PREDICATES = ["eq", "ne", *(s + p for s in "su" for p in ("lt", "le", "gt", "ge"))]


def random_trace(x, rng, inputs):
    """Guards, and values to compare."""
    words, tests, guards = list(inputs), [], []

    def word():
        return rng.choice(words[-5:]) if rng.random() < 0.7 else x.constant(rng.choice(NUMBERS))

    for _ in range(16):
        a, b = rng.choice(words), word()
        tests.append(x.compare(rng.choice(PREDICATES), *rng.sample([a, b], 2)))
        if rng.random() < 0.2:
            guards.append(tests[-1])
        op = rng.choice(["add", "sub", "mul", "and", "or", "xor", "select", "zext", "by"])
        if op == "select":
            words.append(x.select(tests[-1], a, b))
        elif op == "zext":
            words.append(x.make(op, I64, tests[-1]))
        elif op == "by":
            op = rng.choice(["sdiv", "srem", "lshr", "ashr"])
            words.append(x.make(op, I64, a, x.constant(rng.choice([1, 5, 33]))))
        else:
            words.append(x.make(op, I64, a, b))
            if op in ("add", "sub", "mul"):
                tests.append(x.make("overflows", I1, a, b, detail=f"s{op}"))
    return guards, words + tests


def test_values_and_guards_keep_their_meaning():
    rng, compared, simplified = random.Random(0), 0, 0
    for _ in range(150):
        x = Expressions()
        inputs = [x.make("entry", I64, detail=(i, 0)) for i in range(2)]
        guards, values = random_trace(x, rng, inputs)
        ranges = Ranges(x)
        new_guards = [*map(ranges.guard, guards)]
        if x.false in new_guards:
            new_values = None
        else:
            new_values = [*map(ranges.value, values)]
            simplified += new_values != values
        for _ in range(12):
            row, done = {each: x.constant(rng.choice(NUMBERS)) for each in inputs}, {}
            before = [x.substituted(node, row, done) for node in guards + values]
            if any(node.op != "constant" for node in before):
                continue  # Nothing here divides a negative number.
            holds = all(node is x.true for node in before[: len(guards)])
            assert holds == all(x.substituted(node, row, done) is x.true for node in new_guards)
            if holds:
                after = [x.substituted(node, row, done) for node in new_values]
                assert after == before[len(guards) :]
                compared += 1
    assert compared > 100
    assert simplified > 100


def test_an_offset_lies_in_its_range_wherever_the_guards_hold():
    rng, narrow = random.Random(1), 0
    for _ in range(100):
        x = Expressions()
        inputs = [x.make("entry", I64, detail=(i, 0)) for i in range(2)]
        guards, values = random_trace(x, rng, inputs)
        known = {test: outcome for guard in guards for test, outcome in x.implied(guard)}
        ranges = {node: offset_range(x, node, known) for node in values if node.type == I64}
        for _ in range(8):
            row, done = {each: x.constant(rng.choice(NUMBERS)) for each in inputs}, {}
            if any(x.substituted(guard, row, done) is not x.true for guard in guards):
                continue
            for node, (low, high) in ranges.items():
                if (value := x.substituted(node, row, done)).op == "constant":
                    assert low <= signed(value) <= high
                    narrow += 0 < high - low < 1000
    assert narrow > 50
