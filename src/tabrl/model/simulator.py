"""A task given as functions, for when there are too many states to write down."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from tabrl._core.aliases import Label, UserLabel
from tabrl._core.validation import check_bounds, check_count, check_number
from tabrl.errors import InputError

# Of a simulator or a live environment, where each new state gets room for every action.
MOST_ACTIONS = 100_000


@dataclass(frozen=True, eq=False)
class Simulator:
    """Your own ``reset`` and ``step`` over tuples of numbers, compiled by Numba.

    States of integers can be learned as a table, whose memory follows the states visited. States
    that hold floats need features.

    Args:
        reset: ``reset(rng) -> state``. Draw all random numbers from ``rng``, a NumPy generator
            seeded for the run.
        step: ``step(state, action, rng) -> (next_state, reward, terminated)``, where ``action``
            counts from 0.
        actions: How many actions there are, or their names.
        legal: ``legal(state, action) -> bool``, if not every action is legal everywhere.
        discount: The default for ``learn``.
        in_costs: Whether ``step`` gives costs, to be minimised.
        bounds: ``(low, high)`` for each variable of a state, by which features are scaled. Either
            may be infinite.
        max_episode_steps: The default step at which an episode is cut.
        compiled: False runs the functions as plain Python, with the same results.

    Raises:
        InputError: A function is not callable, two actions share a name, or a setting is out
            of range.
    """

    reset: Callable[[np.random.Generator], UserLabel]
    step: Callable[[UserLabel, int, np.random.Generator], tuple[UserLabel, float, bool]]
    actions: int | Sequence[Label]
    _: KW_ONLY
    legal: Callable[[UserLabel, int], bool] | None = None
    discount: float | None = None
    in_costs: bool = False
    bounds: Sequence[tuple[float, float]] | None = None
    max_episode_steps: int | None = None
    compiled: bool = True

    def __post_init__(self) -> None:
        _check_function("reset", self.reset)
        _check_function("step", self.step)
        if self.legal is not None:
            _check_function("legal", self.legal)
        object.__setattr__(self, "actions", _checked_actions(self.actions))
        if self.discount is not None:
            check_number("discount", self.discount, 0, 1)
        if self.bounds is not None:
            object.__setattr__(self, "bounds", check_bounds(self.bounds))
        if self.max_episode_steps is not None:
            limit = check_count("max_episode_steps", self.max_episode_steps)
            object.__setattr__(self, "max_episode_steps", limit)


def _check_function(name: str, given: object) -> None:
    if not callable(given):
        raise InputError(f"{name} must be a function, not {given!r}.")


def _checked_actions(given: object) -> int | tuple[Label, ...]:
    if not isinstance(given, list | tuple | range):
        return check_count("The number of actions", given, high=MOST_ACTIONS)
    check_count("The number of actions", len(given), high=MOST_ACTIONS)
    if len(set(given)) < len(given):
        raise InputError(f"Each action needs a name of its own, unlike in {given!r}.")
    return tuple(given)
