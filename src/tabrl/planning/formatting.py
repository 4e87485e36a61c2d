"""A result's table: each state's action and value, and a solution's runner-up and gap."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats, Integers
from tabrl._core.labels import Labels, text_of
from tabrl.model.policy import Policy

if TYPE_CHECKING:
    import polars as pl


class PrintedColumn(NamedTuple):
    # Numbers with NaN for none, or positions among the labels with −1 for none.
    data: NDArray[np.number]
    labels: Labels | None = None
    bounds: Floats | None = None  # on the error of each number


class Bounded(NamedTuple):
    values: Floats
    errors: Floats


def columns_of(
    policy: Policy, by_state: dict[str, PrintedColumn], q: Bounded | None
) -> dict[str, PrintedColumn]:
    """Return a row for each state and action taken. Action values to maximise add the runner-up."""
    pairs = policy.pairs
    terminal = np.flatnonzero(~pairs.live)
    state = np.concatenate([pairs.state[policy.taken], terminal], dtype=np.int64)
    order = np.argsort(state, kind="stable")
    state = state[order]
    pair = np.append(policy.taken, np.full(len(terminal), -1))[order]
    action = np.append(pairs.action, -1)
    columns = {
        "state": PrintedColumn(state, pairs.states),
        "action": PrintedColumn(action[pair], pairs.actions),
    }
    if policy.mix is not None:
        columns["probability"] = PrintedColumn(np.append(policy.mix, np.nan)[pair])
    for name, column in by_state.items():
        columns[name] = PrintedColumn(
            column.data[state], None, None if column.bounds is None else column.bounds[state]
        )
    if q is not None and policy.mix is None:
        columns |= _runner_up(policy, q, state, pair)
    return columns


def _runner_up(
    policy: Policy, q: Bounded, state: Integers, pair: Integers
) -> dict[str, PrintedColumn]:
    pairs = policy.pairs
    action = np.append(pairs.action, -1)
    others = np.where(policy.weights > 0, np.nan, q.values)
    second = pairs.reduce(np.fmax, others, np.nan)
    is_second = others == second[pairs.state]
    runner_up = pairs.reduce(np.maximum, np.where(is_second, np.arange(len(pairs)), -1), -1)[state]
    values = np.append(q.values, np.nan)
    errors = np.append(q.errors, 0.0)
    with np.errstate(invalid="ignore"):  # between two infinite values there is no gap to show
        gap = values[pair] - values[runner_up]
    gap_error = errors[pair] + errors[runner_up]
    gap[gap <= gap_error] = 0
    return {
        "runner_up": PrintedColumn(action[runner_up], pairs.actions),
        "gap": PrintedColumn(gap, None, gap_error),
    }


def frame_of(columns: dict[str, PrintedColumn]) -> "pl.DataFrame":
    import polars as pl

    from tabrl.io.tables.labels import label_column

    return pl.DataFrame(
        {
            name: pl.Series(data, nan_to_null=True)
            if labels is None
            else label_column(labels, data)
            for name, (data, labels, _) in columns.items()
        }
    )


def stacked(frames: list["pl.DataFrame"]) -> "pl.DataFrame":
    """Join the tables of successive steps, under a first column ``step``."""
    import polars as pl

    table = pl.concat(frames, how="diagonal")
    # A step at which the policy is deterministic has no such column.
    if "probability" in table.columns:
        certain = pl.when(pl.col("action").is_not_null()).then(1.0)
        table = table.with_columns(pl.col("probability").fill_null(certain))
    step = np.repeat(np.arange(len(frames)), [len(one) for one in frames])
    return table.insert_column(0, pl.Series("step", step))


def cells_of(column: PrintedColumn, rows: int) -> list[object]:
    """Return the top of a column for printing."""
    data = column.data[:rows].tolist()
    if column.labels is not None:
        return [None if position < 0 else text_of(column.labels[position]) for position in data]
    bounds = [0.0] * len(data) if column.bounds is None else column.bounds[:rows].tolist()
    return [
        None if math.isnan(number) else proven_digits(number, bound)
        for number, bound in zip(data, bounds)
    ]


def proven_digits(number: float, bound: float) -> float:
    """Round a number to the last decimal place that its bound does not exceed."""
    if abs(number) <= bound:
        return 0.0
    if bound == 0 or not math.isfinite(number):
        return number
    last_place = math.ceil(math.log10(bound))
    first_place = math.floor(math.log10(abs(number)))
    return round(number, -min(last_place, first_place))
