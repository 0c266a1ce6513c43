"""Look-ups in constant DataFrames."""

import numpy as np
import pandas as pd
import pytest
from support.compiling import assert_refused, assert_same, compile_cases

PRICES = pd.DataFrame(
    {"close": np.linspace(1, 2, 6) ** 3, "volume": range(2, 8), "name": list("abcdef")},
    index=range(1, 7),
)
NUMBERS = PRICES[["close", "volume"]]
# The last two are before and beyond the table.
CASES = [(1,), (2,), (4,), (-1,), (9,)]


def by_position(t):
    row = NUMBERS.iloc[t]
    return row["close"], row.volume, row.values, PRICES.iloc[t]["volume"], PRICES.iloc[t]["name"]


def by_label(t):
    return PRICES.loc[t, "close"], PRICES["volume"][t], PRICES.at[t, "close"], len(PRICES)


def windows(t):
    return NUMBERS.iloc[t : t + 2].values, NUMBERS["close"].iloc[: t + 1].mean()


def unused_row(t):
    PRICES.iloc[t]
    return t


@pytest.mark.parametrize("function", [by_position, by_label, windows, unused_row])
def test_look_ups_give_what_pandas_gives(function):
    assert_same(function, *CASES, native=False)


def test_a_look_up_by_one_int_is_made_while_compiling(monkeypatch):
    rows = compile_cases(lambda t: NUMBERS.iloc[t]["close"], [(0,), (5,)])
    expected = list(NUMBERS["close"].iloc[[0, 5]])
    monkeypatch.delattr(pd.Series, "__getitem__")
    assert rows.run("call") == {}
    assert [rows.load(row).result for row in (0, 1)] == expected


def test_a_row_cannot_be_kept():
    assert_refused(lambda t: PRICES.iloc[t], *CASES, match="a row or a slice of a pandas table")
