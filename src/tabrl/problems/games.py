"""Games of chance."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

from tabrl._core.resources import check_memory
from tabrl._core.validation import check_count, check_number
from tabrl.model.mdp import MDP

DECK = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}  # an ace is 1


def blackjack(*, naturals: bool = False, discount: float = 1.0) -> MDP:
    """Example 5.1. The 200 states are ``(player's sum, dealer's card, usable ace)``; the actions are hit and stick.

    With ``naturals``, a two-card 21 wins unless the dealer has one too. That adds the ten states
    ``(21, dealer's card, "natural")``, and changes no other state's value.
    """

    def outcomes(state: tuple[int, int, Any], action: str) -> Iterator[Any]:
        total, shown, ace = state
        if ace == "natural":
            draw = {1: DECK[10], 10: DECK[1]}.get(shown, 0)
            yield from [(draw, state, 0, True), (1 - draw, state, 1, True)]
        elif action == "stick":
            for dealer, _, p in _draw_to(17, *_add(0, False, shown)):
                yield p, state, 1 if dealer > 21 else (total > dealer) - (total < dealer), True
        else:
            for card, p in DECK.items():
                new_total, new_ace = _add(total, ace, card)
                yield (
                    (p, state, -1, True) if new_total > 21 else (p, (new_total, shown, new_ace), 0)
                )

    deal: dict[Any, float] = defaultdict(float)
    for first, second, shown in product(DECK, repeat=3):
        for total, ace, p in _draw_to(12, *_add(*_add(0, False, first), second)):
            is_natural = naturals and {first, second} == {1, 10}
            deal[total, shown, "natural" if is_natural else ace] += (
                p * DECK[first] * DECK[second] * DECK[shown]
            )
    return MDP.from_function(
        deal,
        lambda state: ["stick"] if state[2] == "natural" else ["hit", "stick"],
        outcomes,
        states=product(range(12, 22), DECK, (False, True)),
        discount=discount,
    )


def _add(total: int, ace: bool, card: int) -> tuple[int, bool]:
    """Add a card to a hand, given by its sum and whether it counts an ace as 11."""
    hard = total - 10 * ace + card
    usable = (ace or card == 1) and hard <= 11
    return hard + 10 * usable, usable


@functools.cache
def _draw_to(goal: int, total: int, ace: bool) -> list[tuple[int, bool, float]]:
    """List the hands that drawing until ``goal`` can end with, and the probability of each."""
    if total >= goal:
        return [(total, ace, 1.0)]
    hands: dict[tuple[int, bool], float] = defaultdict(float)
    for card, p in DECK.items():
        for final, usable, q in _draw_to(goal, *_add(total, ace, card)):
            hands[final, usable] += p * q
    return [(*hand, p) for hand, p in hands.items()]


def gambler(
    p: float = 0.4, *, goal: int = 100, zero_stake: bool = False, discount: float = 1.0
) -> MDP:
    """Example 4.3. The state is the capital and the action is the stake, won with probability ``p``.

    Reaching ``goal`` pays 1. ``zero_stake`` allows a stake of 0, which ties with the best one but never ends the game.
    """
    p, goal = check_number("p", p, 0, 1), check_count("goal", goal, low=2)
    check_memory(50 * goal**2, f"A goal of {goal:,}", "Choose a lower one.")
    return MDP.from_function(
        dict.fromkeys(range(1, goal), 1 / (goal - 1)),
        lambda capital: (
            range(0 if zero_stake else 1, min(capital, goal - capital) + 1)
            if 0 < capital < goal
            else []
        ),
        lambda capital, stake: [
            (p, capital + stake, capital + stake == goal),
            (1 - p, capital - stake, 0),
        ],
        states=range(goal + 1),
        discount=discount,
    )


def two_coins(*, discount: float = 1.0) -> MDP:
    """Flip either of two fair coins once, for 1 or −1. Both are worth 0, yet the larger of two estimates is not."""
    return MDP.from_function(
        "choose",
        lambda state: ["first", "second"] if state == "choose" else [],
        lambda *_: [(0.5, "heads", 1), (0.5, "tails", -1)],
        discount=discount,
    )
