"""What an experiment fills in: checks of measured against expected figures, and plots."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

import tabrl
from tabrl._core.aliases import Label, UserInput
from tabrl._core.arrays import AnyArray, Floats
from tabrl._core.summary import Printable, Summary
from tabrl.experiments.reproduce.panels import Panel, draw
from tabrl.learning.methods.base import Learner
from tabrl.learning.results import Learned
from tabrl.planning.results import Solution

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

type Answers = Mapping[str, Any]  # a part of answers.json

ANSWERS: Answers = json.loads(resources.files(__package__).joinpath("answers.json").read_bytes())
EXACT = 1e-6  # how near an exact figure must come
TOL = 1e-9  # for the solver, so that its error is nothing beside that
STANDARD_ERRORS = 4  # a right mean then fails once in some 16,000 checks
FEWEST_RUNS = 30  # for a mean to be near enough to normal
NO_LIMIT = 10**9  # on the steps of an episode


def decades(last: int) -> list[int]:
    """Return counts from 1 to ``10 ** last``, evenly spaced on a logarithmic scale."""
    return sorted({round(10 ** (k / 10)) for k in range(10 * last + 1)})


def evenly(actions: Sequence[Label]) -> dict[Label, float]:
    """Return an equal probability for each action."""
    return dict.fromkeys(actions, 1 / len(actions))


def all_optimal(solution: Solution) -> dict[Label, dict[Label, float]]:
    """Return the policy that breaks ties among the optimal actions at random."""
    tied = {state: solution.optimal_actions(state) for state in solution.mdp.states}
    return {state: evenly(actions) for state, actions in tied.items() if actions}


class Check(NamedTuple):
    """A figure that must lie from ``low`` to ``high``."""

    check: str
    expected: float | None  # None where only the range is known
    low: float
    high: float
    measured: float

    @property
    def passed(self) -> bool:
        return self.low <= self.measured <= self.high

    @property
    def allowed(self) -> str:
        """The range, for reading."""
        if self.expected is not None:
            return f"± {self.high - self.expected:.2g}"
        if self.low == self.high:
            return f"= {self.low:.4g}"
        if self.high == math.inf:
            return f"≥ {self.low:.4g}"
        if self.low == -math.inf:
            return f"≤ {self.high:.4g}"
        return f"{self.low:.4g} to {self.high:.4g}"

    def row(self) -> dict[str, object]:
        """Return the fields by name, with whether the check passed."""
        return self._asdict() | {"passed": self.passed}


@dataclass(frozen=True, repr=False)
class Sheet(Printable):
    """One experiment's checks and panels."""

    name: str
    title: str
    seed: int = 0
    quick: bool = False
    checks: list[Check] = field(default_factory=list)
    panels: list[Panel] = field(default_factory=list)

    def runs(self, full: int, fewest: int = FEWEST_RUNS) -> int:
        """Return how many runs to take."""
        return max(full // 10, fewest) if self.quick else full

    def learn(self, source: UserInput, method: Learner, **options: UserInput) -> Learned:
        """Learn with the experiment's seed."""
        return tabrl.learn(source, method, seed=self.seed, **options)

    def follow(
        self,
        source: UserInput,
        method: Learner,
        measure: Callable[[Learned], AnyArray],
        checkpoints: Sequence[int],
        *,
        runs: int,
        unit: Literal["episodes", "steps"] = "episodes",
        **options: UserInput,
    ) -> tuple[Floats, Learned]:
        """Learn up to the last checkpoint. Return (runs, checkpoints) a measure, and the result."""
        table = np.full((runs, len(checkpoints)), np.nan)

        def watch(checkpoint: int, batch: Learned) -> None:
            values = measure(batch)
            table[batch.first_run : batch.first_run + len(values), checkpoint] = values

        options[unit] = checkpoints[-1]
        options |= {"runs": runs, "checkpoints": checkpoints, "watch": watch}
        return table, self.learn(source, method, **options)

    def near(
        self, label: str, measured: ArrayLike, expected: ArrayLike, tolerance: float = EXACT
    ) -> None:
        """Check a number, or a table by its worst entry."""
        measured = np.asarray(measured, float)
        expected = np.asarray(expected, float)
        measured, expected = np.broadcast_arrays(measured, expected)
        worst = np.abs(measured - expected).argmax()  # a NaN counts as the worst
        if measured.size > 1:
            label += f" (worst of {measured.size})"
        wanted = expected.item(worst)
        low = float(wanted - tolerance)
        high = float(wanted + tolerance)
        self.checks.append(Check(label, wanted, low, high, measured.item(worst)))

    def equal(self, label: str, measured: ArrayLike, expected: ArrayLike) -> None:
        """Check counts or choices, which must be exactly right."""
        self.near(label, measured, expected, tolerance=0)

    def between(
        self, label: str, measured: SupportsFloat, low: float = -math.inf, high: float = math.inf
    ) -> None:
        """Check a number of which only the range is known."""
        self.checks.append(Check(label, None, float(low), float(high), float(measured)))

    def mean(self, label: str, samples: AnyArray, reference: Sequence[float]) -> None:
        """Check the mean of (runs,) samples against the ``mean, sd, runs`` of another program's."""
        mean, sd, runs = reference
        tolerance = STANDARD_ERRORS * sd * math.sqrt(1 / len(samples) + 1 / runs)
        self.near(label, np.mean(samples), mean, tolerance)

    def share(self, label: str, happened: AnyArray, share: float, runs: float) -> None:
        """Check in what share of (runs,) something happened, against another program's ``runs``.

        All of those runs, or none, does not make it certain: that gets the spread of one exception.
        """
        rare = max(min(share, 1 - share), 1 / runs)
        sd = math.sqrt(rare * (1 - rare))
        self.mean(label, happened, (share, sd, runs))

    def show(self, panel: Panel) -> None:
        """Add a panel to the figure."""
        self.panels.append(panel)

    @property
    def failures(self) -> list[Check]:
        """The checks that did not pass."""
        return [check for check in self.checks if not check.passed]

    def figure(self) -> "Figure":
        """Return the experiment's plots."""
        return draw(self.title, self.panels)

    def to_frame(self) -> "pl.DataFrame":
        """Return the columns ``check, expected, low, high, measured, passed``."""
        import polars as pl

        numbers = dict.fromkeys(("expected", "low", "high", "measured"), float)
        schema = {"check": str, **numbers, "passed": bool}
        return pl.DataFrame([check.row() for check in self.checks], schema)

    def describe(self, rows: int | None = None) -> Summary:
        """Return the table of checks, by default whole."""
        columns = ("check", "expected", "allowed", "measured", "result")
        table = []
        for check in self.checks:
            result = "ok" if check.passed else "FAILED"
            table.append((check.check, check.expected, check.allowed, check.measured, result))
        return Summary(f"{self.name}: {self.title}", {}, columns, table[:rows], len(table))
