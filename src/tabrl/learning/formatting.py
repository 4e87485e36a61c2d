"""A learning result as a table, a summary and a curve."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tabrl._core import statistics
from tabrl._core.labels import Labels, text_of
from tabrl._core.summary import Summary
from tabrl.learning.methods.base import FEW_TRIES

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

    from tabrl.learning.results import Learned

POINTS_DRAWN = 500


def frame(result: "Learned") -> "pl.DataFrame":
    import polars as pl

    from tabrl.io.tables.labels import label_column

    pairs, weights = result.pairs, result.policy_weights
    run, pair = (
        weights if result.visited is None else weights * result.visited[:, pairs.state]
    ).nonzero()
    state = pairs.state[pair]
    columns: dict[str, Any] = {"run": run + result.first_run} if len(weights) > 1 else {}
    states = pairs.states
    if result.horizon is not None:
        columns["step"] = np.array([step for step, _ in states])[state]
        states = Labels(label for _, label in states)
    columns |= {
        "state": label_column(states, state),
        "action": label_column(pairs.actions, pairs.action[pair]),
    }
    if (weights[run, pair] < 1).any():
        columns["probability"] = weights[run, pair]
    columns["value"] = result.state_values[run, state]
    if result.fitted_to is not None:
        columns["fitted_to"] = result.fitted_to
    return pl.DataFrame(columns)


def summary(result: "Learned", rows: int) -> Summary:
    course, pairs, runs = result.course, result.pairs, result.runs or 1
    unit, notes = "cost" if result.in_costs else "return", list(result.notes)
    facts: dict[str, Any] = {"discount": result.discount} if result.gain is None else {}
    if result.horizon is not None:
        facts["horizon"] = f"{result.horizon:,} steps"
    if course.steps.any():
        facts |= {
            "steps": _mean(course.steps),
            "episodes": _mean(course.episodes),
            "seed": result.seed,
        }
    if course.cut.any():
        facts["episodes cut short"] = _mean(course.cut)
    if course.episodes.min() >= 10:
        ends = -(-course.episodes // course.episodes_per_point)
        late = [
            curve[end - max(1, end // 10) : end].mean() for curve, end in zip(course.returns, ends)
        ]
        facts[f"{unit}, last tenth of episodes"] = _mean(np.array(late))
    if result.gain is not None:
        facts["estimated gain"] = _mean(np.atleast_1d(result.gain))
    if diverged := np.count_nonzero(result.diverged):
        notes.append(f"{diverged:,} of the runs diverged, and are left out.")
    if result.model is not None and diverged < runs:
        facts |= _exact_facts(result)
        notes += _exact_notes(result)
    if result.barely_tried is not None:
        barely_tried = _mean(np.atleast_1d(result.barely_tried))
        reachable = _mean(np.atleast_1d(result.reachable_pairs))
        meaning = f"under {FEW_TRIES} times"
        facts["barely tried"] = f"{barely_tried} of {reachable} reachable pairs ({meaning})"

    weights, values = result.policy_weights[0], result.state_values[0]
    taken = np.flatnonzero(
        weights if result.visited is None else weights * result.visited[0, pairs.state]
    )
    mixed = bool((weights[taken] < 1).any())
    table = [
        (*map(text_of, pairs.label(i)), *[float(weights[i])] * mixed, float(values[pairs.state[i]]))
        for i in taken[:rows]
    ]
    if runs > 1:
        notes.append(
            "Figures are means over the runs, with 95% intervals. The table is the first run's."
        )
    columns = (
        "state" if result.horizon is None else "(step, state)",
        "action",
        *["probability"] * mixed,
        "value",
    )
    return Summary(
        result.method + f", {runs:,} runs" * (runs > 1), facts, columns, table, len(taken), notes
    )


def _exact_facts(result: "Learned") -> dict[str, str]:
    """Return what the model says of the final policies."""
    kind = "value" if result.gain is None else "gain"
    facts = _where_finite(f"exact {kind} of the policy", result.start_value)
    optimum = result.optimum
    if np.isnan(optimum):
        return facts | {"optimum": "unknown", "loss": "unknown"}
    facts["optimum"] = _mean(np.array([optimum]))
    if not np.isfinite(optimum):
        return facts | {"loss": "undefined"}
    losses = np.atleast_1d(result.loss)
    [(name, text)] = _where_finite("loss", losses).items()
    finite = losses[np.isfinite(losses)]
    if optimum and finite.any():
        text += f" ({_percent(finite.mean() / abs(optimum))} of the optimum)"
    facts[name] = text
    if np.nanmax(losses) > np.nanmin(losses):
        facts["loss of the worst run"] = _mean(np.array([np.nanmax(losses)]))
    return facts


def _exact_notes(result: "Learned") -> list[str]:
    """Return what to bear in mind beside a model's exact figures."""
    assert result.model is not None
    notes = []
    endless = np.count_nonzero(result.never_ends)
    if endless and (result.model.ends is not None or not result.pairs.live.all()):
        which = f" in {endless:,} of the runs" if (result.runs or 1) > 1 else ""
        notes.append(f"The policy never ends{which}: it can loop for ever.")
    if result.why_no_optimum:
        notes.append(f"The optimum is unknown. {result.why_no_optimum}")
    return notes


def _where_finite(name: str, values: Any) -> dict[str, str]:
    """Return the mean over runs as a fact, without the infinite ones unless there are no others."""
    values = np.atleast_1d(values)
    finite = np.isfinite(values)
    if not finite.any():
        return {name: _mean(values[~np.isnan(values)][:1])}
    return {name if finite.all() else f"{name}, where finite": _mean(values[finite])}


def _percent(share: float) -> str:
    return f"{share:,.0%}" if share >= 1 else f"{float(f'{100 * share:.2g}'):g}%"


def _mean(values: Any) -> str:
    values = values[~np.isnan(values)]
    mean = float(values.mean()) if len(values) else np.nan
    text = f"{mean:,.0f}" if abs(mean) >= 10_000 else f"{mean:.5g}"
    if len(values) < 2 or np.ptp(values) <= 1e-12 * abs(mean):
        return text
    return f"{text} ± {float(f'{statistics.mean(values).high - mean:.2g}'):,g}"


def plot(result: "Learned", ax: "Axes | None") -> "Axes":
    from tabrl.display.plots import plot_curves, plot_values
    from tabrl.display.style import look_past_the_start

    course, unit = result.course, "cost" if result.in_costs else "return"
    if not course.steps.any():
        return plot_values(result.pairs, result.state_values[0], result.policy_over_pairs(), ax)
    if course.totals.shape[1] > 1 and (
        course.episodes.min() < 10 or course.cut.sum() == course.episodes.sum()
    ):
        x, y = course.totals[0, :, 0], np.atleast_2d(result.reward_per_step)
        labels = "step", f"{'cost' if result.in_costs else 'reward'} per step"
    else:
        y = course.returns[:, : -(-course.episodes.min() // course.episodes_per_point)]
        edges = np.append(np.arange(0, y.shape[1], -(-y.shape[1] // POINTS_DRAWN) or 1), y.shape[1])
        x, y = (
            edges[1:] * course.episodes_per_point,
            np.add.reduceat(y, edges[:-1], axis=1) / np.diff(edges),
        )
        labels = (
            "episode",
            f"{unit} per episode" + f", mean of {int(x[0]):,}" * bool(len(x) and x[0] > 1),
        )
    band = statistics.mean(y.T)
    ax = plot_curves(x, {result.method: band}, ax, xlabel=labels[0], ylabel=labels[1])
    look_past_the_start(ax, np.array(band))
    return ax
