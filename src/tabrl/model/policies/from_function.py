"""A policy given as a function, which is asked about each state once and so must not draw at random."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from tabrl._core.labels import plain
from tabrl.errors import InputError
from tabrl.model.pairs import Pairs

TRIED_STATES, TRIES = 50, 40


def tabulated(function: Callable[[Any], Any], pairs: Pairs) -> dict[Any, Any]:
    """Return a function's answer in each live state."""
    ask = steady(function)
    return {state: ask(state) for state in itertools.compress(pairs.states, pairs.ongoing)}


def steady(function: Callable[[Any], Any], *, flat: bool = False) -> Callable[[Any], Any]:
    """Return a function that asks ``function`` again about its first states, and raises if the answers differ.

    With ``flat``, an array of any shape is the action whose label is a flat tuple.
    """
    calls = itertools.count()

    def ask(state: Any) -> Any:
        answer, call = function(state), next(calls)
        label = plain(answer)
        for _ in range(TRIES if call < TRIED_STATES else call % 16 == 0):
            if plain(function(state)) != label:
                raise InputError(
                    f"The policy function gives different answers for state {state!r}. For a random policy, return "
                    '{action: probability}, or pass "uniform".'
                )
        return (
            tuple(answer.ravel().tolist())
            if flat and isinstance(answer, np.ndarray) and answer.ndim
            else label
        )

    return ask
