import collections
import dataclasses
import enum
import random

import numpy as np
import pytest
from support.compiling import assert_same
from support.operations import assert_each


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Move(enum.IntEnum):
    LEFT = 0
    RIGHT = 1


@dataclasses.dataclass(frozen=True)
class Cell:
    x: int
    name: str


class Token:
    pass


def set_key(mapping, key):
    mapping[key] = 9


def move_key(mapping, key):
    del mapping[key]
    mapping[key] = 0.5


def grow_while_iterating(mapping, key):
    for _ in mapping:
        mapping[key] = 1


def merge(mapping, key):
    mapping |= [(key, 3), ("z", 4)]
    mapping.update({"b": 0}, c=1)
    return mapping | {key: 5}, {key: 5, **mapping}


OPERATIONS = [
    set_key,
    move_key,
    grow_while_iterating,
    lambda mapping, key: mapping[key],
    lambda mapping, key: (key in mapping, len(mapping), mapping.get(key), mapping.get(key, 0)),
    lambda mapping, key: (mapping.pop(key, None), mapping.setdefault(key, 2), mapping.pop(key)),
    lambda mapping, key: (mapping.popitem(), mapping.clear()),
    lambda mapping, key: (list(mapping.items()), list(reversed(mapping)), mapping.copy()),
]


@pytest.mark.parametrize(
    ("keys", "sought"),
    [
        (["a", "b", None, Colour.RED], ["a", "c", None, Colour.RED, Colour.BLUE]),
        ([3, 0, -1, 2**62], [0, 3.0, np.int8(-1), True, Move.LEFT, 2.5, 2**62]),
        ([(1, 2), "a", 4, (0, "a")], [(1, 2), (np.int64(1), 2.0), "a", "b", (0, "a"), 5]),
        ([Cell(1, "a"), Cell(2, "a")], [Cell(1, "a"), Cell(1, "b")]),
    ],
)
def test_methods(keys, sought):
    mappings = [{}, dict(zip(keys, range(9), strict=False)), dict.fromkeys(keys[:0:-1], 1.5)]
    assert_each(OPERATIONS, *[(mapping, key) for mapping in mappings for key in sought], calls=2)


def test_making_merging_and_comparing():
    operations = [
        merge,
        lambda mapping, key: (dict(mapping, x=key), dict.fromkeys(mapping), dict([(key, 1)])),  # noqa: C406
        lambda mapping, key: {value: name for name, value in mapping.items()},
        lambda mapping, key: (mapping == {key: 1}, mapping != {"b": 2, "a": 1}, mapping == 1),
        lambda mapping, key: dict([(key, 1, 2)]),
        lambda mapping, key: mapping[[key]],
        lambda mapping, key: mapping[np.array(1)],
    ]
    mappings = [{}, {"a": 1}, {"a": 1, "b": 2}]
    assert_each(operations, *[(mapping, key) for mapping in mappings for key in "ab"])


def test_views():
    def see_changes(a, b):
        values = a.values()
        a[7] = 8
        return list(values), 8 in values, len(values), list(reversed(values))

    operations = [
        see_changes,
        lambda a, b: (a.keys() & b.keys(), a.keys() | b, a.keys() - b, a.keys() ^ b.keys()),
        lambda a, b: (a.keys() == b.keys(), a.keys() <= b.keys(), a.items() > b.items()),
        lambda a, b: ((1, 2) in a.items(), a.keys().isdisjoint(b), set(a) == a.keys()),
        lambda a, b: list(zip(a.values(), b.items(), b, strict=False)),
        lambda a, b: (next(iter(a)), next(iter(b.values()), None)),
    ]
    mappings = [{}, {1: 2}, {17: 0, 1: 2, 9: 3, 25: 1, 33: 0}]
    assert_each(operations, *[(dict(a), dict(b)) for a in mappings for b in mappings])


class Roster:
    def __init__(self, ages):
        self.ages = ages
        self.names = ages.keys()

    def __deepcopy__(self, memo):
        return Roster(self.ages.copy())


def test_a_view_made_before_compiling():
    def enrol(roster, name):
        roster.ages[name] = 0
        return list(roster.names)

    assert_same(enrol, (Roster({"a": 1}), "b"), (Roster({"b": 1, "c": 2}), "a"))


def test_a_long_series_of_insertions_and_removals():
    def replay(mapping, keys):
        for i, key in enumerate(keys):
            if key in mapping and i % 3:
                del mapping[key]
            else:
                mapping[key] = i
        return list(mapping.values())

    rng = random.Random(0)
    series = [[rng.randrange(n) * 64 for _ in range(400)] for n in (3, 20, 300)]
    assert_same(replay, *[({}, keys) for keys in series], calls=2)


def test_each_named_key_keeps_a_type_of_its_own():
    def step(state, action):
        state["position"][0] += action
        state["fuel"] -= 1
        state["trail"].append(state["fuel"])
        info = {}
        for name, value in state.items():
            info[name] = value
        if action > 1:
            info["extra"] = {"name": "far"}
        return info, info["position"].shape, info["fuel"] >> 1

    def state(fuel):
        return {"position": np.zeros(2), "fuel": fuel, "trail": []}

    assert_same(step, (state(5), 1), (state(9), 2), calls=3)


def test_strings_made_at_run_time_are_the_same_keys_as_constants():
    def count(counts, i):
        counts[f"agent_{i}"] = counts.get(f"agent_{i}", 0) + 1
        counts["agent_2"] = counts.get("agent_2", 0) + 10
        return "agent_3" in counts, counts.pop(f"agent_{i - 1}", None)

    assert_same(count, *[({"agent_0": 5}, i) for i in range(5)], calls=3)


SMALL = {0: np.array([1, 0]), 1: np.array([0, 1]), Move.RIGHT + 1: None}
LARGE = {(i, j): {"cost": i * j, "next": [i, j]} for i in range(9) for j in range(9)}
WORDS = {f"word{i}": i for i in range(300)}


def test_constant_dicts_with_keys_that_vary():
    operations = [
        lambda i: SMALL[i],
        lambda i: SMALL.get(np.int64(i), 5),
        lambda i: (LARGE[i, 2]["cost"], LARGE[2, i]["next"][0]),
        lambda i: sum(entry["cost"] * i for entry in LARGE.values()),
        lambda i: WORDS[f"word{i}"],
        lambda i: {"word1": 1.5, "word2": "b"}.get(f"word{i}"),
    ]
    assert_each(operations, (0,), (1,), (2,), (-1,))


def test_objects_are_keys_by_identity():
    def mark(marks, tokens, i):
        marks[tokens[i]] = marks.get(tokens[i], 0) + 1
        return [marks.get(token) for token in tokens], tokens[0] in set(tokens[i:])

    def case(i):
        tokens = [Token(), Token(), Token()]
        return [], tokens, i

    def run(_, tokens, i):
        return mark({tokens[1]: 5}, tokens, i)

    assert_same(run, case(0), case(1), case(2))


def test_defaultdict():
    def group(groups, counts, items):
        made = collections.defaultdict(lambda: -1.5)
        for item in items:
            groups[item % 3].append(item)
            counts["odd" if item % 2 else "even"] += 1
            made[item, 0] += 1
        return dict(made), groups.get(5), groups.copy(), groups.default_factory

    def case(items):
        return collections.defaultdict(list), collections.defaultdict(int, odd=1), items

    assert_same(group, case([1, 2, 4, 4]), case([]), calls=2)


def test_counter():
    operations = [
        lambda counts, items: (counts.update(items), counts[7], counts.total()),
        lambda counts, items: collections.Counter(items).most_common(),
        lambda counts, items: collections.Counter(items).most_common(2),
        lambda counts, items: (counts + collections.Counter(items), counts.subtract(items)),
        lambda counts, items: (list(counts.elements()), counts == collections.Counter(items)),
    ]
    cases = [([], [1]), ([1, 1, 2], [3, 2, 2, 1, 3]), ([5], [5])]
    assert_each(operations, *[(collections.Counter(a), b) for a, b in cases])


def test_ordered_dict():
    operations = [
        lambda mapping, key: mapping.move_to_end(key),
        lambda mapping, key: mapping.move_to_end(key, last=False),
        lambda mapping, key: (mapping.popitem(last=key == "a"), mapping.copy()),
        lambda mapping, key: mapping == collections.OrderedDict(b=2, a=1),
        lambda mapping, key: collections.OrderedDict([(key, 1), ("x", np.ones(2))]),
        grow_while_iterating,
    ]
    mappings = [{}, {"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, 5: 0, "b": 3}]
    cases = [(collections.OrderedDict(mapping), key) for mapping in mappings for key in "ab"]
    assert_each(operations, *cases, calls=2)


class Settings(dict):
    __getattr__ = dict.get

    def __setattr__(self, name, value):
        self[name] = value

    def __missing__(self, key):
        return -1

    def __deepcopy__(self, memo):
        return Settings(self)


def test_a_subclass_of_dict():
    def tune(settings):
        settings.speed += 1
        settings.name = "fast"
        return Settings(settings, extra=settings["absent"]), settings.other

    assert_same(tune, (Settings(speed=1),), (Settings(speed=2.5, other=1),), calls=2)
