"""A rollout is right or refused, whatever else calls the pool meanwhile."""

import contextlib
import itertools

import pytest
from gymnasium.error import ResetNeeded
from support.compare import assert_same
from support.intrusions import at_point, at_signal_check, attempt, from_handler, from_thread

import manyenv


def policy(obs):
    return obs[:, 2] > 0


PLAYS = pytest.mark.parametrize(
    "play",
    [
        lambda envs, policy: manyenv.collect(envs, policy, 4),
        lambda envs, policy: manyenv.evaluate(envs, policy, 3, progress=False),
    ],
    ids=["collect", "evaluate"],
)


@pytest.fixture
def envs(make):
    return make("CartPole-v1", 2, backend="inline", autoreset_mode="SameStep", max_episode_steps=3)


@PLAYS
@pytest.mark.parametrize("intruder", [from_handler, from_thread])
@pytest.mark.parametrize("call", ["step", "restore", "snapshot"])
def test_a_call_at_any_point(envs, play, intruder, call):
    envs.reset(seed=7)
    elsewhere = envs.snapshot()
    intrusion = {
        "step": lambda: envs.step([1, 1]),
        "restore": lambda: envs.restore(elsewhere),
        "snapshot": envs.snapshot,
    }[call]
    # One that comes before the rollout has begun is simply an earlier call.
    allowed = []
    for earlier in lambda: None, intrusion:
        envs.reset(seed=0)
        earlier()
        allowed.append(vars(play(envs, policy)))
    refusals = 0
    for point in itertools.count(0, 7):
        envs.reset(seed=0)
        with at_point(point, lambda: intruder(intrusion)) as outcome:
            result = attempt(lambda: play(envs, policy))
        if not outcome:
            break
        assert envs.autoreset_mode.value == "SameStep"
        if isinstance(result, RuntimeError):
            assert intruder is from_handler
            assert call != "snapshot"
            assert "should only set a flag" in str(result)
            refusals += 1
        else:
            assert any(_same(vars(result), one) for one in allowed)
            refusals += isinstance(outcome[0], RuntimeError)
    assert refusals > 5


def _same(one, other):
    return all((one[name] == other[name]).all() for name in one)


@PLAYS
def test_a_policy_may_look_ahead_if_it_puts_the_pool_back(envs, play):
    def searching(obs):
        before = envs.snapshot()
        envs.reset(seed=99)
        envs.restore(before)
        return policy(obs)

    results = []
    for each in policy, searching:
        envs.reset(seed=0)
        results.append(vars(play(envs, each)))
    assert_same(*results)
    envs.reset()
    with pytest.raises(RuntimeError, match="must restore the pool"):
        play(envs, lambda obs: policy(envs.step([0, 0])[0]))


@PLAYS
@pytest.mark.parametrize("copy", [True, False])
def test_a_look_ahead_is_judged_by_the_pool_and_not_by_the_policys_array(make, play, copy):
    envs = make("CartPole-v1", 2, backend="inline", copy=copy, max_episode_steps=3)
    envs.reset(seed=7)
    elsewhere = envs.snapshot()
    envs.reset(seed=0)
    with pytest.raises(RuntimeError, match="must restore the pool"):
        play(envs, lambda obs: policy(envs.restore(elsewhere)))

    def scaling(obs):
        obs *= 2
        envs.restore(envs.snapshot())
        return policy(obs)

    envs.reset(seed=0)
    play(envs, scaling)


def _interrupt():
    raise KeyboardInterrupt


@PLAYS
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_ctrl_c_at_any_point_gives_the_pool_back_as_it_was(make, play, mode):
    envs = make("CartPole-v1", 2, backend="inline", autoreset_mode=mode, max_episode_steps=2)
    manyenv.normalize(envs, rewards=False)
    kept = []  # As a notebook keeps them, with the frames that they left.
    for point in itertools.count():
        envs.reset(seed=0)
        try:
            with at_signal_check(point, _interrupt) as reached:
                play(envs, policy)
        except KeyboardInterrupt as interrupt:
            kept.append(interrupt)
        if not reached:
            break
        assert envs.autoreset_mode.value == envs.metadata["autoreset_mode"].value == mode
        with contextlib.suppress(ResetNeeded):
            assert envs.step([0, 0])[4]["valid"].all() or mode == "NextStep"
        first = from_thread(lambda: envs.reset(seed=0))[0]
        infos = [envs.step([0, 0])[4] for _ in range(3)]
        assert ("final_obs" in infos[1]) == infos[2]["valid"].all() == (mode == "SameStep")
        assert (envs.reset(seed=0)[0] != first).any(), "the statistics no longer learn"
    assert len(kept) > 100
