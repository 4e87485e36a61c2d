"""Every method and criterion against all deterministic policies of small random models, in exact arithmetic."""

import itertools
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import tabrl
from tabrl.labels import Labels
from tabrl.model.build import from_outcomes
from tabrl.planning.scores import score_policies

METHODS = [
    None,
    tabrl.ValueIteration(),
    tabrl.ValueIteration(in_place=True),
    tabrl.ModifiedPolicyIteration(sweeps=4),
    tabrl.LinearProgram(),
    *(tabrl.PolicyIteration(evaluation=how) for how in ("direct", "jacobi", "gauss-seidel", "krylov")),
]
NEARLY_ONE = 1 - Fraction(1, 10**60)  # values at this discount show the gain and the total to some 50 digits
REWARDS = [[0, 0, 0, 1], [0, 0, -1], [-1, -2, -0.1], [-3, -1, -1, 0, 0, 1, 0.7], [0, 1, 2.5]]


def random_model(seed, discount):
    """Few outcomes and few distinct rewards, so that ties, free loops, cycles and separate classes are all common."""
    rng = np.random.default_rng(seed)
    n, terminal, rewards = rng.integers(1, 5), rng.integers(3), REWARDS[rng.integers(len(REWARDS))]
    rows, ending = [], rng.choice([0, 0, 0.2])
    for s in range(n):
        for a in rng.permutation(3)[: rng.integers(1, 4)]:
            weights, reward = rng.integers(1, 4, rng.choice([1, 1, 2, 3])), rng.choice(rewards)
            rows += [
                (s, a, rng.integers(n + terminal), w / weights.sum(), reward, rng.random() < ending) for w in weights
            ]
    state, action, next_state, probability, reward, ends = map(np.array, zip(*rows))
    costs = bool(rng.integers(2))
    return from_outcomes(
        Labels(range(n + terminal)),
        Labels(range(3)),
        state=state,
        action=action,
        next_state=next_state,
        probability=probability,
        reward=reward * (-1.0 if costs else 1.0),
        ends=ends,
        discount=discount,
        terminal=list(range(n, n + terminal)),
        in_costs=costs,
    )


def exact_chain(mdp, weights):
    n = len(mdp.states)
    P, r = np.full((n, n), Fraction(0)), np.full(n, Fraction(0))
    for i in np.flatnonzero(weights):
        s, outcomes = mdp.pairs.state[i], range(mdp.first_outcome[i], mdp.first_outcome[i + 1])
        weight = Fraction(weights[i]) / sum(map(Fraction, weights[mdp.pairs.state == s]))
        r[s] += weight * Fraction(mdp.reward[i])
        for j in outcomes:
            if (mdp.ends is None or not mdp.ends[j]) and mdp.pairs.live[mdp.next_state[j]]:
                P[s, mdp.next_state[j]] += (
                    weight * Fraction(mdp.probability[j]) / sum(map(Fraction, mdp.probability[outcomes]))
                )
    return P, r


def exact_values(P, r, discount):
    rows = np.column_stack([np.eye(len(r), dtype=int) - Fraction(discount) * P, r])
    for s in range(len(r)):
        rows[s] /= rows[s, s]
        for other in {*np.flatnonzero(rows[:, s])} - {s}:
            rows[other] -= rows[other, s] * rows[s]
    return rows[:, -1]


def truth(mdp, weights, average=False):
    """Return a policy's stored-sign values or gains. At discount 1: ±inf, or NaN where a loop's rewards cancel."""
    P, r = exact_chain(mdp, weights)
    if mdp.discount < 1 and not average:
        return exact_values(P, r, mdp.discount).astype(float)
    values = exact_values(P, r, NEARLY_ONE)
    gain = (values * (1 - NEARLY_ONE)).astype(float)
    if average:
        return gain
    restless = exact_values(P, abs(r), NEARLY_ONE) > 1e30
    return np.where(abs(gain) > 1e-13, np.copysign(np.inf, gain), np.where(restless, np.nan, values.astype(float)))


def endless(mdp, weights):
    return exact_values(exact_chain(mdp, weights)[0], mdp.pairs.live.astype(int).astype(object), NEARLY_ONE) > 1e30


def all_policies(mdp, epsilon=0.0):
    pairs = mdp.pairs
    for choice in itertools.product(*(range(*pairs.first[s : s + 2]) for s in np.flatnonzero(pairs.live))):
        weights = epsilon / pairs.counts[pairs.state]
        weights[list(choice)] += 1 - epsilon
        yield weights


def assert_within(found, true, bound):
    assert np.abs(found - true).max() <= bound + 2.3e-16 * np.abs(true).max() + 1e-40


seeds, tolerances = st.integers(0, 2**32), st.sampled_from([1e-2, 1e-6, 1e-10])


@settings(max_examples=60)
@given(seeds, st.sampled_from([0, 0.5, 0.95]), tolerances, st.sampled_from([0, 0, 0.3]))
def test_discounted_bounds_hold(seed, discount, tol, epsilon):
    mdp = random_model(seed, discount)
    best = np.max([truth(mdp, weights) for weights in all_policies(mdp, epsilon)], axis=0)
    for method in METHODS:
        solution = tabrl.solve(mdp, method, tol=tol, epsilon=epsilon)
        assert_within(mdp.sign * solution.values, best, solution.error_bound)
        assert_within(truth(mdp, solution.policy.weights), best, solution.error_bound)
        assert solution.error_bound <= tol * (np.abs(best).max() or 1) * (1 + 2 * tol)


@settings(max_examples=150)
@given(seeds, tolerances, st.sampled_from([0, 0, 0, 0.3]))
def test_total_reward_is_bounded_or_refused(seed, tol, epsilon):
    mdp = random_model(seed, 1)
    policies = list(all_policies(mdp, epsilon))
    values = np.array([truth(mdp, weights) for weights in policies])
    best = values.max(axis=0)
    if not np.isfinite(best).all():
        with pytest.raises(tabrl.InputError, match=r"state \d.*discount below 1, a horizon, or average"):
            tabrl.solve(mdp, tol=tol, epsilon=epsilon)
        return
    optimal = [weights for weights, own in zip(policies, values) if np.allclose(own, best, rtol=0, atol=1e-14)]
    must_loop = np.all([endless(mdp, weights) for weights in optimal], axis=0)
    for method in METHODS:
        start = np.random.default_rng(seed).normal(size=len(best)) if seed % 3 == 0 else None
        solution = tabrl.solve(mdp, method, tol=tol, epsilon=epsilon, warm_start=start)
        assert_within(mdp.sign * solution.values, best, solution.error_bound)
        assert_within(truth(mdp, solution.policy.weights), best, solution.error_bound)
        assert solution.error_bound <= tol * (np.abs(best).max() or 1) * (1 + 2 * tol)
        assert not (endless(mdp, solution.policy.weights) & ~must_loop).any()


@settings(max_examples=80)
@given(seeds, st.sampled_from([1e-2, 1e-8]), st.sampled_from([0, 0, 0.3]))
def test_gain_bounds_hold(seed, tol, epsilon):
    mdp = random_model(seed, 0.5)
    best = np.max([truth(mdp, weights, True) for weights in all_policies(mdp, epsilon)], axis=0)
    for method in METHODS:
        solution = tabrl.solve(mdp, method, tol=tol, average=True, epsilon=epsilon)
        assert_within(mdp.sign * solution.gain, best, solution.error_bound)
        assert_within(truth(mdp, solution.policy.weights, True), best, solution.error_bound)


def random_policy(mdp, rng):
    weights = rng.random(len(mdp.pairs))
    weights *= (weights == mdp.pairs.reduce(np.maximum, weights)[mdp.pairs.state]) | (rng.random(len(weights)) < 0.3)
    return tabrl.Policy(mdp.pairs, mix=weights / mdp.pairs.reduce(np.add, weights)[mdp.pairs.state])


@settings(max_examples=150)
@given(seeds, st.sampled_from([0.9, 1]), st.booleans(), st.sampled_from(METHODS))
def test_evaluations_and_scores_are_exact(seed, discount, average, method):
    mdp = random_model(seed, discount)
    policy = random_policy(mdp, np.random.default_rng(seed))
    true, loops, starts = truth(mdp, policy.weights, average), endless(mdp, policy.weights), mdp.start > 0
    (score,), (may_loop,) = score_policies(mdp, policy.weights[None], average=average)
    assert may_loop == loops[starts].any()
    if not np.isfinite(true).all():
        assert mdp.sign * score == (np.inf if (true[~np.isfinite(true)] == np.inf).all() else -np.inf)
        with pytest.raises(tabrl.InputError, match=r"never ends once it is in state \d"):
            tabrl.evaluate(mdp, policy, method)
        return
    assert mdp.sign * score == pytest.approx(mdp.start @ true, abs=1e-11)
    result = tabrl.evaluate(mdp, policy, method, average=average)
    assert_within(mdp.sign * (result.gain if average else result.values), true, result.error_bound)

    P, r = exact_chain(mdp, policy.weights)
    live = mdp.pairs.live.astype(int).astype(object)
    steps = exact_values(P, live, NEARLY_ONE)
    assert result.episode_lengths == pytest.approx(np.where(loops, np.inf, steps.astype(float)))
    assert result.ending_chances == pytest.approx(1 - (steps * (1 - NEARLY_ONE)).astype(float))
    visits = live * exact_values(
        P.T, np.array([*map(Fraction, mdp.start)]), NEARLY_ONE if average or discount == 1 else discount
    )
    visits = visits * (1 - NEARLY_ONE) if average else np.where(visits > 1e30, np.inf, visits)
    assert result.visits == pytest.approx(visits.astype(float))
    if average:
        relative = mdp.sign * result.values
        assert r.astype(float) + P.astype(float) @ relative - relative == pytest.approx(true, abs=1e-4)


@settings(max_examples=40)
@given(seeds, st.sampled_from([0.9, 1]), st.integers(1, 2), st.sampled_from([0, 0.3]))
def test_horizon_matches_the_best_sequence_of_policies(seed, discount, horizon, epsilon):
    mdp = random_model(seed, discount)
    final = np.random.default_rng(seed).integers(-3, 4, len(mdp.states)) * mdp.pairs.live

    def earned(chains):
        values = (int(mdp.sign) * final).astype(object)
        for P, r in reversed(chains):
            values = r + Fraction(discount) * P @ values
        return values.astype(float)

    chains = [exact_chain(mdp, weights) for weights in all_policies(mdp, epsilon)]
    best = np.max([earned(sequence) for sequence in itertools.product(chains, repeat=horizon)], axis=0)
    solution = tabrl.solve(mdp, horizon=horizon, terminal_values=final, epsilon=epsilon)
    assert_within(mdp.sign * solution.values, best, solution.error_bound)
    assert_within(earned([exact_chain(mdp, step.weights) for step in solution.policy]), best, solution.error_bound)
    replayed = tabrl.evaluate(mdp, solution.policy, terminal_values=final)
    assert_within(mdp.sign * replayed.values, best, solution.error_bound + replayed.error_bound)


@settings(max_examples=60)
@given(seeds, st.sampled_from([0.9, 1]), st.booleans(), st.sampled_from([0.05, 1.0]))
def test_softmax_policy_earns_its_values_and_no_other_earns_more(seed, discount, average, temperature):
    mdp, options = random_model(seed, discount), {"temperature": temperature, "average": average}

    def earned(weights):
        entropy = -temperature * np.array([math.log(w) if w else 0 for w in weights])
        return truth(replace(mdp, reward=mdp.reward + entropy), weights, average)

    try:
        reference = tabrl.solve(mdp, tol=1e-9, **options)
    except tabrl.InputError:
        assert discount == 1 and not average and any(endless(mdp, weights).any() for weights in all_policies(mdp))
        return
    best = mdp.sign * (reference.gain if average else reference.values)
    for trial in range(5):
        assert not (earned(random_policy(mdp, np.random.default_rng(trial)).weights) > best + 1e-8).any()
    for method in METHODS:
        if not isinstance(method, tabrl.LinearProgram):
            solution = tabrl.solve(mdp, method, tol=1e-4, **options)
            bound = solution.error_bound + reference.error_bound + 1e-14
            assert_within(mdp.sign * (solution.gain if average else solution.values), best, bound)
            assert_within(earned(solution.policy.weights), best, bound)


@given(seeds, st.sampled_from([0.9, 1]), st.sampled_from([0, 0.2]))
def test_improvement_never_loses(seed, discount, epsilon):
    mdp = random_model(seed, discount)
    weights = (1 - epsilon) * random_policy(mdp, np.random.default_rng(seed)).weights
    weights += epsilon * tabrl.Policy.uniform(mdp).weights
    before = truth(mdp, weights)
    if np.isfinite(before).all():
        after = truth(mdp, tabrl.improve_greedily(mdp, tabrl.Policy(mdp.pairs, mix=weights), epsilon).weights)
        assert (after >= before - 1e-9).all()
