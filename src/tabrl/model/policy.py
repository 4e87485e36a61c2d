"""The policy."""

import functools
from collections.abc import ItemsView, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Unpack

import numpy as np

from tabrl._core.aliases import TableLike, UserInput, UserLabel
from tabrl._core.arrays import AnyArray, Floats, Indices, Integers
from tabrl._core.labels import plain, text_of
from tabrl._core.paths import is_archive
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl.errors import InputError, UnknownLabelError
from tabrl.io.archive.checks import check_array, check_sums, require
from tabrl.io.archive.saveable import Stored, load
from tabrl.io.tables.columns import ReadOptions
from tabrl.model.data import PolicyArrays
from tabrl.model.pairs import OverPairs, Pairs

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Policy(Printable, Stored, Mapping[UserLabel, UserInput]):
    """A mapping from each state to its action or, if stochastic, to ``{action: probability}``.

    A terminal state gives ``None``, and is not among the keys.

    Attributes:
        partial: Whether it knows only the states that it met in learning. It then acts uniformly in
            the other states of a model.
        notes: Sentences on how its table was read.
        fitted_to: The fingerprint of the log from which it was learned, if any.
    """

    pairs: Pairs
    # Exactly one of the next two is set.
    choice: Indices | None = None  # (states,) the pair that each takes; anything if it is terminal
    mix: Floats | None = None  # (pairs,) probabilities
    partial: bool = False
    notes: tuple[str, ...] = field(default=(), compare=False)
    fitted_to: str | None = field(default=None, compare=False)

    @staticmethod
    def uniform(model: OverPairs | Pairs) -> Policy:
        """Make the policy that picks among the legal actions with equal probability.

        Args:
            model: An ``MDP`` or a ``Log``, which says what is legal.

        Returns:
            A stochastic policy.
        """
        pairs = model if isinstance(model, Pairs) else model.pairs
        return Policy(pairs, mix=pairs.uniform_weights())

    @staticmethod
    def from_weights(pairs: Pairs, weights: Floats) -> Policy:
        """Make a policy from probabilities that are known to be valid.

        Args:
            pairs: A model's ``pairs``.
            weights: (pairs,) probabilities, which sum to 1 in each state. They are not checked.

        Returns:
            The policy, which is deterministic if each state has only one possible action.
        """
        taken = np.flatnonzero(weights)
        if len(taken) > np.count_nonzero(pairs.live):
            return Policy(pairs, mix=weights)
        choice = np.zeros(len(pairs.states), np.uint32)
        choice[pairs.live] = taken
        return Policy(pairs, choice)

    @staticmethod
    def load(source: TableLike, **options: Unpack[ReadOptions]) -> Policy:
        """Read a policy.

        Args:
            source: A table with the columns ``state, action`` and optionally ``probability``, or
                the .tabrl file of a policy or a result.
            **options: How to read a table, as in ``MDP.from_table``.

        Returns:
            The policy.

        Raises:
            InputError: The source is faulty, or does not hold exactly one policy.
        """
        if is_archive(source):
            return saved_policy(load(source))
        from tabrl.model.policies.table import read_one

        return policy_of(read_one(source, None, options))

    @functools.cached_property
    def weights(self) -> Floats:
        """(pairs,) the probability of each pair's action in its state."""
        if self.mix is not None:
            return self.mix
        weights = np.zeros(len(self.pairs))
        weights[self.taken] = 1
        return weights

    @property
    def taken(self) -> AnyArray:
        """The pairs of positive probability, in order."""
        if self.choice is None:
            return np.flatnonzero(self.weights)
        return self.choice[self.pairs.live]

    @property
    def may_lack_states(self) -> bool:
        """Whether it knows only the states that it met, in learning or in a log."""
        return self.partial or self.fitted_to is not None

    @property
    def bins(self) -> dict[int, list[float]]:
        """The edges of each binned part of the state, as ``Log.from_table`` takes them."""
        return {part: bins.edges for part, bins in self.pairs.states.bins.items()}

    @property
    def probabilities(self) -> Floats:
        """(states, actions) the probability of each action. The rows of terminal states are 0."""
        return self.pairs.spread(self.weights, 0.0)

    @property
    def indices(self) -> Integers:
        """(states,) the position of each state's likeliest action, and −1 at terminal states."""
        pairs = self.pairs
        choice = pairs.first_best(self.weights) if self.choice is None else self.choice
        indices = np.full(len(pairs.states), -1)
        indices[pairs.live] = pairs.action[choice[pairs.live]]
        return indices

    def act(self, state: UserLabel, rng: np.random.Generator | int | None = None) -> UserLabel:
        """Choose an action. Calling the policy does the same.

        Args:
            state: A label, or an environment's observation.
            rng: The generator or seed with which a stochastic policy draws.

        Returns:
            The action's label or, if the policy was learned on an environment whose actions are
            arrays, that array. A terminal state gives ``None``.

        Raises:
            UnknownLabelError: The policy does not know the state.
        """
        chosen = self[state]
        if chosen is None:
            return None
        if self.mix is not None:
            drawn = np.random.default_rng(rng).choice(len(chosen), p=list(chosen.values()))
            chosen = list(chosen)[drawn]
        if self.pairs.action_array is None:
            return chosen
        dtype, shape = self.pairs.action_array
        return np.array(chosen, dtype).reshape(shape)

    __call__ = act

    def __getitem__(self, state: UserLabel) -> UserInput:
        pairs = self.pairs
        if self.partial and state not in self:
            pairs.states.check_form(state)
            raise UnknownLabelError(
                f"This policy never saw a decision in state {plain(state)!r}. Learn for longer, or "
                "give a fallback with policy.get(state, action)."
            )
        s = pairs.states.index(state)
        own = range(pairs.first[s], pairs.first[s + 1])
        if not own:
            return None
        if self.choice is not None:
            return pairs.actions[pairs.action[self.choice[s]]]
        weights = self.weights
        return {pairs.actions[pairs.action[i]]: float(weights[i]) for i in own if weights[i] > 0}

    def __iter__(self) -> Iterator[UserLabel]:
        return (self.pairs.states[s] for s in np.flatnonzero(self.pairs.live))

    def __len__(self) -> int:
        return int(self.pairs.live.sum())

    def __contains__(self, state: object) -> bool:
        s = self.pairs.states.find(state)
        return s >= 0 and bool(self.pairs.live[s])

    def items(self) -> ItemsView[UserLabel, UserInput]:
        """List the whole policy, faster than by looking each state up.

        Returns:
            Each state that is not terminal, with its action or ``{action: probability}``.
        """
        pairs = self.pairs
        taken = self.taken
        states = map(pairs.states.items.__getitem__, pairs.state[taken].tolist())
        actions = map(pairs.actions.items.__getitem__, pairs.action[taken].tolist())
        if self.mix is None:
            return dict(zip(states, actions)).items()
        mixes: dict[UserLabel, dict[UserLabel, float]] = {}
        for state, action, p in zip(states, actions, self.mix[taken].tolist()):
            mixes.setdefault(state, {})[action] = p
        return mixes.items()

    def to_frame(self) -> "pl.DataFrame":
        """Tabulate the policy.

        Returns:
            The columns ``state, action`` and, where they apply, ``probability, fitted_to``.
        """
        import polars as pl

        from tabrl.io.tables.labels import label_column

        pairs = self.pairs
        taken = self.taken
        columns: dict[str, object] = {
            "state": label_column(pairs.states, pairs.state[taken]),
            "action": label_column(pairs.actions, pairs.action[taken]),
        }
        if self.mix is not None:
            columns["probability"] = self.mix[taken]
        if self.fitted_to is not None:
            columns["fitted_to"] = self.fitted_to
        return pl.DataFrame(columns)

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise the policy, as printing it does.

        Args:
            rows: The most pairs to list.

        Returns:
            Its size, the first pairs that it takes, and its notes.
        """
        taken = self.taken
        shown = taken[:rows]
        kind = "Policy"
        columns: tuple[str, ...] = ("state", "action")
        table: list[tuple[object, ...]] = [tuple(map(text_of, self.pairs.label(i))) for i in shown]
        if self.mix is not None:
            kind = "Stochastic policy"
            columns += ("probability",)
            table = [(*labels, p) for labels, p in zip(table, self.mix[shown].tolist())]
        title = f"{kind} for {len(self):,} states"
        return Summary(title, {}, columns, table, len(taken), self.notes)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the likeliest action of each state.

        Args:
            ax: Matplotlib's axes to draw on. The default is those of a new figure.

        Returns:
            The axes.
        """
        from tabrl.display.plots import plot_policy

        return plot_policy(self, ax)

    def check_loaded(self) -> None:
        """Check the fields of a policy that was just read from a file.

        Raises:
            ValueError: They are not safe to hand to compiled code.
        """
        pairs = self.pairs
        has_one_form = (self.choice is None) != (self.mix is None)
        require(has_one_form, "a policy needs either choices or probabilities")
        require(all(isinstance(note, str) for note in self.notes), "a note is not text")
        require(isinstance(self.fitted_to, str | None), "fitted_to is not text")
        if self.choice is not None:
            check_array(self.choice, "choice", np.uint32, len(pairs.states))
            is_own = (pairs.first[:-1] <= self.choice) & (self.choice < pairs.first[1:])
            require(is_own[pairs.live].all(), "a state takes another state's action")
        else:
            check_array(self.mix, "mix", np.float64, len(pairs), low=0)
            check_sums(pairs.reduce(np.add, self.weights)[pairs.live])


def policy_of(arrays: PolicyArrays) -> Policy:
    """Return a reader's arrays as a policy."""
    policy = Policy.from_weights(arrays.pairs, arrays.weights)
    return replace(policy, notes=arrays.notes, fitted_to=arrays.fitted_to)


def saved_policy(saved: object) -> Policy:
    """Return what a .tabrl file held, if it is a policy, or else its ``policy``."""
    policy = getattr(saved, "policy", saved)
    if not isinstance(policy, Policy) and callable(policy):
        raise InputError(
            "This file's policy has features, and no table. Open the file with tabrl.load."
        )
    if not isinstance(policy, Policy):
        raise not_a_policy(policy)
    return policy


def not_a_policy(given: object) -> InputError:
    return InputError(
        "A policy must be a mapping from states to actions, an array, a table or a Policy, "
        f"not a {type(given).__name__}."
    )
