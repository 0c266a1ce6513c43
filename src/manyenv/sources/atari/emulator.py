"""ALE's emulator, with the parts of its state that `cloneState` leaves out."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from ale_py import Action, ALEInterface, ALEState, LoggerMode

from manyenv.sources.atari.settings import GameSettings, rom_path
from manyenv.sources.atari.twister import Twister

# A serialized state ends with the generator as text, and then two 32-bit paddle limits.
_GENERATOR = re.compile(rb"\0([0-9 ]{1000,}).{8}\Z", re.DOTALL)
_RELEASED = Action.NOOP, 1.0


class Emulator:
    """A sticky action repeats the one that ALE holds, which it neither shows nor saves.

    So a copy of ALE's generator follows every draw, and tells which action that is.
    """

    _held: tuple[Action, float]
    _restored_screen: np.ndarray | None

    def __init__(self, settings: GameSettings) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self.ale = ALEInterface()
        self._settings = settings
        self.ale.setFloat("repeat_action_probability", settings.repeat_action_probability)
        self._stickiness = self.ale.getFloat("repeat_action_probability")
        if settings.render_mode == "human":
            self.ale.setBool("display_screen", True)
        self.load(0)
        self._follow()

    def load(self, seed: int) -> None:
        """ALE reads its seed only when it loads a game. Call `restart` next."""
        ale, mode, difficulty = self.ale, self._settings.mode, self._settings.difficulty
        ale.setInt("random_seed", seed)
        ale.loadROM(rom_path(self._settings.game))
        if mode is not None:
            ale.setMode(_available("mode", mode, ale.getAvailableModes()))
        if difficulty is not None:
            ale.setDifficulty(_available("difficulty", difficulty, ale.getAvailableDifficulties()))

    def restart(self) -> None:
        self.ale.reset_game()
        # Some games make draws of their own on the way through their menus.
        self._follow()

    def act(self, action: Action, strength: float = 1.0) -> int:
        if self._takes_action():
            self._held = action, strength
        self._restored_screen = None
        return self.ale.act(action, strength)

    def screen(self) -> np.ndarray:
        restored = self._restored_screen
        return self.ale.getScreenRGB() if restored is None else restored.copy()

    def get_state(self) -> dict[str, Any]:
        serialized = self._serialize()
        if not _generator_in(serialized).is_in_step_with(self._draws):
            raise RuntimeError("the emulator was driven through `ale`, so its state is not known")
        return {
            "emulator": serialized,
            "held_action": self._held[0].value,
            "held_strength": self._held[1],
            "screen": self.screen(),
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        serialized = bytes(state["emulator"])
        held = Action(int(state["held_action"])), float(state["held_strength"])
        own = _generator_words(self._serialize())
        if len(own) != len(_generator_words(serialized)):
            raise ValueError("the state is from an ale-py that was built with another C++ library")
        # Offer ALE the action until it takes it, and then undo the frames that this played.
        self._draws = Twister(map(int, own))
        while self._stickiness < 1:
            taken = self._takes_action()
            self.ale.act(*held)
            if taken:
                break
        self.ale.restoreState(ALEState(serialized))
        self._draws, self._held = _generator_in(serialized), held
        self._restored_screen = np.array(state["screen"], np.uint8)

    def _takes_action(self) -> bool:
        """Make the draws of ALE's next frame: one for each of two players."""
        draw, _ = self._draws.fraction(), self._draws.fraction()
        return draw >= self._stickiness

    def _follow(self) -> None:
        self._draws = _generator_in(self._serialize())
        self._held, self._restored_screen = _RELEASED, None

    def _serialize(self) -> bytes:
        return self.ale.cloneState(include_rng=True).serialize()


def _generator_in(serialized: bytes) -> Twister:
    return Twister(map(int, _generator_words(serialized)))


def _generator_words(serialized: bytes) -> list[bytes]:
    found = _GENERATOR.search(serialized)
    if found is None:
        raise RuntimeError("this version of ale-py saves its generator in an unknown form")
    return found[1].split()


def _available(name: str, value: int, choices: list[int]) -> int:
    if value not in choices:
        raise ValueError(f"this game has no {name} {value}: choose from {choices}")
    return value
