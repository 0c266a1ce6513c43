"""Gymnasium's seeding and spaces, inside compiled code."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils import seeding
from support.compiling import assert_same

LOW, HIGH = np.array([-np.inf, 0, -np.inf, -1]), np.array([np.inf, np.inf, 2, 1])
SPACES = {
    "boxes": lambda: spaces.Tuple(
        [spaces.Box(LOW, HIGH, dtype=np.float64), spaces.Box(0, 9, (2, 2), np.uint8)]
    ),
    "discrete": lambda: spaces.Dict(
        one=spaces.Discrete(5, start=-2),
        many=spaces.MultiDiscrete([3, 4]),
        bits=spaces.MultiBinary(5),
    ),
}


def test_seeding():
    def draw(seed):
        rng, used = seeding.np_random(seed)
        return rng.random(), used, seeding.np_random()[1] != seeding.np_random()[1]

    assert_same(draw, (0,), (2**40,), (-1,), (np.int64(3),))


@pytest.mark.parametrize("make", SPACES.values(), ids=SPACES)
def test_samples_and_their_flat_forms(make):
    def draw(space, seed):
        space.seed(seed)
        sample = space.sample()
        flat = spaces.flatten(space, sample)
        return sample, sample in space, flat, spaces.unflatten(space, flat), spaces.flatdim(space)

    assert_same(draw, (make(), 0), (make(), 1))


def test_masked_samples():
    def draw(space, seed, mask):
        space.seed(seed)
        return space.sample(mask), space.sample(probability=np.array([0.2, 0.3, 0.5]))

    masks = [1, 0, 1], [0, 0, 0], [0, 2, 1]
    cases = ((spaces.Discrete(3), i, np.array(mask, np.int8)) for i, mask in enumerate(masks))
    assert_same(draw, *cases)


BOX, DISCRETE = spaces.Box(-1, 1, (2,), np.float32), spaces.Discrete(3, start=1)
PAIR = spaces.MultiDiscrete([2, 3])


@pytest.mark.filterwarnings("ignore:.*Casting input x")
def test_contains():
    def contains(n, x):
        point = np.array([x, 0.5])
        return (
            (point in BOX, point.astype(np.float32) in BOX, [x, 0] in BOX, (x,) in BOX),
            (n in DISCRETE, np.int8(n) in DISCRETE, x in DISCRETE, np.array(n) in DISCRETE),
            (np.array([1, n]) in PAIR, [n, 0] in PAIR, point in PAIR),
        )

    assert_same(contains, (0, 1.0), (1, -1.5), (3, np.nan), (4, 0.0))


def test_a_strict_zip_of_run_time_length_keeps_the_spaces_apart():
    def sizes(parts):
        pairs = zip(parts, (DISCRETE, BOX), PAIR.nvec, strict=True)
        return [(part, np.zeros(n, space.dtype)) for part, space, n in pairs]

    assert_same(sizes, ([1],), ([1, 2],), ([1, 2, 3],))
