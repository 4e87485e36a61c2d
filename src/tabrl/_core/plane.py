"""A grid of points over two variables, for plots."""

from typing import NamedTuple, Self

import numpy as np

from tabrl._core.arrays import Floats

POINTS_ACROSS = 160  # a few pixels each


class Plane(NamedTuple):
    x: Floats
    y: Floats

    @classmethod
    def between(cls, low: Floats, high: Floats) -> Self:
        """Return the centres of equal cells that fill a rectangle."""
        shares = (np.arange(POINTS_ACROSS) + 0.5) / POINTS_ACROSS
        x, y = low[:, None] + shares * (high - low)[:, None]
        return cls(x, y)

    def points(self) -> list[tuple[float, float]]:
        """Return all the points, row by row."""
        return [(x, y) for y in self.y.tolist() for x in self.x.tolist()]
