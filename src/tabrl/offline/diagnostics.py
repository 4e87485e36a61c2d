"""How much of a log an estimate rests on."""

from dataclasses import replace

import numpy as np

from tabrl.arrays import Floats
from tabrl.model.log import Log
from tabrl.offline.importance import LOG_HEAVIEST, shares, unnormalised
from tabrl.offline.marginal import Evidence, Scores
from tabrl.offline.policies import Untried
from tabrl.offline.results import Interval, Support, Weights
from tabrl.offline.support import Blind

POINTS = 200  # on the curve of weights
NAMED = 1000  # unsupported pairs and states that a result keeps by name


def episode_weights(log_weight: Floats) -> Weights:
    summary = _summary(unnormalised(log_weight), shares(log_weight))
    return replace(summary, capped=bool(log_weight.max() > LOG_HEAVIEST))


def step_weights(weight: Floats) -> Weights:
    return _summary(weight, weight / (weight.sum() or 1.0))


def _summary(weight: Floats, share: Floats) -> Weights:
    heaviest = np.unique(np.geomspace(1, len(share), POINTS).round().astype(np.int64))
    carried = np.sort(share)[::-1].cumsum()[heaviest - 1]
    effective = 1 / float(share @ share) if share.any() else 0.0
    return Weights(len(weight), effective, float(weight.mean()), float(weight.max()), heaviest, carried)


def support(
    log: Log, scores: Scores, untried: Untried, excluded: Floats, blind: Blind, limits: Interval, if_typical: Interval
) -> Support:
    """Name what the policy reaches and the log does not support, the most visited first."""
    on_pair, on_state = scores.visits[untried.state] * excluded, scores.visits * scores.lost
    if not blind.share:
        return Support(0.0, 0.0, 0, (), (), limits, if_typical)
    pairs, states = (np.argsort(-mass, kind="stable")[: np.count_nonzero(mass > 1e-12)] for mass in (on_pair, on_state))
    named = dict.fromkeys((log.states[untried.state[i]], untried.actions[untried.action[i]]) for i in pairs[:NAMED])
    return Support(
        share_of_visits=float((on_pair.sum() + on_state.sum()) / scores.visits.sum()),
        share_of_episodes=blind.share,
        count=len(named) + len(pairs[NAMED:]),  # with a horizon, a name comes up at several steps
        pairs=tuple(named),
        dead_ends=tuple(dict.fromkeys(log.states[s] for s in states[:NAMED])),
        value_range=limits,
        difference_if_typical=if_typical,
    )


def remarks(evidence: Evidence, refuted: int | None) -> tuple[str, ...]:
    """Say where the log forced a departure from the plain method."""
    log, said = evidence.log, list(evidence.log.notes)
    if cut := int(log.truncated.sum()):
        said.append(
            f"{cut:,} of {log.episodes:,} episodes were cut short. The fitted model supplies what would follow."
        )
    if evidence.by_row:
        reason = "no episodes" if log.first_row is None else "too few episodes"
        said.append(f"The log has {reason}, so the intervals are over single steps, with the start taken as given.")
    if refuted is not None:
        state, action = log.pairs.label(refuted)
        said.append(
            f"The behaviour probabilities do not fit the log, where {action!r} makes up {log.frequencies[refuted]:.1%} "
            f"of the actions in state {state!r}. The headline uses counts instead. Distrust importance sampling."
        )
    return tuple(said)
