"""The result of an evaluation, and the checks on its arguments."""

import dataclasses
import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyenv.core.agents import AgentLayout
from manyenv.core.buffers import SEED_LIMIT
from manyenv.core.machine import usable_memory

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
        returns: The sum of each episode's rewards.
        lengths: Its steps.
        seeds: The seed that it was reset with.
        capped: Whether `max_episode_steps` cut it short.
    """

    returns: np.ndarray
    lengths: np.ndarray
    seeds: np.ndarray
    capped: np.ndarray

    @property
    def mean(self) -> float:
        """The mean return."""
        return float(np.mean(np.asarray(self.returns, np.float64)))

    @property
    def confidence_interval(self) -> tuple[float, float]:
        """Student's 95% interval for the mean return. One episode gives no bounds."""
        returns = np.asarray(self.returns, np.float64)
        if len(returns) < 2:
            return -math.inf, math.inf
        margin = _t_point(len(returns) - 1) * float(returns.std(ddof=1)) / math.sqrt(len(returns))
        return self.mean - margin, self.mean + margin

    def __repr__(self) -> str:
        low, high = self.confidence_interval
        capped = f", {np.sum(self.capped)} capped" if np.any(self.capped) else ""
        return (
            f"Evaluation({len(self.returns)} episodes{capped}, mean return {self.mean:.6g}, "
            f"95% interval {low:.6g} to {high:.6g})"
        )


def by_agent(result: Evaluation, agents: AgentLayout | None) -> Any:
    """With agents, the returns have a column for each, and each gets an evaluation of its own."""
    if agents is None:
        return result
    return {
        agent: dataclasses.replace(result, returns=result.returns[:, number].copy())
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
