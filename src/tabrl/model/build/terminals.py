"""What becomes of the rewards on the rows of the states that are named as terminal."""

import numpy as np

from tabrl._core.arrays import Flags, Floats, Integers, ranges_of
from tabrl.errors import InputError, listing
from tabrl.model.build.draft import Draft

READINGS = ("paid", "ignored")
ROUNDING = 1e-9  # by which two means of the same reward may differ, relative to it


def terminal_rewards(
    draft: Draft,
    named: Flags,
    reading: str | None,
    in_costs: bool,
) -> dict[int, float]:
    """Return, for each named state that is to pay on its way out, one of its pairs and the amount.

    Without a ``reading``, rewards that are 0 or the same as everywhere else are ignored, and any
    others are a question.
    """
    is_named = named.take(draft.state, mode="clip")
    if reading == "ignored" or not is_named.any():
        return {}
    draft.check_ranges()
    pairs = np.flatnonzero(is_named)
    rewards = _mean_rewards(draft, pairs)
    given = ~np.isnan(rewards)
    pairs, rewards = pairs[given], rewards[given]
    if not rewards.any():
        return {}
    unit = "cost" if in_costs else "reward"
    if reading is None:
        others = _mean_rewards(draft, np.flatnonzero(~is_named))
        others = others[np.isfinite(others)]
        unusual = rewards != 0
        if len(others) and _alike(others, others[0]).all():
            unusual &= ~_alike(rewards, others[0])
        if unusual.any():
            first = int(unusual.argmax())
            raise InputError(
                f"{draft.name(int(pairs[first]))}: the state is named as terminal, yet has the "
                f"{unit} {rewards[first]:.9g}. Pass terminal_reward='paid' if a terminal state's "
                f"{unit} counts once, in a last step after it is entered, or "
                "terminal_reward='ignored' if the episode is over on entering it.",
            )
        return {}
    _, heads, own = np.unique(draft.state[pairs], return_index=True, return_inverse=True)
    differing = ~_alike(rewards, rewards[heads][own])
    if differing.any():
        same_state = own == own[differing.argmax()]
        raise InputError(
            f"{draft.name(int(pairs[differing.argmax()]))}: a terminal state pays one {unit}, but "
            f"its actions have {listing(np.unique(rewards[same_state]).tolist())}. Give them the "
            "same one. If there is a last choice to make, mark its outcomes as terminated, and "
            "do not name the state as terminal.",
        )
    return {int(pairs[head]): float(rewards[head]) for head in heads if rewards[head]}


def with_last_steps(draft: Draft, payments: dict[int, float], worst: float) -> tuple[Draft, Flags]:
    """Return a draft in which each paying pair ends the episode, and is its state's only one.

    The second result marks those states.
    """
    pairs = np.array(list(payments))
    amounts = np.array(list(payments.values()))
    pays = np.zeros(len(draft.states), np.bool_)
    pays[draft.state[pairs]] = True
    rows = len(draft.probability)
    begin, end = draft.begin.astype(np.int64), draft.end.astype(np.int64)
    begin[pairs] = rows + np.arange(len(pairs))
    end[pairs] = begin[pairs] + 1
    reward = np.where(pays[draft.state], worst, 0.0 if draft.reward is None else draft.reward)
    reward[pairs] = amounts if draft.outcome_reward is None else 0
    ends = np.zeros(rows, np.bool_)
    if draft.ends is not None:  # an outcome that enters such a state must go on to be paid
        ends = draft.ends & ~pays.take(draft.next_state, mode="clip")
    outcome_reward, reward_std = draft.outcome_reward, draft.reward_std
    if outcome_reward is not None:
        outcome_reward = np.append(outcome_reward, amounts)
    if reward_std is not None:
        reward_std = np.append(reward_std, reward_std[draft.begin[pairs]])
    changed = draft._replace(
        begin=begin,
        end=end,
        next_state=np.append(draft.next_state, draft.state[pairs]),
        probability=np.append(draft.probability, np.ones(len(pairs))),
        reward=reward,
        outcome_reward=outcome_reward,
        reward_std=reward_std,
        ends=np.append(ends, np.ones(len(pairs), np.bool_)),
    )
    return changed, pays


def _mean_rewards(draft: Draft, pairs: Integers) -> Floats:
    """Return some pairs' expected rewards, with NaN for one that is illegal or has no outcome."""
    own = np.zeros(len(pairs)) if draft.reward is None else draft.reward[pairs]
    if draft.outcome_reward is None:
        return np.where(np.isfinite(own), own, np.nan)
    counts = (draft.end[pairs] - draft.begin[pairs]).astype(np.int64)
    rows = ranges_of(counts, draft.begin[pairs].astype(np.int64))
    owner = np.repeat(np.arange(len(pairs)), counts)
    weight = draft.probability[rows].astype(np.float64)
    with np.errstate(all="ignore"):
        weight /= np.bincount(owner, weight, len(pairs))[owner]
        mean = np.bincount(
            owner,
            np.where(weight == 0, 0, weight * draft.outcome_reward[rows]),
            len(pairs),
        )
    return np.where(np.isfinite(own) & (counts > 0), mean, np.nan)


def _alike(rewards: Floats, other: Floats | float) -> Flags:
    return np.isclose(rewards, other, rtol=ROUNDING, atol=0)
