"""Problems of stock and queues."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from tabrl._core.arrays import Floats
from tabrl._core.resources import check_memory
from tabrl._core.validation import check_count, check_number
from tabrl.model.mdp import MDP

PRIORITIES = (1, 2, 4, 8)


def car_rental(*, capacity: int = 20, max_move: int = 5, discount: float = 0.9) -> MDP:
    """Example 4.2. The state is the cars at each of two lots, and the action the cars to move from the first.

    Moving a car costs 2 and renting one out pays 10. The reward of a step is that day's expected income.
    """
    capacity, max_move = check_count("capacity", capacity), check_count("max_move", max_move, low=0)
    check_memory(
        24 * (capacity + 1) ** 4 * (2 * max_move + 1),
        f"A capacity of {capacity:,}",
        "Choose a lower one.",
    )
    states, moves = list(product(range(capacity + 1), repeat=2)), range(-max_move, max_move + 1)
    cars, move = np.array(states), np.array(moves)
    state, action = np.nonzero((move <= cars[:, :1]) & (-move <= cars[:, 1:]))
    first = np.minimum(cars[state, 0] - move[action], capacity)
    second = np.minimum(cars[state, 1] + move[action], capacity)
    (first_day, first_rented), (second_day, second_rented) = (
        _lot(capacity, 3, 3),
        _lot(capacity, 4, 2),
    )
    P = (first_day[first, :, None] * second_day[second, None, :]).reshape(len(state), len(states))
    R = 10 * (first_rented[first] + second_rented[second]) - 2 * abs(move[action])
    return MDP.from_pairs(state, action, P, R, states=states, actions=moves, discount=discount)


def _lot(capacity: int, requests: float, returns: float) -> tuple[Floats, Floats]:
    """Return P(cars in the evening | cars in the morning), and the expected rentals for each morning."""
    renting, returning = np.zeros((2, capacity + 1, capacity + 1))
    for cars in range(capacity + 1):
        renting[cars, : cars + 1] = _capped_poisson(requests, cars)[::-1]
        returning[cars, cars:] = _capped_poisson(returns, capacity - cars)
    stock = np.arange(capacity + 1)
    return renting @ returning, stock - renting @ stock


def _capped_poisson(mean: float, cap: int) -> list[float]:
    """Return the distribution of min(X, cap), for a Poisson X."""
    below = [math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(cap)]
    return [*below, max(1 - math.fsum(below), 0)]


def access_control(
    *, servers: int = 10, p_free: float = 0.06, instant: bool = True, discount: float = 1.0
) -> MDP:
    """Example 10.2. The state is ``(free servers, next customer's priority)``, and accepting pays the priority.

    Each busy server comes free with probability ``p_free`` per step; with ``instant``, so may the one just taken.
    The task never ends, so solve it with ``average=True``.
    """
    servers, p_free = (
        check_count("servers", servers, high=1000),
        check_number("p_free", p_free, 0, 1),
    )

    def outcomes(state: tuple[int, int], action: str) -> Iterator[Any]:
        (free, priority), taken = state, int(action == "accept")
        busy = servers - free + (taken if instant else 0)
        for freed, following in product(range(busy + 1), PRIORITIES):
            p = math.comb(busy, freed) * p_free**freed * (1 - p_free) ** (busy - freed)
            yield p / len(PRIORITIES), (free - taken + freed, following), priority * taken

    return MDP.from_function(
        {(servers, priority): 1 / len(PRIORITIES) for priority in PRIORITIES},
        lambda state: ["reject", "accept"] if state[0] else ["reject"],
        outcomes,
        states=product(range(servers + 1), PRIORITIES),
        discount=discount,
    )
