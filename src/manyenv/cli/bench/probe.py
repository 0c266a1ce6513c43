"""A first run of the env. A user's mistake is then reported once, and the cache is warm."""

import dataclasses
import time
from dataclasses import dataclass
from typing import Any

from gymnasium.envs.registration import EnvSpec

from manyenv.cli.bench.stepping import Stepper
from manyenv.cli.bench.workload import Workload
from manyenv.cli.targets import find_env
from manyenv.frontend.compiling import can_compile
from manyenv.frontend.either_kind import either_kind
from manyenv.frontend.request import FactoryFor

_SECONDS = 0.1
# An env that has the processor for less of its time than this is taken to be waiting.
_BUSY_SHARE = 0.5


@dataclass(frozen=True)
class EnvProfile:
    """What decides the settings that are worth a trial, and how to write the env in a program."""

    kind: str
    backends: tuple[str, ...]  # The first is the default.
    native: bool
    batched: bool
    waits: bool
    expression: str
    imports: tuple[str, ...]
    can_compile: bool = False  # It is a Python env, so compile=True is worth a try.
    has_agents: bool = False


def probe(workload: Workload) -> EnvProfile:
    def as_kind(recipe: Any) -> EnvProfile:
        return _probe(dataclasses.replace(workload, has_agents=isinstance(recipe, FactoryFor)))

    return either_kind(as_kind, workload.recipe())


def _probe(workload: Workload) -> EnvProfile:
    named, recipe, source = find_env(workload.target), workload.recipe(), workload.source()
    batched = source.traits.batched
    if not batched and (callable(recipe) or isinstance(recipe, EnvSpec | FactoryFor)):
        workload = dataclasses.replace(workload, num_envs=1)
    with workload.pool(backend="inline") as envs:
        stepper = Stepper(envs, workload.seed)
        began, used = time.perf_counter(), time.process_time()
        stepper.speed(_SECONDS)
        share = (time.process_time() - used) / (time.perf_counter() - began)
    return EnvProfile(
        source.kind,
        source.backends,
        source.native,
        batched,
        waits=share < _BUSY_SHARE and not source.native,
        expression=named.expression,
        imports=named.imports,
        can_compile=can_compile(source),
        has_agents=workload.has_agents,
    )
