"""The tables that a method reports beside its values, for ``result.extras``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabrl._core.arrays import AnyArray, Integers
from tabrl.io.archive.checks import require
from tabrl.model.pairs import Pairs

type Axis = str | int  # "states", "pairs" or a length


@dataclass(frozen=True, eq=False)
class Extra:
    """A named table of some runs."""

    values: AnyArray  # (runs, *axes), perhaps with spare room for states and pairs
    axes: tuple[Axis, ...]
    initial: float = 0.0  # of an entry that a run never met

    def first(self, runs: int) -> Extra:
        return replace(self, values=self.values[:runs])

    def shape_over(self, pairs: Pairs) -> tuple[int, ...]:
        sizes: dict[Axis, int] = {"states": len(pairs.states), "pairs": len(pairs)}
        return tuple(sizes.get(axis) or int(axis) for axis in self.axes)

    def check_shape(self, runs: int, pairs: Pairs) -> None:
        fits = self.values.ndim == 1 + len(self.axes) and len(self.values) == runs
        require(fits, "tables do not fit")
        require(
            np.less_equal(self.shape_over(pairs), self.values.shape[1:]).all(), "tables are cut"
        )

    def laid_over(self, whole: Pairs, own: Pairs, states: Integers, pairs: Integers) -> Extra:
        """Return the table of a run, whose own ``states`` and ``pairs`` lie so in the whole."""
        # A terminal state that shares a live one's label gives way to it.
        kept = np.flatnonzero(own.live | ~np.isin(states, states[own.live]))
        moves: dict[Axis, tuple[Integers, Integers]] = {
            "states": (kept, states[kept]),
            "pairs": (np.arange(len(own)), pairs),
        }
        sources, targets = zip(
            *(moves.get(axis) or (np.arange(int(axis)),) * 2 for axis in self.axes)
        )
        values = np.full(self.shape_over(whole), self.initial, self.values.dtype)
        values[np.ix_(*targets)] = self.values[0][np.ix_(*sources)]
        return replace(self, values=values[None])

    def by_action(self, pairs: Pairs) -> AnyArray:
        """Return it with (states, actions) for each axis of pairs. Illegal ones are NaN, or 0."""
        values = self.values
        blank = np.nan if values.dtype.kind == "f" else 0
        for position in reversed(range(1, values.ndim)):
            if self.axes[position - 1] == "pairs":
                flat = np.moveaxis(values, position, 0)
                shape = len(pairs.states), len(pairs.actions), *flat.shape[1:]
                spread = np.full(shape, blank, values.dtype)
                spread[pairs.state, pairs.action] = flat
                values = np.moveaxis(spread, (0, 1), (position, position + 1))
        return values


def stacked(parts: Sequence[dict[str, Extra]]) -> dict[str, Extra]:
    """Join the extras of some batches along their axis of runs."""
    return {
        name: replace(extra, values=np.concatenate([part[name].values for part in parts]))
        for name, extra in parts[0].items()
    }
