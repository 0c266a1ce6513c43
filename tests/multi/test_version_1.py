"""Snapshots of multi-agent pools that the first release wrote."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.agents import Knockout, Talkers, Visitors

import manyenv
from manyenv import Snapshot

# Written once, by the first release. Never write them again: add a folder for a new version.
VERSION_1 = Path(__file__).parent / "version_1"
# In each, row i had taken i steps from `reset(seed=0)`.
ROWS = 6
KEPT = {
    "parallel": (Visitors, {"state": True, "episode_stats": True, "on_error": "restart"}),
    "turn_based": (Knockout, {"env_kwargs": {"stake": 7.0}, "episode_stats": True}),
    "objects": (Talkers, {"max_episode_steps": 5, "autoreset_mode": "SameStep"}),
}


def actions_at(envs, t):
    batch = (np.arange(ROWS) + t) % 3
    if envs.turn_based or envs.single_action_space("host").shape == ():
        return dict.fromkeys(envs.possible_agents, batch)
    return dict.fromkeys(envs.possible_agents, (("ab",) * ROWS, batch % 2 + 5))


def as_json(value):
    if isinstance(value, dict):
        # Durations differ from run to run.
        return {str(k): as_json(v) for k, v in value.items() if k != "t" or "r" not in value}
    if isinstance(value, tuple | list | np.ndarray):
        return [as_json(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def future(envs, snapshot):
    shown = envs.restore(snapshot)
    first = envs.reset(mask=[False] * ROWS)
    return as_json([shown, first, *(envs.step(actions_at(envs, t)) for t in range(6))])


@pytest.mark.parametrize("name", KEPT)
@pytest.mark.parametrize("backend", ["inline", "threads"])
def test_a_version_1_file_opens_and_goes_on(make_multi, name, backend):
    factory, settings = KEPT[name]
    envs = make_multi(factory, ROWS, backend=backend, **settings)
    expected = json.loads((VERSION_1 / f"{name}.json").read_text())
    assert future(envs, Snapshot.load(VERSION_1 / f"{name}.snapshot")) == expected


def test_one_of_its_rows_fills_a_pool(make_multi):
    envs = make_multi(Knockout, 2, **KEPT["turn_based"][1])
    obs = envs.restore(Snapshot.load(VERSION_1 / "turn_based.snapshot")[1])
    assert obs[0][:, 0].tolist() == list(envs.get_attr("moves")) == [1, 1]


def test_collect_leaves_out_the_moves_that_it_did_not_keep(make_multi):
    envs = make_multi(Knockout, 1, **KEPT["turn_based"][1])
    envs.restore(Snapshot.load(VERSION_1 / "turn_based.snapshot")[1])
    rollout = manyenv.collect(envs, lambda obs: dict.fromkeys(obs, (0,)), 5)
    assert (rollout.reward[2][:, 0] > 0).tolist() == [False, True, False, False, True]
    assert rollout.valid[2][:, 0].tolist() == [False, False, False, False, True]


@pytest.mark.parametrize(
    ("factory", "settings", "message"),
    [
        (Visitors, {"state": True}, "episode_stats= must be the same"),
        (Visitors, {"episode_stats": True}, "another observation space"),
        (Visitors, {**KEPT["parallel"][1], "max_episode_steps": 9}, "max_episode_steps=9"),
        (Knockout, {"episode_stats": True}, "another observation space"),
    ],
)
def test_another_pool_refuses_it(make_multi, factory, settings, message):
    with pytest.raises(ValueError, match=message):
        make_multi(factory, ROWS, **settings).restore(
            Snapshot.load(VERSION_1 / "parallel.snapshot")
        )
