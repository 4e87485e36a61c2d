"""The Bellman operator, with the greedy policy and the rounding error of its last backup."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from tabrl._core.arrays import Floats, Indices, falling_order, sums_by
from tabrl._core.resources import OUTCOMES_PER_THREAD, even_cuts, in_threads
from tabrl.errors import ConvergenceError
from tabrl.planning.bellman import kernels
from tabrl.planning.bellman.in_place import sweep_in_order
from tabrl.planning.bellman.kernels import Changes, PolicySmoothing
from tabrl.planning.bellman.look_ahead import OverStoredRows
from tabrl.planning.chains import count_followed, follow, followed, mixed, selected, without_choice
from tabrl.planning.rounding import Tolerance, smoothing_error
from tabrl.planning.sparse import (
    NONE,
    MarkovRewardProcess,
    SparseMDP,
    Transitions,
    blank_chain,
    chosen_pairs,
)
from tabrl.planning.tactics import Effort, Tactic

# In the mean state; with more, a sweep of all of them costs more than evaluating one.
FEW_ACTIONS = 8
IMPROVEMENT_ROUNDS = 2  # of a sweep down and a sweep up; chosen on the consensus models
WORTHWHILE_GAIN = 0.1  # of what all those sweeps have gained; one that gains less is the last


class Plan(NamedTuple):
    """Values with their policy: each state's best pair and, under smoothing, weights over pairs."""

    values: Floats
    choice: Indices | None = None
    weights: Floats | None = None

    @property
    def chosen(self) -> Indices:
        """The choice of a plan that is known to have one."""
        assert self.choice is not None
        return self.choice


class Backup(NamedTuple):
    """One application of the operator. ``low ≤ TV − V ≤ high`` in every state.

    Each number is within ``slack`` of the exact one, and the greedy policy's own backup is within
    ``2 slack`` of ``values``.
    """

    values: Floats  # TV
    low: float
    high: float
    size: float  # the largest |TV|
    switched: int  # the states whose choice changed
    rounding: float  # the part of the slack that this backup made
    slack: float  # the rest was in the rewards already

    @property
    def span(self) -> float:
        return self.high - self.low


class BellmanOperator(Protocol):
    """The operator T. It remembers the policy that was greedy in its last backup."""

    smoothing: PolicySmoothing
    choice: Indices  # (states,) the greedy pair, which a method may replace

    @property
    def system(self) -> Transitions: ...

    @property
    def group(self) -> Indices | None:
        """For average reward, (states,) the group whose gain each state has."""

    def apply(self, values: Floats) -> Backup:
        """Back up every state."""

    def apply_in_place(self, values: Floats, backup: Backup) -> Floats:
        """Return a backup of the same values in which each state sees earlier ones' new values."""

    def improve_in_place(self, values: Floats) -> bool:
        """Raise the greedy policy's values by sweeps in place, if cheap. Return whether it did."""

    def chain(self) -> MarkovRewardProcess:
        """Return the greedy policy's chain, entropy paid as reward. The next call overwrites it."""

    def sweep(self, chain: MarkovRewardProcess, values: Floats, out: Floats) -> float:
        """Set ``out`` to one sweep of a chain. Return the span of the changes."""

    def plan(self, values: Floats) -> Plan:
        """Return some values with a copy of the greedy policy."""


class StoredOperator:
    """The operator of a model whose outcomes are in memory."""

    group = None

    def __init__(
        self,
        system: SparseMDP,
        smoothing: PolicySmoothing,
        effort: Effort,
        choice: Indices | None = None,
    ) -> None:
        self.system = system
        self.smoothing = smoothing
        self.choice = np.empty(system.size, np.uint32)
        self._threads = effort.threads
        self._cuts = [0, system.size]  # between the states of each thread
        if system.outcomes >= 2 * OUTCOMES_PER_THREAD:
            pairs = np.array(even_cuts(system.first_outcome, effort.threads)[1:-1], np.uint32)
            self._cuts[1:1] = np.searchsorted(system.first, pairs).tolist()
        self._last = np.zeros(system.size)
        self._ceiling = np.empty(len(system.reward))
        self._drift = 0.0
        self._eliminates = not any(smoothing) and effort.uses(Tactic.ACTION_ELIMINATION)
        self._reward_error = float(system.reward_error.max(initial=0.0))
        self.unit = kernels.survey(system, self.choice, self._ceiling)
        self.has_terminal = bool((self.choice == NONE).any())
        if any(smoothing):
            self.unit += smoothing_error(int(system.counts.max()))
        if choice is not None:
            self.choice[:] = choice

    @functools.cached_property
    def _weights(self) -> Floats:
        return np.empty(len(self.system.reward))

    @functools.cached_property
    def _chain(self) -> MarkovRewardProcess:
        return blank_chain(self.system.size, len(self.system.next_state), self.system.discount)

    def _run[T](self, outcomes: int, kernel: Callable[..., T], *arguments: object) -> list[T]:
        """Call ``kernel(*arguments, begin, end)`` on ranges of states, to read so many outcomes."""
        if len(self._cuts) == 2 or outcomes < 2 * OUTCOMES_PER_THREAD:
            return [kernel(*arguments, 0, self.system.size)]
        work = functools.partial(kernel, *arguments)
        return in_threads(work, self._cuts[:-1], self._cuts[1:], threads=self._threads)

    def apply(self, values: Floats) -> Backup:
        self._drift, size = kernels.drift_on(
            self.system, self.unit, self._drift, values, self._last
        )
        out = np.empty(len(values))
        changes = self._back_up(values, out)
        backup = summed_up(out, changes, size, self.unit, has_terminal=self.has_terminal)
        return backup._replace(slack=backup.rounding + self._reward_error)

    def _back_up(self, values: Floats, out: Floats) -> list[Changes]:
        system = self.system
        run = functools.partial(self._run, len(system.next_state))
        if any(self.smoothing):
            return run(
                kernels.smooth_backup,
                system,
                self.smoothing,
                values,
                out,
                self.choice,
                self._weights,
                self.unit,
            )
        if not self._eliminates:
            self._ceiling[:] = math.inf
        ahead = OverStoredRows(system, self._ceiling, self._drift)
        return run(
            kernels.backup,
            system.first,
            system.discount,
            ahead,
            values,
            out,
            self.choice,
            self.unit,
        )

    def apply_in_place(self, values: Floats, backup: Backup) -> Floats:
        out = values.copy()
        kernels.smooth_backup(
            self.system,
            self.smoothing,
            out,
            out,
            self.choice,
            self._weights,
            self.unit,
            0,
            len(out),
        )
        return out

    def improve_in_place(self, values: Floats) -> bool:
        if any(self.smoothing) or len(self.system.reward) > FEW_ACTIONS * self.system.size:
            return False
        down = falling_order(values).astype(np.uint32)
        up = down[::-1].copy()
        gained = 0.0
        for order in (down, up) * IMPROVEMENT_ROUNDS:
            _, gain = sweep_in_order(self.system, order, Tolerance(0.0, 1.0), values, self.choice)
            gained += gain
            if gain <= WORTHWHILE_GAIN * gained:
                break
        return True

    def chain(self) -> MarkovRewardProcess:
        if any(self.smoothing):
            return smoothed_chain(self.system, self._weights, self.smoothing.temperature)
        outcomes = len(self.system.next_state)
        if len(self._cuts) > 2:  # each thread must know where its rows begin
            counts = self._run(outcomes, count_followed, self.system, self.choice)
            self._chain.first_outcome[self._cuts[1:]] = np.cumsum(counts)
        self._run(outcomes, follow, self.system, self.choice, self._chain)
        return self._chain

    def sweep(self, chain: MarkovRewardProcess, values: Floats, out: Floats) -> float:
        lows, highs = zip(*self._run(chain.outcomes, kernels.sweep, chain, values, out))
        return float(max(highs) - min(lows))

    def plan(self, values: Floats) -> Plan:
        weights = self._weights.copy() if any(self.smoothing) else None
        return Plan(values, self.choice.copy(), weights)


def summed_up(
    out: Floats, changes: list[Changes], size: float, unit: float, *, has_terminal: bool
) -> Backup:
    """Return the backup that some ranges of states made, of values no larger than ``size``."""
    lows, highs, sizes, switches = zip(*changes)
    if has_terminal:
        lows += (0.0,)
        highs += (0.0,)
    rounding = unit * (size + max(sizes))
    if not math.isfinite(rounding):
        raise overflow()
    return Backup(
        values=out,
        low=min(lows),
        high=max(highs),
        size=max(sizes),
        switched=sum(switches),
        rounding=rounding,
        slack=rounding,
    )


def overflow() -> ConvergenceError:
    return ConvergenceError("The values overflow. Give the rewards in larger units.")


def epsilon_greedy(first: Indices, choice: Indices, epsilon: float) -> Floats:
    """Return the (pairs,) probabilities of a choice that acts uniformly with probability ε."""
    counts = np.diff(first)
    weights = np.repeat(epsilon / np.maximum(counts, 1), counts)
    weights[choice[choice != NONE]] += 1 - epsilon
    return weights


def smoothed_chain(system: SparseMDP, weights: Floats, temperature: float) -> MarkovRewardProcess:
    """Return the chain of a stochastic policy that is paid ``temperature`` times its entropy."""
    if temperature:
        system = system.with_rewards(system.reward + temperature * _surprise(weights))
    return mixed(system, weights)


def weights_of(system: SparseMDP, plan: Plan) -> Floats:
    """Return (pairs,) the probabilities of a plan's policy."""
    if plan.weights is not None:
        return plan.weights
    return chosen_pairs(system, plan.chosen).astype(np.float64)


def chain_under(system: SparseMDP, plan: Plan, temperature: float = 0.0) -> MarkovRewardProcess:
    """Return the chain of a plan's policy."""
    if plan.weights is not None:
        return smoothed_chain(system, plan.weights, temperature)
    return followed(system, plan.chosen)


def system_under(transitions: Transitions, weights: Floats, temperature: float) -> SparseMDP:
    """Return the model whose only actions are a policy's mixtures, with their rounding errors."""
    system, weights = transitions.supporting(weights)
    taken = weights > 0
    counts = np.bincount(system.owner[taken], minlength=system.size)
    if counts.max() <= 1:
        return selected(system, np.flatnonzero(taken).astype(np.uint32), counts)

    def mean(table: Floats) -> Floats:
        return sums_by(system.owner, weights * table, system.size)[counts > 0]

    most = int(counts.max())
    model = without_choice(smoothed_chain(system, weights, temperature))
    size = mean(np.abs(system.reward) + temperature * _surprise(weights))
    size += temperature * (counts[counts > 0] > 1)
    error = smoothing_error(most) * size
    if len(system.reward_error):
        error += mean(system.reward_error)
    # A probability is a sum of up to `most` products, each of which may itself sum a row's repeats.
    roundings = system.roundings + (most + 1) * (system.widest + 2)
    return model.with_rewards(model.reward, error, size)._replace(roundings=roundings)


def _surprise(weights: Floats) -> Floats:
    return -np.log(np.where(weights > 0, weights, 1))


def swept(chain: MarkovRewardProcess, values: Floats) -> Floats:
    """Return (states,) ``r + γ P V``."""
    out = np.empty(len(values))
    kernels.sweep(chain, values, out, 0, len(values))
    return out
