import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from hypothesis import given
from hypothesis import strategies as st
from support.compare import assert_same
from support.envs import NESTED

import manyenv.spaces as rule

LEAVES = st.sampled_from(
    [
        spaces.Discrete(3, start=-1),
        spaces.Box(0, 1, (2, 1)),
        spaces.Box(-5, 5, (), np.int64),
        spaces.Box(0, 255, (2,), np.uint8),
        spaces.MultiBinary((2, 2)),
        spaces.MultiDiscrete([[2, 3]], start=[[1, -4]]),
    ]
)
SPACES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from(["a", "b", "0"]), inner, min_size=1).map(spaces.Dict)
    ),
    max_leaves=6,
)
WORDY = spaces.Dict(x=spaces.Box(0, 1), talk=spaces.Tuple([spaces.Text(3), spaces.Discrete(2)]))


@given(SPACES)
def test_both_forms_come_back_whole(space):
    batched = batch_space(space, 3)
    batched.seed(0)
    batch = batched.sample()
    named = rule.to_leaves(space, batch)
    assert named.keys() == rule.leaves(space).keys()
    assert_same(rule.from_leaves(space, named), batch)
    vectors = rule.flatten(space, batch)
    assert_same(rule.unflatten(space, vectors), batch)
    for vector, value in zip(vectors, iterate(batched, batch), strict=True):
        assert vector in rule.flat_space(space)
        np.testing.assert_array_equal(vector, gymnasium.spaces.flatten(space, value))
        np.testing.assert_array_equal(vector, rule.flatten(space, value))


def test_leaves_are_named_by_their_paths():
    assert list(rule.leaves(NESTED)) == ["0", "1", "2/0/a", "2/1"]
    assert list(rule.leaves(NESTED, leave_out=["2/0", "1"])) == ["0", "2/1"]


def test_text_is_refused_by_name_unless_left_out():
    with pytest.raises(ValueError, match=r"cannot hold .*Text.*leave_out=\['talk/0'\]"):
        rule.flat_space(WORDY)
    assert rule.flatten(WORDY, WORDY.sample(), leave_out=["talk/0"]).shape == (3,)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: rule.leaves(WORDY, ["tak/0"]), "Did you mean 'talk/0'"),
        (lambda: rule.leaves(spaces.Dict({"a/0": NESTED[0], "a": NESTED})), "both be named 'a/0'"),
        (lambda: rule.flatten(NESTED[0], [0, 2]), "outside Discrete"),
        (lambda: rule.flatten(NESTED[1], np.zeros((4, 3))), "must have shape"),
        (lambda: rule.unflatten(NESTED, np.zeros(3)), "vectors of 8 numbers"),
        (lambda: rule.from_leaves(NESTED, {"0": 1}), "expected the leaves"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_the_largest_integers_do_not_wrap_around():
    least, most = np.iinfo(np.int64).min, np.iinfo(np.int64).max
    space = spaces.Box(least, most, (3,), np.int64)
    assert rule.unflatten(space, [1e30, -1e30, 2.6]).tolist() == [most, least, 3]
    with pytest.raises(ValueError, match="too large for a float"):
        rule.flatten(space, [0, 0, least])


def test_leave_out_takes_only_names():
    with pytest.raises(TypeError, match="such as '1'; got 1"):
        rule.leaves(WORDY["talk"], [1])
