"""The linear program over occupancies (Altman, Constrained Markov Decision Processes).

A policy's occupancy ``x`` says how much it uses each pair, from the start and under the criterion.
The objective and each limited amount are linear in it:

    maximise r·x   subject to   m·x ≤ level for each limit,   and x is some policy's occupancy.

For any prices ``λ ≥ 0``, the best value of the rewards ``r − λ·m``, plus ``λ·level``, is at least
that optimum. The solver proves that value, so it proves the bound.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tabrl._core.arrays import Flags, Floats, Indices, Integers, offsets_of, ranges_of, sums_by
from tabrl.planning.analysis import occupancy
from tabrl.planning.bellman.operator import Plan, weights_of
from tabrl.planning.clocks import Clock
from tabrl.planning.constrained.limits import Limit
from tabrl.planning.request import Request
from tabrl.planning.rounding import UNIT_ROUNDOFF
from tabrl.planning.sparse import SparseMDP, sparse_mdp

# A probability below this is taken for the noise of a linear solve, and the policy then checked.
LEAST_WEIGHT = 1e-10


class Response(NamedTuple):
    """The best policy at some prices."""

    weights: Floats  # (pairs,)
    bound: float  # on the priced value of any policy, from above


class Program:
    """The data of the program. A horizon is unrolled, with a copy of the states for each step.

    Attributes:
        system: The states and pairs over which occupancies lie.
        start: (states,) probabilities.
        amounts: (1 + limits, pairs) the objective to maximise, and then each limit's amount,
            signed so that it must be at most its entry of ``levels``.
        levels: (limits,)
        constant: What the objective gains from a start that is terminal.
    """

    def __init__(
        self, request: Request, clock: Clock, limits: Sequence[Limit], final: Floats
    ) -> None:
        self.request = request
        self.clock = clock
        self.limits = limits
        self.levels = np.array([limit.sense * limit.level for limit in limits])
        horizon = request.criterion.horizon
        base = clock.system.stored()
        held = [np.flatnonzero(clock.holding(step)) for step in range(horizon or 1)]
        self._source: Integers = np.concatenate(held)  # the clock's pair, for each of these
        self._first_of_step: Indices = offsets_of([len(pairs) for pairs in held])
        self._warm: Plan | None = None

        step = np.repeat(np.arange(len(held)), np.diff(self._first_of_step))
        self._discounting = base.discount**step
        objective = self._discounting * base.reward[self._source]
        self.system = base
        self.constant = 0.0
        if horizon:
            self.system = _unrolled(base, self._source, step, horizon)
            present = base.discount**horizon * final
            objective += _final_rewards(base, present, self._source, step == horizon - 1)
            self.constant = float(base.padded(request.mdp.start) @ (present * ~base.live))
        self.start = self.system.padded(request.mdp.start)
        by_name = {name: clock.amounts(name) for name in {limit.name for limit in limits}}
        rows = [self._row(limit, by_name[limit.name]) for limit in limits]
        self.amounts = sparse.vstack([sparse.csr_array(objective[None]), *rows], format="csr")

    def _row(self, limit: Limit, amounts: Floats) -> sparse.csr_array:
        """Return a limit's amounts. A total is discounted, and one step's amount is not."""
        if limit.step is None:
            pairs = np.arange(len(self._source))
            values = self._discounting * amounts[self._source]
        else:
            pairs = np.arange(*self._first_of_step[limit.step : limit.step + 2], dtype=np.int64)
            values = amounts[self._source[pairs]]
        shape = (1, len(self._source))
        return sparse.csr_array((limit.sense * values, pairs, [0, len(pairs)]), shape=shape)

    def respond(self, factors: Floats) -> Response:
        """Return the best policy for a weighted sum of the rows of ``amounts``."""
        reward = factors @ self.amounts
        size = np.abs(factors) @ abs(self.amounts)
        roundings = 2 * len(factors) + self.system.roundings + 4
        system = self.system.with_rewards(reward, roundings * UNIT_ROUNDOFF * size, size)
        answer = self.request.answer(system, self._warm)
        values = answer.plan.values
        self._warm = Plan(np.where(np.isfinite(values), values, 0.0))
        highest = (values if answer.gain is None else answer.gain) + answer.bounds
        starts = self.start > 0
        bound = float(self.start[starts] @ highest[starts])
        return Response(weights_of(system, answer.plan), bound)

    def occupancy(self, weights: Floats, *, average: bool | None = None) -> Floats:
        """Return (pairs,) a policy's occupancy, which is infinite in a loop that never ends."""
        if average is None:
            average = self.request.criterion.average
        visits = occupancy.visits(self.system, self.start, lambda _: weights, None, average)
        taken = weights > 0
        used = np.zeros(len(weights))
        used[taken] = weights[taken] * visits[self.system.owner[taken]]
        return used

    def totals(self, used: Floats) -> Floats:
        """Return (1 + limits,) the amounts of an occupancy, or NaN for one without end."""
        is_endless = np.isinf(used)
        totals = self.amounts @ np.where(is_endless, 0.0, used)
        if is_endless.any():
            totals[abs(self.amounts) @ is_endless > 0] = np.nan
        return totals

    def sizes(self, used: Floats) -> Floats:
        """Return (1 + limits,) the totals of the absolute amounts."""
        return abs(self.amounts) @ finite(used)

    def policy_of(self, used: Floats, elsewhere: Floats) -> Floats:
        """Return the weights that have some occupancy, and others in the states that it misses."""
        owner = self.system.owner
        visits = sums_by(owner, used, self.system.size)[owner]
        used = np.where(used > LEAST_WEIGHT * visits, used, 0.0)
        visits = sums_by(owner, used, self.system.size)[owner]
        return np.divide(used, visits, out=elsewhere.copy(), where=visits > 0)

    def by_step(self, weights: Floats) -> list[Floats]:
        """Return, for each step, the probabilities of the model's own pairs."""
        policies = []
        for low, high in zip(self._first_of_step, self._first_of_step[1:]):
            own = np.zeros(len(self.clock.system.reward))
            own[self._source[low:high]] = weights[low:high]
            policies.append(self.clock.model_weights(own))
        return policies


def finite(used: Floats) -> Floats:
    """Return an occupancy without the loops that never end."""
    return np.where(np.isinf(used), 0.0, used)


def _unrolled(system: SparseMDP, pairs: Integers, step: Integers, horizon: int) -> SparseMDP:
    """Return the acyclic system in which state ``t × size + s`` is ``s`` before step ``t``."""
    size = system.size
    counts = np.bincount(step * size + system.owner[pairs], minlength=(horizon + 1) * size)
    sizes = np.diff(system.first_outcome)[pairs]
    first_outcome = offsets_of(sizes)
    outcomes = ranges_of(sizes, system.first_outcome[pairs].astype(np.int64))
    next_state = system.next_state[outcomes] + np.repeat((step + 1) * size, sizes)
    unrolled = sparse_mdp(
        offsets_of(counts),
        first_outcome,
        next_state.astype(np.uint32),
        system.probability[outcomes],
        np.zeros(len(pairs)),
        discount=1.0,
    )
    return unrolled._replace(roundings=system.roundings)


def _final_rewards(system: SparseMDP, final: Floats, pairs: Integers, is_last: Flags) -> Floats:
    """Return what the final values pay each pair: on entering a terminal state, or at the end."""
    undiscounted = system.with_rewards(np.zeros(len(system.reward))).with_discount(1.0)
    at_end = undiscounted.action_values(final)
    on_ending = undiscounted.action_values(final * ~system.live)
    return np.where(is_last, at_end[pairs], on_ending[pairs])
