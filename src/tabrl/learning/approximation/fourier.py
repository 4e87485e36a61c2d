"""The Fourier cosine basis (Konidaris, Osentoski and Thomas, 2011)."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import UserLabel
from tabrl._core.arrays import Floats, Indices, frozen
from tabrl._core.validation import check_bounds, check_count
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.io.archive.checks import require
from tabrl.learning.approximation.encoding import Basis, Coder, Rows, ScaledEncoding, dense_rows
from tabrl.learning.approximation.variables import (
    Bounds,
    StateSpace,
    points_of,
    variables_of,
)

MOST_FEATURES = 100_000  # each costs a cosine on every step


@dataclass(frozen=True, repr=False)
class Fourier(Basis):
    """The Fourier basis: ``cos(π c·s)`` for each vector ``c`` of integers from 0 to ``order``.

    Each variable of ``s`` is scaled to run from 0 to 1, and a value beyond a bound counts as on it.
    A variable with no bounds gets twice the range that random play shows.

    Args:
        order: The highest frequency. There are ``(order + 1) ** variables`` features, so it suits
            states with few variables.
        bounds: ``(low, high)`` for each variable, in place of the source's.

    Raises:
        InputError: A setting is out of range.
    """

    order: int = 3
    _: KW_ONLY
    bounds: Bounds | None = None

    def __post_init__(self) -> None:
        check_count("order", self.order, high=MOST_FEATURES - 1)
        if self.bounds is not None:
            object.__setattr__(self, "bounds", check_bounds(self.bounds))

    def fitted_to(self, space: StateSpace) -> FourierCoding:
        """Return this basis over a source's states."""
        variables = variables_of(space, self.bounds)
        if (int(self.order) + 1) ** len(variables) > MOST_FEATURES:
            raise InputError(
                f"{self!r} over {len(variables):,} variables has more than {MOST_FEATURES:,} "
                "features. Lower the order, or use tabrl.Tiles(tilings=32, variables=4)."
            )
        return FourierCoding(variables, int(self.order))


@dataclass(frozen=True, eq=False)
class FourierCoding(ScaledEncoding):
    """The basis over the variables of one source."""

    order: int

    def check_loaded(self) -> None:
        require(type(self.order) is int and 0 < self.order < MOST_FEATURES, "the order is wrong")
        require(self.size <= MOST_FEATURES, "there are too many features")

    @property
    def size(self) -> int:  # type: ignore[override]
        return (self.order + 1) ** len(self.variables)

    @property
    def squared_norm(self) -> float:  # type: ignore[override]
        """The mean over all states. The largest is less than twice that, so steps stay stable."""
        return (self.size + 1) / 2

    @functools.cached_property
    def _frequencies(self) -> Floats:
        """(d, variables) ``π c``."""
        vectors = itertools.product(range(self.order + 1), repeat=len(self.variables))
        return frozen(np.pi * np.array(list(vectors)))

    def rows(self, states: Sequence[UserLabel]) -> Rows:
        variables = self.variables
        shares = (points_of(states, len(variables)) - variables.low) / variables.width
        return dense_rows(np.cos(shares.clip(0, 1) @ self._frequencies.T))

    def unit_weights(self) -> Floats:
        return np.eye(1, self.size)[0]

    def coder(self) -> Coder:
        return FourierCoder(
            low=frozen(self.variables.low),
            widths=frozen(self.variables.width),
            frequencies=self._frequencies,
            shares=np.zeros((1, len(self.variables))),
        )


@compiled
class FourierCoder(NamedTuple):
    """`FourierCoding.rows` for one state at a time."""

    low: Floats
    widths: Floats
    frequencies: Floats
    shares: Floats  # (variables,) room for the scaled state

    def encode(self, point: Floats, index: Indices, value: Floats) -> None:
        count = U(len(point))
        for j in range(count):
            share = (point[j] - self.low[j]) / self.widths[j]
            self.shares[j] = min(max(share, 0.0), 1.0)
        for feature in range(U(len(value))):
            angle = 0.0
            for j in range(count):
                angle += self.frequencies[feature, j] * self.shares[j]
            value[feature] = math.cos(angle)
