"""What becomes of the rewards on the rows of the states that are named as terminal."""

import numpy as np

from tabrl._core.arrays import Flags, Floats, Integers
from tabrl._core.validation import check_choice
from tabrl.errors import InputError, listing
from tabrl.model.build.draft import Draft
from tabrl.model.build.options import ModelOptions
from tabrl.model.data import NOT_MEASURES, unit_of

READINGS = ("paid", "ignored")
SAME_REWARD = 1e-9  # the relative difference that rounding may put between two means of one reward

# For each terminal state that pays on its way out: one of its pairs in the draft, and the amount.
type Payments = dict[int, float]


def terminal_payments(draft: Draft, named: Flags, options: ModelOptions) -> Payments:
    """Return what the states that are ``named`` as terminal pay, by ``terminal_reward=``."""
    reading = options.terminal_reward
    if reading is not None:
        check_choice("terminal_reward", reading, READINGS)
    if not np.count_nonzero(named):
        if reading == "paid":
            raise InputError(
                "terminal_reward='paid' needs the terminal states. Name them with terminal=."
            )
        return {}
    is_named = named.take(draft.state, mode="clip")  # (pairs,), whose states are not yet checked
    if reading == "ignored" or not is_named.any():
        return {}
    draft.check_ranges()
    pairs = np.flatnonzero(is_named)
    _refuse_measures(draft, pairs)
    rewards = _mean_rewards(draft, pairs)
    has_reward = ~np.isnan(rewards)
    pairs = pairs[has_reward]
    rewards = rewards[has_reward]
    if not rewards.any():
        return {}
    unit = unit_of(options.in_costs)
    if reading == "paid":
        return _one_for_each_state(draft, pairs, rewards, unit)

    is_prize = _stand_out(rewards, others=_mean_rewards(draft, np.flatnonzero(~is_named)))
    if is_prize.any():
        i = int(is_prize.argmax())
        raise InputError(
            f"{draft.name(int(pairs[i]))}: the state is named as terminal, yet has the "
            f"{unit} {rewards[i]:.9g}. Pass terminal_reward='paid' if a terminal state's "
            f"{unit} counts once, in a last step after it is entered, or "
            "terminal_reward='ignored' if the episode is over on entering it.",
        )
    return {}


def with_last_steps(draft: Draft, payments: Payments, worst: float) -> tuple[Draft, Flags]:
    """Return a draft in which each paying pair ends the episode, and is its state's only one.

    The second result marks those states.
    """
    pairs = np.array(list(payments))
    amounts = np.array(list(payments.values()))
    last_step = np.zeros(len(draft.states), np.bool_)
    last_step[draft.state[pairs]] = True

    # Each paying pair gets one new row, after all the others.
    rows = len(draft.probability)
    begin = draft.begin.astype(np.int64)
    end = draft.end.astype(np.int64)
    begin[pairs] = rows + np.arange(len(pairs))
    end[pairs] = begin[pairs] + 1

    reward = 0.0 if draft.reward is None else draft.reward
    reward = np.where(last_step[draft.state], worst, reward)
    outcome_reward = draft.outcome_reward
    if outcome_reward is None:
        reward[pairs] = amounts
    else:
        reward[pairs] = 0
        outcome_reward = np.append(outcome_reward, amounts)
    reward_std = draft.reward_std
    if reward_std is not None:
        reward_std = np.append(reward_std, reward_std[draft.begin[pairs]])

    ends = np.zeros(rows, np.bool_)
    if draft.ends is not None:  # an outcome that enters such a state must go on to be paid
        ends = draft.ends & ~last_step.take(draft.next_state, mode="clip")
    changed = draft._replace(
        begin=begin,
        end=end,
        next_state=np.append(draft.next_state, draft.state[pairs]),
        probability=np.append(draft.probability, np.ones(len(pairs))),
        reward=reward,
        outcome_reward=outcome_reward,
        reward_std=reward_std,
        ends=np.append(ends, np.ones(len(pairs), np.bool_)),
        extras={
            name: np.append(column, np.full(len(pairs), NOT_MEASURES.get(name, 0.0)))
            for name, column in draft.extras.items()
        },
    )
    return changed, last_step


def _refuse_measures(draft: Draft, pairs: Integers) -> None:
    """Refuse a measure on the pairs of terminal states, where it would not be counted."""
    for name, measure in draft.measures.items():
        rows, owner = draft.rows_of(pairs)
        counts = measure[rows] != 0
        if counts.any():
            raise InputError(
                f"{draft.name(int(pairs[owner[counts.argmax()]]))}: the state is named as "
                f"terminal, yet has some {name}. Put that on the rows that enter the state, or "
                "pass terminal_reward='ignored'."
            )


def _stand_out(rewards: Floats, others: Floats) -> Flags:
    """Return which rewards are neither 0 nor one that all the other pairs share."""
    others = others[np.isfinite(others)]
    stands_out: Flags = rewards != 0
    if len(others) and _alike(others, others[0]).all():
        stands_out &= ~_alike(rewards, others[0])
    return stands_out


def _one_for_each_state(draft: Draft, pairs: Integers, rewards: Floats, unit: str) -> Payments:
    """Return the reward on which the pairs of each state agree, where it is not 0."""
    _, heads, state = np.unique(draft.state[pairs], return_index=True, return_inverse=True)
    differs = ~_alike(rewards, rewards[heads][state])
    if differs.any():
        i = differs.argmax()
        amounts = listing(np.unique(rewards[state == state[i]]).tolist())
        raise InputError(
            f"{draft.name(int(pairs[i]))}: a terminal state pays one {unit}, but its actions have "
            f"{amounts}. Give them the same one. If there is a last choice to make, mark its "
            "outcomes as terminated, and do not name the state as terminal.",
        )
    return {int(pairs[head]): float(rewards[head]) for head in heads if rewards[head]}


def _mean_rewards(draft: Draft, pairs: Integers) -> Floats:
    """Return some pairs' expected rewards, with NaN for one that is illegal or has no outcome."""
    own = np.zeros(len(pairs)) if draft.reward is None else draft.reward[pairs]
    is_legal = np.isfinite(own)
    if draft.outcome_reward is None:
        return np.where(is_legal, own, np.nan)
    rows, owner = draft.rows_of(pairs)
    weight = draft.probability[rows].astype(np.float64)
    with np.errstate(all="ignore"):
        weight /= np.bincount(owner, weight, len(pairs))[owner]
        terms = np.where(weight == 0, 0, weight * draft.outcome_reward[rows])
        mean = np.bincount(owner, terms, len(pairs))
    has_outcomes = draft.end[pairs] > draft.begin[pairs]
    return np.where(is_legal & has_outcomes, mean, np.nan)


def _alike(rewards: Floats, other: Floats | float) -> Flags:
    return np.isclose(rewards, other, rtol=SAME_REWARD, atol=0)
