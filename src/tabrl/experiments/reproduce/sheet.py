"""What an experiment fills in: checks of measured against expected figures, and the panels of a picture."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import tabrl
from tabrl._core.arrays import Floats
from tabrl._core.summary import Printable, Summary
from tabrl.experiments.reproduce.panels import Panel, draw

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

ANSWERS: Mapping[str, Any] = json.loads(
    resources.files(__package__).joinpath("answers.json").read_bytes()
)
EXACT = 1e-6
STANDARD_ERRORS = 4
FEWEST_RUNS = 30  # for a mean to be near enough to normal
NO_LIMIT = 10**9  # on the steps of an episode


def decades(last: int) -> list[int]:
    """Return counts from 1 to ``10 ** last``, evenly spaced on a logarithmic scale."""
    return sorted({round(10 ** (k / 10)) for k in range(10 * last + 1)})


def all_optimal(solution: Any) -> dict[Any, dict[Any, float]]:
    """Return the policy that breaks ties among the optimal actions at random."""
    tied = {state: solution.optimal_actions(state) for state in solution.mdp.states}
    return {
        state: dict.fromkeys(actions, 1 / len(actions))
        for state, actions in tied.items()
        if actions
    }


class Check(NamedTuple):
    """A figure that must lie from ``low`` to ``high``. ``expected`` is None where only the range is known."""

    check: str
    expected: float | None
    low: float
    high: float
    measured: float

    @property
    def passed(self) -> bool:
        return self.low <= self.measured <= self.high

    def row(self) -> dict[str, object]:
        """Return the fields by name, with whether the check passed."""
        return self._asdict() | {"passed": self.passed}

    @property
    def allowed(self) -> str:
        if self.expected is not None:
            return f"± {self.high - self.expected:.2g}"
        if self.low == self.high:
            return f"= {self.low:.4g}"
        if math.isinf(self.high - self.low):
            return f"≥ {self.low:.4g}" if self.high == math.inf else f"≤ {self.high:.4g}"
        return f"{self.low:.4g} to {self.high:.4g}"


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

    def learn(self, source: Any, method: Any, **options: Any) -> Any:
        return tabrl.learn(source, method, seed=self.seed, **options)

    def follow(
        self, source: Any, method: Any, measure: Callable[[Any], Any], **options: Any
    ) -> tuple[Floats, Any]:
        """Learn, and return (runs, checkpoints) the ``measure`` of each run along the way, and the result.

        ``episodes`` or ``steps`` lists the checkpoints, of which the last is the budget.
        """
        unit = "steps" if "steps" in options else "episodes"
        checkpoints, options[unit] = options[unit], options[unit][-1]
        table = np.full((options["runs"], len(checkpoints)), np.nan)

        def watch(checkpoint: int, part: Any) -> None:
            table[part.first_run : part.first_run + part.runs, checkpoint] = measure(part)

        return table, self.learn(source, method, checkpoints=checkpoints, watch=watch, **options)

    def near(self, label: str, measured: Any, expected: Any, tolerance: float = EXACT) -> None:
        """Check a number, or a table by its worst entry."""
        measured, expected = np.broadcast_arrays(
            np.asarray(measured, float), np.asarray(expected, float)
        )
        worst = np.abs(measured - expected).argmax()  # a NaN counts as the worst
        label += f" (worst of {measured.size})" * (measured.size > 1)
        wanted, tolerance = expected.item(worst), float(tolerance)
        self.checks.append(
            Check(label, wanted, wanted - tolerance, wanted + tolerance, measured.item(worst))
        )

    def between(
        self, label: str, measured: Any, low: float = -math.inf, high: float = math.inf
    ) -> None:
        self.checks.append(Check(label, None, float(low), float(high), float(measured)))

    def mean(self, label: str, samples: Floats, reference: Sequence[float]) -> None:
        """Check the mean of (runs,) samples against the ``mean, sd, runs`` of another program's."""
        mean, sd, runs = reference
        self.near(
            label,
            np.mean(samples),
            mean,
            STANDARD_ERRORS * sd * math.sqrt(1 / len(samples) + 1 / runs),
        )

    def share(self, label: str, happened: Any, share: float, runs: float) -> None:
        """Check in what share of (runs,) something happened, against its share of another program's ``runs``.

        All of those runs, or none, does not make it certain: that gets the spread of a single exception.
        """
        rare = max(min(share, 1 - share), 1 / runs)
        self.mean(label, happened, (share, math.sqrt(rare * (1 - rare)), runs))

    def show(self, *panels: Panel) -> None:
        self.panels.extend(panels)

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    def figure(self) -> "Figure":
        return draw(self.title, self.panels)

    def to_frame(self) -> "pl.DataFrame":
        """Return ``check, expected, low, high, measured, passed``."""
        import polars as pl

        schema = {"check": str, **dict.fromkeys(Check._fields[1:], float), "passed": bool}
        return pl.DataFrame([(*check, check.passed) for check in self.checks], schema, orient="row")

    def describe(self, rows: int | None = None) -> Summary:
        columns = ("check", "expected", "allowed", "measured", "result")
        table = [
            (c.check, c.expected, c.allowed, c.measured, "ok" if c.passed else "FAILED")
            for c in self.checks
        ]
        return Summary(f"{self.name}: {self.title}", {}, columns, table[:rows], len(table))
