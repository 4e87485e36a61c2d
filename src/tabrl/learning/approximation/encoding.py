"""Features that have been fitted to a source: each state's row ``x(s)``, without its zeros."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import Floats, Indices, frozen
from tabrl._core.labels import Labels
from tabrl._core.plane import Plane
from tabrl._core.settings import Settings
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.learning.approximation.variables import StateSpace, Variables
from tabrl.learning.components.features import as_array, as_rows
from tabrl.model.pairs import Pairs

# A count that is part of a type, so that the compiler unrolls the loops over it. It holds no data.
type Lanes = tuple[tuple[()], ...]

UNIT_TOLERANCE = 1e-9  # features that give a constant to within this do so but for rounding


@compiled
class BinaryRows(NamedTuple):
    """Features that are 0 or 1, with equally many at 1 in each state."""

    feature: Indices  # (states, lanes) those at 1
    lanes: Lanes

    def width(self) -> int:
        return U(len(self.lanes))

    def amount(self, state: int, k: int) -> float:
        return 1.0

    def is_binary(self) -> bool:
        return True

    def amounts(self) -> Floats:
        """From Python: return ``amount`` for all states."""
        return np.ones(self.feature.shape)


@compiled
class SparseRows(NamedTuple):
    """Any features: ``x(s)[feature[s, k]] = value[s, k]``. A short row is filled with zeros."""

    feature: Indices  # (states, width)
    value: Floats  # (states, width)

    def width(self) -> int:
        return U(self.feature.shape[1])

    def amount(self, state: int, k: int) -> float:
        return self.value[state, k]

    def is_binary(self) -> bool:
        return False

    def amounts(self) -> Floats:
        return self.value


type Rows = BinaryRows | SparseRows


class Coder(Protocol):
    """The compiled form of an encoding."""

    def encode(self, point: Floats, index: Indices, value: Floats, /) -> None:
        """Write the row of the state that has these numbers."""


@compiled
class NoCoder(NamedTuple):
    """Stands where Python writes the rows, or there are none."""

    unused: int = 0

    def encode(self, point: Floats, index: Indices, value: Floats) -> None:
        pass


class Encoding(ABC):
    """Turns states into rows. Those that a policy holds are dataclasses, and file format."""

    size: int  # d, the number of features
    squared_norm: float  # |x|², by which step sizes are divided
    has_unit_range: ClassVar[bool] = False  # whether each feature reaches 1, and no more

    @abstractmethod
    def rows(self, states: Sequence[UserLabel]) -> Rows:
        """Return the rows of some states, as the user knows them."""

    @abstractmethod
    def unit_weights(self) -> Floats | None:
        """Return (d,) weights that give each state the value 1, or None if there are none."""

    def overlaps(self) -> bool:
        """Whether a state may have several features, unlike in a table or in groups of states."""
        return True

    def coder(self) -> Coder | None:
        """Return what writes rows in compiled code, or None if only ``rows`` can."""
        return None

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    def plane(self) -> Plane:
        """Return the points at which to draw a task that has two variables."""
        raise InputError("Only Tiles and Fourier know the range over which to draw a plot.")

    def over(self, pairs: Pairs) -> Rows:
        """Return the rows of all of a source's states. A terminal state's is never read."""
        live = np.flatnonzero(pairs.live)
        rows = self.rows([pairs.states[state] for state in live.tolist()])
        row_of = np.zeros(len(pairs.states), np.int64)
        row_of[live] = np.arange(len(live))
        return taken(rows, row_of)


@dataclass(frozen=True, eq=False)
class ScaledEncoding(Encoding):
    """Features that are laid over the range of each variable."""

    variables: Variables

    has_unit_range = True

    @property
    def notes(self) -> tuple[str, ...]:
        return self.variables.notes()

    def plane(self) -> Plane:
        count = len(self.variables)
        if count != 2:
            raise InputError(f"This plot needs states of two variables, and these have {count}.")
        return Plane.between(self.variables.low, self.variables.high)


class Basis(Settings):
    """The base of the features that are built in."""

    def fitted_to(self, space: StateSpace) -> Encoding:
        """Return these features, scaled to a source's states."""
        raise NotImplementedError


def products(weights: Floats, rows: Rows) -> Floats:
    """Return (…, states) ``w·x(s)`` from (…, d) weights."""
    amounts = rows.amounts()
    if len(amounts) == 1:  # as when a policy acts, which must be quick
        return (weights[..., rows.feature] * amounts).sum(axis=-1)
    total = np.zeros((*weights.shape[:-1], len(amounts)))
    for index, amount in zip(rows.feature.T, amounts.T):
        total += weights[..., index] * amount
    return total


def taken(rows: Rows, positions: UserInput) -> Rows:
    """Return a writable copy of some of the rows."""
    if isinstance(rows, BinaryRows):
        return BinaryRows(rows.feature[positions], rows.lanes)
    return SparseRows(rows.feature[positions], rows.value[positions])


def shared(rows: Rows) -> Rows:
    """Return a view that all runs share, and that a stopped run does not count as the agent's."""
    if isinstance(rows, BinaryRows):
        return BinaryRows(frozen(rows.feature), rows.lanes)
    return SparseRows(frozen(rows.feature), frozen(rows.value))


def dense_rows(table: Floats) -> SparseRows:
    """Return (states, d) features with their zeros, so that all rows have one width."""
    index = np.tile(np.arange(table.shape[1], dtype=np.uint32), (len(table), 1))
    return SparseRows(index, table)


def sparse_rows(table: Floats) -> SparseRows:
    """Return (states, d) features without their zeros."""
    is_zero = table == 0
    width = max(1, int((~is_zero).sum(axis=1).max()))
    index = np.argsort(is_zero, axis=1, kind="stable")[:, :width]
    value = np.take_along_axis(table, index, axis=1)
    return SparseRows(index.astype(np.uint32, order="C"), np.ascontiguousarray(value))


@dataclass(eq=False)
class Unsaved:
    """Holds the user's own code, which no file may. Once loaded, it holds None."""

    content: UserInput = field(default=None, init=False)

    @staticmethod
    def holding(content: UserInput) -> Unsaved:
        holder = Unsaved()
        holder.content = content
        return holder


@dataclass(frozen=True, eq=False)
class OwnFeatures(Encoding):
    """The features that a function or an array of the user's gives."""

    function: Unsaved
    size: int
    squared_norm: float  # the largest in the sample, so that no step there passes its target
    sample: Unsaved  # (states, d)
    # An array takes the function's place, with a row for each of these states.
    array: Floats | None = None
    states: Labels | None = None

    @staticmethod
    def fitted(function: Callable[[UserLabel], UserInput], space: StateSpace) -> OwnFeatures:
        table = as_rows("features", [function(state) for state in space.sample()])
        squared_norm = float(np.square(table).sum(axis=1).max())
        if not 0 < squared_norm < np.inf:
            raise InputError("features must not be 0 in every state, nor too large to square.")
        size = table.shape[1]
        return OwnFeatures(Unsaved.holding(function), size, squared_norm, Unsaved.holding(table))

    def _table(self, states: Sequence[UserLabel]) -> Floats:
        if self.array is not None and self.states is not None:
            positions = [self.states.index(state) for state in states]
            return as_rows("features", self.array[positions], self.size)
        function = self.function.content
        if function is None:
            raise InputError(
                "These features came from a function, and a file holds no code. Give it again, "
                "with policy.with_features(function)."
            )
        return as_rows("features", [function(state) for state in states], self.size)

    def rows(self, states: Sequence[UserLabel]) -> Rows:
        return dense_rows(self._table(states))

    def over(self, pairs: Pairs) -> Rows:
        table = np.zeros((len(pairs.states), self.size))
        live = np.flatnonzero(pairs.live)
        table[live] = self._table([pairs.states[state] for state in live.tolist()])
        return sparse_rows(table)

    def overlaps(self) -> bool:
        table = self.sample.content
        return table is None or np.count_nonzero(table, axis=1).max() > 1

    def unit_weights(self) -> Floats | None:
        table = self.sample.content
        if (table.sum(axis=1) == 1).all():
            return np.ones(self.size)  # exactly, for one-hot features
        weights, *_ = np.linalg.lstsq(table, np.ones(len(table)))
        return weights if np.abs(table @ weights - 1).max() < UNIT_TOLERANCE else None


def describes_states(features: UserInput) -> bool:
    """Whether ``features`` is of a state alone, and not of a state and an action."""
    if features is None or isinstance(features, Basis):
        return features is not None
    if not callable(features):
        return as_array(features).ndim == 2
    try:
        inspect.signature(features).bind("state", "action")
    except TypeError:
        return True
    except ValueError:  # a built-in function may have no signature
        return False
    return False


def encoding_of(features: UserInput, space: StateSpace, listed: Labels | None) -> Encoding:
    """Fit a ``features`` setting to a source. An array needs the source's states ``listed``."""
    if isinstance(features, Encoding):
        return features
    if isinstance(features, Basis):
        return features.fitted_to(space)
    if callable(features):
        return OwnFeatures.fitted(features, space)
    if listed is None:
        raise InputError(
            "features cannot be an array here, because the states are not listed. Give "
            "tabrl.Tiles(), tabrl.Fourier() or a function of the state."
        )
    table = as_array(features)
    if table.ndim != 2 or len(table) != len(listed):
        raise InputError(
            f"features must have shape ({len(listed)}, d), with a row for each state, terminal or "
            f"not. It has shape {table.shape}."
        )
    encoding = OwnFeatures.fitted(lambda state: table[listed.index(state)], space)
    return replace(encoding, array=table.astype(np.float64), states=listed)
