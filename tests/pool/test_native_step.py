"""A plain step of a pool with a kernel is one native call. A masked one is the ordinary step."""

import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from support.compare import assert_same
from support.jax_envs import Depot, depot_actions

import manyenv
from manyenv.compiler.routines.builtin import BuiltinRoutine, read_fault
from manyenv.core.device import NUMPY_OPS
from manyenv.core.layout import Layout
from manyenv.envs import Taxi
from manyenv.executors.inline import InlineExecutor
from manyenv.pool.native.checks import check_actions
from manyenv.pool.normalization.moments import ArrayMoments


@pytest.fixture
def ordinary_runs(monkeypatch):
    """The requests that went through the executor."""
    requests, run = [], InlineExecutor.run

    def noting(self, request):
        requests.append(request)
        return run(self, request)

    monkeypatch.setattr(InlineExecutor, "run", noting)
    return requests


def without_clock(step):
    if episode := step[4].get("episode"):
        seconds = episode.pop("t")
        assert ((seconds > 0) == step[4]["_episode"]).all()
    return step


def assert_steps_alike(native, ordinary, batches, ordinary_runs):
    everyone = np.ones(native.num_envs, bool)
    for actions in batches:
        ordinary_runs.clear()
        step = native.step(actions)
        assert not ordinary_runs
        assert_same(without_clock(step), without_clock(ordinary.step(actions, everyone)))
        if native.autoreset_mode.value == "Disabled":
            for envs in native, ordinary:
                envs.reset(mask=step[2] | step[3])


@pytest.mark.parametrize("rows", [1, 700])
@pytest.mark.parametrize("copy", [True, False])
def test_it_gives_what_the_ordinary_step_gives(make, ordinary_runs, mode, rows, copy):
    pools = [make(Depot, rows, autoreset_mode=mode, episode_stats=True, copy=copy) for _ in "ab"]
    normalizers = [manyenv.normalize(envs) for envs in pools]
    for envs in pools:
        envs.reset(seed=0)
    for frozen in False, True, False:
        normalizers[0].frozen = normalizers[1].frozen = frozen
        assert_steps_alike(*pools, [depot_actions(rows)] * 5, ordinary_runs)
    assert_same(*(normalizer.state_dict() for normalizer in normalizers))
    pools[0].restore(pools[1].snapshot())
    assert_steps_alike(*pools, [depot_actions(rows)] * 3, ordinary_runs)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_threads_change_no_bit_of_the_statistics(make, ordinary_runs, mode):
    # Long enough to be shared, in chunks that cut through the blocks of the sums.
    rows, settings = 20_011, {"autoreset_mode": mode, "episode_stats": True}
    pools = [
        make("Acrobot-v1", rows, num_workers=n, max_episode_steps=5, **settings) for n in (3, 1)
    ]
    normalizers = [manyenv.normalize(envs) for envs in pools]
    for envs in pools:
        envs.reset(seed=0)
    assert_steps_alike(*pools, np.random.default_rng(0).integers(0, 3, (12, rows)), ordinary_runs)
    assert_same(*(normalizer.state_dict() for normalizer in normalizers))


def test_unchanged_envs_take_it_too(make, ordinary_runs):
    def lake():
        return gymnasium.make("FrozenLake-v1")

    settings = {"autoreset_mode": "SameStep", "episode_stats": True}
    pools = make(lake, 5, compile=True, **settings), make(lake, 5, backend="inline", **settings)
    for envs in pools:
        envs.reset(seed=0)
    batches = np.random.default_rng(0).integers(0, 4, (30, 5))
    assert_steps_alike(*pools, batches, ordinary_runs)
    for envs in pools:
        envs.set_attr("s", 14)
    assert_steps_alike(*pools, batches, ordinary_runs)


def test_actions_in_any_form(make, ordinary_runs):
    pools = make("CartPole-v1", 4), make("CartPole-v1", 4)
    for envs in pools:
        envs.reset(seed=0)
    plain = np.array([0, 1, 1, 0])
    strided, swapped = np.repeat(plain, 2)[::2], plain.astype(plain.dtype.newbyteorder())
    forms = [strided, swapped, plain.tolist(), np.ma.array(plain), plain[::-1]]
    assert_steps_alike(*pools, forms + [plain.astype(t) for t in "?iqfi"], ordinary_runs)
    with pytest.raises(ValueError, match="env 1: action -1 is out of range"):
        pools[0].step(np.array([0, -1, 0, 0], np.int32))
    assert_steps_alike(*pools, [np.repeat(plain, 2).astype("i")[::2], plain], ordinary_runs)


def test_a_refused_action_changes_nothing(make, ordinary_runs):
    pools = [make(Depot, 3, episode_stats=True, autoreset_mode="SameStep") for _ in "ab"]
    for envs in pools:
        envs.reset(seed=0)
    for leaf, value in ("order", [2, 0]), ("order", [0, -1]), ("price", np.nan):
        actions, errors = depot_actions(3), []
        actions[leaf][2] = value
        for envs, mask in zip(pools, (None, [True] * 3), strict=True):
            with pytest.raises(ValueError, match="env 2: action") as error:
                envs.step(actions, mask)
            errors.append(str(error.value))
        assert errors[0] == errors[1]
        assert_steps_alike(*pools, [depot_actions(3)] * 3, ordinary_runs)


def test_a_reward_that_is_not_finite_is_named_and_ends_the_episodes(make):
    envs = make(Depot, 600)
    normalizer = manyenv.normalize(envs)
    envs.reset(seed=0)
    actions = depot_actions(600)
    actions["price"][300] = -np.inf
    with pytest.raises(ValueError, match="env 300: the reward is not finite"):
        envs.step(actions)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step(depot_actions(600))
    envs.reset(seed=0)
    assert np.isfinite(envs.step(depot_actions(600))[1]).all()
    assert normalizer.state_dict()["return/count"] == pytest.approx(600, abs=0.01)


def test_results_are_the_callers_own(make):
    envs, actions = make("CartPole-v1", 3), np.zeros(3, int)
    envs.reset(seed=0)
    *arrays, info = envs.step(actions)
    arrays += info.values()
    del info
    copies = [array.copy() for array in arrays]
    held = sys.getrefcount(actions)
    envs.step(actions)
    assert_same(arrays, copies)
    assert sys.getrefcount(actions) == held
    assert [sys.getrefcount(a) for a in arrays] == [sys.getrefcount(a) for a in copies]


@given(st.data(), st.sampled_from(["i1", "u1", "i8", "u8", "f8"]), st.booleans())
def test_the_range_check_finds_the_first_row_outside(data, dtype, uniform):
    whole = np.iinfo(dtype if dtype != "f8" else "i4")
    near = st.integers(-3, 3) | st.integers(-(2**61), 2**61)
    starts = data.draw(st.lists(near, min_size=1, max_size=1 if uniform else 3))
    size = data.draw(st.sampled_from([1, 2, 200, 2**62]))
    layout = Layout(spaces.MultiDiscrete([size] * len(starts), start=starts), "action")
    edges = [start + n for start in starts for n in (-1, 0, size - 1, size)]
    values = st.sampled_from(
        [n for n in edges if whole.min <= n <= whole.max] + [whole.min, whole.max]
    )
    row = st.lists(values, min_size=len(starts), max_size=len(starts))
    rows = data.draw(st.lists(row, min_size=1, max_size=3))
    routine = BuiltinRoutine(len(rows))
    batch = routine.array((len(rows), len(starts)), dtype)
    check_actions(routine, layout, layout.leaves[0], batch, None)
    answer = routine.function()(np.array(rows, dtype))
    inside = [all(0 <= n - s < size for n, s in zip(row, starts, strict=True)) for row in rows]
    assert answer == () if all(inside) else read_fault(answer).row == inside.index(False)


@given(
    st.sampled_from([1, 5, 255, 256, 600]),
    st.sampled_from([1, 2, 3, 4, 17, 64, 65, 600]),
    st.sampled_from([0.0, 0.7, 1.0]),
)
def test_the_loops_of_normalisation_agree_with_numpy(rows, width, share):
    random = np.random.default_rng(rows + width)
    values = (random.normal(size=(rows, width)) * 3 + np.arange(width)).astype(np.float32)
    mask = random.random(rows) < share
    moments, out = ArrayMoments("it", width, NUMPY_OPS, 1e-8, 1.5), np.zeros_like(values)
    moments.absorb(np.where(mask[:, None], values, np.float32("nan")), mask)
    moments.standardize(values, mask, out)
    taken = values[mask].astype(float)
    mean = taken.sum(0) / (len(taken) + 1e-4)
    variance = ((taken**2).sum(0) + 1e-4) / (len(taken) + 1e-4) - mean**2
    np.testing.assert_allclose(moments.mean, mean, rtol=1e-12)
    np.testing.assert_allclose(moments.variance, variance, rtol=1e-8)
    expected = np.clip((values - moments.mean) / np.sqrt(moments.variance + 1e-8), -1.5, 1.5)
    np.testing.assert_allclose(out, expected * mask[:, None], rtol=1e-6)


def test_normalisation_needs_no_numba_and_no_place_to_write(run_script, monkeypatch):
    # Nothing can be made under a file, even by root.
    for name in "MANYENV_CACHE_DIR", "HOME":
        monkeypatch.setenv(name, __file__)
    output = run_script("""
        import sys, gymnasium, manyenv
        envs = manyenv.make(lambda: gymnasium.make("CartPole-v1"), 2, backend="inline")
        manyenv.normalize(envs, rewards=False)
        print(abs(envs.reset(seed=0)[0]).max() > 0.5, "numba" in sys.modules)
    """)
    assert output == "True False"


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_compiled_envs_info_is_that_of_the_ordinary_step(make, mode):
    pools = [make(Taxi, 70, autoreset_mode=mode, max_episode_steps=3) for _ in range(2)]
    steps = []
    for envs, mask in zip(pools, (None, np.ones(70, bool)), strict=True):
        envs.reset(seed=0)
        steps.append([envs.step(np.arange(i, i + 70) % 6, mask)[4] for i in range(5)])
    for native, ordinary in zip(*steps, strict=True):
        assert list(native) == list(ordinary)
        np.testing.assert_equal(native, ordinary)
        arrays = [value for value in native.values() if isinstance(value, np.ndarray)]
        assert len(set(map(id, arrays))) == len(arrays)
