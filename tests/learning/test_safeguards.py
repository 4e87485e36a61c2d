"""What the on-policy methods do when they are given no step size, and that one turns it off."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from recorded import GAMMA, cases, close

import tabrl
from tabrl import MDP, learn, problems

SARSAS = [tabrl.Sarsa, tabrl.ExpectedSarsa, tabrl.NStepSarsa, tabrl.SarsaLambda]
METHODS = [*SARSAS, tabrl.MonteCarloControl, tabrl.Reinforce, tabrl.ActorCritic]
LAKE = MDP.from_gymnasium("FrozenLake-v1", discount=0.99)


def bandit(*rewards):
    P = np.zeros((2, len(rewards), 2))
    P[:, :, 1] = 1
    R = [rewards, [0] * len(rewards)]
    return MDP.from_arrays(P, R, discount=0.9, layout="state-first", start=0)


def two_loops(scale=1.0, shift=0.0):
    """Staying at home pays 1 a step. Three steps away, staying pays 2."""

    def outcomes(place, action):
        if action == "home":
            yield 1, 0, shift + scale * (place == 0)
        else:
            yield 0.9, min(place + 1, 3), shift + scale * 2 * (place == 3)
            yield 0.1, place, shift

    return MDP.from_function(0, lambda _: ["home", "away"], outcomes, discount=0.95)


@given(cases)
def test_a_recent_mean_follows_its_equation(case):
    moves = [move for episode in case.episodes for move in episode]
    q, count, last = case.q.copy(), np.zeros_like(case.q), np.zeros_like(case.q)
    ended = 0
    for t, (s, a, r, following, ends) in enumerate(moves, 1):
        k = (1 - (t - 1) / (len(moves) - 1)) * min(1, t / (ended + 1) / (30 / 3))
        count[s, a] = 1 + count[s, a] / (1 + k * (30 * (t - last[s, a]) / t + 0.1))
        last[s, a] = t
        q[s, a] += (r + GAMMA * (not ends) * q[following].max() - q[s, a]) / count[s, a]
        ended += ends
    close(case.replay(tabrl.QLearning(alpha=tabrl.Recent(30, 0.1), initial=case.q)).q, q)


@pytest.mark.parametrize("kind", METHODS)
def test_the_defaults_learn_the_lake_and_say_how(kind):
    result = learn(LAKE, kind(), runs=5, seed=0)
    assert np.median(result.loss) < 0.05 * result.optimum
    assert "Given no alpha" in str(result)


@pytest.mark.parametrize("kind", METHODS)
def test_the_unit_of_reward_changes_no_choice(kind):
    policies = [
        learn(two_loops(scale), kind(), steps=20_000, max_episode_steps=100, seed=0).policy_weights
        for scale in (2.0**-30, 2.0**30)
    ]
    close(*policies, 1e-9)


@pytest.mark.parametrize("kind", METHODS)
@pytest.mark.parametrize("shift", [-50, 50])
def test_the_sign_of_reward_hides_no_prize(kind, shift):
    result = learn(two_loops(shift=shift), kind(), max_episode_steps=500, runs=5, seed=0)
    assert np.median(result.loss) < 1  # staying at home loses 10


@pytest.mark.parametrize("kind", [tabrl.Reinforce, tabrl.ActorCritic])
def test_a_rare_prize_is_worth_its_mean(kind):
    def outcomes(state, action):
        if action == "sure":
            yield 1, "end", 1
        else:
            yield 0.02, "end", 100
            yield 0.98, "end", 0

    actions = {"start": ["sure", "ticket"], "end": []}
    lottery = MDP.from_function("start", actions.get, outcomes, discount=1)
    assert np.median(learn(lottery, kind(), runs=5, seed=0).start_value) > 1.9


@pytest.mark.parametrize("kind", [tabrl.Reinforce, tabrl.ActorCritic])
def test_a_natural_actor_starts_at_theta_and_moves_only_the_action_taken(kind):
    theta = np.array([[1001.0, 1000, 999], [0, 0, 0]])
    result = learn(bandit(1, 2, 3), kind(theta=theta), episodes=1, runs=50, seed=0)
    for weights, reward in zip(result.policy_weights, result.returns[:, 0]):
        taken = int(reward) - 1
        change = np.log(weights[:3]) - theta[0]
        close(*np.delete(change, taken), 1e-9)
        assert change[taken] > np.delete(change, taken)[0]
        close(weights[:3].sum(), 1)


def test_default_monte_carlo_does_not_bootstrap():
    """A first return replaces the starting value, so no trace of that is left."""
    start = problems.blackjack()
    low, high = (
        learn(start, tabrl.MonteCarloControl(epsilon=1, initial=initial), steps=100_000, seed=0).q
        for initial in (-5, 5)
    )
    close(low, high)


def test_given_alpha_monte_carlo_counts_first_visits_and_keeps_exploring():
    given_alpha = tabrl.MonteCarloControl(alpha=tabrl.PerVisit())
    spelled_out = replace(given_alpha, visit="first", epsilon=tabrl.Exponential(1, 0.1))
    one, other = (learn(LAKE, method, steps=5000, seed=0) for method in (given_alpha, spelled_out))
    np.testing.assert_array_equal(one.q, other.q)
    assert not one.notes


@pytest.mark.parametrize("kind", METHODS)
def test_only_a_run_under_the_old_default_step_refuses_to_go_on(kind):
    part = learn(LAKE, kind(), steps=200, stop_after=100, seed=0)
    released = replace(part, bookmark=replace(part.bookmark, revision=1))
    with pytest.raises(tabrl.InputError, match="learned in another way"):
        learn(LAKE, kind(), steps=200, resume=released)
    assert kind(alpha=0.1).revision == 1
    whole = learn(LAKE, kind(), steps=200, seed=0)
    np.testing.assert_array_equal(learn(LAKE, kind(), steps=200, resume=part).values, whole.values)
