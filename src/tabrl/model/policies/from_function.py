"""A policy given as a function. Each state's first answer is kept, so it must not be random."""

import itertools
from collections.abc import Callable

import numpy as np

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.labels import plain
from tabrl.errors import InputError
from tabrl.model.pairs import Pairs

type PolicyFunction = Callable[[UserLabel], UserInput]

# To catch a function that draws at random, the first states are asked about again many times, and
# a share of the later ones once. More would catch rarer draws, and slow every function down.
FIRST_STATES = 50
REPEATS = 40
LATER_STATES_APART = 16


def tabulated(function: PolicyFunction, pairs: Pairs) -> dict[UserLabel, UserInput]:
    """Return a function's answer in each state that is not terminal."""
    ask = steady(function)
    return {state: ask(state) for state in itertools.compress(pairs.states, pairs.ongoing)}


def steady(function: PolicyFunction, *, flat: bool = False) -> PolicyFunction:
    """Return a function that repeats some calls of ``function``, and raises if the answers differ.

    With ``flat``, an array of any shape is the action whose label is a flat tuple.
    """
    calls = itertools.count()

    def ask(state: UserLabel) -> UserInput:
        answer = function(state)
        label = plain(answer)
        call = next(calls)
        repeats = REPEATS if call < FIRST_STATES else int(call % LATER_STATES_APART == 0)
        for _ in range(repeats):
            if plain(function(state)) != label:
                raise InputError(
                    f"The policy function gives different answers for state {state!r}. For a "
                    'random policy, return {action: probability}, or pass "uniform".'
                )
        if flat and isinstance(answer, np.ndarray) and answer.ndim:
            return tuple(answer.ravel().tolist())
        return label

    return ask
