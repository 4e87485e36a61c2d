"""UCB action selection."""

import math

import numpy as np
import pytest

import tabrl
from tabrl import MDP, InputError, PerVisit, QLearning, learn

MEANS = np.array([0.1, 0.9, 0.53, -0.37])
BANDIT = MDP.from_arrays(np.ones((4, 1, 1)), MEANS[None], discount=0)


def test_it_pulls_the_arms_that_the_formula_names():
    steps, c = 300, 2
    tries = np.ones(4)
    for t in range(5, steps + 1):
        tries[np.argmax(MEANS + c * np.sqrt(math.log(t) / tries))] += 1
    method = QLearning(ucb=c, alpha=PerVisit())
    result = learn(BANDIT, method, episodes=steps, max_episode_steps=1, seed=0)
    assert [np.isclose(result.returns, mean).sum() for mean in MEANS] == tries.tolist()


def test_untried_arms_come_first_in_a_random_order():
    method = QLearning(ucb=2, alpha=PerVisit())
    returns = learn(BANDIT, method, episodes=4, max_episode_steps=1, runs=2000, seed=0).returns
    assert np.allclose(np.sort(returns), np.sort(MEANS))
    assert np.isclose(returns[:, :, None], MEANS).mean(axis=0) == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("other", [{"epsilon": 0.1}, {"temperature": 1}, {"features": np.eye(2)}])
def test_it_goes_with_no_other_exploration_and_no_features(other):
    with pytest.raises(InputError, match=r"^ucb"):
        QLearning(ucb=2, **other)


def test_it_cannot_be_learned_about_while_another_policy_acts():
    with pytest.raises(InputError, match="another policy acts"):
        learn(BANDIT, tabrl.ExpectedSarsa(ucb=2), behavior="uniform", steps=10)
