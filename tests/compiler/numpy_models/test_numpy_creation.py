"""Making arrays, and converting to and from them."""

import collections
import enum

import numpy as np
import pytest
from support.compiling import assert_same
from support.numpy_cases import assert_each, floats, ints, laid_out


class Move(enum.IntEnum):
    LEFT = 0
    RIGHT = 3


def test_array_of_numbers():
    assert_each(
        [
            lambda i, x, b: np.array([i, x, b], dtype=np.float32),
            lambda i, x, b: np.array((i, x)),
            lambda i, x, b: np.array([b, i]),
            lambda i, x, b: np.array([[i, 1], [2, b]], dtype=np.uint8),
            lambda i, x, b: np.array([np.float32(x), np.int8(b)]),
            lambda i, x, b: np.array([x if b else 1, 2]),
            lambda i, x, b: np.array([Move.LEFT if b else Move.RIGHT, i]),
            lambda i, x, b: np.array([x], dtype=int),
            lambda i, x, b: np.array([i, None], dtype=float),
            lambda i, x, b: np.array(x, ndmin=2),
            lambda i, x, b: np.asarray(i, dtype="float32"),
            lambda i, x, b: np.array([[i], [i, i]]),
        ],
        (3, 0.1, True),
        (-1, float("nan"), False),
        (2**53 + 2**29 + 1, float("inf"), False),
    )


def test_array_of_sequences_in_the_heap():
    assert_each(
        [
            lambda items, pairs: np.array(items),
            lambda items, pairs: np.array(items, dtype=np.float32),
            lambda items, pairs: np.array(pairs),
            lambda items, pairs: np.array(collections.deque(items, 2)),
            lambda items, pairs: np.array([np.ones(2) * x for x in items]),
            lambda items, pairs: np.array(range(len(items))),
            lambda items, pairs: np.fromiter((2 * x for x in items), float),
        ],
        ([1, 2, 3], [(1, 2), (3, 4)]),
        ([1, 2.5], [(0.5, 2)]),
        ([], []),
        ([True], [[1, 2], [3]]),
    )


def test_arrays_from_a_shape():
    assert_each(
        [
            lambda n, x: np.zeros((n, 2), np.int8),
            lambda n, x: np.ones(n, bool),
            lambda n, x: laid_out(np.full((2, n), [[x], [1]], order="F")),
            lambda n, x: np.full(3, n * 100, np.uint8),
            lambda n, x: np.empty([n, 0]),
            lambda n, x: np.full_like(np.arange(3), x),
            lambda n, x: np.ones_like([x, n]),
            lambda n, x: np.eye(3, 4, n - 2),
            lambda n, x: np.arange(n),
            lambda n, x: np.arange(9, n, -2, dtype=np.float32),
            lambda n, x: np.arange(x, 4, 0.3),
            lambda n, x: np.linspace(x, 1, n),
            lambda n, x: np.linspace(np.float32(x), 9, 4, endpoint=False, dtype=int),
        ],
        (3, 0.1),
        (0, -2.7),
        (-1, 1.0),
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint64, np.float32, np.bool_])
def test_one_number_converts_by_its_class(dtype):
    def stored(x):
        a = np.zeros(2, dtype)
        a[0] = x
        return a

    numbers = [5, 300, -1, 2.9, -300.5, float("nan"), 1e30, True, np.int64(300), np.float32(2.5)]
    assert_each([stored, lambda x: dtype(x)], *[(x,) for x in numbers])


def test_copies_and_conversions_of_arrays():
    assert_each(
        [
            lambda a: laid_out(a.T.astype(np.float32)),
            lambda a: laid_out(a.T.copy()),
            lambda a: laid_out(np.copy(a.T)),
            lambda a: laid_out(np.ascontiguousarray(a.T, int)),
            lambda a: a.astype(np.uint8),
            lambda a: a.astype(int, casting="safe"),
            lambda a: a.tolist(),
            lambda a: a[0, :2].astype(int).tolist(),
            lambda a: (a.item(1), a.item(-1, 0), a[:1, :1].item()),
            lambda a: a.item(),
            lambda a: float(a),
            lambda a: (int(a[0, 0, ...]), bool(a[:1, 0])),
            lambda a: bool(a),
            lambda a: a.view(np.int64),
            lambda a: (a.nbytes, np.shape(a), np.ndim(a), np.size(a), a.T.flags.c_contiguous),
        ],
        (floats((2, 3)),),
        (floats((4, 2), 1),),
    )


def test_asarray_is_the_same_memory_and_array_is_not():
    def change(a):
        np.asarray(a)[0] = 7
        np.array(a)[1] = 8
        a.astype(a.dtype, copy=False)[2] = 9
        np.asarray(a, float)[3] = 10

    assert_same(change, (ints(4),), (ints(4, 1),))


def test_methods_of_scalars():
    assert_each(
        [
            lambda x, i: (x.item(), i.tolist(), x.astype(int), i.copy(), i.real),
            lambda x, i: (x.shape, x.ndim, x.size, x.dtype == np.float32, i.itemsize),
            lambda x, i: (round(x), round(x, 1), x.round(2), round(i, -1), x.is_integer()),
            lambda x, i: (x.sum(), i.any(), x.clip(0, 1), i.reshape(1), x.flatten()),
            lambda x, i: (x + [1, 2], [1, 2] - i, i == [3, 4]),  # noqa: RUF005
            lambda x, i: (np.isscalar(x), np.isscalar([i]), np.float32([x, i])),
            lambda x, i: (np.float32(0.1) * (x / x) > 0.1, isinstance(i, int), (i > 0) is True),
            lambda x, i: x[0],
        ],
        (np.float32(2.675), np.int16(3)),
        (np.float32(-4), np.int16(-15)),
    )


def test_the_bytes_of_an_array_are_a_key():
    class Game:
        def __init__(self, seed):
            self.board = ints((2, 2), seed, np.int8, high=2)
            self.visits = {self.board.tobytes(): 1}
            self.seen = set()

    def turn(game):
        game.board = np.rot90(game.board)
        key = game.board.tobytes()
        game.visits[key] = game.visits.get(key, 0) + 1
        is_new = key not in game.seen
        game.seen.add(key)
        found = (key, 1) in {(b"\0\1\1\0", 1): 0}, key in (b"\1\0\0\1", b"\0\1\1\0")
        return key, found, is_new, hash(key), len(key), key == b"\1\0\0\1", isinstance(key, bytes)

    assert_same(turn, (Game(0),), (Game(1),), (Game(4),), calls=6)
