"""`to_jax` is pure over compile=True envs whose rows have a fixed size."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import manyenv
from manyenv.core.errors import Unsupported

ROWS = 4


def cart_pole():
    return gymnasium.make("CartPole-v1", max_episode_steps=15)


class Diary(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.entries = []
        return 0, {}

    def step(self, action):
        self.entries.append(action)
        return 0, float(len(self.entries)), False, False, {}


class Courier(gymnasium.Env):
    """In columns, it replaces an array and clears a pointer. Now and then it leaves them."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gymnasium.spaces.Discrete(30)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.parcel = self.np_random.uniform(size=2), np.ones(2)
        return self.place.astype(np.float32), {}

    def step(self, action):
        self.place = self.place + action % 3
        if self.parcel is not None:
            self.place = self.place + self.parcel
        if action == 29:
            raise ValueError("no such road")
        if action == 2:
            self.parcel = None
        if self.place[0] % 1 < 0.06:
            while self.place[1] > 1:
                self.place = self.place * 0.7
        return self.place.astype(np.float32), float(action), bool(self.place[0] > 12), False, {}


@pytest.fixture(scope="module")
def envs():
    with manyenv.make(cart_pole, ROWS, compile=True, episode_stats=True) as envs:
        yield envs


@pytest.fixture(scope="module")
def sim(envs):
    return manyenv.to_jax(envs)


def play(sim, state, steps=40):
    def step(state, t):
        state, ts = sim.step(state, (jnp.arange(ROWS) + t // 3) % 2)
        return state, (ts.obs, ts.reward, ts.terminated, ts.truncated, ts.info["episode"]["r"])

    return jax.lax.scan(step, state, jnp.arange(steps))


def assert_equal(got, expected):
    jax.tree.map(np.testing.assert_array_equal, got, expected)


def test_an_old_state_goes_on_as_python_would(sim):
    assert sim.is_pure
    with manyenv.to_jax(
        manyenv.make(cart_pole, ROWS, backend="inline", episode_stats=True)
    ) as host:
        expected = play(host, play(host, host.init(3)[0], 7)[0])[1]
    middle, _ = play(sim, sim.init(3)[0], 7)
    play(sim, sim.init(8)[0])
    for _ in range(2):
        assert_equal(play(sim, middle)[1], expected)


def test_any_state_goes_on_as_the_pool_would_whatever_came_between():
    rows, random = 260, np.random.default_rng(0)  # Two tiles.
    settings = {"backend": "inline", "autoreset_mode": "SameStep"}
    with (
        manyenv.make(Courier, rows, **settings) as python,
        manyenv.make(Courier, rows, compile=True, **settings) as envs,
    ):
        assert "Its state is in columns" in envs.explain()
        sim = manyenv.to_jax(envs)
        python.reset(seed=5)
        actions = random.choice(3, (30, rows), p=[0.45, 0.45, 0.1])
        expected = [python.step(batch)[:4] for batch in actions]
        states, turn = [sim.init(5)[0]], 0
        for _ in range(300):
            event = random.integers(25)
            if event == 0:
                jax.block_until_ready(states[turn])
                envs.reset(seed=1)
            elif event == 1:
                with pytest.raises(Exception, match=r"(?s)env 259 failed in step.*no such road"):
                    jax.block_until_ready(sim.step(states[turn], np.arange(rows) // 259 * 29))
            elif event < 5:
                turn = random.integers(min(len(states), len(actions)))
            state, ts = sim.step(states[turn], actions[turn])
            assert_equal(tuple(ts[:4]), expected[turn])
            states[turn + 1 : turn + 2] = [state]
            turn = (turn + 1) % len(actions)
        assert len(states) > len(actions)


def test_a_state_from_within_a_rollout_outlives_it(envs, sim):
    expected, states = play(sim, sim.init(2)[0])[1], []

    def policy(obs):
        states.append(jax.block_until_ready(sim.init(2)[0]))
        return np.zeros(ROWS, int)

    with pytest.raises(RuntimeError, match="cannot go on"):
        manyenv.evaluate(envs, policy, ROWS)
    assert_equal(play(sim, states[-1])[1], expected)


def test_ended_rows_are_refused_in_same_step_mode_every_time(envs, sim):
    manual = manyenv.to_jax(envs, "Disabled")
    state, ts = manual.step(manual.init(0)[0], np.zeros(ROWS, int))
    while not ts.terminated.any():
        state, ts = manual.step(state, np.zeros(ROWS, int))
    for _ in range(2):
        with pytest.raises(Exception, match="reset"):
            jax.block_until_ready(sim.step(state, np.zeros(ROWS, int)))


def test_vmap_gives_what_each_lane_gives_alone(sim):
    def run(seed):
        return play(sim, sim.init(seed)[0], 20)[1]

    alone = [run(seed) for seed in (1, 50)]
    assert_equal(jax.vmap(run)(jnp.array([1, 50])), jax.tree.map(lambda *x: np.stack(x), *alone))


def test_resting_rows_show_their_own_state(sim):
    state, obs = sim.init(jax.random.key(0))
    sim.init(1)
    _, after = sim.reset(state, jnp.arange(ROWS) == 0)
    np.testing.assert_array_equal(after[1:], obs[1:])
    assert (after[0] != obs[0]).all()


def test_what_it_cannot_do_is_refused(envs, sim):
    state, _ = sim.init(0)
    with pytest.raises(Exception, match="not from this pool"):
        jax.block_until_ready(sim.step(jnp.zeros_like(state), jnp.zeros(ROWS, int)))
    with pytest.raises(Exception, match="needs a seed"):
        jax.block_until_ready(sim.init(None))
    with pytest.raises(Exception, match=r"below 2\*\*63"):
        jax.block_until_ready(sim.init(2**70))
    with pytest.raises(Unsupported, match="JAX's state"):
        envs.get_attr("state")
    assert_equal(play(sim, state, 3)[1], play(sim, sim.init(0)[0], 3)[1])


def test_a_row_that_grows_stays_in_the_pool():
    with manyenv.to_jax(manyenv.make(Diary, ROWS, compile=True)) as sim:
        assert not sim.is_pure
        state, _ = sim.step(sim.init(0)[0], jnp.zeros(ROWS, int))
        assert sim.step(state, jnp.zeros(ROWS, int))[1].reward.tolist() == [2.0] * ROWS


def test_the_pool_still_explains_itself(envs, sim):
    assert sim.is_pure
    assert "equal to Python" in envs.explain()
