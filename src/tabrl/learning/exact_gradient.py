"""The exact policy gradient of a model."""

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.learning.components.features import (
    Features,
    Numbers,
    as_weights,
    pair_features,
    pair_weights,
    softmax,
)
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy
from tabrl.planning.evaluate import evaluate


def policy_gradient(mdp: MDP, theta: Numbers = 0.0, features: Features | None = None) -> Floats:
    """Return the gradient of a softmax policy's value from the start.

    It is ``∇J = Σ_s η(s) Σ_a q_π(s,a) ∇π(a|s)``, where ``η`` counts discounted visits (Sutton and
    Barto, section 13.2).

    Args:
        mdp: The model. ``J`` is in its units, so for costs a better policy lies against the
            gradient.
        theta: The preferences, of shape (states, actions), or with ``features`` the weights, of
            shape (d,). One number stands for them all.
        features: An array (states, actions, d), or a function of a state and an action that gives
            ``d`` numbers.

    Returns:
        An array of shape (states, actions), or with ``features`` of shape (d,).

    Raises:
        InputError: ``theta`` or ``features`` has the wrong shape, or is not finite.
    """
    pairs = mdp.pairs
    if features is None:
        gradient = _by_preference(mdp, pair_weights(theta, pairs))
        return pairs.spread(gradient, 0.0)
    x = pair_features(features, pairs)
    preferences = (x * as_weights(theta, x.shape[1])).sum(axis=1)
    return np.asarray(_by_preference(mdp, preferences) @ x)


def _by_preference(mdp: MDP, preferences: Floats) -> Floats:
    """Return (pairs,) ``∂J / ∂h(s,a) = η(s) π(a|s) (q_π(s,a) − v_π(s))``."""
    pairs = mdp.pairs
    pi = softmax(preferences, pairs)
    exact = evaluate(mdp, Policy(pairs, mix=pi), tol=1e-9)
    advantage = exact.pair_values - exact.values[pairs.state]
    return exact.visits[pairs.state] * pi * advantage
