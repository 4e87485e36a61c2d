"""Fitting policies to a log, or to all but one of its folds."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tabrl._core.arrays import Flags, Floats
from tabrl._core.resources import check_memory
from tabrl.model.log import Log
from tabrl.model.policies.align import places_in
from tabrl.model.policy import Policy
from tabrl.model.time_indexed import Steps
from tabrl.offline.behavior import Behavior
from tabrl.offline.cautious_planning import Planner, Proposal
from tabrl.offline.empirical_bayes import Sample
from tabrl.offline.evidence import Evidence, acts_by_step
from tabrl.offline.policies import Target

# The share of its state's rows, beyond those without a choice, that an action may have been kept
# from and still be compared with the others. Less is hard to tell from chance.
WITHHELD = 0.1


@dataclass(frozen=True)
class PolicySearch:
    """The rows that policies are fitted to.

    With a horizon they are pooled over its steps, unless outcomes or actions depend on the step.
    """

    evidence: Evidence
    behavior: Behavior  # over the log that has those rows
    kept: Flags  # (rows,) which of the evidence's rows they are
    pools_steps: bool
    min_visits: int

    @classmethod
    def of(cls, evidence: Evidence, min_visits: int) -> Self:
        whole = evidence.whole
        behavior = evidence.behavior
        is_steady = evidence.unrolled is not None and not (
            whole.varies_by_step or acts_by_step(whole) or len(evidence.given) > 1
        )
        if not is_steady:
            return cls(evidence, behavior, np.ones(len(whole), np.bool_), False, min_visits)
        size = 8 * 4 * (whole.horizon or 1) * len(whole.pairs)
        check_memory(size, "A policy for each step", "Use a shorter horizon, or none.")
        kept = whole.steady_rows
        pooled = Behavior(whole.without_horizon(), behavior.source, behavior.probability[kept])
        return cls(evidence, pooled, kept, True, min_visits)

    @functools.cached_property
    def logged(self) -> Floats:
        """(pairs,) the logged policy's probabilities."""
        return self.behavior.as_shown(np.ones(len(self.behavior.log), np.bool_))

    def propose(self, without_fold: int | None = None) -> Proposal:
        evidence = self.evidence
        log = self.behavior.log
        used = np.ones(len(evidence.log), np.bool_)
        if without_fold is not None:
            used[evidence.folds.rows(without_fold)] = False
        used = used[self.kept]
        sample = Sample.of(log, used * _row_weights(self.behavior))
        logged = self.behavior.as_shown(used)
        planner = Planner(sample, logged, evidence.options.discount, self.min_visits)
        if not self.pools_steps:
            return planner.policy_iteration(log.pairs.total(log.visits))
        whole = evidence.whole
        visits = np.zeros((whole.horizon or 1, len(whole.states)))
        place = (whole.step, whole.pairs.state[whole.pair])
        np.add.at(visits, place, evidence.options.discount**whole.step)
        return planner.backward_induction(visits)

    def steps(self, weights: Floats) -> Steps:
        """Return the policies, over the user's states, that have these (steps, pairs) weights."""
        evidence = self.evidence
        pairs = evidence.whole.pairs
        if evidence.unrolled is not None and not self.pools_steps:
            weights = evidence.unrolled.by_step(weights[0], _blend(evidence))
        if not evidence.given:
            return tuple(Policy(pairs, mix=np.array(row), partial=True) for row in weights)
        given = evidence.given * (len(weights) // len(evidence.given))
        return tuple(_with_weights(one, evidence.whole, row) for one, row in zip(given, weights))

    def target(self, weights: Floats) -> Target:
        return self.evidence.target(self.steps(weights))


def _blend(evidence: Evidence) -> Floats:
    """Return (horizon, pairs) how the logged policy acts in a state that a step does not show."""
    whole = evidence.whole
    rows = [Target.of(policy, whole, "behavior").weights for policy in evidence.given]
    return np.broadcast_to(rows or [whole.frequencies], (whole.horizon or 1, len(whole.pairs)))


def _row_weights(behavior: Behavior) -> Floats:
    """Return (rows,) weights under which the actions of a state are compared like with like.

    Where the logging policy changed, an action's rows stand for all times by 1/b. Rows without a
    choice compare nothing, and nor do those of an action that was ruled out for a time.
    """
    log = behavior.log
    changes = behavior.changes[log.pairs.state][log.pair]
    was_available = behavior.withheld - behavior.forced_out <= WITHHELD
    comparable = (behavior.probability < 1) & was_available[log.pair]
    return np.where(changes, comparable / behavior.probability, 1.0)


def _with_weights(given: Policy, log: Log, weights: Floats) -> Policy:
    """Return a logging policy with other probabilities for the pairs that the log shows."""
    _, pair = places_in(given.pairs, log.pairs)
    mix = given.weights.copy()
    mix[pair[pair >= 0]] = weights[pair >= 0]
    return replace(given, choice=None, mix=mix)
