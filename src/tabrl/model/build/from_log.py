"""The model that a log suggests."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from tabrl._core.arrays import Flags
from tabrl.errors import InputError, listing
from tabrl.model.build.assemble import from_outcomes
from tabrl.model.checks import terminal_flags
from tabrl.model.log import Log, as_log
from tabrl.model.mdp import MDP


def fit_model(
    log: Any,
    *,
    discount: float,
    start: Any = None,
    terminal: Any = (),
    **options: Any,
) -> MDP:
    """See ``MDP.from_log``."""
    whole = as_log(log, **options)
    if whole.varies_by_step:
        raise InputError(
            f"In this log of {whole.horizon:,} steps, what an action brings depends on the step, "
            "but a model's rows hold at every step. Make the step a part of the state, as in "
            "columns={'state': ['state', 'step'], 'next_state': None}, or use improve.",
        )
    if start is None and whole.first_row is not None:
        start = whole.start
    steady = whole.without_horizon()
    ends_in = ~steady.pairs.live | _named_terminal(steady, terminal)
    mdp = _maximum_likelihood(steady, discount, start, ends_in)
    return replace(mdp, notes=whole.notes, horizon=whole.horizon, fitted_to=whole.fingerprint)


def _named_terminal(log: Log, terminal: Any) -> Flags:
    """Return the states that the user names, and warn of others at which the model must stop."""
    named = terminal_flags(log.states, terminal)
    stranded = ~log.terminated & ~(log.pairs.live | named)[log.next_state]
    if stranded.any():
        names = listing(log.states[s] for s in np.unique(log.next_state[stranded])[:9])
        warnings.warn(
            f"{stranded.sum():,} of the log's rows go on to states that it never acts in: {names}. "
            "The model ends there, with the value 0. Name them in terminal= if that is right; "
            "tabrl.estimate allows for any value.",
            stacklevel=4,
        )
    return named


def _maximum_likelihood(log: Log, discount: float, start: Any, terminal: Flags) -> MDP:
    """Make one outcome of the rows that share a pair, a next state and an ending."""
    pair, next_state, terminated, outcome = log.outcomes
    count = np.bincount(outcome)
    # Measured from one of their own, equal rewards have exactly no spread.
    sample = np.empty(len(pair))
    sample[outcome] = log.reward
    mean = sample + np.bincount(outcome, log.reward - sample[outcome]) / count
    return from_outcomes(
        log.states,
        log.actions,
        state=log.pairs.state[pair],
        action=log.pairs.action[pair],
        next_state=next_state,
        probability=count / log.visits[pair],
        reward=log.sign * mean,
        ends=terminated,
        reward_std=np.sqrt(np.bincount(outcome, (log.reward - mean[outcome]) ** 2) / count),
        discount=discount,
        start=start,
        terminal=terminal,
        terminal_reward="ignored",  # a logged step is paid as it is taken
        in_costs=log.in_costs,
    )
