"""Decides whether a source means what Gymnasium's env means, by playing a few steps of both.

A custom model, an odd argument or a later Gymnasium may each break what a task takes for granted.
"""

from typing import Any

import numpy as np

from manyenv.core.errors import EnvError
from manyenv.sources.mujoco.log_file import no_log_file
from manyenv.sources.mujoco.physics import has_callbacks, has_hidden_state
from manyenv.sources.mujoco.rows import MujocoRows
from manyenv.sources.mujoco.settings import read_setting, setting_names
from manyenv.sources.mujoco.source import MujocoSource
from manyenv.sources.mujoco.task import ALL

_STEPS = 3


def is_faithful(source: MujocoSource) -> bool:
    names, own = setting_names(source.task), source.kwargs.own
    if has_callbacks() or any(name not in names for row in own for name in row):
        return False
    try:
        for row in own:
            for name, value in row.items():
                read_setting(name, value)
        with no_log_file, source.make_env() as env:
            return not has_hidden_state(env.unwrapped.model) and _plays_alike(source, env)
    except EnvError:
        return True  # The simulation itself fails, and the pool must say so.
    except Exception:
        return False  # If Gymnasium's env is at fault, it will raise again, in its own words.


def _plays_alike(source: MujocoSource, env: Any) -> bool:
    rows = MujocoRows(source.task, env.unwrapped, source.limit, range(1), 1)
    task = rows.settings.task(ALL)
    rows.reset(np.zeros(1, int), [0])
    sims = rows.sims(ALL)
    observations = np.concatenate(task.observe(sims), axis=1)
    if observations.shape[1:] != env.observation_space.shape:
        return False
    if not _alike((observations, task.info(sims)), env.reset(seed=0)):
        return False
    env.action_space.seed(0)
    for _ in range(_STEPS):
        actions, before = env.action_space.sample()[None], task.position(sims)
        rows.step(ALL, actions)
        sims = rows.sims(ALL)
        reward, terminated, info = task.score(sims, before, actions)
        observations = np.concatenate(task.observe(sims), axis=1)
        *theirs, _, their_info = env.step(actions[0])
        if not _alike(
            (observations, reward, terminated, task.info(sims) | info), (*theirs, their_info)
        ):
            return False
    return True


def _alike(ours: tuple[Any, ...], theirs: tuple[Any, ...]) -> bool:
    (*values, info), (*their_values, their_info) = ours, theirs
    if info.keys() != their_info.keys():
        return False
    pairs = [*zip(values, their_values, strict=True), *((info[k], their_info[k]) for k in info)]
    return all(np.allclose(a, b, rtol=1e-9, atol=1e-9, equal_nan=True) for a, b in pairs)
