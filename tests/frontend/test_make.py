import gymnasium
import numpy as np
import pytest
from support.envs import CompiledCounter, Counter, Scripted

import manyenv


@pytest.mark.parametrize(
    ("env", "settings", "error", "message"),
    [
        ("CartPol-v1", {}, ValueError, "Did you mean 'CartPole-v1'"),
        ("cartpole-v1", {}, gymnasium.error.NameNotFound, "Did you mean 'CartPole-v1'"),
        ("Acrobot-v9", {}, ValueError, "Did you mean 'Acrobot-v1'"),
        ("not an id", {}, ValueError, "no env is registered"),
        ("Pendulum-v1", {"env_kwargs": {"gg": 1}}, TypeError, "Did you mean 'g'"),
        (Counter, {"env_kwargs": {"lenght": 1}}, TypeError, "Did you mean 'length'"),
        (Counter, {"num_env": 2}, TypeError, "Did you mean 'num_envs'"),
        (Counter, {"backend": "process"}, ValueError, "Did you mean 'processes'"),
        (Counter, {"autoreset_mode": "same_step"}, ValueError, "Did you mean 'SameStep'"),
        (Counter, {"require": ["sead"]}, ValueError, "Did you mean 'seed'"),
        (Counter, {"backend_options": {"envs": {}}}, ValueError, "Did you mean 'env'"),
        (Counter, {"num_envs": 0}, ValueError, "num_envs must be at least 1"),
        (Counter, {"num_envs": 2.0}, TypeError, "num_envs must be an integer"),
        (Counter, {"num_workers": -1}, ValueError, "num_workers must be at least 1"),
        (Counter, {"batch_size": 2}, ValueError, "more than num_envs"),
        (Counter, {"max_episode_steps": 0}, ValueError, "max_episode_steps must be at least 1"),
        (Counter, {"timeout": 1, "backend": "threads"}, ValueError, "cannot enforce a timeout"),
        (Counter, {"timeout": 0}, ValueError, "timeout must be above 0"),
        (Counter, {"on_error": "restat"}, ValueError, "Did you mean 'restart'"),
        (Counter, {"wrappers": gymnasium.Wrapper}, TypeError, "wrappers must be a list"),
        (Counter, {"env_kwargs": {"length": manyenv.PerEnv([1, 2])}}, ValueError, "2 values for 1"),
        (Counter, {"env_kwargs": [{}]}, TypeError, "env_kwargs must be a dict"),
        (Counter(), {}, TypeError, "already built"),
        (3, {}, TypeError, "must be a Gymnasium id"),
        ([Counter] * 2, {"num_envs": 3}, ValueError, "the list has 2"),
        (lambda: None, {}, manyenv.EnvError, "returned None, which has no `reset`"),
    ],
)
def test_a_mistake_gets_a_clear_error(env, settings, error, message):
    with pytest.raises(error, match=message):
        manyenv.make(env, **settings)


def test_one_env_object_cannot_be_two_rows(backend):
    env = Counter()
    with pytest.raises(ValueError, match="same object"):
        manyenv.make(lambda: env, 4, backend=backend, num_workers=2)


@pytest.mark.parametrize("env", ["CartPole-v1", lambda: gymnasium.make("Acrobot-v1"), Counter])
def test_a_pool_that_cannot_fit_in_memory_is_refused(env):
    with pytest.raises(MemoryError, match="num_envs=1,000,000,000,000 needs at least"):
        manyenv.make(env, 10**12)


def test_large_buffers_and_large_envs_count_too(backend):
    def hoarder():
        return Scripted(info={"hoard": np.ones(5_000_000)})

    screen = gymnasium.spaces.Box(0, 255, (2000, 2000, 3), np.uint8)
    for env in hoarder, lambda: Scripted(screen):
        with pytest.raises(MemoryError, match="num_envs=1,000,000 needs"):
            manyenv.make(env, 10**6, backend=backend)


def test_memory_that_is_taken_once_is_not_counted_for_every_env(make):
    cache = []

    def fills_cache():
        cache[:] = cache or [np.ones(20_000_000)]
        return Counter()

    assert make([Counter, fills_cache] * 5000, backend="inline").num_envs == 10_000


def test_auto_picks_threads_for_compiled_envs_and_processes_for_the_rest(make):
    assert "backend='threads'" in repr(make("CartPole-v1", 2))
    assert "backend='processes'" in repr(make(Counter, 2))
    assert make(Counter, 2, num_workers=9, backend="threads").num_workers == 2


def test_a_list_of_factories_sets_the_size(make, backend):
    envs = make([lambda n=n: Counter(n) for n in (4, 5, 6)], backend=backend)
    assert envs.get_attr("length") == (4, 5, 6)


def test_an_id_may_omit_its_version_or_name_a_module(make):
    for env_id in "CartPole", "gymnasium.envs:CartPole-v1":
        assert make(env_id).spec.id == "CartPole-v1"


def test_an_id_registered_for_a_compiled_env_is_compiled(make, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Mine-v0", CompiledCounter, kwargs={"length": 8})
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", spec)
    envs = make("Mine-v0", 2)
    assert "compiled" in repr(envs)
    assert envs.get_attr("length") == (8, 8)


def test_a_time_limit_too_large_for_compiled_code_is_refused_by_name(make):
    with pytest.raises(ValueError, match=r"max_episode_steps must be below 2\*\*63"):
        make("CartPole-v1", max_episode_steps=2**70)
    envs = make("CartPole-v1", max_episode_steps=2**63 - 1)
    envs.reset()
    assert not envs.step([0])[3].any()


@pytest.mark.parametrize(
    ("env", "settings", "reason"),
    [
        ("CartPole-v1", {"wrappers": [gymnasium.Wrapper]}, "its fast path takes no wrappers"),
        ("FrozenLake-v1", {"env_kwargs": {"map_name": manyenv.PerEnv(["4x4", "8x8"])}}, "settings"),
    ],
)
def test_explain_says_why_an_id_has_lost_its_fast_path(make, env, settings, reason):
    envs = make(env, 2, backend="inline", observation_mode="different", **settings)
    assert reason in envs.explain()
    assert "fast path" not in make(Counter, backend="inline").explain()
