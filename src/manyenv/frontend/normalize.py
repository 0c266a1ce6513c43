"""`manyenv.normalize`."""

from collections.abc import Iterable

from manyenv.core.buffers import Buffers
from manyenv.core.layout import Layout
from manyenv.multi.flat import FlatPool
from manyenv.multi.pool import MultiPool, engine_under, refresh_spaces
from manyenv.pool.agents.normalization import AgentNormalization
from manyenv.pool.engine import Engine
from manyenv.pool.normalization.normalizer import Normalizer, statistics_of
from manyenv.pool.normalization.statistics import RunningStatistics, chosen_leaves
from manyenv.pool.pool import Pool
from manyenv.pool.stages.normalization import Normalization

_USER = "normalize()"


def normalize(
    envs: Pool | MultiPool | FlatPool,
    *,
    observations: bool | Iterable[str] = True,
    rewards: bool = True,
    gamma: float = 0.99,
    clip: float = 10.0,
    epsilon: float = 1e-8,
    like: Normalizer | None = None,
) -> Normalizer:
    """Have a pool normalise what it returns from now on. Call it before any adapter, then reset.

    Args:
        envs: The pool. In a multi-agent one each agent has statistics of its own observations,
            unless it is flattened. All rewards have one scale.
        observations: Standardise every Box of floats, or the Boxes named as in `manyenv.spaces`.
        rewards: Divide rewards by the deviation of the discounted return.
        gamma: The discount for that return.
        clip: The bound on each normalised value.
        epsilon: Added to each variance.
        like: Another pool's `Normalizer`, whose statistics and settings this pool is to use, as
            they change, but never update.
    """
    engine, flat = engine_under(envs, _USER, owns=False), isinstance(envs, FlatPool)
    layout, agents = engine.description.observation, engine.description.agents
    if agents and flat:
        layout = Layout(agents.observations[0].space, "observation")
    if like is None:
        settings = observations, rewards, gamma, clip, epsilon
        normalizer = Normalizer(RunningStatistics(layout, engine.ops, *settings))
    else:
        normalizer, shared = like, _statistics_alike(like, layout, engine)
        given = {"rewards": bool(rewards), "gamma": gamma, "clip": clip, "epsilon": epsilon}
        own = {"rewards": shared.returns is not None, **shared.settings()}
        defaults = normalize.__kwdefaults__ or {}
        clashes = [name for name in given if given[name] not in (defaults[name], own[name])]
        if observations is not True and chosen_leaves(layout, observations) != list(shared.leaves):
            clashes.append("observations")
        if clashes:
            raise ValueError(f"like= brings its own settings: leave out {clashes[0]}=")

    if statistics_of(normalizer).returns is not None:
        engine.require_one_reward(_USER, ", or pass rewards=False")

    def build(buffers: Buffers) -> Normalization:
        if engine.find(Normalization):
            raise RuntimeError("the pool is normalised already")
        if not engine.episodes.is_new:
            engine.episodes.forget("was not normalised when its episode began")
        if agents:
            return AgentNormalization(normalizer, buffers, like is None, shared=flat)
        return Normalization(normalizer, buffers, owns_statistics=like is None)

    engine.add_stage(_USER, build)
    refresh_spaces(envs, engine.observation_layout)
    return normalizer


def _statistics_alike(like: Normalizer, layout: Layout, engine: Engine) -> RunningStatistics:
    if not isinstance(like, Normalizer):
        raise TypeError(f"like= takes what normalize() returned, got {like!r:.80}")
    statistics = statistics_of(like)
    if getattr(statistics.ops, "device", None) != getattr(engine.ops, "device", None):
        raise ValueError("like= is the Normalizer of a pool on another device")
    if not statistics.layout.matches(layout):
        raise ValueError(
            "like= is the Normalizer of a pool with another space: "
            f"{statistics.layout.space!s:.200}, not {layout.space!s:.200}"
        )
    return statistics
