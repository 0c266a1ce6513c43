import re
import zlib

import numpy as np
import pytest
from support.compare import assert_same

from manyenv.sources.atari.env import AtariEnv
from manyenv.sources.atari.twister import Twister

# Sticky enough that the held action is seldom the last one given.
KWARGS = {"repeat_action_probability": 0.9, "life_loss_info": True, "render_mode": "rgb_array"}


def go_on(env, actions):
    results = [env.render(), env.np_random.random()]
    for action in actions:
        results.append(env.step(action))
        if any(results[-1][2:4]):
            results.append(env.reset())
    return results


@pytest.mark.parametrize("game", ["breakout", "berzerk"])
def test_a_state_decides_the_future_in_any_env(game):
    env, other = AtariEnv(40, game=game, **KWARGS), AtariEnv(40, game=game, **KWARGS)
    env.reset(seed=0)
    rng = np.random.default_rng(0)
    for _ in range(15):
        state = env.get_state()
        assert {type(value) for value in state.values()} <= {np.ndarray, int, float, bool, bytes}
        actions = rng.integers(env.action_space.n, size=13)
        expected = go_on(env, actions)
        other.set_state(state)
        assert_same(other.get_state(), state)
        assert_same(go_on(other, actions), expected)
        go_on(other, actions[:3])


def test_a_state_that_does_not_fit_changes_nothing():
    env = AtariEnv(game="pong")
    env.reset(seed=0)
    state = env.get_state()
    for misfit, message in (
        (AtariEnv(game="breakout").get_state(), "game='breakout'"),
        (state | {"emulator": state["emulator"][:-100]}, "damaged"),
        (state | {"stack": state["stack"][1:]}, "damaged"),
        ({}, "lacks"),
    ):
        with pytest.raises(ValueError, match=message):
            env.set_state(misfit)
        assert_same(env.get_state(), state)


def test_a_state_that_is_not_known_is_refused():
    env = AtariEnv(game="pong")
    env.ale.act(0)
    with pytest.raises(RuntimeError, match="not known"):
        env.get_state()


def test_one_generator_in_the_layouts_of_two_libraries():
    twister = Twister.seeded(3)
    old = twister.state()[:-1]
    for _ in range(5):
        twister.fraction()
    # GCC's library saves a block and a place in it. The standard form is the last 624 words.
    standard = Twister([*old[5:], *twister.state()[:5]])
    assert standard.is_in_step_with(twister)
    assert standard.fraction() == twister.fraction()
    twister.fraction()
    assert not standard.is_in_step_with(twister)


def test_a_state_from_another_library_is_refused():
    env = AtariEnv(game="pong")
    state = env.get_state()
    text = re.findall(rb"[0-9 ]{1000,}", state["emulator"])[-1]
    words = text.split()
    other = state["emulator"].replace(
        text, b" ".join([*words, b"1"][: 624 if len(words) == 625 else 625])
    )
    with pytest.raises(ValueError, match=r"another C\+\+ library"):
        env.set_state(state | {"emulator": other, "checksum": zlib.crc32(other)})
    assert_same(env.get_state(), state)
