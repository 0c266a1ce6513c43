"""`manyenv.normalize`."""

from collections.abc import Iterable

from manyenv.pool.handle import Handle
from manyenv.pool.normalization.normalizer import Normalizer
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
        normalizer = Normalizer(layout, handle.place, observations, rewards, gamma, clip, epsilon)
    else:
        normalizer = like
        devices = [getattr(place, "device", None) for place in (like._place, handle.place)]
        if like._layout.space != layout.space or devices[0] != devices[1]:
            raise ValueError("like= is the Normalizer of a pool with another space or device")
    handle.normalize(normalizer, learns=like is None)
    return normalizer
