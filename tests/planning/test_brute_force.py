"""Every method and criterion against all policies of small random models, in exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given, settings, strategies as st
from oracle import (
    KINDS,
    NEARLY_ONE,
    all_policies,
    endless,
    exact_chain,
    exact_values,
    random_model,
    scale,
    truth,
)

import tabrl
from tabrl.planning.analysis.batch_evaluation import score_policies

AS_IF_LARGE = {"small": 0, "dense": 0, "block": 0}
DIRECT = "ordered-elimination", "chain-sweeps", "sparse-elimination"
METHODS = [
    None,
    tabrl.Adaptive(**AS_IF_LARGE),
    tabrl.Adaptive(
        **AS_IF_LARGE,
        without=("policy-sweeps", "gauss-seidel", *DIRECT),
    ),
    tabrl.Adaptive(
        **AS_IF_LARGE,
        without=("topological-order", *DIRECT, "bicgstab"),
    ),
    tabrl.ValueIteration(),
    tabrl.ValueIteration(in_place=True),
    tabrl.ModifiedPolicyIteration(sweeps=4),
    tabrl.LinearProgram(),
    *(
        tabrl.PolicyIteration(evaluation=how)
        for how in ("direct", "jacobi", "gauss-seidel", "krylov")
    ),
]
seeds = st.integers(0, 2**32)
kinds = st.sampled_from(KINDS)
tolerances = st.sampled_from([1e-2, 1e-6, 1e-10])


def assert_within(found, true, bounds):
    """Each state is within its own bound of the truth, which has been rounded once."""
    finite = np.isfinite(true)
    assert (found[~finite] == true[~finite]).all()
    assert (
        np.abs(found[finite] - true[finite]) <= bounds[finite] + 2.3e-16 * np.abs(true[finite])
    ).all()


def assert_tight(result, scales, tol):
    """Each bound is within the tolerance of its state's scale, or of what a tie leaves."""
    floor = 1e-26 * max(
        np.abs(result.mdp.reward).max(initial=0),
        np.abs(result.values[np.isfinite(result.values)]).max(initial=0),
    )
    assert (result.error_bounds <= tol * scales + floor).all()
    assert result.error_bound == result.error_bounds.max()


def assert_optimal(solution, best, tol):
    mdp = solution.mdp
    average = solution.criterion.average
    assert_within(
        mdp.sign * (solution.gain if average else solution.values), best, solution.error_bounds
    )
    assert_within(truth(mdp, solution.policy.weights, average), best, solution.error_bounds)
    assert_tight(solution, scale(mdp, solution.policy.weights, average), tol)


@settings(max_examples=100)
@given(seeds, kinds, st.sampled_from([0, 0.5, 0.95]), tolerances, st.sampled_from([0, 0, 0.3]))
def test_discounted_bounds_hold(seed, kind, discount, tol, epsilon):
    mdp = random_model(seed, discount, kind)
    best = np.max([truth(mdp, weights) for weights in all_policies(mdp, epsilon)], axis=0)
    for method in METHODS:
        assert_optimal(tabrl.solve(mdp, method, tol=tol, epsilon=epsilon), best, tol)


@settings(max_examples=150)
@given(seeds, kinds, tolerances, st.sampled_from([0, 0, 0, 0.3]))
def test_total_reward_is_bounded_or_has_a_loop_that_does_not_lose(seed, kind, tol, epsilon):
    mdp = random_model(seed, 1, kind)
    policies = list(all_policies(mdp, epsilon))
    values = np.array([truth(mdp, weights) for weights in policies])
    best = values.max(axis=0)
    if not (best < np.inf).all():
        with pytest.raises(
            tabrl.InputError, match=r"state \d.*discount below 1, a horizon, or average"
        ):
            tabrl.solve(mdp, tol=tol, epsilon=epsilon)
        return
    optimal = [
        weights
        for weights, own in zip(policies, values)
        if np.allclose(own, best, rtol=0, atol=1e-14)
    ]
    must_loop = np.all([endless(mdp, weights) for weights in optimal], axis=0)
    start = np.random.default_rng(seed).normal(size=len(best)) if seed % 3 == 0 else None
    for method in METHODS:
        solution = tabrl.solve(mdp, method, tol=tol, epsilon=epsilon, warm_start=start)
        assert_optimal(solution, best, tol)
        assert solution.dead_ends == np.flatnonzero(best == -np.inf).tolist()
        # Elsewhere a policy that is worse by less than the tolerance may loop.
        if kind != "wide" and tol < 1e-2:
            assert not (endless(mdp, solution.policy.weights) & ~must_loop & (best > -np.inf)).any()


@settings(max_examples=100)
@given(seeds, kinds, st.sampled_from([1e-2, 1e-8]), st.sampled_from([0, 0, 0.3, 0.001]))
def test_gain_bounds_hold(seed, kind, tol, epsilon):
    mdp = random_model(seed, 0.5, kind)
    best = np.max([truth(mdp, weights, True) for weights in all_policies(mdp, epsilon)], axis=0)
    for method in METHODS:
        assert_optimal(tabrl.solve(mdp, method, tol=tol, average=True, epsilon=epsilon), best, tol)


def random_policy(mdp, rng):
    weights = rng.random(len(mdp.pairs))
    weights *= (weights == mdp.pairs.reduce(np.maximum, weights)[mdp.pairs.state]) | (
        rng.random(len(weights)) < 0.3
    )
    return tabrl.Policy(mdp.pairs, mix=weights / mdp.pairs.reduce(np.add, weights)[mdp.pairs.state])


@settings(max_examples=150)
@given(seeds, kinds, st.sampled_from([0.9, 1]), st.booleans(), st.sampled_from(METHODS))
def test_evaluations_are_within_their_bounds(seed, kind, discount, average, method):
    mdp = random_model(seed, discount, kind)
    policy = random_policy(mdp, np.random.default_rng(seed))
    true = truth(mdp, policy.weights, average)
    if not (true < np.inf).all():
        with pytest.raises(tabrl.InputError, match=r"never ends once it is in state \d"):
            tabrl.evaluate(mdp, policy, method)
        return
    result = tabrl.evaluate(mdp, policy, method, average=average)
    assert_within(mdp.sign * (result.gain if average else result.values), true, result.error_bounds)
    assert_tight(result, scale(mdp, policy.weights, average), 1e-6)


@settings(max_examples=150)
@given(seeds, st.sampled_from([0.9, 1]), st.booleans())
def test_scores_visits_and_lengths_are_exact(seed, discount, average):
    mdp = random_model(seed, discount)
    policy = random_policy(mdp, np.random.default_rng(seed))
    true = truth(mdp, policy.weights, average)
    loops = endless(mdp, policy.weights)
    (score,), (may_loop,) = score_policies(mdp, policy.weights[None], average=average)
    assert may_loop == loops[mdp.start > 0].any()
    if not np.isfinite(true).all():
        assert mdp.sign * score == (
            np.inf if (true[~np.isfinite(true)] == np.inf).all() else -np.inf
        )
        return
    assert mdp.sign * score == pytest.approx(mdp.start @ true, abs=1e-11)

    result = tabrl.evaluate(mdp, policy, average=average)
    P, r = exact_chain(mdp, policy.weights)
    live = mdp.pairs.live.astype(int).astype(object)
    steps = exact_values(P, live, NEARLY_ONE)
    assert result.episode_lengths == pytest.approx(np.where(loops, np.inf, steps.astype(float)))
    assert result.ending_chances == pytest.approx(1 - (steps * (1 - NEARLY_ONE)).astype(float))
    start = np.array([*map(Fraction, mdp.start)])
    visits = live * exact_values(P.T, start, NEARLY_ONE if average or discount == 1 else discount)
    visits = visits * (1 - NEARLY_ONE) if average else np.where(visits > 1e30, np.inf, visits)
    assert result.visits == pytest.approx(visits.astype(float))
    if average:
        relative = mdp.sign * result.values
        assert r.astype(float) + P.astype(float) @ relative - relative == pytest.approx(
            true, abs=1e-4
        )


@settings(max_examples=60)
@given(seeds, kinds, st.sampled_from([0.9, 1]), st.integers(1, 6), st.sampled_from([0, 0.3]))
def test_horizon_matches_exact_induction_over_policies(seed, kind, discount, horizon, epsilon):
    mdp = random_model(seed, discount, kind)
    final = (
        np.random.default_rng(seed).integers(-3, 4, len(mdp.states)) * mdp.pairs.live * (seed % 2)
    )

    def earned(options_at_each_step, values):
        for options in reversed(options_at_each_step):
            values = np.max([r + Fraction(discount) * P @ values for P, r in options], axis=0)
        return values.astype(float)

    to_maximise = (int(mdp.sign) * final).astype(object)
    best = earned(
        [[exact_chain(mdp, weights) for weights in all_policies(mdp, epsilon)]] * horizon,
        to_maximise,
    )
    solution = tabrl.solve(mdp, horizon=horizon, terminal_values=final, epsilon=epsilon)
    assert_within(mdp.sign * solution.values, best, solution.error_bounds)
    own = earned([[exact_chain(mdp, step.weights)] for step in solution.policy], to_maximise)
    assert_within(own, best, solution.error_bounds)
    sizes = earned(
        [[exact_chain(mdp, step.weights, abs(mdp.reward))] for step in solution.policy],
        abs(to_maximise),
    )
    assert_tight(solution, sizes, 1e-6)
    replayed = tabrl.evaluate(mdp, solution.policy, terminal_values=final)
    assert_within(mdp.sign * replayed.values, own, replayed.error_bounds)
    assert_tight(replayed, sizes, 1e-6)


@settings(max_examples=60)
@example(549, "plain", 0.9, True, 0.05)  # the gain is all entropy, and 1e-9 of the temperature
@given(
    seeds,
    st.sampled_from(["plain", "forbidden"]),
    st.sampled_from([0.9, 1]),
    st.booleans(),
    st.sampled_from([0.05, 1.0]),
)
def test_softmax_policy_earns_its_values_and_no_other_earns_more(
    seed, kind, discount, average, temperature
):
    mdp = random_model(seed, discount, kind)
    options = {"temperature": temperature, "average": average}

    def earned(weights):
        entropy = -temperature * np.array([math.log(w) if w else 0 for w in weights])
        return truth(mdp, weights, average, mdp.reward + entropy)

    try:
        reference = tabrl.solve(mdp, tol=1e-9, **options)
    except tabrl.InputError:
        assert (
            discount == 1
            and not average
            and any(endless(mdp, weights).any() for weights in all_policies(mdp))
        )
        return
    best = mdp.sign * (reference.gain if average else reference.values)
    for trial in range(5):
        other = earned(random_policy(mdp, np.random.default_rng(trial)).weights)
        assert not (other > best + reference.error_bounds + 1e-14).any()
    for method in METHODS:
        if not isinstance(method, tabrl.LinearProgram):
            solution = tabrl.solve(mdp, method, tol=1e-4, **options)
            bounds = solution.error_bounds + reference.error_bounds + 1e-14
            assert_within(mdp.sign * (solution.gain if average else solution.values), best, bounds)
            assert_within(earned(solution.policy.weights), best, bounds)


@given(seeds, st.sampled_from([0.9, 1]), st.sampled_from([0, 0.2]))
def test_improvement_never_loses(seed, discount, epsilon):
    mdp = random_model(seed, discount)
    weights = (1 - epsilon) * random_policy(mdp, np.random.default_rng(seed)).weights
    weights += epsilon * tabrl.Policy.uniform(mdp).weights
    before = truth(mdp, weights)
    if np.isfinite(before).all():
        after = truth(
            mdp, tabrl.improve_greedily(mdp, tabrl.Policy(mdp.pairs, mix=weights), epsilon).weights
        )
        assert (after >= before - 1e-9).all()
