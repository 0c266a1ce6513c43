"""Ways of writing that need more than the evaluator's first, cheapest form of a value."""

import copy
import dataclasses
import logging
import types
import typing
import warnings

import numpy as np
import pytest
from scipy.spatial import distance
from scipy.special import softmax
from scipy.stats import norm
from support.compiling import assert_refused, assert_same, compile_cases

NUMBERS = [(3,), (6,), (0,)]
NORMAL = norm(1, 2.5)
LOGGER = logging.getLogger("idioms")


@dataclasses.dataclass
class Point:
    x: int
    y: float = 0.5


class Entry(typing.TypedDict):
    count: int
    share: float


class Holder:
    def __init__(self, value=None):
        self.value = value
        self.other = {}


def iterators_joined_across_branches(n):
    forwards = range(n) if n % 2 else reversed(range(n))
    if n > 4:
        pairs = enumerate(reversed([1, 2, n]), 1)
    else:
        pairs = zip(range(n), map(abs, (-1, n)), strict=False)
    return [-i for i in forwards], list(pairs)


def generators_in_step(n):
    items = list(range(n + 4))
    popped = zip((items.pop() for _ in "abc"), (items.pop(0) for i in range(n) if i), strict=False)

    def shift(x):
        return x + n

    counted = zip(enumerate(items), filter(None, items), map(shift, items), strict=False)
    return list(popped), list(counted), items


def generators_used_again(n):
    squares, numbered = (i * i for i in range(n)), enumerate("abcd")
    first = next(squares, None), next(numbered)
    for _, letter in numbered:
        if letter == "c":
            break
    return first, sum(squares), sum(squares), list(numbered)


def an_iterator_is_stored(n):
    holder = Holder(enumerate(reversed(range(n))))
    return next(holder.value, None), list(holder.value)


def instance_dicts(n):
    point, holder, space = Point(n), Holder(n), types.SimpleNamespace(a=n)
    vars(point)["y"] += 1
    space.__dict__.update(vars(point), b=1)
    found = "a" in vars(space), vars(space).pop("a"), vars(space).get("a", 7), space.x, space.b
    listed = [(name, value) for name, value in vars(point).items()], list(holder.__dict__)
    return found, listed, Point(**vars(point)), {**vars(point)}, copy.deepcopy(holder.__dict__)


def keywords_from_a_dict_that_changes(n):
    settings = {"x": 0, "y": 1.5}
    for i in range(n):
        settings["x"] += i
    return Point(**settings)


def numbers_as_text(n):
    x = n / 7 - 0.5
    texts = f"{x} {x:.2f} {x:+8.3f} {n:.1f} {np.float32(x):.0f} {x:.1%} {np.float64(x)}"
    return texts, "%.3f%% %d" % (x, n), str([x, n, True]), f"{(n,)} {[*range(n)]}"  # noqa: UP031


def padded_text(n):
    word = "ab" * n
    bits = bin(n)[2:].zfill(4), str(-n).zfill(3), np.binary_repr(n, 4), np.binary_repr(n - 4)
    return f"{n:3d}|{n:<3}|{word:8}|{word:>8s}", bits


def typed_dicts_and_silenced_warnings(n):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return Entry(count=n, share=np.float64(1) / n)


def small_functions_of_scipy(n):
    a, found = np.random.default_rng(n).normal(size=(30, 5)), []
    for u in a:
        found += distance.euclidean(u, a[0]), distance.euclidean(u.astype("f"), a[1].astype("f"))
        found += norm.pdf(u[0], u[1], scale=u[2]), norm.cdf(u[0], n), NORMAL.pdf(u[1])
        found.append(NORMAL.cdf(np.float32(u[1])))
    whole = distance.euclidean((n, 1), [2, 3]), distance.cityblock((n, 1), [2, 3])
    return found, whole, softmax(a[0]), softmax(a, axis=1)


@pytest.mark.parametrize(
    "function",
    [
        padded_text,
        typed_dicts_and_silenced_warnings,
        small_functions_of_scipy,
        iterators_joined_across_branches,
        generators_in_step,
        generators_used_again,
        an_iterator_is_stored,
        instance_dicts,
        keywords_from_a_dict_that_changes,
        numbers_as_text,
    ],
)
def test_it_is_as_in_python(function):
    assert_same(function, *NUMBERS)


def test_floats_have_the_digits_that_python_gives():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=1500) * 10.0 ** rng.integers(-7, 18, 1500)
    ties = [*(np.arange(-40, 40) / 16), *2.0 ** np.arange(-20, 60), *np.round(numbers[:300], 3)]
    odd = [0.0, -0.0, np.inf, np.nan, 5e-324, 1e-4, 1e14, 1e16, 0.3, 1e14 - 2**-6, 1e13 + 2**-4]

    def texts(values):
        return [f"{x} {x:.0f} {x:.1f} {x:.3f} {x:.12f} {x:.19f}" for x in values.tolist()]

    assert_same(texts, (numbers,), (np.array([*ties, *odd]),))


def test_a_stored_dict_is_replaced_by_a_larger_one():
    def grow(holder, key):
        holder.other = {**holder.other, key: len(holder.other), "n": key}

    assert_same(grow, (Holder(), 1), (Holder(), 2), calls=2)


def test_the_attributes_of_an_object_are_listed_only_if_their_order_is_known():
    def listed(n):
        holder = Holder()
        if n:
            holder.first = 1
        holder.second = 2
        return list(vars(holder))

    assert_refused(listed, *NUMBERS, match="order of the attributes")


def test_an_attribute_is_not_none_after_a_test_until_it_is_set():
    def use(holder, n):
        total = 0.0
        if holder.value is not None:
            total += np.concatenate([holder.value, holder.value]).sum()
            for i in range(n):
                total += holder.value is None
                holder.value = None if i == 1 else np.ones(2)
            holder.other = holder.value is None
        if holder.value is None:
            holder.value = np.ones(2)
        return total

    cases = [(Holder(value), n) for value in (None, np.ones(2)) for n in (0, 2, 3)]
    assert_same(use, *cases, calls=2)


def test_a_message_that_is_dropped_is_never_formatted(caplog):
    def drop(message):
        pass

    def step(n):
        state = {"position": np.arange(n), "seen": {n}}
        drop(f"{state} {n:e}")
        LOGGER.debug(f"at {state}")

    rows = compile_cases(step, NUMBERS)
    assert rows.run("call") == {}
    before = rows.count_call_outs()
    assert rows.run("call") == {}
    assert rows.count_call_outs() == before
    with caplog.at_level(logging.DEBUG, "idioms"):
        rows.run("call", spans=[(0, 1)])
    assert caplog.messages == ["at {'position': array([0, 1, 2]), 'seen': {3}}"]


def test_a_message_tells_of_the_moment_when_it_was_made(capsys):
    def report(items, message):
        items.append(0)
        print(message)

    def step(n):
        items = [*range(n)]
        report(items, f"{items}")
        print(f"{None if n == 6 else n:.1f}")

    rows = compile_cases(step, [(2,), (6,)])
    assert {row: type(fault.error) for row, fault in rows.run("call").items()} == {1: TypeError}
    assert capsys.readouterr().out == "[0, 1]\n2.0\n[0, 1, 2, 3, 4, 5]\n"


def test_a_message_that_a_helper_raises_is_whole():
    def require(holds, message, other=None):
        if not holds:
            raise ValueError(other or message)

    def step(n):
        require(n != 3, f"{n} is {[n]}")
        require(n != 6, f"{n} again", None if n else "other")

    assert_same(step, *NUMBERS)


def test_a_property_that_clears_what_it_gives():
    class Once(Holder):
        @property
        def taken(self):
            value, self.value = self.value, None
            return value

    def take(holder):
        return holder.value if holder.taken is not None else 0

    assert_same(take, (Once(1),), (Once(None),))


class SetsOnly:
    def __set__(self, obj, value):
        obj.__dict__["doubled"] = 2 * value


class DeletesOnly:
    def __get__(self, obj, cls):
        return -1

    def __delete__(self, obj):
        obj.deletions += 1


class Described:
    doubled, fixed = SetsOnly(), DeletesOnly()

    def __init__(self, n):
        self.doubled, self.deletions = n, 0
        self.__dict__["fixed"] = n


def test_descriptors_with_only_some_of_their_methods():
    def function(obj, n):
        before = obj.doubled
        obj.doubled = n
        del obj.fixed
        if n == 1:
            del obj.doubled
        if n == 2:
            obj.fixed = n
        return before, obj.doubled, obj.fixed, obj.deletions

    assert_same(function, *[(Described(n + 3), n) for n in range(4)], calls=2)


def test_cast_takes_annotations_of_any_form():
    def function(n):
        pairs = typing.cast(typing.List[typing.Tuple[int, ...]], [(n, n)])  # noqa: UP006
        point = typing.cast(typing.Optional[Point], Point(n))  # noqa: UP045
        return pairs, point.x, typing.cast(typing.Callable[[int], typing.Literal[1]], abs)(-n)

    assert_same(function, *NUMBERS)
