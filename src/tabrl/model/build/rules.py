"""The functions that describe a model, and the limits on exploring them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from tabrl._core.aliases import Label, UserInput, UserLabel
from tabrl._core.labels import plain
from tabrl.errors import InputError, listing

FORM = "(probability, next_state, reward), then optionally terminated and reward_std"
AFTER_FORM = "(post_state, reward)"
# Actions of a state, or outcomes of an action. An endless generator gets there in a second.
MOST_BRANCHES = 2_000_000


class Rules(NamedTuple):
    """The user's functions, as ``MDP.from_function`` describes them."""

    actions: Callable[[UserLabel], Iterable[UserLabel]]
    outcomes: Callable[..., Iterable[UserInput]]
    after: Callable[[UserLabel, UserLabel], UserInput] | None = None

    def ending_in(self, terminal: set[Label]) -> Rules:
        """Return rules that give some states no actions."""
        if not terminal:
            return self
        actions = self.actions
        return self._replace(actions=lambda s: () if plain(s) in terminal else actions(s))

    def only_in(self, state: Label) -> Rules:
        """Return rules that give all other states no actions."""
        actions = self.actions
        return self._replace(actions=lambda s: actions(s) if plain(s) == state else ())

    def in_python(self) -> Rules:
        """Return the functions from under any ``numba.njit``."""
        return Rules._make(getattr(function, "py_func", function) for function in self)


def too_many_states(max_states: int, newest: Iterable[UserLabel]) -> InputError:
    return InputError(
        f"The model has more than max_states={max_states:,} states. The newest are "
        f"{listing(map(plain, newest))}. If some part of the state grows without end, cap it. "
        "Otherwise raise max_states, or learn from a tabrl.Simulator."
    )
