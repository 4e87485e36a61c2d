"""Identities of the one-step and n-step methods, on recorded transitions."""

import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st
from recorded import (
    ACTIONS,
    GAMMA,
    STATES,
    Case,
    Move,
    cases,
    close,
    ended_cases,
    make_case,
    returns,
    seeds,
)

import tabrl
from tabrl import MDP


def deterministic_task(seed, states=5):
    rng = np.random.default_rng(seed)
    following = rng.integers(states, size=(states, ACTIONS))
    reward = rng.normal(size=(states, ACTIONS))
    mdp = MDP.from_arrays(np.eye(states)[following], reward, discount=GAMMA, layout="state-first")
    return following, reward, mdp


@given(cases)
def test_td_and_q_learning_follow_their_equations(case):
    v, q = case.v.copy(), case.q.copy()
    for s, a, r, following, ends in itertools.chain(*case.episodes):
        v[s] += 0.3 * (r + (not ends) * GAMMA * v[following] - v[s])
        q[s, a] += 0.3 * (r + (not ends) * GAMMA * q[following].max() - q[s, a])
    close(case.replay(tabrl.TD(alpha=0.3, initial=case.v)).values, v)
    close(case.replay(tabrl.QLearning(alpha=0.3, initial=case.q)).q, q)


@given(ended_cases)
def test_sarsa_follows_its_equation(case):
    q = case.q.copy()
    for episode in case.episodes:
        for (s, a, r, *_), after in zip(episode, [*episode[1:], None]):
            q[s, a] += 0.3 * (r + (GAMMA * q[after.s, after.a] if after else 0) - q[s, a])
    close(case.replay(tabrl.Sarsa(alpha=0.3, initial=case.q)).q, q)


@given(cases, st.booleans())
def test_expected_sarsa_with_a_greedy_target_is_q_learning(case, tied):
    settings = {"alpha": 0.3, "initial": 1.0 if tied else case.q}
    close(
        case.replay(tabrl.ExpectedSarsa(epsilon=0, **settings)).q,
        case.replay(tabrl.QLearning(**settings)).q,
    )


@given(cases)
def test_sarsas_target_averages_to_expected_sarsas(case):
    def target(method, next_action, **options):
        """The first step's target, which a step size of 1 writes into a pair not met again."""
        probe = [Move(0, 0, 1.5, 1, False), Move(1, next_action, 0.0, 0, True)]
        rest = [
            [Move(s, a, 0.0, 0, True)]
            for s in range(STATES)
            for a in range(ACTIONS)
            if (s, a) != (0, 0)
        ]
        probing = case._replace(episodes=[probe, *rest])
        return probing.replay(method(alpha=1, initial=case.q), **options).q[0, 0]

    sampled = [target(tabrl.Sarsa, action) for action in range(ACTIONS)]
    close(case.pi[1] @ sampled, target(tabrl.ExpectedSarsa, 0, policy=case.pi))


@given(cases)
def test_double_q_is_its_equation_for_some_tosses_of_the_coin(case):
    """From equal tables the first target is Q-learning's. Opposite tosses swap the tables."""
    moves = [
        Move(s, a, s - a, (s + a) % 2, False)
        for s, a in [(0, 0), (0, 1), (1, 0), (1, 1), (0, 0), (0, 1)]
    ]

    def tables(tosses):
        q = np.stack([case.q[:2]] * 2)
        for (s, a, r, following, _), i in zip(moves, tosses):
            best = q[i, following].argmax()
            q[i, s, a] += 0.5 * (r + GAMMA * q[1 - i, following, best] - q[i, s, a])
        return q

    learned = Case([[move] for move in moves], *case[1:]).replay(
        tabrl.DoubleQLearning(alpha=0.5, initial=case.q), runs=8
    )
    tosses = np.array(list(itertools.product((0, 1), repeat=len(moves))))
    possible = np.array([tables(each) for each in tosses])
    close(possible[::-1, ::-1], possible)
    for q in learned.q[:, :2]:
        assert np.abs(possible.mean(axis=1) - q).max(axis=(1, 2)).min() < 1e-12


@given(seeds)
def test_q_learning_over_all_pairs_is_value_iteration_in_place(seed):
    following, reward, mdp = deterministic_task(seed, STATES)
    sweep = [
        [Move(s, a, reward[s, a], following[s, a], False)]
        for s in range(STATES)
        for a in range(ACTIONS)
    ]
    case = make_case(seed)._replace(episodes=sweep)
    q = case.q.copy()
    for [(s, a, r, after, _)] in sweep * 3:
        q[s, a] = r + GAMMA * q[after].max()
    close(case.replay(tabrl.QLearning(alpha=1, initial=case.q), passes=3).q, q)
    close(case.replay(tabrl.QLearning(alpha=1), passes=400).q, tabrl.solve(mdp, tol=1e-12).q, 1e-9)


@given(seeds)
def test_optimism_is_kept_in_a_deterministic_task(seed):
    *_, mdp = deterministic_task(seed)
    best = tabrl.solve(mdp, tol=1e-12).q
    learned = tabrl.learn(
        mdp, tabrl.QLearning(alpha=0.5, epsilon=0.2, initial=best + 1), steps=300, seed=seed
    )
    assert (learned.q >= best - 1e-9).all()
    assert (learned.q < best + 1).any()


@pytest.mark.parametrize(
    ("n_step", "one_step"),
    [
        (lambda **s: tabrl.NStepSarsa(n=1, **s), tabrl.Sarsa),
        (lambda **s: tabrl.NStepSarsa(n=1, expected=True, **s), tabrl.ExpectedSarsa),
        (lambda **s: tabrl.NStepQLearning(n=1, **s), tabrl.QLearning),
        (lambda **s: tabrl.NStepQLearning(n=1, correction="none", **s), tabrl.QLearning),
        (lambda **s: tabrl.NStepQLearning(n=1, correction="importance", **s), tabrl.QLearning),
        (lambda **s: tabrl.TreeBackup(n=1, **s), tabrl.QLearning),
        (lambda **s: tabrl.DynaQ(planning=0, **s), tabrl.QLearning),
        (lambda **s: tabrl.SarsaLambda(lam=0, **s), tabrl.Sarsa),
        (lambda **s: tabrl.QLambda(lam=0, **s), tabrl.QLearning),
    ],
)
@given(case=cases)
def test_the_shortest_form_of_a_method_is_its_one_step_method(case, n_step, one_step):
    settings = {"alpha": 0.3, "epsilon": 0.2, "initial": case.q}
    close(case.replay(n_step(**settings)).q, case.replay(one_step(**settings)).q)


@given(cases, st.integers(1, 5), st.booleans())
def test_n_step_td_follows_its_equation(case, n, off_policy):
    v = case.v.copy()
    for episode in case.episodes:
        for t, move in enumerate(episode):
            window = episode[t : t + n]
            ratios = [case.pi[s, a] / case.b[s, a] for s, a, *_ in window]
            ratio = np.prod(ratios) if off_policy else 1
            G = returns(window, tail=v[window[-1].next])[0]
            v[move.s] += min(0.1 * ratio, 1) * (G - v[move.s])
    policy = case.pi if off_policy else None
    close(case.replay(tabrl.NStepTD(n=n, alpha=0.1, initial=case.v), policy=policy).values, v)
    if n == 1:
        close(case.replay(tabrl.TD(alpha=0.1, initial=case.v), policy=policy).values, v)


@given(ended_cases, st.integers(1, 5), st.booleans())
def test_off_policy_n_step_sarsa_follows_its_equation(case, n, expected):
    q = case.q.copy()
    for episode in case.episodes:
        for t, (s, a, *_) in enumerate(episode):
            later = episode[t + 1 : t + n + (not expected)]
            last = episode[min(t + n, len(episode) - 1)]
            tail = case.pi[last.s] @ q[last.s] if expected else q[last.s, last.a]
            ratio = np.prod([case.pi[m.s, m.a] / case.b[m.s, m.a] for m in later])
            q[s, a] += min(0.1 * ratio, 1) * (returns(episode[t : t + n], tail=tail)[0] - q[s, a])
    method = tabrl.NStepSarsa(n=n, expected=expected, alpha=0.1, initial=case.q)
    close(case.replay(method, policy=case.pi).q, q)


@given(ended_cases)
def test_n_steps_past_the_end_are_every_visit_monte_carlo(case):
    settings = {"alpha": 0.3, "initial": case.v}
    monte_carlo = tabrl.MonteCarloPrediction(visit="every", **settings)
    close(case.replay(tabrl.NStepTD(n=50, **settings)).values, case.replay(monte_carlo).values)


@given(cases, st.integers(2, 6))
def test_greedy_tree_backup_is_the_cut_return(case, n):
    settings = {"n": n, "alpha": 0.3, "initial": case.q}
    close(
        case.replay(tabrl.TreeBackup(**settings)).q, case.replay(tabrl.NStepQLearning(**settings)).q
    )


@given(seeds, st.integers(1, 4))
def test_n_step_returns_shrink_the_error(seed, n):
    """One action and certain moves, so the return that a step size of 1 writes is its own mean."""
    rng = np.random.default_rng(seed)
    size = 6
    ring = np.roll(np.eye(size), 1, axis=1)[:, None]
    reward = rng.normal(size=size)
    v = rng.normal(size=size) * 10
    mdp = MDP.from_arrays(ring, reward, discount=GAMMA, layout="state-first")
    true = tabrl.solve(mdp, tol=1e-12).values
    for s in range(size):
        target = tabrl.learn(
            mdp.with_start(s), tabrl.NStepTD(n=n, alpha=1, initial=v), steps=n
        ).values[s]
        assert abs(target - true[s]) <= GAMMA**n * np.abs(v - true).max() + 1e-9


@pytest.mark.parametrize(("correction", "limit"), [("cut", 1), ("importance", 1), ("none", 0)])
def test_only_corrected_n_step_q_learning_finds_the_optimum(correction, limit):
    moves = {"go": [(1, "choice", 0)], "win": [(1, "end", 1)], "lose": [(1, "end", -1)]}
    actions = {"start": ["go"], "choice": ["win", "lose"], "end": []}
    mdp = MDP.from_function("start", actions.get, lambda _, action: moves[action], discount=1)
    method = tabrl.NStepQLearning(n=2, correction=correction, alpha=tabrl.PerVisit(0.9), epsilon=1)
    assert tabrl.learn(mdp, method, episodes=20_000, seed=0).values[0] == pytest.approx(
        limit, abs=0.05
    )


def test_differential_sarsa_keeps_its_invariant():
    result = tabrl.learn(
        tabrl.problems.access_control(),
        tabrl.DifferentialSarsa(alpha=0.1, beta=0.02, initial=1),
        steps=5000,
        seed=0,
    )
    assert result.gain > 1
    assert result.gain - 0.2 * result.pair_values.sum() == pytest.approx(
        -0.2 * len(result.pairs), abs=1e-10
    )


@pytest.mark.parametrize(
    "method", [tabrl.NStepTD(), tabrl.NStepSarsa(), tabrl.NStepSarsa(expected=True)]
)
def test_large_importance_ratios_do_not_make_the_values_explode(method):
    grid = tabrl.problems.gridworld_5x5()
    best = tabrl.solve(grid)
    learned = tabrl.learn(grid, method, policy=best.policy, behavior="uniform", steps=10**6, seed=0)
    close(learned.values, best.values, 0.01)
