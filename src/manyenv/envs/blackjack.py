"""Blackjack against a dealer who sticks at 17, with cards drawn from an endless deck.

The task is example 5.1 in Sutton and Barto, "Reinforcement Learning: An Introduction". The
variants and the attribute names are those of Gymnasium's Blackjack-v1, whose episodes this
reproduces.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.envs.common import paint
from manyenv.sources.compiled.env import CompiledEnv
from manyenv.sources.compiled.fields import array

STICK, HIT = range(2)
PLAYER, DEALER = range(2)


class Blackjack(CompiledEnv):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}
    # The player's total, the dealer's open card, and whether the total counts an ace as 11.
    observation_space = spaces.Tuple([spaces.Discrete(n) for n in (32, 11, 2)])
    action_space = spaces.Discrete(2)

    # A natural is 21 in two cards.
    natural: bool = False  # Winning with one pays 1.5, unless `sab` is set.
    sab: bool = False  # The book's rule: one beats any other 21.

    # Each has an entry for the player and one for the dealer.
    cards: np.ndarray = array((2, 22), np.int8)  # The longest hand is 22 aces.
    held: np.ndarray = array(2, np.int64)
    points: np.ndarray = array(2, np.int64)  # With aces as 1.
    has_ace: np.ndarray = array(2, np.bool_)
    # The look of the dealer's open card. Gymnasium draws it from the same generator as the cards.
    suit: int
    face: int

    def start(self) -> None:
        for who in DEALER, PLAYER:
            self.held[who], self.points[who], self.has_ace[who] = 0, 0, False
            self._take(who, self._draw())
            self._take(who, self._draw())
        self.suit = int(self.np_random.integers(4))
        self.face = int(self.np_random.integers(3)) if self.cards[DEALER, 0] == 10 else 0

    def advance(self, action: int) -> tuple[float, bool]:
        if action == HIT:
            self._take(PLAYER, self._draw())
            bust = self.points[PLAYER] > 21
            return (-1.0 if bust else 0.0), bust
        while self._total(DEALER) < 17:
            self._take(DEALER, self._draw())
        lead = self._score(PLAYER) - self._score(DEALER)
        if self._is_natural(PLAYER) and not self._is_natural(DEALER):
            if self.sab:
                return 1.0, True
            if self.natural and lead > 0:
                return 1.5, True
        return float(int(lead > 0) - int(lead < 0)), True

    def observe(self) -> tuple[int, int, int]:
        return self._total(PLAYER), int(self.cards[DEALER, 0]), int(self._is_soft(PLAYER))

    def _draw(self) -> int:
        return min(int(self.np_random.integers(1, 14)), 10)

    def _take(self, who: int, card: int) -> None:
        self.cards[who, self.held[who]] = card
        self.held[who] += 1
        self.points[who] += card
        self.has_ace[who] |= card == 1

    def _is_soft(self, who: int) -> bool:
        return bool(self.has_ace[who] & (self.points[who] <= 11))

    def _total(self, who: int) -> int:
        return int(self.points[who]) + 10 * int(self._is_soft(who))

    def _score(self, who: int) -> int:
        return self._total(who) * int(self.points[who] <= 21)

    def _is_natural(self, who: int) -> bool:
        return bool((self.held[who] == 2) & (self._total(who) == 21))

    # The rest runs in Python, and lets programs written for Gymnasium's class run on this one.

    def _hand(self, who: int) -> list[int]:
        return [int(card) for card in self.cards[who, : self.held[who]]]

    def _set_hand(self, who: int, cards: Sequence[int]) -> None:
        if not 0 < len(cards) <= 22 or not set(cards) <= set(range(1, 11)):
            raise ValueError(f"a hand is 1 to 22 cards, each from 1 to 10; got {cards!r:.80}")
        self.held[who], self.points[who], self.has_ace[who] = 0, 0, False
        for card in cards:
            self._take(who, int(card))

    player = property(lambda self: self._hand(PLAYER), lambda self, v: self._set_hand(PLAYER, v))
    dealer = property(lambda self: self._hand(DEALER), lambda self, v: self._set_hand(DEALER, v))

    @property
    def dealer_top_card_suit(self) -> str:
        return "CDHS"[self.suit]

    @property
    def dealer_top_card_value_str(self) -> str:
        card = int(self.cards[DEALER, 0])
        return {1: "A", 10: "JQK"[self.face]}.get(card, str(card))

    def render(self) -> Any:
        from gymnasium.envs.toy_text import BlackjackEnv

        names = ("player", "dealer", "dealer_top_card_suit", "dealer_top_card_value_str")
        return paint(BlackjackEnv(), self, *names)
