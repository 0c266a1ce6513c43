import gymnasium
import numpy as np
import pytest
from support.envs import CompiledCounter, Counter, lengths

import manyenv


@pytest.fixture(params=[Counter, CompiledCounter])
def envs(request, make, backend):
    envs = make(
        request.param, 4, backend=backend, env_kwargs=lengths(2, 3, 4, 5), render_mode="ansi"
    )
    envs.reset()
    return envs


def test_call_and_get_attr_answer_in_the_order_asked(envs):
    assert envs.get_attr("length") == (2, 3, 4, 5)
    assert envs.call("scaled_length", 10, plus=1, env_ids=[3, 0, 2]) == (51, 21, 41)
    assert envs.get_attr("length", env_ids=1) == (3,)
    assert envs.get_attr("length", env_ids=[]) == ()


def test_set_attr_spreads_a_list_and_repeats_anything_else(envs):
    envs.set_attr("length", 9)
    envs.set_attr("length", [1, 7], env_ids=[3, 0])
    assert envs.get_attr("length") == (7, 9, 9, 1)
    assert envs.step([0] * 4)[2].tolist() == [False, False, False, True]
    with pytest.raises(ValueError, match="2 values for 4 envs"):
        envs.set_attr("length", [1, 2])


def test_only_the_chosen_rows_render(envs):
    envs.step([0] * 4)
    assert envs.render_mode == "ansi"
    assert envs.render(env_ids=[2]) == ("1 of 4",)
    assert envs.get_attr("renders") == (0, 0, 1, 0)


def test_a_failed_call_leaves_the_episodes_running(envs):
    with pytest.raises(manyenv.EnvError, match=r"env 2 failed in call\('missing'\)") as caught:
        envs.call("missing", env_ids=[2])
    assert caught.value.env_id == 2
    with pytest.raises(manyenv.EnvError):
        envs.call("missing")
    assert envs.step([0] * 4)[0].tolist() == [[1, 1]] * 4
    assert envs.get_attr("length") == (2, 3, 4, 5)


@pytest.mark.parametrize(
    ("env_ids", "message"),
    [
        ([2], "rows are 0 to 1"),
        ([-1], "names env -1"),
        ([1, 1], "more than once"),
        ([True], "integers"),
    ],
)
def test_bad_env_ids(make, env_ids, message):
    with pytest.raises(ValueError, match=message):
        make(Counter, 2, backend="inline").get_attr("length", env_ids)


def test_attributes_are_found_under_wrappers(make, backend):
    envs = make(lambda: gymnasium.make("Pendulum-v1"), 2, backend=backend)
    envs.set_attr("g", [1.0, 2.0])
    assert envs.call("get_wrapper_attr", "g") == (1.0, 2.0)


def test_each_env_gets_its_own_copy_of_an_argument(make, backend):
    class Spends(Counter):
        def __init__(self, purse):
            super().__init__()
            self.left = self.spend(purse)

        def spend(self, purse):
            purse["coins"] -= 1
            return purse["coins"].item()

    purse = {"coins": np.array([10])}
    envs = make(Spends, 4, backend=backend, env_kwargs={"purse": purse})
    assert envs.get_attr("left") == envs.call("spend", purse) == (9, 9, 9, 9)
    assert purse["coins"].item() == 10
