"""Comparing a few pairs of a compiled model with what plain Python gives.

Compiled integers wrap round at 64 bits, and a negative power of one is 0. Either would otherwise
give another model without a word.
"""

import math
from collections import Counter

import numpy as np

from tabrl._core.labels import plain
from tabrl.errors import InputError
from tabrl.model.build.rules import Rules
from tabrl.model.data import ModelArrays

SAMPLED_PAIRS = 32  # a millisecond's work for most rules
AGREEMENT = 1e-9  # relative; compiled functions such as exp may round unlike Python's


def check_agreement(model: ModelArrays, rules: Rules) -> None:
    """Raise unless some evenly spread pairs have the outcomes that plain rules give them."""
    count = min(SAMPLED_PAIRS, len(model.pairs))
    for pair in np.linspace(0, len(model.pairs) - 1, count).astype(int).tolist():
        state, action = model.pairs.label(pair)
        if not _agrees(model, pair, rules):
            raise differs(f"give other outcomes for action {action!r} in state {state!r}")


def _agrees(model: ModelArrays, pair: int, rules: Rules) -> bool:
    arguments = model.pairs.label(pair)
    own_reward = 0.0
    if rules.after is not None:
        post, own_reward = rules.after(*arguments)
        arguments = (post,)  # type: ignore[assignment]
    outcomes = [outcome for outcome in rules.outcomes(*arguments) if outcome[0] != 0]
    rows = model.outcomes_of(np.array([pair]))
    if len(outcomes) != len(rows.probability):
        return False

    p = np.array([outcome[0] for outcome in outcomes], np.float64)
    p /= p.sum()
    reward = own_reward + np.array([outcome[2] for outcome in outcomes], np.float64)
    size = abs(own_reward) + p @ np.abs(reward)
    if not math.isclose(p @ reward, model.sign * model.reward[pair], abs_tol=AGREEMENT * size):
        return False
    # An ending may have been moved from a state that no policy can bear.
    going_on = Counter(plain(outcome[1]) for outcome in outcomes if not any(outcome[3:4]))
    found = Counter(model.states[s] for s in rows.next_state.tolist())
    return going_on <= found and np.allclose(p, rows.probability, AGREEMENT, AGREEMENT)


def differs(how: str) -> InputError:
    return InputError(
        f"When compiled, the rules {how}, unlike in plain Python. Compiled integers have 64 bits, "
        "and a negative power of one is 0. Use floats there, or leave out compiled=True."
    )
