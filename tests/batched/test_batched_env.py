import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.batches import Climb, Climbs, Lottery, RestingClimbs
from support.compare import assert_same, play

import manyenv


@pytest.mark.parametrize("cls", [Climbs, RestingClimbs])
@pytest.mark.parametrize("limit", [None, 3])
def test_a_batch_gives_what_single_envs_give(make, cls, mode, limit):
    settings = {"autoreset_mode": mode, "max_episode_steps": limit, "backend": "inline"}
    assert_same(play(make(cls, 5, **settings), 40), play(make(Climb, 5, **settings), 40))


def test_a_batch_is_sharded_with_each_rows_own_arguments(make, backend):
    settings = {
        "env_kwargs": {"top": manyenv.PerEnv([2, 9, 4, 7, 5])},
        "autoreset_mode": "SameStep",
    }
    sharded = make(Climbs, 5, backend=backend, num_workers=2, **settings)
    assert_same(play(sharded, 30), play(make(Climb, 5, backend="inline", **settings), 30))


def test_rows_rest_only_if_step_takes_a_mask(make):
    resting, single, plain = (make(c, 3, backend="inline") for c in (RestingClimbs, Climb, Climbs))
    for envs in resting, single, plain:
        envs.reset(seed=0)
    for mask in np.random.default_rng(0).random((30, 3)) < 0.6:
        assert_same(resting.step([1, 0, 1], mask), single.step([1, 0, 1], mask))
    with pytest.raises(ValueError, match=r"capability 'rest', which Climbs .* parameter `mask`"):
        plain.step([0, 0, 0], [True, False, True])
    with pytest.raises(ValueError, match="capability 'first_ready'"):
        plain.send([0], [1])
    assert plain.step([0, 0, 0], [True] * 3)[0][:, 0].tolist() == [1, 2, 3]
    for settings in {"require": ["rest"]}, {"batch_size": 2}:
        with pytest.raises(ValueError, match="Climbs lacks"):
            make(Climbs, 3, **settings)


def test_first_ready_batches(make, backend):
    envs = make(RestingClimbs, 4, batch_size=2, backend=backend, env_kwargs={"top": 99})
    envs.async_reset(seed=0)
    steps = np.zeros(4, int)
    for _ in range(12):
        observations, _, _, _, info = envs.recv()
        rows = info["env_id"]
        assert (observations[:, 0] == rows % 3 + steps[rows]).all()
        if "height" in info:
            assert (info["height"] == observations[:, 0] * info["valid"]).all()
        steps[rows] += 1
        envs.send([0, 0], rows)


def test_each_episode_has_a_seed_that_depends_on_its_row_alone(make):
    def seeds(count, first, **settings):
        envs = make(Lottery, count, autoreset_mode="SameStep", **settings)
        return np.array([result[0]["seed"] for result in play(envs, 20, first)[::2]])

    whole = seeds(4, 10)
    assert whole[0].tolist() == [10, 11, 12, 13]
    assert len(np.unique(whole)) == whole.size
    assert whole.min() >= 0
    assert 0.25 < (whole % 2).mean() < 0.75
    assert (seeds(4, 10, backend="threads", num_workers=3) == whole).all()
    assert (seeds(2, 12) == whole[:, 2:]).all()
    large = make(Lottery, 4).reset(seed=[5, 5 + 2**63, 5 + 2**64, 2**127])[0]["seed"]
    assert len(set(large)) == 4
    assert large.min() >= 0
    assert make(Lottery).reset()[0]["seed"] != make(Lottery).reset()[0]["seed"]


def test_the_batch_generator_follows_the_seed(make):
    envs = make(Lottery, 3)
    assert_same(play(envs, 5, seed=1), play(envs, 5, seed=1))
    draws = [envs.reset(seed=1, mask=[True, False, False])[0]["draw"][0] for _ in range(2)]
    assert draws[0] != draws[1]


def test_statistics_and_rendering(make):
    envs = make(Climbs, 3, episode_stats=True, render_mode="rgb_array")
    envs.reset(seed=0)
    envs.step([1, 1, 1])
    info = envs.step([1, 1, 1])[4]
    assert info["_episode"].tolist() == [False, False, True]
    assert (info["episode"]["r"][2], info["episode"]["l"][2]) == (5.0, 2)
    assert envs.render_mode == "rgb_array"
    assert [frame[0, 0, 0] for frame in envs.render(env_ids=[2, 0])] == [6, 4]
    with pytest.raises(manyenv.EnvError, match="no render_at"):
        make(Lottery).render()


def test_infos_of_every_form_arrive(make):
    class Chatty(Climbs):
        def step(self, actions):
            info = {
                "clock": 7,
                "names": ["a", "b"],
                "some": np.array([1.5, 9.0]),
                "_some": np.array([True, False]),
                "deep": {"pairs": np.eye(2)},
            }
            return *super().step(actions)[:4], info

    envs = make(Chatty, 2)
    envs.reset()
    info = envs.step([0, 0])[4]
    assert info["clock"].tolist() == [7, 7]
    assert info["names"].tolist() == ["a", "b"]
    assert (info["some"].tolist(), info["_some"].tolist()) == ([1.5, 0], [True, False])
    assert info["deep"]["pairs"].tolist() == [[1, 0], [0, 1]]
    assert info["deep"]["_pairs"].all()


def test_leaves_of_variable_size(make):
    class Echo(manyenv.BatchedEnv):
        observation_space = action_space = spaces.Tuple([spaces.Text(5), spaces.Discrete(3)])

        def reset(self, mask, seeds):
            return ("new",) * self.num_envs, np.zeros(self.num_envs, int)

        def step(self, actions):
            return actions, np.zeros(2), actions[1] == 2, np.zeros(2), {}

    envs = make(Echo, 2, autoreset_mode="SameStep")
    envs.reset()
    (words, _), _, _, _, info = envs.step((("hi", "bye"), [1, 2]))
    assert words == ("hi", "new")
    assert info["final_obs"][1] == ("bye", 2)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (0, np.zeros(2), r"observation must have shape \(2, 2\)"),
        (1, 1.0, r"reward must have shape \(2,\), got the scalar"),
        (2, np.array([0, 0.5]), r"env 1 in step\(\): terminated must fit bool"),
        (4, [{}, {}], "info must be a dict of batches"),
    ],
)
def test_a_bad_result_is_an_env_error(make, place, value, message):
    class Bad(Climbs):
        def step(self, actions):
            result = list(super().step(actions))
            result[place] = value
            return result

    envs = make(Bad, 2)
    envs.reset()
    with pytest.raises(manyenv.EnvError, match=message):
        envs.step([0, 0])


def test_mistakes_are_named(make):
    class WithInfo(Climbs):
        def reset(self, mask, seeds):
            return super().reset(mask, seeds), {}

    with pytest.raises(manyenv.EnvError, match="observations alone"):
        make(WithInfo, 2).reset()
    with pytest.raises(ValueError, match="no object for each env"):
        make(Climbs, 2).get_attr("top")
    with pytest.raises(ValueError, match="wrappers go around single envs"):
        make(Climbs, 2, wrappers=[gymnasium.Wrapper])
    with pytest.raises(TypeError, match="Did you mean 'top'"):
        make(Climbs, 2, env_kwargs={"tops": 1})
    with pytest.raises(TypeError, match="already built"):
        make(Climbs(2))
    with pytest.raises(manyenv.EnvError, match="a whole batch"):
        make(lambda: Climbs(2), backend="inline")
    with pytest.warns(UserWarning, match="ignores reset options"):
        make(Climbs, 2).reset(options={"low": 1})


def test_a_batch_may_come_as_an_id_or_a_partial(make, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Climbs-v0", Climbs, kwargs={"top": 1})
    monkeypatch.setitem(gymnasium.registry, "Climbs-v0", spec)
    for env in "Climbs-v0", functools.partial(Climbs, top=1):
        envs = make(env, 2)
        envs.reset()
        assert envs.step([0, 0])[2].all()


def test_any_array_in_an_info_is_a_batch(make):
    class Foreign:
        def __array__(self, dtype=None, copy=None):
            return np.array([3, 4])

    class Chatty(Climbs):
        def step(self, actions):
            info = {"a": Foreign(), "b": np.ma.array([3, 4]), "c": range(3, 5)}
            return *super().step(actions)[:4], info

    envs = make(Chatty, 2)
    envs.reset()
    info = envs.step([0, 0])[4]
    assert [info[key].tolist() for key in "abc"] == [[3, 4]] * 3


def test_arguments_in_another_order_are_not_mixed_up(make):
    class Turned(Climbs):
        def __init__(self, top=6, num_envs=4):
            super().__init__(num_envs, top)

        def reset(self, seeds, mask):
            return super().reset(mask, seeds)

    class LikeGymnasium(Climbs):
        def reset(self, seed=None, options=None): ...

    assert_same(play(make(Turned, 4), 20), play(make(Climbs, 4), 20))
    with pytest.raises(manyenv.EnvError, match=r"must take \(mask, seeds\), not \(seed, options"):
        make(LikeGymnasium, 2)
    with pytest.raises(TypeError, match=r"pass it to make\(\) itself"):
        make(functools.partial(Climbs, num_envs=2), 2)
