"""Games of chance."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Literal, NamedTuple

from tabrl._core.resources import check_memory
from tabrl._core.validation import check_count, check_number
from tabrl.model.mdp import MDP
from tabrl.problems.outcome import Outcome

ACE = 1
DECK = {card: (4 if card == 10 else 1) / 13 for card in range(ACE, 11)}  # face cards count 10
DEALER_STICKS = 17
FIRST_CHOICE = 12  # below this sum the player cannot go bust, and so always hits

# The player's sum, the dealer's card, and whether the player has a usable ace.
type BlackjackState = tuple[int, int, bool | Literal["natural"]]


class Hand(NamedTuple):
    """A hand of blackjack, which by default is empty."""

    total: int = 0
    usable_ace: bool = False  # whether the total counts an ace as 11

    def plus(self, card: int) -> Hand:
        """Return the hand with one more card."""
        hard_total = self.total + card  # with each ace as 1
        if self.usable_ace:
            hard_total -= 10
        if (self.usable_ace or card == ACE) and hard_total + 10 <= 21:
            return Hand(hard_total + 10, usable_ace=True)
        return Hand(hard_total, usable_ace=False)


def blackjack(*, naturals: bool = False, discount: float = 1.0) -> MDP:
    """Example 5.1. Hit or stick, in 200 states of ``(player's sum, dealer's card, usable ace)``.

    Args:
        naturals: Let a two-card 21 win unless the dealer has one too. That adds the ten states
            ``(21, dealer's card, "natural")``, and changes no other state's value.
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If a setting is out of range.
    """
    start: dict[BlackjackState, float] = defaultdict(float)
    for first, second, shown in product(DECK, repeat=3):
        is_natural = naturals and {first, second} == {ACE, 10}
        dealt = Hand().plus(first).plus(second)
        for hand, p in _draw_to(FIRST_CHOICE, dealt).items():
            state: BlackjackState = (
                hand.total,
                shown,
                "natural" if is_natural else hand.usable_ace,
            )
            start[state] += p * DECK[first] * DECK[second] * DECK[shown]
    return MDP.from_function(
        start,
        _blackjack_actions,
        _blackjack_outcomes,
        states=product(range(FIRST_CHOICE, 22), DECK, (False, True)),
        discount=discount,
    )


def _blackjack_actions(state: BlackjackState) -> list[str]:
    _, _, ace = state
    return ["stick"] if ace == "natural" else ["hit", "stick"]


def _blackjack_outcomes(state: BlackjackState, action: str) -> Iterator[Outcome]:
    total, shown, ace = state
    if ace == "natural":
        dealer_natural = {ACE: DECK[10], 10: DECK[ACE]}.get(shown, 0)
        yield dealer_natural, state, 0, True
        yield 1 - dealer_natural, state, 1, True
    elif action == "stick":
        for dealer, p in _draw_to(DEALER_STICKS, Hand().plus(shown)).items():
            yield p, state, _payoff(total, dealer.total), True
    else:
        for card, p in DECK.items():
            hand = Hand(total, ace).plus(card)
            if hand.total > 21:
                yield p, state, -1, True
            else:
                yield p, (hand.total, shown, hand.usable_ace), 0


def _payoff(player: int, dealer: int) -> int:
    if dealer > 21 or player > dealer:
        return 1
    return 0 if player == dealer else -1


@functools.cache
def _draw_to(goal: int, hand: Hand) -> dict[Hand, float]:
    """Return the probability of each hand that drawing until ``goal`` can end with."""
    if hand.total >= goal:
        return {hand: 1.0}
    final_hands: dict[Hand, float] = defaultdict(float)
    for card, p in DECK.items():
        for final, q in _draw_to(goal, hand.plus(card)).items():
            final_hands[final] += p * q
    return final_hands


def gambler(
    p: float = 0.4, *, goal: int = 100, zero_stake: bool = False, discount: float = 1.0
) -> MDP:
    """Example 4.3. The state is the capital, and the action is the stake.

    Args:
        p: The probability of winning a stake.
        goal: The capital that ends the game and pays 1.
        zero_stake: Allow a stake of 0, which ties with the best one but never ends the game.
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If a setting is out of range.
    """
    p = check_number("p", p, 0, 1)
    goal = check_count("goal", goal, low=2)
    # There are about goal² / 2 outcomes, at 100 bytes each while they are Python's objects.
    check_memory(50 * goal**2, f"A goal of {goal:,}", "Choose a lower one.")
    least_stake = 0 if zero_stake else 1

    def stakes(capital: int) -> range:
        if capital in (0, goal):
            return range(0)
        return range(least_stake, min(capital, goal - capital) + 1)

    def outcomes(capital: int, stake: int) -> list[Outcome]:
        reaches_goal = capital + stake == goal
        return [(p, capital + stake, int(reaches_goal)), (1 - p, capital - stake, 0)]

    start = dict.fromkeys(range(1, goal), 1 / (goal - 1))
    return MDP.from_function(start, stakes, outcomes, states=range(goal + 1), discount=discount)


def two_coins(*, discount: float = 1.0) -> MDP:
    """Flip either of two fair coins once, for 1 or −1.

    Both are worth 0, yet the larger of two estimates is not.

    Args:
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If the discount is out of range.
    """
    return MDP.from_function(
        "choose",
        lambda state: ["first", "second"] if state == "choose" else [],
        lambda state, coin: [(0.5, "heads", 1), (0.5, "tails", -1)],
        discount=discount,
    )
