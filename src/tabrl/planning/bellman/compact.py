"""The Bellman operator of a model whose rows of outcomes are shared, or are recomputed."""

import functools

import numpy as np

from tabrl._core.arrays import Floats, Indices, frozen
from tabrl._core.resources import even_cuts, in_threads
from tabrl.planning.bellman import kernels
from tabrl.planning.bellman.kernels import Changes, PolicySmoothing
from tabrl.planning.bellman.look_ahead import OverMeans
from tabrl.planning.bellman.operator import Backup, Plan, StoredOperator, summed_up
from tabrl.planning.compact import Averaging, CompactMDP
from tabrl.planning.rounding import look_ahead_error
from tabrl.planning.sparse import NONE, MarkovRewardProcess, Transitions
from tabrl.planning.tactics import Effort

# Pairs in one range of a backup. Recomputed ones take longer each, and their means should stay in
# the cache.
SHARED_PAIRS = 2**20
RECOMPUTED_PAIRS = 2**16
IN_ORDER = frozen(np.empty(0, np.uint32))


class CompactOperator:
    """Backs up from the means of rows, and writes out only the greedy policy's chain."""

    group = None
    smoothing = PolicySmoothing()

    def __init__(self, system: CompactMDP, effort: Effort, choice: Indices | None) -> None:
        self.system = system.with_threads(effort.threads)
        self.threads = effort.threads
        self.unit = look_ahead_error(system.widest, system.roundings)
        self.has_terminal = not system.live.all()
        self.choice = np.where(system.live, system.first[:-1], np.uint32(NONE))
        if choice is not None:
            self.choice[:] = choice
        step = RECOMPUTED_PAIRS if system.model.row is None else SHARED_PAIRS
        marks = np.arange(step, len(system.reward), step, dtype=np.uint32)
        self._cuts = np.unique([0, *np.searchsorted(system.first, marks), system.size]).tolist()
        self._chain: MarkovRewardProcess | None = None
        self._chain_choice = np.empty(0, np.uint32)

    def apply(self, values: Floats) -> Backup:
        out = np.empty(len(values))
        system = self.system
        is_shared = system.model.row is not None
        means = system.shared_means(values) if is_shared else system.averaging(values)
        back_up = functools.partial(self._back_up, values, means, out)
        changes = in_threads(back_up, self._cuts[:-1], self._cuts[1:], threads=self.threads)
        size = max(values.max(), -values.min())
        return summed_up(out, changes, size, self.unit, has_terminal=self.has_terminal)

    def _back_up(
        self, values: Floats, means: Floats | Averaging, out: Floats, begin: int, end: int
    ) -> Changes:
        system = self.system
        pairs = slice(int(system.first[begin]), int(system.first[end]))
        if callable(means):
            states = np.arange(begin, end, dtype=np.uint32)
            state = np.repeat(states, np.diff(system.first[begin : end + 1]))
            recompute, means = means, np.empty(len(state))
            recompute(state, system.model.pairs.action[pairs], means)
        row = IN_ORDER if system.model.row is None else frozen(system.model.row)
        ahead = OverMeans(system.reward, system.discount, means, row, pairs.start)
        return kernels.backup(
            system.first, system.discount, ahead, values, out, self.choice, self.unit, begin, end
        )

    def apply_in_place(self, values: Floats, backup: Backup) -> Floats:
        """Return the plain backup, since a row's mean is not kept up as each state changes."""
        return backup.values

    def improve_in_place(self, values: Floats) -> bool:
        return False

    def chain(self) -> MarkovRewardProcess:
        if self._chain is None or not np.array_equal(self.choice, self._chain_choice):
            self._chain = self.system.rows(self.choice, self._chain)
            self._chain_choice = self.choice.copy()
        return self._chain

    def sweep(self, chain: MarkovRewardProcess, values: Floats, out: Floats) -> float:
        cuts = even_cuts(chain.first_outcome, self.threads)
        sweep = functools.partial(kernels.sweep, chain, values, out)
        lows, highs = zip(*in_threads(sweep, cuts[:-1], cuts[1:], threads=self.threads))
        return float(max(highs) - min(lows))

    def plan(self, values: Floats) -> Plan:
        return Plan(values, self.choice.copy())


def operator_of(
    system: Transitions, smoothing: PolicySmoothing, effort: Effort, choice: Indices | None = None
) -> StoredOperator | CompactOperator:
    """Return the operator for a form of transitions. Smoothing mixes all rows, so stores them."""
    if isinstance(system, CompactMDP) and not any(smoothing):
        return CompactOperator(system, effort, choice)
    return StoredOperator(system.stored(), smoothing, effort, choice)
