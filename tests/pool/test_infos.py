import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.compare import assert_same
from support.envs import Scripted

import manyenv
from manyenv.core.batching import batch_infos
from manyenv.core.device import NUMPY_OPS
from manyenv.core.infos import info_of_row, overlay, restrict


def stepped_info(make, backend, *infos, **settings):
    kwargs = {"info": manyenv.PerEnv(infos)}
    envs = make(Scripted, len(infos), backend=backend, env_kwargs=kwargs, **settings)
    envs.reset()
    return envs.step([0] * len(infos))[4]


def test_nothing_is_lost(make, backend):
    info = stepped_info(
        make,
        backend,
        {"n": 1, "items": [1], "only": True, "deep": {"a": np.arange(2)}, "ragged": np.ones(1)},
        {"n": 2.5, "items": [1, 2], "deep": {"a": np.full(2, 0.5), "b": "x"}, "ragged": np.ones(2)},
    )
    assert_same(info["n"], np.array([1.0, 2.5]))
    assert info["items"].tolist() == [[1], [1, 2]]
    assert_same(info["only"], np.array([True, False]))
    assert (info["_only"].tolist(), info["_n"].tolist()) == ([True, False], [True, True])
    assert_same(info["deep"]["a"], np.array([[0, 1], [0.5, 0.5]]))
    assert (info["deep"]["b"].tolist(), info["deep"]["_b"].tolist()) == ([None, "x"], [False, True])
    assert [part.tolist() for part in info["ragged"]] == [[1], [1, 1]]


def test_empty_infos_add_nothing(make, backend):
    assert list(stepped_info(make, backend, {}, {})) == ["valid", "_valid"]


def test_an_info_is_a_copy(make, backend):
    envs = make(lambda: Scripted(info={"log": [[1]]}), backend=backend)
    envs.reset()
    envs.step([0])[4]["log"][0][0].append(2)
    assert envs.step([0])[4]["log"][0] == [[1]]


@pytest.mark.parametrize("info", [{"a": 1, "_a": 2}, {"_a": 2, "a": 1}])
def test_a_key_that_clashes_is_moved_aside(make, info):
    with pytest.warns(UserWarning, match="clashes"):
        info = stepped_info(make, "inline", {**info, "valid": "yes"})
    got = {key: info[key].item() for key in ("valid", "env_valid", "a", "_a", "env__a")}
    assert got == {"valid": True, "env_valid": "yes", "a": 1, "_a": True, "env__a": 2}


def test_an_envs_own_episode_key_is_never_taken_for_statistics(make):
    with pytest.warns(UserWarning, match="clashes"):
        info = stepped_info(make, "inline", {"episode": 7}, episode_stats=True)
    assert "_episode" not in info
    assert info["env_episode"].tolist() == [7]


def test_what_cannot_be_pickled_is_named(make):
    def factory(locked=False):
        return Scripted(info={"lock": threading.Lock()} if locked else {})

    kwargs = {"locked": manyenv.PerEnv([False, False, True])}
    inline, remote = (
        make(factory, 3, backend=b, env_kwargs=kwargs) for b in ("inline", "processes")
    )
    inline.reset(), remote.reset()
    assert inline.step([0] * 3)[4]["_lock"].tolist() == [False, False, True]
    with pytest.raises(manyenv.EnvError, match=r"env 2: info\['lock'\] cannot leave its worker"):
        remote.step([0] * 3)


NUMBERS = st.one_of(
    st.booleans(),
    st.integers(-(2**70), 2**70),
    st.sampled_from([2**53 + 1, 2**63, -1, np.uint64(2**64 - 1), np.int8(-3), np.float32(0.1)]),
    st.floats(allow_nan=False),
)
ARRAYS = st.lists(st.integers(-(2**62), 2**62) | st.just(0.5), max_size=2).map(np.array)
VALUES = st.recursive(
    NUMBERS | ARRAYS | st.none() | st.text(max_size=2),
    lambda inner: st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


def plain(value):
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def row_of(batch, row):
    return {
        key: row_of(value, row) if isinstance(value, dict) else value[row]
        for key, value in batch.items()
        if not key.startswith("_") and batch[f"_{key}"][row]
    }


@given(st.lists(st.dictionaries(st.sampled_from("ab"), NUMBERS | VALUES), min_size=1, max_size=4))
def test_each_rows_info_can_be_read_back_exactly(infos):
    batch = batch_infos(dict(reversed(list(enumerate(infos)))), len(infos))
    assert [plain(row_of(batch, row)) for row in range(len(infos))] == list(map(plain, infos))


@pytest.mark.parametrize(
    ("first", "second"), [(1, 0.5), (2**60 + 1, 0.5), (-1, 2**63 + 1), (1, "one"), (1, {"a": 2})]
)
def test_batches_of_unlike_types_are_merged_without_loss(first, second):
    under, over = (batch_infos({0: {"x": x}, 1: {"x": x}}, 2) for x in (first, second))
    merged = overlay(under, over, np.array([False, True]))
    listed = restrict({"x": [first, second]}, np.ones(2, np.bool_), NUMPY_OPS)
    for batch in merged, listed:
        values = [info_of_row(batch, row)["x"] for row in range(2)]
        assert [x.item() if isinstance(x, np.generic) else x for x in values] == [first, second]
