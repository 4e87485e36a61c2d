"""What ``sensitivity`` returns."""

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.aliases import UserLabel
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl.errors import InputError, UnknownLabelError
from tabrl.io.archive.checks import require
from tabrl.io.archive.saveable import Stored
from tabrl.model.data import unit_of
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy
from tabrl.planning.results import Evaluation
from tabrl.uncertainty.basis import Basis
from tabrl.uncertainty.draws import Draws
from tabrl.uncertainty.printing import Printer
from tabrl.uncertainty.ranges import NO_RIVAL, numbers_of
from tabrl.uncertainty.rankings import Interval, Rankings, interval_of
from tabrl.uncertainty.variation import Variation, variation

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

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
        return self.mdp.sign * self._ranked.basis.start_value + 0.0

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
            return float(self._ranked.numbers.derivative[self._number(state, action, *next_state)])
        return float(self._ranked.numbers.derivative[self.mdp.pairs.index(state, action)])

    @property
    def discount_range(self) -> Interval | None:
        """The discounts at which the policy stays best. None for average reward."""
        if self.advice.criterion.average:
            return None
        low, high = self._ranked.discount_breaks
        return low.discount, high.discount

    @property
    def interval(self) -> Interval | None:
        """The 95% interval over the draws of the start value or, with a baseline, of the saving."""
        return None if self.draws is None else interval_of(self._ranked.drawn(self.draws))

    @property
    def value_interval(self) -> Interval | None:
        """The 95% interval of the start value, with or without a baseline."""
        return None if self.draws is None else interval_of(self.draws.advice)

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
        return [self.mdp.pairs.label(pair) for pair in self._ranked.by_need(self.draws).tolist()]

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
        return self._printer.notes()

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
        numbers = self._ranked.numbers
        order = self._ranked.by_margin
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
            "margin": self._ranked.margins[order],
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
                "observations": self._ranked.observations,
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
        return self._printer.summary(rows)

    def describe_ranges(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise how wrong each number may be.

        Args:
            rows: The most numbers to list.

        Returns:
            Those that can change the advice, from the nearest to doing so.
        """
        return self._printer.ranges(rows)

    def describe_derivatives(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise what matters most.

        Args:
            rows: The most numbers to list.

        Returns:
            Those that move the start value, from the one that moves it most.
        """
        return self._printer.derivatives(rows)

    def describe_draws(self, rows: int = ROWS_SHOWN) -> Summary | None:
        """Summarise where the doubt lies.

        Args:
            rows: The most pairs to list.

        Returns:
            Each pair's evidence, from the one that most deserves more observations.
        """
        return self._printer.evidence(rows)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a tornado chart of the numbers that move the start value most.

        Args:
            ax: The axes to draw on. The default is those of a new figure.

        Returns:
            The axes.
        """
        return self._printer.tornado(ax)

    def plot_draws(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a histogram of the start value or the saving over the draws, with its interval.

        Args:
            ax: The axes to draw on. The default is those of a new figure.

        Returns:
            The axes.

        Raises:
            InputError: The model has no counts.
        """
        return self._printer.histogram(ax)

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
    def _ranked(self) -> Rankings:
        dead = np.isinf(self.advice.values)
        basis = Basis.of(self.policy, self.mdp, dead, average=self.advice.criterion.average)
        return Rankings(self.mdp, self.policy, basis)

    @property
    def _printer(self) -> Printer:
        return Printer(self, self._ranked, lambda: self._why_no_variation)

    @functools.cached_property
    def _why_no_variation(self) -> str | None:
        try:
            _ = self.variation
        except InputError as error:
            return str(error)
        return None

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
        numbers = self._ranked.numbers
        s = int(self.mdp.pairs.state[numbers.pair[number]])
        if self._ranked.basis.dead[s]:
            raise InputError(
                f"State {self.mdp.states[s]!r} is a dead end, so its numbers have no ranges."
            )
        if math.isnan(numbers.low.limit[number]):
            numbers = numbers_of(self._ranked.basis, np.array([s]))
        return float(numbers.low.limit[number]), float(numbers.high.limit[number])
