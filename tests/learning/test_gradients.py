"""The exact policy gradient, and the learners that estimate it."""

import numpy as np
import pytest
from hypothesis import given
from recorded import close, seeds

import tabrl
from tabrl import MDP

GAMMA = 0.8


def softmax(theta):
    return np.exp(theta) / np.exp(theta).sum(axis=-1, keepdims=True)


@given(seeds)
def test_the_gradient_matches_central_differences(seed):
    rng = np.random.default_rng(seed)
    mdp = MDP.from_arrays(
        rng.dirichlet(np.ones(3), (3, 2)), rng.normal(size=(3, 2)), discount=GAMMA
    )
    features, theta = rng.normal(size=(3, 2, 4)), rng.normal(size=4)

    def J(theta):
        return tabrl.evaluate(
            mdp, softmax(features @ theta), tabrl.PolicyIteration(), tol=1e-12
        ).start_value

    differences = [(J(theta + 1e-5 * unit) - J(theta - 1e-5 * unit)) / 2e-5 for unit in np.eye(4)]
    close(tabrl.policy_gradient(mdp, theta, features), differences, 1e-8)
    close(
        np.einsum("sa,sad->d", tabrl.policy_gradient(mdp, features @ theta), features),
        differences,
        1e-8,
    )


@pytest.mark.parametrize(("theta", "fault"), [(np.nan, "NaN or infinity"), ([1, 2], r"shape \(2,")])
def test_bad_weights_are_told_what_is_wrong(theta, fault):
    with pytest.raises(tabrl.InputError, match=f"not {fault}"):
        tabrl.policy_gradient(tabrl.problems.short_corridor(), theta)


def test_the_short_corridor_has_the_books_gradient():
    gradient = tabrl.policy_gradient(
        tabrl.problems.short_corridor(), 0, lambda _, a: [a == "right", a == "left"]
    )
    close(gradient, [2, -2], 1e-8)


@pytest.fixture(scope="module")
def two_choices():
    """Two choices in a row, whose four paths have returns that tell them apart."""
    P = np.zeros((4, 2, 4))
    P[0, 0, 1] = P[0, 1, 2] = P[1:, :, 3] = 1
    mdp = MDP.from_arrays(
        P, [[1, 2], [4, -3], [0, 7], [0, 0]], discount=GAMMA, layout="state-first", start=0
    )
    theta = np.random.default_rng(0).normal(size=(4, 2)) / 2
    pi = softmax(theta)
    chances = {
        5: pi[0, 0] * pi[1, 0],
        -2: pi[0, 0] * pi[1, 1],
        2: pi[0, 1] * pi[2, 0],
        9: pi[0, 1] * pi[2, 1],
    }
    return mdp, theta, chances


def mean_step(mdp, theta, chances, method, **settings):
    """Return the change that one episode makes to θ, averaged exactly over the four paths."""
    one_hot = np.eye(8).reshape(4, 2, 8)
    method = method(alpha=1.0, features=one_hot, theta=theta.ravel(), **settings)
    result = tabrl.learn(mdp, method, episodes=1, runs=200, seed=0)
    paths = result.returns[:, 0].tolist()
    mean = sum(chance * result.theta[paths.index(total)] for total, chance in chances.items())
    return mean.reshape(4, 2) - theta


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("baseline", [False, True])
def test_the_mean_reinforce_step_is_the_gradient(two_choices, baseline, summed):
    step = mean_step(
        *two_choices, tabrl.Reinforce, baseline=baseline, summed=summed, initial=[3, -1, 2, 0]
    )
    close(step, tabrl.policy_gradient(*two_choices[:2]), 1e-9)


def test_the_trajectory_form_is_the_gradient_too(two_choices):
    mdp, theta, chances = two_choices
    paths = {5: (0, 0, 4.2), -2: (0, 1, -1.4), 2: (1, 0, 2), 9: (1, 1, 7.6)}
    total = np.zeros((4, 2))
    for key, (first, second, G) in paths.items():
        for s, a in [(0, first), (1 + first, second)]:
            total[s] += chances[key] * G * (np.eye(2)[a] - softmax(theta[s]))
    close(total, tabrl.policy_gradient(mdp, theta), 1e-9)


@pytest.mark.parametrize("lam", [0, 0.7])
def test_the_mean_actor_critic_step_is_the_gradient_under_a_true_critic(two_choices, lam):
    mdp, theta, _ = two_choices
    true = tabrl.evaluate(mdp, softmax(theta), tol=1e-12).values
    close(
        mean_step(*two_choices, tabrl.ActorCritic, initial=true, lam=lam),
        tabrl.policy_gradient(mdp, theta),
        1e-9,
    )


def test_one_hot_features_are_the_tabular_case(two_choices):
    mdp, theta, _ = two_choices
    settings = {"alpha": 0.01, "critic_alpha": 0.1, "lam": 0.7}
    budget = {"episodes": 200, "seed": 0}
    tabular = tabrl.learn(mdp, tabrl.ActorCritic(theta=theta, **settings), **budget)
    features = {
        "features": np.eye(8).reshape(4, 2, 8),
        "critic_features": np.eye(4),
        "theta": theta.ravel(),
    }
    linear = tabrl.learn(mdp, tabrl.ActorCritic(**features, **settings), **budget)
    close(tabular.policy.probabilities, linear.policy.probabilities)
    close(tabular.values, linear.values)
