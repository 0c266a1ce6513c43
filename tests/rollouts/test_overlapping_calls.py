"""A rollout is right or refused, whatever else calls the pool meanwhile."""

import itertools

import pytest
from support.compare import assert_same
from support.intrusions import at_point, attempt, from_handler, from_thread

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
