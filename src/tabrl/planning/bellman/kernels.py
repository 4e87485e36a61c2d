"""The compiled Bellman backups and sweeps, which every criterion and method shares."""

import math
from typing import NamedTuple

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, within
from tabrl.planning.bellman.look_ahead import LookAhead
from tabrl.planning.rounding import look_ahead_error
from tabrl.planning.sparse import (
    NONE,
    MarkovRewardProcess,
    SparseMDP,
    action_value,
    expected,
    loop,
)


class PolicySmoothing(NamedTuple):
    """How a state's value comes from its action values. With both at 0, it is their maximum."""

    epsilon: float = 0.0
    temperature: float = 0.0


# What a backup did to some states: the least and the greatest TV − V, the largest |TV| (under
# smoothing, the largest mean |q|), and how many choices it switched. A kernel must not return a
# named tuple: making one runs Python code, and Numba crashes if Ctrl-C interrupts that.
Changes = tuple[float, float, float, int]


@loop
def survey(system: SparseMDP, choice: Indices, ceiling: Floats) -> float:
    """Choose each state's best reward, and start each pair's ceiling at its action value for V = 0.

    Return the rounding error of an action value, as a share of its magnitude.
    """
    widest = 0
    for s in range(U(len(choice))):
        best = -math.inf
        choice[s] = NONE
        for pair in within(system.first, s):
            ceiling[pair] = system.reward[pair]
            widest = max(widest, len(within(system.first_outcome, pair)))
            if system.reward[pair] > best:
                best = system.reward[pair]
                choice[s] = pair
    return look_ahead_error(widest, system.roundings)


@loop
def drift_on(
    system: SparseMDP, unit: float, drift: float, values: Floats, last: Floats
) -> tuple[float, float]:
    """Add to the drift the most that any action value has risen, and replace the last values.

    Also return the largest absolute value.
    """
    rise = -math.inf
    size = 0.0
    for s in range(U(len(values))):
        rise = max(rise, values[s] - last[s])
        size = max(size, abs(values[s]))
        last[s] = values[s]
    rounding = unit * (size + abs(rise) + abs(drift))
    return drift + system.discount * rise + rounding, size


@loop
def backup(
    first: Indices,
    discount: float,
    ahead: LookAhead,
    values: Floats,
    out: Floats,
    choice: Indices,
    unit: float,
    begin: int,
    end: int,
) -> Changes:
    """Set ``out(s) = max_a q(s,a)``, and switch each choice that loses by more than rounding."""
    low = math.inf
    high = -math.inf
    size = 0.0
    switched = 0
    for s in range(U(begin), U(end)):
        ahead.prepare_for(choice, s)
        kept = winner = U(choice[s])
        best = discount * values[s]
        if kept != NONE:
            best = held = ahead.q_of(kept, values)
            for pair in within(first, s):
                if ahead.may_exceed(pair, best) and pair != kept:
                    q = ahead.q_of(pair, values)
                    if q > best:
                        best = q
                        winner = pair
            if best > held + unit * abs(best):
                choice[s] = winner
                switched += 1
            low = min(low, best - values[s])
            high = max(high, best - values[s])
        out[s] = best
        size = max(size, abs(best))
    return low, high, size, switched


@inline
def _smoothed(
    smoothing: PolicySmoothing, own: range, winner: int, best: float, q: Floats
) -> tuple[float, float]:
    """Replace a state's action values by probabilities. Return its value and that one's size."""
    epsilon, temperature = smoothing
    mean = mean_size = total = 0.0
    for pair in own:
        mean += q[pair] / len(own)
        mean_size += abs(q[pair]) / len(own)
        if temperature > 0:
            q[pair] = math.exp((q[pair] - best) / temperature)
        else:
            q[pair] = epsilon / len(own) + (1 - epsilon) * (pair == winner)
        total += q[pair]
    for pair in own:
        q[pair] /= total
    value = (1 - epsilon) * best + epsilon * mean + temperature * math.log(total)
    return value, abs(best) + epsilon * mean_size + temperature * (1 + math.log(total))


@loop
def smooth_backup(
    system: SparseMDP,
    smoothing: PolicySmoothing,
    values: Floats,
    out: Floats,
    choice: Indices,
    weights: Floats,
    unit: float,
    begin: int,
    end: int,
) -> Changes:
    """Set ``out(s) = (1 − ε) max q + ε mean q`` or ``τ log Σ exp(q/τ)``, and its policy.

    ``out`` may be ``values``.
    """
    low = math.inf
    high = -math.inf
    size = 0.0
    switched = 0
    for s in range(U(begin), U(end)):
        value = system.discount * values[s]
        value_size = abs(value)
        if choice[s] != NONE:
            winner = U(choice[s])
            best = -math.inf
            for pair in within(system.first, s):
                weights[pair] = action_value(system, pair, values)
                if weights[pair] > best:
                    best = weights[pair]
                    winner = pair
            if best > weights[choice[s]] + unit * abs(best):
                choice[s] = winner
                switched += 1
            value, value_size = _smoothed(
                smoothing, within(system.first, s), choice[s], best, weights
            )
            low = min(low, value - values[s])
            high = max(high, value - values[s])
        out[s] = value
        size = max(size, value_size)
    return low, high, size, switched


@loop
def sweep(
    chain: MarkovRewardProcess, values: Floats, out: Floats, begin: int, end: int
) -> tuple[float, float]:
    """Set ``out = r + γ P V`` in some states. Return the least and the greatest change."""
    low = math.inf
    high = -math.inf
    for s in range(U(begin), U(end)):
        value = chain.reward[s] + chain.discount * expected(chain, s, values)
        low = min(low, value - values[s])
        high = max(high, value - values[s])
        out[s] = value
    return low, high
