"""Saves and loads rows exactly, as arrays of numbers."""

import copy
import hashlib
from typing import Any

import mujoco
import numpy as np

from manyenv.core.buffers import SEED_LIMIT, Arrays
from manyenv.sources.mujoco.rows import MujocoRows
from manyenv.sources.mujoco.settings import KINDS

_WORD = 2**64
_GENERATOR_WORDS = 9


def fingerprint(model: Any, rules: str) -> np.ndarray:
    """Tells apart simulations whose states have the same shape and another meaning."""
    model = copy.copy(model)
    model.vis.global_.offwidth = model.vis.global_.offheight = 0
    compiled = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, compiled)
    return np.frombuffer(hashlib.sha256(rules.encode() + compiled.tobytes()).digest(), np.uint8)


def save(rows: MujocoRows, places: list[int], identity: np.ndarray) -> Arrays:
    state = {name: column[places] for name, column in _columns(rows).items()}
    words = [_pack(*rows.generator(place)) for place in places]
    state["generator"] = np.array(words, np.uint64).reshape(-1, _GENERATOR_WORDS)
    state["fingerprint"] = np.tile(identity, (len(places), 1))
    return state


def load(rows: MujocoRows, places: list[int], state: Arrays, identity: np.ndarray) -> None:
    columns = _columns(rows)
    models = columns | {
        "generator": np.empty((0, _GENERATOR_WORDS), np.uint64),
        "fingerprint": identity[None],
    }
    if state.keys() != models.keys():
        odd = sorted(state.keys() ^ models.keys())
        raise ValueError(f"the state is of another kind of env: only one of the two has {odd}")
    for name, model in models.items():
        shape, given = (len(places), *model.shape[1:]), state[name]
        if (given.shape, given.dtype) != (shape, model.dtype):
            raise ValueError(
                f"the state's {name!r} must be {model.dtype} of shape {shape}, "
                f"got {given.dtype} of shape {given.shape}"
            )
    if (state["fingerprint"] != identity).any():
        raise ValueError(
            "the state is from another task, model, choice of observations or MuJoCo version"
        )
    if (state["setting_kinds"] >= len(KINDS)).any() or not (state["settings"][:, 0] >= 1).all():
        raise ValueError("the state's settings are damaged")
    generators = [_unpack(words) for words in state["generator"].tolist()]
    for name, column in columns.items():
        column[places] = state[name]
    for place, generator in zip(places, generators, strict=True):
        rows.generators[place] = generator
    rows.settings.changed()


def _columns(rows: MujocoRows) -> Arrays:
    # Outputs lag the state by a frame, and the next reward reads some: they cannot be recomputed.
    return {name: rows.physics.fields[name] for name in rows.outputs} | {
        "state": rows.physics.state,
        "settings": rows.settings.values,
        "setting_kinds": rows.settings.kinds,
        "init_qpos": rows.init_qpos,
        "init_qvel": rows.init_qvel,
        "first_qpos": rows.first_qpos,
        "started": rows.started,
        "elapsed": rows.elapsed,
        "limit": rows.limit,
        "last_state": rows.last_state,
        "last_frames": rows.last_frames,
    }


def _pack(generator: np.random.Generator, seed: int) -> list[int]:
    state: Any = generator.bit_generator.state
    known = 0 <= seed < SEED_LIMIT
    wide = (state["state"]["state"], state["state"]["inc"], seed if known else 0)
    words = [word for number in wide for word in divmod(number, _WORD)]
    return [*words, known, state["has_uint32"], state["uinteger"]]


def _unpack(words: list[int]) -> tuple[np.random.Generator, int]:
    state, increment, seed = (words[i] * _WORD + words[i + 1] for i in (0, 2, 4))
    known, has_spare, spare = words[6:]
    bits = np.random.PCG64(0)
    bits.state = {
        "bit_generator": "PCG64",
        "state": {"state": state, "inc": increment},
        "has_uint32": int(bool(has_spare)),
        "uinteger": spare % 2**32,
    }
    return np.random.Generator(bits), seed if known else -1
