"""What a policy does that the log cannot speak for, and how far that could move its value."""

from dataclasses import dataclass

import numpy as np

from tabrl.arrays import Floats
from tabrl.model.log import Log
from tabrl.offline.chains import ratio
from tabrl.offline.marginal import Evidence, Scores
from tabrl.offline.policies import Logging, Target

SURPRISE = 2.5  # standard errors by which absent pairs must outweigh what chance explains


@dataclass(frozen=True)
class Blind:
    """The part of a policy's value that rests on no evidence."""

    share: float = 0.0  # the discounted chance that an episode goes there
    below: float = 0.0  # the most that it could take from the estimate
    above: float = 0.0  # the most that it could add


def unsupported(log: Log, target: Target, logging: Logging, visits: Floats, rho: Floats) -> Floats:
    """Return the part of the probability of each of the target's untried actions that the logging policy excluded.

    The rest is missing by chance, and the ratios π/b make up for it on average. Counts cannot tell the two apart,
    and a known logging policy settles it. Logged probabilities leave some room for other actions in a state, which
    explains no more than the largest logged ratio allows. Over all states, chance hides about as much as lies on
    pairs seen once (Good and Turing's rule); if clearly more is missing, none of it is put down to chance.
    """
    untried, pairs = target.untried, log.pairs
    if logging.policy is not None:
        return untried.probability * ~untried.taken_by(logging.policy, log)
    if logging.source == "counts" or not len(untried.state):
        return untried.probability
    room = np.maximum(1 - pairs.reduce(np.add, logging.weights), 0)
    explained = np.minimum(ratio(room * max(float(rho.max()), 1.0) * (1 + 1e-9), target.unseen), 1)
    missing = visits[untried.state] * untried.probability * explained[untried.state]
    per_row = ratio(visits, pairs.reduce(np.add, log.visits))[pairs.state]
    seen_once = (per_row * target.weights * (1 / logging.weights - 1))[log.visits == 1]
    if missing.sum() - seen_once.sum() > SURPRISE * np.sqrt(missing @ missing + seen_once @ seen_once):
        return untried.probability
    return np.asarray(untried.probability * (1 - explained[untried.state]))


def blind_spot(
    evidence: Evidence,
    scores: Scores,
    weights: Floats,
    unseen: Floats,
    excluded: Floats,
    value_range: tuple[float, float],
    quantile: float,
) -> Blind:
    """Bound what lies beyond the policy's first step into the unknown by the worst and the best possible value.

    Of the (states,) ``unseen`` mass, ``excluded`` is unsupported.
    """
    blind = np.where(scores.lost, 1.0, excluded * ~scores.model.stuck)
    if scores.visits @ blind < 1e-9:
        return Blind()
    model, values = scores.model, scores.values
    first_steps = model.chain(weights, unseen - excluded).visits(evidence.start) * blind
    share = min(float(first_steps.sum()), 1.0)
    if share < 1e-9:
        return Blind()
    assumed = float(first_steps @ np.where(scores.lost, values, model.backup(values)[1]) / first_steps.sum())
    heft = max(float(scores.weight @ scores.weight / (scores.weight.sum() or 1.0)), 1.0)
    at_most = min(share + quantile * np.sqrt(share * (1 - share) * heft / evidence.units), 1.0)
    low, high = value_range
    return Blind(share, at_most * max(assumed - low, 0.0), at_most * max(high - assumed, 0.0))


def possible_values(log: Log, discount: float) -> tuple[float, float]:
    """Return the worst and best return that the logged rewards can be put together to make, widened to include 0.

    A return runs for as long as the longest episode or, if the task is discounted and went on unrecorded, for ever.
    A log without any reward says nothing of their size.
    """
    if not log.reward.any():
        return -np.inf, np.inf
    if discount < 1 and (log.first_row is None or log.truncated.any()):
        steps = np.inf
    elif log.first_row is None:
        steps = np.log(len(log) + 1) * len(log) / max(log.terminated.sum(), 1)  # the longest of geometric lengths
    else:
        steps = np.diff(log.first_row).max()
    span = steps if discount == 1 else (1 - discount**steps) / (1 - discount)

    def best(reward: Floats) -> float:
        last, other = (float(reward.max(where=rows, initial=0.0)) for rows in (log.terminated, ~log.terminated))
        return float(max(last, other * span + discount**steps * last))

    return 0.0 - best(-log.reward), best(log.reward)
