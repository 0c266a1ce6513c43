import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from support.envs import Counter, Echo, Scripted, explode, only_in
from support.jax_envs import Depot, depot_actions, python_depot

import manyenv

BOTH = pytest.mark.parametrize("env", [Depot, python_depot])


def spoiled(leaf, value, dtype):
    actions = depot_actions(3)
    actions[leaf] = actions[leaf].astype(dtype)
    actions[leaf][2] = value
    return actions


@BOTH
def test_a_bad_action_raises_and_the_state_stays_good(make_sim, fails, env):
    sim = make_sim(env, 3)
    state, _ = sim.init(0)
    for leaf, value, dtype, problem in [
        ("order", [2, 0], np.int32, "is out of range"),
        ("order", [0, -1], np.int32, "is out of range"),
        ("order", [0, 5], np.float32, "is out of range"),
        ("order", [0, 0.5], np.float32, "must fit int64, got 0.5"),
        ("price", np.nan, np.float32, "is NaN"),
    ]:
        actions = spoiled(leaf, value, dtype)
        fails(rf"env 2: action\['{leaf}'\] .*{problem}", sim.step, state, actions)
    state, ts = sim.step(state, spoiled("order", np.nan, np.float32), [True, True, False])
    assert ts.valid.tolist() == [True, True, False]


def test_actions_of_any_real_dtype(make_sim, fails):
    sim = make_sim("CartPole-v1", 2)
    state, _ = sim.init(0)
    expected = sim.step(state, [0, 1])[1].obs
    for dtype in bool, np.uint8, jnp.bfloat16:
        assert (sim.step(state, jnp.array([0, 1], dtype))[1].obs == expected).all()
    fails("env 1: action 255 is out of range", sim.step, state, np.array([0, 255], np.uint8))


@BOTH
def test_an_envs_error_stops_a_scan(make_sim, fails, env):
    sim, actions = make_sim(env, 3), depot_actions(9, 3)
    actions["price"][4, 1] = 101
    fails("EnvError: env 1 failed.*too dear", jax.lax.scan, sim.step, sim.init(0)[0], actions)
    assert sim.step(sim.init(0)[0], depot_actions(3))[1].valid.all()


def test_after_an_envs_error_a_python_pool_needs_a_reset(make_sim, fails):
    sim = make_sim(Scripted, 2, env_kwargs=only_in(1, 2, on_step=explode))
    state, _ = sim.init(0)
    fails("the widget is missing", sim.step, state, [0, 0])
    fails("lost a step", sim.step, state, [0, 0])


@BOTH
def test_a_finished_row_needs_a_reset_when_autoreset_is_disabled(make_sim, fails, env):
    sim = make_sim(env, 3, mode="Disabled", env_kwargs={"risk": manyenv.PerEnv([0.0, 1.0, 0.0])})
    state, _ = sim.step(sim.init(0)[0], depot_actions(3))
    state, _ = sim.step(state, depot_actions(3), [True, False, True])
    fails("env 1 has finished its episode", sim.step, state, depot_actions(3))


@BOTH
def test_an_integer_too_large_for_jax_raises(make_sim, fails, env):
    for risk in 0.0, 1.0:
        parameters = {"tick": manyenv.PerEnv([1, 1, 2**31]), "risk": risk}
        sim = make_sim(env, 3, env_kwargs=parameters)
        message = r"env 2: observation\['clock'\]\[0\] holds 2147483648.*jax_enable_x64"
        fails(message, sim.step, sim.init(0)[0], depot_actions(3))


@BOTH
def test_a_negative_seed_raises_unless_its_row_rests(make_sim, fails, env):
    sim, seeds = make_sim(env, 3), jnp.array([1, -1, 3])
    fails("env 1: a seed must be at least 0", sim.init, seeds)
    _, obs = sim.reset(sim.init(1)[0], seeds > 0, seeds)
    assert (obs["stock"] == sim.init(1)[1]["stock"]).all()


def test_pure_envs_need_a_seed(make_sim, fails):
    fails(r"init\(\) needs one", make_sim(Depot, 3).init, None)


def test_arguments_are_checked_while_tracing(make_sim):
    sim = make_sim("CartPole-v1", 2)
    state, _ = sim.init(0)
    for call, message in [
        (lambda: sim.step(state, [0, 1, 0]), r"must have shape \(2,\), got shape \(3,\)"),
        (lambda: sim.step(state, np.array([0, 2**32])), "4294967296, which does not fit int32"),
        (lambda: sim.step(state, jnp.zeros(2, complex)), "must hold real numbers"),
        (lambda: sim.reset(state, jnp.array([0, 1])), "a mask must hold 2 booleans"),
        (lambda: sim.init(jnp.zeros(2)), "seeds must be an integer"),
        (lambda: sim.recv(state), "needs a pool made with a batch_size"),
    ]:
        with pytest.raises(ValueError, match=message):
            jax.jit(call)()


def test_what_to_jax_refuses(make, make_sim):
    with pytest.raises(ValueError, match=r"cannot hold observation\['name'\], which is Text"):
        make_sim(lambda: Echo(spaces.Dict(name=spaces.Text(3), n=spaces.Discrete(2))))
    with pytest.raises(ValueError, match="sorts the keys"):
        make_sim(lambda: Echo(spaces.Dict({1: spaces.Discrete(2), "n": spaces.Discrete(2)})))
    with pytest.raises(ValueError, match="cannot hold observation"):
        make_sim(lambda: Echo(spaces.Box(0, 1, (2,), np.dtype("f4").newbyteorder())))
    with pytest.raises(ValueError, match="choose from 'SameStep', 'Disabled'"):
        make_sim(Counter, mode="NextStep")
    with pytest.raises(ValueError, match=r"no info\['days'\]. Did you mean 'day'"):
        make_sim(Depot, info={"days": int})
    with pytest.raises(TypeError, match=r"info\['step'\] needs a numeric dtype"):
        make_sim(Counter, info={"step": str})
    with pytest.raises(TypeError, match="Leave out the vector wrappers"):
        manyenv.to_jax(gymnasium.vector.VectorWrapper(make(Counter, backend="inline")))


def test_a_missing_capability_is_named(make):
    factories = [lambda: gymnasium.make("CartPole-v1")] * 2
    vector = gymnasium.vector.SyncVectorEnv(factories, autoreset_mode="SameStep")
    sim = manyenv.to_jax(make(vector, autoreset_mode="SameStep"))
    with pytest.raises(ValueError, match="with a mask needs the capability 'rest'"):
        sim.step(sim.init(0)[0], [0, 0], [True, False])


def test_an_info_of_the_wrong_form_raises(make_sim, fails):
    sim = make_sim(Scripted, 2, env_kwargs={"info": {"lives": 0.5}}, info={"lives": int})
    fails(r"info\['lives'\] must fit int64, got 0.5", sim.step, sim.init(0)[0], [0, 0])


def test_an_old_style_key_is_never_taken_for_seeds_in_silence(make_sim):
    key = jax.random.PRNGKey(0)
    with pytest.raises(ValueError, match="wrap_key_data"):
        make_sim(Counter, 3).init(key)
    with pytest.warns(UserWarning, match="one seed for each env.*wrap_key_data"):
        jax.eval_shape(make_sim(Counter, 2).init, key)
