"""The pool's part of a snapshot, over each kind of source."""

import os
import signal
import time

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.batches import Climbs
from support.compare import assert_same
from support.envs import NESTED, Counter, Echo, lengths
from support.snapshots import (
    CompiledDrift,
    Drift,
    Drifts,
    OwnDrift,
    assert_resumes,
    future,
    under_way,
)

import manyenv
from manyenv.pool.pool import engine_of
from manyenv.pool.stages.stage import Stage

SOURCES = [Drift, OwnDrift, CompiledDrift, Drifts]
every_source = pytest.mark.parametrize("env", SOURCES, ids=lambda env: env.__name__)
TWO = {"backend": "threads", "num_workers": 2}


@every_source
def test_a_run_resumes_in_each_mode_on_other_workers(make, env, mode, tmp_path):
    settings = {"autoreset_mode": mode, "episode_stats": True, "max_episode_steps": 5}
    envs = under_way(make(env, 5, backend="inline", **settings))
    shown = envs.reset(mask=np.zeros(5, bool))[0]
    envs.snapshot().save(tmp_path / "run")
    expected = future(envs)
    assert any("episode" in result[-1] for result in expected)
    # With `batch_size`, compiled envs too are split into shards.
    other = make(env, 5, backend="threads", num_workers=3, batch_size=2, **settings)
    assert_same(other.restore(manyenv.Snapshot.load(tmp_path / "run")), shown)
    assert_same(future(other), expected)


@every_source
def test_a_run_moves_to_processes_and_back(make, env):
    inline = under_way(make(env, 5, backend="inline", max_episode_steps=5))
    workers = make(env, 5, backend="processes", num_workers=2, max_episode_steps=5)
    assert_resumes(inline, workers)
    assert_resumes(workers, inline)


@every_source
def test_one_row_is_copied_onto_others(make, env):
    envs = under_way(make(env, 5, episode_stats=True, max_episode_steps=9, batch_size=2, **TWO))
    whole = envs.snapshot()
    expected = np.array([result[:4] for result in future(envs, alike=True)])
    for one in (whole[3], whole[-2], whole[3:4], whole[np.arange(5) == 3]):
        envs.restore(whole)
        envs.restore(one, [4, 0])
        got = np.array([result[:4] for result in future(envs, alike=True)])
        assert_same(got, expected[..., [3, 1, 2, 3, 3]])


@every_source
def test_rows_keep_the_order_of_their_ids(make, env):
    envs = make(env, 4, batch_size=2, **TWO)
    shown, _ = envs.reset(seed=0)
    assert_same(envs.restore(envs.snapshot([3, 0, 2]), [1, 2, 0]), shown[[2, 3, 0, 3]])


def test_a_pending_reset_and_the_statistics_are_kept(make):
    settings = {"backend": "inline", "env_kwargs": lengths(2, 3), "episode_stats": True}
    envs = make(Counter, 2, **settings)
    envs.reset()
    envs.step([1, 1]), envs.step([1, 1])
    time.sleep(0.05)
    other = make(Counter, 2, **settings)
    assert other.restore(envs.snapshot()).tolist() == [[1, 2], [1, 2]]
    obs, rewards, terminated, _, info = other.step([0, 0])
    assert obs.tolist() == [[2, 0], [1, 3]]
    assert (rewards.tolist(), terminated.tolist()) == ([0, 30], [False, True])
    assert info["valid"].tolist() == [False, True]
    assert (info["episode"]["r"][1], info["episode"]["l"][1]) == (62, 3)
    assert 0.05 <= info["episode"]["t"][1] < 60


def test_another_mode_is_exact_or_refused(make):
    def pool(mode):
        return make(Counter, 2, backend="inline", env_kwargs=lengths(2, 3), autoreset_mode=mode)

    envs, same_step, disabled = map(pool, ["NextStep", "SameStep", "Disabled"])
    envs.reset(), envs.step([0, 0])
    same_step.restore(envs.snapshot())
    assert same_step.step([0, 0])[0].tolist() == [[2, 0], [1, 2]]
    envs.step([0, 0])
    with pytest.raises(ValueError, match=r"wait for a reset.*SameStep"):
        same_step.restore(envs.snapshot())
    disabled.restore(envs.snapshot())
    with pytest.raises(RuntimeError, match="env 0 has finished"):
        disabled.step([0, 0])


def test_rows_without_an_episode_stay_so(make):
    new, envs = make(Drift, 2, backend="inline"), under_way(make(Drift, 2, backend="inline"))
    unstarted = new.snapshot([0])
    new.restore(envs.snapshot([0]), [0])
    with pytest.raises(RuntimeError, match="env 1 has not been reset"):
        new.step([0, 0])
    envs.restore(unstarted, [1])
    with pytest.raises(RuntimeError, match="env 1 was restored without an episode"):
        envs.step([0, 0])


def test_collect_goes_on_from_a_restored_pool(make):
    envs, new = under_way(make(Drift, 3, backend="inline")), make(Drift, 3, backend="inline")
    new.restore(envs.snapshot())
    first, second = (manyenv.collect(e, lambda obs: obs > 0, 9) for e in (envs, new))
    assert_same(vars(second), vars(first))


def test_observations_of_any_space_are_kept(make, tmp_path):
    graph = spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3))
    space = spaces.Dict(nested=NESTED, text=spaces.Text(5), graph=graph)
    envs = make(lambda: Echo(space), 3, backend="inline")
    shown, _ = envs.reset(seed=0)
    envs.snapshot().save(tmp_path / "run")
    other = make(lambda: Echo(space), 3, backend="processes", num_workers=2)
    other.reset(seed=9)
    assert_same(other.restore(manyenv.Snapshot.load(tmp_path / "run")), shown)
    resting = other.step(other.action_space.sample(), mask=np.zeros(3, bool))
    assert_same(resting[0], shown)


def test_a_snapshot_is_not_changed_by_what_follows(make):
    envs = make(Counter, 2, backend="inline", copy=False)
    envs.reset()
    snapshot = envs.snapshot()
    for _ in range(2):
        assert envs.step([0, 0])[0].tolist() == [[1, 1], [1, 1]]
        assert envs.restore(snapshot).tolist() == [[1, 0], [1, 0]]


def test_rows_in_flight_are_refused(make):
    envs = under_way(make(Drift, 2, batch_size=1, **TWO))
    snapshot = envs.snapshot()
    envs.send([0], [1])
    for call in (envs.snapshot, lambda: envs.restore(snapshot)):
        with pytest.raises(RuntimeError, match="1 rows are in flight"):
            call()
    assert envs.recv()[4]["env_id"].tolist() == [1]


def test_a_restore_that_fails_on_the_last_row_changes_nothing(make, backend):
    def pool(*refusals):
        factories = [lambda refuses=refuses: OwnDrift(refuses=refuses) for refuses in refusals]
        settings = {"num_workers": 2, "episode_stats": True, "max_episode_steps": 5}
        return make(factories, backend=backend if any(refusals) else "inline", **settings)

    envs, twin = under_way(pool(0, 0, 0, 1)), under_way(pool(0, 0, 0, 0))
    with pytest.raises(ValueError, match=r"env 3 refused.*the simulator is busy"):
        envs.restore(under_way(pool(0, 0, 0, 0), 2).snapshot())
    assert_same(future(envs), future(twin))


def test_a_restore_mends_a_pool_that_lost_a_step(make):
    envs = under_way(make(Drift, 2, **TWO))
    snapshot, expected = envs.snapshot(), future(envs)
    envs.restore(snapshot)
    envs.set_attr("pace", None)
    with pytest.raises(manyenv.EnvError):
        future(envs)
    envs.restore(snapshot)
    assert_same(future(envs), expected)


class Known(Drift):
    pid = property(lambda self: os.getpid())


def test_a_restore_mends_the_rows_of_a_killed_worker(make):
    plain = under_way(make(Known, 4, backend="inline"))
    envs = make(Known, 4, backend="processes", num_workers=2, on_error="restart")
    snapshot, expected = plain.snapshot(), [result[:4] for result in future(plain)]
    envs.restore(snapshot)
    plain.restore(envs.snapshot())
    os.kill(envs.get_attr("pid")[3], signal.SIGKILL)
    with pytest.raises(RuntimeError, match="lost"):
        envs.snapshot()
    envs.restore(snapshot)
    for pool in (envs, plain):
        assert_same([result[:4] for result in future(pool)], expected)


@pytest.mark.parametrize(
    ("saved", "settings", "message"),
    [
        (CompiledDrift, {}, r"of CompiledDrift \(compiled\), and the pool runs Drift \(Python\)"),
        (Counter, {}, "another observation space"),
        (OwnDrift, {}, r"of OwnDrift with get_state\(\), and env \d is Drift"),
        (Drift, {"max_episode_steps": 3}, r"of TimeLimit\(Drift\), and env \d is Drift"),
        (Drift, {"episode_stats": True}, "the snapshot has statistics.*episode_stats="),
        (Drift, {"num_envs": 2}, "has 2 rows, for 3"),
    ],
)
def test_a_mismatch_is_named_and_changes_nothing(make, saved, settings, message):
    snapshot = under_way(make(saved, **{"num_envs": 3, "backend": "inline", **settings})).snapshot()
    envs, twin = (under_way(make(Drift, 3, **TWO), 2) for _ in range(2))
    with pytest.raises(ValueError, match=message):
        envs.restore(snapshot)
    assert_same(future(envs), future(twin))


def test_bad_arguments(make):
    envs = under_way(make(Drift, 3, backend="inline"))
    snapshot = envs.snapshot()
    assert (len(snapshot), repr(snapshot[:2])) == (3, "Snapshot(Drift, Python, rows=2)")
    for kind, message, call in [
        (TypeError, "takes a Snapshot", lambda: envs.restore("run.snapshot")),
        (ValueError, "at least one row", lambda: envs.snapshot([])),
        (ValueError, "more than once", lambda: envs.restore(snapshot[0], [1, 1])),
        (IndexError, "no row 3", lambda: snapshot[3]),
        (TypeError, "3 booleans", lambda: snapshot[[True, False]]),
        (TypeError, "select rows", lambda: snapshot[0.5]),
        (ValueError, "selects none", lambda: snapshot[3:]),
    ]:
        with pytest.raises(kind, match=message):
            call()
    envs.close()
    with pytest.raises(RuntimeError, match="closed"):
        envs.restore(snapshot)


class Tally(Stage):
    """A pool-wide part."""

    per_row = False

    def __init__(self, total):
        self.total = np.array(total)

    def stateful(self):
        return {"tally": self}

    def save_state(self, rows):
        return {"total": self.total.copy()}

    def prepare_load(self, rows, state, envs):
        return lambda: setattr(self, "total", state["total"].copy())


def test_a_pool_wide_part_comes_back_only_with_the_whole_pool(make, tmp_path):
    envs, tally = under_way(make(Drift, 2, backend="inline")), Tally(1.0)
    without = envs.snapshot()
    engine_of(envs, "a test").add_stage("a test", lambda buffers: tally)
    envs.snapshot().save(tmp_path / "run")
    whole, tally.total = manyenv.Snapshot.load(tmp_path / "run"), np.array(2.0)
    envs.restore(whole[0]), envs.restore(whole[[1, 1]]), envs.restore(envs.snapshot([0]), [1])
    assert tally.total == 2
    envs.restore(whole)
    assert_same(tally.total, np.array(1.0))
    with pytest.raises(ValueError, match="the pool has tally, and the snapshot has not"):
        envs.restore(without)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Climbs, r"Climbs does not define get_state\(\)"),
        (lambda: gymnasium.vector.SyncVectorEnv([Drift]), "SyncVectorEnv.*lacks"),
    ],
)
def test_a_source_that_cannot_be_saved_says_so(make, build, message):
    envs = make(build())
    assert "snapshot" not in envs.capabilities
    with pytest.raises(ValueError, match=message):
        envs.snapshot()
    with pytest.raises(ValueError, match=message):
        make(build(), require=["snapshot"])
