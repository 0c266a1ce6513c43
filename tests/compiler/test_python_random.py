"""`random.Random`, draw for draw."""

import copy
import random

from support.compiling import assert_refused, assert_same


def test_seeds_and_raw_bits():
    def draw(seed, k):
        rng = random.Random(seed)
        first = [rng.random() for _ in range(400)], rng.getrandbits(k), rng.getrandbits(32)
        rng.seed(2**70 + 1)
        return first, rng.random(), random.Random().random() != random.Random().random()

    cases = (0, 0), (1, 1), (-7, 31), (2**32, 33), (2**63 - 1, 63), (5, -1)
    assert_same(draw, *cases)


def test_integers_and_sequences():
    def draw(seed, items):
        rng, n = random.Random(seed), len(items)
        rng.shuffle(items)
        return (
            (rng.choice(items), rng.choice(["left", "right"]), rng.choice("abc")),
            (rng.randint(-3, n), rng.randrange(n), rng.randrange(40, n, -3)),
            (rng.sample(items, 2), rng.sample(range(1000), n), rng.choices(items, k=3)),
            (rng.choices((1, 2, 3), weights=[n, 0.5, 2], k=4), rng.random()),
        )

    assert_same(draw, (0, [4, 5, 6]), (1, list(range(30))), (2, [1]), (3, []))


def test_distributions():
    def draw(seed, a):
        rng = random.Random(seed)
        return (
            (rng.uniform(-1, a), rng.gauss(0, a), rng.normalvariate(a, 2), rng.gauss(1, a)),
            (rng.expovariate(a), rng.triangular(0, a), rng.betavariate(a, 2.0)),
            (rng.gammavariate(a, 2.0), rng.lognormvariate(0, a), rng.vonmisesvariate(1, a)),
            (rng.paretovariate(a), rng.weibullvariate(a, 2), rng.random()),
        )

    assert_same(draw, (0, 0.5), (1, 1.0), (2, 6.0), (3, -1.0))


def test_copies_and_saved_states():
    def draw(rng):
        saved, twin = rng.getstate(), copy.deepcopy(rng)
        first = rng.gauss(0, 1), rng.random()
        rng.setstate(saved)
        return first, rng.gauss(0, 1), twin.gauss(0, 1), twin.random()

    used = random.Random(2)
    used.gauss(0, 1)
    assert_same(draw, (random.Random(1),), (used,))


def test_bits_that_do_not_fit_are_refused():
    assert_refused(lambda seed: random.Random(seed).getrandbits(256), (0,), (1,), match="192 bits")
