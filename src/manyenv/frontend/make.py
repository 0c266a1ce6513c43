"""`manyenv.make`."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from manyenv.core.argument_checks import not_one_of, positive_or_none
from manyenv.core.machine import require_memory
from manyenv.core.recipe import PerEnv
from manyenv.core.shard import CAPABILITIES, Source
from manyenv.frontend.choose_source import choose_source, resolve
from manyenv.frontend.compiling import require_compile_mode, start_fastest
from manyenv.frontend.families import obstacle_for
from manyenv.frontend.kwargs import read_env_kwargs, read_wrappers, refuse_unknown
from manyenv.frontend.plan import ExecutorPlan
from manyenv.frontend.pool_spec import spec_as_made
from manyenv.frontend.request import Request
from manyenv.pool.agents.statistics import AgentStatistics
from manyenv.pool.engine import Engine
from manyenv.pool.pool import Pool
from manyenv.pool.resets import add_reset_runner
from manyenv.pool.runners.resets.seeds import EpisodeSeeds, read_episode_seeds
from manyenv.pool.runners.restarts.runner import RestartRunner
from manyenv.pool.stages.statistics import episode_statistics
from manyenv.sources.external.external import External

Factory = Callable[..., Any]
_NOT_SETTINGS = ("env", "num_envs", "env_kwargs", "render_mode", "unknown")


def make(
    env: str | EnvSpec | Factory | Sequence[Factory] | VectorEnv | External,
    num_envs: int = 1,
    *,
    compile: bool | Literal["auto"] = False,
    fast_math: bool = False,
    backend: str = "auto",
    num_workers: int | None = None,
    batch_size: int | None = None,
    autoreset_mode: str | AutoresetMode = "NextStep",
    observation_mode: str | tuple[gymnasium.Space, gymnasium.Space] = "same",
    env_kwargs: Mapping[str, Any] | PerEnv | None = None,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    wrappers: Sequence[Callable[[gymnasium.Env], gymnasium.Env]] = (),
    timeout: float | None = None,
    on_error: str = "raise",
    episode_stats: bool = False,
    episode_seeds: bool | Sequence[int] | None = None,
    copy: bool = True,
    require: Iterable[str] = (),
    backend_options: Mapping[str, Any] | None = None,
    **unknown: Any,
) -> Pool:
    """Build a pool of `num_envs` envs.

    Args:
        env: A Gymnasium id or `EnvSpec`, a `CompiledEnv` or `BatchedEnv` subclass, a factory (an
            env class is one), a list of factories, or a vector env. The last two set `num_envs`.
            An id runs on a fast version where there is one that means the same; a factory runs
            as written. An `External` gives its live episodes as rows.
        num_envs: How many rows.
        compile: True steps a Python env, with its wrappers, as machine code, or raises
            `CompileError`. "auto" does so where that works and pays, and otherwise logs why not.
        fast_math: With `compile`, allow faster maths functions and powers, whose results may differ
            from Python's by rounding.
        backend: "inline", "threads", "processes" or "ray". "auto" puts native envs on threads,
            Python envs on processes, and batched envs inline.
        num_workers: At most this many threads or processes; by default, the usable cores, or
            as many as a Ray cluster has room for.
        batch_size: How many rows `recv` waits for; by default, all.
        autoreset_mode: "NextStep", "SameStep" or "Disabled", as in Gymnasium.
        observation_mode: As in Gymnasium. "different" lets the envs' observation spaces differ in
            their bounds. So does a pair of spaces, which become the pool's batched and single one.
        env_kwargs: For each env's constructor. A `PerEnv` value gives each row its own.
        max_episode_steps: Replaces the time limit of an id, a compiled env or a `BatchedEnv`,
            and adds one to the env of a factory or to a vector env.
        render_mode: Passed to each env's constructor.
        wrappers: Applied in order around each env, which then has no built-in fast path.
        timeout: A deadline, in seconds, on each call to an env. It needs worker processes or
            Ray, except over an `External`, which must have one.
        on_error: "raise", or "restart" to rebuild an env that fails and truncate its episode.
        episode_stats: Report each finished episode's return, length and time in `info["episode"]`.
        episode_seeds: Start every episode from a seed, which `info["episode_seed"]` reports. True
            derives it from the row's last given seed. From a sequence, row i's k-th episode takes
            entry `k * num_envs + i`, going round. A seed given to `reset` wins for that episode.
        copy: If False, the observations from `reset` and `step` are views of the pool's buffers.
            Do not write to them; they change at the next `reset`, `step`, `async_reset` or `send`.
        require: Capabilities that the envs must have, of "rest", "masked_reset", "seed", "call",
            "first_ready" and "snapshot". The fastest path that has them all is taken.
        backend_options: For processes, `{"env": {...}}` sets the workers' environment variables,
            and a list of values is dealt out to the workers in turn.
            For Ray, each worker's resources, a `runtime_env` and a `start_timeout`.
    """
    settings = {name: value for name, value in locals().items() if name not in _NOT_SETTINGS}
    refuse_unknown(unknown, "make()", inspect.signature(make).parameters.keys() - {"unknown"})
    num_envs = _read_num_envs(env, num_envs)
    batch_size = positive_or_none("batch_size", batch_size) or num_envs
    if batch_size > num_envs:
        raise ValueError(f"batch_size={batch_size} is more than num_envs={num_envs}")
    num_workers = positive_or_none("num_workers", num_workers)
    mode = _read_mode(autoreset_mode)
    _check_observation_mode(observation_mode)
    settings["require"] = required = _read_require(require)
    if on_error not in ("raise", "restart"):
        raise not_one_of("on_error", on_error, ["raise", "restart"])
    wrappers = read_wrappers(wrappers)
    require_compile_mode(compile, fast_math)

    if batch_size < num_envs:
        required |= {"first_ready"}
    seeds = read_episode_seeds(episode_seeds, num_envs)

    env = resolve(env)
    kwargs = read_env_kwargs(env_kwargs, render_mode, num_envs)
    limit = positive_or_none("max_episode_steps", max_episode_steps)
    wanted = required | ({"seed", "masked_reset"} if seeds else set())
    request = Request(env, num_envs, kwargs, limit, wrappers, wanted, mode, timeout)
    source = choose_source(request)
    require_memory(num_envs, source.row_bytes)
    _require_capabilities(source.name, source.capabilities, required)
    options, restarts = backend_options or {}, on_error == "restart"

    def start(source: Source) -> Engine:
        plan = ExecutorPlan(
            source,
            backend,
            num_envs,
            num_workers,
            batch_size,
            options,
            timeout,
            restarts,
            observation_mode != "same",
        )
        return _start(plan, mode, copy, episode_stats, seeds, required)

    engine = start_fastest(source, compile, fast_math, bool(options), start)
    if not engine.source.native and (obstacle := obstacle_for(request)):
        engine.why_not_faster = f"It runs in Python, since {obstacle}. {engine.why_not_faster}"
    pool = Pool(engine)
    if isinstance(observation_mode, tuple):
        pool.observation_space, pool.single_observation_space = observation_mode
    if isinstance(env, EnvSpec):
        pool.spec = spec_as_made(make, env, num_envs, kwargs, settings)
    return pool


def _start(
    plan: ExecutorPlan,
    mode: AutoresetMode,
    copy: bool,
    episode_stats: bool,
    seeds: EpisodeSeeds | None,
    required: frozenset[str],
) -> Engine:
    source = plan.source
    executor, description = plan.start()
    try:
        engine = Engine(
            executor,
            description,
            source,
            autoreset_mode=mode,
            batch_size=plan.batch_size,
            copy=copy,
            fork_obstacle=plan.fork_obstacle(executor, description),
            snapshot_check=plan.snapshot_check(),
        )
        if plan.restarts:
            engine.add_runner("make()", lambda _, buffers: RestartRunner(executor, buffers))
        if seeds:
            add_reset_runner(engine, seeds)
        if episode_stats and description.agents:
            engine.add_stage("make()", AgentStatistics)
        elif episode_stats:
            engine.add_stage("make()", lambda buffers: episode_statistics(buffers, description.ops))
        unsavable = engine.snapshot_obstacle("make()") if "snapshot" in required else None
        offered = engine.capabilities - ({"snapshot"} if unsavable else set())
        _require_capabilities(source.name, offered, required, unsavable)
    except BaseException:
        executor.close()
        raise
    return engine


def _check_observation_mode(mode: Any) -> None:
    is_pair = (
        isinstance(mode, tuple) and [isinstance(s, gymnasium.Space) for s in mode] == [True] * 2
    )
    if not is_pair and mode not in ("same", "different"):
        raise not_one_of("observation_mode", mode, ["same", "different"])


def _read_num_envs(env: Any, num_envs: Any) -> int:
    count = positive_or_none("num_envs", num_envs) or 1
    if isinstance(env, VectorEnv):
        if count not in (1, env.num_envs):
            raise ValueError(f"num_envs={count}, but the vector env has {env.num_envs}")
        return env.num_envs
    if not isinstance(env, list | tuple):
        return count
    if not env or count not in (1, len(env)):
        raise ValueError(f"num_envs={count}, but the list has {len(env)} factories")
    return len(env)


def _read_mode(mode: Any) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        raise not_one_of("autoreset_mode", mode, [m.value for m in AutoresetMode]) from None


def _read_require(require: Iterable[str]) -> frozenset[str]:
    required = {require} if isinstance(require, str) else set(require)
    for name in required - CAPABILITIES:
        raise not_one_of("capability", name, sorted(CAPABILITIES))
    return frozenset(required)


def _require_capabilities(
    name: str, offered: frozenset[str], required: frozenset[str], unsavable: str | None = None
) -> None:
    if missing := sorted(required - offered):
        reason = f". {unsavable}" if unsavable and "snapshot" in missing else ""
        raise ValueError(
            f"{name} lacks {missing}, which require= or batch_size= asks for; "
            f"it has {sorted(offered)}{reason}"
        )
