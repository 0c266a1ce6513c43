import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support.compare import assert_same

from manyenv.core.layout import Layout
from manyenv.core.values import SpaceMismatch, conform

LEAVES = st.sampled_from(
    [spaces.Discrete(3, start=-1), spaces.Box(0, 1, (2, 1)), spaces.MultiBinary(2), spaces.Text(3)]
)
SPACES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from(["a", "b", "0", "a/b"]), inner).map(spaces.Dict)
    ),
)


@given(SPACES)
def test_join_undoes_split(space):
    space.seed(0)
    layout, value = Layout(space, "x"), space.sample()
    parts = layout.split(value)
    assert all(part in leaf.space for leaf, part in zip(layout.leaves, parts, strict=True))
    assert len({leaf.name for leaf in layout.leaves}) == len(parts)
    assert_same(layout.join(parts), value)


INTEGERS = arrays.integer_dtypes(endianness="=") | arrays.unsigned_integer_dtypes(endianness="=")


@given(arrays.arrays(INTEGERS | arrays.floating_dtypes(), 1), INTEGERS | arrays.boolean_dtypes())
def test_an_integer_leaf_takes_exactly_the_values_that_it_can_hold(value, dtype):
    number = value.item()
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if low <= number <= high and number == int(number):
        assert conform(value, (1,), dtype).item() == number
    else:
        with pytest.raises(SpaceMismatch):
            conform(value, (1,), dtype)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (np.uint64, (2**63 + 1, 5)),
        (np.uint64, [2**64 - 1, 0]),
        (np.uint64, [np.uint64(2**60 + 1), 5]),
        (np.uint64, np.array([2**63 + 1, 5], object)),
        (np.int64, [-1.0, 2**60 + 1]),
    ],
)
def test_large_integers_in_a_list_are_not_rounded(dtype, value):
    (array,) = Layout(spaces.Box(0, 9, (2,), dtype), "observation").conform(value)
    assert array.tolist() == [int(item) for item in value]
