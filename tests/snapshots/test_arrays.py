"""Compiled and batched envs, whose state is arrays."""

import numpy as np
import pytest
from support.compare import assert_same
from support.snapshots import CompiledDrift, Drifts, assert_resumes, future, under_way

import manyenv


def test_parameters_limits_and_seeds_come_with_the_rows(make):
    envs = under_way(make(CompiledDrift, 4, env_kwargs={"pace": 3.0}, max_episode_steps=4))
    envs.set_attr("pace", 7.0, [1])
    envs.set_attr("gusts", np.array([9.0, 8.0]), [2])
    envs.set_attr("max_episode_steps", 2, [3])
    other = make(CompiledDrift, 4, backend="threads", num_workers=2, batch_size=1)
    snapshot = assert_resumes(envs, other)
    assert other.get_attr("pace") == (3, 7, 3, 3)
    assert other.np_random_seed == (3, 4, 5, 6)
    other.restore(snapshot[2], [0])
    assert [gusts[0] for gusts in other.get_attr("gusts")] == [9, 0, 9, 0]
    other.restore(snapshot[1])
    assert other.get_attr("pace") == (7, 7, 7, 7)


def test_resting_rows_show_nothing_of_the_pool_before(make):
    envs, other = under_way(make(CompiledDrift, 2)), under_way(make(CompiledDrift, 2), 1)
    other.restore(envs.snapshot())
    mask = np.array([True, False])
    assert_same(other.step([1, 1], mask), envs.step([1, 1], mask))


def test_a_table_that_rows_share_is_stored_once(make, tmp_path):
    envs = make(CompiledDrift, 1000, env_kwargs={"gusts": np.arange(10_000.0)})
    assert_resumes(under_way(envs, 1), steps=1).save(tmp_path / "run")
    assert (tmp_path / "run").stat().st_size < 10_000 * 8 + 1000 * 200


def test_other_constants_or_fields_are_named(make):
    snapshot = under_way(make(CompiledDrift, 2)).snapshot()
    with pytest.raises(ValueError, match="style is 'calm' in the snapshot, and 'wild' in"):
        make(CompiledDrift, 2, env_kwargs={"style": "wild"}).restore(snapshot)
    longer = under_way(make(CompiledDrift, 2, env_kwargs={"gusts": np.zeros(10_000)}))
    with pytest.raises(ValueError, match=r"'self.gusts' is float64 of shape \(2,\) in the snap"):
        longer.restore(snapshot)


class Gusty(Drifts):
    def step(self, actions, mask):
        self.x += self.np_random.random(len(mask)) * mask
        return super().step(actions, mask)


class OwnGenerator(Drifts):
    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.rng = np.random.default_rng()

    def step(self, actions, mask):
        self.x += self.rng.random(len(mask)) * mask
        return super().step(actions, mask)


@pytest.mark.parametrize(("env", "name"), [(Gusty, "np_random"), (OwnGenerator, "rng")])
def test_a_generator_of_the_whole_batch_is_exact_or_refused(make, env, name):
    def pool(workers):
        return make(env, 4, backend="threads", num_workers=workers)

    envs = pool(2)
    envs.reset(seed=0)  # It has not drawn yet, but it will.
    snapshot = assert_resumes(envs, pool(2))
    for target, part in [(pool(1), snapshot), (envs, snapshot[0]), (envs, snapshot[[0, 1, 3, 2]])]:
        with pytest.raises(ValueError, match=f"draws from self.{name}, one generator"):
            target.restore(part)


def test_a_batch_that_draws_globally_lacks_the_capability(make):
    class Careless(Drifts):
        def reset(self, mask, seeds):
            return np.random.rand(len(mask))

    with pytest.raises(ValueError, match=r"reset\(\) draws from np.random.rand"):
        make(Careless, 2, require=["snapshot"])


def test_a_batch_built_otherwise_is_refused(make):
    snapshot = under_way(make(Drifts, 2, env_kwargs={"pace": 2})).snapshot()
    with pytest.raises(ValueError, match="pace is 2 in the snapshot, and 3 in env 1"):
        make(Drifts, 2, env_kwargs={"pace": manyenv.PerEnv([2.0, 3.0])}).restore(snapshot)
    with pytest.raises(ValueError, match="max_episode_steps is None in the snapshot, and 5"):
        make(Drifts, 2, env_kwargs={"pace": 2}, max_episode_steps=5).restore(snapshot)


def test_state_that_is_not_by_row_is_named(make):
    class Lumped(Drifts):
        def get_state(self):
            return {"x": self.x, "clock": 3}

    with pytest.raises(ValueError, match=r"each of its 2 rows; state\['clock'\] has 3"):
        make(Lumped, 2).snapshot()


def test_a_batch_that_fails_half_way_is_put_back(make):
    class Picky(Drifts):
        def set_state(self, state):
            self.x = state["x"]
            assert self.x.max() > 1, "too early"
            super().set_state(state)

    early = under_way(make(Picky, 8), 0).snapshot()
    envs, twin = under_way(make(Picky, 8)), under_way(make(Picky, 8))
    with pytest.raises(ValueError, match=r"Picky refused.*too early"):
        envs.restore(early)
    assert_same(future(envs), future(twin))
