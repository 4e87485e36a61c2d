"""A model from a table with one row per outcome."""

import itertools
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from tabrl.errors import InputError, check_number
from tabrl.labels import is_slip, text_of
from tabrl.model.build import from_outcomes
from tabrl.model.checks import SLACK
from tabrl.model.mdp import MDP
from tabrl.tables.columns import ACTION, COST, NEXT_STATE, PROBABILITY, REWARD, STATE, TERMINATED, Column, ReadOptions
from tabrl.tables.reader import Table, read_table

COLUMNS = (
    STATE,
    ACTION,
    replace(NEXT_STATE, required=True),
    replace(PROBABILITY, required=True),
    REWARD,
    COST,
    TERMINATED,
    Column("reward_std", "number", "reward_sd cost_std cost_sd std"),
    Column("idoutcome"),  # CRAAM stacks several models in one file, and numbers them here
)
MOST_COMPARED = 100_000  # pairs of labels; a larger table was not typed


def read_model(
    source: Any,
    *,
    discount: float,
    start: Any = None,
    terminal: Any = (),
    normalize: bool = False,
    **options: Unpack[ReadOptions],
) -> MDP:
    """See ``MDP.from_table``."""
    check_number("discount", discount, 0, 1)
    table = read_table(source, COLUMNS, **options).filled_down("state", "action")
    if "idoutcome" in table and (models := table.ids("idoutcome").max() + 1) > 1:
        raise InputError(
            f"{table.name} holds {models:,} models, told apart by the column {table.header('idoutcome')!r}. "
            "Keep the rows of one of them."
        )
    unit = table.one_of("reward", "cost")
    states, (state, next_state) = table.labels("state", "next_state")
    actions, (action,) = table.labels("action")
    probability, rounding = table.probabilities("probability", state, action, slack=SLACK)
    mdp = from_outcomes(
        states,
        actions,
        state=state,
        action=action,
        next_state=next_state,
        probability=probability,
        reward=table.numbers(unit),
        ends=table.flags("terminated") if "terminated" in table else None,
        reward_std=table.numbers("reward_std", blank=0) if "reward_std" in table else None,
        rounding=rounding,
        place=table.where,
        discount=discount,
        start=start,
        terminal=terminal,
        in_costs=unit == "cost",
        normalize=normalize,
    )
    if table.cells.by_hand and options.get("spellings") != "keep":
        _refuse_misspelt_state(table, mdp, state, entered=start is not None and mdp.start > 0)
    return mdp


def _refuse_misspelt_state(table: Table, mdp: MDP, state: Any, entered: Any) -> None:
    """A slip on all rows of an action passes every other check, and takes that action from the state that was meant."""
    pairs = mdp.pairs
    entered = entered | (np.bincount(mdp.next_state, minlength=len(mdp.states)) > 0)
    entered[state[0]] = True  # tables tend to open with their start
    orphans = np.flatnonzero(pairs.live & ~entered).tolist()
    for s in orphans if len(orphans) * len(mdp.states) <= MOST_COMPARED else ():
        label, own = text_of(mdp.states[s]), set(mdp.legal_actions(mdp.states[s]))
        for other in itertools.compress(mdp.states, pairs.live & entered):
            if is_slip(label, text_of(other)) and own.isdisjoint(mdp.legal_actions(other)):
                raise InputError(
                    f"{table.where(np.flatnonzero(state == s))}: nothing leads to the state {label!r}, and {other!r} "
                    "lacks its actions. Spell them alike, or pass spellings='keep' if they are two states."
                )
