"""The columns of a model's table."""

from dataclasses import replace

from tabrl.io.tables.columns import (
    ACTION,
    COST,
    NEXT_STATE,
    PROBABILITY,
    REWARD,
    STATE,
    TERMINATED,
    Column,
)

DURATION = Column("duration", "number")
STEP = Column("step", "number")
COLUMNS = (
    STATE,
    ACTION,
    replace(NEXT_STATE, required=True),
    replace(PROBABILITY, required=True, unless="count"),
    Column("count", "number", "counts"),
    REWARD,
    COST,
    TERMINATED,
    Column("reward_std", "number", "reward_sd cost_std cost_sd std"),
    STEP,
    DURATION,
    Column("idoutcome"),  # CRAAM stacks several models in one file, and numbers them here
)
NAMES = tuple(column.name for column in COLUMNS)
UNITS = ("reward", "cost")
