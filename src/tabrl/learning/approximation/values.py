"""``V(s) = w·x(s)`` and ``Q(s,a) = w_a·x(s)``, under the interfaces that the tables have.

Every step size is divided by the features' ``|x|²``. That is one number for all states, since one
for each would weigh them anew, and so move TD's fixed point.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Floats, Indices, frozen
from tabrl._core.labels import Labels
from tabrl._core.validation import check_number
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U, span
from tabrl.errors import InputError
from tabrl.learning.approximation.encoding import Encoding, Rows, products
from tabrl.learning.components.argmax import any_tied, top_two
from tabrl.learning.components.features import NUMERIC_KINDS, as_array
from tabrl.learning.components.traces import leave_trace
from tabrl.learning.protocols import (
    AgentValues,
    Allocator,
    Rate,
    TracedValueFunction,
    ValueFunction,
    Visit,
)
from tabrl.learning.rng import Random

MOST_WEIGHTS = 2**32  # so that positions fit in 32 bits

# Plain weights, weights with traces, or a mean of two. Each method uses only what it needs.
type Weights = AgentValues


class Entries(Protocol):
    """Where the value of a state, or else of a pair, finds its row and its weights."""

    def entry(self, visit: Visit, /) -> int: ...

    def locate(self, entry: int, /) -> tuple[int, int]:
        """Return an entry's state, and the position of its action's first weight."""

    def span(self, state: int, /) -> tuple[int, int]: ...

    def by_entry(self, values: Floats, /) -> Floats:
        """From Python: turn (runs, blocks of weights, states) into (runs, entries)."""


@compiled
class OfStates(NamedTuple):
    """The entries of ``V``."""

    first: Indices  # (states + 1,) each state's first pair

    def entry(self, visit: Visit) -> int:
        return U(visit.state)

    def locate(self, entry: int) -> tuple[int, int]:
        return U(entry), U(0)

    def span(self, state: int) -> tuple[int, int]:
        return span(self.first, state)

    def by_entry(self, values: Floats) -> Floats:
        return values[:, 0] * (np.diff(self.first) > 0)


@compiled
class OfPairs(NamedTuple):
    """The entries of ``Q``. Each action has a block of ``size`` weights."""

    first: Indices
    state: Indices  # (pairs,)
    action: Indices  # (pairs,)
    size: int

    def entry(self, visit: Visit) -> int:
        return U(visit.pair)

    def locate(self, entry: int) -> tuple[int, int]:
        return U(self.state[entry]), U(self.action[entry]) * U(self.size)

    def span(self, state: int) -> tuple[int, int]:
        return span(self.first, state)

    def by_entry(self, values: Floats) -> Floats:
        return values[:, self.action, self.state]


@compiled
class LinearValues(NamedTuple):
    """A state or action value function, which is traced if its weights are.

    Where a step size counts visits, it counts those of each weight. That leaves the fixed point
    where it is, and with one-hot features it is the table's count.
    """

    weights: Weights
    rows: Rows
    entries: Entries
    alpha: Rate
    scores: Floats  # (actions,) room for those of one state
    size: int  # d
    scale: float  # 1 / |x|²

    def entry(self, visit: Visit) -> int:
        return self.entries.entry(visit)

    def get(self, entry: int) -> float:
        state, block = self.entries.locate(entry)
        return self.product(state, block)

    def product(self, state: int, block: int) -> float:
        """``w·x(state)``, for the weights from position ``block`` on."""
        rows = self.rows
        total = -0.0  # unlike 0, it changes no sum, so the compiler drops the first addition
        for k in range(rows.width()):
            total += rows.amount(state, k) * self.weights.get(block + rows.feature[state, k])
        return total

    # Moving the values

    def move(self, visit: Visit, target: float) -> None:
        self.move_weighted(visit, target, 1.0)

    def move_weighted(self, visit: Visit, target: float, weight: float) -> None:
        """``w ← w + min(α · weight, 1) (target − w·x) x / |x|²``."""
        entry = self.entry(visit)
        state, block = self.entries.locate(entry)
        rows = self.rows
        error = (target - self.get(entry)) * self.scale
        for k in range(rows.width()):
            x = rows.amount(state, k)
            if x != 0:
                position = block + rows.feature[state, k]
                size = self.alpha.visit(position) * weight
                capped = size if size < 1 else 1.0
                self.weights.shift(position, capped * error * x)

    def put(self, visit: Visit, value: float) -> None:
        """Make the least change of the weights that gives a visit this value."""
        entry = self.entry(visit)
        state, _ = self.entries.locate(entry)
        own_norm = 0.0
        for k in range(self.rows.width()):
            own_norm += self.rows.amount(state, k) ** 2
        if own_norm > 0:
            self.shift(entry, (value - self.get(entry)) / (own_norm * self.scale))

    def shift(self, entry: int, amount: float) -> None:
        state, block = self.entries.locate(entry)
        rows = self.rows
        for k in range(rows.width()):
            change = amount * self.scale * rows.amount(state, k)
            self.weights.shift(block + rows.feature[state, k], change)

    def step_size(self, visit: Visit) -> float:
        return self.rate_at(self.entry(visit), self.alpha)

    def rate_at(self, entry: int, rate: Rate) -> float:
        """Count a use of each of the entry's weights, and return the mean of their rates."""
        state, block = self.entries.locate(entry)
        rows = self.rows
        total = 0.0
        count = 0
        for k in range(rows.width()):
            if rows.amount(state, k) != 0:
                total += rate.visit(block + rows.feature[state, k])
                count += 1
        return total / max(count, 1)

    # Gradients and traces

    def add_gradient(self, entry: int, size: float, delta: float) -> None:
        state, block = self.entries.locate(entry)
        rows = self.rows
        for k in range(rows.width()):
            own_size = size * self.scale * rows.amount(state, k)
            self.weights.add_gradient(block + rows.feature[state, k], own_size, delta)

    def apply_td_error(self, delta: float, clear: bool) -> None:
        self.weights.apply_td_error(delta, clear)

    def eligibility(self, entry: int) -> float:
        """``z·x``."""
        state, block = self.entries.locate(entry)
        rows = self.rows
        total = 0.0
        for k in range(rows.width()):
            total += rows.amount(state, k) * self.weights.eligibility(
                block + rows.feature[state, k]
            )
        return total

    def add_trace(self, entry: int, amount: float) -> None:
        self.add_gradient(entry, amount, 0.0)

    def trace_visit(self, entry: int, alpha: Rate, kept: float) -> None:
        """Replace the trace of each active tile or, for other features, that along ``x``."""
        state, block = self.entries.locate(entry)
        rows = self.rows
        weights: TracedValueFunction = self.weights
        replaced = 0.0 if rows.is_binary() else (1 - kept) * self.eligibility(entry)
        for k in range(rows.width()):
            position = block + rows.feature[state, k]
            x = rows.amount(state, k)
            if rows.is_binary():
                leave_trace(weights, position, alpha.visit(position) * self.scale, kept)
            elif x != 0:
                weights.add_trace(position, (alpha.visit(position) - replaced) * self.scale * x)

    # Comparing actions. Any value can change on any step, so no ranks are kept.

    def span(self, state: int) -> tuple[int, int]:
        return self.entries.span(state)

    def max(self, state: int) -> float:
        top, _, _, _ = top_two(self, state)
        return top

    def mean(self, state: int) -> float:
        first, end = self.span(state)
        total = 0.0
        for pair in range(first, end):
            total += self.get(pair)
        return total / np.int64(end - first)

    def greedy(self, state: int, rng: Random) -> int:
        first, end = self.span(state)
        scores = self.scores
        top = -np.inf
        ties = U(0)
        for i in range(end - first):
            _, block = self.entries.locate(first + i)
            score = self.product(state, block)
            scores[i] = score
            ties = ties * U(score <= top) + U(score >= top)
            top = score if score > top else top

        # Unlike a table's, this search branches. Nearby states tend to share a best action, so the
        # processor guesses it, and begins the next step while the sums are still being added.
        best = first
        while ties and scores[best - first] != top:
            best += U(1)
        if ties == U(1):
            return best
        return any_tied(self, state, best, top, ties, rng)

    def greedy_share(self, state: int, pair: int) -> float:
        top, _, _, ties = top_two(self, state)
        return (self.get(pair) == top) / np.int64(ties)

    def export(self) -> Floats:
        by_action = self.export_weights()
        return self.entries.by_entry(products(by_action, self.rows))

    def export_weights(self) -> Floats:
        """From Python: return (runs, blocks, d) the weights."""
        weights = self.weights.export()
        return weights.reshape(len(weights), -1, self.size)


@compiled
class MeanWeights(NamedTuple):
    """The mean of two sets of weights. It follows them, so a change to it alone does nothing."""

    one: ValueFunction
    other: ValueFunction

    def get(self, entry: int) -> float:
        return (self.one.get(entry) + self.other.get(entry)) / 2

    def shift(self, entry: int, amount: float) -> None:
        pass

    def export(self) -> Floats:
        return (self.one.export() + self.other.export()) / 2


@dataclass(frozen=True, eq=False)
class Representation:
    """An encoding, with the rows and pairs of the states as one source instance numbers them."""

    encoding: Encoding
    rows: Rows
    first: Indices
    state: Indices  # (pairs,)
    action: Indices  # (pairs,)
    actions: Labels

    def weight_count(self, *, per_pair: bool) -> int:
        count = self.encoding.size * (len(self.actions) if per_pair else 1)
        if count >= MOST_WEIGHTS:
            raise InputError(
                f"{self.encoding.size:,} features for each of {len(self.actions):,} actions are "
                "too many. Use fewer features, as with Tiles(size=…)."
            )
        return count

    def values(
        self, allocator: Allocator, weights: Weights, alpha: Rate, *, per_pair: bool
    ) -> LinearValues:
        size = self.encoding.size
        entries: Entries = OfStates(self.first)
        if per_pair:
            entries = OfPairs(self.first, frozen(self.state), frozen(self.action), size)
        scale = 1 / self.encoding.squared_norm
        scores = allocator.per_run(len(self.actions))
        return LinearValues(weights, self.rows, entries, alpha, scores, size, scale)

    def starting_weights(self, name: str, given: UserInput, *, per_pair: bool) -> Floats:
        """Return flat weights from one value for all states, or from the weights themselves."""
        size = self.encoding.size
        blocks = len(self.actions) if per_pair else 1
        if not isinstance(given, list | tuple | np.ndarray):
            value = check_number(name, given)
            unit = self.encoding.unit_weights() if value else np.zeros(size)
            if unit is None:
                raise InputError(
                    f"No weights give these features the value {value:g} in every state. Add a "
                    f"constant feature, or give {name} as {size} weights."
                )
            return np.tile(value * unit, blocks)
        array = as_array(given)
        shapes = [(size,), (size, blocks)] if per_pair else [(size,)]
        is_numeric = array.shape in shapes and array.dtype.kind in NUMERIC_KINDS
        if not (is_numeric and np.isfinite(array).all()):
            wanted = " or ".join(map(str, shapes))
            raise InputError(
                f"With features, {name} must be a number, or finite weights of shape {wanted}, "
                f"not shape {array.shape}."
            )
        return np.broadcast_to(array.T, (blocks, size)).astype(np.float64).ravel()

    def largest_value(self, weights: Floats) -> float:
        """Return the greatest size of some flat weights' values or, if it is like one, a weight."""
        if not weights.any():
            return 0.0
        values = products(weights.reshape(-1, self.encoding.size), self.rows)
        largest_weight = np.abs(weights).max() if self.encoding.has_unit_range else 0
        return float(max(np.abs(values).max(), largest_weight))

    def separates_states(self) -> bool:
        """Whether each state with actions has one feature, and that to itself, as in a table."""
        index = self.rows.feature[np.diff(self.first) > 0]
        return index.shape[1] == 1 and len(np.unique(index)) == len(index)
