"""Every path gives what `gymnasium.make_vec` gives, and so what the others give."""

import gymnasium
import numpy as np
import pytest
from support.compare import assert_same, play

BREAKOUT = "ALE/Breakout-v5"
INFO_KEYS = ("lives", "frame_number", "episode_frame_number")
# What takes each path, and how `repr` names it.
PATHS = {(): "native in lockstep,", ("rest",): "native,", ("call",): "Python,"}
SHORT = {"max_num_frames_per_episode": 108, "episodic_life": True}


def every_path(make, env_id, n, **settings):
    for require, name in PATHS.items():
        backend = "inline" if "call" in require else "auto"
        envs = make(env_id, n, require=require, backend=backend, **settings)
        assert name in repr(envs)
        yield envs


def reference(env_id, n, **kwargs):
    return gymnasium.make_vec(f"ale_py:{env_id}", n, **kwargs)


@pytest.fixture(autouse=True)
def _shared_metadata(monkeypatch):
    """ale-py's own vector env writes to it."""
    monkeypatch.setattr(gymnasium.vector.VectorEnv, "metadata", {})


def assert_like_reference(got, expected):
    for step, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
        for a, b in zip(ours[:-1], theirs[:-1], strict=True):
            assert np.array_equal(a, b), step
        for key in INFO_KEYS:
            assert_same(ours[-1][key], theirs[-1][key], f"step {step}, {key}")


@pytest.mark.parametrize(
    ("game", "kwargs"),
    [
        ("Breakout", {}),
        ("Breakout", {**SHORT, "grayscale": False, "maxpool": False, "img_width": 60}),
        ("Pong", {"continuous": True, "frameskip": 3, "noop_max": 0, "use_fire_reset": False}),
        ("Berzerk", {"reward_clipping": False, "stack_num": 1, "full_action_space": True}),
    ],
)
def test_every_path_equals_make_vec(make, game, kwargs):
    env_id = f"ALE/{game}-v5"
    theirs = reference(env_id, 1, **kwargs)
    expected = play(theirs, 180, seed=3)
    assert any(step[1].any() or step[2].any() for step in expected[1:])
    for envs in every_path(make, env_id, 1, env_kwargs=kwargs):
        assert envs.single_observation_space == theirs.single_observation_space
        assert envs.single_action_space == theirs.single_action_space
        assert_like_reference(play(envs, 180, seed=3), expected)


def test_the_paths_agree_in_every_mode(make, mode):
    runs = [
        play(envs, 70)
        for envs in every_path(make, BREAKOUT, 2, autoreset_mode=mode, env_kwargs=SHORT)
    ]
    steps = [step for step in runs[0] if len(step) == 5]
    assert any(step[2].any() for step in steps)
    assert any(step[3].any() for step in steps)
    assert_same(runs[1], runs[0])
    assert_same(runs[2], runs[0])


def test_same_step_keeps_the_true_last_observation_and_info(make):
    got = play(make(BREAKOUT, 2, autoreset_mode="SameStep", env_kwargs=SHORT), 60)
    expected = play(reference(BREAKOUT, 2, autoreset_mode="SameStep", **SHORT), 60)
    assert_like_reference(got, expected)
    ends = 0
    for (*_, terminated, truncated, info), theirs in zip(got[1:], expected[1:], strict=True):
        for row in np.flatnonzero(terminated | truncated):
            ends += 1
            assert np.array_equal(info["final_obs"][row], theirs[-1]["final_obs"][row])
            assert info["final_info"]["lives"][row] == (4 if terminated[row] else 5)
            assert info["lives"][row] == 5
    assert ends >= 2


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_time_limit_truncates_and_the_paths_agree(make, mode):
    settings = {"max_episode_steps": 7, "autoreset_mode": mode, "backend": "inline"}
    native = play(make(BREAKOUT, **settings), 23)
    truncations = [t for t, step in enumerate(native[1:], 1) if step[3][0]]
    assert truncations == ([7, 15, 23] if mode == "NextStep" else [7, 14, 21])
    assert_same(play(make(BREAKOUT, require=["call"], **settings), 23), native)


def test_life_loss_info_ends_an_episode_but_not_the_game(make):
    kwargs = {"life_loss_info": True}
    settings = {"env_kwargs": kwargs, "autoreset_mode": "SameStep", "backend": "inline"}
    native = play(make(BREAKOUT, **settings), 260)
    expected = play(reference(BREAKOUT, 1, autoreset_mode="SameStep", **kwargs), 260)
    assert_like_reference(native, expected)
    assert [step[4]["lives"][0] for step in native[1:] if step[2][0]][:5] == [4, 3, 2, 1, 5]
    assert_same(play(make(BREAKOUT, require=["call"], **settings), 260), native)


def test_a_row_does_not_depend_on_backend_or_pool_size(make):
    actions = np.random.default_rng(0).integers(4, size=(50, 3))

    def last_row(n, **settings):
        envs = make(BREAKOUT, n, env_kwargs=SHORT, **settings)
        envs.reset(seed=10 - n)
        return [[value[-1] for value in envs.step(row[-n:])[:4]] for row in actions]

    alone = last_row(1, backend="inline")
    assert_same(last_row(3), alone)
    assert_same(last_row(2, backend="processes", num_workers=2), alone)
    assert_same(last_row(1, backend="processes", require=["rest"]), alone)
    assert_same(last_row(1, require=["snapshot"]), alone)


def test_seeds_under_a_mask_and_large_seeds(make):
    def episode(envs, row, **reset):
        before = envs.step([0, 0])[0] if "mask" in reset else None
        first, _ = envs.reset(**reset)
        assert before is None or np.array_equal(first[1 - row], before[1 - row])
        steps = [envs.step([t % 4] * 2) for t in range(12)]
        return [(step[0][row].tobytes(), step[4]["frame_number"][row]) for step in steps]

    runs = []
    for envs in every_path(make, BREAKOUT, 2):
        run = episode(envs, 0, seed=[2**100 + 1, 0])
        assert episode(envs, 1, seed=2**100, mask=[False, True]) == run
        runs.append(run)
    assert runs[0] == runs[1] == runs[2]
    # Not the low bits alone.
    assert episode(envs, 0, seed=[1, None]) != run


def test_the_first_reset_may_have_a_mask(make):
    envs = make(BREAKOUT, 2)
    first, info = envs.reset(seed=np.random.SeedSequence(1), mask=[False, True])
    assert not first[0].any()
    assert info["_lives"].tolist() == [False, True]
    _, again = envs.reset(seed=np.random.SeedSequence(1))
    assert again["frame_number"][1] == info["frame_number"][1]


def test_unseeded_rows_have_sticky_actions_of_their_own(make):
    """Left alone, ALE seeds them all from the clock."""
    envs = make("ALE/Pong-v5", 2, env_kwargs={"noop_max": 0, "repeat_action_probability": 0.8})
    envs.reset()
    frames = [envs.step([2 + t % 2] * 2)[0] for t in range(80)]
    assert any(not np.array_equal(*pair) for pair in frames)


@pytest.mark.parametrize(
    ("lives", "settings"),
    [
        ({"episodic_life": True}, {}),
        ({"life_loss_info": True}, {}),
        ({"life_loss_info": True}, {"require": ["call"], "backend": "inline"}),
    ],
    ids=["lockstep", "native", "Python"],
)
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_info_tells_of_whole_games(make, lives, settings, mode):
    kwargs = {**lives, "max_num_frames_per_episode": 1400}
    envs = make("ALE/SpaceInvaders-v5", env_kwargs=kwargs, autoreset_mode=mode, **settings)
    envs.reset(seed=0)
    score, length, games, endings = 0, 0, [], 0
    for _ in range(400):
        _, reward, terminated, truncated, info = envs.step([4])
        if info["valid"][0]:
            info = info.get("final_info", info)
            score, length = score + info["raw_reward"][0], length + 1
            endings += terminated[0] or truncated[0]
            assert reward[0] == np.sign(info["raw_reward"][0])
            assert (info["game_score"][0], info["game_length"][0]) == (score, length)
            if info["game_over"][0]:
                games.append(score)
                score = length = 0
    assert max(games) >= 5
    assert (endings > len(games)) == ("life_loss_info" in lives)
