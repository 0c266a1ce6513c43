"""`episode_seeds`, options for each row, and `set_reset_options`."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from support.agents import Knockout, Visitors
from support.compare import assert_same
from support.envs import Counter
from support.faults import Fragile
from support.levels import WAYS, CompiledLevels, Levels, draw_of, pool_of
from support.snapshots import assert_resumes, future, under_way

import manyenv
from manyenv import PerEnv
from manyenv.core.errors import Unsupported
from manyenv.pool.pool import engine_of
from manyenv.sources.native.python_rows import PythonRows

SEEDS = [11, 3, 500, 42, 7, 2**40, 19]
ONES = np.ones(5, np.int64)
RESTING = [way for way in WAYS if way not in ("batched", "vector env")]


def levels(*values):
    return PerEnv(None if value is None else {"level": value} for value in values)


class Ledger:
    """Checks each row's results against the seeds and the levels that it should have had."""

    def __init__(self, seeds, kept):
        self.seeds, self.kept = seeds, kept
        self.episodes, self.level = np.zeros(5, int), np.zeros(5, int)

    def seed(self, row):
        return self.seeds[((self.episodes[row] - 1) * 5 + row) % len(self.seeds)]

    def begin(self, row, automatic=True):
        self.episodes[row] += 1
        self.level[row] = self.kept[row] * automatic

    def check(self, row, shown, seed):
        assert seed == self.seed(row)
        assert tuple(shown[:2]) == (draw_of(seed), self.level[row])

    def follow(self, results, rows=range(5), resting=()):
        shown, rewards, terminated, _, info = results
        for place, row in enumerate(rows):
            if info["valid"][place]:
                assert rewards[place] == draw_of(self.seed(row)) + 1
            elif row not in resting:
                assert (rewards[place], shown[place][2]) == (0, 0)
                self.begin(row, automatic=self.episodes[row] > 0)
            if "final_obs" in info and terminated[place]:
                last, final = info["final_obs"][place], info["final_info"]
                self.check(row, last, final["episode_seed"][place])
                assert final["count"][place] == last[2] > 0
                assert shown[place][2] == 0
                self.begin(row)
            if row not in resting and info.get("_count", [False] * 5)[place]:
                assert info["count"][place] == shown[place][2]
            self.check(row, shown[place], info["episode_seed"][place])


@pytest.mark.parametrize("way", WAYS)
def test_every_episode_has_its_seed_and_its_options(make, way, mode):
    envs = pool_of(make, way, episode_seeds=SEEDS, autoreset_mode=mode)
    ledger, generator = Ledger(SEEDS, [0] * 5), np.random.default_rng(0)
    shown, info = envs.reset()
    for row in range(5):
        ledger.begin(row)
        ledger.check(row, shown[row], info["episode_seed"][row])
    for t in range(40):
        if t % 10 == 5:
            ledger.kept = [[4] * 5, [1, 2, 0, 2, 3], [0] * 5, [0, 0, 9, 0, 0]][t // 10]
            envs.set_reset_options(levels(*(level or None for level in ledger.kept)))
        mask = generator.random(5) < 0.7 if way in RESTING and t % 3 == 0 else None
        results = envs.step(ONES, mask)
        ledger.follow(results, resting=() if mask is None else np.flatnonzero(~mask))
        if mode == "Disabled" and results[2].any():
            shown, info = envs.reset(mask=results[2])
            for row in np.flatnonzero(results[2]):
                ledger.begin(row, automatic=False)
                ledger.check(row, shown[row], info["episode_seed"][row])
    assert ledger.episodes.min() > 5


@pytest.mark.parametrize("way", RESTING)
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_first_ready_rows(make, way, mode):
    envs = pool_of(make, way, episode_seeds=SEEDS, autoreset_mode=mode, batch_size=2)
    ledger = Ledger(SEEDS, [1, 2, 0, 2, 3])
    envs.set_reset_options(levels(1, 2, None, 2, 3))
    envs.async_reset()
    for _ in range(80):
        results = envs.recv()
        ledger.follow(results, results[4]["env_id"])
        envs.send(ONES[:2], results[4]["env_id"])
    assert ledger.episodes.sum() > 25


def test_a_row_in_flight_keeps_the_options_that_it_was_sent_with(make):
    envs = make(Levels, 2, backend="inline", autoreset_mode="SameStep", max_episode_steps=1)
    envs.reset(seed=0)
    envs.set_reset_options({"level": 1})
    envs.send([0, 0])
    envs.set_reset_options(levels(2, None))
    assert envs.recv()[0][:, 1].tolist() == [1, 1]
    assert envs.step([0, 0])[0][:, 1].tolist() == [2, 0]


@pytest.mark.parametrize("way", WAYS)
def test_reset_gives_each_row_its_options(make, way):
    envs = pool_of(make, way)
    shown, _ = envs.reset(seed=7, options=levels(1, None, 3, 1, 5))
    assert shown.tolist() == [[draw_of(7 + i), n, 0] for i, n in enumerate([1, 0, 3, 1, 5])]
    mask = np.array([True, False, False, True, True])
    shown, _ = envs.reset(options={"level": PerEnv([6, 7, 8, 9, 6]), "reset_mask": mask})
    assert shown[:, 1].tolist() == [6, 0, 3, 9, 6]
    envs.async_reset(options=levels(2, 2, 4, None, 1))
    shown, *_, info = envs.recv()
    assert shown[info["env_id"].argsort(), 1].tolist() == [2, 2, 4, 0, 1]


def test_kept_options_are_copied_set_by_row_and_cleared(make):
    envs = make(Levels, 3, backend="inline", autoreset_mode="SameStep", max_episode_steps=1)
    options = {"level": 4}
    envs.set_reset_options(options)
    options["level"] = 5
    assert envs.reset(seed=0)[0][:, 1].tolist() == [0, 0, 0]
    assert envs.step([0] * 3)[0][:, 1].tolist() == [4, 4, 4]
    for level in range(20):
        envs.set_reset_options(levels(level, None), env_ids=[2, 0])
        assert envs.step([0] * 3)[0][:, 1].tolist() == [0, 4, level]
    envs.set_reset_options(None)
    assert envs.step([0] * 3)[0][:, 1].tolist() == [0, 0, 0]
    assert engine_of(envs, "test").is_plain


@pytest.mark.parametrize("name", ["CartPole-v1", "Hopper-v5"])
def test_any_episode_replays_alone_in_gymnasium(make, name, mode):
    envs = make(name, 3, episode_seeds=True, autoreset_mode=mode, max_episode_steps=4)
    env, action = gymnasium.make(name), envs.single_action_space.sample()
    shown, info = envs.reset(seed=5)
    assert info["episode_seed"].tolist() == [5, 6, 7]
    seen = set()
    for _ in range(16):
        if (seed := int(info["episode_seed"][1])) not in seen:
            seen.add(seed)
            expected = env.reset(seed=seed)[0]
        else:
            expected = env.step(action)[0]
        np.testing.assert_allclose(shown[1], expected, atol=1e-6)
        shown, _, _, truncated, info = envs.step(np.stack([action] * 3))
        if mode == "Disabled" and truncated.any():
            shown, info = envs.reset(mask=truncated)
    assert len(seen) >= 4


def test_derived_seeds_are_distinct_small_and_follow_from_the_rows_seed(make):
    def seeds_of(count, seed):
        settings = {"episode_seeds": True, "autoreset_mode": "SameStep", "max_episode_steps": 1}
        envs = make(CompiledLevels, count, **settings)
        first = envs.reset(seed=seed)[1]["episode_seed"]
        steps = [envs.step(np.zeros(count, int))[4]["episode_seed"] for _ in range(300)]
        assert envs.np_random_seed[0] == steps[-1][0]
        return np.stack([first, *steps])

    many = seeds_of(1000, 0)
    assert (many.dtype, len(np.unique(many))) == (np.int64, many.size)
    assert 0 <= many.min() <= many.max() < 2**31
    assert_same(seeds_of(2, 17), many[:, 17:19])
    assert seeds_of(2, None)[0, 0] != seeds_of(2, None)[0, 0]
    huge = seeds_of(1, 2**100)[:, 0]
    assert (huge - 2**100).tolist() == many[:, 0].tolist()


def test_a_given_seed_wins_for_one_episode(make):
    envs = make(Levels, 2, backend="inline", episode_seeds=range(100, 200))
    info = envs.reset(mask=np.array([False, True]))[1]
    assert (info["episode_seed"][1], info["_episode_seed"].tolist()) == (101, [False, True])
    shown, info = envs.reset(seed=[None, 9])
    assert (info["episode_seed"].tolist(), shown[1, 0]) == ([100, 9], draw_of(9))
    assert envs.reset()[1]["episode_seed"].tolist() == [102, 105]


@pytest.mark.parametrize("fault", ["raise", "kill"])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_seeds_go_on_after_a_restart(make, fault, mode):
    settings = {"num_workers": 1, "on_error": "restart", "autoreset_mode": mode}
    envs = make(Fragile, 2, episode_seeds=range(50), max_episode_steps=3, **settings)
    seen = [envs.reset()[1]]
    for t in range(16):
        if t in (1, 7):
            envs.call("arm", "step" if t == 1 else "reset", fault, env_ids=[0])
        seen.append(envs.step([0, 0])[4])
    assert any(info.get("restarted", [0])[0] for info in seen)
    for row in range(2):
        seeds = list(dict.fromkeys(info["episode_seed"][row] for info in seen))
        assert seeds == list(range(row, 50, 2))[: len(seeds)]
        assert len(seeds) >= 5
    assert sum("draw" in info for info in seen) > 12
    for info in seen:
        for row in np.flatnonzero(info.get("_draw", [])):
            assert info["draw"][row] == draw_of(info["episode_seed"][row])


@pytest.mark.parametrize("way", ["Python", "CompiledEnv", "restarts"])
@pytest.mark.parametrize("seeds", [None, True, SEEDS])
def test_snapshots_hold_seeds_and_options(make, way, seeds, tmp_path):
    envs, other = (pool_of(make, way, episode_seeds=seeds) for _ in range(2))
    bare = under_way(envs).snapshot()
    envs.set_reset_options(levels(1, 2, None, 2, 3))
    snapshot = assert_resumes(envs, other)
    snapshot.save(tmp_path / "snapshot")
    other.restore(manyenv.Snapshot.load(tmp_path / "snapshot")[[4]])
    shown = future(other, alike=True)[-1][0]
    assert (shown == shown[0]).all()
    assert shown[0, 1] == 3
    other.restore(bare)
    assert not future(other)[-1][0][:, 1].any()


def test_a_snapshot_needs_the_same_episode_seeds(make):
    snapshot = under_way(make(CompiledLevels, 2, episode_seeds=[1, 2])).snapshot()
    for seeds in (None, True, [1, 3]):
        with pytest.raises(ValueError, match="episode_seeds="):
            make(CompiledLevels, 2, episode_seeds=seeds).restore(snapshot)


@pytest.mark.parametrize("factory", [Visitors, Knockout])
def test_agents_get_what_a_same_step_reset_gives(factory):
    def play(envs):
        results = [envs.reset(seed=1)]
        for _ in range(25):
            masks = results[-1][-1].get("action_mask", {})
            legal = {a: masks[a].argmax(1) if a in masks else [0] * 3 for a in envs.possible_agents}
            results.append(envs.step(legal))
        return results

    settings = {"backend": "inline", "autoreset_mode": "SameStep", "state": True}
    with manyenv.make_multi(factory, 3, **settings) as envs:
        expected = play(envs)
        envs.set_reset_options({"ignored": 1})
        assert_same(play(envs), expected)


def test_agents_have_episode_seeds():
    settings = {"backend": "inline", "autoreset_mode": "SameStep", "env_kwargs": {"length": 1}}
    with manyenv.make_multi(Visitors, 2, episode_seeds=range(9), **settings).flatten() as envs:
        assert envs.reset()[1]["episode_seed"].tolist() == [0, 0, 0, 1, 1, 1]
        shown, *_, info = envs.step(np.zeros(6, int))
        assert info["episode_seed"].tolist() == [2, 2, 2, 3, 3, 3]
        assert info["final_info"]["episode_seed"].tolist() == [0, 0, 0, 1, 1, 1]
        generator = np.random.default_rng(3)
        assert shown[3, 2] == np.float32(generator.random())


def test_tensors(make, mode):
    from support.batches import RestingClimbs
    from support.tensors import TorchClimbs

    pools = [
        make(c, 3, episode_seeds=SEEDS, autoreset_mode=mode) for c in (RestingClimbs, TorchClimbs)
    ]
    for envs in pools:
        envs.reset()
    for _ in range(12):
        expected, got = (envs.step(np.array([0, 1, 1])) for envs in pools)
        assert [part.tolist() for part in got[:4]] == [part.tolist() for part in expected[:4]]
        assert got[4]["episode_seed"].tolist() == expected[4]["episode_seed"].tolist()
        for envs in pools if mode == "Disabled" else ():
            envs.reset(mask=expected[2])


@pytest.mark.parametrize("video_first", [True, False])
def test_with_video(make, tmp_path, video_first):
    settings = {"autoreset_mode": "SameStep", "render_mode": "rgb_array"}
    envs = pool_of(make, "Python", episode_seeds=None if video_first else SEEDS, **settings)
    manyenv.record_video(envs, tmp_path, env_ids=[1])
    envs.set_reset_options({"level": 2})
    ledger = Ledger(SEEDS, [2] * 5)
    envs.reset()
    ledger.episodes += 1
    for _ in range(8):
        results = envs.step(ONES)
        if not video_first:
            ledger.follow(results)
    assert results[0][:, 1].tolist() == [2] * 5
    assert list(tmp_path.iterdir())


def test_bad_arguments_change_nothing(make):
    envs = under_way(make(Levels, 2, backend="inline"))
    for options, error, words in (
        (PerEnv([{}]), ValueError, "1 values for 2 envs"),
        (PerEnv([{}, 3]), TypeError, "options of env 1"),
        ([{}, {}], TypeError, "PerEnv of dicts"),
        (PerEnv([{}, {"reset_mask": 1}]), ValueError, "reset_mask"),
    ):
        for call in (envs.set_reset_options, lambda options: envs.reset(options=options)):
            with pytest.raises(error, match=words):
                call(options)
    envs.step([0, 0])
    for seeds, error in (
        (5, TypeError),
        ([], ValueError),
        ([1, None], TypeError),
        ([-1], ValueError),
    ):
        with pytest.raises(error, match="seed"):
            make(Counter, 2, backend="inline", episode_seeds=seeds)


def test_sources_that_cannot_refuse_by_name(make):
    def theirs():
        return gymnasium.make_vec("CartPole-v1", 2, vectorization_mode="vector_entry_point")

    with pytest.raises(Unsupported, match="episode_seeds= needs the capability 'seed'"):
        make(theirs(), episode_seeds=True)
    with pytest.raises(Unsupported, match=r"set_reset_options\(\) needs .* 'masked_reset'"):
        make(theirs()).set_reset_options({"low": 0.0})
    with pytest.raises(Unsupported, match="options for each env"):
        make(theirs()).reset(options={"low": PerEnv([0.0, 0.01])})
    api = manyenv.External(Levels.observation_space, Levels.action_space)
    with pytest.raises(Unsupported, match="a simulator starts its own episodes"):
        make(api, timeout=1).set_reset_options({"level": 1})
    assert make(SyncVectorEnv([Levels]), episode_seeds=[4]).reset()[0][0, 0] == draw_of(4)


class Choosy(Levels):
    def reset(self, *, seed=None, options=None):
        shown, info = super().reset(seed=seed)
        if options is not None:
            self.level = options.pop("level") + (100 if options.get("mode") == "hard" else 0)
            if self.level == 13:
                raise ValueError("an unlucky level")
            shown[1], info["level"] = self.level, self.level
        return shown, info


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_frequent_resets_with_options_are_compiled(make, mode, monkeypatch):
    settings = {"autoreset_mode": mode, "episode_seeds": True, "backend": "inline"}
    pools = [make(Choosy, 300, compile=compile, **settings) for compile in (False, True)]
    kinds = [None, {"level": 2.5, "mode": "hard"}, *({"level": level} for level in range(8))]
    for envs in pools:
        envs.set_reset_options(PerEnv(kinds * 30))
        envs.reset(seed=0)
    actions = np.ones(300, int)
    for _ in range(45):
        assert_same(*(envs.step(actions) for envs in pools))

    in_python, run = [], PythonRows.run
    monkeypatch.setattr(PythonRows, "run", lambda *given: in_python.append(given[1]) or run(*given))
    for envs in pools:
        envs.set_reset_options({"level": 77}, env_ids=[5])
        envs.set_reset_options({"level": np.float64(1)}, env_ids=[6])
    for _ in range(6):
        assert_same(*(envs.step(actions) for envs in pools))
    rows = {row for request in in_python for row in request.rows.tolist()}
    assert rows == {6, *range(1, 300, 10)}  # Their forms are too rare to have been compiled.
    pools[1].set_reset_options({"level": 13}, env_ids=[9])
    with pytest.raises(manyenv.EnvError, match=r"env 9 failed in reset\(\).*unlucky"):
        future(pools[1])


def test_gymnasiums_own_options_compile_exactly(make):
    def factory():
        return gymnasium.make("CartPole-v1", max_episode_steps=2)

    settings = {"backend": "inline", "autoreset_mode": "SameStep"}
    pools = [make(factory, 250, compile=compile, **settings) for compile in (False, True)]
    for envs in pools:
        envs.set_reset_options({"low": -0.1, "high": PerEnv(np.linspace(0, 0.2, 250).tolist())})
        envs.reset(seed=0)
    assert_same(*(future(envs, 22) for envs in pools))
    assert "resets with options ['low', 'high'] as machine code" in pools[1].explain()
    assert_resumes(pools[1], steps=3)
