import pytest

import manyenv
from manyenv.frontend.families import atari

PONG = "ALE/Pong-v5"


@pytest.mark.parametrize(
    ("kwargs", "error", "message"),
    [
        ({"frame_skip": 2}, TypeError, "Did you mean 'frameskip'"),
        ({"num_threads": 2}, TypeError, "num_workers"),
        ({"obs_type": "ram"}, TypeError, "factory"),
        ({"frameskip": (2, 5)}, TypeError, "frameskip must be an integer"),
        ({"grayscale": "no"}, TypeError, "True or False"),
        ({"stack_num": 0}, ValueError, "stack_num must be from 1"),
        ({"noop_max": 2**31}, ValueError, "noop_max must be from 0"),
        ({"img_height": 10**5, "img_width": 10**5}, ValueError, "too large"),
        ({"repeat_action_probability": float("nan")}, ValueError, "from 0 to 1"),
        ({"render_mode": "rgb"}, ValueError, "'rgb_array'"),
        ({"game": "MsPacman"}, ValueError, "Did you mean 'ms_pacman'"),
        # ALE would exit the process.
        ({"game": "warlords"}, ValueError, "single player"),
    ],
)
def test_a_bad_argument_is_named(kwargs, error, message):
    with pytest.raises(error, match=message):
        manyenv.make(PONG, env_kwargs=kwargs)


@pytest.mark.parametrize("env_id", ["ALE/Pongg-v5", "ale/pong-v5", "Pong-v5"])
def test_a_bad_id_gets_the_nearest(env_id):
    with pytest.raises(ValueError, match=f"Did you mean '{PONG}'"):
        manyenv.make(env_id)


def test_the_list_of_ids():
    assert PONG in atari.ids()
    assert "PongNoFrameskip-v4" not in atari.ids()


def test_ids_need_no_import_and_gymnasium_is_left_alone(run_script):
    run_script("""
        import sys
        import gymnasium
        import manyenv

        assert "ale_py" not in sys.modules
        with manyenv.make("PongNoFrameskip-v4", backend="inline") as raw:
            assert raw.single_observation_space.shape == (210, 160, 3)
        shared = dict(gymnasium.vector.VectorEnv.metadata)
        left_open = manyenv.make("ALE/Pong-v5", autoreset_mode="SameStep")
        assert left_open.reset()[0].shape == (1, 4, 84, 84)
        assert gymnasium.vector.VectorEnv.metadata == shared
        assert "cv2" not in sys.modules
    """)


def test_a_missing_extra_names_the_install_command(run_script):
    printed = run_script("""
        import sys
        from manyenv import make

        # Gone from the path are all packages that have not been imported yet.
        sys.path[:] = [entry for entry in sys.path if "site-packages" not in entry]
        for env_id in "ALE/Pong-v5", "Pong-v5", "Breakout-v4", "CartPol-v1":
            try:
                make(env_id)
            except (ModuleNotFoundError, ValueError) as error:
                print('pip install "manyenv[atari]"' in str(error))
    """)
    assert printed.split() == ["True", "True", "True", "False"]


def test_a_module_may_register_the_name_of_a_game(tmp_path, run_script):
    (tmp_path / "own_games.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('Pong-v5', 'gymnasium.envs.classic_control:AcrobotEnv')\n"
    )
    run_script("""
        import manyenv

        with manyenv.make("own_games:Pong-v5", wrappers=[lambda e: e], backend="inline") as envs:
            assert envs.single_observation_space.shape == (6,)
    """)
