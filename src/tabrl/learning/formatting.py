"""The numbers of a learning result as tables, text and curves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tabrl._core import statistics
from tabrl._core.arrays import AnyArray, Flags, Floats
from tabrl._core.labels import Labels, text_of
from tabrl.model.pairs import Pairs

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

POINTS_DRAWN = 500  # about one for each pixel; more only thicken a noisy line
WHOLE_FROM = 10_000  # where five digits leave no decimals, and soon turn into an exponent
EQUAL_WITHIN = 1e-12  # of the mean: runs that differ by less differ by rounding


class Head(NamedTuple):
    """The top of a table, as a summary shows it."""

    columns: list[str]
    rows: list[tuple[str | float, ...]]
    total_rows: int


@dataclass(frozen=True)
class PolicyTable:
    """The final policies of some runs, with a row for each action that one may take."""

    pairs: Pairs
    weights: Floats  # (runs, pairs)
    values: Floats  # (runs, states)
    visited: Flags | None  # (runs, states) those to list; None for all
    has_steps: bool  # whether the states are (step, state)

    def frame(self, first_run: int, fitted_to: str | None) -> "pl.DataFrame":
        """Return the whole table, without the columns that would say nothing."""
        import polars as pl

        from tabrl.io.tables.labels import label_column

        run, pair = self._listed(slice(None)).nonzero()
        state = self.pairs.state[pair]
        probability = self.weights[run, pair]
        labels = self.pairs.states
        columns: dict[str, object] = {}
        if len(self.weights) > 1:
            columns["run"] = run + first_run
        if self.has_steps:
            columns["step"] = np.array([step for step, _ in labels])[state]
            labels = Labels(label for _, label in labels)
        columns["state"] = label_column(labels, state)
        columns["action"] = label_column(self.pairs.actions, self.pairs.action[pair])
        if (probability < 1).any():
            columns["probability"] = probability
        columns["value"] = self.values[run, state]
        if fitted_to is not None:
            columns["fitted_to"] = fitted_to
        return pl.DataFrame(columns)

    def head(self, count: int) -> Head:
        """Return the first rows of the first run."""
        listed = np.flatnonzero(self._listed(slice(1)))
        shown = listed[:count]
        labels = [self.pairs.label(pair) for pair in shown]
        state_column = "(step, state)" if self.has_steps else "state"
        columns: dict[str, list[str] | list[float]] = {
            state_column: [text_of(state) for state, _ in labels],
            "action": [text_of(action) for _, action in labels],
        }
        if (self.weights[0, listed] < 1).any():
            columns["probability"] = self.weights[0, shown].tolist()
        columns["value"] = self.values[0, self.pairs.state[shown]].tolist()
        return Head(list(columns), list(zip(*columns.values())), len(listed))

    def _listed(self, runs: slice) -> Floats:
        """Return (runs, pairs) weights that are 0 wherever there is to be no row."""
        if self.visited is None:
            return self.weights[runs]
        return self.weights[runs] * self.visited[runs][:, self.pairs.state]


def exact_facts(kind: str, values: Floats, optimum: float, losses: Floats) -> dict[str, str]:
    """Return what a model says of (runs,) final policies. ``kind`` is "value" or "gain"."""
    name, text = _finite_mean(f"exact {kind} of the policy", values)
    facts = {name: text}
    if np.isnan(optimum):
        return facts | {"optimum": "unknown", "loss": "unknown"}
    facts["optimum"] = mean_text(optimum)
    if np.isinf(optimum):
        return facts | {"loss": "undefined"}

    name, text = _finite_mean("loss", losses)
    finite_losses = losses[np.isfinite(losses)]
    if optimum and finite_losses.any():
        text += f" ({_percent(finite_losses.mean() / abs(optimum))} of the optimum)"
    facts[name] = text
    worst = np.nanmax(losses)
    if worst > np.nanmin(losses):
        facts["loss of the worst run"] = mean_text(worst)
    return facts


def mean_text(over_runs: AnyArray | float) -> str:
    """Show the mean over runs, leaving out NaN. If they differ, add its 95% interval."""
    values = np.atleast_1d(over_runs)
    values = values[~np.isnan(values)]
    mean = float(values.mean()) if len(values) else np.nan
    text = f"{mean:,.0f}" if abs(mean) >= WHOLE_FROM else f"{mean:.5g}"
    if len(values) < 2 or np.ptp(values) <= EQUAL_WITHIN * abs(mean):
        return text
    half_width = statistics.mean(values).high - mean
    return f"{text} ± {_two_digits(half_width):,g}"


def _finite_mean(name: str, values: Floats) -> tuple[str, str]:
    """Return a fact's name and mean, without the infinite runs unless there are no others."""
    is_finite = np.isfinite(values)
    if is_finite.all():
        return name, mean_text(values)
    if is_finite.any():
        return f"{name}, where finite", mean_text(values[is_finite])
    infinite = values[~np.isnan(values)]
    return name, mean_text(infinite[:1])


def _percent(share: float) -> str:
    if share >= 1:
        return f"{share:,.0%}"
    return f"{_two_digits(100 * share):g}%"


def _two_digits(number: float) -> float:
    return float(f"{number:.2g}")


def plot_by_episode(
    name: str, returns: Floats, episodes_per_point: int, unit: str, ax: "Axes | None"
) -> "Axes":
    """Draw (runs, points) returns, averaged down to at most ``POINTS_DRAWN``."""
    points = returns.shape[1]
    stride = max(1, -(-points // POINTS_DRAWN))
    edges = np.append(np.arange(0, points, stride), points)
    episode = edges[1:] * episodes_per_point
    means = np.add.reduceat(returns, edges[:-1], axis=1) / np.diff(edges)
    ylabel = f"{unit} per episode"
    if len(episode) and episode[0] > 1:
        ylabel += f", mean of {int(episode[0]):,}"
    return plot_mean(name, episode, means, ax, xlabel="episode", ylabel=ylabel)


def plot_mean(
    name: str, x: AnyArray, y: Floats, ax: "Axes | None", *, xlabel: str, ylabel: str
) -> "Axes":
    """Draw the mean of (runs, points) curves, in its 95% interval."""
    from tabrl.display.plots import plot_curves
    from tabrl.display.style import look_past_the_start

    band = statistics.mean(y.T)
    ax = plot_curves(x, {name: band}, ax, xlabel=xlabel, ylabel=ylabel)
    look_past_the_start(ax, np.array(band))
    return ax
