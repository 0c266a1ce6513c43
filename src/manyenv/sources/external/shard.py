"""Gives each live episode a row. A step answers each simulator, and waits for it to call again."""

from time import monotonic
from typing import Any

import numpy as np
from gymnasium import Space

from manyenv.core.agents import ONLY_AGENT
from manyenv.core.buffers import Arrays, Buffers, ShardSpec
from manyenv.core.commands import RESET, REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.copies import own_copy
from manyenv.core.errors import EnvError, Unsupported
from manyenv.core.layout import Layout
from manyenv.core.shard import Assign, Call, Load, Save, StepExtras, StepRequest
from manyenv.sources.external.episode import Episode, Event
from manyenv.sources.external.external import External, calls_of

CAPABILITIES = frozenset({"rest", "masked_reset", "first_ready"})
NO_OPTIONS = "a simulator starts its own episodes, so it takes no reset options"


class SimulatorsMissing(EnvError, TimeoutError):
    """The pool's timeout has passed."""


class ExternalShard:
    row_by_row = True

    def __init__(self, external: External, num_envs: int, timeout: float) -> None:
        assert isinstance(external.observation_space, Space)
        assert isinstance(external.action_space, Space)
        self.description = ShardSpec(
            Layout(external.observation_space, "observation"),
            Layout(external.action_space, "action"),
            metadata={},
            render_mode=None,
            capabilities=CAPABILITIES,
            unsavable="A simulator keeps its state to itself",
            expires=True,
        )
        self._timeout = timeout
        self._exchange = exchange = calls_of(external).exchange
        self._episodes: list[Episode | None] = [None] * num_envs
        self._rows: dict[Episode, int] = {}
        self._pending: dict[int, int] = {}  # The rows under way, with their commands.
        self._vacant: dict[int, None] = {}  # Those of them that wait for a new episode.
        self._finished: list[int] = []
        self._extras = StepExtras()
        with exchange.lock:
            exchange.attach("make()", on_policy=True)

    def attach(self, arrays: Arrays) -> None:
        self._buffers = Buffers(self.description, arrays)
        self._expired, self._void = arrays["expired"], arrays["void"]

    def run(self, request: StepRequest) -> StepExtras | None:
        self.begin(request)
        with self._exchange.lock:
            self._wait(everyone=True)
        return self._hand_over()[1]

    def begin(self, request: StepRequest) -> None:
        if request.options:
            raise Unsupported(NO_OPTIONS)
        buffers = self._buffers
        rows = np.arange(len(self._episodes)) if request.rows is None else request.rows
        for column in (buffers.rewards, buffers.terminated, buffers.truncated):
            column[rows] = 0
        self._expired[rows] = self._void[rows] = False
        work = zip(rows.tolist(), buffers.commands[rows].tolist(), self._actions(rows), strict=True)
        with self._exchange.lock:
            self._exchange.require_open()
            self._exchange.sweep()
            for row, command, action in work:
                if command == REST:
                    self._finished.append(row)
                    continue
                self._pending[row] = RESET if command == SEEDED_RESET else command
                episode = self._episodes[row]
                if episode is None:
                    self._vacant[row] = None
                    continue
                if command in (STEP, STEP_THEN_RESET):
                    self._exchange.answer(episode, ONLY_AGENT, action)
                self._advance(row, episode)

    def finished(self, wait: bool) -> tuple[list[int], StepExtras | None]:
        with self._exchange.lock:
            if wait:
                self._wait(everyone=False)
            else:
                self._catch_up()
        return self._hand_over()

    def abandon(self) -> None:
        self._pending.clear()
        self._vacant.clear()
        self._hand_over()

    def call(self, request: Call) -> list[Any]:
        return [None] * len(request.rows)  # The pool lets only "render" through.

    def assign(self, request: Assign) -> None:
        raise Unsupported("a simulator's attributes are out of reach")

    def save(self, request: Save) -> Arrays:
        raise Unsupported("a simulator cannot be saved")

    def load(self, request: Load) -> None:
        raise Unsupported("a simulator cannot be restored")

    def close(self) -> None:
        self._exchange.close()

    interrupt = close

    def _actions(self, rows: np.ndarray) -> list[Any]:
        layout = self.description.action
        leaves = [buffer[rows] for buffer in self._buffers.actions]
        if layout.is_array:
            return list(leaves[0])
        return [layout.join([leaf[i] for leaf in leaves]) for i in range(len(rows))]

    def _hand_over(self) -> tuple[list[int], StepExtras | None]:
        rows, extras = self._finished, self._extras
        self._finished, self._extras = [], StepExtras()
        return rows, extras if extras.infos or extras.final_infos else None

    def _wait(self, everyone: bool) -> None:
        deadline = monotonic() + self._timeout
        while True:
            self._catch_up()
            if not self._pending or (self._finished and not everyone):
                return
            if monotonic() >= deadline:
                raise self._give_up()
            self._exchange.wait(len(self._pending) if everyone else 1, deadline)

    def _catch_up(self) -> None:
        exchange = self._exchange
        exchange.require_open()
        exchange.sweep()
        for episode in list(exchange.ready):
            row = self._rows.get(episode)
            if row in self._pending:
                self._advance(row, episode)
        while self._vacant and exchange.unseen:
            row, episode = next(iter(self._vacant)), next(iter(exchange.unseen))
            del self._vacant[row]
            self._episodes[row], self._rows[episode] = episode, row
            self._advance(row, episode)
        # What is left is found again when its row is next under way, or a row falls vacant.
        exchange.ready.clear()

    def _advance(self, row: int, episode: Episode) -> None:
        """Take a pending row as far as its episode's events allow."""
        while episode.events:
            event = self._exchange.take(episode)
            if self._pending[row] != RESET:
                return self._record_step(row, episode, event)
            if event.last:
                return self._unseat(row, episode, refill=True)
        if episode.owed and episode.question:
            # Only a reset comes here. It cannot restart a simulator, so it joins the episode.
            event = episode.question
            info = own_copy(event.infos[ONLY_AGENT]) | ({"resumed": True} if event.rewards else {})
            self._write(row, event, info, final=False)
            self._finish(row)

    def _record_step(self, row: int, episode: Episode, event: Event) -> None:
        buffers, info = self._buffers, event.infos[ONLY_AGENT]
        reward = event.rewards[ONLY_AGENT]
        if event.expired:
            self._expired[row] = info["expired"] = True
            if event.repeated:
                # No observation came of the action. Such a row has reward 0, as in any pool.
                self._void[row], info["expired_reward"], reward = True, reward, 0.0
        buffers.rewards[row] = reward
        refill = event.last and self._pending[row] == STEP_THEN_RESET
        self._write(row, event, info, final=refill)
        if event.last:
            buffers.terminated[row], buffers.truncated[row] = event.terminated, event.truncated
            self._unseat(row, episode, refill)
        if not refill:
            self._finish(row)

    def _write(self, row: int, event: Event, info: dict[Any, Any], final: bool) -> None:
        buffers, layout = self._buffers, self.description.observation
        leaves = buffers.final_observations if final else buffers.observations
        observation = event.observations[ONLY_AGENT]
        if layout.is_array:
            leaves[0][row] = observation
        else:
            for leaf, part in zip(leaves, layout.split(observation), strict=True):
                leaf[row] = part
        if info:
            (self._extras.final_infos if final else self._extras.infos)[row] = info

    def _unseat(self, row: int, episode: Episode, refill: bool) -> None:
        self._episodes[row] = None
        del self._rows[episode]
        if refill:
            self._pending[row] = RESET
            self._vacant[row] = None

    def _finish(self, row: int) -> None:
        del self._pending[row]
        self._finished.append(row)

    def _give_up(self) -> SimulatorsMissing:
        """Silent episodes are expired, so that the next reset gives their rows to others."""
        silent = [episode for row in self._pending if (episode := self._episodes[row])]
        wait = f"timeout={self._timeout:g} s"
        message = (
            f"{len(self._pending)} of {len(self._episodes)} simulators are missing after {wait}"
        )
        if self._vacant:
            message += f"; {len(self._vacant)} did not begin an episode and call get_action()"
        if silent:
            message += (
                f"; {len(silent)} fell silent in mid-episode. With an idle_timeout below the "
                "pool's timeout, such an episode is truncated and the pool goes on"
            )
        for episode in silent:
            self._exchange.expire(episode, f"its simulator held up the pool for {wait}")
        return SimulatorsMissing(message, min(self._pending))
