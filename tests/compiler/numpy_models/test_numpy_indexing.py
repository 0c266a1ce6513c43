"""Reading and writing parts of arrays."""

import numpy as np
import pytest
from support.compiling import assert_refused, assert_same
from support.numpy_cases import assert_each, floats, ints, laid_out

SHAPES = {"known": [(3, 4), (3, 4), (3, 4)], "run-time": [(3, 4), (2, 5), (1, 3)]}


def cases(shapes):
    keys = [(1, 3), (-2, -1), (3, 0)]
    return [(ints(shape, i), *key) for i, (shape, key) in enumerate(zip(shapes, keys, strict=True))]


@pytest.mark.parametrize("shapes", SHAPES.values(), ids=SHAPES)
def test_reading(shapes):
    assert_each(
        [
            lambda a, i, j: (a[i, j], a[i][np.int8(j)], a[(i, j)]),
            lambda a, i, j: (a[i:j], a[:, j:i:-1], a[i - 1 : i + 2, ::2]),
            lambda a, i, j: a[::j],
            lambda a, i, j: (a[None, ..., j], a[i, j, ...]),
            lambda a, i, j: a[tuple(np.array([i, j]))],
            lambda a, i, j: a[i, j, 0],
            lambda a, i, j: a[i / 2],
            lambda a, i, j: (a[a > i], a[a[:, 0] > j]),
            lambda a, i, j: a[np.ones(2, bool)],
            lambda a, i, j: a[[0, i], [j, 1]],
            lambda a, i, j: laid_out(a[:, [j, 0]]),
            lambda a, i, j: a[np.array([[0], [i]]), a[0] % 3],
            lambda a, i, j: a[[0, i], [0, 1, 2]],
            lambda a, i, j: a[None][[0, 0], :, j],
            lambda a, i, j: (a[i > 0], a[[k for k in range(i) if k]]),
            lambda a, i, j: ([row[0] for row in a], list(reversed(a[0])), j in a, [i] in a),
            lambda a, i, j: (list(a.T.flat), a.T.flat[i * 5]),
        ],
        *cases(shapes),
    )


def write(key, value):
    def assign(a, i, j):
        a[key(a, i, j)] = value(a, i, j)

    return assign


@pytest.mark.parametrize("shapes", SHAPES.values(), ids=SHAPES)
def test_writing(shapes):
    def add_to_parts(a, i, j):
        a[0, j] += 1
        a[:, 0] *= 2
        a[[0, 0], j] += 5
        np.add.at(a, ([0, 0], j), 7)
        a.flat[i] = 9

    assert_each(
        [
            write(lambda a, i, j: (i, j), lambda a, i, j: i + 0.5),
            write(lambda a, i, j: i, lambda a, i, j: [1, 2, 3, j]),
            write(lambda a, i, j: (0, 0), lambda a, i, j: a[0]),
            write(lambda a, i, j: (slice(None), slice(1, None)), lambda a, i, j: a[:, :-1]),
            write(lambda a, i, j: ..., lambda a, i, j: a[::-1, :1]),
            write(lambda a, i, j: a > i, lambda a, i, j: j),
            write(lambda a, i, j: a > i, lambda a, i, j: -a[a > j]),
            write(lambda a, i, j: (slice(None), [j, 1]), lambda a, i, j: a[:, [1, j]]),
            write(lambda a, i, j: ([0, i], 0), lambda a, i, j: (7, 8, 9)[: 2 + (j < 0)]),
            add_to_parts,
            lambda a, i, j: a[::2].fill(i),
            lambda a, i, j: np.put(a.T, [j, i], [10]),
            lambda a, i, j: np.putmask(a, a > i, [10, 20]),
            lambda a, i, j: np.copyto(a, a[0], where=a > j),
            lambda a, i, j: np.fill_diagonal(a, j),
        ],
        *cases(shapes),
    )


def test_a_view_that_is_kept_follows_its_base():
    class Body:
        def __init__(self, seed):
            self.state = floats(4, seed)
            self.position = self.state[:2]

    def move(body):
        body.velocity = body.state[2:]
        body.state[:2] += body.velocity
        body.velocity *= 0.5
        return body.state[:2].copy()

    assert_same(move, (Body(0),), (Body(1),), calls=3)


def test_constant_arrays_of_strings_are_tables():
    lake = np.asarray(["SFH", "FFG"], dtype="c")
    names = np.array(["left", "right"])
    assert_each(
        [
            lambda i, j: lake[i, j] == b"G",
            lambda i, j: lake[i][j] in b"GH",
            lambda i, j: names[i] == "left",
        ],
        (0, 1),
        (1, -1),
        (2, 0),
    )


def test_a_read_only_view_is_not_written():
    def change(a):
        np.broadcast_to(a, (2, 3))[0, 0] = 1

    assert_refused(change, (ints(3),), (ints(3, 1),))
