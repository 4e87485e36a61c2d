"""A task given as functions, for when there are too many states to write down."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from tabrl._core.validation import check_count, check_number
from tabrl.errors import InputError

MOST_ACTIONS = 100_000  # of a simulator or a live environment


@dataclass(frozen=True, eq=False)
class Simulator:
    """Your own ``reset`` and ``step`` over tuples of integers, compiled by Numba. Memory follows the states visited.

    Args:
        reset: ``reset(rng) -> state``. Draw all random numbers from ``rng``, a NumPy generator seeded for the run.
        step: ``step(state, action, rng) -> (next_state, reward, terminated)``, where ``action`` counts from 0.
        actions: How many actions there are, or their names.
        legal: ``legal(state, action) -> bool``, if not every action is legal everywhere.
        discount: The default for ``learn``.
        in_costs: Whether ``step`` gives costs, to be minimised.
        compiled: False runs the functions as plain Python, with the same results.
    """

    reset: Callable[..., Any]
    step: Callable[..., Any]
    actions: int | Sequence[Any]
    _: KW_ONLY
    legal: Callable[..., Any] | None = None
    discount: float | None = None
    in_costs: bool = False
    compiled: bool = True

    def __post_init__(self) -> None:
        for name in ("reset", "step", "legal")[: 2 if self.legal is None else 3]:
            if not callable(getattr(self, name)):
                raise InputError(f"{name} must be a function, not {getattr(self, name)!r}.")
        names = self.actions if isinstance(self.actions, list | tuple | range) else None
        count = check_count(
            "The number of actions",
            self.actions if names is None else len(names),
            high=MOST_ACTIONS,
        )
        if names is not None and len(set(names)) < count:
            raise InputError(f"Each action needs a name of its own, unlike in {names!r}.")
        object.__setattr__(self, "actions", count if names is None else tuple(names))
        if self.discount is not None:
            check_number("discount", self.discount, 0, 1)
