"""The linear program."""

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl._core.waiting import call_aside
from tabrl.planning.linear.matrices import matrix_of
from tabrl.planning.methods.policy_iteration import Evaluations
from tabrl.planning.sparse import SparseMDP


class Program(Evaluations):
    def first_values(self, values: Floats) -> Floats:
        operator = self.operator
        found = solve_lp(operator.system.stored(), operator.smoothing.epsilon, operator.group)
        return values if found is None else found


def solve_lp(system: SparseMDP, epsilon: float, group: Indices | None) -> Floats | None:
    """Return the least V with ``V ≥ TV``, or a V with ``g + V ≥ TV`` for each group's least g.

    Return None if the numbers span more than the program's tolerances can hold.
    """
    from scipy import sparse
    from scipy.optimize import linprog

    live = system.live
    owner = system.owner.astype(np.int64)
    pairs = np.arange(len(owner))
    ones = np.ones(len(owner))
    own = sparse.csr_array((ones, (pairs, owner)), shape=(len(owner), system.size))
    onward = system.discount * matrix_of(system, system.size)
    reward = system.reward
    if epsilon:
        mean = sparse.diags_array(1 / np.maximum(system.counts, 1)) @ own.T
        onward = (1 - epsilon) * onward + epsilon * (own @ (mean @ onward))
        reward = (1 - epsilon) * reward + epsilon * (own @ (mean @ reward))
    constraints = (onward - own)[:, live]
    cost = np.ones(live.sum())
    if group is not None:
        gains = sparse.csr_array((ones, (pairs, group[owner])))
        constraints = sparse.hstack([constraints, -gains])
        cost = np.append(0 * cost, np.ones(gains.shape[1]))
    scale = np.abs(reward).max() or 1.0
    result = call_aside(
        lambda: linprog(
            cost, A_ub=constraints, b_ub=-reward / scale, bounds=(None, None), method="highs"
        )
    )
    if not result.success:
        return None
    values = np.zeros(system.size)
    values[live] = scale * result.x[: live.sum()]
    return values
