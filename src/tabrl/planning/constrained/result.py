"""What ``solve`` returns when it is given limits."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import ClassVar

import numpy as np

from tabrl._core.aliases import UserLabel
from tabrl._core.arrays import Floats
from tabrl._core.summary import ROWS_SHOWN, Summary
from tabrl.io.archive.checks import require
from tabrl.planning.constrained.limits import Limit
from tabrl.planning.results import Evaluation, Solution, Values

MOST_CHOICES_SHOWN = 8  # in sentences; the table has them all


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LimitedSolution(Solution):
    """The best policy from the start, among those that keep within some limits.

    ``values`` are that policy's, and ``error_bounds`` cover only them: from another start, another
    policy may be best.

    Attributes:
        bound: No policy within the limits has a better ``start_value`` than this. It is proven.
        prices: For each limited measure, how much ``start_value`` would improve for each unit by
            which its limits were loosened. It is 0 for a limit that does not bind.
        step_prices: For each measure in ``step_limits``, (horizon,) the price at each step.
    """

    bound: float
    prices: dict[str, float]
    step_prices: dict[str, Floats]

    is_optimal: ClassVar[bool] = False  # in every state, as a runner-up's gap would suggest
    subject: ClassVar[str] = "Best policy within the limits"

    @property
    def start_error_bound(self) -> float:
        """A bound on the error of ``start_value``, and on how far it is from the best."""
        return super().start_error_bound + abs(self.bound - self.start_value)

    @property
    def random_choices(self) -> dict[UserLabel, dict[UserLabel, float]]:
        """The states in which the policy draws its action, each with ``{action: probability}``.

        With a horizon, the keys are ``(step, state)``.
        """
        choices = {}
        for step in range(self.criterion.horizon or 1):
            policy = self.policy_at(step)
            for s in np.flatnonzero(policy.pairs.total(policy.weights > 0) > 1):
                state = self.mdp.states[s]
                choices[(step, state) if self.criterion.horizon else state] = policy[state]
        return choices

    def optimal_actions(self, state: UserLabel) -> tuple[UserLabel, ...]:
        """List the actions that the policy takes in a state, at the first step.

        Args:
            state: Its label.

        Returns:
            Their labels. Only their mixture is best, not each one alone.
        """
        pairs = self.mdp.pairs
        own = pairs.of(state)
        is_taken = self.policy_at(0).weights[own] > 0
        return tuple(pairs.actions[a] for a in pairs.action[own][is_taken])

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise the solution, as printing it does.

        Args:
            rows: The most rows of each table.

        Returns:
            What any solution shows, with the prices, the bound and the random choices.
        """
        summary = super().describe(rows)
        side = "lower" if self.mdp.in_costs else "upper"
        facts = {**summary.facts, f"proven {side} bound": self.bound}
        facts |= {f"price of {name}": price for name, price in self.prices.items()}
        return replace(summary, facts=facts, notes=[*self._on_choices(), *summary.notes])

    def check_loaded(self) -> None:
        """Check the fields of a solution that was just read from a file.

        Raises:
            ValueError: They do not fit together.
        """
        super().check_loaded()
        require(isinstance(self.bound, float), "the bound is no number")
        has_prices = isinstance(self.prices, dict) and isinstance(self.step_prices, dict)
        require(has_prices, "the prices are missing")

    def _on_choices(self) -> list[str]:
        choices = self.random_choices
        sentences = []
        for key, mix in list(choices.items())[:MOST_CHOICES_SHOWN]:
            place = f"At step {key[0]}, in {key[1]!r}" if self.criterion.horizon else f"In {key!r}"
            shares = [f"{action!r} {100 * share:.4g}%" for action, share in mix.items()]
            sentences.append(f"{place}, choose at random: {', '.join(shares)}.")
        if len(choices) > MOST_CHOICES_SHOWN:
            sentences.append(f"There are {len(choices):,} random choices in all.")
        return sentences


def limited_solution(
    evaluation: Evaluation, limits: Sequence[Limit], prices: Floats, bound: float
) -> LimitedSolution:
    """Return the evaluation of the best policy with the dual's findings, in the user's units."""
    steps = evaluation.criterion.horizon or 0
    step_prices = {limit.name: np.zeros(steps) for limit in limits if limit.step is not None}
    totals = dict.fromkeys((limit.name for limit in limits), 0.0)
    for limit, price in zip(limits, prices.tolist()):
        totals[limit.name] += price
        if limit.step is not None:
            step_prices[limit.name][limit.step] += price
    shared = {field.name: getattr(evaluation, field.name) for field in fields(Values)}
    return LimitedSolution(**shared, bound=bound, prices=totals, step_prices=step_prices)
