"""The result of an evaluation, and the checks on its arguments."""

import dataclasses
import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyenv.core.agents import AgentLayout
from manyenv.core.argument_checks import positive
from manyenv.core.buffers import SEED_LIMIT
from manyenv.core.machine import usable_memory
from manyenv.pool.arguments import read_seed_list
from manyenv.pool.runners.resets.seeds import seed_numbers
from manyenv.rollouts.infos import NO_INFOS, with_infos

# How often an episode that is lost to a fault is played again.
MOST_REPLAYS = 10
# An episode's seed, scores and replays. Up to that many, the memory is not worth asking about.
_EPISODE_BYTES, _FEW_EPISODES = 32, 2**22
# The 97.5% point of Student's t for 1 to 4 degrees of freedom, and of the normal distribution.
_T_POINTS, _Z = (12.706205, 4.302653, 3.182446, 2.776445), 1.959964


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """One entry for each episode, in the order of their seeds.

    Attributes:
        returns: The sum of each episode's rewards. Vector rewards have a column for each objective.
        lengths: Its steps.
        seeds: The seed that it was reset with.
        capped: Whether `max_episode_steps` cut it short.
        infos: For each of `info_keys`, the last value that the episode gave. If some episodes gave
            none, the mask `infos["_key"]` marks those that did.
    """

    returns: np.ndarray
    lengths: np.ndarray
    seeds: np.ndarray
    capped: np.ndarray
    infos = NO_INFOS

    @property
    def mean(self) -> Any:
        """The mean return: a float or, with vector rewards, an array."""
        mean = self._samples().mean(axis=0)
        return mean if mean.ndim else float(mean)

    @property
    def confidence_interval(self) -> tuple[Any, Any]:
        """Student's 95% interval for the mean return. One episode gives no bounds."""
        returns, count = self._samples(), np.size(self.lengths)
        margin: Any = np.full(returns.shape[1:], math.inf)
        if count > 1:
            margin = _t_point(count - 1) * returns.std(axis=0, ddof=1) / math.sqrt(count)
        middle = self.mean if count > 1 else 0.0
        margin = margin if margin.ndim else float(margin)
        return middle - margin, middle + margin

    def _samples(self) -> np.ndarray:
        returns = np.asarray(self.returns, np.float64)
        return returns.reshape(-1, *returns.shape[np.ndim(self.lengths) :])

    def __repr__(self) -> str:
        low, high = self.confidence_interval
        capped = f", {np.sum(self.capped)} capped" if np.any(self.capped) else ""
        return (
            f"Evaluation({len(self.returns)} episodes{capped}, mean return {show(self.mean)}, "
            f"95% interval {show(low)} to {show(high)})"
        )


def show(value: Any, form: str = ".6g") -> str:
    """A return, which may be a vector."""
    if np.ndim(value):
        return f"[{', '.join(format(number, form) for number in value)}]"
    return format(value, form)


def by_agent(result: Evaluation, agents: AgentLayout | None, infos: list[Any] | None = None) -> Any:
    """With agents, the returns have a column for each, and each gets an evaluation of its own."""
    if agents is None:
        return result
    return {
        agent: with_infos(
            dataclasses.replace(result, returns=result.returns[:, number].copy()),
            infos[number] if infos else {},
        )
        for number, agent in enumerate(agents.ids)
    }


def _t_point(freedom: int) -> float:
    if freedom <= len(_T_POINTS):
        return _T_POINTS[freedom - 1]
    # Abramowitz and Stegun, Handbook of Mathematical Functions, 26.7.5.
    terms = (
        _Z,
        (_Z**3 + _Z) / 4,
        (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
        (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
        (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))


def actions_and_state(answer: Any) -> tuple[Any, Any]:
    """A recurrent policy's answer. An array of two actions would unpack as well."""
    if not isinstance(answer, tuple | list) or len(answer) != 2:
        raise TypeError(f"with state=, the policy must return (actions, state), got {answer!r:.80}")
    return answer[0], answer[1]


def read_episodes(episodes: Any, seed: Any, seeds: Any) -> np.ndarray:
    """The seed of each episode to play."""
    if seeds is None:
        if episodes is None:
            raise TypeError("evaluate() needs episodes=, or a list of seeds=")
        return episode_seeds(seed, positive("episodes", episodes))
    words = read_seed_list(seeds, "seeds")
    if episodes not in (None, len(words)) or seed != 0:
        raise ValueError(f"seeds= names {len(words)} episodes: leave out episodes= and seed=")
    return seed_numbers(words)


def episode_seeds(seed: Any, episodes: int) -> np.ndarray:
    """`seed + k`: as int64 if they fit, and else as Python's integers."""
    if not hasattr(seed, "__index__"):
        raise TypeError(f"seed must be an integer, got {seed!r:.80}")
    if episodes > _FEW_EPISODES and episodes * _EPISODE_BYTES > (usable := usable_memory()):
        raise MemoryError(
            f"episodes={episodes:,} needs {episodes * _EPISODE_BYTES >> 30:,} GiB of memory or "
            f"more for its results, and {usable / 2**30:,.1f} GiB is available"
        )
    first = operator.index(seed)
    if first < 0 or first + episodes > SEED_LIMIT:
        raise ValueError(f"seeds must be at least 0 and below 2**128, got {first} and on")
    return first + np.arange(episodes, dtype=np.int64 if first + episodes < 2**63 else object)
