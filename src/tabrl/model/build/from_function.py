"""Models from two functions, explored outward from the start."""

import numbers
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl._core.labels import Labels, plain
from tabrl._core.resources import check_memory, memory_for, within_memory
from tabrl._core.validation import check_count, check_number
from tabrl.errors import InputError, listing
from tabrl.model.build.assemble import TOO_LARGE, assemble, worst_reward
from tabrl.model.build.draft import Draft
from tabrl.model.checks import flagged, is_series, series_items
from tabrl.model.mdp import MDP

FORM = "(probability, next_state, reward), then optionally terminated and reward_std"
BATCH = 4000  # outcomes held as Python objects before they become arrays
MOST_BRANCHES = 2_000_000  # actions of a state, or outcomes of an action; an endless generator gets there in a second
BYTES_PER_OUTCOME = 80  # at the peak of building
# Outcomes, after which the size of the whole model is estimated at each doubling.
FIRST_FORECAST = 1_000_000
SAMPLED_STATES = 16
_FLOATS = (float, np.floating)


@within_memory("This model", TOO_LARGE)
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
    if is_series(start):
        start = series_items("start", start)
    if is_series(terminal) and terminal.dtype.kind == "b":
        terminal = series_items("terminal", terminal)
    if isinstance(terminal, Mapping):
        terminal = flagged(terminal)
    is_one = isinstance(terminal, str) or not isinstance(terminal, Iterable)
    named = [] if terminal is None else [terminal] if is_one else list(map(plain, terminal))
    search = _Search(
        check_count("max_states", max_states), worst_reward(options.get("in_costs", False))
    )
    for state in () if states is None else states:
        search.number(state)
    for state in start if isinstance(start, Mapping) else [start]:
        search.number(state)
    stops = {*named, tuple(named)} if isinstance(terminal, tuple) and terminal else set(named)
    search.run(
        (lambda state: () if plain(state) in stops else actions(state)) if stops else actions,
        outcomes,
    )
    draft, live = search.draft()
    if stops and not any(state in search.numbers for state in stops):
        raise InputError(f"terminal names {listing(named)}, but the start leads to no such state.")
    if not isinstance(start, Mapping):
        start = np.bincount([search.number(start)], minlength=len(live))
    return assemble(draft, start=start, terminal=~live, **options)


class _Search:
    """A breadth-first search that numbers states as it meets them, and records every outcome."""

    def __init__(self, max_states: int, worst: float) -> None:
        self.max_states = max_states
        self.most_branches = max(max_states, MOST_BRANCHES)
        self.worst = worst  # the reward that makes an action illegal
        self.forecast_at = FIRST_FORECAST
        self.states: list[Any] = []  # as the user's functions gave them, and get them back
        self.numbers: dict[Any, int] = {}
        # States that an ending enters; numbered from −1 down, and not explored.
        self.endings: dict[Any, int] = {}
        self.first, self.offsets = [0], [0]
        self.actions: list[Any] = []
        # Next state, probability and reward of the newest outcomes.
        self.columns: tuple[list[Any], ...] = (
            [],
            [],
            [],
        )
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

    def run(
        self, actions: Callable[[Any], Iterable[Any]], outcomes: Callable[[Any, Any], Iterable[Any]]
    ) -> None:
        """Explore every state. The inner loop does little but append, so the user's functions set the pace."""
        (successors, probabilities, rewards), number_of = self.columns, self.numbers.get
        chosen, offsets, stored = self.actions, self.offsets, 0
        states, most = self.states, self.most_branches
        known = len(states)  # before the current action
        is_routine = True  # whether it has met no new state, and skipped no outcome
        for state in states:
            legal = actions(state)
            for action in legal if type(legal) is list else self._listed(state, legal):
                given = outcomes(state, action)
                try:
                    given = iter(given)
                except TypeError:
                    raise InputError(
                        f"outcomes({state!r}, {action!r}) returned {given!r}, but must yield {FORM}."
                    ) from None
                for outcome in islice(given, most):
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
                            is_routine = False
                            continue
                        if ends and ends != 1:
                            raise TypeError
                    except TypeError, ValueError:
                        raise InputError(
                            f"outcomes({state!r}, {action!r}) gave {outcome!r}, not {FORM}."
                        ) from None
                    try:
                        number = (
                            self.endings.setdefault(successor, ~len(self.endings))
                            if ends
                            else number_of(successor)
                        )
                    except TypeError:
                        number = (
                            self.endings.setdefault(_hashable(successor), ~len(self.endings))
                            if ends
                            else None
                        )
                    if number is None:
                        number = self.number(successor)
                        is_routine = False
                    successors.append(number)
                    probabilities.append(p)
                    rewards.append(reward)
                chosen.append(action)
                offsets.append(stored + len(rewards))
                if is_routine and len(rewards) <= BATCH:
                    continue
                for _ in given:
                    raise self._endless(f"outcomes({state!r}, {action!r}) yields", "outcomes")
                if len(states) > known:
                    self._forget_if_illegal(known, offsets[-2] - stored)
                    known = len(states)
                is_routine = True
                if len(rewards) > BATCH:
                    stored = self._store()
                    if stored > self.forecast_at:
                        self._forecast(actions, outcomes)
            self.first.append(len(chosen))
        self._store()

    def _listed(self, state: Any, legal: Any) -> list[Any]:
        if isinstance(legal, str) or not hasattr(legal, "__iter__"):
            raise InputError(
                f"actions({state!r}) returned {legal!r}, but must return a list, empty at an ending."
            )
        listed = list(islice(legal, self.most_branches + 1))
        if len(listed) > self.most_branches:
            raise self._endless(f"actions({state!r}) gives", "actions")
        return listed

    def _endless(self, call: str, what: str) -> InputError:
        return InputError(
            f"{call} more than the limit of {self.most_branches:,} {what}. If they go on without end, stop at a cap, "
            "and give an endless distribution's remaining probability to the last outcome. Otherwise raise max_states."
        )

    def _forget_if_illegal(self, known: int, first_row: int) -> None:
        """Unlist the states that the newest action found, if it is illegal. They may be nonsense, and never end."""
        successors, _, rewards = self.columns
        for reward in rewards[first_row:]:
            if isinstance(reward, _FLOATS) and reward == self.worst:
                while len(self.states) > known:
                    self.states.pop()
                    self.numbers.popitem()
                successors[first_row:] = [0] * (len(successors) - first_row)
                return

    def _store(self) -> int:
        successors, probabilities, rewards = self.columns
        batch = [np.fromiter(successors, np.int32, len(successors))]
        self.batches.append(
            [*batch, self._numbers("probability", probabilities), self._numbers("reward", rewards)]
        )
        self.stored += len(rewards)
        for column in self.columns:
            column.clear()
        return self.stored

    def _forecast(
        self, actions: Callable[[Any], Iterable[Any]], outcomes: Callable[[Any, Any], Iterable[Any]]
    ) -> None:
        """Refuse the model if the states found so far cannot fit, going by a sample of those that are waiting."""
        self.forecast_at = min(2 * self.stored, self.stored + 8 * FIRST_FORECAST)
        explored = len(self.first)
        waiting = len(self.states) - explored
        size = BYTES_PER_OUTCOME * self.stored
        expected = size * len(self.states) / explored
        if waiting >= SAMPLED_STATES and expected > memory_for(expected):
            counts = []
            for state in self.states[explored :: waiting // SAMPLED_STATES]:
                each = chain.from_iterable(outcomes(state, action) for action in actions(state))
                counts.append(
                    sum(
                        outcome[0] != 0
                        for outcome in islice(each, FIRST_FORECAST // SAMPLED_STATES)
                    )
                )
            # Low, so as to refuse none that fit.
            size += BYTES_PER_OUTCOME * waiting * int(np.quantile(counts, 0.25))
        check_memory(size, f"This model, of {len(self.states):,} states so far,", TOO_LARGE)

    def _numbers(self, name: str, column: list[Any]) -> NDArray[Any]:
        try:
            return np.fromiter(column, np.float64, len(column))
        except TypeError, ValueError:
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
        entered = np.array(
            [self.numbers.setdefault(state, len(self.numbers)) for state in self.endings], np.int32
        )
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
        raise InputError(
            f"{label!r} cannot be a label. Use a hashable value, such as a tuple."
        ) from None
    return key
