"""Subtract some values from a model, so that what they lack can be solved for with digits to spare.

The shifted model's rewards are the advantages ``q − V``. They are small differences of large
numbers, so they are summed in twice the working precision (Ogita, Rump and Oishi, 2005).
"""

import numpy as np

from tabrl._core.arrays import Floats
from tabrl._jit.decorators import inline
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U, within
from tabrl.planning.rounding import UNIT_ROUNDOFF, look_ahead_error
from tabrl.planning.sparse import SparseMDP

SPLITTER = 2.0**27 + 1  # cuts a float into two halves whose products are exact (Dekker, 1971)


def shifted(system: SparseMDP, values: Floats, ahead: Floats | None = None) -> SparseMDP:
    """Return the model whose values are those of another less ``values``.

    Within a horizon, ``ahead`` are the values that are subtracted at the next step.
    """
    advantage = np.empty(len(system.reward))
    error = np.empty(len(system.reward))
    _advantages(system, values, values if ahead is None else ahead, advantage, error)
    if len(system.reward_error):
        error += system.reward_error
    return system.with_rewards(advantage, error)


@inline(fastmath=False)
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """Return ``a + b`` rounded, and exactly what the rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inline(fastmath=False)
def _halves(a: float) -> tuple[float, float]:
    scaled = SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high


@inline(fastmath=False)
def _two_product(a: float, b: float) -> tuple[float, float]:
    """Return ``a b`` rounded, and exactly what the rounding lost."""
    product = a * b
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    unexplained = ((product - a_high * b_high) - a_low * b_high) - a_high * b_low
    return product, a_low * b_low - unexplained


@kernel(_nrt=False)
def _advantages(
    system: SparseMDP, values: Floats, ahead: Floats, advantage: Floats, error: Floats
) -> None:
    """Set ``Σ p (r − V(s) + γ V(s'))`` for each pair, and a bound on its error.

    With every term under the sum, rescaling the row to sum to 1 only scales the result.
    """
    for s in range(U(len(values))):
        for pair in within(system.first, s):
            own, lost_in_own = _two_sum(system.reward[pair], -values[s])
            total = lost = lost_size = size = 0.0
            for j in within(system.first_outcome, pair):
                p = system.probability[j]
                later, lost_in_later = _two_product(system.discount, ahead[system.next_state[j]])
                step, lost_in_step = _two_sum(own, later)
                term, lost_in_term = _two_product(p, step)
                total, lost_in_total = _two_sum(total, term)
                lost += (
                    p * (lost_in_own + lost_in_later + lost_in_step) + lost_in_term + lost_in_total
                )
                lost_size += p * (abs(lost_in_own) + abs(lost_in_later) + abs(lost_in_step))
                lost_size += abs(lost_in_term) + abs(lost_in_total)
                size += abs(term)
            advantage[pair] = total + lost
            unit = look_ahead_error(len(within(system.first_outcome, pair)), 0)
            in_probabilities = 2 * system.roundings * UNIT_ROUNDOFF * (size + lost_size)
            error[pair] = unit * (abs(advantage[pair]) + lost_size) + in_probabilities
