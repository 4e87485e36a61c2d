"""A ``Sensitivity`` in words, tables and pictures."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from tabrl._core.aliases import UserLabel
from tabrl._core.labels import text_of
from tabrl._core.summary import Summary
from tabrl.errors import InputError
from tabrl.model.data import unit_of
from tabrl.planning.results import Evaluation
from tabrl.uncertainty.draws import DRAWS, Draws
from tabrl.uncertainty.ranges import ENDLESS, NO_RIVAL, SWING, End
from tabrl.uncertainty.rankings import Interval, Rankings, interval_of
from tabrl.uncertainty.variation import Variation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BARS = 12  # that a tornado chart has room to name


class Findings(Protocol):
    """What is shown of a ``Sensitivity``, which describes each of these."""

    @property
    def advice(self) -> Evaluation: ...
    @property
    def baseline(self) -> Evaluation | None: ...
    @property
    def draws(self) -> Draws | None: ...
    @property
    def over(self) -> int | None: ...
    @property
    def seed(self) -> int: ...
    @property
    def start_value(self) -> float: ...
    @property
    def saving(self) -> float | None: ...
    @property
    def optimal_share(self) -> float | None: ...
    @property
    def information_value(self) -> float | None: ...
    @property
    def variation_shown(self) -> Variation | None: ...
    @property
    def is_large(self) -> bool: ...


@dataclass(frozen=True, eq=False)
class Printer:
    """Names a result's numbers, and lays them out."""

    result: Findings
    ranked: Rankings
    why_no_variation: Callable[[], str | None]  # which is slow to find out

    def summary(self, rows: int) -> Summary:
        """Return the policy's worth, how sure it is, and the numbers nearest to changing it."""
        nearest = self.ranges(rows)
        criterion = self.result.advice.criterion.describe(self.ranked.mdp)
        return Summary(
            title=f"How sure the best policy is: {criterion}",
            facts=self._facts(),
            columns=nearest.columns,
            rows=nearest.rows,
            total_rows=nearest.total_rows,
            notes=self.notes(),
        )

    def ranges(self, rows: int) -> Summary:
        numbers = self.ranked.numbers
        is_listed = self.ranked.is_shown & np.isfinite(self.ranked.margins)
        order = self.ranked.by_margin[is_listed[self.ranked.by_margin]]
        table = [
            (
                self._name(i),
                _brief(numbers.value[i]),
                self._end(numbers.low, i),
                self._end(numbers.high, i),
            )
            for i in order[:rows].tolist()
        ]
        columns = ["number", "now", "may fall to", "may rise to"]
        return Summary("How wrong may a number be?", {}, columns, table, len(order))

    def derivatives(self, rows: int) -> Summary:
        numbers = self.ranked.numbers
        order = self.ranked.by_swing
        table = [
            (
                self._name(i),
                *map(_brief, (numbers.value[i], numbers.derivative[i], numbers.swing[i])),
            )
            for i in order[:rows].tolist()
        ]
        columns = ["number", "now", "derivative", f"effect of {SWING:.0%} more"]
        note = (
            "The derivative is the effect of one unit more. A chance above a half has less room, "
            f"so it moves by {SWING:.0%} of the chance of anything else."
        )
        return Summary("What matters most?", {}, columns, table, len(order), [note])

    def evidence(self, rows: int) -> Summary | None:
        draws = self.result.draws
        if draws is None:
            return None
        needy = self.ranked.by_need(draws)
        order = np.append(needy, np.setdiff1d(np.arange(len(self.ranked.mdp.pairs)), needy))
        loss = draws.loss / (draws.loss.sum() or 1)
        variance = draws.variance / (draws.variance.sum() or 1)
        table = [
            (
                *map(text_of, self.ranked.mdp.pairs.label(pair)),
                float(self.ranked.observations[pair]),
                *(f"{share[pair]:.1%}" for share in (draws.best_share, loss, variance)),
            )
            for pair in order[:rows].tolist()
        ]
        columns = ["state", "action", "seen", "best in", "share of loss", "share of variance"]
        note = (
            "The loss is what following this policy gives up against each model's own best. The "
            "variance is that of the policy's worth. One more observation helps most at the top."
        )
        return Summary("What deserves more observations?", {}, columns, table, len(order), [note])

    def notes(self) -> list[str]:
        notes = list(self.result.advice.notes)
        basis = self.ranked.basis
        ranged = np.count_nonzero(
            ~np.isnan(self.ranked.numbers.low.limit[np.flatnonzero(basis.taken)])
        )
        if ranged < basis.taken.sum():
            notes.append(
                f"The model is large, so the advised action's numbers have ranges in only the "
                f"{ranged:,} of {basis.taken.sum():,} states that matter most. In Python, "
                "reward_range and probability_range find any other."
            )
        if self.result.is_large:
            notes.append(
                "To save time, the range of the discount and the variation of the total are left "
                "out. In Python, ask for discount_range and variation."
            )
        elif self.why_no_variation():
            notes.append(f"The variation of the total is left out. {self.why_no_variation()}")
        if basis.dead.any():
            notes.append("The numbers of dead ends have no ranges.")
        return notes + self._notes_on_draws()

    def tornado(self, ax: "Axes | None") -> "Axes":
        from tabrl.display.uncertainty import plot_tornado

        swing = self.ranked.numbers.swing
        has_bar = np.isfinite(swing) & (swing != 0)
        shown = self.ranked.by_swing[has_bar[self.ranked.by_swing]][:BARS]
        names = [self._name(i) for i in shown.tolist()]
        return plot_tornado(names, swing[shown], SWING, f"change of {self._value_name}", ax)

    def histogram(self, ax: "Axes | None") -> "Axes":
        from tabrl.display.uncertainty import plot_distribution

        if self.result.draws is None:
            raise InputError("There are no draws, since the model did not come from counts.")
        drawn = self.ranked.drawn(self.result.draws)
        chances = np.full(len(drawn), 1 / len(drawn))
        centre = self.result.start_value if self.result.saving is None else self.result.saving
        label = self._value_name if self.result.saving is None else self._saving_name
        names = "as fitted", "95% of draws"
        return plot_distribution(drawn, chances, centre, interval_of(drawn), names, label, ax)

    @property
    def _value_name(self) -> str:
        if self.result.advice.criterion.average:
            return f"{unit_of(self.ranked.mdp.in_costs)} per step"
        return f"start {self.result.advice.value_name}"

    @property
    def _saving_name(self) -> str:
        return "saving" if self.ranked.mdp.in_costs else "gain"

    def _name(self, number: int) -> str:
        mdp = self.ranked.mdp
        pair = self._pair_name(int(self.ranked.numbers.pair[number]))
        if number < len(mdp.pairs):
            return f"{unit_of(mdp.in_costs)} of {pair}"
        next_state = mdp.states[mdp.next_state[number - len(mdp.pairs)]]
        return f"chance of {_called('state', next_state)} after {pair}"

    def _pair_name(self, pair: int) -> str:
        state, action = self.ranked.mdp.pairs.label(pair)
        return f"{_called('action', action)} in {_called('state', state)}"

    def _end(self, end: End, number: int) -> str:
        return self._limit(float(end.limit[number]), int(end.rival[number]))

    def _limit(self, limit: float, rival: int) -> str:
        """Say where a range ends, and what happens beyond."""
        if math.isinf(limit):
            return "any"
        if rival == NO_RIVAL:
            return f"{limit:.5g}"
        beyond = "no finite total" if rival == ENDLESS else self._pair_name(rival)
        return f"{limit:.5g} (then {beyond})"

    def _facts(self) -> dict[str, object]:
        facts: dict[str, object] = {self._value_name: self.result.start_value}
        if self.result.draws is not None:
            facts["its 95% interval"] = _span(interval_of(self.result.draws.advice))
        if self.result.baseline is not None:
            facts[f"{self._saving_name} over the baseline"] = self.result.saving
        if self.result.draws is not None:
            if self.result.baseline is not None:
                span = _span(interval_of(self.ranked.drawn(self.result.draws)))
                facts[f"the {self._saving_name}'s 95% interval"] = span
            facts["best in"] = (
                f"{self.result.optimal_share:.1%} of {len(self.result.draws.advice):,} draws"
            )
            facts["perfect information is worth"] = f"{self.result.information_value:.3g}"
            needy = self.ranked.by_need(self.result.draws)
            if len(needy):
                facts["observe next"] = self._pair_name(int(needy[0]))
        if len(self.ranked.by_swing):
            facts["matters most"] = self._name(int(self.ranked.by_swing[0]))
        if self.result.is_large:
            return facts
        if not self.result.advice.criterion.average:
            low, high = (self._limit(*end) for end in self.ranked.discount_breaks)
            facts["holds for discounts"] = f"{low} to {high}"
        spread = self.result.variation_shown
        if spread is not None:
            total = (
                "the total"
                if self.result.over is None
                else f"the total of {self.result.over:,} steps"
            )
            band = spread.percentile(5), spread.percentile(95)
            facts[f"standard deviation of {total}"] = f"{spread.std:.5g}"
            facts["its 5th to 95th percentile"] = _span(band)
        return facts

    def _notes_on_draws(self) -> list[str]:
        if self.result.draws is None:
            return [
                "To learn how often the policy is best, give the model a column 'count' in place "
                "of 'probability'."
            ]
        notes = [
            f"The draws have the seed {self.result.seed}.",
            "They give no chance to an outcome that was never seen.",
        ]
        if self.ranked.mdp.reward_std is not None:
            notes.append(
                f"The mean of each noisy {unit_of(self.ranked.mdp.in_costs)} is drawn too."
            )
        count = len(self.result.draws.advice)
        if count < DRAWS:
            error = 1 / math.sqrt(count)  # two standard errors, at the most
            notes.append(f"With {count:,} draws, a share may be off by {100 * error:.2g} points.")
        return notes


def _called(kind: str, label: UserLabel) -> str:
    """Name a state or action in a sentence, where a bare number would read as an amount."""
    return label if isinstance(label, str) else f"{kind} {text_of(label)}"


def _span(interval: Interval) -> str:
    return " to ".join(f"{_brief(end, 4):.7g}" for end in interval)


def _brief(number: float, digits: int = 5) -> float:
    return float(f"{number:.{digits}g}")
