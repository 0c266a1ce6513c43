import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.compare import assert_same
from support.envs import NESTED, CompiledCounter, Counter, Echo

NAN = float("nan")
BOX = spaces.Box(-1, 1, (2,))


@pytest.mark.parametrize("env", [Counter, CompiledCounter])
def test_bad_actions_are_refused_before_any_env_moves(make, backend, env):
    envs = make(env, 3, backend=backend)
    envs.reset()
    for actions, message in [
        ([0, 1], "3 envs, got 2: env 2 has none"),
        ([0, 1, 0, 1], "3 envs, got 4"),
        (1, "3 envs, got a scalar"),
        ([0, 7, 0], "env 1: action 7 is out of range"),
        (np.array([0, 1, -1]), "env 2: action -1 is out of range"),
        (np.array([0, 2**63, 0], np.uint64), "env 1: action must fit int64"),
        ([0, NAN, 0], "env 1: action must fit int64, got nan"),
        ([0, 0, 0.5], "env 2: action must fit int64, got 0.5"),
        (np.zeros((3, 1), int), r"env 0: action must have shape \(\)"),
        (["0", "1", "0"], "must hold real numbers"),
        ([0, None, 0], "must hold real numbers"),
        ([0, [1], 0], "cannot be read as an array"),
    ]:
        for call in envs.step, envs.send:
            with pytest.raises(ValueError, match=message):
                call(actions)
    assert envs.step([0, 1, 0])[0].tolist() == [[1, 1]] * 3


@pytest.mark.parametrize(
    ("space", "actions", "message"),
    [
        (BOX, [[0, 0], [0, NAN]], "env 1: action is NaN"),
        (BOX, np.zeros(2), r"must have shape \(2,\)"),
        (spaces.Discrete(3, start=-1), [-1, 2], "env 1: action 2 is out of range"),
        (spaces.Discrete(3, start=5), [4, 5], "env 0: action 4 is out of range"),
        (spaces.MultiDiscrete([5, 2]), [[4, 1], [0, 2]], r"env 1: action \[0 2\] is out of range"),
        (spaces.MultiBinary(1), [[1], [2]], "env 1: .*out of range"),
        (spaces.MultiBinary(1), [[1], [256]], "env 1: action must fit int8"),
        (spaces.Dict(a=BOX), {"a": [[0, NAN], [0, 0]]}, r"env 0: action\['a'\] is NaN"),
        (spaces.Dict(a=BOX), [{"a": [0, 0]}] * 2, "must be a dict with keys"),
        (NESTED, ([0, 1], np.zeros((2, 2))), "must be a tuple of 3"),
        (spaces.Text(3), ("a", 1), "env 1: action must be a str"),
        (spaces.Text(3), "ab", "expected a tuple"),
        (spaces.OneOf([BOX]), [(0, [0, 0]), (1, [0, 0])], "env 1: action must be .index below 1"),
    ],
)
def test_bad_actions_in_other_spaces(make, space, actions, message):
    envs = make(lambda: Echo(space), 2, backend="inline")
    envs.reset()
    with pytest.raises(ValueError, match=message):
        envs.step(actions)


def test_box_actions_may_overshoot(make):
    envs = make(lambda: Echo(BOX), 2, backend="inline")
    envs.reset()
    assert envs.step([[5, -5], [np.inf, 0]])[0].tolist() == [[5, -5], [np.inf, 0]]


def test_every_form_of_a_batch_gives_the_same(make, backend):
    envs = make("CartPole-v1", 3, backend=backend)

    def result(actions):
        envs.reset(seed=0)
        return envs.step(actions)

    plain = np.array([1, 0, 1])
    strided = np.array([1, 9, 0, 9, 1])[::2]
    for actions in (
        [1, 0, 1],
        (1, 0, 1),
        strided,
        *(plain.astype(t) for t in ["i4", "u1", "?", "f4", ">i8"]),
    ):
        assert_same(result(actions), result(plain))


def test_an_env_may_keep_or_change_its_action(make, backend):
    class Keeps(gymnasium.Wrapper):
        def step(self, action):
            self.first = getattr(self, "first", action)
            action *= 2
            return super().step(action)

    envs = make("Pendulum-v1", 2, backend=backend, wrappers=[Keeps])
    envs.reset()
    actions = np.ones((2, 1), np.float32)
    envs.step(actions), envs.step(actions * 0)
    assert actions.tolist() == [[1], [1]]
    assert np.array(envs.get_attr("first")).tolist() == [[2], [2]]


@pytest.mark.parametrize(
    ("space", "good", "bad", "message"),
    [
        (spaces.Discrete(3), 2, -1, "-1 is out of range"),
        (spaces.Discrete(3), 0, 3, "3 is out of range"),
        (spaces.Discrete(3, start=-4), -4, -5, "-5 is out of range"),
        (spaces.MultiDiscrete([2, 5]), [1, 4], [2, 0], "is out of range"),
        (spaces.Box(-1, 1, (2,)), [9, -np.inf], [0, np.nan], "is NaN"),
    ],
)
def test_send_checks_a_batch_that_has_the_dtype_of_its_space(make, space, good, bad, message):
    class Keeps(Counter):
        action_space = space

        def step(self, action):
            self.action = action
            return super().step(0)

    envs = make(Keeps, 3, backend="inline")
    envs.reset()
    with pytest.raises(ValueError, match=f"env 0: action .*{message}"):
        envs.send(np.array([good, bad], space.dtype), [2, 0])
    envs.send(np.array([good], space.dtype), [1])
    envs.recv()
    np.testing.assert_array_equal(envs.get_attr("action", [1]), [good])
