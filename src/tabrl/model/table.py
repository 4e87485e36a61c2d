"""A model from a table with one row per outcome."""

from dataclasses import replace
from typing import Any, Unpack

from tabrl.errors import InputError, check_number
from tabrl.model.build import from_outcomes
from tabrl.model.checks import SLACK
from tabrl.model.mdp import MDP
from tabrl.tables.columns import ACTION, COST, NEXT_STATE, PROBABILITY, REWARD, STATE, TERMINATED, Column, ReadOptions
from tabrl.tables.reader import read_table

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
    table = read_table(source, COLUMNS, **options)
    if "idoutcome" in table and (models := table.ids("idoutcome").max() + 1) > 1:
        raise InputError(
            f"{table.name} holds {models:,} models, told apart by the column {table.header('idoutcome')!r}. "
            "Keep the rows of one of them."
        )
    unit = table.one_of("reward", "cost")
    states, (state, next_state) = table.labels("state", "next_state")
    actions, (action,) = table.labels("action")
    probability, rounding = table.probabilities("probability", state, action, slack=SLACK)
    return from_outcomes(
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
