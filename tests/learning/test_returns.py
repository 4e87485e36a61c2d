"""Identities of the Monte Carlo and λ methods, on recorded transitions."""

import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st
from recorded import (
    ACTIONS,
    GAMMA,
    STATES,
    Move,
    cases,
    close,
    ended_cases,
    make_case,
    returns,
    seeds,
)

import tabrl
from tabrl import LambdaReturn, MonteCarloPrediction, TDLambda

lambdas = st.sampled_from([0, 0.05, 0.5, 0.9, 1])
# Long enough for the traces to start afresh.
long_cases = seeds.map(lambda seed: make_case(seed, longest=120))


def weighted_returns(case, of, visit):
    """Return the weight and the return of the visits to each entry."""
    seen = {}
    for episode in case.episodes:
        keys = [move.s if of == "v" else (move.s, move.a) for move in episode]
        ratios = [case.pi[s, a] / case.b[s, a] for s, a, *_ in episode]
        for t, (key, G) in enumerate(zip(keys, returns(episode))):
            if visit == "every" or key not in keys[:t]:
                seen.setdefault(key, []).append((np.prod(ratios[t + (of == "q") :]), G))
    return {key: np.array(each).T for key, each in seen.items()}


@pytest.mark.parametrize("of", ["v", "q"])
@given(case=ended_cases, visit=st.sampled_from(["first", "every"]))
def test_monte_carlo_is_a_mean_of_returns(case, of, visit):
    def learned(case, policy=None, **settings):
        result = case.replay(
            MonteCarloPrediction(of=of, visit=visit, initial=5, **settings), policy=policy
        )
        return result.values if of == "v" else result.q

    plain = learned(case)
    ordinary = learned(case, case.pi, importance="ordinary")
    weighted = learned(case, case.pi)
    for key, (W, G) in weighted_returns(case, of, visit).items():
        close(plain[key], G.mean())
        close(ordinary[key], (W * G).mean())
        close(weighted[key], W @ G / W.sum())
    close(learned(case, case.b), plain)
    close(learned(case, case.b, importance="ordinary"), plain)


@given(ended_cases)
def test_one_episode_gives_its_own_return_to_the_weighted_estimate(case):
    episode = case.episodes[0]
    values = case._replace(episodes=[episode]).replay(MonteCarloPrediction(), policy=case.pi).values
    close(values[episode[0].s], returns(episode)[0])


@given(ended_cases)
def test_first_visits_are_all_visits_if_nothing_repeats(case):
    once = case._replace(episodes=case.episodes[:1])
    close(
        *(once.replay(MonteCarloPrediction(of="q", visit=visit)).q for visit in ("first", "every"))
    )


@given(ended_cases)
def test_ordinary_importance_sampling_is_unbiased_over_all_trajectories(case):
    def estimate(reward, actions):
        episode = [Move(s, a, reward[s, a], s + 1, s == 1) for s, a in enumerate(actions)]
        others = [[Move(s, a, 0.0, 0, True)] for s, a in [(0, 0), (0, 1), (1, 0), (1, 1)]]
        method = MonteCarloPrediction(importance="ordinary")
        return (
            3 * case._replace(episodes=[episode, *others]).replay(method, policy=case.pi).values[0]
        )

    def expectation(reward):
        paths = itertools.product(range(ACTIONS), repeat=2)
        return sum(
            case.b[0, first] * case.b[1, second] * estimate(reward, (first, second))
            for first, second in paths
        )

    close(expectation(np.array([[1, 1], [0, 0]])), 1)
    close(expectation(case.q), case.pi[0] @ case.q[0] + GAMMA * case.pi[1] @ case.q[1])


def test_weights_of_long_episodes_do_not_overflow():
    episode = [Move(0, 0, 1.0, 0, False)] * 999 + [Move(0, 0, 1.0, 0, True)]
    case = make_case(0)._replace(
        episodes=[episode, [Move(0, 1, 0.0, 0, True)]], b=np.array([[1 / 25, 24 / 25]])
    )
    close(case.replay(MonteCarloPrediction(), discount=1, policy={0: 0}).values[0], 1000)
    assert 999 < case.replay(tabrl.OffPolicyMonteCarlo(), discount=1).q[0, 0] <= 1000


@given(cases)
def test_off_policy_control_follows_its_steps(case):
    q, total = case.q.copy(), np.zeros_like(case.q)
    for episode in case.episodes:
        W = 1.0
        targets = returns(episode, tail=q[episode[-1].next].max())
        for (s, a, *_), G in zip(episode[::-1], targets[::-1]):
            total[s, a] += W
            q[s, a] += W / total[s, a] * (G - q[s, a])
            if q[s].argmax() != a:
                break
            W /= case.b[s, a]
    close(case.replay(tabrl.OffPolicyMonteCarlo(initial=case.q)).q, q)


@pytest.mark.parametrize(
    ("on_cut", "value"), [("bootstrap", 10), ("keep", (1 - 0.9**5) / 0.1), ("drop", 0)]
)
def test_the_three_readings_of_a_cut_episode(on_cut, value):
    loop = tabrl.MDP.from_arrays([[[1.0]]], [1.0], discount=0.9)
    method = MonteCarloPrediction(alpha=0.5, on_cut=on_cut)
    result = tabrl.learn(loop, method, episodes=500, max_episode_steps=5)
    assert result.values[0] == pytest.approx(value)
    assert result.cut_episodes == 500


@pytest.mark.parametrize("method", [MonteCarloPrediction(), LambdaReturn()])
def test_a_method_that_waits_for_an_ending_says_if_none_came(method):
    loop = tabrl.MDP.from_arrays([[[1.0]]], [1.0], discount=0.9)
    result = tabrl.learn(loop, method, steps=100)
    assert result.values[0] == 0
    assert any("only once an episode is over" in note for note in result.notes)


@given(long_cases, lambdas, st.sampled_from(["accumulating", "replacing"]))
def test_td_lambda_is_the_backward_view_over_every_state(case, lam, trace):
    v = case.v.copy()
    for episode in case.episodes:
        z = np.zeros(STATES)
        for s, _, r, following, ends in episode:
            z *= GAMMA * lam
            z[s] = z[s] * (trace == "accumulating") + 1
            v += 0.1 * (r + (not ends) * GAMMA * v[following] - v[s]) * z
    close(case.replay(TDLambda(lam=lam, trace=trace, alpha=0.1, initial=case.v)).values, v)


@given(seeds, lambdas, st.sampled_from(["accumulating", "replacing"]), st.booleans())
def test_control_with_traces_is_the_backward_view_over_every_pair(seed, lam, trace, watkins):
    case = make_case(seed, cuts=False, longest=120)
    q = case.q.copy()
    for episode in case.episodes:
        z = np.zeros_like(q)
        for (s, a, r, *_), after in zip(episode, [*episode[1:], None]):
            taken, best = (q[after.s, after.a], q[after.s].max()) if after else (0, 0)
            z[s, a] = z[s, a] * (trace == "accumulating") + 1
            q += 0.1 * (r + GAMMA * (best if watkins else taken) - q[s, a]) * z
            z *= 0 if watkins and taken < best else GAMMA * lam
    method = tabrl.QLambda if watkins else tabrl.SarsaLambda
    close(case.replay(method(lam=lam, trace=trace, alpha=0.1, initial=case.q)).q, q)


@pytest.mark.parametrize("trace", ["accumulating", "replacing", "true-online"])
@given(case=cases)
def test_traces_that_vanish_at_once_give_td(case, trace):
    settings = {"alpha": 0.3, "initial": case.v}
    close(
        case.replay(TDLambda(lam=0, trace=trace, **settings)).values,
        case.replay(tabrl.TD(**settings)).values,
    )


@given(cases)
def test_the_lambda_return_at_0_is_the_td_target(case):
    v = case.v.copy()
    for episode in case.episodes:
        targets = [move.r + (not move.ends) * GAMMA * v[move.next] for move in episode]
        for move, target in zip(episode, targets):
            v[move.s] += 0.3 * (target - v[move.s])
    close(case.replay(LambdaReturn(lam=0, alpha=0.3, initial=case.v)).values, v)


@given(ended_cases)
def test_the_lambda_return_at_1_is_the_return(case):
    settings = {"alpha": 0.3, "initial": case.v}
    monte_carlo = case.replay(MonteCarloPrediction(visit="every", **settings))
    close(case.replay(LambdaReturn(lam=1, **settings)).values, monte_carlo.values)


@given(ended_cases)
def test_the_monte_carlo_error_is_the_sum_of_td_errors(case):
    """Offline TD(1) adds up discounted TD errors under fixed values."""
    episode, v = case.episodes[0], case.v.copy()
    for move, G in zip(episode, returns(episode)):
        v[move.s] += G - case.v[move.s]
    method = TDLambda(lam=1, offline=True, alpha=1, initial=case.v)
    close(case._replace(episodes=[episode]).replay(method).values, v)


@given(long_cases, lambdas)
def test_the_forward_and_backward_views_agree_offline(case, lam):
    settings = {"lam": lam, "alpha": 0.02, "initial": case.v}
    forward, backward = LambdaReturn(summed=True, **settings), TDLambda(offline=True, **settings)
    close(case.replay(forward).values, case.replay(backward).values)


@given(ended_cases)
def test_offline_replacing_traces_are_first_visit_monte_carlo(case):
    settings = {"alpha": 0.3, "initial": case.v}
    backward = case.replay(TDLambda(lam=1, trace="replacing", offline=True, **settings), discount=1)
    close(backward.values, case.replay(MonteCarloPrediction(**settings), discount=1).values)


@given(cases, lambdas)
def test_true_online_td_is_the_online_lambda_return_after_every_step(case, lam):
    after_each_step, v = [], case.v
    for episode in case.episodes:
        start, bootstraps = v, []
        for h, last in enumerate(episode):
            bootstraps.append(0 if last.ends else v[last.next])
            G, targets = bootstraps[-1], []
            for move, bootstrap in zip(episode[h::-1], bootstraps[::-1]):
                G = move.r + GAMMA * ((1 - lam) * bootstrap + lam * G)
                targets.insert(0, G)
            v = start.copy()
            for move, target in zip(episode, targets):
                v[move.s] += 0.4 * (target - v[move.s])
            after_each_step.append(v)
    seen, method = [], TDLambda(lam=lam, trace="true-online", alpha=0.4, initial=case.v)
    case.replay(method, checkpoints=1000, watch=lambda _, now: seen.append(now.values[0]))
    close(seen, after_each_step)
