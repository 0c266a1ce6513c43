"""Arrays of strings that are picked from a constant one."""

import numpy as np
from support.compiling import assert_refused, assert_same

SUITS, RANKS = np.array(["clubs", "hearts", "spades"]), np.array(["9", "10", "J"])


def test_reading_comparing_and_joining():
    def show(hand):
        suits, ranks = SUITS[hand], RANKS[np.array(hand)]
        table = np.stack([suits, ranks])
        return (
            (suits, suits[-1], suits[0] == suits[1], len(ranks), isinstance(ranks, np.ndarray)),
            (suits == "clubs", ranks != "J", "10" in ranks, list(ranks)),
            (table, table[1], table.shape, table.tolist(), np.concatenate(table)),
            np.concatenate([ranks, RANKS[np.array(hand[:1] * 3) > 0]]),
        )

    assert_same(show, ([0, 0],), ([2, 1, -3],), ([1],), ([0, 3],))


def test_choosing_several_strings():
    def deal(seed):
        return np.random.default_rng(seed).choice(["up", "down", "left"], 2, replace=False)

    assert_same(deal, (0,), (1,))


def test_changing_one_is_refused():
    def mark(hand):
        SUITS[hand][0] = "none"

    assert_refused(mark, ([0],), ([1, 2],), match="array of strings")
