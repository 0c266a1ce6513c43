"""Writes random Python programs from a seed, to compare the compiler with CPython.

Every expression is written for a kind (number, index, list and so on), so that most programs run
to their end. Numbers are a mix of Python's and NumPy's types. Integers are reduced whenever they
are stored, to stay within 64 bits, and floats are kept finite.
"""

import linecache
import random

import numpy as np

PRELUDE = """
import collections, copy, dataclasses, enum, math
import numpy as np

class Box:
    def __init__(self, value, items):
        self.value = value
        self.items = items
        self.other = None

    @property
    def double(self):
        return self.value * 2

    def bump(self, amount):
        before = self.value
        self.value = small(before + amount)
        return before

class Crate(Box):
    def bump(self, amount):
        self.items.append(amount)
        return super().bump(1)

class Turn(enum.IntEnum):
    LEFT = 0
    RIGHT = 1

@dataclasses.dataclass
class Pair:
    first: object
    second: object = 0

class Guard:
    def __init__(self, box):
        self.box = box

    def __enter__(self):
        return self.box

    def __exit__(self, cls, error, traceback):
        self.box.bump(1)
        return cls is not None and issubclass(cls, ZeroDivisionError)

def checked(x):
    if x < 0:
        raise ValueError("negative")
    return x

def spread(first, *rest, scale=1, **named):
    return first * scale + len(rest) + named.get("extra", 0)

def small(x):
    return x if -1000 < x < 1000 else 7

def evens(items, limit):
    for i, item in enumerate(items):
        if i >= limit:
            return
        if i % 2 == 0:
            yield item

def depth(n):
    return 0 if n <= 0 else 1 + depth(n - 2)
"""
NUMBERS = ["0", "1", "2", "-3", "0.5", "-1.25", "0.1", "True", "np.float32(0.1)", "np.int64(3)"]
VARIABLES = {
    "number": ["x", "y", "z"],
    "integer": ["i", "j"],
    "list": ["items", "others"],
    "box": ["box", "crate"],
    "array": ["array", "window"],
    "word": ["word"],
}
# Braces name the kind of a part. `{Kind}` is a variable of that kind.
EXPRESSIONS = {
    "number": [
        *["({number} + {number})", "({number} - {number})", "({Number} * {number})"] * 2,
        "({number} / 4)",
        "({number} // 2)",
        "({number} % 3)",
        "(1 / {Number})",
        "(-{number})",
        "abs({number})",
        "min({number}, {number})",
        "max({number}, {number})",
        "float({number})",
        "math.sin({number})",
        "({number} if {test} else {number})",
        "({number} or {number})",
        "{integer}",
        "{list}[{integer} % 2]",
        "sum({list})",
        "max({list}, default={number})",
        "sum(v * {Number} for v in evens({list}, {integer}))",
        "{box}.value",
        "{box}.double",
        "{box}.bump({stored})",
        "{array}[{integer} % 2]",
        "{array}.sum()",
        "table.get({key}, {number})",
        "({number}, {number})[{integer} % 2]",
        "(lambda v: v + {Number})({number})",
        "shift({stored})",
        "checked({number})",
        "spread({number}, *({Number}, 1), extra={number})",
        "({maybe} or 0)",
        "(1 if maybe is None else maybe)",
        "getattr({box}, 'extra', {number})",
        "Pair({number}, {Number}).first",
        "({Number} := {stored})",
        "state['x']",
        "grid[{integer} % 2][{integer} % 2]",
        "next((v for v in {list} if v > {Number}), 0)",
    ],
    "integer": [
        "({integer} + {integer})",
        "({Integer} * {integer})",
        "({integer} // 2)",
        "({integer} % 5)",
        "({integer} & 6)",
        "({integer} ^ {integer})",
        "int({number})",
        "round({number})",
        "len({list})",
        "len(table)",
        "len({word})",
        "int({test})",
        "depth({integer} % 7)",
        "sum(seen)",
        "Turn({integer} % 2).value",
        "(Turn({integer} % 2) + 1)",
        "len(state)",
    ],
    "test": [
        *["({number} < {number})", "({number} >= {number})", "({integer} == {integer})"] * 2,
        "({integer} < {number} <= {number})",
        "({test} and {test})",
        "({test} or {test})",
        "(not {test})",
        "({number} in {list})",
        "({key} in table)",
        "({integer} in seen)",
        "({box} is {box})",
        "({List} is {List})",
        "({list} == {list})",
        "({box}.other is None)",
        "isinstance({number}, float)",
        "isinstance({box}, Crate)",
        "({word} == {word})",
        "hasattr({box}, 'extra')",
        "(Pair({number}) == Pair({number}))",
        "(({number}, {integer}) < ({number}, {integer}))",
        "({word} in state)",
        "any(v > {Number} for v in {list})",
    ],
    "list": [
        "[{stored}, {stored}]",
        "[{stored}, {stored}, {stored}]",
        "{list}[:6]",
        "{list}[::-1]",
        "({list} + {list})[:8]",
        "[small(v + {Number}) for v in {list}]",
        "[v for v in {list} if v != {Number}]",
        "sorted({list})",
        "{box}.items",
        "({list} if {test} else {list})",
        "[*table.values(), 1, 2]",
        "list(ring)",
        "grid[{integer} % 2]",
        "[small(a - b) for a, b in zip({list}, {array})]",
    ],
    "box": [
        "Box({stored}, {list})",
        "Crate({stored}, {list})",
        "({box} if {test} else {box})",
        "({Box}.other or {box})",
        "copy.copy({box})",
        "copy.deepcopy({box})",
    ],
    "array": ["{array}[::-1]", "{array}[:2]", "({array} * 0.5)", "{array}.copy()"],
    "word": ["'a'", "'b'", "'c'", "({word} if {test} else {word})", "'abc'[{integer} % 3]"],
    "key": ["{word}", "{word}", "({integer} % 4)", "({integer} % 2, {word})"],
    "maybe": ["None", "maybe", "{stored}", "table.get({key})"],
    "stored": ["small({number})"],
}
STATEMENTS = [
    *["{Number} = {stored}", "{Integer} = {integer} % 50"] * 3,
    "{Number}, {Number} = {stored}, {Number}",
    "{List} = {list}",
    "{Box} = {box}",
    "{Array} = {array}",
    "word = {word}",
    "{List}.append({stored})",
    "{List}[{integer} % 2] = {stored}",
    "{List}[-1] += 1",
    "{List}.reverse()",
    "{Number} = {List}.pop() if len({List}) > 2 else 0",
    "{Box}.value = {stored}",
    "{Box}.other = {box}",
    "{Box}.items = {list}",
    "{Array}[{integer} % 2] = {stored}",
    "{Array} += 1",
    "table[{key}] = {stored}",
    "table.pop({key}, None)",
    "seen.add({integer} % 40)",
    "seen.discard({integer})",
    "ring.append({stored})",
    "maybe = {maybe}",
    "{Box}.extra = {stored}",
    "if hasattr(box, 'extra'): del box.extra",
    "{Number}, *{List} = [{stored}, *{list}[:4]]",
    "state[{word}] = {stored}",
    "state = {{**state, 'x': {stored}}}",
    "grid[{integer} % 2] = {list}",
    "grid = [{list}] * 2",
    "assert {test} or {test}, 'failed'",
    "log.append({number})",
    "log.append({test})",
]
BLOCKS = [
    *[["if {test}:"], ["if {test}:", "else:"]] * 2,
    ["if {test}:", "elif {test}:", "else:"],
    ["for {Integer} in range({integer} % 4):"],
    ["for {Number} in {list}[:3]:", "else:"],
    ["for {Number} in ({stored}, {stored}):"],
    ["for {Integer}, {Number} in enumerate(evens({list}, 4)):"],
    ["for {Number} in list(table.values()):"],
    ["while (fuel := fuel - 1) > 0 and {test}:"],
    ["try:", "except (IndexError, ZeroDivisionError):"],
    ["try:", "except ValueError:", "else:"],
    ["try:", "finally:"],
    ["try:", "except Exception:", "finally:"],
    ["with Guard({box}) as {Box}:"],
    ["for word, {Number} in list(state.items()):"],
]
HEAD = """
def program(x, y, i, items, table, array, box, log):
    z, j, word, fuel = 0, 1, "a", 9
    others, window, crate = [1, 2.5], array[1:], Crate(1, [0, 1])
    seen, ring = {3, 11}, collections.deque([1, 2], 3)
    maybe, state, grid = None, {"x": 1}, [[0, 1], [2, 3]]

    def shift(amount):
        nonlocal z
        before, z = z, amount
        return before
"""
RESULT = "return x, y, z, i, j, word, others, window, crate, seen, ring, maybe, state, grid"


class _Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def fill(self, template, depth):
        writer = self

        class Parts(dict):
            def __missing__(self, kind):
                return writer.expression(kind, depth - (kind != "stored"))

        return template.format_map(Parts())

    def expression(self, kind, depth):
        is_leaf = depth <= 0 or self.rng.random() < 0.25
        if kind in ("number", "integer") and is_leaf and self.rng.random() < 0.3:
            return self.rng.choice(NUMBERS if kind == "number" else NUMBERS[:4])
        if kind.istitle() or (is_leaf and kind in VARIABLES):
            return self.rng.choice(VARIABLES[kind.lower()])
        return self.fill(self.rng.choice(EXPRESSIONS[kind][: 3 if depth < 0 else None]), depth)

    def block(self, count, depth, in_loop):
        lines = []
        for _ in range(count):
            draw = self.rng.random()
            if draw < 0.35 and depth > 0:
                lines += self.compound(depth, in_loop)
            elif draw > 0.88:
                exits = [RESULT, "raise ValueError(i)", *["break", "continue"] * 3 * in_loop]
                lines += [self.fill("if {test}:", 2), "    " + self.rng.choice(exits)]
            else:
                lines.append(self.fill(self.rng.choice(STATEMENTS), 3))
        return lines

    def compound(self, depth, in_loop):
        lines = []
        for header in self.rng.choice(BLOCKS):
            is_loop = in_loop or header.startswith(("for", "while"))
            body = self.block(self.rng.randint(1, 3), depth - 1, is_loop)
            lines += [self.fill(header, 2), *("    " + line for line in body)]
        return lines


def write_program(seed, statements=6):
    """The body's lines, which a failing test can be cut down from."""
    return _Writer(seed).block(statements, 2, False)


def load_program(lines, name):
    """The function, and three cases for it."""
    source = PRELUDE + HEAD + "".join(f"\n    {line}" for line in [*lines, RESULT]) + "\n"
    file = f"<program {name}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    scope = {"__name__": "generated"}
    exec(compile(source, file, "exec"), scope)
    box, shared = scope["Box"], [4, 0.5, -1]
    cases = [
        (1, 2.5, 0, [1, 2, 3], {"a": 1}, np.arange(4.0), box(0, [1, 1]), []),
        (-0.5, 0, 3, shared, {"b": 2.0, 1: 3}, np.ones(4), box(1.5, shared), []),
        (4, np.float32(1.5), 8, [0.25, 7], {}, -np.arange(4.0), box(2, [5, 6, 7]), []),
    ]
    return scope["program"], cases
