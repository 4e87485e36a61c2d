"""What a policy does in one state, where the states are not listed beforehand."""

from collections.abc import Mapping

import numpy as np

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import Floats
from tabrl._core.labels import Labels
from tabrl.errors import InputError, listing
from tabrl.model.policy import Policy

SUM_TOLERANCE = 1e-5  # of a policy's probabilities, which may be rounded or in single precision


def probabilities_in(policy: UserInput, state: UserLabel, legal: list[UserLabel]) -> Floats:
    """Return the probability of each legal action, under "uniform", a function or a table."""
    if isinstance(policy, str) or len(legal) == 1:
        return np.full(len(legal), 1 / len(legal))
    chosen = policy.get(state) if isinstance(policy, Policy) else policy(state)
    if chosen is None:
        if isinstance(policy, Policy) and policy.partial:
            return probabilities_in("uniform", state, legal)
        raise InputError(
            f"The policy gives no action for state {state!r}, which was reached. Add it."
        )

    mix = chosen.items() if isinstance(chosen, Mapping) else [(chosen, 1.0)]
    actions = Labels(legal)
    probabilities = np.zeros(len(legal))
    for action, probability in mix:
        if probability and action not in actions:
            raise InputError(
                f"The policy takes {action!r} in state {state!r}, where the legal actions are "
                f"{listing(legal)}."
            )
        probabilities[actions.find(action)] += probability
    total = probabilities.sum()
    if not (probabilities.min() >= 0 and abs(total - 1) < SUM_TOLERANCE):
        raise InputError(
            f"The policy gives state {state!r} the probabilities {chosen!r}, which must sum to 1."
        )
    return probabilities / total
