"""The compiled Bellman backups and sweeps, which every criterion and method shares."""

import math

from tabrl.arrays import Floats, Indices
from tabrl.inlined import inline
from tabrl.planning.system import NONE, ROUNDING, Chain, System, expected, follow, loop, prefetch_choice
from tabrl.primitives import U, within

POLISH = 1e-4  # small models are solved this far within the tolerance, since the digits are nearly free
Extremes = tuple[float, float, float, float, int]  # least and greatest TV − V and TV, and the choices changed


@loop
def survey(system: System, choice: Indices, ceiling: Floats) -> tuple[float, float]:
    """Choose each state's best reward, and start each pair's ceiling at its action value for V = 0.

    Return a backup's rounding error per unit of value, and a floor that the largest |V| reaches unless V is all 0.
    """
    widest, least = 0, math.inf
    for s in range(U(len(choice))):
        best, choice[s] = -math.inf, NONE
        for i in within(system.first, s):
            reward = ceiling[i] = system.reward[i]
            widest = max(widest, len(within(system.first_outcome, i)))
            least = min(least, abs(reward) if reward != 0 else math.inf)
            if reward > best:
                best, choice[s] = reward, i
    return (2 * widest + system.terms + 8) * ROUNDING, least / 2 if least < math.inf else 0.0


@loop
def move(values: Floats, last: Floats) -> tuple[float, float]:
    """Copy the values over the last ones. Return the greatest rise, and the largest absolute value."""
    rise, size = -math.inf, 0.0
    for s in range(U(len(values))):
        rise, size = max(rise, values[s] - last[s]), max(size, abs(values[s]))
        last[s] = values[s]
    return rise, size


@loop
def backup(
    system: System,
    values: Floats,
    out: Floats,
    choice: Indices,
    ceiling: Floats,
    drift: float,
    margin: float,
    begin: int,
    end: int,
) -> Extremes:
    """Set out(s) = max_a q(s,a) in some states, and switch each choice that is beaten by more than the margin.

    ``drift`` sums how far any action value can have risen over all backups, so q ≤ ``ceiling + drift`` for every
    pair, and a pair whose ceiling is below the best so far is skipped.
    """
    low, high, bottom, top, changed = math.inf, -math.inf, math.inf, -math.inf, 0
    for s in range(U(begin), U(end)):
        prefetch_choice(system, choice, s)
        kept = winner = U(choice[s])
        best = system.discount * values[s]
        if kept != NONE:
            best = held = system.reward[kept] + system.discount * expected(system, kept, values)
            ceiling[kept] = held - drift
            for i in within(system.first, s):
                if ceiling[i] + drift > best and i != kept:
                    q = system.reward[i] + system.discount * expected(system, i, values)
                    ceiling[i] = q - drift
                    if q > best:
                        best, winner = q, i
            if best > held + margin:
                choice[s] = winner
                changed += 1
            low, high = min(low, best - values[s]), max(high, best - values[s])
        out[s], bottom, top = best, min(bottom, best), max(top, best)
    return low, high, bottom, top, changed


@loop
def soft_backup(
    system: System,
    epsilon: float,
    temperature: float,
    values: Floats,
    out: Floats,
    choice: Indices,
    weights: Floats,
    margin: float,
    begin: int,
    end: int,
) -> tuple[Extremes, float]:
    """Set out(s) = (1 − ε) max q + ε mean q, or τ log Σ exp(q/τ), and the weights of the policy that attains it.

    ``out`` may be ``values``. Also return a bound on any state's mean |q| under the weights.
    """
    low, high, bottom, top, changed, size = math.inf, -math.inf, math.inf, -math.inf, 0, 0.0
    for s in range(U(begin), U(end)):
        own, value = within(system.first, s), system.discount * values[s]
        if choice[s] != NONE:
            winner, best, mean, bulk = U(choice[s]), -math.inf, 0.0, 0.0
            for i in own:
                q = weights[i] = system.reward[i] + system.discount * expected(system, i, values)
                mean, bulk = mean + q / len(own), bulk + abs(q) / len(own)
                if q > best:
                    best, winner = q, i
            if best > weights[choice[s]] + margin:
                choice[s] = winner
                changed += 1
            total = 0.0
            for i in own:
                if temperature > 0:
                    weights[i] = math.exp((weights[i] - best) / temperature)
                else:
                    weights[i] = epsilon / len(own) + (1 - epsilon) * (i == choice[s])
                total += weights[i]
            for i in own:
                weights[i] /= total
            value = (1 - epsilon) * best + epsilon * mean + temperature * math.log(total)
            size = max(size, abs(best) + epsilon * bulk + temperature * (1 + math.log(total)))
            low, high = min(low, value - values[s]), max(high, value - values[s])
        out[s], bottom, top = value, min(bottom, value), max(top, value)
    return (low, high, bottom, top, changed), size


@loop
def sweep(chain: Chain, values: Floats, out: Floats, begin: int, end: int) -> tuple[float, float]:
    """Set out = r + γ P V in some states. Return the least and the greatest change."""
    low, high = math.inf, -math.inf
    for s in range(U(begin), U(end)):
        out[s] = value = chain.reward[s] + chain.discount * expected(chain, s, values)
        low, high = min(low, value - values[s]), max(high, value - values[s])
    return low, high


@loop
def look_ahead(system: System, values: Floats, q: Floats) -> None:
    """Set q = r + γ P V for every pair."""
    for i in range(U(len(q))):
        q[i] = system.reward[i] + system.discount * expected(system, i, values)


@inline
def differences(system: System, i: int, here: float, values: Floats) -> tuple[float, float]:
    """Return Σ p (V(s') − here) and Σ p |V(s') − here|. Their rounding does not grow with the size of V."""
    total = spread = 0.0
    for j in within(system.first_outcome, i):
        step = system.probability[j] * (values[system.next_state[j]] - here)
        total, spread = total + step, spread + abs(step)
    return total, spread


@loop
def advantages(system: System, values: Floats, out: Floats) -> float:
    """Set out = q − V for every pair. Return the size of the largest terms, rewards apart, that were summed."""
    size = 0.0
    for s in range(U(len(values))):
        lost = (1 - system.discount) * values[s]
        for i in within(system.first, s):
            total, spread = differences(system, i, values[s], values)
            out[i], size = system.reward[i] + (system.discount * total - lost), max(size, spread + abs(lost))
    return size


@inline
def discounted_bound(discount: float, low: float, high: float, slack: float) -> tuple[float, float]:
    """Return the shift that centres TV between MacQueen's bounds, and the distance between those bounds.

    v* and the greedy policy's values both lie from TV + γ low / (1 − γ) to TV + γ high / (1 − γ).
    """
    reach = discount / (1 - discount)
    shift = reach * (low + high) / 2
    return shift, reach * (high - low) + 3 * slack / (1 - discount) + 8 * ROUNDING * abs(shift)


@loop
def solve_small(
    system: System, chain: Chain, values: Floats, choice: Indices, scratch: Floats, tol: float, budget: int
) -> tuple[float, int]:
    """Run modified policy iteration in one call, until it is well within ``tol`` or has read ``budget`` outcomes.

    Return the error bound, which is infinite if the work ran out, and the number of backups.
    """
    n = len(values)
    out, last, ceiling = scratch[:n], scratch[n : 2 * n], scratch[2 * n :]
    unit, floor = survey(system, choice, ceiling)
    zero, drift, backups, ends = n - n, 0.0, 0, False  # a literal 0 would compile each callee a second time
    for s in range(n):
        ends |= choice[s] == NONE
    while budget > 0:
        rise, size = move(values, last)
        drift += system.discount * rise + unit * (size + abs(rise) + abs(drift))
        low, high, bottom, top, changed = backup(system, values, out, choice, ceiling, drift, unit * size, zero, n)
        low, high = (min(low, 0.0), max(high, 0.0)) if ends else (low, high)
        slack = unit * (size + max(-bottom, top)) + system.noise
        shift, bound = discounted_bound(system.discount, low, high, slack)
        scale = max(-bottom - shift, top + shift)
        allowed = tol * max(scale - bound, floor)
        allowed = min(allowed, max(POLISH * allowed, 16 * slack / (1 - system.discount)))
        backups += 1
        if bound <= allowed:
            for s in range(n):
                values[s] = out[s] + shift if choice[s] != NONE else 0.0
            return bound, backups
        follow(system, choice, chain, zero, n)
        target = max((1 - system.discount) * allowed / 2, (high - low) / 32 if changed or backups == 1 else 0.0)
        budget -= len(system.next_state)
        low, high = sweep(chain, out, values, zero, n)
        while high - low > target and budget > 0:
            sweep(chain, values, out, zero, n)
            low, high = sweep(chain, out, values, zero, n)
            budget -= 2 * (chain.first_outcome[n] + n) + 16
    return math.inf, backups
