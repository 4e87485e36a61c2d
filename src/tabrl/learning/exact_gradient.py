"""The exact policy gradient of a model."""

from typing import Any

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.learning.components.features import as_weights, pair_features, softmax
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy
from tabrl.planning.evaluate import evaluate


def policy_gradient(mdp: MDP, theta: Any = 0.0, features: Any = None) -> Floats:
    """Return ``∇J = Σ_s η(s) Σ_a q_π(s,a) ∇π(a|s)``, the gradient of a softmax policy's value from the start.

    Args:
        mdp: The model. ``J`` is in its units, so for costs a better policy lies against the gradient.
        theta: The preferences, of shape (states, actions), or with ``features`` the weights, of shape (d,).
        features: An array (states, actions, d), or a function of a state and an action that gives ``d`` numbers.

    Returns:
        An array of the shape of ``theta``.
    """
    pairs = mdp.pairs
    x = None if features is None else pair_features(features, pairs)
    preferences = (
        as_weights(theta, pairs, None)
        if x is None
        else (x * as_weights(theta, None, x.shape[1])).sum(axis=1)
    )
    pi = softmax(preferences, pairs)
    exact = evaluate(mdp, Policy(pairs, mix=pi), tol=1e-9)
    by_preference = exact.visits[pairs.state] * pi * (exact.pair_values - exact.values[pairs.state])
    return pairs.spread(by_preference, 0.0) if x is None else np.asarray(by_preference @ x)
