"""Joins or starts Ray, and finds room on it for the workers."""

import math
import numbers
import os
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from manyenv.core.argument_checks import not_one_of
from manyenv.core.errors import Unsupported
from manyenv.core.extras import import_extra
from manyenv.core.machine import usable_cores

OPTIONS = ("num_cpus", "num_gpus", "memory", "resources", "runtime_env", "start_timeout")
_START_SECONDS = 60.0
# Ray may take this long to count the resources of ended workers as free.
_RELEASE_SECONDS = 2.0


@dataclass
class _OwnRay:
    """A local Ray that a pool started. The last pool to leave it shuts it down."""

    session: str
    pools: int = 0


_own: _OwnRay | None = None
_lock = threading.RLock()


def _check(options: Mapping[str, Any]) -> None:
    for name in options.keys() - set(OPTIONS):
        raise not_one_of("backend option", name, OPTIONS)
    resources = options.get("resources") or {}
    if not isinstance(resources, Mapping):
        raise ValueError(f"backend option 'resources' must be a dict, got {resources!r:.80}")
    for name, amount in [*options.items(), *resources.items()]:
        if name in ("resources", "runtime_env") or (amount is None and name != "start_timeout"):
            continue
        if not (isinstance(amount, numbers.Real) and 0 <= float(amount) < math.inf):
            raise ValueError(
                f"backend option {name!r} must be a finite number from 0 up, got {amount!r:.80}"
            )


class Cluster:
    _released_by = 0.0

    def __init__(self, options: Mapping[str, Any]) -> None:
        global _own
        _check(options)
        self.ray = ray = import_extra("ray", "ray", "backend='ray'")
        with _lock:
            if not ray.is_initialized():
                if os.environ.get("RAY_ADDRESS", "local") not in ("", "local"):
                    ray.init()
                else:
                    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
                    ray.init(address="local", include_dashboard=False, num_cpus=usable_cores())
                    _own = _OwnRay(self._current_session())
            self._session = self._current_session()
            self._own = _own if _own is not None and _own.session == self._session else None
            if self._own is not None:
                self._own.pools += 1
        # Nobody else's work is on a Ray of our own, so there workers need not reserve a core.
        self._options = {"num_cpus": 0 if self._own else 1, **options}
        self._may_grow = "start_timeout" in options
        self.start_seconds = self._options.pop("start_timeout", _START_SECONDS)

    def _current_session(self) -> str:
        context = self.ray.get_runtime_context()
        return f"{context.get_job_id()} {context.get_node_id()}"

    @property
    def is_up(self) -> bool:
        """Any call to a Ray that has been shut down would start another."""
        return self.ray.is_initialized() and self._current_session() == self._session

    @property
    def needs(self) -> dict[str, float]:
        """What one worker reserves."""
        names = {"num_cpus": "CPU", "num_gpus": "GPU", "memory": "memory"}
        needs = {name: self._options.get(option) for option, name in names.items()}
        needs |= self._options.get("resources") or {}
        return {name: amount for name, amount in needs.items() if amount}

    def room(self) -> int | None:
        """How many workers the living nodes could hold if they were idle. None for any number."""
        if not (needs := self.needs):
            return None
        nodes = [node["Resources"] for node in self.ray.nodes() if node["Alive"]]
        return sum(
            min(math.floor(node.get(name, 0) / amount + 1e-6) for name, amount in needs.items())
            for node in nodes
        )

    def default_workers(self) -> int:
        """As many as fit in what is free now."""
        if (room := self.room()) is None:
            return usable_cores()
        while (fitting := self._fitting()) < room and time.monotonic() < Cluster._released_by:
            time.sleep(0.05)
        return max(1, min(room, fitting))

    def _fitting(self) -> int:
        free = self.ray.available_resources()
        return min(int(free.get(name, 0) / amount + 1e-6) for name, amount in self.needs.items())

    def note_release(self) -> None:
        """Workers have just been ended, and the next pool should count their room as free."""
        if self.needs:
            Cluster._released_by = time.monotonic() + _RELEASE_SECONDS

    def require_room(self, workers: int) -> None:
        room = self.room()
        if room is not None and room < workers and not self._may_grow:
            raise Unsupported(
                f"the Ray cluster can hold {room} workers that each need {self.needs}, not "
                f"{workers}; it has {self.describe(self.ray.cluster_resources())}. If it "
                "autoscales, give backend_options a 'start_timeout' to wait for more nodes"
            )

    def describe(self, resources: Mapping[str, float]) -> dict[str, float]:
        return {name: resources.get(name, 0) for name in self.needs}

    def launch(self, cls: type, **settings: Any) -> Any:
        # Reporting each call to Ray's task log would take a good part of the call's time.
        settings |= {"scheduling_strategy": "SPREAD", "enable_task_events": False}
        actor_class = self.ray.remote(**settings, **self._options)(cls)
        return actor_class.remote()

    def leave(self) -> None:
        with _lock:
            own, self._own = self._own, None
            if own is not None:
                own.pools -= 1
                if not own.pools and self.is_up:
                    self.ray.shutdown()
