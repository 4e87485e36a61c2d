"""How far floating point can err in a backup. Every proven bound rests on this file.

Each operation gives the exact result times ``1 + δ``, with ``|δ| ≤ u``. A sum of ``n`` products
therefore errs by at most ``n u`` times the sum of their absolute values, in any order and with or
without fused multiply-adds (Higham, Accuracy and Stability of Numerical Algorithms, section 3.1).
That is to first order. Rows have under 2³¹ outcomes, so the second order is at most 2⁻²² of it,
and the spare roundings below cover that.

The truth is the model as stored, with each row rescaled to sum to exactly 1. The builders divide a
row by its computed sum, so a stored probability is within ``(n + 1) u`` of the true one, plus one
``u`` for each further rounding that ``SparseMDP.roundings`` counts.
"""

from typing import NamedTuple

from tabrl._jit.decorators import compiled, inline

UNIT_ROUNDOFF = 2.0**-53  # u
# A residual within this many of its backup's rounding errors may be nothing else.
ROUNDING_FLOOR = 8
UNDERFLOW = 1e-300  # errors this small are forgiven, since products near 1e-308 lose their digits


@inline
def look_ahead_error(outcomes: int, roundings: int) -> float:
    """Return the error of ``r + γ Σ p V``, as a share of ``|r| + γ Σ p |V|``."""
    probabilities = outcomes + 1 + roundings
    products = outcomes
    discounting_and_adding = 2
    spare = 5  # for the second order, and for the additions that apply this error
    return (probabilities + products + discounting_and_adding + spare) * UNIT_ROUNDOFF


@inline
def balanced_error(outcomes: int, roundings: int) -> float:
    """Return the error of ``row_kernels.balanced``, as a share of its magnitude.

    It divides a look-ahead by a sum of the same probabilities, which errs by no more.
    """
    return 2 * look_ahead_error(outcomes, roundings)


@inline
def smoothing_error(actions: int) -> float:
    """Return the error of a weighted mean or log-sum-exp, as a share of its terms' size.

    Each action costs a product, a sum and a share in normalising the weights. The exponential and
    the logarithm are each within two roundings, as are the operations around them.
    """
    return (4 * actions + 8) * UNIT_ROUNDOFF


@compiled
class Tolerance(NamedTuple):
    """The residual ``|TV − V|`` to leave in each state, given the magnitude of its backup."""

    relative: float
    absolute: float

    def at(self, magnitude: float) -> float:
        return self.relative * magnitude + self.absolute + UNDERFLOW
