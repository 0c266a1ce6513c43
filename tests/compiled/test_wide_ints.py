"""Hand-written generators and hashes give Python's values, in a `CompiledEnv` and unchanged."""

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces

import manyenv

MASK32, MASK64 = 0xFFFFFFFF, 2**64 - 1
ZOBRIST = [(i + 1) * 0x9E3779B97F4A7C15 & MASK64 for i in range(4)]


def u32(x):
    return x & MASK32


def u64(x):
    return x & MASK64


def rotl(x, k):
    return (x << k) | (x >> (64 - k))


def times(x, factor):
    return x * factor


class Base(manyenv.CompiledEnv):
    observation_space = spaces.Box(0, 2**63 - 1, (1,), np.int64)
    action_space = spaces.Discrete(4)
    h: int
    out: int

    def start(self):
        self.h, self.out = int(self.np_random.integers(1, 2**62)), 0

    def advance(self, action):
        self.out = self.draw(action)
        return self.out / 2**63, self.out % 50 == 0

    def observe(self):
        return (self.out,)


class SplitMix(Base):
    GAMMA = 0x9E3779B97F4A7C15

    def draw(self, action):
        self.h = z = u64(self.h + self.GAMMA + action)
        z = u64((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9)
        z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & MASK64
        return (z ^ (z >> 31)) >> 11


class Xoshiro(Base):
    s = manyenv.array(4, np.uint64)

    def start(self):
        self.s[:] = self.np_random.integers(1, 2**62, 4)

    def draw(self, action):
        a, b, c, d = int(self.s[0]), int(self.s[1]), int(self.s[2]), int(self.s[3])
        result, t = u64(u64(rotl(u64(b * 5), 7)) * 9), u64(b << 17)
        c ^= a
        d ^= b
        self.s[0], self.s[1], self.s[2], self.s[3] = a ^ d, b ^ c, c ^ t, u64(rotl(d, 45))
        return result % (1000 + action)


class Pcg32(Base):
    def draw(self, action):
        old, self.h = self.h, (self.h * 6364136223846793005 + 1442695040888963407) & MASK64
        shifted, turn = u32(((old >> 18) ^ old) >> 27), old >> 59
        return u32((shifted >> turn) | (shifted << (-turn & 31)))


class Fnv(Base):
    def draw(self, action):
        h = 0xCBF29CE484222325
        for i in range(8):
            h = times(h ^ (self.h + action >> 8 * i & 255), 0x100000001B3)
        self.h = u32(h) ^ ZOBRIST[action]
        return self.h & MASK32


class Murmur(Base):
    def draw(self, action):
        self.h = self.h * 0xCC9E2D51 + action
        self.h *= 0x1B873593
        self.h &= MASK32
        self.h ^= self.h >> 16
        return u32(self.h * 0x85EBCA6B)


class Lcg(Base):
    multiplier: int = 25214903917
    modulus: int = 2**48

    def draw(self, action):
        self.h = (self.multiplier * self.h + 11 + action) % self.modulus
        return self.h >> 16


class Unmasked(Base):
    def draw(self, action):
        self.h = self.h * 1000003 + action
        return self.low()

    def low(self):
        return self.h >> 8 & MASK32


def as_plain_env(cls):
    """The same methods, in an ordinary env."""

    class Plain(gymnasium.Env):
        observation_space, action_space = cls.observation_space, cls.action_space
        start, advance, draw = cls.start, cls.advance, cls.draw
        GAMMA, multiplier, modulus, low = SplitMix.GAMMA, Lcg.multiplier, Lcg.modulus, Unmasked.low

        def __init__(self):
            self.h, self.out, self.s = 0, 0, np.zeros(4, np.uint64)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.start()
            return np.array([self.out]), {}

        def step(self, action):
            return (
                np.array([(result := self.advance(int(action)), self.out)[1]]),
                *result,
                False,
                {},
            )

    return Plain


def assert_steps_alike(pool, reference, steps=40):
    for actions in np.random.default_rng(0).integers(4, size=(steps, 3)):
        for got, expected in zip(pool.step(actions)[:4], reference.step(actions), strict=False):
            np.testing.assert_array_equal(got, expected)


def started(pool, cls):
    reference = gymnasium.vector.SyncVectorEnv([as_plain_env(cls)] * 3)
    np.testing.assert_array_equal(pool.reset(seed=[1, 2, 3])[0], reference.reset(seed=[1, 2, 3])[0])
    return reference


@pytest.mark.parametrize("cls", [SplitMix, Xoshiro, Pcg32, Fnv, Murmur, Lcg])
def test_generators_and_hashes(cls):
    with manyenv.make(cls, 3) as pool:
        assert_steps_alike(pool, reference := started(pool, cls))
        assert pool.get_attr("h") == reference.get_attr("h")
    in_python = gymnasium.vector.SyncVectorEnv([cls] * 3)
    assert_steps_alike(in_python, started(in_python, cls))


@pytest.mark.parametrize("is_plain", [False, True])
def test_a_wide_field_outlives_calls_and_snapshots(is_plain, tmp_path):
    cls = Unmasked
    env, settings = (as_plain_env(cls), {"compile": True}) if is_plain else (cls, {})
    with manyenv.make(env, 3, **settings) as pool:
        assert_steps_alike(pool, reference := started(pool, cls), 20)
        assert pool.call("draw", 1) == reference.call("draw", 1)
        pool.snapshot().save(tmp_path / "saved")
        pool.step(np.zeros(3, int))
        pool.restore(manyenv.Snapshot.load(tmp_path / "saved", allow_pickle=True))
        assert_steps_alike(pool, reference, 5)
        for each in pool, reference:
            each.set_attr("h", [2**64 - 1, -5, 2**100])
        assert pool.get_attr("h") == (2**64 - 1, -5, 2**100)
        assert_steps_alike(pool, reference, 5)


@pytest.mark.parametrize("is_plain", [False, True])
def test_a_wide_field_is_part_of_a_pure_state(is_plain):
    cls = Unmasked
    env, settings = (as_plain_env(cls), {"compile": True}) if is_plain else (cls, {})
    reference = gymnasium.vector.SyncVectorEnv([as_plain_env(cls)] * 3, autoreset_mode="SameStep")
    actions = np.random.default_rng(0).integers(4, size=(60, 3))
    reference.reset(seed=1)
    expected = np.stack([reference.step(batch)[0] for batch in actions])
    with jax.enable_x64(), manyenv.to_jax(manyenv.make(env, 3, **settings)) as sim:
        assert sim.is_pure
        middle, _ = jax.lax.scan(sim.step, sim.init(1)[0], actions[:30])
        for _ in range(2):
            _, steps = jax.lax.scan(sim.step, middle, actions[30:])
            np.testing.assert_array_equal(steps.obs, expected[30:])


def test_an_info_holds_ints_on_both_sides_of_64_bits():
    class Reporting(as_plain_env(SplitMix)):
        def step(self, action):
            return *super().step(action)[:4], {"all": [self.h, 1], "half": self.h >> 1, "h": self.h}

    with (
        manyenv.make(Reporting, 3, compile=True) as pool,
        manyenv.make(Reporting, 3, backend="inline") as python,
    ):
        pool.reset(seed=0)
        python.reset(seed=0)
        for actions in np.random.default_rng(0).integers(4, size=(10, 3)):
            np.testing.assert_equal(pool.step(actions)[4], python.step(actions)[4])


def test_check_compares_wide_fields():
    manyenv.check(Unmasked, steps=30)


class Counter(Base):
    calls = manyenv.array(1, np.int64)

    def start(self):
        self.h = 1

    def draw(self, action):
        self.h *= 1 + 999 * action
        return 1

    def cubed(self):
        self.calls[0] += 1
        return self.h**3


def test_a_compiled_call_that_overflows_gives_pythons_result():
    with manyenv.make(Counter, 256, backend="inline") as pool:
        pool.reset(seed=0)
        for _ in range(6):
            pool.call("cubed")
        assert "call('cubed') runs as machine code" in pool.explain()
        for _ in range(3):
            pool.step(np.arange(256) == 100)
        assert pool.call("cubed") == (1,) * 100 + (10**27,) + (1,) * 155
        assert np.array_equal(pool.get_attr("calls"), np.full((256, 1), 7))
