"""NumPy's generators, draw for draw. Each function ends on a raw draw, which shows the state."""

import copy
import enum

import numpy as np
import pytest
from scipy import stats
from support.compiling import assert_refused, assert_same, compile_cases

SEEDS = (0,), (12345,), (2**32 - 1,)
both_kinds = pytest.mark.parametrize(
    "make", [np.random.default_rng, np.random.RandomState], ids=["Generator", "RandomState"]
)


def integers_of(rng):
    return rng.integers if isinstance(rng, np.random.Generator) else rng.randint


@pytest.mark.parametrize("name", ["PCG64", "PCG64DXSM", "SFC64", "MT19937"])
def test_bit_generators(name):
    cls = getattr(np.random, name)

    def draw(seed):
        rng = np.random.Generator(cls(seed))
        return rng.integers(10, size=3), rng.random(700), rng.integers(2**40), rng.normal(size=50)

    assert_same(draw, *SEEDS, (2**63 - 1,), (-1,))


def test_seed_sequences():
    def draw(seed, more):
        sequence = np.random.SeedSequence([seed, *more])
        first, second = np.random.default_rng(seed).spawn(2)
        return (
            sequence.generate_state(5),
            sequence.generate_state(3, np.uint64),
            np.random.default_rng(sequence.spawn(3)[2]).random(),
            (sequence.n_children_spawned, second.bit_generator.seed_seq.spawn_key),
            (first.random(), second.random(), np.random.default_rng(np.uint8(seed)).random()),
            np.random.default_rng(2**100 + 7).random(),
        )

    assert_same(draw, (0, [1]), (200, [2**40, 0, 3, 4, 5]), (7, [-1, 2]))


def test_a_generator_with_no_seed_never_repeats():
    def differ(seed):
        return (
            np.random.default_rng().random() != np.random.default_rng().random(),
            np.random.RandomState().rand() != np.random.RandomState().rand(),
        )

    assert_same(differ, *SEEDS)


@both_kinds
def test_a_generator_that_the_env_already_holds(make):
    def draw(rng):
        twin = copy.deepcopy(rng)
        return rng.normal(), integers_of(rng)(9), twin.normal(), rng.random(), twin.random()

    fresh, used = make(1), make(2)
    used.normal(), integers_of(used)(9)
    assert_same(draw, (fresh,), (used,))


def test_seeding_a_random_state():
    def draw(seed):
        rng = np.random.RandomState([seed, 5])
        first = rng.randn()
        saved = rng.get_state()
        second = rng.randn(2, 2)
        rng.seed(seed)
        third = rng.randn(), rng.rand(), rng.rand(2, 3)
        rng.set_state(saved)
        return (
            first,
            second,
            third,
            rng.randn(),
            np.random.RandomState(np.random.PCG64(seed)).rand(),
        )

    assert_same(draw, *SEEDS, (2**32,), (-1,))


@both_kinds
def test_integers_in_every_range(make):
    def draw(seed, low, high):
        integers = integers_of(rng := make(seed))
        return integers(low, high), integers(low, high, (8, 5)), integers(high), rng.random()

    ends = [(0, 1), (-3, 4), (0, 2**31 + 1), (0, 2**32), (1, 2**32), (-1, 2**32), (-5, 2**62 + 9)]
    ends += [(-(2**63), 2**63 - 1), (5, 5), (0, 0), (-9, -2)]
    assert_same(draw, *((seed, *pair) for seed, pair in enumerate(ends)))


@both_kinds
def test_integers_of_every_dtype(make):
    def draw(seed, high):
        integers = integers_of(rng := make(seed))
        return (
            (integers(2, size=70, dtype=bool), integers(2, dtype=bool), integers(9, dtype=int)),
            (integers(high, size=21, dtype=np.uint8), integers(-128, 128, 5, "int8")),
            (integers(-high, 100 * high, 21, np.int16), integers(high, dtype=np.int32)),
            (integers(2**64, size=2, dtype=np.uint64), integers(2**63), integers(5, 5, size=0)),
            (integers([0, 3], [[high], [9]]), integers(0, [4, high], (5, 2), np.uint8)),
            (integers(1.5, high + 0.5), integers(np.array(high)), rng.random()),
        )

    assert_same(draw, (0, 7), (1, 130), (2, 256), (3, 257), (4, 3))


def test_what_only_a_generator_has():
    def draw(seed, n):
        rng, grid = np.random.default_rng(seed), np.arange(12).reshape(3, 4)
        rng.shuffle(grid, axis=1)
        return (
            (rng.integers(n, endpoint=True), rng.integers(3, n, 4, endpoint=True)),
            (rng.random(3, np.float32), rng.random(dtype="float32")),
            (rng.standard_normal(n, np.float32), rng.standard_exponential(2, np.float32)),
            (rng.vonmises(0.0, n), rng.wald(1.0, n), rng.zipf(n, 3)),
            (rng.multinomial(10 * n, [0.2, 0.3, 0.5], 2), rng.dirichlet([0.01, 0.05, 0.0], 2)),
            (rng.choice(grid), rng.choice(grid, 2, axis=1), rng.permutation(grid, 1)),
            (rng.choice(9, n, replace=False, shuffle=False), rng.random()),
        )

    assert_same(draw, (0, 3), (1, 8), (2, 2))


@both_kinds
def test_continuous_distributions(make):
    def draw(seed, a, b):
        rng = make(seed)
        return (
            (rng.uniform(-a, b), rng.normal(a, b), rng.lognormal(a, b, 3), rng.exponential(b)),
            (rng.gamma(a, b, 40), rng.beta(a, b, 40), rng.chisquare(a), rng.standard_t(a, 9)),
            (rng.laplace(a, b), rng.gumbel(a, b), rng.logistic(a, b), rng.rayleigh(b)),
            (rng.pareto(a), rng.power(a), rng.weibull(a), rng.triangular(0, a, a + b)),
            (rng.standard_normal(), rng.standard_cauchy(), rng.standard_exponential()),
            (rng.standard_gamma(a), rng.dirichlet([a, b, 2.0]), rng.random()),
        )

    parameters = [(0.3, 0.6), (1.0, 1.0), (7.5, 2.0), (1e-3, 1e-3), (0.0, 1.0), (2.0, -1.0)]
    assert_same(draw, *((seed, *pair) for seed, pair in enumerate(parameters)))


@both_kinds
def test_discrete_distributions(make):
    def draw(seed, n, p):
        rng = make(seed)
        single = rng.binomial(n, p), rng.poisson(n * p), rng.geometric(p)
        return single, rng.binomial(n, p, 3000), rng.poisson(n, 50), rng.geometric(p, 50)

    parameters = [(10, 0.3), (0, 0.5), (200, 0.9), (100, 0.5), (10**4, 0.2), (10**7, 0.7), (5, 1.0)]
    parameters += [(3, 0.0), (-1, 0.5), (3, 1.5), (3, np.nan)]
    assert_same(draw, *((seed, *pair) for seed, pair in enumerate(parameters)))


@both_kinds
def test_parameters_that_are_arrays(make):
    def draw(seed, x, rows):
        rng = make(seed)
        return (
            (rng.uniform(-x, x), rng.uniform([0, 1], 5, (rows, 2)), rng.uniform(np.array(0.5), 2)),
            (rng.normal(x, [[1], [2]]), rng.normal(0, x, size=[rows, 2]), rng.normal(size=())),
            (rng.poisson(x), rng.binomial([5, 90], 0.4), rng.random()),
        )

    arrays = [[0.1, 3], [20, 0], [1, -1], [1, np.inf]]
    cases = ((seed, np.array(x, np.float32), seed + 1) for seed, x in enumerate(arrays))
    assert_same(draw, *cases)


@both_kinds
def test_choice_of_indices(make):
    def draw(seed, n, k):
        rng = make(seed)
        return rng.choice(n), rng.choice(n, (k, 2)), rng.choice(n, k, replace=False), rng.random()

    sizes = [(1, 1), (9, 9), (60, 25), (20_000, 30), (20_000, 500), (3, 4), (0, 1), (5, 0)]
    assert_same(draw, *((seed, *pair) for seed, pair in enumerate(sizes)))


@both_kinds
def test_choice_with_probabilities(make):
    def draw(seed, p):
        rng = make(seed)
        single = rng.choice(4, p=p), rng.choice([0.5, 1, 2, 4], p=np.array(p, np.float32))
        return single, rng.choice(4, 30, p=p), rng.choice(4, 3, False, p), rng.random()

    weights = [[0.1, 0.2, 0.3, 0.4], [0.9, 0.0, 0.05, 0.05], [0.5, 0.5, 0.0, 0.0], [0.5, 0.5]]
    weights += [[0.3] * 4, [1.5, -0.5, 0.0, 0.0], [np.nan, 1.0, 0.0, 0.0]]
    assert_same(draw, *enumerate(weights))


class Suit(enum.Enum):
    HEARTS = "h"
    SPADES = "s"


class Rank(enum.IntEnum):
    ACE = 1
    KING = 13


@both_kinds
def test_choice_of_items(make):
    def draw(seed, numbers):
        rng = make(seed)
        return (
            (rng.choice(numbers), rng.choice(numbers, 3), rng.choice(np.array(numbers, np.int8))),
            (rng.choice([-1, 1]), rng.choice((1, 2.5)), rng.choice([True, False])),
            (rng.choice(range(2, 20, 3)), rng.choice(["up", "down"]), rng.choice([None, 3])),
            (rng.choice(list(Suit)), rng.choice(list(Rank)), rng.random()),
        )

    assert_same(draw, (0, [4, 5, 6]), (1, [9]), (2, [1, 2]), (3, []))


@both_kinds
def test_shuffles(make):
    def draw(seed, items, grid):
        rng = make(seed)
        rng.shuffle(items)
        rng.shuffle(grid)
        rng.shuffle(grid[:, 1])
        rng.shuffle(np.zeros((4, 0)))
        return rng.permutation(len(items)), rng.permutation(grid), rng.permutation([3, 1, 2])

    cases = [(n, [(i, "card") for i in range(n)], np.arange(2.0 * n).reshape(n, 2)) for n in (1, 7)]
    assert_same(draw, *cases)


@both_kinds
def test_a_draw_with_no_model_continues_the_stream(make):
    def draw(seed, good):
        rng = make(seed)
        before = rng.normal(), integers_of(rng)(5)
        pair = rng.multivariate_normal([0.0, good], np.eye(2), size=3)
        return before, rng.hypergeometric(good, 5, 4), pair, rng.normal(), integers_of(rng)(5)

    assert_same(draw, (0, 3), (1, 9), (2, -1), native=False)


def test_a_draw_into_an_array_is_refused():
    def draw(seed):
        values = np.arange(5)
        np.random.default_rng(seed).permuted(values, out=values)
        return values

    assert_refused(draw, *SEEDS, match="out")


FROZEN = stats.norm(3, scale=2)


@both_kinds
def test_scipy_distributions(make):
    def draw(seed, x):
        on = {"random_state": make(seed)}
        return (
            (stats.norm.rvs(x, 2, **on), stats.uniform.rvs(1, x, 3, **on), FROZEN.rvs(**on)),
            (stats.expon.rvs(scale=x, **on), stats.laplace.rvs(**on), stats.gamma.rvs(2, x, **on)),
            (stats.beta.rvs(2, 3, **on), stats.lognorm.rvs(0.5, **on), stats.triang.rvs(0.2, **on)),
            (stats.poisson.rvs(mu=x, size=2, **on), stats.geom.rvs(0.2, loc=1, **on)),
            (stats.bernoulli.rvs(0.5, **on), stats.binom.rvs(9, 0.3, **on)),
            (stats.randint.rvs(2, 9, **on), stats.norm.rvs(random_state=seed)),
        )

    assert_same(draw, (0, 4.5), (1, 20.0), (2, 0.0), (3, -1.0))


def test_a_scipy_distribution_with_no_model():
    def draw(seed, x):
        rng = np.random.default_rng(seed)
        bounded = stats.truncnorm.rvs(0, 2, loc=x, random_state=rng)
        return bounded, stats.norm.rvs([x, 1.0], random_state=rng), rng.random()

    assert_same(draw, (0, 4.5), (1, 20.0), native=False)


def test_frozen_distributions_that_each_env_holds():
    def draw(seed, frozen):
        return frozen.rvs(3, random_state=np.random.default_rng(seed))

    rows = compile_cases(draw, [(seed, stats.poisson(4)) for seed in (0, 1)])
    rows.run("call")
    assert rows.load(1).result.tolist() == draw(1, stats.poisson(4)).tolist()
    assert_refused(draw, (0, stats.poisson(4)), (1, stats.poisson(5)), match="differs")


def test_a_bit_generator_with_no_model_is_refused():
    held = [(np.random.Generator(np.random.Philox(seed)),) for seed in (0, 1)]
    assert_refused(lambda rng: rng.random(), *held, match="Philox")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_old_inclusive_integers():
    def draw(seed, n):
        rng = np.random.RandomState(seed)
        return rng.random_integers(n), rng.random_integers(-n, n, 4)

    assert_same(draw, (0, 3), (1, 9))


def test_a_sequence_with_long_entropy_that_differs_by_row_spawns():
    def function(sequence):
        return [np.random.default_rng(child).random() for child in sequence.spawn(2)]

    assert_same(function, *[(np.random.SeedSequence(n),) for n in (2**127 + 5, 2**90, 7)], calls=2)


def test_floats_are_not_taken_for_counts_and_a_short_state_is_taken():
    def function(rng, legacy, which, x):
        if which == 0:
            return rng.choice(np.array(x))
        if which == 1:
            return rng.binomial(np.full(2, x), 0.5)
        legacy.normal()
        legacy.set_state(legacy.get_state()[:3])
        return legacy.normal()

    cases = [(np.random.default_rng(i), np.random.RandomState(i), i, i + 2.5) for i in range(3)]
    assert_same(function, *cases, native=False)
