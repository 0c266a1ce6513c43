"""Normalises a multi-agent pool. Blanks are not counted, and are shown as zeros."""

from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.batching import Info
from manyenv.core.buffers import Buffers
from manyenv.core.commands import REST
from manyenv.pool.normalization.moments import Moments
from manyenv.pool.normalization.normalizer import Normalizer, statistics_of
from manyenv.pool.stages.normalization import Normalization
from manyenv.pool.stages.stage import StepOutcome


class AgentNormalization(Normalization):
    """All rewards have one scale, which keeps a team's equal and a zero-sum game's opposite."""

    def __init__(
        self, normalizer: Normalizer, raw: Buffers, owns_statistics: bool, shared: bool
    ) -> None:
        """If `shared`, the normalizer is for one agent's observations, and serves them all."""
        assert raw.agents is not None
        assert raw.final_agents is not None
        self._now, self._final = raw.agents, raw.final_agents
        agents, statistics = raw.agents.layout, statistics_of(normalizer)
        leaves: dict[int, Moments] = {}
        self._owners: list[int] = []
        for number, own in enumerate(agents.observation_leaves):
            for place in range(own.start, own.stop):
                if moments := statistics.leaves.get(place - own.start if shared else place):
                    leaves[place] = moments
                    self._owners.append(number)
        super().__init__(normalizer, raw, owns_statistics, leaves)
        if shared:
            pairs: Any = [(agent, self.observation_space) for agent in agents.ids]
            self.observation_space = spaces.Dict(pairs)

    def after_reset(self, learn: bool, info: Info) -> None:
        moved = self._raw.commands != REST
        self._show_agents(moved, self._now.active & moved[:, None], None, None, self.learns(learn))
        self._returns[moved] = 0

    def after_step(self, outcome: StepOutcome, info: Info) -> None:
        now, rows, learn = self._now, outcome.rows, self.learns(outcome.learn)
        moved, valid, over = self._raw.commands != REST, outcome.valid, outcome.ended
        lost = np.zeros_like(over) if outcome.restarted is None else outcome.restarted
        if rows is not None:
            moved, valid, over, lost = (
                self._spread(mask, rows) for mask in (moved[rows], valid, over, lost)
            )
        if lost.any():
            # Their last observations have been shown, and counted, already.
            for _, _, _, shown, shown_final in self._views:
                shown_final[lost] = shown[lost]
        ended = (now.terminated | now.truncated) & valid[:, None]
        new = now.active & moved[:, None]
        if outcome.same_step and over.any():
            last = ended & over[:, None]
            self._show_agents(moved, new | (ended ^ last), over, last, learn)
        else:
            self._show_agents(moved, new | ended, None, None, learn)
        if moments := self._statistics.returns:
            acted, restart = now.valid & valid[:, None], over | (moved & ~valid)
            self._scale(moments, acted, ended | restart[:, None], learn)

    def _show_agents(self, moved: Any, new: Any, over: Any, last: Any, learn: bool) -> None:
        """Normalise only the `new` and `last` observations. An agent that waits keeps its own."""
        sides = [(moved[:, None] & ~self._now.observed, new, 1)]
        if over is not None:
            sides.append((over[:, None] & ~self._final.observed, last, 2))
        work = [
            (view[0], view[side], view[side + 2], blank[:, number], fresh[:, number].copy())
            for blank, fresh, side in sides
            for number, view in zip(self._owners, self._views, strict=True)
        ]
        # First, so that agents who share their statistics are all shown by the same.
        for moments, raw, _, _, fresh in work if learn else ():
            moments.absorb(raw, fresh)
        for moments, raw, shown, blank, fresh in work:
            moments.standardize(raw, fresh, shown)
            shown[blank] = 0

    def _scale(self, moments: Moments, acted: Any, over: Any, learn: bool) -> None:
        rewards, gamma = self._raw.rewards, self._statistics.gamma
        if learn and (unfit := acted & ~np.isfinite(rewards)).any():
            raise moments.not_finite(int(unfit.any(axis=1).argmax()))
        tables = (t.reshape(-1) for t in (rewards, acted, over, self._returns, self.shown.rewards))
        rewards, acted, over, returns, shown = tables
        moments.scale_rewards(rewards, acted, over, returns, gamma, learn, shown)
