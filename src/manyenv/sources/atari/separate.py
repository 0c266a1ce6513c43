"""A block of games that move independently, each on a thread of ale-py's, without the GIL."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from manyenv.core.buffers import join_seed
from manyenv.core.commands import RESET, REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.errors import env_failure
from manyenv.core.machine import usable_cores
from manyenv.core.shard import InfoBlock, Placement, StepExtras, StepRequest
from manyenv.sources.atari.console import Console
from manyenv.sources.atari.scores import GameScores
from manyenv.sources.atari.settings import GameSettings
from manyenv.sources.atari.vector_env import INFO_KEYS, AleShard, describe

# With every core ours, this many games for each are set going at once, so that none falls idle.
_BACKLOG = 16


class SeparateShard(AleShard):
    capabilities = frozenset({"rest", "masked_reset", "seed", "first_ready"})
    row_by_row = True

    def __init__(
        self, rows: Sequence[GameSettings], limit: int | None, placement: Placement
    ) -> None:
        self._first, self._cursor = placement.block.start, placement.cursor
        self._consoles: list[Console] = []
        descriptions = []
        for row, settings in zip(placement.block, rows, strict=True):
            self._cursor[0] = row
            try:
                self._consoles.append(Console(settings, limit))
            except Exception as error:
                raise env_failure(error, row, "its constructor") from error
            descriptions.append(describe(settings, self._consoles[-1].controls, self.capabilities))
            # An action's number means another thing in each game, unless they have one set.
            descriptions[0].require_same_spaces(descriptions[-1], self._first, row)
        self.description = descriptions[0]
        self._cursor[0] = -1
        self._scores = GameScores(rows)
        threads = placement.threads
        self._most_running = threads * _BACKLOG if threads >= usable_cores() else threads
        # ale-py's `reset` blocks, so these wait on it for the rows that reset side by side.
        self._helpers = ThreadPoolExecutor(threads, "manyenv-atari")

    def run(self, request: StepRequest) -> StepExtras:
        buffers, consoles = self._buffers, self._consoles
        commands, actions = buffers.commands.tobytes(), buffers.actions[0]
        rows = (
            range(len(consoles)) if request.rows is None else (request.rows - self._first).tolist()
        )
        waiting = deque((i, commands[i]) for i in rows)
        running: deque[tuple[int, int]] = deque()
        infos: dict[int, list[int]] = {}
        final_infos: dict[int, list[int]] = {}
        final_scores: list[InfoBlock] = []
        i, command = 0, STEP
        try:
            while waiting or running:
                if waiting and len(running) < self._most_running:
                    i, command = waiting.popleft()
                    self._cursor[0] = self._first + i
                    if command in (STEP, STEP_THEN_RESET):
                        consoles[i].begin_step(actions[i])
                    else:
                        if i not in final_infos:
                            self._write(i, 0, False, False)
                        if command == REST:
                            continue
                        seed = join_seed(buffers.seeds[i]) if command == SEEDED_RESET else None
                        consoles[i].begin_reset(seed, self._helpers)
                    running.append((i, command))
                    continue
                i, command = running.popleft()
                self._cursor[0] = self._first + i
                console = consoles[i]
                if command in (RESET, SEEDED_RESET):
                    self._scores.reset(i, new_game=console.finish_reset())
                elif self._finish_step(i) and command == STEP_THEN_RESET:
                    final_scores.append(
                        InfoBlock(np.array([self._first + i]), self._scores.infos([i]))
                    )
                    buffers.final_observations[0][i] = console.frames
                    final_infos[i] = console.info
                    waiting.appendleft((i, RESET))
                    continue
                buffers.observations[0][i] = console.frames
                infos[i] = console.info
        except Exception as error:
            during = "reset()" if command in (RESET, SEEDED_RESET) else "step()"
            raise env_failure(error, self._first + i, during) from error
        finally:
            self._cursor[0] = -1
        blocks = self._blocks(infos)
        for rows_of_block, values in blocks:
            values |= self._scores.infos(rows_of_block - self._first)
        return StepExtras(blocks, self._blocks(final_infos) + final_scores)

    def _finish_step(self, i: int) -> bool:
        """Returns whether the episode has ended."""
        reward, terminated, truncated = self._consoles[i].finish_step()
        ended = terminated or truncated
        self._scores.count_step(i, reward, ended and not self._consoles[i].game_goes_on)
        self._write(i, self._scores.rewards(i), terminated, truncated)
        return ended

    def _write(self, i: int, reward: float, terminated: bool, truncated: bool) -> None:
        buffers = self._buffers
        buffers.rewards[i] = reward
        buffers.terminated[i] = terminated
        buffers.truncated[i] = truncated

    def _blocks(self, infos: dict[int, list[int]]) -> list[InfoBlock]:
        if not infos:
            return []
        rows = sorted(infos)
        columns = np.array([infos[i] for i in rows], np.int32).T.copy()
        return [InfoBlock(np.add(rows, self._first), dict(zip(INFO_KEYS, columns, strict=True)))]

    def close(self) -> None:
        self._helpers.shutdown(wait=False, cancel_futures=True)
        # ale-py ends a game's thread when the last reference to it goes.
        self._consoles.clear()
