"""Models from two functions, explored outward from the start."""

import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl.errors import InputError, check_count, check_number, listing
from tabrl.labels import Labels, plain
from tabrl.machine import check_memory
from tabrl.model.build import assemble
from tabrl.model.draft import Draft
from tabrl.model.mdp import MDP

FORM = "(probability, next_state, reward), then optionally terminated and reward_std"
BATCH = 4000  # outcomes held as Python objects before they become arrays


def from_function(
    start: Any,
    actions: Callable[[Any], Iterable[Any]],
    outcomes: Callable[[Any, Any], Iterable[Any]],
    *,
    states: Iterable[Any] | None,
    terminal: Any,
    max_states: int,
    **options: Any,
) -> MDP:
    check_number("discount", options["discount"], 0, 1)
    for name, function in ("actions", actions), ("outcomes", outcomes):
        if not callable(function):
            raise InputError(f"{name} must be a function, not {function!r}.")
    is_one = isinstance(terminal, str) or not isinstance(terminal, Iterable)
    named = [] if terminal is None else [terminal] if is_one else list(map(plain, terminal))
    search = _Search(check_count("max_states", max_states))
    for state in () if states is None else states:
        search.number(state)
    for state in start if isinstance(start, Mapping) else [start]:
        search.number(state)
    stops = {*named, tuple(named)} if isinstance(terminal, tuple) and terminal else set(named)
    search.run((lambda state: () if plain(state) in stops else actions(state)) if stops else actions, outcomes)
    draft, live = search.draft()
    if stops and not any(state in search.numbers for state in stops):
        raise InputError(f"terminal names {listing(named)}, but the start leads to no such state.")
    if not isinstance(start, Mapping):
        start = np.bincount([search.number(start)], minlength=len(live))
    return assemble(draft, start=start, terminal=~live, **options)


class _Search:
    """A breadth-first search that numbers states as it meets them, and records every outcome."""

    def __init__(self, max_states: int) -> None:
        self.max_states = max_states
        self.states: list[Any] = []  # as the user's functions gave them, and get them back
        self.numbers: dict[Any, int] = {}
        self.endings: dict[Any, int] = {}  # states that an ending enters; numbered from −1 down, and not explored
        self.first, self.offsets = [0], [0]
        self.actions: list[Any] = []
        self.columns: tuple[list[Any], ...] = ([], [], [])  # next state, probability and reward of the newest outcomes
        self.batches: list[list[NDArray[Any]]] = []
        self.stored = 0
        self.noise: dict[int, Any] = {}

    def number(self, state: Any) -> int:
        try:
            number = self.numbers.setdefault(state, len(self.states))
        except TypeError:
            number = self.numbers.setdefault(_hashable(state), len(self.states))
        if number == len(self.states):
            self.states.append(state)
            if number >= self.max_states:
                raise InputError(
                    f"The model has more than max_states={self.max_states:,} states. The newest are "
                    f"{listing(map(plain, self.states[-3:]))}. If some part of the state grows without end, cap it. "
                    "Otherwise raise max_states, or learn from a tabrl.Simulator."
                )
        return number

    def run(self, actions: Callable[[Any], Iterable[Any]], outcomes: Callable[[Any, Any], Iterable[Any]]) -> None:
        """Explore every state. The inner loop does little but append, so the user's functions set the pace."""
        (successors, probabilities, rewards), number_of = self.columns, self.numbers.get
        chosen, offsets, stored = self.actions, self.offsets, 0
        for state in self.states:
            legal = actions(state)
            if isinstance(legal, str) or not hasattr(legal, "__iter__"):
                raise InputError(f"actions({state!r}) returned {legal!r}, but must return a list, empty at an ending.")
            for action in legal:
                given = outcomes(state, action)
                try:
                    given = iter(given)
                except TypeError:
                    raise InputError(
                        f"outcomes({state!r}, {action!r}) returned {given!r}, but must yield {FORM}."
                    ) from None
                for outcome in given:
                    try:
                        if len(outcome) == 3:
                            p, successor, reward = outcome
                            ends = False
                        elif len(outcome) == 4:
                            p, successor, reward, ends = outcome
                        else:
                            p, successor, reward, ends, noise = outcome
                            self.noise[stored + len(rewards)] = noise if p != 0 else 0
                        if p == 0:
                            continue
                        if ends and ends != 1:
                            raise TypeError
                    except (TypeError, ValueError):
                        raise InputError(f"outcomes({state!r}, {action!r}) gave {outcome!r}, not {FORM}.") from None
                    try:
                        number = (
                            self.endings.setdefault(successor, ~len(self.endings)) if ends else number_of(successor)
                        )
                    except TypeError:
                        number = self.endings.setdefault(_hashable(successor), ~len(self.endings)) if ends else None
                    successors.append(self.number(successor) if number is None else number)
                    probabilities.append(p)
                    rewards.append(reward)
                chosen.append(action)
                offsets.append(stored + len(rewards))
            self.first.append(len(chosen))
            if len(rewards) > BATCH:
                stored = self._store()
        self._store()

    def _store(self) -> int:
        successors, probabilities, rewards = self.columns
        batch = [np.fromiter(successors, np.int32, len(successors))]
        self.batches.append([*batch, self._numbers("probability", probabilities), self._numbers("reward", rewards)])
        self.stored += len(rewards)
        for column in self.columns:
            column.clear()
        check_memory(80 * self.stored, "This model", "Learn from a tabrl.Simulator instead.")
        return self.stored

    def _numbers(self, name: str, column: list[Any]) -> NDArray[Any]:
        try:
            return np.fromiter(column, np.float64, len(column))
        except (TypeError, ValueError):
            row = next(i for i, value in enumerate(column) if not isinstance(value, numbers.Real))
            pair = int(np.searchsorted(self.offsets, self.stored + row, "right")) - 1
            state = self.states[int(np.searchsorted(self.first, pair, "right")) - 1]
            raise InputError(
                f"outcomes({state!r}, {self.actions[pair]!r}) gave the {name} {column[row]!r}, which is not a number. "
                f"It must yield {FORM}."
            ) from None

    def draft(self) -> tuple[Draft, NDArray[np.bool_]]:
        """Return what was found, and whether each state has actions."""
        next_state, probability, reward = map(np.concatenate, zip(*self.batches))
        self.batches.clear()
        ends = next_state < 0
        entered = np.array([self.numbers.setdefault(state, len(self.numbers)) for state in self.endings], np.int32)
        next_state[ends] = entered[~next_state[ends]]
        counts = np.zeros(len(self.numbers), np.int64)
        counts[: len(self.states)] = np.diff(self.first)
        try:
            names = dict.fromkeys(self.actions, 0)
        except TypeError:
            names = dict.fromkeys(chosen := list(map(_hashable, self.actions)), 0)
            self.actions = chosen
        names = dict(zip(names, range(len(names))))
        noise = np.zeros(len(reward) + 1 if self.noise else 0)
        noise[list(self.noise)] = self._numbers("reward_std", list(self.noise.values()))
        offsets = np.fromiter(self.offsets, np.int64, len(self.offsets))
        draft = Draft(
            Labels.of(self.numbers),
            Labels.of(names),
            np.repeat(np.arange(len(counts)), counts),
            np.fromiter(map(names.__getitem__, self.actions), np.int64, len(self.actions)),
            begin=offsets[:-1],
            end=offsets[1:],
            next_state=next_state,
            probability=probability,
            outcome_reward=reward,
            reward_std=noise[:-1] if self.noise else None,
            ends=ends if self.endings else None,
            if_empty="Make outcomes() yield something, or leave the action out of actions().",
        )
        return draft, counts > 0


def _hashable(label: Any) -> Any:
    try:
        hash(key := plain(label))
    except TypeError:
        raise InputError(f"{label!r} cannot be a label. Use a hashable value, such as a tuple.") from None
    return key
