"""Sources whose states are numbered as a run meets them, so that memory follows the states visited."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats, frozen, offsets_of
from tabrl._core.labels import Labels
from tabrl._core.resources import check_memory
from tabrl.errors import InputError, listing
from tabrl.learning.components.features import as_rows
from tabrl.learning.sources.base import Source, SourceInstance, uncovered
from tabrl.learning.sources.randomness import StrayStreams
from tabrl.model.pairs import Pairs
from tabrl.model.policies.as_policy import as_policy
from tabrl.model.policies.from_function import steady
from tabrl.model.policy import Policy

Describe = Callable[[Any, list[Any]], Any]  # of a state and its legal actions


class OpenSource(Source):
    actions: Labels
    state_keys: tuple[str, ...] = ()  # of observations that are dicts
    action_array: tuple[str, tuple[int, ...]] | None = None  # as in `Pairs`
    discovers = True
    to_cover: tuple[Any, Any] | None = None
    strays: StrayStreams | None = None  # watched from the first run on

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if self.strays is None else self.strays.notes()

    def example(self) -> Any:
        """Return some state, on which to try the user's features."""
        raise NotImplementedError

    def checked(self, key: Any) -> Any:
        """Return the label of a newly met state, or raise if it cannot be one."""
        raise NotImplementedError

    def all_states(self) -> Labels | None:
        """Return every possible state, if results should list them all."""
        return None

    def identity(self) -> Any:
        return [type(self).__name__, repr(self.example()), len(self.actions)]

    def require_coverage(self, policy: Any, behavior: Any) -> None:
        self.to_cover = policy, behavior

    def policy(self, given: Any) -> Any:
        """Return a policy argument as "uniform", a function of the state, or a ``Policy``."""
        if isinstance(given, str) and given == "uniform":
            return given
        if callable(given) and not isinstance(given, Policy):
            return steady(given, flat=self.action_array is not None)
        states = self.all_states() if isinstance(given, np.ndarray | list | tuple) else None
        return as_policy(given, None if states is None else full_pairs(states, self.actions))


def full_pairs(states: Labels, actions: Labels) -> Pairs:
    first = np.arange(len(states) + 1, dtype=np.uint32) * np.uint32(len(actions))
    return Pairs(
        states, actions, first, np.tile(np.arange(len(actions), dtype=np.uint32), len(states))
    )


class GrowingInstance(SourceInstance):
    """One run's states. One that is entered as terminal is numbered apart, and has no pairs."""

    def __init__(self, source: OpenSource, clock: NDArray[Any]) -> None:
        self.source, self.clock, self.most_actions = source, clock, len(source.actions)
        self.room_for_states = self.room_for_pairs = 0
        self.offsets, self.action = np.zeros(1, np.uint32), np.zeros(0, np.uint32)
        self._columns: dict[tuple[str, int], tuple[Floats, bool, Describe]] = {}
        self._resize(max(16, min(1024, 2**16 // self.most_actions)))

    def size(self) -> int:
        """Return the number of states met."""
        raise NotImplementedError

    def labels(self, states: slice) -> Sequence[Any]:
        raise NotImplementedError

    def layout(self) -> Pairs:
        first = self.offsets[: self.size() + 1].copy()
        return Pairs(
            Labels(range(self.size())), self.source.actions, first, self.action[: first[-1]].copy()
        )

    def pairs(self) -> Pairs:
        """Here two states may have one label, if it was met both as terminal and not."""
        layout = self.layout()
        return Pairs(
            Labels(self.labels(slice(self.size()))), layout.actions, layout.first, layout.action
        )

    def state(self) -> Any:
        return self.room_for_states, self.layout(), self.labels(slice(self.size())), self.position()

    def restore(self, state: Any) -> None:
        room, layout, labels, position = state
        pairs = replace(layout, states=Labels(labels))
        self._resize(room)
        self.offsets[: len(pairs.first)], self.action[: len(pairs)] = pairs.first, pairs.action
        self.relist(pairs)
        for live in np.flatnonzero(pairs.live).tolist():
            self.describe(live)
        self.return_to(position)

    def relist(self, pairs: Pairs) -> None:
        """Number the states of an earlier world as it did."""
        raise NotImplementedError

    def position(self) -> Any:
        """Return the task's current state and random stream, in a form that ``return_to`` takes."""
        raise NotImplementedError

    def return_to(self, position: Any) -> None:
        raise NotImplementedError

    def make_room(self) -> None:
        # A step can meet two: its episode's start, and the next.
        if self.size() + 2 > self.room_for_states:
            self._resize(2 * self.room_for_states)

    def _resize(self, states: int) -> None:
        pairs = states * self.most_actions
        check_memory(
            100 * states + 40 * pairs,
            f"A table of {states:,} states",
            "Use fewer steps, or coarser states.",
        )
        if pairs >= 2**31:
            raise InputError(
                "This run has met more than 2 billion state-action pairs. Use coarser states."
            )
        self.room_for_states, self.room_for_pairs = states, pairs
        self.offsets, self.action = grown(self.offsets, states + 1), grown(self.action, pairs)
        self.first = frozen(self.offsets)
        for key, (rows, per_pair, describe) in self._columns.items():
            self._columns[key] = grown(rows, pairs if per_pair else states), per_pair, describe

    def describe(self, state: int) -> None:
        """Fill in the policies and features of a new live state."""
        if not self._columns:
            return
        own, [label] = (
            slice(self.offsets[state], self.offsets[state + 1]),
            self.labels(slice(state, state + 1)),
        )
        legal = [self.source.actions[a] for a in self.action[own].tolist()]
        for rows, per_pair, describe in self._columns.values():
            rows[own if per_pair else state] = describe(label, legal)
        if self.source.to_cover:
            wanted, taken = (_shares(policy, label, legal) for policy in self.source.to_cover)
            if (missed := (wanted > 0) & (taken == 0)).any():
                raise uncovered(label, legal[missed.argmax()])

    def _column(
        self, kind: str, given: Any, per_pair: bool, make: Callable[[], tuple[Any, Describe]]
    ) -> Floats:
        if (key := (kind, id(given))) not in self._columns:
            shape, describe = make()
            rows = np.zeros((self.room_for_pairs if per_pair else self.room_for_states, *shape))
            self._columns[key] = rows, per_pair, describe
        return frozen(self._columns[key][0])

    def weights(self, policy: Any) -> Floats:
        return self._column(
            "policy", policy, True, lambda: ((), lambda state, legal: _shares(policy, state, legal))
        )

    def weights_by_step(self, policies: Sequence[Policy]) -> Floats:
        """Return (pairs, steps) the probabilities of one policy for each step."""

        def shares(state: Any, legal: list[Any]) -> Floats:
            return np.column_stack([_shares(policy, state, legal) for policy in policies])

        return self._column("steps", policies, True, lambda: ((len(policies),), shares))

    def pair_features(self, given: Any) -> Floats | None:
        def rows(state: Any, legal: list[Any]) -> list[Any]:
            return [given(state, action) for action in legal]

        return self._features("features", given, True, rows)

    def state_features(self, given: Any) -> Floats | None:
        return self._features("critic_features", given, False, lambda state, _: [given(state)])

    def _features(self, name: str, given: Any, per_pair: bool, rows: Describe) -> Floats | None:
        def make() -> tuple[Any, Describe]:
            width = as_rows(name, rows(self.source.example(), [self.source.actions[0]])).shape[1]
            return (width,), lambda state, legal: as_rows(name, rows(state, legal), width)

        if given is not None and not callable(given):
            raise InputError(
                f"{name} must be a function here, because the states are not known in advance."
            )
        return None if given is None else self._column(name, given, per_pair, make)


def grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    larger = np.zeros((size, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def _shares(policy: Any, state: Any, legal: list[Any]) -> Floats:
    """Return the probability that a policy gives to each legal action of a state."""
    if isinstance(policy, str) or len(legal) == 1:
        return np.full(len(legal), 1 / len(legal))
    chosen = policy.get(state) if isinstance(policy, Policy) else policy(state)
    if chosen is None and getattr(policy, "partial", False):
        return _shares("uniform", state, legal)
    if chosen is None:
        raise InputError(
            f"The policy gives no action for state {state!r}, which was reached. Add it."
        )
    shares, names = np.zeros(len(legal)), Labels(legal)
    for action, share in chosen.items() if isinstance(chosen, Mapping) else [(chosen, 1.0)]:
        if share and action not in names:
            raise InputError(
                f"The policy takes {action!r} in state {state!r}, where the legal actions are {listing(legal)}."
            )
        shares[names.find(action)] += share
    if not (shares.min() >= 0 and abs(shares.sum() - 1) < 1e-5):
        raise InputError(
            f"The policy gives state {state!r} the probabilities {chosen!r}, which must sum to 1."
        )
    return shares / shares.sum()


def unite(source: OpenSource, parts: list[Pairs]) -> tuple[Pairs, list[tuple[Any, Any]]]:
    """Return the pairs that any run met, in a set order, and where each run's states and pairs lie among them."""
    states = source.all_states() or Labels(
        sorted({label for part in parts for label in part.states}), source.state_keys
    )
    positions = [states.positions(part.states) for part in parts]
    legal = np.zeros((len(states), len(source.actions)), np.bool_)
    for part, position in zip(parts, positions):
        legal[position[part.state], part.action] = True
    first = offsets_of(legal.sum(axis=1))
    pairs = Pairs(
        states,
        source.actions,
        first,
        legal.nonzero()[1].astype(np.uint32),
        action_array=source.action_array,
    )
    number = np.cumsum(legal).reshape(legal.shape) - 1
    return pairs, [
        (position, number[position[part.state], part.action])
        for part, position in zip(parts, positions)
    ]
