"""A bound for each state: guess an interval round the values, and prove it by backups.

Any ``U`` with ``TU ≤ U`` is above the optimum, and any ``L`` with ``T_π L ≥ L`` is below the values
of π. At discount 1 both need every endless policy to lose, and the second then also shows that π
ends. This is the check of optimistic value iteration (Hartmanns and Kaminski, 2020), with rounding
counted.

States are taken in the order of their components. Most lead only to earlier states, and their
bounds are simply their backups. Only a state that closes a cycle, by being read before its turn,
needs a guess. A guess that fails its check is widened, and the states that read it are checked
again.
"""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, within
from tabrl.planning.bounds.backups import Bracket, OutwardBackup
from tabrl.planning.graph.scc import Components
from tabrl.planning.rounding import UNDERFLOW
from tabrl.planning.row_kernels import outcomes_of, prefetch_pairs
from tabrl.planning.sparse import SparseMDP, loop

NEAR_UNDERFLOW = 1e-200  # bounds this small may have come from products that underflowed
FORGIVEN = 1e20 * UNDERFLOW  # the most that such products can add up to along an episode
TOO_WIDE = -1
LEAST_WORK = 1 / 12  # of a full sweep; about what it costs to pass over states that have no news


class Widening(NamedTuple):
    """How to widen a guess that fails: to its backup, and a margin beyond."""

    margin: float  # as a share of the backup's magnitude
    sweeps: int  # after which to give up on a cycle
    patience: int  # or after so many full sweeps' work in which failures have not halved


class Guesses(NamedTuple):
    """For each state, where to guess its bounds, and what has become of them."""

    values: Floats
    distance: Bracket  # from each value to each end
    limit: Floats
    is_made: Flags
    unseen_until: Indices  # the first sweep by which all its readers have seen its bounds


def proven_widths(
    system: SparseMDP,
    rule: OutwardBackup,
    components: Components,
    values: Floats,
    guess: Bracket,
    limit: Floats,
    widening: Widening,
) -> Floats | None:
    """Return (states,) the width of a proven interval that holds the values, or None.

    Args:
        guess: How far from each value to try each end.
        limit: Give up on a cycle once any state's interval is wider than this.
    """
    n = system.size
    bounds = Bracket(np.empty(n), np.empty(n))
    guesses = Guesses(values, guess, limit, np.zeros(n, np.bool_), np.zeros(n, np.uint32))
    if not _prove(system, rule, components, guesses, widening, bounds):
        return None
    widths = np.empty(n)
    if _measure(bounds, values, widths):
        widths += FORGIVEN * system.live
    return widths


@loop
def _prove(
    system: SparseMDP,
    rule: OutwardBackup,
    components: Components,
    guesses: Guesses,
    widening: Widening,
    bounds: Bracket,
) -> bool:
    for k in range(len(components.first) - 1):
        size = len(within(components.first, k))
        widened = fewest = size + 1
        sweep = 0
        wasted = 0.0
        while widened > 0:
            if sweep == widening.sweeps or wasted > widening.patience:
                return False
            widened, checked = _check(
                system, rule, components, k, sweep, guesses, widening.margin, bounds
            )
            if widened == TOO_WIDE:
                return False
            wasted += max(checked / size, LEAST_WORK)
            if 2 * widened <= fewest:
                fewest = widened
                wasted = 0.0
            sweep += 1
    return True


@inline
def _check(
    system: SparseMDP,
    rule: OutwardBackup,
    components: Components,
    k: int,
    sweep: int,
    guesses: Guesses,
    margin: float,
    bounds: Bracket,
) -> tuple[int, int]:
    """Sweep a component. Return the guesses widened, or ``TOO_WIDE``, and the states checked."""
    places = within(components.first, k)
    has_cycles = len(places) > 1 or not rule.closes_loops()
    widened = checked = 0
    for place in places:
        s = U(components.order[place])
        prefetch_pairs(system, components.order, place)
        if sweep > 0 and not _has_news(system, s, sweep, guesses):
            continue
        checked += 1
        if has_cycles and sweep == 0:
            first_unknown = place + U(rule.closes_loops())
            _guess_successors(system, components, s, first_unknown, guesses, bounds)
        is_guess = has_cycles and guesses.is_made[s]
        has_moved = _bound(system, rule, s, is_guess, margin, bounds)
        if has_moved and (is_guess or sweep > 0):
            guesses.unseen_until[s] = sweep + 2
        if has_moved and is_guess:
            widened += 1
            if not bounds.upper[s] - bounds.lower[s] <= guesses.limit[s] + FORGIVEN:
                return TOO_WIDE, checked
    return widened, checked


@inline
def _has_news(system: SparseMDP, s: int, sweep: int, guesses: Guesses) -> bool:
    """Return whether the bounds of a state's successors may have moved since it was checked."""
    latest = 0
    for j in outcomes_of(system, s):
        latest = max(latest, guesses.unseen_until[system.next_state[j]])
    return sweep < latest


@inline
def _guess_successors(
    system: SparseMDP,
    components: Components,
    s: int,
    first_unknown: int,
    guesses: Guesses,
    bounds: Bracket,
) -> None:
    """Guess the bounds of each state that ``s`` leads to, from some place in the order on."""
    for j in outcomes_of(system, s):
        to = U(system.next_state[j])
        if components.place[to] >= first_unknown and not guesses.is_made[to]:
            guesses.is_made[to] = True
            bounds.lower[to] = bounds.upper[to] = 0.0
            if len(within(system.first, to)):
                bounds.lower[to] = guesses.values[to] - guesses.distance.lower[to]
                bounds.upper[to] = guesses.values[to] + guesses.distance.upper[to]


@inline
def _bound(
    system: SparseMDP, rule: OutwardBackup, s: int, is_guess: bool, margin: float, bounds: Bracket
) -> bool:
    """Make a state's interval hold its backup. Return whether that moved it."""
    if len(within(system.first, s)) == 0:
        bounds.lower[s] = bounds.upper[s] = 0.0
        return False
    upper, _ = rule.upper_backup(system, s, s, bounds.upper, 0.0)
    lower, _ = rule.lower_backup(system, s, s, bounds.lower, 0.0)
    if not is_guess:
        has_moved = upper != bounds.upper[s] or lower != bounds.lower[s]
        bounds.upper[s] = upper
        bounds.lower[s] = lower
        return has_moved
    is_too_low = not upper <= bounds.upper[s] + UNDERFLOW
    is_too_high = not lower >= bounds.lower[s] - UNDERFLOW
    if is_too_low:
        bounds.upper[s], _ = rule.upper_backup(system, s, s, bounds.upper, margin)
    if is_too_high:
        bounds.lower[s], _ = rule.lower_backup(system, s, s, bounds.lower, margin)
    return is_too_low or is_too_high


@loop
def _measure(bounds: Bracket, values: Floats, widths: Floats) -> bool:
    """Move each value into its interval, and set its width. Return whether any nears underflow."""
    is_near_underflow = False
    for s in range(U(len(values))):
        values[s] = min(max(values[s], bounds.lower[s]), bounds.upper[s])
        widths[s] = (bounds.upper[s] - bounds.lower[s]) * (1 + 2.0**-51)
        is_near_underflow |= 0 < abs(bounds.upper[s]) + abs(bounds.lower[s]) < NEAR_UNDERFLOW
    return is_near_underflow
