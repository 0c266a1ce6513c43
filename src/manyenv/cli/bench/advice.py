"""Which settings to recommend."""

from dataclasses import dataclass

from manyenv.cli.bench.contenders import Contender

# A smaller gain than this may well be gone in the next run.
_MARGIN = 1.1


@dataclass(frozen=True)
class Advice:
    """Each is None if no contender earns the place.

    Attributes:
        choice: Of our pools that run under `step`, the simplest that none clearly beats.
        first_ready: A pool that clearly beats the choice, but needs `send` and `recv`.
        gymnasium: The faster of Gymnasium's two.
        gymnasium_wins: It clearly beats the choice, or there is no choice.
    """

    choice: Contender | None
    first_ready: Contender | None
    gymnasium: Contender | None
    gymnasium_wins: bool


def advise(contenders: list[Contender]) -> Advice:
    """Our own contenders must be listed in order of preference."""
    timed = [each for each in contenders if each.speeds]
    stepped = [each for each in timed if each.ours and not each.batch_size]
    unbeaten = (each for each in stepped if not any(clearly_beats(o, each) for o in stepped))
    choice = next(unbeaten, None)

    def wins(other: Contender | None) -> bool:
        return other is not None and (choice is None or clearly_beats(other, choice))

    first_ready = _fastest([each for each in timed if each.batch_size and wins(each)])
    gymnasium = _fastest([each for each in timed if not each.ours])
    return Advice(choice, first_ready, gymnasium, wins(gymnasium))


def clearly_beats(one: Contender, other: Contender) -> bool:
    """By a margin, and in three rounds of four. Rounds pair up, as they ran close in time."""
    won = sum(ours > theirs for ours, theirs in zip(one.speeds, other.speeds, strict=True))
    return one.speed >= _MARGIN * other.speed and won >= 0.75 * len(one.speeds)


def _fastest(contenders: list[Contender]) -> Contender | None:
    return max(contenders, key=lambda each: each.speed, default=None)
