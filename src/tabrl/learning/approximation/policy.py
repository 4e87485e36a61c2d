"""A policy that acts on raw observations, through features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import AnyArray, Floats, Integers
from tabrl._core.labels import Labels
from tabrl._core.paths import is_archive
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl.errors import InputError, listing
from tabrl.io.archive.checks import require
from tabrl.io.archive.saveable import Stored, load
from tabrl.learning.approximation.encoding import Encoding, OwnFeatures, Unsaved, products
from tabrl.model.policies.in_state import probabilities_in

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class LinearPolicy(Printable, Stored):
    """A policy that scores each action as ``w_a·x(observation)``, in rewards to be maximised.

    ``learn`` makes one where it has used features on an environment or a simulator.

    Attributes:
        weights: (d, actions) the weights.
        actions: The labels of the actions.
        is_softmax: Whether it draws by the softmax of the scores, or else takes the first best.
        is_masked: Whether the source had illegal actions, so that acting needs a ``mask``.
    """

    encoding: Encoding
    weights: Floats
    actions: Labels
    is_softmax: bool = False
    is_masked: bool = False
    action_array: tuple[str, tuple[int, ...]] | None = None  # as in `Pairs`

    def check_loaded(self) -> None:
        """Check that the parts of a policy from a file fit together.

        Raises:
            ValueError: They do not.
        """
        require(isinstance(self.encoding, Encoding), "the features are missing")
        shape = self.encoding.size, len(self.actions)
        require(self.weights.shape == shape, "the weights do not fit")
        require(np.isfinite(self.weights).all(), "a weight is not finite")

    def scores(self, observations: Sequence[UserLabel]) -> Floats:
        """Score every action in several states at once.

        Args:
            observations: The states.

        Returns:
            (states, actions) the scores. The policy prefers the higher.

        Raises:
            InputError: An observation does not fit the features.
        """
        return products(self.weights.T, self.encoding.rows(observations)).T

    def probabilities(self, observation: UserLabel, mask: UserInput = None) -> Floats:
        """Give the chance of each action.

        Args:
            observation: The state, as the environment or simulator gives it.
            mask: A flag for each action, 1 if it is legal.

        Returns:
            (actions,) the probabilities.

        Raises:
            InputError: The observation does not fit the features, or a mask is wrong or missing.
        """
        [scores] = self.scores([observation])
        legal = legal_actions(mask, len(scores), is_needed=self.is_masked)
        chances = np.zeros(len(scores))
        if self.is_softmax:
            chances[legal] = np.exp(scores[legal] - scores[legal].max())
        else:
            chances[legal[scores[legal].argmax()]] = 1
        return chances / chances.sum()

    def check_acts_in(self, actions: Labels) -> None:
        """Check that a source's actions are this policy's.

        Args:
            actions: The source's.

        Raises:
            InputError: They are not.
        """
        if actions != self.actions:
            raise InputError(
                f"The policy chooses among {listing(self.actions)}, but the source's actions are "
                f"{listing(actions)}. Is it for this source?"
            )

    def act(
        self,
        observation: UserLabel,
        rng: np.random.Generator | int | None = None,
        *,
        mask: UserInput = None,
    ) -> UserLabel:
        """Choose an action. Calling the policy does the same.

        Args:
            observation: The state, as the environment or simulator gives it.
            rng: The generator or seed with which a softmax policy draws.
            mask: A flag for each action, 1 if it is legal. It is needed if the source had one.

        Returns:
            The action's label or, for an environment whose actions are arrays, that array.

        Raises:
            InputError: The observation does not fit the features, or a mask is wrong or missing.
        """
        chances = self.probabilities(observation, mask)
        position = int(chances.argmax())
        if self.is_softmax:
            position = np.random.default_rng(rng).choice(len(chances), p=chances)
        action = self.actions[position]
        if self.action_array is None:
            return action
        dtype, shape = self.action_array
        return np.array(action, dtype).reshape(shape)

    __call__ = act

    def with_features(self, function: Callable[[UserLabel], UserInput]) -> LinearPolicy:
        """Give a loaded policy the function of features that its file could not hold.

        Args:
            function: The one that it was learned with.

        Returns:
            A copy that can act.

        Raises:
            InputError: Its features are built in, and need no function.
        """
        if not isinstance(self.encoding, OwnFeatures):
            raise InputError("This policy holds its own features, and needs no function.")
        return replace(self, encoding=replace(self.encoding, function=Unsaved.holding(function)))

    def to_frame(self) -> "pl.DataFrame":
        """Refuse, since no table of states can hold this policy.

        Raises:
            InputError: Always.
        """
        raise InputError("A policy over features has no table. Save it to a .tabrl file.")

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise the policy, as it prints.

        Args:
            rows: Not used, since the summary has no table.

        Returns:
            Its kind and its size.
        """
        kind = "softmax" if self.is_softmax else "greedy"
        facts = {"features": f"{self.encoding.size:,}", "actions": f"{len(self.actions):,}"}
        return Summary(f"A {kind} policy over features", facts)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the preferred action over the plane of a state's two variables.

        Args:
            ax: Where to draw. By default, new axes.

        Returns:
            The axes.

        Raises:
            InputError: A state has another number of variables, or the features are a function.
        """
        from tabrl.display.planes import plot_action_plane

        plane = self.encoding.plane()
        best = self.scores(plane.points()).argmax(axis=1)
        return plot_action_plane(plane, best, self.actions, ax)


def legal_actions(mask: UserInput, count: int, *, is_needed: bool) -> Integers:
    """Return the positions of the legal actions, from the user's mask if there is one."""
    if mask is None and not is_needed:
        return np.arange(count)
    is_legal = np.asarray(mask, np.bool_).ravel()
    if len(is_legal) != count or not is_legal.any():
        raise InputError(
            f"Not every action is always legal, so give mask=, with a flag for each of the {count} "
            "actions and at least one of them 1."
        )
    return np.flatnonzero(is_legal)


def linear_policy_in(given: UserInput) -> LinearPolicy | None:
    """Return the `LinearPolicy` that a policy argument is, or holds as a result or a file."""
    if is_archive(given):
        given = load(given)
    if isinstance(given, Stored):
        given = getattr(given, "policy", given)
    return given if isinstance(given, LinearPolicy) else None


def chances_of(
    policy: UserInput, observation: UserLabel, label: UserLabel, actions: Labels, legal: AnyArray
) -> Floats:
    """Return the probability of the actions at some positions, under any policy argument."""
    if isinstance(policy, LinearPolicy):
        mask = np.bincount(legal, minlength=len(actions))
        return policy.probabilities(observation, mask)[legal]
    return probabilities_in(policy, label, [actions[action] for action in legal.tolist()])
