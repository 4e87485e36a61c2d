"""The policy."""

import functools
from collections.abc import ItemsView, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats, Indices, Integers
from tabrl._core.labels import plain, text_of
from tabrl._core.paths import is_archive
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl.errors import UnknownLabelError
from tabrl.io.archive.checks import check_array, check_sums, require
from tabrl.io.archive.saveable import Stored, load
from tabrl.model.pairs import Pairs

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Policy(Printable, Stored, Mapping[Any, Any]):
    """A mapping from each live state to its action or, for a stochastic policy, to ``{action: probability}``.

    A terminal state gives ``None``. Exactly one of ``choice`` and ``mix`` is set.
    """

    pairs: Pairs
    # (states,) the pair that each live state takes; anything at terminal states.
    choice: Indices | None = None
    mix: Floats | None = None  # (pairs,) probabilities
    partial: bool = False  # it knows only the states that it met, and acts uniformly in the other states of a model
    notes: tuple[str, ...] = field(default=(), compare=False)  # sentences on how its table was read
    fitted_to: str | None = field(default=None, compare=False)  # the fingerprint of its log

    def check_loaded(self) -> None:
        pairs, live = self.pairs, self.pairs.live
        require(
            (self.choice is None) != (self.mix is None),
            "a policy needs either choices or probabilities",
        )
        require(all(isinstance(note, str) for note in self.notes), "a note is not text")
        require(isinstance(self.fitted_to, str | None), "fitted_to is not text")
        if self.choice is not None:
            check_array(self.choice, "choice", np.uint32, len(pairs.states))
            own = (pairs.first[:-1] <= self.choice) & (self.choice < pairs.first[1:])
            require(own[live].all(), "a state takes another state's action")
        else:
            check_array(self.mix, "mix", np.float64, len(pairs), low=0)
            check_sums(pairs.reduce(np.add, self.weights)[live])

    @staticmethod
    def uniform(model: Any) -> Policy:
        """Return the policy that picks among the legal actions of a model with equal probability."""
        pairs = getattr(model, "pairs", model)
        return Policy(pairs, mix=1 / pairs.counts[pairs.state])

    @staticmethod
    def from_weights(pairs: Pairs, weights: Floats) -> Policy:
        """Return the policy with these valid (pairs,) probabilities, as a deterministic one if it is."""
        taken = np.flatnonzero(weights)
        if len(taken) > np.count_nonzero(pairs.live):
            return Policy(pairs, mix=weights)
        choice = np.zeros(len(pairs.states), np.uint32)
        choice[pairs.live] = taken
        return Policy(pairs, choice)

    @staticmethod
    def load(source: Any, **options: Any) -> Policy:
        """Read a policy from a table, or from a saved policy or result. The options are those of a model's table."""
        if is_archive(source):
            from tabrl.model.policies.as_policy import as_policy

            return as_policy(load(source))
        from tabrl.model.policies.from_table import read_policy

        return read_policy(source, **options)

    @functools.cached_property
    def weights(self) -> Floats:
        """(pairs,) the probability of each pair's action in its state."""
        if self.mix is not None:
            return self.mix
        assert self.choice is not None
        weights = np.zeros(len(self.pairs))
        weights[self.choice[self.pairs.live]] = 1
        return weights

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
        """(states,) the position of each state's likeliest action among the actions, and −1 at terminal states."""
        pairs = self.pairs
        choice = pairs.first_best(self.weights) if self.choice is None else self.choice
        indices = np.full(len(pairs.states), -1)
        indices[pairs.live] = pairs.action[choice[pairs.live]]
        return indices

    def act(self, state: Any, rng: np.random.Generator | int | None = None) -> Any:
        """Return an action for a state. A stochastic policy draws it with ``rng``, a generator or a seed.

        Returns:
            The action's label or, if the policy was learned on an environment whose actions are arrays, that array.
            A terminal state gives ``None``.

        Raises:
            UnknownLabelError: The policy does not know the state.
        """
        chosen = self[state]
        if chosen is None:
            return None
        if self.mix is not None:
            chosen = list(chosen)[
                np.random.default_rng(rng).choice(len(chosen), p=list(chosen.values()))
            ]
        if self.pairs.action_array is None:
            return chosen
        dtype, shape = self.pairs.action_array
        return np.array(chosen, dtype).reshape(shape)

    __call__ = act

    def __getitem__(self, state: Any) -> Any:
        pairs = self.pairs
        if self.partial and state not in self:
            pairs.states.check_form(state)
            raise UnknownLabelError(
                f"This policy never saw a decision in state {plain(state)!r}. Learn for longer, or give a fallback "
                "with policy.get(state, action)."
            )
        s = pairs.states.index(state)
        own = range(pairs.first[s], pairs.first[s + 1])
        if not own:
            return None
        if self.choice is not None:
            return pairs.actions[pairs.action[self.choice[s]]]
        return {
            pairs.actions[pairs.action[i]]: float(self.weights[i])
            for i in own
            if self.weights[i] > 0
        }

    def __iter__(self) -> Iterator[Any]:
        return (self.pairs.states[s] for s in np.flatnonzero(self.pairs.live))

    def __len__(self) -> int:
        return int(self.pairs.live.sum())

    def items(self) -> ItemsView[Any, Any]:
        pairs, taken = self.pairs, self.taken
        states = map(pairs.states.items.__getitem__, pairs.state[taken].tolist())
        actions = map(pairs.actions.items.__getitem__, pairs.action[taken].tolist())
        if self.mix is None:
            return dict(zip(states, actions)).items()
        mixes: dict[Any, dict[Any, float]] = {}
        for state, action, p in zip(states, actions, self.mix[taken].tolist()):
            mixes.setdefault(state, {})[action] = p
        return mixes.items()

    def __contains__(self, state: Any) -> bool:
        s = self.pairs.states.find(state)
        return s >= 0 and bool(self.pairs.live[s])

    @property
    def taken(self) -> NDArray[Any]:
        """The pairs of positive probability, in order."""
        return np.flatnonzero(self.weights) if self.choice is None else self.choice[self.pairs.live]

    def to_frame(self) -> "pl.DataFrame":
        """Return the columns ``state, action`` and, where they apply, ``probability, fitted_to``."""
        import polars as pl

        from tabrl.io.tables.labels import label_column

        pairs, taken = self.pairs, self.taken
        columns: dict[str, Any] = {
            "state": label_column(pairs.states, pairs.state[taken]),
            "action": label_column(pairs.actions, pairs.action[taken]),
        }
        if self.mix is not None:
            columns["probability"] = self.mix[taken]
        if self.fitted_to is not None:
            columns["fitted_to"] = self.fitted_to
        return pl.DataFrame(columns)

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        taken, width = self.taken, 2 if self.mix is None else 3
        table = [
            (*map(text_of, self.pairs.label(i)), float(self.weights[i]))[:width]
            for i in taken[:rows]
        ]
        title = f"{'Policy' if self.mix is None else 'Stochastic policy'} for {len(self):,} states"
        return Summary(
            title, {}, ("state", "action", "probability")[:width], table, len(taken), self.notes
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the likeliest action of each state."""
        from tabrl.display.plots import plot_policy

        return plot_policy(self, ax)
