"""`manyenv.normalize`."""

from collections.abc import Iterable

from manyenv.core.layout import Layout
from manyenv.pool.handle import Handle
from manyenv.pool.normalization.normalizer import Normalizer, chosen_leaves
from manyenv.pool.pool import Pool


def normalize(
    envs: Pool,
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
        envs: The pool.
        observations: Standardise every Box of floats, or the Boxes named as in `manyenv.spaces`.
        rewards: Divide rewards by the deviation of the discounted return.
        gamma: The discount for that return.
        clip: The bound on each normalised value.
        epsilon: Added to each variance.
        like: Another pool's `Normalizer`, whose statistics and settings this pool is to use, as
            they change, but never update.
    """
    handle = Handle(envs, "normalize()", owns=False)
    layout = handle.description.observation
    if like is None:
        normalizer = Normalizer(layout, handle.ops, observations, rewards, gamma, clip, epsilon)
    else:
        normalizer = like
        _require_alike(like, layout, handle)
        given = {"rewards": bool(rewards), "gamma": gamma, "clip": clip, "epsilon": epsilon}
        own = {"rewards": like._returns is not None, **like._settings()}
        defaults = normalize.__kwdefaults__ or {}
        clashes = [name for name in given if given[name] not in (defaults[name], own[name])]
        if observations is not True and chosen_leaves(layout, observations) != list(like._leaves):
            clashes.append("observations")
        if clashes:
            raise ValueError(f"like= brings its own settings: leave out {clashes[0]}=")
    handle.normalize(normalizer, learns=like is None)
    return normalizer


def _require_alike(like: Normalizer, layout: Layout, handle: Handle) -> None:
    if not isinstance(like, Normalizer):
        raise TypeError(f"like= takes what normalize() returned, got {like!r:.80}")
    if getattr(like._ops, "device", None) != getattr(handle.ops, "device", None):
        raise ValueError("like= is the Normalizer of a pool on another device")
    if not like._layout.matches(layout):
        raise ValueError(
            f"like= is the Normalizer of a pool with another space: {like._layout.space!s:.200}, "
            f"not {layout.space!s:.200}"
        )
