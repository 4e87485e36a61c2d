"""The further columns that a model may keep for each outcome: its ``extras``.

``count`` and ``duration`` are as given. Any other but ``step`` is a measure. With ``step``, a pair
has several versions, each a run of its outcomes, and its probabilities are those of their mean.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices, Integers
from tabrl.errors import InputError, listing
from tabrl.model.data import EVERY_OTHER, ModelArrays


class Versions(NamedTuple):
    """The versions of a model's pairs, in order. Each has probabilities that sum to 1."""

    pair: Integers  # (versions,)
    step: Integers  # (versions,)
    first_outcome: Indices  # (versions + 1,)
    probability: Floats  # (outcomes,)

    def holding(self, step: int) -> Flags:
        """Return (versions,) whether each is its pair's at a step."""
        is_own = self.step == step
        has_own = np.isin(self.pair, self.pair[is_own])
        return is_own | ((self.step == EVERY_OTHER) & ~has_own)


def versions_of(model: ModelArrays) -> Versions:
    """Return the versions of a model that has steps."""
    step = model.extras["step"].astype(np.int64)
    pair = np.repeat(np.arange(len(model.pairs)), np.diff(model.first_outcome))
    heads = np.flatnonzero(np.append(True, (np.diff(step) != 0) | (np.diff(pair) != 0)))
    first_outcome = np.append(heads, len(step)).astype(np.uint32)
    totals = np.add.reduceat(model.probability, heads)
    probability = model.probability / np.repeat(totals, np.diff(first_outcome))
    return Versions(pair[heads], step[heads], first_outcome, probability)


def means_of(first_outcome: Indices, probability: Floats, by_outcome: Floats) -> Floats:
    """Return the mean over each row of outcomes, which is exact where they agree."""
    heads = first_outcome[:-1].astype(np.int64)
    lowest = np.minimum.reduceat(by_outcome, heads)
    highest = np.maximum.reduceat(by_outcome, heads)
    return np.clip(np.add.reduceat(probability * by_outcome, heads), lowest, highest)


def with_objective[Model: ModelArrays](model: Model, name: str, maximize: bool | None) -> Model:
    """Return a model that optimises one of its measures, and keeps its own unit as another.

    By default a "cost" is minimised, a "reward" maximised, and any other goes the model's way.
    """
    in_costs = {"cost": True, "reward": False}.get(name, model.in_costs)
    if maximize is not None:
        in_costs = not maximize
    if name == model.unit and in_costs == model.in_costs:
        return model
    if model.is_compact:
        raise InputError("A model with after= or store=False cannot change its direction.")
    former = model.outcome_reward
    if former is None:
        former = np.repeat(model.reward, np.diff(model.first_outcome))
    extras = model.extras | {model.unit: model.sign * former + 0.0}
    amounts = extras.pop(name)
    outcome_reward = 0.0 - amounts if in_costs else amounts
    return replace(
        model,
        reward=means_of(model.first_outcome, model.probability, outcome_reward),
        outcome_reward=outcome_reward,
        reward_std=None,
        extras=extras,
        in_costs=in_costs,
        objective=name,
    )


def require_plain(model: ModelArrays, who: str) -> None:
    """Refuse a model with features that some verb, named by ``who``, would otherwise ignore."""
    reasons = {
        "step": "rows that hold at one step only (its column 'step')",
        "duration": "steps of different durations (its column 'duration')",
    }
    for name, reason in reasons.items():
        if name in model.extras:
            raise InputError(
                f"{who} cannot use a model with {reason}. Use solve and evaluate, which can."
            )
    if model.measures:
        raise InputError(
            f"{who} cannot total the measures {listing(model.measures)}. Read the model without "
            "measures=, or pick one number to count with mdp.only(name). evaluate then gives every "
            "measure of any policy."
        )
