"""Small random models, and the truth about them: every policy, in exact arithmetic."""

import itertools
from fractions import Fraction

import numpy as np

from tabrl._core.labels import Labels
from tabrl.model.from_outcomes import from_outcomes

# Values at this discount show the gain and the total to some 70 digits.
NEARLY_ONE = 1 - Fraction(1, 10**150)
ENDLESS = 10**100
# Few distinct rewards, so that ties and free loops are common.
PLAIN_REWARDS = [[0, 0, 0, 1], [0, 0, -1], [-1, -2, -0.1], [-3, -1, -1, 0, 0, 1, 0.7], [0, 1, 2.5]]
KINDS = ["plain", "wide", "forbidden", "dead end"]


def random_model(seed, discount, kind="plain"):
    """Few outcomes, so that cycles and separate classes are common.

    ``wide`` draws rewards from 1e-12 to 1e12. ``forbidden`` adds two states that lose 1e12 at each
    step, one that cannot be reached and one that can be avoided. ``dead end`` adds a state that
    loses for ever.
    """
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 5)
    terminal = rng.integers(3)
    rewards = PLAIN_REWARDS[rng.integers(len(PLAIN_REWARDS))]
    ending = rng.choice([0, 0, 0.2])
    rows = []
    for s in range(n):
        for a in rng.permutation(3)[: rng.integers(1, 4)]:
            weights = rng.integers(1, 4, rng.choice([1, 1, 2, 3]))
            reward = rng.choice(rewards) * (10 ** rng.uniform(-12, 12) if kind == "wide" else 1)
            for weight in weights:
                rows.append(
                    (
                        s,
                        a,
                        rng.integers(n + terminal),
                        weight / weights.sum(),
                        reward,
                        rng.random() < ending,
                    )
                )
    states = n + terminal
    if kind == "forbidden":
        way_out = rng.integers(n + terminal) if rng.random() < 0.5 else states
        rows.append((rng.integers(n), 3, states, 1.0, 0.0, False))
        rows += [
            (states, 0, way_out, 1.0, -1e12, False),
            (states + 1, 0, way_out, 1.0, -1e12, False),
        ]
        states += 2
    if kind == "dead end":
        risky = rng.integers(n)
        rows += [
            (risky, 3, states, 0.25, 1.0, False),
            (risky, 3, rng.integers(states), 0.75, 1.0, False),
        ]
        rows.append((states, 0, states, 1.0, -1.0, False))
        states += 1
    state, action, next_state, probability, reward, ends = map(np.array, zip(*rows))
    in_costs = bool(rng.integers(2))
    return from_outcomes(
        Labels(range(states)),
        Labels(range(4)),
        state=state,
        action=action,
        next_state=next_state,
        probability=probability,
        reward=reward * (-1.0 if in_costs else 1.0),
        ends=ends,
        discount=discount,
        terminal=list(range(n, n + terminal)),
        in_costs=in_costs,
    )


def exact_chain(mdp, weights, reward=None):
    reward = mdp.reward if reward is None else reward
    n = len(mdp.states)
    P = np.full((n, n), Fraction(0))
    r = np.full(n, Fraction(0))
    for pair in np.flatnonzero(weights):
        s = mdp.pairs.state[pair]
        outcomes = range(mdp.first_outcome[pair], mdp.first_outcome[pair + 1])
        weight = Fraction(weights[pair]) / sum(map(Fraction, weights[mdp.pairs.state == s]))
        total = sum(map(Fraction, mdp.probability[outcomes]))
        r[s] += weight * Fraction(reward[pair])
        for j in outcomes:
            if (mdp.ends is None or not mdp.ends[j]) and mdp.pairs.live[mdp.next_state[j]]:
                P[s, mdp.next_state[j]] += weight * Fraction(mdp.probability[j]) / total
    return P, r


def exact_values(P, r, discount):
    """Solve for one right-hand side, or for each column of several."""
    n = len(P)
    rows = np.column_stack([np.eye(n, dtype=int) - Fraction(discount) * P, r])
    for s in range(n):
        rows[s] /= rows[s, s]
        for other in {*np.flatnonzero(rows[:, s])} - {s}:
            rows[other] -= rows[other, s] * rows[s]
    return rows[:, n:].reshape(np.shape(r))


def truth(mdp, weights, average=False, reward=None):
    """Return a policy's values or gains. At discount 1: ±inf, or NaN where rewards cancel."""
    P, r = exact_chain(mdp, weights, reward)
    if mdp.discount < 1 and not average:
        return exact_values(P, r, mdp.discount).astype(float)
    values, sizes = exact_values(P, np.column_stack([r, abs(r)]), NEARLY_ONE).T
    gain = _without_dust(values * (1 - NEARLY_ONE))
    if average:
        return gain
    has_sign = abs(gain) > 1e-15 * (sizes * (1 - NEARLY_ONE)).astype(float)
    endless_value = np.where(has_sign, np.copysign(np.inf, gain), np.nan)
    return np.where(sizes > ENDLESS, endless_value, _without_dust(values))


def _without_dust(numbers):
    """Round exact numbers, less what is only the distance of the discount from 1."""
    numbers = numbers.astype(float)
    return numbers * (abs(numbers) > 1e-70)


def scale(mdp, weights, average=False):
    """Return each state's own scale under a policy."""
    return truth(mdp, weights, average, np.abs(mdp.reward))


def endless(mdp, weights):
    steps = exact_values(
        exact_chain(mdp, weights)[0], mdp.pairs.live.astype(int).astype(object), NEARLY_ONE
    )
    return steps > ENDLESS


def all_policies(mdp, epsilon=0.0):
    pairs = mdp.pairs
    for choice in itertools.product(
        *(range(*pairs.first[s : s + 2]) for s in np.flatnonzero(pairs.live))
    ):
        weights = epsilon / pairs.counts[pairs.state]
        weights[list(choice)] += 1 - epsilon
        yield weights
