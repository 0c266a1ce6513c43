import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.batches import Climb, Climbs

import manyenv

FIELDS = ("obs", "action", "reward", "next_obs", "terminated", "truncated")


def policy(observations):
    actions = observations.sum(1).astype(int) % 2
    observations[...] = -1  # What the policy does to its input must not reach the rollout.
    return actions


def plain_loop(seed, steps):
    env, rows = gymnasium.wrappers.TimeLimit(Climb(), 3), []
    observation, _ = env.reset(seed=seed)
    for _ in range(steps):
        (action,) = policy(observation[None].copy())
        following, reward, terminated, truncated, _ = env.step(action)
        rows.append((observation, action, reward, following, terminated, truncated))
        observation = env.reset()[0] if terminated or truncated else following
    return dict(zip(FIELDS, map(np.array, zip(*rows, strict=True)), strict=True))


@pytest.mark.parametrize(
    ("env", "backend"), [(Climb, "inline"), (Climb, "processes"), (Climbs, "inline")]
)
def test_every_row_is_a_plain_loops_transition(make, env, backend, mode):
    envs = make(env, 3, backend=backend, autoreset_mode=mode, max_episode_steps=3)
    envs.reset(seed=0)
    parts = [manyenv.collect(envs, policy, steps) for steps in (3, 1, 12)]
    assert all(part.valid.all() for part in parts)
    assert envs.metadata["autoreset_mode"].value == mode
    for row in range(3):
        for name, expected in plain_loop(row, 16).items():
            got = np.concatenate([getattr(part, name)[:, row] for part in parts])
            np.testing.assert_array_equal(got, expected, strict=True, err_msg=name)


def test_it_takes_over_from_steps_and_hands_back(make, mode):
    envs = make(Climb, 1, backend="inline", autoreset_mode=mode, env_kwargs={"top": 2})
    envs.reset(seed=0)
    assert envs.step([1])[2].all()
    rollout = manyenv.collect(envs, lambda _: [1], 1)
    assert (rollout.obs.tolist(), rollout.next_obs.tolist()) == ([[[0, 2]]], [[[2, 2]]])
    observations, _, _, _, info = envs.step([0])
    assert observations.tolist() == [[1, 3]]
    assert "final_obs" not in info


def test_after_an_evaluation_it_asks_for_a_reset(make):
    envs = make(Climbs, 2)
    assert manyenv.collect(envs, policy, 2).obs.shape == (2, 2, 2)
    manyenv.evaluate(envs, policy, 2)
    with pytest.raises(RuntimeError, match=r"used by evaluate\(\): call reset"):
        manyenv.collect(envs, policy, 2)
    envs.reset()
    assert manyenv.collect(envs, policy, 2).valid.all()


def test_nested_spaces_with_text(make):
    class Echo(gymnasium.Env):
        observation_space = action_space = spaces.Dict(word=spaces.Text(5), n=spaces.Discrete(3))

        def reset(self, *, seed=None, options=None):
            return {"word": "new", "n": 0}, {}

        def step(self, action):
            return action, 0.0, action["n"] == 2, False, {}

    rollout = manyenv.collect(
        make(Echo, 2, backend="inline"), lambda _: {"word": ("a", "b"), "n": [1, 2]}, 2
    )
    assert rollout.obs["word"].tolist() == [["new", "new"], ["a", "new"]]
    assert rollout.next_obs["word"].tolist() == rollout.action["word"].tolist() == [["a", "b"]] * 2
    assert rollout.next_obs["n"].tolist() == [[1, 2]] * 2


def test_a_rollout_that_cannot_fit_is_refused(make):
    with pytest.raises(MemoryError):
        manyenv.collect(make(Climbs, 1000), policy, 10**10)


class Scaler(manyenv.CompiledEnv):
    observation_space = action_space = spaces.Box(-10, 10, (1,))
    x: np.ndarray = manyenv.array(1)

    def start(self):
        self.x[0] = 0

    def advance(self, action):
        action[0] *= 10
        self.x[0] = action[0]
        return 0.0, False

    def observe(self):
        return self.x


def test_it_keeps_the_policys_action_though_the_env_writes_to_it(make):
    rollout = manyenv.collect(make(Scaler, 2), lambda _: [[0.5], [0.25]], 2)
    assert rollout.action[..., 0].tolist() == [[0.5, 0.25]] * 2
    assert rollout.next_obs[..., 0].tolist() == [[5, 2.5]] * 2


@pytest.mark.parametrize("steps", [10**12, 2**70, 10**400])
def test_too_many_steps_are_named_as_the_cause(make, steps):
    envs = make("CartPole-v1", 4)
    with pytest.raises(MemoryError, match=r"collect\(steps=[\d,]+\) needs .* fewer steps"):
        manyenv.collect(envs, lambda obs: obs[:, 2] > 0, steps)
    assert manyenv.collect(envs, lambda obs: obs[:, 2] > 0, 2).valid.all()
