"""Structured arrays, and the scalars for dates and durations."""

import copy

import numpy as np
from support.compiling import assert_refused, assert_same

ITEM = np.dtype([("price", "f8"), ("count", "i4"), ("sold", "?")])
BODY = np.dtype([("at", "f4", (2,)), ("item", ITEM), ("id", "u1")])
POINT = np.dtype([("x", "f8"), ("y", "f8")])
FIRST = np.array([(1.5, 2, True)], ITEM)[0]
START, DAY = np.datetime64("2020-01-01"), np.timedelta64(1, "D")
CASES = [(0.75, 1, np.array([1.5, 0.5, 2, 3])), (-1.25, 0, np.array([2.5, 1.5, 0.2, 3]))]


def test_records_are_read_written_and_moved():
    def function(x, i, v):
        items = np.zeros(4, ITEM)
        items["price"], items[i]["count"], items[3][2] = v, 7, x > 0
        one, before = items[i], items.copy()
        one["price"] += x
        items[1:], items[0] = items[:3], FIRST
        items[v > 2.2] = (x, i, False)
        both = np.concatenate((items[np.argsort(v)], np.zeros_like(items[:i])))
        return items, before, both, tuple(one), one[i], [each["sold"] for each in items[::-1]]

    assert_same(function, *CASES)


def test_fields_and_reshaped_arrays_are_views_where_numpys_are():
    def function(x, i, v):
        bodies = np.empty((2, 3), BODY)
        bodies[...] = 1
        bodies[i, 2]["at"][1], bodies.T[1, i]["item"]["price"] = x, x
        bodies.reshape(-1)[i]["id"], bodies.T.ravel()[4]["id"], bodies.flatten()[5]["id"] = 3, 4, 5
        v.view(POINT)[i]["y"] = x
        sizes = bodies.shape, bodies.size, bodies.nbytes, bodies["at"].strides, len(bodies[0, 0])
        return bodies, bodies["item"]["price"].sum(), sizes

    assert_same(function, *CASES)


def test_copies_and_shuffles_lose_no_record():
    def function(x, i, v):
        items, grid = np.zeros(4, ITEM), np.zeros((4, 2), complex)
        items["price"], grid[:, 0] = v, v
        copies = copy.copy(items), copy.deepcopy([items, items[i]]), copy.copy(grid)
        np.random.default_rng(i).shuffle(items)
        np.random.default_rng(i).shuffle(grid)
        return items, grid, copies

    assert_same(function, *CASES, native=False)


def test_sharing_follows_numpy_through_deep_copies_and_an_index_with_no_axes():
    def function(x, i, v):
        points, spectrum = np.zeros(2, POINT), np.fft.fft(v)
        points[np.array(i)]["x"] = x
        first, second = copy.deepcopy([points, points])
        spectra = copy.deepcopy([spectrum, spectrum, spectrum.real])
        first["y"], spectra[0][0] = x, x
        return points["x"], points["y"], second["y"], spectra[1], spectra[2]

    assert_same(function, *CASES, native=False)


def test_a_table_of_records():
    table = np.array([(1.5, 2, True), (2.5, 3, False)], ITEM)
    assert_same(lambda x, i, v: (table[i]["price"], table["count"][i]), *CASES)


def test_mistakes_raise_or_are_refused():
    assert_same(lambda x, i, v: np.zeros(2, ITEM)[2 * i][4 - i], *CASES)
    assert_refused(lambda x, i, v: np.zeros(2, ITEM) == FIRST, *CASES, match="structured array")

    def spread(x, i, v):
        np.zeros(4, POINT)[:] = v, x

    assert_refused(spread, *CASES, match="structured array")


def test_dates_and_durations():
    def function(x, i, v):
        day = START
        for _ in range(i + 1):
            day += 20 * DAY * (i + 1)
        return day, day > START, (day - START) / DAY, str(day), np.int64(-(day - START)), x * DAY

    assert_same(function, *CASES, native=False)
