"""Finds out whether a pool's envs can be saved exactly, when a snapshot is first wanted."""

import functools
import hashlib
import tempfile
from collections.abc import Mapping

from manyenv.core.shard import Query, Runner, Source
from manyenv.core.shard_features import InspectsSnapshots, SnapshotInspection
from manyenv.executors.deadline import START_SECONDS
from manyenv.executors.pickling import dumps_for_worker
from manyenv.executors.processes.task import last_result
from manyenv.state.replay import Outcome, Verdict, replay

# By the digest of a recipe, so that a program which makes the same pool again waits only once.
_verdicts: dict[bytes, Verdict] = {}


class SnapshotCheck:
    """First looks at the live envs, which is quick, and then tries snapshots out on copies."""

    def __init__(self, source: Source, variables: Mapping[str, str]) -> None:
        self._source = source
        # No copy may open a window.
        self._variables = {**variables, "SDL_VIDEODRIVER": "dummy"}
        self._obstacle: str | None = None

    def __call__(self, runner: Runner) -> str | None:
        """Why the envs cannot be saved, if they cannot."""
        if self._obstacle is None:
            query = Query([block.start for block in runner.blocks], _inspect)
            inspections: list[SnapshotInspection] = runner.access(query)
            for inspection in inspections:
                if inspection.obstacle:
                    # It may go away, as when an env closes a file, so it is not remembered.
                    return inspection.obstacle
            self._obstacle = self._judge(inspections)
        return self._obstacle

    def _judge(self, inspections: list[SnapshotInspection]) -> str | None:
        rows = {kind: row for each in reversed(inspections) for kind, row in each.rows.items()}
        verdict = self._replay(sorted(rows.values())) if rows else Verdict(Outcome.EXACT)
        suspicion = next(filter(None, (each.suspicion for each in inspections)), verdict.suspicion)
        has_get_state = all(each.has_get_state for each in inspections)
        if verdict.outcome is Outcome.UNSAVABLE:
            # What `get_state` returns is checked at each snapshot, for the pool's own rows.
            return None if has_get_state else verdict.detail
        if verdict.outcome is Outcome.DIFFERS:
            reason = f"in a trial on a copy of it, {verdict.detail}"
            reason += f"; {suspicion}" if suspicion else ""
        elif verdict.outcome is Outcome.UNTRIED and suspicion and not has_get_state:
            reason = f"{suspicion}, and no trial on a copy of it was possible ({verdict.detail})"
        else:
            return None
        holder = "what get_state() returns" if has_get_state else "its attributes"
        return (
            f"{self._source.name} cannot be saved exactly: {reason}. Some of its state seems to "
            f"be outside {holder}, as in a physics engine, a global variable, a file or an "
            "unseeded generator. It can be saved if get_state() and set_state(state) cover it all"
        )

    def _replay(self, rows: list[int]) -> Verdict:
        parts = [(self._source.for_block(range(row, row + 1)), row) for row in rows]
        try:
            recipes = dumps_for_worker(parts, "its recipe", advice="")
        except TypeError as error:
            return Verdict(Outcome.UNTRIED, str(error).rstrip(". "))
        key = hashlib.sha256(recipes + repr(self._variables).encode()).digest()
        if key in _verdicts:
            return _verdicts[key]
        with tempfile.TemporaryDirectory(prefix="manyenv-", ignore_cleanup_errors=True) as folder:
            work = functools.partial(replay, recipes, folder)
            verdict = last_result(work, self._variables, START_SECONDS)
        verdict = verdict or Verdict(Outcome.UNTRIED, "its recipe did not load in another process")
        if verdict.outcome is Outcome.EXACT:
            _verdicts[key] = verdict
        return verdict


def _inspect(shard: InspectsSnapshots, rows: list[int]) -> list[SnapshotInspection]:
    return [shard.inspect_snapshots()]
