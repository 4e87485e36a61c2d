"""The model that a log suggests."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from tabrl.errors import listing
from tabrl.model.build import from_outcomes
from tabrl.model.checks import terminal_flags
from tabrl.model.log import as_log
from tabrl.model.mdp import MDP


def fit_model(log: Any, *, discount: float, start: Any = None, terminal: Any = (), **options: Any) -> MDP:
    """Return the maximum-likelihood model of a ``Log``, or of a file or frame read with ``options``.

    Only logged pairs are legal, and states that are never acted in are terminal. Rows with the same pair, next state
    and ending make one outcome, with the mean and standard deviation of their rewards. By default the model starts
    where the log's episodes do.
    """
    log = as_log(log, **options)
    pairs, size = log.pairs, len(log.states)
    named = terminal_flags(log.states, terminal)
    if (stranded := ~log.terminated & ~(pairs.live | named)[log.next_state]).any():
        names = listing(log.states[s] for s in np.unique(log.next_state[stranded])[:9])
        warnings.warn(
            f"{stranded.sum():,} of the log's rows go on to states that it never acts in: {names}. The model ends "
            "there, with the value 0. Name them in terminal= if that is right; tabrl.estimate allows for any value.",
            stacklevel=3,
        )
    key = (log.pair.astype(np.int64) * size + log.next_state) * 2 + log.terminated
    keys, outcome, count = np.unique(key, return_inverse=True, return_counts=True)
    pair, next_state = np.divmod(keys // 2, size)
    sample = np.empty(len(keys))
    sample[outcome] = log.reward  # measured from one of their own, equal rewards have exactly no spread
    mean = sample + np.bincount(outcome, log.reward - sample[outcome]) / count
    mdp = from_outcomes(
        log.states,
        log.actions,
        state=pairs.state[pair],
        action=pairs.action[pair],
        next_state=next_state,
        probability=count / log.visits[pair],
        reward=log.sign * mean,
        ends=keys % 2 == 1,
        reward_std=np.sqrt(np.bincount(outcome, (log.reward - mean[outcome]) ** 2) / count),
        discount=discount,
        start=log.start if start is None and log.first_row is not None else start,
        terminal=~pairs.live | named,
        terminal_reward="ignored",  # a logged step is paid as it is taken
        in_costs=log.in_costs,
    )
    return replace(mdp, notes=log.notes)
