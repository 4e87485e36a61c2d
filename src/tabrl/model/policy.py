"""Policies, and the one step that turns any way of giving a policy into one."""

import functools
import os
from collections.abc import ItemsView, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tabrl.arrays import Floats, Indices, Integers
from tabrl.errors import InputError, UnknownLabelError, listing, suggestion
from tabrl.model.checks import SLACK, Place, as_numbers, as_positions, group, slack_of
from tabrl.model.labels import Labels, plain, text_of
from tabrl.model.pairs import Pairs
from tabrl.model.policy_function import steady
from tabrl.storage import Stored, load
from tabrl.storage.checks import check_policy
from tabrl.summary import ROWS_SHOWN, Printable, Summary

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Policy(Printable, Stored, Mapping[Any, Any]):
    """A mapping from each live state to its action or, for a stochastic policy, to ``{action: probability}``.

    A terminal state gives ``None``. Exactly one of ``choice`` and ``mix`` is set.
    """

    pairs: Pairs
    choice: Indices | None = None  # (states,) the pair that each live state takes; anything at terminal states
    mix: Floats | None = None  # (pairs,) probabilities
    partial: bool = False  # it knows only the states that it met, and acts uniformly in the other states of a model

    def check_loaded(self) -> None:
        check_policy(self)

    @staticmethod
    def uniform(model: Any) -> "Policy":
        """Return the policy that picks among the legal actions of a model with equal probability."""
        pairs = getattr(model, "pairs", model)
        return Policy(pairs, mix=1 / pairs.counts[pairs.state])

    @staticmethod
    def load(source: Any, **options: Any) -> "Policy":
        """Read a policy from a table, or from a saved policy or result. The options are those of a model's table."""
        if isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(".tabrl"):
            return as_policy(load(source))
        from tabrl.model.policy_table import read_policy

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
    def probabilities(self) -> Floats:
        """(states, actions) the probability of each action. The rows of terminal states are 0."""
        return self.pairs.spread(self.weights, 0.0)

    @property
    def indices(self) -> Integers:
        """(states,) the position of each state's likeliest action among the actions, and −1 at terminal states."""
        pairs, choice = self.pairs, self.choice
        if choice is None:
            is_best = self.weights == pairs.reduce(np.maximum, self.weights)[pairs.state]
            choice = pairs.reduce(np.minimum, np.where(is_best, np.arange(len(pairs)), len(pairs)))
        indices = np.full(len(pairs.states), -1)
        indices[pairs.live] = pairs.action[choice[pairs.live]]
        return indices

    def act(self, state: Any, rng: np.random.Generator | int | None = None) -> Any:
        """Return an action for a state. A stochastic policy draws it with ``rng``, a generator or a seed."""
        chosen = self[state]
        if self.mix is None or chosen is None:
            return chosen
        return list(chosen)[np.random.default_rng(rng).choice(len(chosen), p=list(chosen.values()))]

    __call__ = act

    def __getitem__(self, state: Any) -> Any:
        pairs = self.pairs
        if self.partial and state not in self:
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
        return {pairs.actions[pairs.action[i]]: float(self.weights[i]) for i in own if self.weights[i] > 0}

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
        """Return the columns ``state, action`` and, for a stochastic policy, ``probability``."""
        import polars as pl

        from tabrl.tables.labels import label_column

        pairs, taken = self.pairs, self.taken
        columns: dict[str, Any] = {
            "state": label_column(pairs.states, pairs.state[taken]),
            "action": label_column(pairs.actions, pairs.action[taken]),
        }
        return pl.DataFrame(columns if self.mix is None else columns | {"probability": self.mix[taken]})

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        taken, width = self.taken, 2 if self.mix is None else 3
        table = [(*map(text_of, self.pairs.label(i)), float(self.weights[i]))[:width] for i in taken[:rows]]
        title = f"{'Policy' if self.mix is None else 'Stochastic policy'} for {len(self):,} states"
        return Summary(title, {}, ("state", "action", "probability")[:width], table, len(taken))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the likeliest action of each state."""
        from tabrl.display.plots import plot_policy

        return plot_policy(self, ax)


def policy_from_rows(
    states: Labels,
    actions: Labels,
    state: NDArray[Any],
    action: NDArray[Any],
    probability: Floats | None = None,
    *,
    rounding: Floats | None = None,
    place: Place | None = None,
) -> Policy:
    """Build a policy, on pairs of its own, from rows in any order. A state without rows is terminal.

    ``state`` and ``action`` are positions among the labels. ``rounding`` is half a unit of the last digit of each
    typed probability, and ``place`` names rows in errors.
    """
    key = state.astype(np.int64) * len(actions) + action
    order, _ = group(key)
    state, action, key, rows = state[order], action[order], key[order], np.arange(len(key))[order]
    p = np.ones(len(key)) if probability is None else np.asarray(probability, np.float64)[order]
    _, offsets = group(state)

    def fault(low: Any, high: Any, text: str) -> InputError:
        where = f"{place(np.sort(rows[low:high]))}: the" if place else "The"
        return InputError(f"{where} policy gives state {states[state[low]]!r} {text}")

    if (repeated := key[1:] == key[:-1]).any():
        i = repeated.argmax()
        raise fault(i, i + 2, f"the action {actions[action[i]]!r} twice. Give it once.")
    if (invalid := ~((p >= 0) & (p < np.inf))).any():
        i = invalid.argmax()
        raise fault(i, i + 1, f"the probability {p[i]} for action {actions[action[i]]!r}. It must be from 0 to 1.")
    totals = np.add.reduceat(p, offsets[:-1])
    if (off := abs(totals - 1) > (SLACK if rounding is None else slack_of(rounding[order], offsets))).any():
        i = off.argmax()
        several = "several actions. Keep one, or give each a probability."
        text = several if probability is None else f"probabilities that sum to {totals[i]:.9g}, not 1."
        raise fault(offsets[i], offsets[i + 1], text)
    first = np.searchsorted(state, np.arange(len(states) + 1)).astype(np.uint32)
    pairs = Pairs(states, actions, first, action.astype(np.uint32))
    return policy_from_weights(pairs, p / np.repeat(totals, np.diff(offsets)))


def as_policy(policy: Any, pairs: Pairs | None = None, *, extra_states: bool = False) -> Policy:
    """Check any kind of policy argument, and put it on ``pairs``, or without them on pairs of its own.

    The kinds are a ``Policy`` or a result that has one, a mapping from states to actions or to
    ``{action: probability}``, a file or frame, (states,) action positions and (states, actions) probabilities. With
    ``pairs`` it may also be "uniform" or a function of the state. ``extra_states`` lets it name unknown states.
    """
    if pairs is not None and isinstance(policy, str) and policy == "uniform":
        return Policy.uniform(pairs)
    if isinstance(policy, Policy):
        own = policy
    elif isinstance(policy, Mapping):
        own = _from_mapping(policy, pairs)
    elif isinstance(policy, str | os.PathLike) or hasattr(policy, "columns"):
        own = Policy.load(policy, pairs=pairs)
    elif hasattr(policy, "policy"):
        return as_policy(policy.policy, pairs, extra_states=extra_states)
    elif callable(policy) and pairs is not None:
        ask = steady(policy)
        own = _from_mapping({pairs.states[s]: ask(pairs.states[s]) for s in np.flatnonzero(pairs.live)}, pairs)
    elif hasattr(policy, "to_dict") and hasattr(policy, "index"):  # a pandas series, whose index names the states
        own = _from_mapping(policy.to_dict(), pairs)
    elif isinstance(policy, list | tuple | range) or hasattr(policy, "__array__"):
        own = _from_array(policy, pairs)
    else:
        raise InputError(
            "A policy must be a mapping from states to actions, an array, a table or a Policy, "
            f"not a {type(policy).__name__}."
        )
    return own if pairs is None or own.pairs is pairs else _aligned(own, pairs, extra_states)


def policy_from_weights(pairs: Pairs, weights: Floats) -> Policy:
    """Return the policy with these weights, as a deterministic one if it is."""
    taken = np.flatnonzero(weights)
    if len(taken) > np.count_nonzero(pairs.live):
        return Policy(pairs, mix=weights)
    choice = np.zeros(len(pairs.states), np.uint32)
    choice[pairs.live] = taken
    return Policy(pairs, choice)


def _from_mapping(mapping: Mapping[Any, Any], pairs: Pairs | None) -> Policy:
    states, names, rows = Labels.of(mapping), dict[Any, int](), []
    ignored = np.zeros(len(states), np.bool_)
    if pairs is not None:
        ignored = np.append(~pairs.live, False)[pairs.states.positions(states)]
    for s, (chosen, skip) in enumerate(zip(mapping.values(), ignored.tolist())):
        if chosen is not None and not skip:
            for action, p in chosen.items() if isinstance(chosen, Mapping) else [(chosen, 1.0)]:
                try:
                    rows.append((s, names.setdefault(plain(action), len(names)), float(p)))
                except (TypeError, ValueError):
                    raise InputError(
                        f"The policy gives state {states[s]!r} {chosen!r}, not an action or {{action: probability}}."
                    ) from None
    state, action, probability = np.array(rows).reshape(-1, 3).T
    return policy_from_rows(states, Labels(names), state.astype(np.int64), action.astype(np.int64), probability)


def _from_array(given: Any, pairs: Pairs | None) -> Policy:
    array = as_numbers("A policy given as an array", given)
    if pairs is not None:
        states, actions, live = pairs.states, pairs.actions, pairs.live
    else:
        count = array.shape[1] if array.ndim == 2 else int(np.nanmax(array, initial=0)) + 1
        states, actions = Labels(range(len(np.atleast_1d(array)))), Labels(range(count))
        live = np.asarray(array.any(axis=1) if array.ndim == 2 else array >= 0)
    if array.shape == (len(states), len(actions)):
        stored = (array != 0) & live[:, None]
        stored[:, 0] |= live & ~stored.any(axis=1)  # a row of zeros is then refused for its sum
        state, action = stored.nonzero()
        return policy_from_rows(states, actions, state, action, array[stored])
    if array.shape != (len(states),):
        raise InputError(
            f"A policy given as an array must have shape {(len(states),)}, for action positions, or "
            f"{(len(states), len(actions))}, for probabilities, not {array.shape}."
        )
    action = as_positions("policy", np.where(live, array, 0))
    if (outside := live & ((action < 0) | (action >= len(actions)))).any():
        s = outside.argmax()
        raise InputError(f"policy[{s}] is {action[s]}, but action positions run from 0 to {len(actions) - 1}.")
    return policy_from_rows(states, actions, np.flatnonzero(live), action[live])


def _aligned(policy: Policy, pairs: Pairs, extra_states: bool) -> Policy:
    """Move a policy to other pairs, by label. A state with one legal action needs no entry."""
    own, taken = policy.pairs, policy.taken
    position = pairs.states.positions(own.states)
    if not extra_states and (unknown := own.live & (position < 0)).any():
        label = own.states[unknown.argmax()]
        raise InputError(f"The policy names {label!r}, which is not a state.{suggestion(label, pairs.states)}")
    taken = taken[np.append(pairs.live, False)[position[own.state[taken]]]]
    state = position[own.state[taken]]
    pair = pairs.find(state, pairs.actions.positions(own.actions)[own.action[taken]])
    if (pair < 0).any():
        label, action = pairs.states[state[pair.argmin()]], own.label(taken[pair.argmin()])[1]
        legal = [pairs.actions[a] for a in pairs.action[pairs.of(label)]]
        raise InputError(
            f"The policy takes {action!r} in state {label!r}, where the legal actions are {listing(legal)}."
            + (suggestion(action, legal) if isinstance(action, str) else "")
        )
    weights = np.bincount(pair, policy.weights[taken], len(pairs)).astype(np.float64, copy=False)
    totals = pairs.reduce(np.add, weights)
    if (twice := totals > 1.5).any():
        raise InputError(f"The policy names state {pairs.states[twice.argmax()]!r} twice. Give it once.")
    if not policy.partial and len(missing := np.flatnonzero((totals == 0) & (pairs.counts > 1))):
        names = listing(pairs.states[s] for s in islice(missing, 9))
        raise InputError(f"The policy gives no action for {len(missing):,} of the states: {names}. Add them.")
    if (unset := pairs.live & (totals == 0)).any():
        weights = np.where(unset[pairs.state], Policy.uniform(pairs).weights, weights)
    return policy_from_weights(pairs, weights)
