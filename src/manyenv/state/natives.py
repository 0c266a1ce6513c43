"""Pickles native objects that have no pickling of their own: locks, surfaces and renderers."""

import sys
import threading
from typing import Any

import numpy as np

from manyenv.state.objects import attributes_of, blank, is_a, replace_attributes

_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
_MUJOCO_RENDERER = "gymnasium.envs.mujoco.mujoco_rendering.MujocoRenderer"


def reduce_native(value: Any) -> tuple[Any, ...] | None:
    kind = type(value)
    if kind in _LOCKS:
        return new_lock, (_LOCKS[kind] is threading.RLock,)
    if issubclass(kind, np.random.Generator) and kind is not np.random.Generator:
        # Such as old Gym's, whose own hooks no longer work with NumPy's.
        return kind, (value.bit_generator,), attributes_of(value), None, None, replace_attributes
    if is_a(value, "pygame.time.Clock"):
        return kind, ()
    if is_a(value, "pygame.Surface") and not is_window(value):
        palette = [tuple(c) for c in value.get_palette()] if value.get_bitsize() == 8 else None
        form = value.get_size(), value.get_flags(), value.get_bitsize(), value.get_masks()
        looks = palette, value.get_colorkey(), value.get_alpha(), tuple(value.get_clip())
        if value.get_parent() is None:
            return new_surface, (form, value.get_buffer().raw, *looks)
    if is_a(value, _MUJOCO_RENDERER):
        # Its viewers look at the old model, so it opens new ones when it next renders.
        attributes: dict[str, Any] = attributes_of(value) | {"_viewers": {}, "viewer": None}
        return blank, (object, kind), attributes, None, None, replace_attributes
    return None


def is_window(value: Any) -> bool:
    """Whether this is part of the process's display, which no snapshot holds."""
    if is_a(value, "pygame.Surface"):
        return value is sys.modules["pygame"].display.get_surface()
    return is_a(value, "pygame.font.Font") or is_a(value, "pygame.time.Clock")


# Pickles name the functions below, so a move needs an entry in `moved.py`.


def new_lock(reentrant: bool) -> Any:
    return threading.RLock() if reentrant else threading.Lock()


def new_surface(form: Any, pixels: bytes, palette: Any, key: Any, alpha: Any, clip: Any) -> Any:
    import pygame

    size, flags, depth, masks = form
    surface = pygame.Surface(size, flags, depth, *([] if palette else [masks]))
    if palette:
        surface.set_palette(palette)
    surface.get_buffer().write(pixels)
    surface.set_colorkey(key)
    if alpha != surface.get_alpha():
        surface.set_alpha(alpha)
    surface.set_clip(clip)
    return surface
