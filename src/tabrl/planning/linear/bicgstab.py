"""BiCGSTAB (van der Vorst, 1992), preconditioned by a diagonal incomplete LU factorisation.

A block's equations are ``(Δ − L − U) x = b``, with Δ the diagonal. The preconditioner
``(D − L) D⁻¹ (D − U)`` takes the D that gives it the same diagonal, so it is exact on a line of
states. Eisenstat's trick makes one preconditioned product cost one pass over the matrix.
"""

import math
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, within
from tabrl.planning.linear.absorbing import AbsorbingChain
from tabrl.planning.sparse import loop

SHORT_ROW = 6  # longer rows are not searched for the way back, which there adds little to D


class Triangle(NamedTuple):
    first: Indices
    column: Indices
    entry: Floats


class Factors(NamedTuple):
    """A block's equations, each divided by its entry of D."""

    lower: Triangle
    upper: Triangle
    diagonal: Floats
    scale: Floats  # 1 / D


class Vectors(NamedTuple):
    """The method's vectors, by their usual names, and the results of the two substitutions."""

    x: Floats
    r: Floats
    shadow: Floats
    p: Floats
    v: Floats
    t: Floats
    backward: Floats
    forward: Floats


class BiCGSTAB:
    def __init__(self, block: AbsorbingChain, iterations: int) -> None:
        self.iterations = iterations
        self.factors = Factors(
            lower=_blank_triangle(block),
            upper=_blank_triangle(block),
            diagonal=np.empty(block.size),
            scale=np.empty(block.size),
        )
        self.vectors = Vectors._make(np.empty((len(Vectors._fields), block.size)))
        _factor(block, self.factors)

    def correction(self, residual: Floats, target: Floats) -> Floats:
        """Return the change of the values that would bring each residual within its target."""
        scale = self.factors.scale
        _bicgstab(self.factors, residual * scale, 1 / target, self.iterations, self.vectors)
        return self.vectors.x


def _blank_triangle(block: AbsorbingChain) -> Triangle:
    return Triangle(
        np.zeros(block.size + 1, np.uint32),
        np.empty(block.outcomes, np.uint32),
        np.empty(block.outcomes),
    )


@inline
def _entry(triangle: Triangle, row: int, column: int) -> float:
    entry = 0.0
    if len(within(triangle.first, row)) <= SHORT_ROW:
        for j in within(triangle.first, row):
            entry += triangle.entry[j] * (triangle.column[j] == column)
    return entry


@loop
def _factor(block: AbsorbingChain, factors: Factors) -> None:
    lower = factors.lower
    upper = factors.upper
    below = above = U(0)
    for row in range(U(len(block.leak))):
        outflow = pivot = block.leak[row]
        for j in within(block.first_outcome, row):
            column = block.next_state[j]
            p = block.probability[j]
            outflow += p
            if column < row:
                lower.column[below] = column
                lower.entry[below] = p
                below += U(1)
                pivot += p * (1 - _entry(upper, column, row))
            else:
                upper.column[above] = column
                upper.entry[above] = p
                above += U(1)
                pivot += p
        lower.first[row + U(1)] = below
        upper.first[row + U(1)] = above
        scale = 1 / pivot
        for j in within(lower.first, row):
            lower.entry[j] *= scale
        for j in within(upper.first, row):
            upper.entry[j] *= scale
        factors.diagonal[row] = outflow * scale
        factors.scale[row] = scale


@inline(fastmath={"contract"})
def _substitute(triangle: Triangle, row: int, value: float, solved: Floats) -> float:
    for j in within(triangle.first, row):
        value += triangle.entry[j] * solved[triangle.column[j]]
    solved[row] = value
    return value


@inline(fastmath={"contract"})
def _product(factors: Factors, row: int, entry: float, vectors: Vectors) -> float:
    """Return one entry of the preconditioned product, after the backward substitution."""
    backward = vectors.backward[row]
    start = entry + (factors.diagonal[row] - 2) * backward
    return backward + _substitute(factors.lower, row, start, vectors.forward)


@loop
def _bicgstab(
    factors: Factors, side: Floats, weight: Floats, iterations: int, vectors: Vectors
) -> None:
    """Iterate until no weighted entry of the preconditioned residual is above 1."""
    x, r, shadow, p, v, t, backward, _ = vectors
    n = U(len(x))
    rho = beta = omega = 0.0
    for i in range(n):
        x[i] = p[i] = v[i] = 0.0
        shadow[i] = _substitute(factors.lower, i, side[i], r)
        rho += r[i] * r[i]
    for _ in range(iterations):
        # The step of biconjugate gradients.
        for back in range(n):
            i = n - U(1) - back
            p[i] = r[i] + beta * (p[i] - omega * v[i])
            _substitute(factors.upper, i, p[i], backward)
        along = 0.0
        for i in range(n):
            v[i] = _product(factors, i, p[i], vectors)
            along += shadow[i] * v[i]
        alpha = rho / along
        if not abs(alpha) < math.inf:
            return
        for back in range(n):
            i = n - U(1) - back
            x[i] += alpha * backward[i]
            r[i] -= alpha * v[i]
            _substitute(factors.upper, i, r[i], backward)

        # The step that minimises the residual.
        t_r = t_t = 0.0
        for i in range(n):
            t[i] = _product(factors, i, r[i], vectors)
            t_r += t[i] * r[i]
            t_t += t[i] * t[i]
        omega = t_r / t_t if t_t > 0 else 0.0
        last_rho = rho
        rho = worst = 0.0
        for i in range(n):
            x[i] += omega * backward[i]
            r[i] -= omega * t[i]
            rho += shadow[i] * r[i]
            worst = max(worst, abs(r[i]) * weight[i])
        beta = (rho / last_rho) * (alpha / omega)
        if worst <= 1 or not abs(beta) < math.inf:
            return
