"""The table of a result: each state's action and value and, for a solution, the runner-up and the gap to it."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tabrl.labels import Labels, text_of
from tabrl.summary import Summary

if TYPE_CHECKING:
    import polars as pl

    from tabrl.planning.results import Values

Columns = dict[str, tuple[NDArray[Any], Labels | None]]  # numbers with NaN for none, or positions with −1 for none


def _columns(result: "Values", step: int) -> Columns:
    mdp, pairs, policy = result.mdp, result.mdp.pairs, result.policy_at(step)
    state = np.append(pairs.state[policy.taken], np.flatnonzero(~pairs.live))
    order = np.argsort(state, kind="stable")
    state, pair = state[order], np.append(policy.taken, np.full(len(state) - len(policy.taken), -1))[order]
    action = np.append(pairs.action, -1)
    columns: Columns = {"state": (state, pairs.states), "action": (action[pair], pairs.actions)}
    if policy.mix is not None:
        columns["probability"] = np.append(policy.mix, np.nan)[pair], None
    if result.gain is not None:
        columns["cost_per_step" if mdp.in_costs else "gain"] = result.gain[state], None
    columns["value"] = (result.values if result.step_values is None else result.step_values[step])[state], None
    if hasattr(result, "optimal_actions") and policy.mix is None:
        q = mdp.sign * result.pair_values_at(step)
        others = np.where(policy.weights > 0, np.nan, q)
        second = pairs.reduce(np.fmax, others, np.nan)
        runner_up = pairs.reduce(np.maximum, np.where(others == second[pairs.state], np.arange(len(q)), -1), -1)
        gap = np.append(q, np.nan)[pair] - second[state]
        gap[gap <= 2 * result.error_bound] = 0
        columns |= {"runner_up": (action[runner_up[state]], pairs.actions), "gap": (gap, None)}
    return columns


def frame(result: "Values", step: int) -> "pl.DataFrame":
    import polars as pl

    from tabrl.tables.labels import label_column

    return pl.DataFrame(
        {
            name: pl.Series(data, nan_to_null=True) if labels is None else label_column(labels, data)
            for name, (data, labels) in _columns(result, step).items()
        }
    )


def stacked(frames: list["pl.DataFrame"]) -> "pl.DataFrame":
    """Join the tables of successive steps, under a first column ``step``."""
    import polars as pl

    table = pl.concat(frames, how="diagonal")
    if "probability" in table.columns:  # a step at which the policy is deterministic has no such column
        table = table.with_columns(pl.col("probability").fill_null(pl.when(pl.col("action").is_not_null()).then(1.0)))
    return table.insert_column(0, pl.Series("step", np.repeat(np.arange(len(frames)), [len(one) for one in frames])))


def summary(result: "Values", rows: int) -> Summary:
    columns, criterion = _columns(result, 0), result.criterion

    def cells(data: NDArray[Any], labels: Labels | None) -> list[Any]:
        if labels is None:
            return [None if np.isnan(number) else number for number in data[:rows].tolist()]
        return [None if position < 0 else text_of(labels[position]) for position in data[:rows].tolist()]

    subject = "Optimal policy" if hasattr(result, "optimal_actions") else "Value of the policy"
    gain = f"{'cost' if result.mdp.in_costs else 'reward'} per step"
    names = {"gain": gain, "cost_per_step": gain, "value": result.value_name, "runner_up": "runner-up"}
    start = gain if criterion.average else f"start {result.value_name}"
    return Summary(
        f"{subject}: {criterion.describe(result.mdp)}",
        {start: result.start_value, "error bound": f"{result.error_bound:.2g}", "iterations": result.iterations},
        [names.get(name, name) for name in columns],
        list(zip(*(cells(*column) for column in columns.values()))),
        len(columns["state"][0]),
        ["The table is that of the first step."] * bool(criterion.horizon),
    )
