"""Problems of stock and queues."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats
from tabrl._core.resources import check_memory
from tabrl._core.validation import check_count, check_number
from tabrl.model.mdp import MDP
from tabrl.problems.outcome import Outcome

RENT = 10
MOVING_COST = 2
PRIORITIES = (1, 2, 4, 8)
MOST_SERVERS = 1000  # with many more, a binomial coefficient would overflow a float


class _Lot(NamedTuple):
    """A day at one lot, for each number of cars in the morning."""

    evening: Floats  # (morning, evening) probabilities
    rentals: Floats  # (morning,) expected


def car_rental(*, capacity: int = 20, max_move: int = 5, discount: float = 0.9) -> MDP:
    """Example 4.2. The state is the cars at each of two lots.

    The action is the cars to move from the first to the second. Moving a car costs 2, and renting
    one out pays 10. The reward of a step is that day's expected income.

    Args:
        capacity: The most cars that a lot can hold.
        max_move: The most cars that can be moved in a night.
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If a setting is out of range.
    """
    capacity = check_count("capacity", capacity)
    max_move = check_count("max_move", max_move, low=0)
    most_outcomes = (capacity + 1) ** 4 * (2 * max_move + 1)
    check_memory(24 * most_outcomes, f"A capacity of {capacity:,}", "Choose a lower one.")

    states = list(product(range(capacity + 1), repeat=2))
    moves = range(-max_move, max_move + 1)
    cars = np.array(states)  # (states, lots)
    move = np.array(moves)
    is_legal = (move <= cars[:, :1]) & (-move <= cars[:, 1:])
    state, action = np.nonzero(is_legal)

    # For each pair, the cars at each lot in the morning. The two days are then independent.
    at_first = np.minimum(cars[state, 0] - move[action], capacity)
    at_second = np.minimum(cars[state, 1] + move[action], capacity)
    first = _lot(capacity, requests=3, returns=3)
    second = _lot(capacity, requests=4, returns=2)
    evening = first.evening[at_first, :, None] * second.evening[at_second, None, :]
    rentals = first.rentals[at_first] + second.rentals[at_second]

    P = evening.reshape(len(state), len(states))
    R = RENT * rentals - MOVING_COST * abs(move[action])
    return MDP.from_pairs(state, action, P, R, states=states, actions=moves, discount=discount)


def _lot(capacity: int, requests: float, returns: float) -> _Lot:
    """Work out a day with Poisson numbers of requests and then of returns, with these means."""
    renting, returning = np.zeros((2, capacity + 1, capacity + 1))  # each (before, after)
    for cars in range(capacity + 1):
        renting[cars, : cars + 1] = _capped_poisson(requests, cars)[::-1]
        returning[cars, cars:] = _capped_poisson(returns, capacity - cars)
    stock = np.arange(capacity + 1)
    return _Lot(evening=renting @ returning, rentals=stock - renting @ stock)


def _capped_poisson(mean: float, cap: int) -> list[float]:
    """Return the distribution of min(X, cap), for a Poisson X."""
    below = [math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(cap)]
    return [*below, max(1 - math.fsum(below), 0)]


def access_control(
    *, servers: int = 10, p_free: float = 0.06, instant: bool = True, discount: float = 1.0
) -> MDP:
    """Example 10.2. The state is ``(free servers, next customer's priority)``.

    Accepting a customer pays the priority. The task never ends, so solve it with ``average=True``.

    Args:
        servers: How many there are.
        p_free: The probability that a busy server comes free in a step.
        instant: Whether the server just taken may come free in the same step.
        discount: From 0 to 1.

    Returns:
        The model.

    Raises:
        InputError: If a setting is out of range.
    """
    servers = check_count("servers", servers, high=MOST_SERVERS)
    p_free = check_number("p_free", p_free, 0, 1)

    def actions(state: tuple[int, int]) -> list[str]:
        free, _ = state
        return ["reject", "accept"] if free else ["reject"]

    def outcomes(state: tuple[int, int], action: str) -> Iterator[Outcome]:
        free, priority = state
        taken = int(action == "accept")
        busy = servers - free
        if instant:
            busy += taken
        for freed, next_priority in product(range(busy + 1), PRIORITIES):
            p = math.comb(busy, freed) * p_free**freed * (1 - p_free) ** (busy - freed)
            yield p / len(PRIORITIES), (free - taken + freed, next_priority), priority * taken

    start = {(servers, priority): 1 / len(PRIORITIES) for priority in PRIORITIES}
    states = product(range(servers + 1), PRIORITIES)
    return MDP.from_function(start, actions, outcomes, states=states, discount=discount)
