"""Chooses the executor for a source, and starts it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from manyenv.core.argument_checks import not_one_of, seconds_or_none
from manyenv.core.buffers import ShardSpec, join_specs
from manyenv.core.errors import EnvError, Unsupported
from manyenv.core.machine import usable_cores
from manyenv.core.row_spaces import require_equal_rows
from manyenv.core.shard import Executor, Source
from manyenv.executors.advice import note_one_instance
from manyenv.executors.inline import InlineExecutor
from manyenv.executors.processes.executor import ProcessExecutor
from manyenv.executors.ray.executor import RayExecutor
from manyenv.executors.supervision import SupervisedSource
from manyenv.executors.threads import ThreadExecutor
from manyenv.executors.waiting import WaitingExecutor
from manyenv.frontend.snapshot_check import SnapshotCheck
from manyenv.pool.runners.restarts.history import MOST_FAILURES, giving_up, logger

BACKENDS = ("auto", "inline", "threads", "processes", "ray")
# A deadline can be enforced only on what can be killed.
_KILLABLE = ("processes", "ray")
_LISTS = list | tuple | range


@dataclass
class ExecutorPlan:
    source: Source
    backend: str
    num_envs: int
    num_workers: int | None
    batch_size: int
    options: Mapping[str, Any]
    timeout: float | None
    restarts: bool
    unequal_observations: bool

    def __post_init__(self) -> None:
        source, timeout = self.source, self.timeout
        if self.backend not in BACKENDS:
            raise not_one_of("backend", self.backend, BACKENDS)
        seconds_or_none("timeout", timeout)
        if self.backend == "auto":
            suitable = [b for b in source.backends if timeout is None or b in _KILLABLE]
            self.backend = (suitable or source.backends)[0]
        # What can go to a process can go to another machine.
        if self.backend.replace("ray", "processes") not in source.backends:
            raise Unsupported(
                f"{source.name} ({source.kind}) cannot run on backend {self.backend!r}; "
                f"choose from {list(source.backends)}"
            )
        if self.restarts and source.traits.cannot_rebuild:
            raise Unsupported(f"on_error='restart' cannot rebuild {source.traits.cannot_rebuild}")
        # A source that only waits keeps its own deadline.
        if timeout is not None and self.backend not in _KILLABLE and not source.traits.waits:
            raise Unsupported(
                f"backend {self.backend!r} cannot enforce a timeout, as a thread cannot be "
                "killed. It needs backend='processes'"
            )
        for name in self.options if self.backend != "ray" else ():
            if self.backend != "processes":
                raise ValueError(f"backend {self.backend!r} takes no backend_options, got {name!r}")
            if name != "env":
                raise not_one_of("backend option", name, ["env"])
            if not isinstance(self.options[name], Mapping):
                raise ValueError(f"backend option 'env' must be a dict, got {self.options[name]!r}")
            for variable, value in self.options[name].items():
                if isinstance(value, _LISTS) and not value:
                    raise ValueError(f"backend option 'env' has no values for {variable!r}")

    def start(self) -> tuple[Executor, ShardSpec]:
        failures = 0
        while True:
            executor = self._executor()
            try:
                source = SupervisedSource(self.source) if self.restarts else self.source
                return executor, self._agree(executor.start(source), executor.blocks)
            except BaseException as error:
                executor.close()
                if isinstance(error, EnvError) and self.source.traits.has_wrappers:
                    note_one_instance(error, executor.blocks, self.backend)
                if not (self.restarts and isinstance(error, EnvError)):
                    raise
                failures += 1
                if failures == MOST_FAILURES:
                    raise giving_up(error) from None
                logger.warning("building the envs again: %s", error)

    def fork_obstacle(self, executor: Executor, description: ShardSpec) -> str | None:
        """Why a forked child would have no working copy of the envs, if it would not."""
        if not isinstance(executor, InlineExecutor):
            return f"its envs run on the parent's workers (backend {executor.backend!r})"
        if executor.num_workers > 1 and self.source.traits.needs_its_threads:
            return "its envs run on the parent's threads"
        if description.device is not None and description.device.device.type != "cpu":
            return f"its tensors are on {description.device.device}"
        return self.source.traits.cannot_fork

    def snapshot_check(self) -> SnapshotCheck | None:
        return (
            SnapshotCheck(self.source, self._variables(0))
            if self.source.traits.needs_replay
            else None
        )

    def _variables(self, worker: int) -> dict[str, str]:
        """A worker's environment variables. A list is dealt out to the workers in turn."""
        return {
            name: str(value[worker % len(value)] if isinstance(value, _LISTS) else value)
            for name, value in self.options.get("env", {}).items()
        }

    def _executor(self) -> Executor:
        count = self.num_envs
        if self.backend == "ray":
            return RayExecutor(count, self.num_workers, self.options, self.timeout, self.restarts)
        cores = usable_cores(for_processes=self.backend == "processes")
        workers = min(self.num_workers or cores, count)
        # Whoever has chosen a number of workers needs no advice on it.
        watches = self.num_workers is None and not self.source.native
        if self.backend == "processes":
            variables = [self._variables(worker) for worker in range(workers)]
            return ProcessExecutor(count, workers, variables, self.timeout, self.restarts, watches)
        if self.source.traits.waits:
            return WaitingExecutor(count)
        if self.backend == "inline":
            return InlineExecutor(count)
        if self.source.native and self.batch_size == count:
            return InlineExecutor(count, "threads", workers)
        return ThreadExecutor(count, workers, watches)

    def _agree(self, descriptions: list[ShardSpec], blocks: list[range]) -> ShardSpec:
        """The one description of a pool whose shards have each described their own envs."""
        for spec, block in zip(descriptions, blocks, strict=True):
            if spec.reward_shape != descriptions[0].reward_shape and not spec.agents:
                raise ValueError(
                    f"the reward of env {block.start} has shape {spec.reward_shape}, and that of "
                    f"env 0 has shape {descriptions[0].reward_shape}: they must be the same"
                )
        description = join_specs(descriptions, list(map(len, blocks)), 0)
        # A vector env has had its own `observation_mode`.
        if not (self.unequal_observations or self.source.traits.batched):
            require_equal_rows(
                description.observation, "If that is meant, pass observation_mode='different'"
            )
        if description.device is not None and (self.backend != "inline" or self.restarts):
            raise Unsupported(
                f"{self.source.name} keeps torch tensors, so it needs backend='inline', "
                "no timeout, and on_error='raise'"
            )
        return description
