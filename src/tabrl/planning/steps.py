"""What each method does between two Bellman backups."""

import contextlib
import functools
import math
from collections.abc import Callable

import numpy as np

from tabrl.arrays import Floats, Indices
from tabrl.errors import ConvergenceError
from tabrl.planning import linear
from tabrl.planning.bellman import Bellman
from tabrl.planning.components import components_of
from tabrl.planning.graph import Graph
from tabrl.planning.job import Job
from tabrl.planning.methods import LinearProgram, ModifiedPolicyIteration, PolicyIteration, ValueIteration
from tabrl.planning.system import Chain, System, followed

Step = Callable[[Floats, float, float], Floats]  # (values, their residual, the residual needed) → better values

FORCING = 0.1  # share of the residual that evaluating a policy may leave while the policy still changes
BRISK = 0.85  # sweeps that each leave less of the residual than this always go on
TRIAL = 6  # sweeps over which that rate is judged
WORTH = 50  # sweeps that cost as much as solving a chain with cycles by its structure
CREEP = 4  # steps in a row that each change about as many actions as the last, before a shortcut is tried


def step_of(job: Job, bellman: Bellman) -> Step:
    match job.method:
        case ValueIteration(in_place=in_place):
            return lambda values, *_: _in_place(bellman, values) if in_place else bellman.out.copy()
        case ModifiedPolicyIteration(sweeps=sweeps):
            return lambda *_: _sweeps(bellman, int(sweeps) - 1)
        case PolicyIteration(evaluation=evaluation):
            return lambda _, __, needed: evaluated(bellman, bellman.chain(), needed / 8, evaluation)
        case LinearProgram():
            return lambda _, __, needed: evaluated(bellman, bellman.chain(), needed / 8, "direct")
    return Automatic(bellman, job.is_small(bellman.system))


class Automatic:
    """Inexact policy iteration, which sweeps while that makes fast progress, then turns to the chain's structure."""

    def __init__(self, bellman: Bellman, small: bool) -> None:
        self.bellman, self.small = bellman, small
        self.slow, self.steered = small or bellman.system.discount == 1, bellman.system.discount == 1
        self.least, self.setbacks = math.inf, 0  # the least residual so far, and the steps that did not lower it
        self.acyclic: bool | None = None  # whether nearly all of a chain could be solved in one pass
        self.changed = self.creeping = 0
        self.patience = CREEP + len(bellman.system.reward) // (16 * bellman.system.size)  # a shortcut reads every pair

    @functools.cached_property
    def graph(self) -> Graph:
        return Graph(self.bellman.system)

    def __call__(self, values: Floats, residual: float, needed: float) -> Floats:
        bellman, chain = self.bellman, self.bellman.chain()
        target = max(needed / 2, bellman.slack - bellman.system.noise)
        self.setbacks += residual >= self.least
        if not self.small and (bellman.changed or self.least == math.inf):
            forcing = min(FORCING / (3 if self.slow else 1), chain.first_outcome[-1] / len(bellman.system.next_state))
            target = max(target, forcing * residual / (1 + self.setbacks / 4))
        self.least = min(self.least, residual)
        self.creeping = self.creeping + 1 if bellman.changed > 0.8 * self.changed else 0
        self.changed = bellman.changed
        if not self.slow:
            self.slow = self._sweep(chain, target)
        if not self.steered:
            self.steered = True
            if self._steer():
                chain = bellman.chain()
                self.slow = self.slow or self._sweep(chain, target)
        if not self.slow:
            return bellman.out.copy()
        better = evaluated(bellman, chain, target / 2, "krylov")
        if self.creeping >= self.patience and not bellman.soft:
            self.creeping, self.patience = 0, 2 * self.patience
            with contextlib.suppress(ConvergenceError):  # the shortcut need not end
                return np.maximum(better, evaluated(bellman, self._shortcut(values), target / 2, "krylov"))
        return better

    def _sweep(self, chain: Chain, target: float) -> bool:
        """Sweep the last backup until the span of the changes is the target. Return whether that proved too slow."""
        bellman, spare, spans = self.bellman, np.empty(len(chain.reward)), []
        while True:
            spans.append(bellman.sweep(chain, bellman.out, spare))
            bellman.out, spare = spare, bellman.out
            if spans[-1] <= target:
                return False
            if len(spans) > TRIAL and not spans[-1] < BRISK**TRIAL * spans[-1 - TRIAL]:
                if self.acyclic is None:
                    self.acyclic = len(components_of(chain).first) > 0.9 * len(spare)
                if self.acyclic or spans[-1] * min(spans[-1] / spans[-1 - TRIAL], 1) ** (WORTH / TRIAL) > target:
                    return True

    def _steer(self) -> bool:
        """Where many states have seen no reward to tell them apart, point them at the rest. Return whether it did."""
        bellman = self.bellman
        flat = bellman.live & (bellman.out <= bellman.out.min() + 4 * bellman.slack)
        if bellman.soft or len(bellman.system.reward) <= len(flat) or not len(flat) / 4 < flat.sum() < len(flat):
            return False
        self.graph.steer(~flat, self.graph.everything, bellman.choice)
        return True

    def _shortcut(self, values: Floats) -> Chain:
        """Return a guess at where a front of changes is heading: all states that are worse off make for it."""
        out, choice = self.bellman.out, self.bellman.choice.copy()
        self.graph.steer(out >= out[np.argmax(out - values)], self.graph.everything, choice)
        return followed(self.bellman.system, choice)


def evaluated(bellman: Bellman, chain: Chain, target: float, how: str, start: Floats | None = None) -> Floats:
    """Solve a chain to a residual of ``target``, from the last backup unless there is a ``start``.

    At discount 1 each step is charged the target. The values then satisfy V ≤ TV, so their greedy policy ends too,
    and ties break towards ending sooner.
    """
    values = bellman.out.copy() if start is None else start
    if start is None:
        rounding = bellman.slack - bellman.system.noise
        target = rounding if how == "direct" else max(target, rounding)
    if chain.discount == 1:
        chain = chain.paying(chain.reward - target * bellman.live)
    solved = True
    if how == "krylov":
        solved = linear.solve_chain(chain, values, target)
    elif how == "direct":
        solved = linear.solve_directly(chain, values)
    else:
        linear.relax_until(chain, values, target, in_place=how == "gauss-seidel")
    if not solved:
        raise ConvergenceError(
            "Episodes last so long that rounding cannot tell them from endless ones. Use a lower discount or a horizon."
        )
    return values


def _in_place(bellman: Bellman, values: Floats) -> Floats:
    bellman.apply_in_place(values := values.copy())
    return values


def _sweeps(bellman: Bellman, count: int) -> Floats:
    chain, values, spare = bellman.chain(), bellman.out.copy(), np.empty(len(bellman.out))
    for _ in range(count):
        bellman.sweep(chain, values, spare)
        values, spare = spare, values
    return values


def programmed(system: System, epsilon: float, group: Indices | None = None) -> Floats:
    """Return the least V with V ≥ TV or, given groups of states, a V with g + V ≥ TV for each group's least g."""
    from scipy import sparse
    from scipy.optimize import linprog

    n, owner, live = system.size, system.owner.astype(np.int64), system.live
    pairs = np.arange(len(owner))
    own = sparse.csr_array((np.ones(len(owner)), (pairs, owner)), shape=(len(owner), n))
    rows, reward = system.discount * linear.matrix_of(system, n), system.reward
    if epsilon:
        mean = sparse.diags_array(1 / np.maximum(np.diff(system.first), 1)) @ own.T
        rows, reward = ((1 - epsilon) * part + epsilon * (own @ (mean @ part)) for part in (rows, reward))
    matrix, cost = (rows - own)[:, live], np.ones(live.sum())
    if group is not None:
        gains = sparse.csr_array((np.ones(len(owner)), (pairs, group[owner])))
        matrix, cost = sparse.hstack([matrix, -gains]), np.append(0 * cost, np.ones(gains.shape[1]))
    scale = np.abs(reward).max() or 1.0
    result = linprog(cost, A_ub=matrix, b_ub=-reward / scale, bounds=(None, None), method="highs")
    if not result.success:
        raise ConvergenceError(f"The linear program failed: {result.message} Leave out method= to use the default.")
    values = np.zeros(n)
    values[live] = scale * result.x[: live.sum()]
    return values
