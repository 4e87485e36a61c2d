"""Functions that are learned by gradients: a table of weights, or weights times features."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.learning.components.traces import new_traces
from tabrl.learning.protocols import Allocator, DifferentiableFunction


@compiled
class PlainWeights(NamedTuple):
    """A `DifferentiableFunction` with one weight for each entry, and no traces."""

    values: Floats

    def get(self, entry: int) -> float:
        return self.values[entry]

    def add_gradient(self, entry: int, size: float, delta: float) -> None:
        self.values[entry] += size * delta

    def shift(self, entry: int, amount: float) -> None:
        self.values[entry] += amount

    def apply_td_error(self, delta: float, clear: bool) -> None:
        pass

    def export(self) -> Floats:
        return self.values


@compiled
class LinearFunction(NamedTuple):
    """The `DifferentiableFunction` ``w·x(entry)``. It has traces if its weights do."""

    weights: DifferentiableFunction  # (d,)
    features: Floats  # (entries, d)

    def get(self, entry: int) -> float:
        total = 0.0
        for j in range(U(self.features.shape[1])):
            total += self.features[entry, j] * self.weights.get(j)
        return total

    def add_gradient(self, entry: int, size: float, delta: float) -> None:
        for j in range(U(self.features.shape[1])):
            self.weights.add_gradient(j, size * self.features[entry, j], delta)

    def apply_td_error(self, delta: float, clear: bool) -> None:
        self.weights.apply_td_error(delta, clear)

    def export(self) -> Floats:
        return np.einsum("rj,ej->re", self.weights.export(), self.features)


def new_weights(
    allocator: Allocator, size: int, start: float | Floats, decay: float | None
) -> DifferentiableFunction:
    """Return so many weights at their ``start``, with traces if their ``decay`` is given."""
    if decay is not None:
        return new_traces(allocator, size, decay, start)
    values = allocator.per_run(size)
    values += start
    return PlainWeights(values)
