"""A log with the settings of a question, ready for any policy to be laid over it."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Floats
from tabrl._core.validation import check_number
from tabrl.errors import InputError
from tabrl.model.checks import start_vector
from tabrl.model.horizon import predicts
from tabrl.model.log import Log
from tabrl.model.policy import Policy
from tabrl.model.time_indexed import Steps, Unrolled, without_far_horizon
from tabrl.offline.behavior import Behavior
from tabrl.offline.folds import FOLDS, Folds
from tabrl.offline.interval import Interval, shows_only_fees
from tabrl.offline.policies import Target, read_steps
from tabrl.offline.support import possible_values

type Feature = NDArray[np.number | np.bool_]  # (rows,)


@dataclass(frozen=True)
class EstimateOptions:
    """The settings of an estimate, checked, and in stored units."""

    discount: float
    start: Floats | None
    confidence: float
    value_range: Interval | None

    @classmethod
    def of(
        cls,
        log: Log,
        *,
        discount: float,
        start: UserInput,
        confidence: float,
        value_range: UserInput,
    ) -> Self:
        if start is not None:
            start = start_vector(log.states, log.pairs.live, start)
        if value_range is not None:
            value_range = in_units(log, _checked_range(value_range))
        discount = check_number("discount", discount, 0, 1)
        confidence = check_number("confidence", confidence, 0.5, 0.9999)
        return cls(discount, start, confidence, value_range)


def _checked_range(given: UserInput) -> Interval:
    if np.shape(given) != (2,):
        raise InputError(
            f"value_range must be the least and the greatest value, as (0, 1), not {given!r}.",
        )
    low, high = given
    if low != -math.inf:
        low = check_number("The low end of value_range", low)
    if high != math.inf:
        high = check_number("The high end of value_range", high, low, above=True)
    return low, high


def in_units(log: Log, interval: Interval) -> Interval:
    """Turn an interval between stored units and the user's."""
    low, high = map(float, interval)
    return (0.0 - high, 0.0 - low) if log.in_costs else (low, high)


@dataclass(frozen=True)
class Evidence:
    """What every policy is judged by: the rows in their folds, and the logging policy."""

    whole: Log  # over the user's states
    unrolled: Unrolled | None  # if there is a horizon
    given: Steps  # the logging policy, if the caller gave it
    behavior: Behavior  # over `log`
    folds: Folds  # of `log`
    options: EstimateOptions

    @classmethod
    def of(
        cls,
        log: Log,
        behavior: UserInput,
        options: EstimateOptions,
        *,
        by_step: bool = False,
        folds: int = FOLDS,
        seed: int | None = None,
    ) -> Self:
        """Prepare a log. ``by_step`` says that some policy has actions for each step."""
        given: Steps = ()
        if behavior is not None and not (isinstance(behavior, str) and behavior == "counts"):
            given = read_steps(behavior, log, "behavior")
            by_step = by_step or len(given) > 1
        elif behavior is not None:
            log = replace(log, behavior_prob=None)

        if not by_step:
            log = without_far_horizon(log, options.discount)
        unrolled = Unrolled.of(log) if (log.horizon or 1) > 1 else None
        known = _behavior(log, unrolled, given).checked()
        start = options.start if unrolled is None else unrolled.start(options.start)
        dealt = Folds.of(known.log, options.discount, start, folds, seed)
        return cls(log, unrolled, () if known.refuted else given, known, dealt, options)

    @property
    def log(self) -> Log:
        """The log that is estimated from, with a state for each step if there is a horizon."""
        return self.folds.log

    def target(self, steps: Steps, name: str = "The policy") -> Target:
        policy = steps[0] if self.unrolled is None else self.unrolled.policy(steps)
        return Target.of(policy, self.log, name)

    @functools.cached_property
    def quantile(self) -> float:
        freedom = max(self.folds.units - 1, 1)
        return float(special.stdtrit(freedom, (1 + self.options.confidence) / 2))

    @functools.cached_property
    def value_range(self) -> Interval:
        """What a step without evidence may be worth, unless its action was excluded."""
        return self.options.value_range or possible_values(self.whole, self.options.discount)

    @property
    def excluded_range(self) -> Interval:
        """What an excluded action may be worth."""
        return self.options.value_range or (-math.inf, math.inf)

    @functools.cached_property
    def unseen_outcome(self) -> float:
        """The size of an outcome that must be allowed for, although no row has it."""
        if not shows_only_fees(self.whole):
            return 0.0
        return self.excluded_range[1] - self.excluded_range[0]

    @functools.cached_property
    def has_histories(self) -> bool:
        """Whether whole episodes can be weighted by their true probabilities.

        Counts give those only if the logging policy went by the state alone.
        """
        if not self.folds.start_is_sampled:
            return False
        return self.behavior.source != "counts" or not _acts_by_the_past(self.log)


def _behavior(log: Log, unrolled: Unrolled | None, given: Steps) -> Behavior:
    if unrolled is None:
        return Behavior.logged(log) if not given else Behavior.given(log, given[0])
    if given:
        return Behavior.given(unrolled.log, unrolled.policy(given))
    if log.behavior_prob is not None or acts_by_step(log):
        return Behavior.logged(unrolled.log)
    # Counts stay pooled over the steps, so an action that one step lacks is missing by chance.
    pooled = Behavior.counted(log)
    policy = unrolled.policy((Policy(log.pairs, mix=log.frequencies),))
    complete = pooled.excludes_the_rest()[unrolled.origin]
    return Behavior(unrolled.log, "counts", pooled.probability, policy, complete)


def acts_by_step(log: Log) -> bool:
    """Whether the actions that a log shows in a state depend on the step."""
    return _sway_actions(log, [log.step, log.step == 0, log.step == log.step.max()])


def _acts_by_the_past(log: Log) -> bool:
    pairs = log.pairs
    of_row: list[Feature] = [pairs.state[log.pair], pairs.action[log.pair], log.reward]
    previous = [np.roll(column, 1) * (log.step > 0) for column in of_row]
    return acts_by_step(log) or _sway_actions(log, previous)


def _sway_actions(log: Log, features: list[Feature]) -> bool:
    state = log.pairs.state[log.pair]
    action = log.pairs.action[log.pair].astype(np.float64)
    return any(predicts(feature.astype(np.float64), action, state) for feature in features)
