"""A family of bandits, from which each run draws its own."""

from dataclasses import dataclass

import numpy as np

from tabrl._core.arrays import Floats
from tabrl._core.validation import check_count, check_number
from tabrl.model.simulator import MOST_ACTIONS


@dataclass(frozen=True)
class Bandits:
    """Each arm's true value is ``Normal(mean, 1)``, and a pull pays that plus ``Normal(0, noise)``.

    There is one state, 0, and each pull is a whole episode.
    """

    arms: int
    mean: float
    noise: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "arms", check_count("arms", self.arms, 2, MOST_ACTIONS))
        object.__setattr__(self, "mean", check_number("mean", self.mean))
        object.__setattr__(self, "noise", check_number("noise", self.noise, 0))

    def draw(self, seed: int) -> Floats:
        """Return (arms,) the true values of one bandit."""
        return np.random.default_rng(seed).normal(self.mean, 1, self.arms)
