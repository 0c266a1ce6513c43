"""`gymnasium.make_vec` builds pools through registered ids."""

import contextlib
import importlib
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from support.batches import Climbs
from support.compare import assert_same, play
from support.envs import CompiledCounter, Counter

import manyenv
from manyenv.frontend.families import FAMILIES


@pytest.fixture
def make_vec():
    with contextlib.ExitStack() as stack:
        yield lambda *a, **k: stack.enter_context(contextlib.closing(gymnasium.make_vec(*a, **k)))


@pytest.fixture(autouse=True)
def _forget_ids():
    yield
    gymnasium.registry.pop("Mine-v0", None)


def truncation_steps(envs, steps):
    """The steps of a seeded run at which row 0 is truncated."""
    envs.reset(seed=0)
    actions = np.zeros(envs.action_space.shape, envs.action_space.dtype)
    return [step for step in range(1, steps + 1) if envs.step(actions)[3][0]]


def test_every_fast_id_has_a_twin_with_its_settings():
    originals = [gymnasium.spec(name) for family in FAMILIES for name in family.ids()]
    originals = [spec for spec in originals if spec.namespace in (None, "ALE")]
    twins = {name: s for name, s in gymnasium.registry.items() if s.namespace == "manyenv"}
    assert twins.keys() == {f"manyenv/{spec.name}-v{spec.version}" for spec in originals}
    for original in originals:
        twin = twins[f"manyenv/{original.name}-v{original.version}"]
        for field in ("kwargs", "max_episode_steps", "reward_threshold", "nondeterministic"):
            assert getattr(twin, field) == getattr(original, field), (twin.id, field)
        assert EnvSpec.from_json(twin.to_json()).vector_entry_point == twin.vector_entry_point


def test_the_id_imports_manyenv_and_changes_nothing_else(run_script):
    printed = run_script("""
        import copy, sys, gymnasium
        before = copy.deepcopy(gymnasium.registry)
        env = gymnasium.make("manyenv:manyenv/CartPole-v1")
        assert before == {k: s for k, s in gymnasium.registry.items() if s.namespace != "manyenv"}
        assert "manyenv/Pong-v5" in gymnasium.registry
        assert not {"ale_py", "mujoco", "numba", "ray"} & sys.modules.keys()
        envs = gymnasium.make_vec("manyenv:manyenv/Pong-v5", 1)
        print(type(env.unwrapped).__name__, type(envs).__name__, envs.observation_space.shape)
    """)
    assert printed == "CartPoleEnv Pool (1, 4, 84, 84)"


@pytest.mark.parametrize(
    ("name", "path", "atol"),
    [
        ("CartPole-v1", "compiled", 1e-6),
        ("InvertedPendulum-v5", "MuJoCo", 1e-9),
        ("Pong-v5", "native", 0),
    ],
)
def test_a_pool_takes_the_fast_path_and_equals_single_envs(make_vec, name, path, atol):
    envs = make_vec(f"manyenv/{name}", 2)
    singles = make_vec(f"manyenv/{name}", 2, vectorization_mode="sync")
    assert isinstance(envs, manyenv.Pool)
    assert isinstance(singles, SyncVectorEnv)
    assert path in repr(envs)
    for ours, theirs in zip(play(envs, 40), play(singles, 40), strict=True):
        assert_same(ours[:-1], theirs[:-1], atol=atol)


def test_manyenv_make_takes_a_twin(make):
    envs = make("manyenv/CartPole-v1", 2)
    assert "compiled" in repr(envs)
    assert (envs.spec.max_episode_steps, envs.spec.reward_threshold) == (500, 475)


def test_keywords_go_to_make_or_to_the_env(make_vec):
    envs = make_vec(
        "manyenv/CartPole-v1",
        2,
        autoreset_mode="SameStep",
        backend="inline",
        max_episode_steps=3,
        sutton_barto_reward=True,
    )
    assert (envs.backend, envs.metadata["autoreset_mode"]) == ("inline", AutoresetMode.SAME_STEP)
    assert truncation_steps(envs, 7) == [3, 6]
    assert envs.step([0, 0])[1].tolist() == [0, 0]
    again = make_vec(envs.spec)
    assert_same(play(again, 7), play(envs, 7))
    with pytest.raises(TypeError, match="Did you mean 'sutton_barto_reward'"):
        make_vec("manyenv/CartPole-v1", 2, suton_barto_reward=True)


def test_the_registered_time_limit_holds(make_vec):
    assert truncation_steps(make_vec("manyenv/CartPole-v0", 1, max_episode_steps=4), 5) == [4]
    manyenv.register("Mine-v0", "MountainCar-v0", backend="inline", wrappers=[gymnasium.Wrapper])
    assert truncation_steps(make_vec("Mine-v0"), 201) == [200]
    assert gymnasium.spec("Mine-v0").reward_threshold == -110


@pytest.mark.parametrize(("env", "path"), [(Counter, "Python"), (CompiledCounter, "compiled")])
def test_an_id_of_ones_own_means_the_same_everywhere(make, make_vec, env, path):
    settings = {"env_kwargs": {"length": 9}, "max_episode_steps": 4, "backend": "inline"}
    manyenv.register("Mine-v0", env, reward_threshold=7, **settings)
    envs, direct = make_vec("Mine-v0", 2), make("Mine-v0", 2, backend="inline")
    assert (envs.backend, envs.spec.reward_threshold) == ("inline", 7)
    expected = [result[:-1] for result in play(make(env, 2, **settings), 12)]
    for each in envs, direct, make_vec("Mine-v0", 2, vectorization_mode="sync"):
        assert_same([result[:-1] for result in play(each, 12)], expected)
    assert path in repr(envs)
    assert path in repr(direct)


def test_a_registered_limit_replaces_a_compiled_envs_own(make_vec):
    class Short(CompiledCounter):
        max_episode_steps = 2

    manyenv.register("Mine-v0", Short, env_kwargs={"length": 99}, max_episode_steps=5)
    assert truncation_steps(make_vec("Mine-v0", vectorization_mode="sync"), 6) == [5]


def test_wrappers_go_outside_the_time_limit(make_vec):
    class Twice(gymnasium.Wrapper):
        def step(self, action):
            self.env.step(action)
            return self.env.step(action)

    settings = {"env_kwargs": {"length": 99}, "max_episode_steps": 6, "backend": "inline"}
    manyenv.register("Mine-v0", Counter, wrappers=[Twice], **settings)
    for mode in "vector_entry_point", "sync":
        assert truncation_steps(make_vec("Mine-v0", vectorization_mode=mode), 4) == [3]


def test_a_batched_env_has_no_single_env(make, make_vec):
    manyenv.register("Mine-v0", Climbs, env_kwargs={"top": 4})
    assert_same(play(make_vec("Mine-v0", 3), 9), play(make(Climbs, 3, env_kwargs={"top": 4}), 9))
    with pytest.raises(ValueError, match="Climbs is a BatchedEnv"):
        gymnasium.make("Mine-v0")


def test_a_registered_atari_id_is_preprocessed_alone_too():
    importlib.import_module("ale_py")
    manyenv.register("Mine-v0", "ALE/Pong-v5", env_kwargs={"stack_num": 2})
    assert gymnasium.make("Mine-v0").observation_space.shape == (2, 84, 84)


def test_an_env_argument_may_share_its_name_with_one_of_makes(make_vec):
    lock = threading.Lock()

    def build(timeout=1, copy=0, *, lock=lock):
        return Counter(length=timeout + copy)

    manyenv.register("Mine-v0", build, env_kwargs={"timeout": 5}, backend="inline")
    assert make_vec("Mine-v0").get_attr("length") == (5,)
    envs = make_vec("Mine-v0", 2, timeout=6, env_kwargs=manyenv.PerEnv([{"copy": 1}, {}]))
    assert envs.get_attr("length") == (7, 6)


def test_workers_know_the_ids(make):
    manyenv.register("Mine-v0", Counter, env_kwargs={"length": 8})
    factories = [lambda: gymnasium.make("Mine-v0")] * 2
    envs = make(factories, backend="processes", num_workers=1)
    assert envs.get_attr("length") == (8, 8)


@pytest.mark.parametrize(
    ("env", "arguments", "error", "message"),
    [
        (Counter, {"num_envs": 4}, TypeError, "give it to gymnasium.make_vec"),
        (Counter, {"backnd": "inline"}, TypeError, "Did you mean 'backend'"),
        (Counter, {"env_kwargs": {"length": manyenv.PerEnv([1])}}, ValueError, "PerEnv"),
        (Counter, {"max_episode_steps": 0}, ValueError, "max_episode_steps"),
        (Counter, {"wrappers": gymnasium.Wrapper}, TypeError, "list of functions"),
        ([Counter], {}, TypeError, "an id, an env class or a factory"),
        ("CartPol-v1", {}, ValueError, "Did you mean 'CartPole-v1'"),
    ],
)
def test_bad_registrations_are_refused(env, arguments, error, message):
    with pytest.raises(error, match=message):
        manyenv.register("Mine-v0", env, **arguments)
    assert "Mine-v0" not in gymnasium.registry
