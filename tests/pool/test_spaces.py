"""Every space, as observation and as action."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, utils
from support.compare import assert_same, play
from support.envs import NESTED, Echo, Scripted, Words, only_in

import manyenv

GRAPH = spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3))
FIXED = spaces.Dict(
    scalar=spaces.Box(-1, 1, ()),
    half=spaces.Box(-1, 1, (2,), np.float16),
    truth=spaces.Box(0, 1, (2,), bool),
    shifted=spaces.Discrete(3, start=-5),
    grid=spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [-2, 3]]),
    bits=spaces.MultiBinary((2, 3)),
    nested=NESTED,
)
VARIABLE = spaces.Dict(
    text=spaces.Text(8),
    graph=GRAPH,
    image=spaces.Box(0, 255, (4, 4, 3), np.uint8),
    items=spaces.Sequence(spaces.Dict(a=spaces.Discrete(3))),
    stacked=spaces.Sequence(spaces.Box(0, 1, (2,)), stack=True),
    either=spaces.OneOf((spaces.Discrete(2), spaces.Box(0, 1, (3,)))),
)


@pytest.mark.parametrize(
    "space",
    [FIXED, VARIABLE, NESTED, spaces.Text(5), spaces.Discrete(3, start=4), FIXED["half"]],
    ids=["fixed", "variable", "nested", "text", "discrete", "half"],
)
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_results_equal_sync_vector_envs(make, backend, space, mode):
    envs = make(lambda: Echo(space), 3, backend=backend, autoreset_mode=mode)
    theirs = SyncVectorEnv([lambda: Echo(space)] * 3, autoreset_mode=mode)
    assert (envs.observation_space, envs.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    got, expected = play(envs, 12), play(theirs, 12)
    for *_, info in (*got, *expected):
        if "final_obs" in info:
            # Ours have the space's dtypes, where Gymnasium's are whatever the env returned.
            ended = info["final_obs"][info["_final_obs"]]
            info["final_obs"] = utils.concatenate(
                space, ended, utils.create_empty_array(space, len(ended))
            )
    assert_same(got, expected)


def test_graphs_of_different_sizes_stay_fresh(make, backend):
    space = spaces.Tuple((GRAPH, spaces.Box(0, 255, (2, 2), np.uint8)))
    envs = make(lambda: Echo(space), 2, backend=backend, autoreset_mode="Disabled")
    envs.reset(seed=0)
    graphs = GRAPH.sample(num_nodes=2), GRAPH.sample(num_nodes=3)
    expected = graphs[1].nodes.copy()
    (got, images), *_ = envs.step((graphs, np.full((2, 2, 2), 7)))
    assert [len(graph.nodes) for graph in got] == [2, 3]
    assert_same(images, np.full((2, 2, 2), 7, np.uint8))
    got[1].nodes[:] = graphs[1].nodes[:] = -1
    assert_same(envs.reset(mask=[True, False])[0][0][1].nodes, expected)


def test_a_user_defined_space(make, backend):
    envs = make(lambda: Echo(spaces.Dict(words=Words())), 2, backend=backend, batch_size=1)
    envs.reset(seed=0)
    action = ["a", "b"]
    envs.send({"words": [action]}, [1])
    action.clear()
    assert envs.recv()[0] == {"words": (["a", "b"],)}


class Letter(spaces.Space):
    def sample(self, mask=None, probability=None):
        return "a"


utils.batch_space.register(Letter, lambda space, n=1: Letter())
utils.iterate.register(Letter, lambda space, items: iter(items))
utils.concatenate.register(Letter, lambda space, items, out: "".join(items))


def test_a_space_with_its_own_batched_form(make):
    envs = make(lambda: Echo(Letter()), 3, backend="inline")
    assert envs.reset(seed=0)[0] == "aaa"
    assert envs.step("xyz")[0] == "xyz"


BOX = spaces.Box(0, 1, (3,))
PIXELS = spaces.Box(0, 255, (1,), np.uint8)


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (BOX, 0.5, r"observation must have shape \(3,\), got the scalar 0.5"),
        (BOX, np.zeros((1, 3), np.float32), r"observation must have shape \(3,\)"),
        (BOX, np.zeros(1, np.float32), r"observation must have shape \(3,\)"),
        (BOX, None, "observation must hold real numbers"),
        (PIXELS, np.array([0.5]), "observation must fit uint8, got 0.5"),
        (PIXELS, np.array([256]), "observation must fit uint8, got 256"),
        (PIXELS, np.array([-1], np.int8), "observation must fit uint8, got -1"),
        (spaces.Discrete(2), 0.5, "observation must fit int64"),
        (spaces.Dict(a=BOX), {"a": 1.0}, r"observation\['a'\] must have shape \(3,\)"),
        (spaces.Dict(a=BOX), {"b": np.zeros(3)}, r"observation must be a dict with keys \['a'\]"),
        (spaces.Tuple((BOX, BOX)), (np.zeros(3),), "observation must be a tuple of 2"),
        (spaces.Text(3), 5, "observation must be a str"),
    ],
)
def test_an_observation_that_does_not_fit(make, space, observation, message):
    def factory(observation=space.sample()):  # noqa: B008
        return Scripted(space, observation)

    envs = make(factory, 3, backend="threads", env_kwargs=only_in(2, 3, observation=observation))
    envs.reset()
    with pytest.raises(manyenv.EnvError, match=rf"env 2 in step\(\): {message}") as caught:
        envs.step([0, 0, 0])
    assert caught.value.env_id == 2


@pytest.mark.parametrize(
    ("space", "observation", "expected"),
    [
        (BOX, np.array([0.1, 0.2, 9.0]), [0.1, 0.2, 9.0]),
        (BOX, [0, 1, 0], [0, 1, 0]),
        (BOX, np.arange(6, dtype=np.float32)[::-2], [5, 3, 1]),
        (BOX, np.ones(3, ">f4"), [1, 1, 1]),
        (PIXELS, np.array([255.0]), [255]),
    ],
)
def test_an_observation_that_converts_without_loss(make, space, observation, expected):
    envs = make(lambda: Scripted(space, observation), backend="inline")
    envs.reset()
    assert_same(envs.step([0])[0], np.array([expected], space.dtype))


@pytest.mark.parametrize("reward", [1, np.float32(1), np.array(1.0), np.ones(1), True])
def test_rewards_of_any_numeric_type(make, reward):
    envs = make(lambda: Scripted(reward=reward), backend="inline")
    envs.reset()
    assert_same(envs.step([0])[1], np.ones(1))


@pytest.mark.parametrize("reward", [None, "1", np.ones(2)])
def test_a_reward_that_is_not_a_number(make, reward):
    envs = make(lambda: Scripted(reward=reward), backend="inline")
    envs.reset()
    with pytest.raises(manyenv.EnvError, match=r"env 0 in step\(\): reward must"):
        envs.step([0])


def test_envs_with_different_spaces_are_refused(make, backend):
    factories = [lambda: Echo(BOX), lambda: Echo(BOX), lambda: Echo(PIXELS)]
    with pytest.raises(ValueError, match=r"same observation space: env 0 has.*env 2 has"):
        make(factories, backend=backend)


def test_a_user_defined_space_inside_another(make, backend):
    def factory():
        return Echo(spaces.Tuple((spaces.Sequence(Words()), spaces.OneOf([Words(), BOX]))))

    envs = make(factory, 3, backend=backend)
    envs.reset(seed=0)
    actions = ([(["a"],)] * 3, [(0, ["b"])] * 3)
    assert envs.step(actions)[0] == tuple(map(tuple, actions))
