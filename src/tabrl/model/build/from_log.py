"""The maximum-likelihood model of a log."""

import warnings
from dataclasses import replace

import numpy as np

from tabrl._core.arrays import Flags
from tabrl.errors import InputError, listing
from tabrl.model.build.assembly import assemble
from tabrl.model.build.draft import OutcomeTable
from tabrl.model.build.options import ModelOptions
from tabrl.model.checks import terminal_flags
from tabrl.model.data import ModelArrays
from tabrl.model.log import Log


def from_log(log: Log, options: ModelOptions) -> ModelArrays:
    """See ``MDP.from_log``."""
    if log.varies_by_step:
        raise InputError(
            f"In this log of {log.horizon:,} steps, what an action brings depends on the step, "
            "but a model's rows hold at every step. Make the step a part of the state, as in "
            "columns={'state': ['state', 'step'], 'next_state': None}, or use improve.",
        )
    if options.start is None and log.first_row is not None:
        options = options._replace(start=log.start)
    steady = log.without_horizon()
    named = terminal_flags(steady.states, options.terminal)
    _warn_of_unexplored(steady, named)
    terminal = ~steady.pairs.live | named
    # A logged step is paid as it is taken, so a terminal state has nothing left to pay.
    options = options._replace(terminal=terminal, terminal_reward="ignored", in_costs=log.in_costs)
    model = assemble(_frequencies(steady).draft(), options)
    return replace(model, notes=log.notes, horizon=log.horizon, fitted_to=log.fingerprint)


def _warn_of_unexplored(log: Log, named: Flags) -> None:
    """Warn of states at which the model must stop, though nothing says that they are terminal."""
    stranded = ~log.terminated & ~(log.pairs.live | named)[log.next_state]
    if stranded.any():
        names = listing(log.states[s] for s in np.unique(log.next_state[stranded]))
        warnings.warn(
            f"{stranded.sum():,} of the log's rows go on to states that it never acts in: {names}. "
            "The model ends there, with the value 0. Name them in terminal= if that is right; "
            "tabrl.estimate allows for any value.",
            stacklevel=4,  # the caller of MDP.from_log
        )


def _frequencies(log: Log) -> OutcomeTable:
    """Make one outcome of the rows that share a pair, a next state and an ending."""
    pair, next_state, terminated, outcome = log.outcomes
    count = np.bincount(outcome)
    # Measured from one of their own, equal rewards have exactly no spread.
    sample = np.empty(len(pair))
    sample[outcome] = log.reward
    mean = sample + np.bincount(outcome, log.reward - sample[outcome]) / count
    variance = np.bincount(outcome, (log.reward - mean[outcome]) ** 2) / count
    return OutcomeTable(
        log.states,
        log.actions,
        state=log.pairs.state[pair],
        action=log.pairs.action[pair],
        next_state=next_state,
        probability=count / log.visits[pair],
        reward=log.sign * mean,
        ends=terminated,
        reward_std=np.sqrt(variance),
        extras={"count": count.astype(np.float64)},
    )
