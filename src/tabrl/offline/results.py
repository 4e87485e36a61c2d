"""What ``estimate`` and ``improve`` return, and how it reads in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from tabrl._core.aliases import UserLabel
from tabrl._core.arrays import Flags, Floats
from tabrl._core.labels import text_of
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl.errors import UnknownLabelError, listing
from tabrl.io.archive.saveable import Stored
from tabrl.model.policy import Policy
from tabrl.offline.behavior import BehaviorSource
from tabrl.offline.interval import ErrorBudget, Interval, Verdict, verdict_of
from tabrl.offline.markov import MarkovCheck
from tabrl.offline.summaries import Support, WeightSummary, span
from tabrl.planning.results import StepPolicy

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

HEADLINE = "marginal-doubly-robust"
WITHOUT_MARKOV = "clipped-doubly-robust"
ESTIMATORS = (
    "ordinary-is",
    "weighted-is",
    "per-decision-is",
    "weighted-per-decision-is",
    "model",
    "doubly-robust",
    "weighted-doubly-robust",
    HEADLINE,
)
UNTESTABLE = "No log can show that nothing unrecorded swayed both the actions and their outcomes."
PLENTY = 100  # effective episodes, below which importance sampling is expected to stray
SAME_WEIGHT = 1e-9  # the difference between two probabilities that rounding can make
_SOURCES = {
    "log": "from the log",
    "policy": "from the given policy",
    "counts": "estimated from counts",
}


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Printable, Stored):
    """A policy's value as a log shows it, in the log's units: in costs, lower is better."""

    value: float
    interval: Interval
    logged_value: float  # of the policy that made the log
    difference: float  # `value` less `baseline_value` or, without a baseline, `logged_value`
    difference_interval: Interval
    verdict: Verdict
    estimators: dict[str, float | None]  # None where the log lacks what an estimator needs
    confidence: float
    discount: float
    in_costs: bool
    behavior: BehaviorSource  # where the behaviour probabilities came from
    episodes: int | None
    steps: int
    step_weights: WeightSummary  # of the headline
    episode_weights: WeightSummary | None  # of importance sampling
    support: Support
    remarks: tuple[str, ...]
    horizon: int | None = None  # the number of steps that the values count
    headline: str = HEADLINE  # the estimator behind `value`
    baseline_value: float | None = None
    baseline_support: Support | None = None
    markov: MarkovCheck | None = None  # None if no step of the log has a past
    # Why `difference_interval` and `interval` are as wide as they are. Format 1 did not keep that.
    error_budget: ErrorBudget | None = None
    value_budget: ErrorBudget | None = None

    @property
    def verdict_if_typical(self) -> Verdict:
        """The verdict on condition that untried actions are like the others of their states."""
        low, high = self.support.difference_if_typical
        return verdict_of((-high, -low) if self.in_costs else (low, high))

    @property
    def notes(self) -> list[str]:
        """The diagnostics, in plain words."""
        said = list(self.remarks)
        if self.horizon:
            said.append(
                f"Episodes end after {self.horizon:,} steps, so the values count that many.",
            )
        said += self._markov_words()
        said += self.support.words("The policy", self._unit)
        if self.baseline_support is not None:
            said += self.baseline_support.words("The baseline", self._unit)
        return [*said, *self._weight_words(), UNTESTABLE]

    @property
    def _unit(self) -> str:
        return "cost" if self.in_costs else "value"

    @property
    def _rival(self) -> str:
        return "the logged policy" if self.baseline_value is None else "the baseline"

    def _markov_words(self) -> list[str]:
        if self.markov is None:
            return ["The Markov assumption was not tested."] if self.episodes is None else []
        if not self.markov.failed:
            return ["The log passes the test of the Markov assumption."]
        finding = (
            f"The state is not Markov: what follows a step also depends on {self.markov.feature} "
            f"(z = {self.markov.z:.1f}). Put more of the past in the state."
        )
        if self.headline == WITHOUT_MARKOV:
            return [f"{finding} The headline weights whole histories, which does not need that."]
        return [
            f"{finding} Only importance sampling could do without that, and it needs many "
            "episodes, their own start states and, if the past swayed the actions, behavior_prob.",
        ]

    def _weight_words(self) -> list[str]:
        said = [f"The headline, {self.headline}, {self.step_weights.words('steps')}."]
        episodes = self.episode_weights
        if episodes is None:
            said.append(
                "The other six estimators need whole episodes, from their own start states.",
            )
        else:
            said.append(f"Importance sampling {episodes.words('episodes')}.")
            if episodes.capped:
                said[-1] += " Heavier weights are held there, to keep them finite."
        low, high = self.interval
        values = self.estimators.items()
        apart = [name for name, x in values if x is not None and not low <= x <= high]
        if apart and self.headline == HEADLINE:
            cause = "Uneven weights or rare pairs explain that"
            if episodes is None or episodes.effective >= PLENTY:
                cause += "; with plenty of data, suspect the state or the behaviour probabilities"
            said.append(f"Outside the headline's interval: {', '.join(apart)}. {cause}.")
        return said

    def to_frame(self) -> "pl.DataFrame":
        """Return ``estimator, value, low, high``, then rows for the rival and the difference."""
        import polars as pl

        rows: list[tuple[str, float | None, float | None, float | None]] = []
        for name, value in self.estimators.items():
            low, high = self.interval if name == self.headline else (None, None)
            rows.append((name, value, low, high))
        rows.append(("logged", self.logged_value, None, None))
        if self.baseline_value is not None:
            rows.append(("baseline", self.baseline_value, None, None))
        low, high = self.difference_interval
        rows.append(("difference", self.difference, low, high))
        schema = {"estimator": pl.String} | dict.fromkeys(["value", "low", "high"], pl.Float64)
        return pl.DataFrame(rows, schema, orient="row")

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Return what is printed: the verdict, the first ``rows`` estimators and the notes."""
        level = f"{100 * self.confidence:.4g}% interval"
        facts = {
            self._unit: f"{self.value:.5g}  ({level} {span(self.interval)})",
            f"logged policy's {self._unit}": f"{self.logged_value:.5g}",
        }
        if self.baseline_value is not None:
            facts[f"baseline's {self._unit}"] = f"{self.baseline_value:.5g}"
        facts["difference"] = f"{self.difference:+.4g}  ({level} {span(self.difference_interval)})"
        if self._has_condition:
            facts["conditional verdict"] = (
                f"{self.verdict_if_typical}, if untried actions are typical  "
                f"({span(self.support.difference_if_typical)})"
            )
        size = f"{self.steps:,} steps"
        if self.episodes:
            size += f" in {self.episodes:,} episodes"
        facts["log"] = f"{size}, at discount {self.discount:g}"
        facts["behaviour probabilities"] = _SOURCES[self.behavior]

        table = [(name, x) for name, x in self.estimators.items() if x is not None]
        over = f", over {self.horizon:,} steps" if self.horizon else ""
        title = f"Against {self._rival}{over}: {self.verdict}"
        columns = ("estimator", self._unit)
        return Summary(title, facts, columns, table[:rows], len(table), self.notes)

    @property
    def _has_condition(self) -> bool:
        """Whether untried actions widen the interval. Rows that withheld one are not typical."""
        supports = [self.support, self.baseline_support or self.support]
        return any(one.pairs for one in supports) and not any(one.withheld for one in supports)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw how much of the weight the heaviest episodes and steps carry.

        Args:
            ax: The axes to draw on. By default those of a new figure.

        Returns:
            The axes.
        """
        from tabrl.offline.plots import plot_weights

        title = f"Weights behind the verdict “{self.verdict}”"
        return plot_weights(self.step_weights, self.episode_weights, title, ax)


@dataclass(frozen=True, eq=False, repr=False)
class Candidates(Printable, Stored, Sequence[Estimate]):
    """The estimates of several policies, by name or position, whose intervals hold together."""

    names: tuple[UserLabel, ...]
    estimates: tuple[Estimate, ...]
    confidence: float  # that all intervals for the difference hold at once

    def __len__(self) -> int:
        return len(self.estimates)

    def __iter__(self) -> Iterator[Estimate]:
        return iter(self.estimates)

    @overload
    def __getitem__(self, name: int | str) -> Estimate: ...
    @overload
    def __getitem__(self, name: slice) -> Sequence[Estimate]: ...
    def __getitem__(self, name: UserLabel) -> Estimate | Sequence[Estimate]:
        if name in self.names:
            return self.estimates[self.names.index(name)]
        if isinstance(name, int | slice):
            return self.estimates[name]
        raise UnknownLabelError(f"The candidates are {listing(self.names)}, not {name!r}.")

    def items(self) -> Iterator[tuple[UserLabel, Estimate]]:
        """Return each candidate's name with its estimate."""
        return zip(self.names, self.estimates)

    @property
    def notes(self) -> list[str]:
        """What holds for all candidates, and then what holds for each."""
        own = [estimate.notes for estimate in self]
        common = [note for note in own[0] if all(note in notes for notes in own)]
        named = zip(map(text_of, self.names), own)
        apart = [f"{name}: {note}" for name, notes in named for note in notes if note not in common]
        return [*common, *apart]

    def to_frame(self) -> "pl.DataFrame":
        """Return a row for each candidate, with its value, difference, intervals and verdict."""
        import polars as pl

        return pl.DataFrame(self._rows(), list(_CANDIDATE_COLUMNS), orient="row")

    def _rows(self) -> list[tuple[object, ...]]:
        rows: list[tuple[object, ...]] = []
        for name, one in self.items():
            low, high = one.interval
            least, most = one.difference_interval
            row = (text_of(name), one.value, low, high, one.difference, least, most, one.verdict)
            rows.append(row)
        return rows

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Return what is printed: the first ``rows`` candidates, and the notes."""
        first = self.estimates[0]
        own = (first._unit, "difference", "conditional verdict")
        facts = {name: fact for name, fact in first.describe().facts.items() if name not in own}
        facts["intervals"] = f"hold together with {100 * self.confidence:g}% confidence"
        title = f"{len(self):,} candidates against {first._rival}"
        columns = [first._unit if name == "value" else name for name in _CANDIDATE_COLUMNS]
        return Summary(title, facts, columns, self._rows()[:rows], len(self), self.notes)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each candidate's difference, with its interval.

        Args:
            ax: The axes to draw on. By default those of a new figure.

        Returns:
            The axes.
        """
        from tabrl.offline.plots import plot_differences

        first = self.estimates[0]
        found = ((one.difference, one.difference_interval) for one in self)
        differences = dict(zip(map(text_of, self.names), found))
        return plot_differences(differences, f"{first._unit} less that of {first._rival}", ax)


_CANDIDATE_COLUMNS = (
    "policy",
    "value",
    "low",
    "high",
    "difference",
    "difference_low",
    "difference_high",
    "verdict",
)


@dataclass(frozen=True, eq=False, repr=False)
class Improvement(Printable, Stored):
    """A policy fitted to a log, and an estimate from episodes that were kept out of its fits."""

    policy: Policy | Any  # a StepPolicy with a horizon; `Any` spares callers a check of the type
    logged: Floats  # the logged policy's probabilities, over the policy's pairs, step after step
    estimate: Estimate
    changed: tuple[UserLabel, ...]  # the states in which it departs from the logged policy
    min_visits: int
    remarks: tuple[str, ...]

    @property
    def value(self) -> float:
        """The estimated value, in the log's units."""
        return self.estimate.value

    @property
    def interval(self) -> Interval:
        """The interval of the value."""
        return self.estimate.interval

    @property
    def difference(self) -> float:
        """The value less that of the logged policy."""
        return self.estimate.difference

    @property
    def difference_interval(self) -> Interval:
        """The interval of the difference."""
        return self.estimate.difference_interval

    @property
    def verdict(self) -> Verdict:
        """Whether the estimate proves the policy better than the logged one."""
        return self.estimate.verdict

    @property
    def notes(self) -> list[str]:
        """How the policy was chosen, and the diagnostics of its estimate."""
        return [*self.remarks, *self.estimate.notes]

    def _steps(self) -> list[tuple[Policy, Floats]]:
        if isinstance(self.policy, StepPolicy):
            ends = np.cumsum([len(policy.pairs) for policy in self.policy])
            return list(zip(self.policy, np.split(self.logged, ends[:-1])))
        return [(self.policy, self.logged)]

    def to_frame(self) -> "pl.DataFrame":
        """Return the policy's table, with each action's probability under the logged policy."""
        import polars as pl

        logged = np.concatenate([weights[policy.taken] for policy, weights in self._steps()])
        return self.policy.to_frame().with_columns(pl.Series("logged", logged))

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Return what is printed: the verdict, the first ``rows`` changes and the notes."""
        table: list[tuple[object, ...]] = []
        moves = 0
        for step, (policy, logged) in enumerate(self._steps()):
            moved = np.flatnonzero(abs(policy.weights - logged) > SAME_WEIGHT)
            moves += len(moved)
            for i in moved[: rows - len(table)]:
                state, action = map(text_of, policy.pairs.label(i))
                table.append((step, state, action, float(logged[i]), float(policy.weights[i])))
        columns = ["step", "state", "action", "logged", "probability"]
        if not isinstance(self.policy, StepPolicy):
            columns = columns[1:]
            table = [row[1:] for row in table]

        states = f"{len(self.changed):,} of {np.count_nonzero(self._acts()):,} states"
        facts = {"verdict": self.verdict, **self.estimate.describe().facts}
        title = f"A policy that departs from the logged one in {states}"
        return Summary(title, facts, columns, table, moves, self.notes)

    def _acts(self) -> Flags:
        """Return (states,) whether the policy has advice at some step."""
        return np.asarray(np.any([policy.pairs.live for policy, _ in self._steps()], axis=0))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the weights behind the estimate, as ``Estimate.plot`` does."""
        return self.estimate.plot(ax)
