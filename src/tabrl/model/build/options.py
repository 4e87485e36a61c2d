"""The options that every way of giving a model shares."""

from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import UserInput


class ModelOptions(NamedTuple):
    """The user's arguments, not yet checked. ``MDP.from_arrays`` describes each."""

    discount: float
    start: UserInput = None
    terminal: UserInput = ()
    terminal_reward: str | None = None
    in_costs: bool = False
    normalize: bool = False

    @property
    def worst_reward(self) -> float:
        """The infinity that makes an action illegal, in the user's units."""
        return np.inf if self.in_costs else -np.inf
