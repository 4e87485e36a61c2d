"""The error budgets of a policy's value, and of its gain over another. All is in stored units."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.errors import InputError
from tabrl.offline.behavior import REFUTING
from tabrl.offline.evidence import Evidence, in_units
from tabrl.offline.interval import (
    SOLVER_ERROR,
    SURPRISES,
    ErrorBudget,
    Interval,
    Noise,
    Verdict,
    variance_of_mean,
    verdict_of,
)
from tabrl.offline.summaries import span
from tabrl.offline.support import Exposure
from tabrl.offline.valuation import LoggedValue, Valuation


@dataclass(frozen=True)
class ScoreContrast:
    """A value, or a difference of two, with what its error is made of."""

    per_unit: Floats  # (units,)
    in_sample: Floats  # (units,)
    weight: Floats  # (rows,)
    unsupported: Floats  # the discounted visits of each unknown or excluded pair

    @classmethod
    def of(cls, one: Valuation) -> ScoreContrast:
        unsupported = one.visits_of(one.unsupported.unknown + one.unsupported.excluded)
        scores = one.scores
        return cls(scores.per_unit, scores.in_sample, scores.weight, unsupported)

    def minus(self, other: ScoreContrast) -> ScoreContrast:
        return ScoreContrast(
            self.per_unit - other.per_unit,
            self.in_sample - other.in_sample,
            self.weight - other.weight,
            np.append(self.unsupported, other.unsupported),
        )

    @property
    def mean(self) -> float:
        return float(self.per_unit.mean())


@dataclass(frozen=True)
class Comparison:
    evidence: Evidence
    policy: Valuation
    baseline: Valuation | None  # or else the policy is compared with `logged`
    logged: LoggedValue
    shared: float  # the share of the sampling variance that is added because folds share fits
    by_histories: bool = False  # the scores are those of `sequential`
    is_unfounded: bool = False  # the estimator needs what the log refutes, so nothing bounds it

    @property
    def gain(self) -> float:
        return self._gain.mean

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.of_gain.around(self.gain))

    @functools.cached_property
    def of_value(self) -> ErrorBudget:
        budget = self._sampling(ScoreContrast.of(self.policy))
        return self._allowing(budget, self.policy.excluded, self.policy.unknown)

    @property
    def of_gain(self) -> ErrorBudget:
        return self._allowing(self._but_for_excluded, self.policy.excluded, Exposure())

    @property
    def if_typical(self) -> ErrorBudget:
        """The budget of the gain if each untried action is like the others of its state."""
        visits = self._gain.unsupported
        as_single_rows = float(visits @ visits) * float(self._noise.squared.mean())
        budget = self._of_sampled_gain
        return replace(budget, sampling_variance=budget.sampling_variance + as_single_rows)

    def interval(self) -> Interval:
        """Return the interval of the value, within the range that the caller vouches for."""
        low, high = self.of_value.around(self.policy.value)
        least, most = self.evidence.excluded_range
        return min(max(low, least), most), min(max(high, least), most)

    def check_value_range(self) -> None:
        """Refuse a range of values that the policy's own value lies far outside."""
        evidence = self.evidence
        least, most = evidence.excluded_range
        quantile = max(REFUTING, evidence.quantile)
        low, high = replace(self.of_value, quantile=quantile).around(self.policy.value)
        if high < least or low > most:
            given = span(in_units(evidence.log, (least, most)))
            raise InputError(
                f"value_range is {given}, but by this log the policy comes to about "
                f"{evidence.log.sign * self.policy.value:.4g}. Give the range of the discounted "
                "total from any action onwards, and not that of a single step.",
            )

    def break_even(self) -> float | None:
        """Return the value of the excluded actions at which the verdict would be lost."""
        excluded = self.policy.excluded
        least, most = self._but_for_excluded.around(self.gain)
        if not excluded.share or least <= 0 <= most:
            return None
        margin = least if least > 0 else most
        return excluded.typical - margin / excluded.at_most(self.evidence.quantile)

    @functools.cached_property
    def _gain(self) -> ScoreContrast:
        new = ScoreContrast.of(self.policy)
        if self.baseline is not None:
            return new.minus(ScoreContrast.of(self.baseline))
        even = np.full(1, new.weight.mean())  # the logging policy leans on all rows alike
        logged = self.logged
        return new.minus(ScoreContrast(logged.per_unit, logged.in_sample, even, np.empty(0)))

    @functools.cached_property
    def _noise(self) -> Noise:
        residual = self.policy.scores.residual
        return Noise.of(self.evidence.log, residual, self.evidence.unseen_outcome)

    @functools.cached_property
    def _of_sampled_gain(self) -> ErrorBudget:
        return self._sampling(self._gain)

    @property
    def _but_for_excluded(self) -> ErrorBudget:
        """The budget of the gain, without the policy's excluded actions."""
        if self.baseline is None:
            budget = self._allowing(self._of_sampled_gain, Exposure(), self.logged.unknown)
        else:
            rival = self.baseline
            budget = self._allowing(self._of_sampled_gain, rival.excluded, rival.unknown)
        # What could take from the rival's value could add to the gain.
        return self._allowing(budget.negated(), Exposure(), self.policy.unknown)

    def _sampling(self, contrast: ScoreContrast) -> ErrorBudget:
        """Return the error that sampling calls for."""
        noise = self._noise
        sampling = variance_of_mean(contrast.per_unit)
        unshrunk = variance_of_mean(contrast.in_sample)
        kept_out = noise.kept_out(contrast.weight)
        if self.by_histories:  # the rare outcome is then an episode of great weight
            kept_out += SURPRISES * float(abs(contrast.per_unit - contrast.mean).max()) ** 2
        scale = max(abs(self.policy.scores.per_unit).max(), abs(self.logged.per_unit).max())
        unbounded = math.inf if self.is_unfounded else 0.0
        return ErrorBudget(
            self.evidence.quantile,
            sampling_variance=sampling,
            shrinkage_variance=unshrunk - sampling if unshrunk > sampling else 0.0,
            shared_fit_variance=self.shared * sampling,
            rare_outcome_variance=kept_out / len(contrast.per_unit) ** 2,
            solver_error=SOLVER_ERROR * float(scale),
            unsupported_below=unbounded,
            unsupported_above=unbounded,
        )

    def _allowing(self, budget: ErrorBudget, excluded: Exposure, unknown: Exposure) -> ErrorBudget:
        evidence = self.evidence
        budget = budget.allowing(*excluded.bounds(evidence.excluded_range, evidence.quantile))
        return budget.allowing(*unknown.bounds(evidence.value_range, evidence.quantile))
