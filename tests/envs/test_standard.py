"""Each standard id means the same on the compiled path as in Gymnasium."""

import functools
import inspect

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import AcrobotEnv
from gymnasium.envs.registration import load_env_creator
from gymnasium.envs.toy_text import TaxiEnv
from gymnasium.vector import SyncVectorEnv
from support.compare import POOL_KEYS, assert_same, play

import manyenv
from manyenv import PerEnv
from manyenv.frontend.families import classic

TAXI = "Taxi-v4" if "Taxi-v4" in gymnasium.registry else "Taxi-v3"
NEW_RAIN = "rainy_probability" in inspect.signature(TaxiEnv).parameters
CONTROL = ["Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"]
CLIFFS = ["CliffWalking-v1", "CliffWalkingSlippery-v1"]
if "CliffWalking-v0" in gymnasium.registry:
    CLIFFS = ["CliffWalking-v0"]
GRIDS = ["FrozenLake-v1", "FrozenLake8x8-v1", *CLIFFS, TAXI]
IDS = [*CONTROL, *GRIDS, "Blackjack-v1"]
ROWS = 4
LATER_ARGUMENTS = {"fickle_passenger", "is_rainy", "reward_schedule", "success_rate"}


class FloatProbability(gymnasium.Wrapper):
    """`SyncVectorEnv` cuts a probability of 1/3 to 0 when an earlier row has reported an int."""

    def reset(self, **arguments):
        observation, info = self.env.reset(**arguments)
        return observation, {k: float(v) if k == "prob" else v for k, v in info.items()}


def require(env_id, *names):
    """Gymnasium has gained arguments since the oldest release that we support."""
    taken = inspect.signature(load_env_creator(gymnasium.spec(env_id).entry_point)).parameters
    if lacking := sorted({*names} & LATER_ARGUMENTS - {*taken}):
        pytest.skip(f"Gymnasium {gymnasium.__version__} has no {lacking[0]} for {env_id}")


@pytest.fixture
def pair(make):
    """Our pool and Gymnasium's, for the same id and arguments."""

    def build(env_id, mode="NextStep", rows=ROWS, limit=None, path="compiled", **kwargs):
        def theirs(row):
            own = {k: v.values[row] if isinstance(v, PerEnv) else v for k, v in kwargs.items()}
            return FloatProbability(gymnasium.make(env_id, max_episode_steps=limit, **own))

        require(env_id, *kwargs)
        settings = {"autoreset_mode": mode, "max_episode_steps": limit, "backend": "inline"}
        ours = make(env_id, rows, env_kwargs=kwargs, **settings)
        assert path in repr(ours)
        factories = [functools.partial(theirs, row) for row in range(rows)]
        return ours, SyncVectorEnv(factories, autoreset_mode=mode)

    return build


def tolerance(env_id):
    return 1e-5 if env_id in CONTROL else 0.0


def follow(envs, policy, steps, options=None):
    """Every result of a run whose actions are `policy(observations, info, generator)`."""
    generator = np.random.default_rng(0)
    results = [envs.reset(seed=1, options=options)]
    for _ in range(steps):
        *values, info = envs.step(policy(results[-1][0], results[-1][-1], generator))
        results.append((*values, {k: v for k, v in info.items() if k not in POOL_KEYS}))
    return results


def endings(results):
    return sum(step[2].sum() for step in results[1:])


def test_every_id_is_listed():
    assert {*IDS, "CartPole-v0", "CartPole-v1"} == set(classic.ids())


@pytest.mark.parametrize("env_id", IDS)
def test_episodes_equal_gymnasiums(pair, env_id, mode):
    ours, theirs = pair(env_id, mode, rows=11, limit=100)  # Eight in vectors, and three alone.
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    assert ours.metadata["render_fps"] == theirs.metadata["render_fps"]
    assert_same(play(ours, 130), play(theirs, 130), atol=tolerance(env_id))


@pytest.mark.parametrize("env_id", [*IDS, "CartPole-v0"])
def test_check_passes(env_id):
    manyenv.check(env_id, steps=40)


LAKES = PerEnv([["SFFH", "FSFG"], ["SF", "HF", "F.", "GS"], ["HSFFFFGF"], ["GFFF", "FFFS"]])
FLAGS = PerEnv([True, False, 1, np.False_])


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        ("Pendulum-v1", {"g": PerEnv([1, 9.81, np.float64(20), -3.0])}),
        ("FrozenLake-v1", {"is_slippery": FLAGS, "reward_schedule": (10, -5.5, -1)}),
        ("FrozenLake-v1", {"success_rate": PerEnv([0, 0.75, 1, 1.5])}),
        ("FrozenLake-v1", {"desc": LAKES, "reward_schedule": PerEnv([(1, 0, 0), [0.5, 2, 3]] * 2)}),
        ("FrozenLake-v1", {"map_name": "8x8"}),
        (CLIFFS[0], {"is_slippery": FLAGS}),
        ("Blackjack-v1", {"sab": FLAGS, "natural": PerEnv([True, True, False, False])}),
    ],
)
def test_arguments(pair, env_id, kwargs):
    steps = 100 if env_id in CONTROL else 600
    assert_same(*(play(envs, steps) for envs in pair(env_id, **kwargs)), atol=tolerance(env_id))


@pytest.mark.parametrize(
    ("env_id", "kwargs", "policy"),
    [
        ("Acrobot-v1", {}, lambda o, *_: np.where(o[:, 5] > 0, 2, 0)),
        (
            "MountainCar-v0",
            {"goal_velocity": PerEnv([0, 0.01, 0.03, 1])},
            lambda o, *_: np.where(o[:, 1] > 0, 2, 0),
        ),
        (
            "MountainCarContinuous-v0",
            {"goal_velocity": PerEnv([0, 0.01, 0.03, 1])},
            lambda o, _, g: np.float32(np.sign(o[:, 1:]) * g.uniform(0.5, 1.5, (ROWS, 1))),
        ),
        (
            CLIFFS[0],
            {},
            lambda o, *_: np.select([o == 36, o == 35], [0, 2], 1),
        ),
    ],
)
def test_a_policy_that_reaches_the_goal(pair, env_id, kwargs, policy):
    got, expected = (follow(envs, policy, 300) for envs in pair(env_id, **kwargs))
    assert endings(expected) >= 3
    assert_same(got, expected, atol=tolerance(env_id))


def test_torques_beyond_the_bounds(pair):
    def wild(observations, info, generator):
        return generator.normal(0, 3, (32, 1)).astype(np.float32)

    assert_same(*(follow(envs, wild, 100) for envs in pair("Pendulum-v1", rows=32)), atol=1e-5)


@pytest.mark.parametrize("rainy", [False, True])
def test_taxi_rides(pair, rainy):
    def roams(observations, info, generator):
        weights = generator.random((ROWS, 6)) + 0.4 * info["action_mask"]
        weights[:, 4] += info["action_mask"][:, 4]
        return weights.argmax(axis=1)

    kwargs = {"is_rainy": rainy, "fickle_passenger": PerEnv([True, True, True, False])}
    if NEW_RAIN:
        kwargs |= {"rainy_probability": PerEnv([0.8, 0.4] * 2), "fickle_probability": 0.7}
    path = "Python" if rainy and not NEW_RAIN else "compiled"
    got, expected = (follow(envs, roams, 1200) for envs in pair(TAXI, path=path, **kwargs))
    assert endings(expected) >= 3
    assert_same(got, expected)


@pytest.mark.parametrize("env_id", GRIDS)
def test_every_state_and_action(pair, env_id):
    ours, theirs = pair(env_id, rows=1)
    assert ours.get_attr("P") == theirs.get_attr("P")
    table, states = theirs.get_attr("P")[0], int(ours.single_observation_space.n)
    every = manyenv.make(env_id, states, backend="inline")
    with every:
        for action in range(ours.single_action_space.n):
            every.reset(seed=action)
            every.set_attr("s", list(range(states)))
            after, rewards, terminated, _, info = every.step(np.full(states, action))
            for s in range(states):
                assert (info["prob"][s], after[s], rewards[s], terminated[s]) in table[s][action]
        if env_id == TAXI:
            masks = [theirs.call("action_mask", s)[0] for s in range(states)]
            assert_same([ours.call("action_mask", s)[0] for s in range(states)], masks)


def test_each_row_has_a_random_map_of_its_own(make, pair):
    envs = make("FrozenLake-v1", ROWS, env_kwargs={"map_name": None}, render_mode="ansi")
    assert "compiled" in repr(envs)
    maps = envs.get_attr("desc")
    assert len({lake.tobytes() for lake in maps}) == ROWS
    _, theirs = pair("FrozenLake-v1", desc=PerEnv(maps), render_mode="ansi")
    assert_same((play(envs, 100), envs.render()), (play(theirs, 100), theirs.render()))


def test_the_class_shows_the_random_map_that_it_plays(make):
    envs = make(manyenv.envs.FrozenLake, 64, env_kwargs={"map_name": None, "is_slippery": False})
    envs.reset()
    envs.set_attr("s", list(range(64)))
    cells, _, terminated, *_ = envs.step(np.zeros(64, int))
    letters = envs.get_attr("desc", [5])[0].ravel()
    assert_same(terminated, np.isin(letters[cells], [b"H", b"G"]))


def test_an_unknown_map_is_refused(make):
    with pytest.raises(ValueError, match=r"map_name must be one of .* got '9x9'"):
        make("FrozenLake-v1", env_kwargs={"map_name": "9x9"})


@pytest.mark.parametrize("env_id", CONTROL)
def test_reset_options(pair, env_id):
    good, bad = {"low": -0.5, "high": 0.25}, [{"low": 1, "high": 0}, {"high": np.inf}]
    if env_id == "Pendulum-v1":
        good, bad = {"x_init": 0.5, "y_init": 7}, [{"x_init": -1.0}, {"y_init": np.inf}]
    bad += [{next(iter(good)): value} for value in ("wide", None, np.nan)]
    ours, theirs = pair(env_id, limit=20)
    theirs.action_space.seed(0)
    actions = theirs.action_space.sample()
    assert_same(*(follow(e, lambda *_: actions, 50, good) for e in (ours, theirs)), atol=1e-5)
    for options in bad:
        with pytest.raises((ValueError, OverflowError)):
            theirs.reset(options=options)
        with pytest.raises((ValueError, manyenv.EnvError), match=r"reset option|uniform"):
            ours.reset(options=options)


ACROBOT = {"LINK_MASS_2": 0.7, "LINK_LENGTH_1": 1.2, "LINK_COM_POS_1": 0.4, "LINK_MOI": 0.8}
ACROBOT |= {"torque_noise_max": [0.0, 0.5, 0.0, 2.0], "book_or_nips": ["nips", "book"] * 2}
ACROBOT |= {"AVAIL_TORQUE": [[-2.0, 0.5, 1.0]] * ROWS, "MAX_VEL_2": 3.0, "dt": 0.1}


@pytest.mark.parametrize(
    ("env_id", "changes", "others"),
    [
        ("Pendulum-v1", {"state": np.array([7.0, -1]), "m": 2.0, "l": 0.7, "g": 3.0}, ["last_u"]),
        ("Acrobot-v1", {"state": np.array([9.0, -2, 0.5, 1]), **ACROBOT}, []),
        ("MountainCar-v0", {"state": np.array([-1.19, -0.05]), "force": 0.002}, ["low", "high"]),
        ("MountainCarContinuous-v0", {"state": np.float32([0.3, 0.06]), "power": 0.003}, []),
        ("FrozenLake-v1", {"s": 14}, ["nrow", "ncol", "desc", "lastaction", "reward_range"]),
        (CLIFFS[0], {"initial_state_distrib": np.full(48, 1 / 48)}, ["s", "nS", "shape"]),
        (TAXI, {"s": 97, "fickle_passenger": True, "fickle_step": True}, ["locs", "desc"]),
        ("Blackjack-v1", {"sab": False, "natural": True}, ["player", "dealer"]),
    ],
)
def test_attributes(pair, env_id, changes, others):
    require(env_id, *changes)
    results, values = [], []
    for envs in pair(env_id, limit=25):
        envs.reset(seed=0)
        envs.action_space.seed(0)
        for name, value in changes.items():
            envs.set_attr(name, value)
        results.append([envs.step(envs.action_space.sample())[:4] for _ in range(60)])
        values.append([np.array(value) for k in (*changes, *others) for value in envs.get_attr(k)])
    assert_same(*results, atol=tolerance(env_id))
    for got, expected in zip(*values, strict=True):
        assert got == pytest.approx(expected) if got.dtype.kind == "f" else (got == expected).all()


def test_hands_can_be_set(pair):
    results = []
    for envs in pair("Blackjack-v1"):
        envs.reset(seed=0)
        envs.set_attr("player", [[1, 10], [1, 5, 5], [1] * 21, [10, 9]])
        envs.set_attr("dealer", [[7, 7, 7], [10, 1], [2, 2], [1, 6]])
        results.append(envs.step(np.array([0, 0, 1, 0]))[:4])
    assert_same(*results)


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", CLIFFS[0], TAXI])
def test_a_state_that_does_not_exist_is_refused(make, env_id):
    envs = make(env_id, 2)
    envs.reset()
    envs.set_attr("s", [0, -1])
    with pytest.raises(manyenv.EnvError, match=r"env 1 .*the state"):
        envs.step([0, 0])


@pytest.mark.parametrize(
    ("env_id", "render_mode"),
    [*((env_id, "rgb_array") for env_id in IDS), *((env_id, "ansi") for env_id in GRIDS)],
)
def test_frames_equal_gymnasiums(pair, env_id, render_mode):
    films = []
    for envs in pair(env_id, rows=2, render_mode=render_mode):
        envs.reset(seed=3)
        envs.action_space.seed(3)
        films.append([envs.render()])
        for _ in range(4):
            envs.step(envs.action_space.sample())
            films[-1].append(envs.render())
    assert_same(*films)


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        ("Pendulum-v1", {"g": np.float32(9.8)}),
        ("FrozenLake-v1", {"is_slippery": PerEnv([True, None, "no", 2])}),
        ("FrozenLake-v1", {"reward_schedule": (1, 0, 0, 5)}),
        ("Blackjack-v1", {"sab": None}),
    ],
)
def test_other_values_run_gymnasiums_env(pair, env_id, kwargs):
    ours, theirs = pair(env_id, path="Python", **kwargs)
    assert_same(*([step[:-1] for step in play(envs, 30)] for envs in (ours, theirs)))


@pytest.mark.parametrize(("name", "value"), [("book_or_nips", "nips"), ("LINK_MASS_1", 2.0)])
def test_a_constant_set_on_gymnasiums_class_is_obeyed(pair, monkeypatch, name, value):
    monkeypatch.setattr(AcrobotEnv, name, value)
    assert_same(*(play(envs, 5) for envs in pair("Acrobot-v1", path="Python")))


def test_a_subclass_is_not_replaced(make, monkeypatch):
    class Heavy(AcrobotEnv):
        pass

    with monkeypatch.context() as patch:
        patch.setattr(gymnasium.spec("Acrobot-v1"), "entry_point", Heavy)
        assert "Python" in repr(make("Acrobot-v1", backend="inline"))
        assert "Acrobot-v1" not in classic.ids()
    monkeypatch.setattr("gymnasium.envs.classic_control.acrobot.AcrobotEnv", Heavy)
    assert "Python" in repr(make("Acrobot-v1", backend="inline"))


def test_maps_and_infos_reach_worker_processes(make, pair):
    kwargs = {"desc": LAKES, "success_rate": 0.5}
    require("FrozenLake-v1", *kwargs)
    envs = make("FrozenLake-v1", ROWS, env_kwargs=kwargs, backend="processes", num_workers=2)
    assert_same(play(envs, 60), play(pair("FrozenLake-v1", **kwargs)[1], 60))
