"""Atari: on ale-py's native vector env, or as Python envs with the same preprocessing."""

import dataclasses
import functools
import importlib.util
import re
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, WrapperSpec, load_env_creator

from manyenv.core.extras import import_extra, install_command, is_installed
from manyenv.core.shard import Source
from manyenv.frontend.ids import UnknownId
from manyenv.frontend.request import Request

NAME = "Atari"
_EXTRA = "atari"
EXTRA: str | None = _EXTRA
MODULES: tuple[str, ...] = ("ale_py", "cv2")

_ENTRY_POINTS = "ale_py.env:AtariEnv", "ale_py.vector_env:AtariVectorEnv"
# Our own ids name the Python env, so that `gymnasium.make` gives what a row of a pool is.
_PREPROCESSED = "manyenv.sources.atari.env:AtariEnv"
_MULTIPLAYER_ONLY = {"combat", "joust", "maze_craze", "warlords"}
# What ale-py registers for each `ALE/<Game>-v5`, besides the game.
_V5_KWARGS = {
    "repeat_action_probability": 0.25,
    "full_action_space": False,
    "frameskip": 4,
    "max_num_frames_per_episode": 108_000,
}
_VERSIONS = ("-v0", "-v4", "-v5")
_BARE_ID = re.compile(r"(\w+?)(NoFrameskip)?-v\d+")


def ids() -> list[str]:
    if not is_installed("ale_py"):
        return ["ALE/<Game>-v5"]
    importlib.import_module("ale_py")
    return sorted(env_id for env_id in gymnasium.registry if env_id.startswith("ALE/"))


def prepare(env_id: str) -> str:
    """Importing ale-py registers its ids, with old ones such as `PongNoFrameskip-v4`."""
    if env_id in gymnasium.registry:
        return ""
    bare = _BARE_ID.fullmatch(env_id)
    if env_id.upper().startswith("ALE/") or (bare and (bare[2] or _is_game(bare[1]))):
        import_extra("ale_py", _EXTRA, env_id)
        # EnvPool's name for it. The nearest by spelling would be the raw `-v4` or `-v0`.
        if f"ALE/{env_id}" in gymnasium.registry:
            raise UnknownId(f"no env is registered as {env_id!r}. Did you mean 'ALE/{env_id}'?")
    # Only ale-py knows the games' names.
    if env_id.endswith(_VERSIONS) and not is_installed("ale_py"):
        return f" If it is an Atari game, run: {install_command(_EXTRA)}"
    return ""


def preprocessed_specs() -> list[EnvSpec]:
    """A spec for each game that is installed, under its v5 id with no namespace."""
    names = {game: game.title().replace("_", "") for game in sorted(_games() - _MULTIPLAYER_ONLY)}
    return [
        EnvSpec(f"{name}-v5", _PREPROCESSED, kwargs={"game": game, **_V5_KWARGS})
        for game, name in names.items()
    ]


def as_preprocessed(spec: EnvSpec) -> EnvSpec:
    """If a pool of `spec` would be preprocessed, a spec whose single env is too."""
    is_v5 = (spec.entry_point, spec.vector_entry_point) == _ENTRY_POINTS
    return dataclasses.replace(spec, entry_point=_PREPROCESSED) if is_v5 else spec


def _is_game(name: str) -> bool:
    return any(game.replace("_", "") == name.lower() for game in _games())


def _games() -> set[str]:
    """Without importing ale-py, which is slow and seldom wanted."""
    package = importlib.util.find_spec("ale_py")
    folders = (package and package.submodule_search_locations) or ()
    return {rom.stem for folder in folders for rom in Path(folder).glob("roms/*.bin")}


def obstacle(env_id: str) -> str | None:
    return None


def covers(request: Request) -> bool:
    # The old ids have no vector env, so `gymnasium.make_vec` too runs them raw.
    entry_points = request.entry_point, request.spec.vector_entry_point
    return entry_points == _ENTRY_POINTS or request.entry_point == _PREPROCESSED


def choose(request: Request) -> Source | None:
    if not covers(request):
        return None
    spec = request.spec
    import_extra("ale_py", _EXTRA, spec.id)
    from manyenv.sources.atari.source import AtariSource

    kwargs = request.full_kwargs
    native = AtariSource(spec.id, kwargs, request.limit, request.require)
    if native.suffices and not request.needs_python:
        return native
    import_extra("cv2", _EXTRA, f"{spec.id}, as a Python env,")
    from manyenv.sources.atari.env import AtariEnv
    from manyenv.sources.python.source import PythonSource

    factory = functools.partial(AtariEnv, request.limit)
    wrappers: list[Any] = [functools.partial(_wrap, w) for w in spec.additional_wrappers]
    wrappers += request.wrappers
    return PythonSource(spec.id, factory, kwargs, None, wrappers, row_bytes=native.row_bytes)


def _wrap(wrapper: WrapperSpec, env: gymnasium.Env) -> Any:
    return load_env_creator(wrapper.entry_point)(env=env, **(wrapper.kwargs or {}))
