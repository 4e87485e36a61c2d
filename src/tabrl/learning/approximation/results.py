"""What ``learn`` returns where it has used features on states that it does not list."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import Floats
from tabrl._core.summary import ROWS_SHOWN, Summary
from tabrl.errors import InputError
from tabrl.io.archive.checks import require
from tabrl.learning.approximation.encoding import Encoding, Unsaved, products
from tabrl.learning.approximation.policy import LinearPolicy, chances_of, legal_actions
from tabrl.learning.results import FinalPolicy, Learned, PerRun

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LearnedFunction(Learned):
    """A `Learned` with weights in place of tables. Ask it about one observation at a time.

    Attributes:
        is_masked: Whether the source had illegal actions, so that acting needs a ``mask``.
    """

    encoding: Encoding
    is_masked: bool = False
    given_policy: Unsaved | None = None  # the one whose values were learned

    def check_loaded(self) -> None:
        """Check that the parts of a result from a file fit together.

        Raises:
            ValueError: They do not.
        """
        require(isinstance(self.encoding, Encoding), "the features are missing")
        by_state = self._run_count, self.encoding.size
        by_action = *by_state, len(self.actions)
        weights = self.estimates.weights
        theta = self.estimates.theta
        require(weights is not None and weights.shape in (by_state, by_action), "wrong weights")
        require(theta is None or theta.shape == by_action, "wrong weights")

    def _refuse_table(self) -> NoReturn:
        raise InputError(
            "This result has weights, and no table of states. Use value(observation), "
            "action_values(observation) or policy.act(observation)."
        )

    states = property(_refuse_table)
    state_values = property(_refuse_table)
    policy_weights = property(_refuse_table)

    @property
    def _weights(self) -> Floats:
        assert self.estimates.weights is not None
        return self.estimates.weights

    @property
    def _has_action_values(self) -> bool:
        return self._weights.ndim == 3

    def _products(self, states: Sequence[UserLabel], runs: slice = slice(None)) -> Floats:
        """Return (runs, states) values or (runs, actions, states), in rewards to be maximised."""
        with np.errstate(all="ignore"):
            values = products(np.moveaxis(self._weights[runs], 1, -1), self.encoding.rows(states))
        values[np.atleast_1d(self.diverged)[runs]] = np.nan
        return values

    def action_values(self, state: UserLabel) -> PerRun:
        """Give the learned value of each action in one state.

        Args:
            state: An observation, as the environment or simulator gives it.

        Returns:
            (actions,) the values, legal or not. With ``runs=``, those of each run.

        Raises:
            InputError: The method learned no action values, or the state does not fit.
        """
        if not self._has_action_values:
            raise InputError(f"{self.method} learns no action values. Use value(observation).")
        return self._per_run(self._in_user_units(self._products([state])[..., 0]))

    def value(self, state: UserLabel, *, mask: UserInput = None) -> PerRun:
        """Give ``V`` of a state, or else the best of ``Q`` or its mean under the evaluated policy.

        Args:
            state: An observation, as the environment or simulator gives it.
            mask: A flag for each action, 1 if it is legal. ``Q`` needs it if the source had one.

        Returns:
            The value or, with ``runs=``, that of each run.

        Raises:
            InputError: The state does not fit the features, or a mask is wrong or missing.
        """
        values = self._products([state])[..., 0]
        if self._has_action_values:
            legal = legal_actions(mask, len(self.actions), is_needed=self.is_masked)
            values = self._under_policy(values[:, legal], state, legal)
        return self._per_run(self._in_user_units(values))

    def _under_policy(self, q: Floats, state: UserLabel, legal: UserInput) -> Floats:
        if self.given_policy is None:
            return q.max(axis=-1)
        return q @ chances_of(self.policy, state, state, self.actions, legal)

    def _final_policy(self, run: int) -> FinalPolicy:
        if np.atleast_1d(self.diverged)[run]:
            raise InputError(f"Run {self.first_run + run} diverged, so it has no policy.")
        if self.given_policy is not None:
            if self.given_policy.content is None:
                raise InputError("A file does not hold the policy whose values were learned.")
            return self.given_policy.content
        theta = self.estimates.theta
        return LinearPolicy(
            encoding=self.encoding,
            weights=self._weights[run] if theta is None else theta[run],
            actions=self.actions,
            is_softmax=theta is not None,
            is_masked=self.is_masked,
            action_array=self.pairs.action_array,
        )

    @functools.cached_property
    def q(self) -> PerRun:
        """There is no table. Use ``action_values``."""
        self._refuse_table()

    def to_frame(self) -> "pl.DataFrame":
        """Tabulate the weights of the values.

        Returns:
            The columns ``feature, weight`` and, where they apply, ``run, action``.
        """
        import polars as pl

        from tabrl.io.tables.labels import label_column

        run, feature, *action = np.indices(self._weights.shape).reshape(self._weights.ndim, -1)
        columns: dict[str, object] = {}
        if self._run_count > 1:
            columns["run"] = run + self.first_run
        columns["feature"] = feature
        if action:
            columns["action"] = label_column(self.actions, action[0])
        columns["weight"] = self.sign * self._weights.ravel() + 0.0
        return pl.DataFrame(columns)

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise the result, as it prints.

        Args:
            rows: Not used, since the summary has no table.

        Returns:
            Its facts and its notes.
        """
        title = self.method
        facts = self._learning_facts() | {"features": f"{self.encoding.size:,}"}
        notes = list(self.notes)
        diverged = np.count_nonzero(self.diverged)
        if diverged:
            notes.append(f"{diverged:,} of the runs diverged, and have no values or policy.")
        if self._run_count > 1:
            title += f", {self._run_count:,} runs"
            notes.append("Figures are means over the runs, with 95% intervals.")
        return Summary(title, facts, notes=notes)

    def plot_values(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the first run's values over the plane of a state's two variables.

        Args:
            ax: Where to draw. By default, new axes.

        Returns:
            The axes.

        Raises:
            InputError: A state has another number of variables, the features are a function, or
                the values of the actions need a mask.
        """
        from tabrl.display.planes import plot_value_plane

        plane = self.encoding.plane()
        points = plane.points()
        [values] = self._products(points, slice(1))
        if self._has_action_values:
            legal = legal_actions(None, len(self.actions), is_needed=self.is_masked)
            values = np.array([self._under_policy(q, s, legal) for q, s in zip(values.T, points)])
        label = "cost" if self.in_costs else "value"
        return plot_value_plane(plane, self.sign * values, label, ax)
