"""Code that a compiler easily gets wrong with no error. Each is exact, or refused."""

import collections
import contextlib
import copy
import dataclasses
import functools
import itertools
import math
import typing

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.stats
from support.compiling import Case, assert_refused, assert_same, compile_cases

from manyenv import CompileError
from manyenv.compiler import CompiledRows

NUMBERS = [(3,), (6,), (0,)]


class Node:
    shared_items: typing.ClassVar = []

    def __init__(self, value=0, other=None):
        self.value, self.other = value, other

    def kind(self):
        def __named():
            return "node"

        return __named()


class Leaf(Node):
    def kind(self):
        return "leaf of a " + super().kind()


class Finished(Exception):
    def __init__(self, reward, note="finished"):
        super().__init__(note, 2 * reward)
        self.reward = reward


def passing_through(function):
    def wrapper(*args):
        return function(*args)

    return wrapper


@passing_through
def incremented(x):
    return x + 1


@passing_through
def scaled(x):
    return 100 * x


@passing_through
def functions_of_one_decorator(x):
    return incremented(x), scaled(x)


def powers_are_not_products(x):
    return [((v := x + 0.37 * i) ** 2, v**0.5, np.float64(v) ** 2) for i in range(1500)]


def long_sums_and_products(x):
    a = np.sin(np.arange(40.0) + x)
    columns = (np.arange(60.0).reshape(6, 10) * 0.1 + x).T
    return a @ a, np.linalg.norm(a), (columns * 1.1).sum(), sum([1e16, 1.0 * x, -1e16])


def containers_under_two_names(x):
    row = [0, 0]
    grid, same = [row] * 2, [np.zeros(2)] * 2
    grid[0][x % 2] = same[x % 2][0] = 5
    apart = [np.zeros(2) for _ in range(2)]
    apart[x % 2][0] = 1
    deep = copy.deepcopy(grid)
    deep[0].append(x)
    return row, grid, same, apart, deep


def views_of_constant_arrays(x):
    whole = np.arange(4.0)
    np.split(whole, 2)[1][0] = x
    np.asarray(whole)[0] = 7
    whole[1:] = whole[:-1]
    return whole


def objects_made_in_a_loop(x):
    before = now = np.zeros(2)
    kept, total = Node(-1), 0
    for i in range(x):
        before, now, node = now, np.array([i, i + 1.0]), Node(i)
        kept = node if i == 1 else kept
        total = 3 * total + before[0] - now[1]
    return total, kept.value


def generators_are_lazy(x):
    log = []

    def is_large(i):
        log.append(i)
        return i > 1

    items = [1, 2]
    late = (item * x for item in items)
    items.append(3)
    found = any(map(is_large, range(x))), next((i for i in range(x) if is_large(i)), None)
    x = 7
    return found, log, list(late)


def a_generator_gives_its_result(x):
    def inner():
        yield 1
        return x

    def outer():
        yield (yield from inner())

    return list(outer())


def operands_are_evaluated_in_order(x):
    node, array = Node(x), np.zeros(2)

    def bump():
        node.value += 1
        array[:] = node.value
        return node.value

    node.value += bump()
    return [node.value, bump()], {bump(): bump()}, array[0] + bump(), array + bump()


def dtypes_follow_the_contents(x):
    return np.array([1, x or 0.5]), np.array([x > 1, True if x else 2])


def ties_nans_and_zeros(x):
    nan, zero = x * math.inf * 0, -0.0 * x
    extremes = min(nan, 1), min(1, nan), max(zero, 0.0), max(0.0, zero), min(x, float(x))
    return extremes, sorted([1, x, 3.0, True], reverse=True), int(nan) if x > 4 else None


def sets_keep_their_order(x):
    numbers = {8 * x, 1, 9, 17}
    numbers.discard(1)
    numbers.add(x + 32)
    return list(numbers), numbers.pop()


def strings_grow_without_limit(x):
    dots = path = nested = ""
    for i in range(4 * x):
        dots += "."
        path += ("up", "down", "left", "right")[i % 4]
        nested = f"({nested})"
    return dots, path, nested


def a_context_manager_of_one_of_two_classes(x):
    with contextlib.suppress(KeyError) if x > 3 else np.errstate(all="ignore"):
        return {3: "found"}[x]


def a_method_of_one_of_two_classes(x):
    method = (Node() if x > 3 else Leaf()).kind
    return method()


def a_caught_message_is_that_of_the_raise(x):
    items = [x]
    try:
        raise ValueError(f"bad {items}")
    except ValueError as error:
        items.append(1)
        return str(error), error.args


def a_message_shows_a_list_that_grew(x):
    items = [x]
    items.append(1)
    raise ValueError(f"bad {items}")


def an_exception_keeps_its_keywords(x):
    raise Finished(reward=x)


@pytest.mark.parametrize(
    "function",
    [
        functions_of_one_decorator,
        powers_are_not_products,
        long_sums_and_products,
        containers_under_two_names,
        views_of_constant_arrays,
        objects_made_in_a_loop,
        generators_are_lazy,
        a_generator_gives_its_result,
        operands_are_evaluated_in_order,
        dtypes_follow_the_contents,
        ties_nans_and_zeros,
        sets_keep_their_order,
        strings_grow_without_limit,
        a_context_manager_of_one_of_two_classes,
        a_method_of_one_of_two_classes,
        a_caught_message_is_that_of_the_raise,
        a_message_shows_a_list_that_grew,
        an_exception_keeps_its_keywords,
    ],
)
def test_it_is_exact(function):
    assert_same(function, *NUMBERS, native=False, calls=2)


def test_finally_runs_before_a_fault():
    def divide(log, x):
        try:
            return 1 / x
        finally:
            log.append(x)

    assert_same(divide, ([], 1), ([2], 0))


def test_an_array_of_objects_gives_the_objects_themselves():
    def append(cells, x):
        cells[0].append(x)
        cells[1].append(x)

    cells = np.fromiter(([0], [1]), object)
    assert_same(append, (cells, 1), (cells, 2), calls=2)


def test_rows_that_are_equal_may_still_differ():
    def describe(number, zeros, mapping, numbers):
        return number, math.copysign(1, zeros[0]), list(mapping), list(numbers)

    first = 1, [0.0], {"a": 1, "b": 2}, {0, 8}
    assert_same(describe, first, (1.0, [-0.0], {"b": 2, "a": 1}, {8, 0}))


def test_a_view_is_kept_from_call_to_call():
    def advance(node, x):
        node.value[1] += x
        seen, node.other = node.other.copy(), node.value[x % 2 :][:2]
        return seen

    node = Node(np.arange(4.0), np.zeros(2))
    assert_same(advance, (node, 1), (node, 2), calls=3)


def test_an_int_beyond_64_bits_raises():
    rows = compile_cases(lambda x: x * 2**62 % 7, [(1,), (2,)])
    assert {row: type(fault.error) for row, fault in rows.run("call").items()} == {1: OverflowError}


def test_python_gets_back_the_aliases_that_compiled_code_made():
    def share(x):
        position, array = [x, 0], np.zeros(2)
        return Node(position, {"position": position}), Node(array, array[:1])

    rows = compile_cases(share, NUMBERS)
    assert rows.run("call") == {}
    lists, arrays = rows.load(0).result
    assert lists.value is lists.other["position"]
    assert np.shares_memory(arrays.value, arrays.other)


@pytest.mark.parametrize("make", [lambda x: [x, 0], lambda x: {"x": x}, lambda x: np.ones(2)])
def test_python_gets_back_one_object_that_is_held_many_times(make):
    def repeat(x):
        goal, other = make(x), make(x)
        return [goal] * x, [Node(other) for _ in range(x)], [make(x) for _ in range(x)]

    rows = compile_cases(repeat, NUMBERS)
    assert rows.run("call") == {}
    goals, nodes, apart = rows.load(0).result
    assert goals[0] is goals[2]
    assert nodes[0].value is nodes[2].value
    assert apart[0] is not apart[2]


def test_a_read_only_array_of_the_rows_own_is_not_written():
    def write(node, x):
        (node.value, node.other)[x % 2][0] = 1

    roots = [Case((Node(np.zeros(2), np.zeros(2)), x)) for x in (1, 2)]
    for root in roots:
        root.arguments[0].other.flags.writeable = False
    with pytest.raises(CompileError, match="read-only"):
        CompiledRows(roots, {"call": lambda root, row, _: write(*root.arguments)})


def test_indices_and_ranges_do_not_wrap_around():
    def pick(kind, index):
        return np.arange(3)[index] if kind else (4, 5, 6)[index]

    assert_same(pick, *itertools.product((0, 1), map(np.uint64, (1, 2**64 - 1))))
    ends = [(2**63 - 8, 2**63 - 1, 5), (5 - 2**63, -(2**63), -3), (0, 9, 4)]
    assert_same(
        lambda *bounds: [(i, j) for i in range(*bounds) for j in range(i, bounds[1], 7)], *ends
    )


def test_what_a_call_back_raises_is_caught():
    def invert(x, log):
        matrix = np.array([[1.0 * x, 0], [0, 1]])
        with contextlib.suppress(ValueError):
            log.append(np.linalg.inv(matrix))
        try:
            try:
                log.append(np.linalg.inv(matrix))
            except KeyError:
                log.append("wrong")
            finally:
                log.append("inner")
        except np.linalg.LinAlgError as error:
            log.append(f"{error} {error!r}")
        try:
            return np.linalg.inv(matrix)
        except KeyError:
            return None
        finally:
            log.append("last")

    assert_same(invert, (0, []), (2, []), native=False)


def test_python_gets_back_arrays_that_were_made_apart():
    def make(x):
        return [np.ones(2) if i % 2 else np.zeros(2) for i in range(x)]

    rows = compile_cases(make, NUMBERS)
    assert rows.run("call") == {}
    pairs = itertools.combinations(rows.load(0).result, 2)
    assert not any(np.shares_memory(*pair) for pair in pairs)


COUNTS = collections.defaultdict(int)
READ_ONLY = np.broadcast_to(np.zeros(2), 2)
RECORDS = np.zeros(2, [("price", float)])
SOLVER = scipy.integrate.ode(lambda t, y: -y).set_integrator("dopri5").set_initial_value([1.0])


class Pair(typing.NamedTuple):
    first: int

    def __iter__(self):
        yield 5


@functools.cache
def cached_list(n):
    return [n]


def sets_a_record(x):
    RECORDS[0]["price"] = 5


def reads_its_own_exception(x):
    try:
        raise Finished(x)
    except Finished as error:
        return error.args


def raises_again_what_python_raises(x):
    try:
        return np.linalg.inv(np.array([[1.0 * x, 0], [0, 1]]))
    except ValueError:
        raise


def compares_new_arrays(x):
    arrays = [np.zeros(2) for _ in range(x)]
    return [array is arrays[0] for array in arrays]


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lambda x: Node().shared_items.append(x), "all envs share"),
        (lambda x: COUNTS[3], "all envs share"),
        (lambda x: cached_list(1).append(x), "all envs share|cached"),
        (lambda x: SOLVER.integrate(0.1), "side effects"),
        (lambda x: [-item for item in Pair(x)], "its own `__iter__`"),
        (sets_a_record, "side effects|cannot"),
        (reads_its_own_exception, "exception that has an `__init__`"),
        (raises_again_what_python_raises, "only its text"),
        (lambda x: (np.zeros(2), READ_ONLY)[x % 2].fill(1), "read-only"),
        (lambda x: np.frombuffer(b"12345678").fill(x), "read-only"),
        (lambda x: [i for i in range(x, 2**64) if i < 0], "64 bits"),
        (lambda x: scipy.sparse.random(2, 2, 0.5).sum(), "side effects"),
        (lambda x: scipy.linalg.clarkson_woodruff_transform(np.eye(3), 2), "side effects"),
        (lambda x: scipy.stats.fit(scipy.stats.poisson, [1, 2]), "side effects"),
        (lambda x: scipy.spatial.transform.Rotation.random().as_quat(), "side effects"),
        (lambda x: pd.Timestamp("now").second, "side effects"),
        (lambda x: pd.Series([1, 2]).to_clipboard(), "side effects"),
        (compares_new_arrays, "one object"),
    ],
)
def test_it_is_refused(function, problem):
    assert_refused(function, *NUMBERS, match=problem)
    assert (SOLVER.t, RECORDS[0]["price"], COUNTS) == (0, 0, {})


def test_source_that_was_edited_after_loading_is_not_what_runs(tmp_path):
    path, namespace = tmp_path / "edited.py", {}
    path.write_text("def double(x):\n    return 3 * x\n")
    exec(compile("def double(x):\n    return 2 * x\n", str(path), "exec"), namespace)
    assert_same(namespace["double"], *NUMBERS)


def test_a_patched_function_is_the_one_that_runs(monkeypatch):
    monkeypatch.setattr(np, "cbrt", lambda x: x + 1)
    assert_same(lambda x: np.cbrt(x), *NUMBERS)


class Shelf:
    def __init__(self, *items):
        self.items = items

    def __iter__(self):
        yield from self.items


def test_an_array_is_found_by_identity_in_any_iterable():
    def search(n):
        a, b = np.full(2, n), np.full(2, n + 1)
        shelf = Shelf(a if n else b, b)
        return a in shelf

    assert_same(search, *NUMBERS)
    assert_refused(lambda n: id(a := np.full(2, n)) == id(a[:] if n else a), *NUMBERS)
    assert_refused(lambda n: id(a := (n, 1)) == id(a if n else (1, n)), *NUMBERS)


def test_a_constant_index_beyond_64_bits_does_not_wrap():
    def read(n):
        with contextlib.suppress(IndexError):
            return np.full(2, n)[2**64]

    assert_same(read, *NUMBERS)


@dataclasses.dataclass(frozen=True)
class Frozen:
    size: int


class Thawed(Frozen):
    pass


def test_a_subclass_of_a_frozen_dataclass_has_attributes_of_its_own():
    def change(n):
        thawed = Thawed(n)
        thawed.extra = n + 1
        if n == 3:
            thawed.size = 1
        if n == 6:
            del thawed.size
        return thawed.extra

    assert_same(change, *NUMBERS)
