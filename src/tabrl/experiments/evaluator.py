"""Measuring runs as they learn. A run's numbers never depend on the runs measured beside it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Integers
from tabrl.errors import InputError
from tabrl.experiments.measures import OF_POLICY, OF_VALUES
from tabrl.learning.results import Learned
from tabrl.model.mdp import MDP
from tabrl.model.pairs import Pairs
from tabrl.model.policies.align import places_in
from tabrl.model.policy import Policy
from tabrl.planning.analysis.batch_evaluation import score_policies

type Measured = dict[str, Floats]  # by the name of the measure


class Alignment(NamedTuple):
    """Where a source's states and pairs lie in a model, matched by label; −1 where they do not."""

    source: Pairs
    states: Integers
    pairs: Integers


@dataclass
class BatchCache:
    """What was worked out for one batch of runs at the previous checkpoint."""

    alignment: Alignment | None = None
    weights: Floats | None = None  # (runs, pairs) the policies
    scores: Floats | None = None  # (2, runs) their values, and whether they may never end


@dataclass(frozen=True, eq=False)
class Evaluator:
    """The measures to take, and the truth to take them against."""

    measures: tuple[str, ...]
    model: MDP | None
    average: bool  # whether policies are scored by their reward per step
    start: Floats | None  # (states,) probabilities: the model's, or those of a log's first states
    true_values: Floats | None = None  # (states,) optimal, or those of the policy being evaluated
    true_start_value: float | None = None

    @property
    def needs_tables(self) -> bool:
        """Whether a measure looks at what was learned, and not only at what was earned."""
        return not (OF_POLICY | OF_VALUES).isdisjoint(self.measures)

    def measure_tables(self, batch: Learned, cache: BatchCache) -> Measured:
        """Return (runs,) the measures of a batch's current policies and values."""
        # A source that is not itself the model numbers its own pairs, and may find more of them.
        is_aligned = cache.alignment is not None and cache.alignment.source is batch.pairs
        if self.model is not None and batch.model is None and not is_aligned:
            cache.alignment = _align(batch.pairs, self.model.pairs)

        measured: Measured = {}
        if self.model is not None and OF_POLICY.intersection(self.measures):
            measured |= self._measure_policies(batch, self.model, cache)
        has_values = batch.estimates.q is not None or batch.estimates.v is not None
        if has_values and OF_VALUES.intersection(self.measures):
            measured |= self._measure_values(batch, cache.alignment)
        return measured

    def measure_online(self, result: Learned) -> Measured:
        """Return (checkpoints, runs) the measures of what was earned between checkpoints."""
        totals = result.course.totals.T
        steps, episodes, reward = np.diff(totals, axis=1, prepend=0)
        episodes[episodes == 0] = np.nan
        measured = {
            "return": reward / episodes,
            "reward": reward / steps,
            "length": steps / episodes,
        }
        if self.true_start_value is not None:
            total_steps, total_episodes, total_reward = totals
            elapsed = total_steps if self.average else total_episodes
            possible = elapsed * self.true_start_value
            measured["online_regret"] = result.sign * (possible - total_reward)
        return measured

    def _measure_policies(self, batch: Learned, model: MDP, cache: BatchCache) -> Measured:
        weights = batch.policy_weights
        if cache.alignment is not None:
            weights = _policies_on_model(weights, model.pairs, cache.alignment)
        value, never_ends = self._score(model, weights, cache)
        value = np.where(batch.diverged, -batch.sign * np.inf, value)
        measured = {"value": value, "never_ends": never_ends}
        if self.true_start_value is not None:
            measured["regret"] = np.maximum(batch.sign * (self.true_start_value - value), 0.0)
        return measured

    def _score(self, model: MDP, weights: Floats, cache: BatchCache) -> Floats:
        """Return (2, runs) the policies' scores, solving only for those that have changed."""
        if cache.scores is None:
            cache.scores = np.empty((2, len(weights)))
            changed = np.ones(len(weights), np.bool_)
        else:
            changed = (weights != cache.weights).any(1)
        if changed.any():
            cache.scores[:, changed] = score_policies(model, weights[changed], average=self.average)
        cache.weights = weights
        return cache.scores

    def _measure_values(self, batch: Learned, alignment: Alignment | None) -> Measured:
        assert self.start is not None  # or no measure of values would have been allowed
        model = self.model
        values = np.ascontiguousarray(batch.state_values)
        if model is not None and alignment is not None:
            values = _scatter(values, alignment.states, len(model.states)) * model.pairs.live
        estimate = np.where(batch.diverged, batch.sign * np.inf, (values * self.start).sum(1))
        if model is None or self.true_values is None or self.true_start_value is None:
            return {"estimate": estimate}

        squared_error = np.square(values - self.true_values).sum(1)
        rms_error = np.sqrt(squared_error / np.count_nonzero(model.pairs.live))
        return {
            "estimate": estimate,
            "value_error": np.where(batch.diverged, np.inf, rms_error),
            "overestimation": batch.sign * (estimate - self.true_start_value),
        }


def _align(source: Pairs, model: Pairs) -> Alignment:
    states, pairs = places_in(model, source)

    # What a source does in a state that the model calls terminal does not matter.
    matters = (states < 0) | model.live[states]
    lost = (pairs < 0) & matters[source.state]
    if lost.any():
        state, action = source.label(int(lost.argmax()))
        raise InputError(f"The source takes {action!r} in state {state!r}, which model= lacks.")
    return Alignment(source, states, pairs)


def _scatter(table: Floats, places: Integers, size: int) -> Floats:
    """Return (runs, size) zeros, with each column of a table put in its place if it has one."""
    has_place = places >= 0
    scattered = np.zeros((len(table), size))
    scattered[:, places[has_place]] = table[:, has_place]
    return scattered


def _policies_on_model(weights: Floats, model: Pairs, alignment: Alignment) -> Floats:
    """Put policies on the model's pairs. A run acts at random in a state that it has not met."""
    weights = _scatter(weights, alignment.pairs, len(model))
    was_met = model.reduce(np.add, weights)[:, model.state] > 0
    return np.where(was_met, weights, Policy.uniform(model).weights)
