"""Screens into observations, pixel for pixel as ale-py's vector env makes them."""

import cv2
import numpy as np
from ale_py import ALEInterface

from manyenv.sources.atari.settings import GameSettings


class Frames:
    def __init__(self, settings: GameSettings, ale: ALEInterface) -> None:
        self._maxpool = settings.maxpool
        self._size = settings.img_width, settings.img_height
        self._grab = ale.getScreenGrayscale if settings.grayscale else ale.getScreenRGB
        # A step's last screen and the one before. They outlive the step: one that ends early
        # captures fewer than two, and shows what was left here.
        self.screens = np.zeros((2, *self._grab().shape), np.uint8)
        self.stack = np.zeros(settings.shape, np.uint8)

    def clear(self) -> None:
        self.screens[:] = self.stack[:] = 0

    def capture(self, frames_left: int) -> None:
        if frames_left < len(self.screens):
            self._grab(self.screens[frames_left])

    def push(self) -> None:
        last, before = self.screens
        if self._maxpool:
            np.maximum(last, before, out=last)
        self.stack[:-1] = self.stack[1:]
        self.stack[-1] = cv2.resize(last, self._size, interpolation=cv2.INTER_AREA)
