"""What ``sensitivity`` returns."""

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.aliases import UserLabel
from tabrl._core.arrays import Flags, Floats, Integers, sums_by
from tabrl._core.labels import text_of
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl.errors import InputError, UnknownLabelError
from tabrl.io.archive.checks import require
from tabrl.io.archive.saveable import Stored
from tabrl.model.data import unit_of
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy
from tabrl.planning.results import Evaluation
from tabrl.planning.sparse import NONE
from tabrl.uncertainty.basis import Basis
from tabrl.uncertainty.discount import Break, discount_range
from tabrl.uncertainty.draws import DRAWS, Draws
from tabrl.uncertainty.ranges import ENDLESS, NO_RIVAL, SWING, End, Numbers, numbers_of
from tabrl.uncertainty.variation import Variation, variation

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

type Interval = tuple[float, float]

TAILS = (0.025, 0.975)
BARS = 12  # that a tornado chart has room to name
# Outcomes, above which printing leaves out what takes hundreds of linear solves or a simulation.
LARGE = 500_000


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Printable, Stored):
    """How far the best policy of a model can be trusted, in the model's units.

    A range holds while all other numbers stay as they are. A probability moves with the rest of its
    row rescaled. What needs counts is None for a model that has none.

    Attributes:
        advice: The best policy, with its values.
        baseline: The second policy with its values, if one was given.
        draws: The start values in each draw of the model: ``advice``, ``best`` and ``baseline``.
        over: The steps of the plain total that ``variation`` describes, if they were given.
        seed: It repeats the draws.
    """

    advice: Evaluation
    baseline: Evaluation | None
    draws: Draws | None
    over: int | None
    seed: int

    @property
    def mdp(self) -> MDP:
        """The model."""
        return self.advice.mdp

    @property
    def policy(self) -> Policy:
        """The best policy."""
        return self.advice.policy

    @property
    def start_value(self) -> float:
        """Its value from the start, or its reward per step."""
        return self.mdp.sign * self._basis.start_value + 0.0

    @property
    def saving(self) -> float | None:
        """By how much it beats the baseline."""
        if self.baseline is None:
            return None
        saving = self.mdp.sign * (self.advice.start_value - self.baseline.start_value)
        error = self.advice.start_error_bound + self.baseline.start_error_bound
        return saving if saving > error else 0.0

    def reward_range(self, state: UserLabel, action: UserLabel) -> Interval:
        """Find the range of a pair's expected reward or cost in which the policy stays best.

        Args:
            state: Its label.
            action: Its label.

        Returns:
            The least and the greatest, which may be infinite.

        Raises:
            InputError: There is no such pair, or the state is a dead end.
        """
        return self._range(self.mdp.pairs.index(state, action))

    def probability_range(
        self, state: UserLabel, action: UserLabel, next_state: UserLabel
    ) -> Interval:
        """Find the range of a probability in which the policy stays best.

        Args:
            state: Its label.
            action: Its label.
            next_state: Its label.

        Returns:
            The least and the greatest, from 0 to 1.

        Raises:
            InputError: That is not exactly one outcome, it is certain, or the state is a dead end.
        """
        return self._range(self._number(state, action, next_state))

    def derivative(self, state: UserLabel, action: UserLabel, *next_state: UserLabel) -> float:
        """Find the derivative of the start value in a pair's reward or cost, or in a probability.

        Args:
            state: Its label.
            action: Its label.
            *next_state: For a probability, the label of its next state.

        Returns:
            The derivative, with the policy held as it is.

        Raises:
            InputError: There is no such number, or it is a probability of 1.
        """
        if next_state:
            return float(self._numbers.derivative[self._number(state, action, *next_state)])
        return float(self._numbers.derivative[self.mdp.pairs.index(state, action)])

    @property
    def discount_range(self) -> Interval | None:
        """The discounts at which the policy stays best. None for average reward."""
        if self.advice.criterion.average:
            return None
        low, high = self._discount_breaks
        return low.discount, high.discount

    @property
    def interval(self) -> Interval | None:
        """The 95% interval over the draws of the start value or, with a baseline, of the saving."""
        return None if self.draws is None else _interval(self._drawn(self.draws))

    @property
    def value_interval(self) -> Interval | None:
        """The 95% interval of the start value, with or without a baseline."""
        return None if self.draws is None else _interval(self.draws.advice)

    @property
    def optimal_share(self) -> float | None:
        """The share of the draws in which the policy is best in every state."""
        return None if self.draws is None else self.draws.optimal_share

    @property
    def information_value(self) -> float | None:
        """What knowing the true model would gain over following the policy, on average."""
        if self.draws is None:
            return None
        return float(np.abs(self.draws.best - self.draws.advice).mean())

    def action_shares(self, state: UserLabel) -> dict[UserLabel, float] | None:
        """Find how often each action of a state is best, over the draws.

        Args:
            state: Its label.

        Returns:
            Each action's share. Actions that tie all count.

        Raises:
            UnknownLabelError: There is no such state.
        """
        own = self.mdp.pairs.of(state)
        if self.draws is None:
            return None
        return dict(zip(self.mdp.legal_actions(state), self.draws.best_share[own].tolist()))

    @property
    def worth_observing(self) -> list[tuple[UserLabel, UserLabel]] | None:
        """The pairs whose doubt matters, from that where one more observation helps most."""
        if self.draws is None:
            return None
        return [self.mdp.pairs.label(pair) for pair in self._by_need(self.draws).tolist()]

    @functools.cached_property
    def variation(self) -> Variation | None:
        """How much the policy's total varies. For average reward it needs ``over``."""
        if self.over is not None:
            plain = self.mdp.with_discount(1)
            return variation(plain, self.policy, horizon=self.over, seed=self.seed)
        if self.advice.criterion.average:
            return None
        return variation(self.mdp, self.policy, seed=self.seed)

    @property
    def variation_shown(self) -> Variation | None:
        """The ``variation`` that printing shows: None if it is slow or impossible to find."""
        if self.is_large or self._why_no_variation:
            return None
        return self.variation

    @property
    def is_large(self) -> bool:
        """Whether printing leaves out ``discount_range`` and ``variation``, to save time."""
        return self.mdp.outcome_count > LARGE

    @property
    def notes(self) -> list[str]:
        """Sentences on how the input was read, and on what the answers leave out."""
        notes = list(self.advice.notes)
        basis = self._basis
        ranged = np.count_nonzero(~np.isnan(self._numbers.low.limit[np.flatnonzero(basis.taken)]))
        if ranged < basis.taken.sum():
            notes.append(
                f"The model is large, so the advised action's numbers have ranges in only the "
                f"{ranged:,} of {basis.taken.sum():,} states that matter most. In Python, "
                "reward_range and probability_range find any other."
            )
        if self.is_large:
            notes.append(
                "To save time, the range of the discount and the variation of the total are left "
                "out. In Python, ask for discount_range and variation."
            )
        elif self._why_no_variation:
            notes.append(f"The variation of the total is left out. {self._why_no_variation}")
        if basis.dead.any():
            notes.append("The numbers of dead ends have no ranges.")
        return notes + self._notes_on_draws()

    def to_frame(self) -> "pl.DataFrame":
        """Tabulate every number, from the nearest to changing the advice.

        Returns:
            The columns ``number, state, action, next_state, value, low, high, margin, derivative,
            swing``, and the action that takes over at each end: ``low_state, low_action,
            high_state, high_action``. With draws, also ``observations, best_share, loss, variance``
            on the row of each pair's reward or cost.
        """
        import polars as pl

        from tabrl.io.tables.labels import label_column

        mdp = self.mdp
        numbers = self._numbers
        order = self._by_margin
        pair = numbers.pair[order]
        is_reward = order < len(mdp.pairs)
        next_state = np.append(np.full(len(mdp.pairs), -1), mdp.next_state)[order]
        columns: dict[str, object] = {
            "number": np.where(is_reward, unit_of(mdp.in_costs), "probability"),
            "state": label_column(mdp.states, mdp.pairs.state[pair]),
            "action": label_column(mdp.actions, mdp.pairs.action[pair]),
            "next_state": label_column(mdp.states, next_state),
            "value": numbers.value[order],
            "low": numbers.low.limit[order],
            "high": numbers.high.limit[order],
            "margin": self._margins[order],
            "derivative": numbers.derivative[order],
            "swing": numbers.swing[order],
        }
        for side, end in ("low", numbers.low), ("high", numbers.high):
            rival = np.maximum(end.rival[order], NO_RIVAL)
            state = np.append(mdp.pairs.state, -1)[rival]
            action = np.append(mdp.pairs.action, -1)[rival]
            columns[f"{side}_state"] = label_column(mdp.states, state)
            columns[f"{side}_action"] = label_column(mdp.actions, action)
        if self.draws is not None:
            by_pair = {
                "observations": self._observations,
                "best_share": self.draws.best_share,
                "loss": self.draws.loss,
                "variance": self.draws.variance,
            }
            columns |= {name: np.where(is_reward, x[pair], np.nan) for name, x in by_pair.items()}
        return pl.DataFrame(columns, nan_to_null=True)

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise the result, as printing it does.

        Args:
            rows: The most numbers to list.

        Returns:
            The policy's worth, how sure it is, and the numbers nearest to changing it.
        """
        nearest = self.describe_ranges(rows)
        return Summary(
            title=f"How sure the best policy is: {self.advice.criterion.describe(self.mdp)}",
            facts=self._facts(),
            columns=nearest.columns,
            rows=nearest.rows,
            total_rows=nearest.total_rows,
            notes=self.notes,
        )

    def describe_ranges(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise how wrong each number may be.

        Args:
            rows: The most numbers to list.

        Returns:
            Those that can change the advice, from the nearest to doing so.
        """
        numbers = self._numbers
        is_listed = self._is_shown & np.isfinite(self._margins)
        order = self._by_margin[is_listed[self._by_margin]]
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

    def describe_derivatives(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise what matters most.

        Args:
            rows: The most numbers to list.

        Returns:
            Those that move the start value, from the one that moves it most.
        """
        numbers = self._numbers
        order = self._by_swing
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

    def describe_draws(self, rows: int = ROWS_SHOWN) -> Summary | None:
        """Summarise where the doubt lies.

        Args:
            rows: The most pairs to list.

        Returns:
            Each pair's evidence, from the one that most deserves more observations.
        """
        draws = self.draws
        if draws is None:
            return None
        needy = self._by_need(draws)
        order = np.append(needy, np.setdiff1d(np.arange(len(self.mdp.pairs)), needy))
        loss = draws.loss / (draws.loss.sum() or 1)
        variance = draws.variance / (draws.variance.sum() or 1)
        table = [
            (
                *map(text_of, self.mdp.pairs.label(pair)),
                float(self._observations[pair]),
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

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a tornado chart of the numbers that move the start value most.

        Args:
            ax: The axes to draw on. The default is those of a new figure.

        Returns:
            The axes.
        """
        from tabrl.display.uncertainty import plot_tornado

        swing = self._numbers.swing
        has_bar = np.isfinite(swing) & (swing != 0)
        shown = self._by_swing[has_bar[self._by_swing]][:BARS]
        names = [self._name(i) for i in shown.tolist()]
        return plot_tornado(names, swing[shown], SWING, f"change of {self._value_name}", ax)

    def plot_draws(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a histogram of the start value or the saving over the draws, with its interval.

        Args:
            ax: The axes to draw on. The default is those of a new figure.

        Returns:
            The axes.

        Raises:
            InputError: The model has no counts.
        """
        from tabrl.display.uncertainty import plot_distribution

        if self.draws is None:
            raise InputError("There are no draws, since the model did not come from counts.")
        drawn = self._drawn(self.draws)
        chances = np.full(len(drawn), 1 / len(drawn))
        centre = self.start_value if self.saving is None else self.saving
        label = self._value_name if self.saving is None else self._saving_name
        names = "as fitted", "95% of draws"
        return plot_distribution(drawn, chances, centre, _interval(drawn), names, label, ax)

    def check_loaded(self) -> None:
        """Check the fields of a result that was just read from a file.

        Raises:
            ValueError: They are not safe to hand to compiled code.
        """
        require(isinstance(self.advice, Evaluation), "the advice is missing")
        require(isinstance(self.policy, Policy), "the advice has a horizon")
        require(self.policy.choice is not None, "the advice is not deterministic")
        require(not self.mdp.is_compact, "the outcomes are not written out")

    @functools.cached_property
    def _basis(self) -> Basis:
        dead = np.isinf(self.advice.values)
        return Basis.of(self.policy, self.mdp, dead, average=self.advice.criterion.average)

    @functools.cached_property
    def _why_no_variation(self) -> str | None:
        try:
            _ = self.variation
        except InputError as error:
            return str(error)
        return None

    @functools.cached_property
    def _numbers(self) -> Numbers:
        return numbers_of(self._basis)

    @functools.cached_property
    def _discount_breaks(self) -> tuple[Break, Break]:
        system = self._basis.system
        choice = np.full(system.size, NONE, np.uint32)
        choice[system.live] = self.policy.taken
        return discount_range(system, choice)

    @functools.cached_property
    def _margins(self) -> Floats:
        """The least change of each number that changes the advice, as a share of its scale."""
        numbers = self._numbers
        distance = np.full(len(numbers.value), np.inf)
        for end in numbers.low, numbers.high:
            to_end = np.where(end.rival == NO_RIVAL, np.inf, np.abs(end.limit - numbers.value))
            distance = np.minimum(distance, to_end)
        distance[np.isnan(numbers.low.limit)] = np.nan
        typical = np.abs(self.mdp.reward).mean() or 1.0  # stands in for a reward of 0
        return distance / np.where(numbers.scale == 0, typical, numbers.scale)

    @property
    def _can_move(self) -> Flags:
        """Whether each number is anything but a probability of 1."""
        return np.append(np.ones(len(self.mdp.pairs), np.bool_), self.mdp.probability < 1)

    @functools.cached_property
    def _by_margin(self) -> Integers:
        order = np.argsort(self._margins, kind="stable")
        return order[self._can_move[order]]

    @functools.cached_property
    def _is_shown(self) -> Flags:
        """Whether each number is worth listing. In a row of two, the rarer stands for both."""
        mdp = self.mdp
        first = mdp.first_outcome[:-1][mdp.row_sizes == 2].astype(np.int64)
        likelier = first + (mdp.probability[first] <= mdp.probability[first + 1])
        is_shown = self._can_move
        is_shown[len(mdp.pairs) + likelier] = False
        return is_shown

    @functools.cached_property
    def _by_swing(self) -> Integers:
        moving = np.flatnonzero(self._is_shown & (self._numbers.derivative != 0))
        return moving[np.argsort(-np.abs(self._numbers.swing[moving]), kind="stable")]

    @functools.cached_property
    def _observations(self) -> Floats:
        assert self.mdp.counts is not None
        return sums_by(self._basis.pair_of, self.mdp.counts)

    def _by_need(self, draws: Draws) -> Integers:
        """Rank pairs by the loss, and then the variance, that one more observation removes."""
        removed = 1 / (self._observations + 2)  # the share of a Dirichlet's variance
        order = np.lexsort((-removed * draws.variance, -removed * draws.loss))
        return order[(draws.loss + draws.variance)[order] > 0]

    def _drawn(self, draws: Draws) -> Floats:
        if draws.baseline is None:
            return draws.advice
        return self.mdp.sign * (draws.advice - draws.baseline) + 0.0

    def _number(self, state: UserLabel, action: UserLabel, next_state: UserLabel) -> int:
        """Return the position of a probability among the numbers."""
        mdp = self.mdp
        pair = mdp.pairs.index(state, action)
        own = np.arange(mdp.first_outcome[pair], mdp.first_outcome[pair + 1])
        found = own[mdp.next_state[own] == mdp.states.index(next_state)]
        move = f"The action {action!r} in state {state!r}"
        if not len(found):
            raise UnknownLabelError(f"{move} never leads to {next_state!r}.")
        if len(found) > 1:
            raise InputError(
                f"{move} has {len(found):,} outcomes that lead to {next_state!r}. to_frame() has "
                "a row for each."
            )
        if mdp.probability[found[0]] == 1:
            raise InputError(
                f"{move} always leads to {next_state!r}, so its row has no rest to rescale. Give "
                "the other outcome that you fear a small probability."
            )
        return len(mdp.pairs) + int(found[0])

    def _range(self, number: int) -> Interval:
        numbers = self._numbers
        s = int(self.mdp.pairs.state[numbers.pair[number]])
        if self._basis.dead[s]:
            raise InputError(
                f"State {self.mdp.states[s]!r} is a dead end, so its numbers have no ranges."
            )
        if math.isnan(numbers.low.limit[number]):
            numbers = numbers_of(self._basis, np.array([s]))
        return float(numbers.low.limit[number]), float(numbers.high.limit[number])

    @property
    def _value_name(self) -> str:
        if self.advice.criterion.average:
            return f"{unit_of(self.mdp.in_costs)} per step"
        return f"start {self.advice.value_name}"

    @property
    def _saving_name(self) -> str:
        return "saving" if self.mdp.in_costs else "gain"

    def _name(self, number: int) -> str:
        mdp = self.mdp
        pair = self._pair_name(int(self._numbers.pair[number]))
        if number < len(mdp.pairs):
            return f"{unit_of(mdp.in_costs)} of {pair}"
        next_state = mdp.states[mdp.next_state[number - len(mdp.pairs)]]
        return f"chance of {_called('state', next_state)} after {pair}"

    def _pair_name(self, pair: int) -> str:
        state, action = self.mdp.pairs.label(pair)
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
        facts: dict[str, object] = {self._value_name: self.start_value}
        if self.draws is not None:
            facts["its 95% interval"] = _span(_interval(self.draws.advice))
        if self.baseline is not None:
            facts[f"{self._saving_name} over the baseline"] = self.saving
        if self.draws is not None:
            if self.baseline is not None:
                span = _span(_interval(self._drawn(self.draws)))
                facts[f"the {self._saving_name}'s 95% interval"] = span
            facts["best in"] = f"{self.optimal_share:.1%} of {len(self.draws.advice):,} draws"
            facts["perfect information is worth"] = f"{self.information_value:.3g}"
            needy = self._by_need(self.draws)
            if len(needy):
                facts["observe next"] = self._pair_name(int(needy[0]))
        if len(self._by_swing):
            facts["matters most"] = self._name(int(self._by_swing[0]))
        if self.is_large:
            return facts
        if not self.advice.criterion.average:
            low, high = (self._limit(*end) for end in self._discount_breaks)
            facts["holds for discounts"] = f"{low} to {high}"
        spread = self.variation_shown
        if spread is not None:
            total = "the total" if self.over is None else f"the total of {self.over:,} steps"
            band = spread.percentile(5), spread.percentile(95)
            facts[f"standard deviation of {total}"] = f"{spread.std:.5g}"
            facts["its 5th to 95th percentile"] = _span(band)
        return facts

    def _notes_on_draws(self) -> list[str]:
        if self.draws is None:
            return [
                "To learn how often the policy is best, give the model a column 'count' in place "
                "of 'probability'."
            ]
        notes = [
            f"The draws have the seed {self.seed}.",
            "They give no chance to an outcome that was never seen.",
        ]
        if self.mdp.reward_std is not None:
            notes.append(f"The mean of each noisy {unit_of(self.mdp.in_costs)} is drawn too.")
        count = len(self.draws.advice)
        if count < DRAWS:
            error = 1 / math.sqrt(count)  # two standard errors, at the most
            notes.append(f"With {count:,} draws, a share may be off by {100 * error:.2g} points.")
        return notes


def _called(kind: str, label: UserLabel) -> str:
    """Name a state or action in a sentence, where a bare number would read as an amount."""
    return label if isinstance(label, str) else f"{kind} {text_of(label)}"


def _interval(drawn: Floats) -> Interval:
    low, high = np.quantile(drawn, TAILS).tolist()
    return low, high


def _span(interval: Interval) -> str:
    return " to ".join(f"{_brief(end, 4):.7g}" for end in interval)


def _brief(number: float, digits: int = 5) -> float:
    return float(f"{number:.{digits}g}")
