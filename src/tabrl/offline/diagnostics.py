"""How much of a log an estimate rests on, and what else its reader should know."""

from dataclasses import replace

import numpy as np

from tabrl._core.arrays import Floats, Integers
from tabrl.offline.evidence import Evidence, in_units
from tabrl.offline.importance_sampling import LOG_HEAVIEST, shares, unnormalised
from tabrl.offline.interval import Interval
from tabrl.offline.policies import Target
from tabrl.offline.summaries import NamedPairs, Support, WeightSummary
from tabrl.offline.valuation import Valuation

POINTS = 200  # on the curve of weights
NAMED = 1000  # unsupported pairs and states that a result keeps by name


def episode_weights(log_weight: Floats) -> WeightSummary:
    summary = _summary(unnormalised(log_weight), shares(log_weight))
    return replace(summary, capped=bool(log_weight.max() > LOG_HEAVIEST))


def step_weights(weight: Floats) -> WeightSummary:
    return _summary(weight, weight / (weight.sum() or 1.0))


def _summary(weight: Floats, share: Floats) -> WeightSummary:
    heaviest = np.unique(np.geomspace(1, len(share), POINTS).round().astype(np.int64))
    effective = 1 / float(share @ share) if share.any() else 0.0
    share.sort()
    carried = share[::-1].cumsum()[heaviest - 1]
    mean = float(weight.mean())
    return WeightSummary(len(weight), effective, mean, float(weight.max()), heaviest, carried)


def support(
    evidence: Evidence,
    policy: Valuation,
    if_typical: Interval,
    break_even: float | None,
) -> Support:
    """Name what the policy reaches and the log does not support, the most visited first."""
    log = evidence.log
    value_range = in_units(log, evidence.value_range)
    share = min(policy.excluded.share + policy.unknown.share, 1.0)
    if not share:
        return Support(0.0, 0.0, 0, (), (), value_range, if_typical)

    visits = policy.fit.visits
    excluded = policy.visits_of(policy.unsupported.excluded)
    untried = excluded + policy.visits_of(policy.unsupported.unknown)
    withheld = visits[log.pairs.state] * policy.unsupported.withheld
    lost = visits * policy.fit.lost

    def named(mass: Floats) -> NamedPairs:
        state, action, _ = policy.target.untried
        order = _most_first(mass)[:NAMED]
        labels = ((log.states[state[i]], policy.target.actions[action[i]]) for i in order)
        return tuple(dict.fromkeys(labels))  # with a horizon, a name comes up at several steps

    return Support(
        share_of_visits=float((untried.sum() + withheld.sum() + lost.sum()) / visits.sum()),
        share_of_episodes=share,
        count=len(named(untried)) + len(_most_first(untried)[NAMED:]),
        pairs=named(untried),
        dead_ends=tuple(dict.fromkeys(log.states[s] for s in _most_first(lost)[:NAMED])),
        value_range=value_range,
        difference_if_typical=if_typical,
        excluded=named(excluded),
        withheld=tuple(dict.fromkeys(log.pairs.label(i) for i in _most_first(withheld)[:NAMED])),
        range_is_given=evidence.options.value_range is not None,
        typical_value=log.sign * policy.excluded.typical if policy.excluded.share else None,
        break_even=None if break_even is None else log.sign * break_even,
    )


def _most_first(mass: Floats) -> Integers:
    reached = np.flatnonzero(mass > 1e-12)
    return reached[np.argsort(-mass[reached], kind="stable")]


def remarks(evidence: Evidence, target: Target, *, has_baseline: bool) -> tuple[str, ...]:
    """Say how the log was read, and where it forced a departure from the plain method."""
    log = evidence.log
    said = list(log.notes)
    cut = np.count_nonzero(log.truncated)
    if cut:
        said.append(
            f"{cut:,} of {log.episodes:,} episodes were cut short. The model supplies the rest.",
        )
    if evidence.folds.by_row:
        reason = "no episodes" if log.first_row is None else "too few episodes"
        said.append(
            f"With {reason}, the intervals are over single steps, and take the start as given.",
        )
    if target.silent:
        said.append(
            f"The policy has no advice for {target.silent:,} of the log's states. It is taken to "
            "choose evenly among their logged actions.",
        )
    if evidence.behavior.refuted is not None:
        said.append(
            f"The behaviour probabilities do not fit the log, where {evidence.behavior.refuted}. "
            "Counts are used instead.",
        )
    if evidence.behavior.changes.any() and not has_baseline:
        said.append(
            "The logged probabilities differ within a state, so the logging policy changed or saw "
            "more than the state. The baseline is a blend of all that it did. To compare with one "
            "policy, such as today's, pass baseline=.",
        )
    if evidence.unseen_outcome:
        said.append(
            "The log shows what actions cost, but no gain or chance event that they could bring "
            "about or avert. It may be too short to hold one. The intervals allow for a few of any "
            "size within value_range=.",
        )
    return tuple(said)
