"""A block of games in one of ale-py's vector envs: the fastest way, but all must step together."""

from typing import Any

import numpy as np

from manyenv.core.buffers import join_seed
from manyenv.core.commands import REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.errors import env_failure
from manyenv.core.shard import InfoBlock, Placement, StepExtras, StepRequest
from manyenv.sources.atari.controls import Controls
from manyenv.sources.atari.episode import ale_seed
from manyenv.sources.atari.scores import SCORE_KEYS, GameScores
from manyenv.sources.atari.settings import GameSettings
from manyenv.sources.atari.vector_env import (
    INFO_KEYS,
    NO_SEED,
    AleShard,
    describe,
    open_vector_env,
    refusal,
)

_ANY_STEP = bytes([STEP_THEN_RESET]), bytes([STEP])


class LockstepShard(AleShard):
    capabilities = frozenset({"masked_reset", "seed"})
    row_by_row = False

    def __init__(self, settings: GameSettings, placement: Placement) -> None:
        self._settings, self._threads = settings, placement.threads
        self._first, self._count = placement.block.start, len(placement.block)
        self._rows = np.array(placement.block)
        self._everyone = np.ones(self._count, np.bool_)
        self._full_strength = [1.0] * self._count
        try:
            self._power_on()
        except Exception as error:
            raise env_failure(error, self._first, "its constructor") from error
        self._controls = Controls(settings, self._ale.get_action_set())
        self.description = describe(settings, self._controls, self.capabilities)

    def _power_on(self) -> None:
        self._ale: Any = open_vector_env(self._settings, self._count, self._threads)
        self._ended = np.zeros(self._count, np.bool_)
        self._scores = GameScores([self._settings] * self._count)
        self._seeded = self._busy = False

    def run(self, request: StepRequest) -> StepExtras | None:
        commands = self._buffers.commands
        named: Any = slice(None)
        if request.rows is not None:
            named = np.isin(self._rows, request.rows)
            commands = np.where(named, commands, np.uint8(REST))
        listed = commands.tobytes()
        if STEP in listed or STEP_THEN_RESET in listed:
            # ale-py steps every game but those which have ended, and RESET is 1 as True is.
            if listed.replace(*_ANY_STEP) != self._ended.tobytes():
                raise refusal("rest")
            return self._step(commands if STEP_THEN_RESET in listed else None)
        buffers = self._buffers
        buffers.rewards[named] = buffers.terminated[named] = buffers.truncated[named] = 0
        (places,) = (commands != REST).nonzero()
        if not len(places):
            return None
        seeds = [join_seed(buffers.seeds[i]) if listed[i] == SEEDED_RESET else None for i in places]
        return StepExtras([self._reset(places, seeds)])

    def _step(self, same_step_commands: np.ndarray | None) -> StepExtras:
        buffers = self._buffers
        actions: tuple[Any, ...]
        if self._settings.continuous:
            actions = tuple(zip(*map(self._controls.read, buffers.actions[0]), strict=True))
        else:
            actions = buffers.actions[0].tolist(), self._full_strength
        self._busy = True
        self._ale.send(*actions)
        # While the games run, and so that the pool has nothing to add.
        infos = self._masks_alone()
        frames, rewards, terminated, truncated, info = self._ale.recv()
        restarted, self._ended = self._ended, terminated | truncated
        self._scores.count_step_of_all(rewards, self._ended)
        if np.count_nonzero(restarted):
            self._scores.reset(restarted, new_game=True)
        self._busy = False
        buffers.observations[0][:] = frames
        buffers.rewards[:] = self._scores.rewards(slice(None))
        buffers.terminated[:] = terminated
        buffers.truncated[:] = truncated
        for key in INFO_KEYS:
            infos[key] = info[key]
        extras = StepExtras([InfoBlock(self._rows, infos | self._scores.infos(slice(None)))])
        if same_step_commands is not None and self._ended.any():
            (places,) = (self._ended & (same_step_commands == STEP_THEN_RESET)).nonzero()
            if len(places):
                buffers.final_observations[0][places] = frames[places]
                extras.final_infos = [self._infos_of(places, info)]
                extras.infos.append(self._reset(places, [None] * len(places)))
        return extras

    def _reset(self, places: np.ndarray, seeds: list[int | None]) -> InfoBlock:
        if self._busy:
            # After an interrupt there is no telling whether a result is due, and to guess wrong
            # is to wait for ever or to take the last step's result for this one.
            self._power_on()
        wanted = dict(zip(places.tolist(), seeds, strict=True))
        if self._seeded:
            chosen = {i: NO_SEED if seed is None else ale_seed(seed) for i, seed in wanted.items()}
        else:
            # ale-py's first reset must be of every game.
            chosen = {i: ale_seed(wanted.get(i)) for i in range(self._count)}
        self._busy = True
        frames, info = self._ale.reset(list(chosen), list(chosen.values()))
        self._ended[places] = False
        self._scores.reset(places, new_game=True)
        self._seeded, self._busy = True, False
        self._buffers.observations[0][places] = frames[places]
        return self._infos_of(places, info)

    def _masks_alone(self) -> dict[str, Any]:
        """An info of every row, with each key in its place before its mask, but no values yet."""
        infos: dict[str, Any] = {}
        for key in (*INFO_KEYS, *SCORE_KEYS):
            infos[key], infos[f"_{key}"] = None, self._everyone.copy()
        return infos

    def _infos_of(self, places: np.ndarray, info: dict[str, np.ndarray]) -> InfoBlock:
        own = {key: info[key][places] for key in INFO_KEYS}
        return InfoBlock(self._rows[places], own | self._scores.infos(places))

    def close(self) -> None:
        # ale-py ends its threads when the last reference goes.
        self._ale = None
