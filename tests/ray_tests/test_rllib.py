"""RLlib's own env runner, in this process, against plain envs."""

import contextlib
import os
import threading

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import FlattenObservations
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from support.batches import Climb, Climbs
from support.envs import Counter, Echo
from support.faults import Fragile
from support.tensors import TorchClimbs

import manyenv
from manyenv.adapters.rllib.env import row_seeds

NESTED = spaces.Tuple(
    (
        spaces.Discrete(2),
        spaces.Box(-1, 1, (2,)),
        spaces.Tuple((spaces.Dict(a=spaces.Box(-1, 1, (1,))), spaces.Discrete(3, start=-1))),
    )
)


def configure(num_envs=3, seed=0, env_config=None, **settings):
    settings = {"gym_env_vectorize_mode": "vector_entry_point", **settings}
    return (
        PPOConfig()
        .environment("pool", env_config=env_config or {})
        .env_runners(num_env_runners=0, num_envs_per_env_runner=num_envs, **settings)
        .rl_module(model_config={"fcnet_hiddens": [8]})
        .debugging(seed=seed)
    )


@pytest.fixture
def runner_of():
    """Registers an env, and starts an env runner on it."""
    with contextlib.ExitStack() as stack:

        def start(env, config=None, worker_index=0, **arguments):
            manyenv.register_rllib("pool", env, **{"backend": "inline", **arguments})
            runner = SingleAgentEnvRunner(config=config or configure(), worker_index=worker_index)
            stack.callback(runner.stop)
            return runner

        yield start


def first_observations(runner):
    episodes = runner.sample(num_timesteps=runner.num_envs)
    return {tuple(episode.get_observations(0)) for episode in episodes}


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("env", [Climb, Climbs, TorchClimbs])
def test_every_transition_is_one_of_the_envs(runner_of, env, mode, copy):
    runner = runner_of(env, autoreset_mode=mode, copy=copy, max_episode_steps=4)
    episodes = runner.sample(num_timesteps=90)
    for episode in episodes:
        plain = gymnasium.wrappers.TimeLimit(Climb(), 4)
        height, number = episode.get_observations(0)
        assert height == 0 or number == 1
        plain.reset(seed=int(height))
        for t, action in enumerate(episode.get_actions()):
            observation, reward, *flags, info = plain.step(action)
            assert episode.get_observations(t + 1).tolist() == [observation[0], number]
            assert episode.get_rewards(t) == reward
            assert episode.get_infos(t + 1)["height"] == info["height"]
        assert [episode.is_terminated, episode.is_truncated] == flags
    assert {(e.is_terminated, e.is_truncated) for e in episodes} >= {(True, False), (False, True)}


def test_cartpole_equals_gymnasiums_on_the_same_seeds(runner_of):
    (episode,) = runner_of("CartPole-v1", configure(1, seed=3)).sample(num_episodes=1)
    plain = gymnasium.make("CartPole-v1")
    expected = [plain.reset(seed=row_seeds(3, 1)[0])[0]]
    expected += [plain.step(action)[0] for action in episode.get_actions()]
    np.testing.assert_allclose(episode.get_observations(), expected, atol=1e-6)


def test_runners_differ_and_a_seed_repeats_them(runner_of):
    def starts(seed, worker_index):
        return first_observations(runner_of("CartPole-v1", configure(8, seed), worker_index))

    assert starts(1, 1) == starts(1, 1)
    runs = [starts(1, 0), starts(1, 1), starts(1, 2), starts(None, 1), starts(None, 1)]
    assert len(set().union(*runs)) == 40


@pytest.mark.parametrize("seed", [0, 42, 2**31 + 7])
def test_a_thousand_runners_share_no_seed(seed):
    # RLlib adds the runner's index to the seed, and a million for evaluation.
    runners = [seed + offset + index for offset in (0, 10**6) for index in range(1001)]
    firsts = np.sort([row_seeds(each, 1)[0] for each in runners])
    assert np.diff(firsts, append=firsts[0] + 2**31).min() > 200_000
    assert row_seeds(seed, 3) == [row_seeds(seed, 1)[0] + row for row in range(3)]
    assert firsts.max() < 2**31


@pytest.mark.parametrize(
    ("env_kwargs", "expected"),
    [
        ({"length": 9, "render_mode": "ansi"}, ["ansi"] * 3),
        (manyenv.PerEnv([{"length": 9}, {"render_mode": None}, {}]), [None] * 3),
    ],
)
def test_env_config_goes_over_env_kwargs(runner_of, env_kwargs, expected):
    runner = runner_of(Counter, configure(env_config={"length": 2}), env_kwargs=env_kwargs)
    assert {len(episode) for episode in runner.sample(num_episodes=6)} == {2}
    assert list(runner.env.unwrapped.get_attr("render_mode")) == expected


@pytest.mark.parametrize("random_actions", [False, True])
def test_nested_spaces_need_no_code(runner_of, random_actions):
    runner = runner_of(lambda: Echo(NESTED), max_episode_steps=5)
    episodes = runner.sample(num_timesteps=45, random_actions=random_actions)
    lasts = set()
    for episode in episodes:
        for t in range(len(episode)):
            echo = manyenv.spaces.unflatten(NESTED, episode.get_observations(t + 1))
            action = episode.get_actions(t)
            assert (echo[0], echo[2][1]) == (action[0], action[2][1] - 1)
            np.testing.assert_allclose(echo[1], np.clip(action[1], -1, 1), atol=1e-6)
            lasts.add(int(echo[2][1]))
    assert lasts == {-1, 0, 1}


def test_a_discrete_observation_is_one_hot(runner_of):
    runner = runner_of(lambda: gymnasium.make("FrozenLake-v1"))
    assert first_observations(runner) == {(1, *[0] * 15)}


class Labelled(gymnasium.ObservationWrapper):
    def __init__(self):
        super().__init__(Climb())
        inner = spaces.Tuple((Climb.observation_space, spaces.Text(9)))
        self.observation_space = spaces.Dict(inner=inner, flag=spaces.Discrete(2))

    def observation(self, observation):
        return {"inner": (observation, "up"), "flag": 1}


def test_text_is_refused_by_name_or_left_out(runner_of):
    with pytest.raises(ValueError, match=r"cannot hold .*leave_out=\['inner/1'\]"):
        runner_of(Labelled)
    runner = runner_of(Labelled, leave_out="inner/1")
    assert first_observations(runner) == {(height, 1, 0, 1) for height in range(3)}


def test_the_structure_can_be_kept_for_rllibs_connectors(runner_of):
    config = configure(env_to_module_connector=lambda env, spaces, device: FlattenObservations())
    runner = runner_of(Labelled, config, flatten=False, leave_out=["inner/1"])
    assert set(runner.env.single_observation_space) == {"flag", "inner/0"}
    assert first_observations(runner) == {(0, 1, height, 1) for height in range(3)}
    runner = runner_of(lambda: Echo(NESTED), config, flatten=False)
    assert runner.env.single_observation_space == NESTED
    assert sum(map(len, runner.sample(num_timesteps=6))) == 6


def test_prepare_can_normalise(runner_of, make):
    runner = runner_of(Climbs, configure(1), prepare=manyenv.normalize)
    (episode,) = runner.sample(num_episodes=1)
    envs = make(Climbs)
    manyenv.normalize(envs)
    assert (episode.get_observations(0) == envs.reset(seed=row_seeds(0, 1))[0][0]).all()
    for t, action in enumerate(episode.get_actions()):
        observation, reward, *_ = envs.step([action])
        assert (episode.get_observations(t + 1) == observation[0]).all()
        assert episode.get_rewards(t) == reward[0]


def test_prepare_can_wrap(runner_of):
    reused = np.zeros((3, 2), np.float32)

    def halve(pool):
        transform = gymnasium.wrappers.vector.TransformObservation
        return transform(pool, lambda observations: np.divide(observations, 2, out=reused))

    for episode in runner_of(Counter, prepare=halve, flatten=False).sample(num_episodes=3):
        assert episode.get_observations()[:, 1].tolist() == [0, 0.5, 1, 1.5]


def test_restarts_need_consent(runner_of):
    with pytest.raises(ValueError, match="allow_restarts=True"):
        runner_of(Fragile, on_error="restart")
    runner = runner_of(Fragile, on_error="restart", allow_restarts=True)
    runner.sample(num_timesteps=3)
    runner.env.unwrapped.call("arm", "step", env_ids=[1])
    (lost,) = [episode for episode in runner.sample(num_timesteps=9) if episode.is_done]
    assert lost.is_truncated
    assert lost.get_infos(-1)["restarted"]


def test_rllib_can_rebuild_a_failed_pool_and_no_worker_is_left(runner_of):
    config = configure().fault_tolerance(restart_failed_sub_environments=True)
    runner = runner_of(Fragile, config, backend="processes", num_workers=1)
    runner.sample(num_timesteps=3)
    (first,) = runner.env.unwrapped.call("pid", env_ids=[0])
    runner.env.unwrapped.call("arm", "step", "exit")
    episodes = runner.sample(num_timesteps=6)
    assert [episode.get_observations()[:, 1].tolist() for episode in episodes] == [[0, 1, 2]] * 3
    (second,) = runner.env.unwrapped.call("pid", env_ids=[0])
    assert len({first, second, os.getpid()}) == 3
    runner.stop()
    assert not any(map(psutil.pid_exists, (first, second)))


def test_a_local_runner_leaves_the_scripts_classes_alone(runner_of):
    built = []

    class Noted(Climb):
        def __init__(self):
            super().__init__()
            built.append(self)

    runner_of(Noted)
    assert len(built) == 3


@pytest.mark.parametrize("vectorize_mode", ["sync", "async"])
def test_a_forgotten_vectorize_mode_is_named(runner_of, vectorize_mode):
    with pytest.raises(ValueError, match='gym_env_vectorize_mode="vector_entry_point"'):
        runner_of(Climb, configure(gym_env_vectorize_mode=vectorize_mode))


def test_bad_arguments_are_refused(runner_of, make):
    lock = threading.Lock()
    for env, arguments, message in [
        (Climb, {"num_envs": 4}, "num_envs_per_env_runner"),
        (Climb, {"backnd": "inline"}, "Did you mean 'backend'"),
        (Climb, {"prepare": True}, "function of a pool"),
        (make(Climbs), {}, "cannot take one that is built"),
        (lambda: lock and Climb(), {}, "cannot pickle the env"),
    ]:
        with pytest.raises(TypeError, match=message):
            manyenv.register_rllib("pool", env, **arguments)
    with pytest.raises(ValueError, match="num_envs_per_env_runner=1, but the list has 2"):
        runner_of([Climb] * 2, configure(1))
    with pytest.raises(ValueError, match="does not wrap its pool"):
        runner_of(Climb, prepare=lambda pool: manyenv.make(Climbs, 3))


def test_vector_rewards_are_refused(runner_of):
    class TwoGoals(gymnasium.Wrapper):
        reward_space = spaces.Box(0, 9, (2,))

        def step(self, action):
            observation, reward, *others = super().step(action)
            return observation, np.array([reward, 1.0]), *others

    with pytest.raises(ValueError, match=r"register_rllib\(\) needs one number.*LinearReward"):
        runner_of(Climb, wrappers=[TwoGoals])
