"""Exploring a model by calling its rules in plain Python."""

import numbers
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import Label, UserInput, UserLabel
from tabrl._core.arrays import AnyArray, Floats, Integers
from tabrl._core.labels import Labels, plain
from tabrl._core.progress import notice, progress
from tabrl._core.resources import check_memory, memory_for
from tabrl.errors import InputError
from tabrl.model.build.draft import Draft
from tabrl.model.build.rules import FORM, MOST_BRANCHES, Rules, too_many_states

# Outcomes held as Python objects before they become arrays. More take memory, and fewer take calls.
BATCH = 4000
BYTES_PER_OUTCOME = 80  # at the peak of building

# A forecast of the whole model's size refuses one that cannot fit before it is all explored. Each
# may call the user's functions again, so they are spaced out.
FIRST_FORECAST = 1_000_000  # outcomes; the next comes at each doubling
LONGEST_FORECAST_GAP = 8  # in multiples of that
SAMPLED_STATES = 16
FORECAST_QUANTILE = 0.25  # of the sampled states' outcomes; low, so as to refuse none that fit

TOO_LARGE = (
    "Pass compiled=True with store=False, or after= if pairs share their outcomes. Otherwise make "
    "it smaller, or learn from a tabrl.Simulator."
)
SLOW_BUILD = 3_000_000  # outcomes, which take a few seconds
SLOW_ADVICE = (
    "This model is slow to build. If its states are integers or tuples of them, compiled=True "
    "runs the same functions far faster."
)

_FLOATS = (float, np.floating)


class _Batch(NamedTuple):
    next_state: AnyArray
    probability: Floats
    reward: Floats


class PlainSearch:
    """A breadth-first search that numbers states as it meets them, and records every outcome."""

    def __init__(self, rules: Rules, max_states: int, worst: float) -> None:
        self.rules = rules
        self.max_states = max_states
        self.most_branches = max(max_states, MOST_BRANCHES)
        self.worst = worst  # the reward that makes an action illegal
        self.forecast_at = FIRST_FORECAST

        self.states: list[UserLabel] = []  # as the user's functions gave them, and get them back
        self.numbers: dict[Label, int] = {}
        self.settled = 0  # the states that were known before the newest action
        # States that an ending enters. They are numbered from −1 down, and not explored.
        self.endings: dict[Label, int] = {}

        self.first = [0]  # of each state's pairs
        self.actions: list[UserLabel] = []  # of each pair
        self.first_outcome = [0]  # of each pair

        self.batches: list[_Batch] = []
        self.stored = 0  # the outcomes in those; the newer ones are in the next three lists
        self.next_states: list[int] = []
        self.probabilities: list[UserInput] = []
        self.rewards: list[UserInput] = []
        self.reward_stds: dict[int, UserInput] = {}  # by outcome, where one is given

    def number(self, state: UserLabel) -> int:
        """Return the position of a state. A new one is listed, to be explored in its turn."""
        try:
            number = self.numbers.setdefault(state, len(self.states))
        except TypeError:
            number = self.numbers.setdefault(hashable(state), len(self.states))
        if number == len(self.states):
            self.states.append(state)
            if number >= self.max_states:
                raise too_many_states(self.max_states, self.states[-3:])
        return number

    def explored_from(self, starts: list[UserLabel]) -> Draft:
        for state in starts:
            self.number(state)
        with progress("Building") as self._show_progress:
            self._run()
        return self._draft()

    def report(self, calls: int) -> None:
        """Show how far the search is, after so many calls or outcomes of the user's functions."""
        self._show_progress(len(self.first) / len(self.states))
        if calls > SLOW_BUILD:
            notice(SLOW_ADVICE)

    def _run(self) -> None:
        """Explore every state.

        The user's functions should set the pace. So the loop is one piece, reads only local names,
        and calls nothing of its own for a routine outcome.
        """
        actions, outcomes, _ = self.rules
        most_branches = self.most_branches
        known_number = self.numbers.get
        endings = self.endings
        pair_actions = self.actions
        first_outcome = self.first_outcome
        next_states = self.next_states
        probabilities = self.probabilities
        rewards = self.rewards
        stored = 0
        is_routine = True  # the newest action has met no new state, and skipped no outcome
        self.settled = len(self.states)

        for state in self.states:  # which grow meanwhile
            legal = actions(state)
            for action in legal if type(legal) is list else self._listed(state, legal):
                given = outcomes(state, action)
                try:
                    remaining = iter(given)
                except TypeError:
                    raise _fault(state, action, f"returned {given!r}, but must yield") from None
                for outcome in islice(remaining, most_branches):
                    try:
                        if len(outcome) == 3:
                            p, successor, reward = outcome
                            ends = False
                        elif len(outcome) == 4:
                            p, successor, reward, ends = outcome
                        else:
                            p, successor, reward, ends, std = outcome
                            self.reward_stds[stored + len(rewards)] = std if p != 0 else 0
                        if p == 0:
                            is_routine = False
                            continue
                        if ends and ends != 1:
                            raise TypeError
                    except TypeError, ValueError:
                        raise _fault(state, action, f"gave {outcome!r}, not") from None
                    number: int | None
                    try:
                        if ends:
                            number = endings.setdefault(successor, ~len(endings))
                        else:
                            number = known_number(successor)
                    except TypeError:  # a list or an array
                        number = self._number_ending(successor) if ends else None
                    if number is None:
                        number = self.number(successor)
                        is_routine = False
                    next_states.append(number)
                    probabilities.append(p)
                    rewards.append(reward)
                pair_actions.append(action)
                first_outcome.append(stored + len(rewards))
                if not is_routine or len(rewards) > BATCH:
                    self._settle(state, action, remaining)
                    stored = self.stored
                    is_routine = True
            self.first.append(len(pair_actions))
        self._store()

    def _draft(self) -> Draft:
        next_state, probability, reward = map(np.concatenate, zip(*self.batches))
        self.batches.clear()
        ends = next_state < 0
        entered = [self.numbers.setdefault(state, len(self.numbers)) for state in self.endings]
        next_state[ends] = np.array(entered, np.int32)[~next_state[ends]]

        counts = np.zeros(len(self.numbers), np.int64)  # of each state's actions
        counts[: len(self.states)] = np.diff(self.first)
        actions, action = numbered(self.actions)
        offsets = np.fromiter(self.first_outcome, np.int64, len(self.first_outcome))
        return Draft(
            Labels.of(self.numbers),
            actions,
            state=np.repeat(np.arange(len(counts)), counts),
            action=action,
            begin=offsets[:-1],
            end=offsets[1:],
            next_state=next_state,
            probability=probability,
            outcome_reward=reward,
            reward_std=self._reward_std(),
            ends=ends if self.endings else None,
            if_empty="Make outcomes() yield something, or leave the action out of actions().",
        )

    def _number_ending(self, state: UserLabel) -> int:
        return self.endings.setdefault(hashable(state), ~len(self.endings))

    def _listed(self, state: UserLabel, legal: UserInput) -> list[UserLabel]:
        if isinstance(legal, str) or not hasattr(legal, "__iter__"):
            raise InputError(
                f"actions({state!r}) returned {legal!r}, but must return a list, empty at an "
                "ending."
            )
        listed = list(islice(legal, self.most_branches + 1))
        if len(listed) > self.most_branches:
            raise self._endless(f"actions({state!r}) gives", "actions")
        return listed

    def _settle(self, state: UserLabel, action: UserLabel, remaining: Iterator[UserInput]) -> None:
        """Do what the newest action needs if it was not routine, or has filled a batch."""
        for _ in remaining:
            raise self._endless(f"outcomes({state!r}, {action!r}) yields", "outcomes")
        if len(self.states) > self.settled:
            # The states that only an illegal action enters may be nonsense, and never end.
            first_row = self.first_outcome[-2] - self.stored
            for reward in self.rewards[first_row:]:
                if isinstance(reward, _FLOATS) and reward == self.worst:
                    self._forget_new_states(first_row)
                    break
            self.settled = len(self.states)
        if len(self.rewards) > BATCH:
            self._store()
            self.report(self.stored)
            if self.stored > self.forecast_at:
                self._forecast()

    def _endless(self, call: str, what: str) -> InputError:
        return InputError(
            f"{call} more than the limit of {self.most_branches:,} {what}. If they go on without "
            "end, stop at a cap, and give an endless distribution's remaining probability to the "
            "last outcome. Otherwise raise max_states."
        )

    def _forget_new_states(self, first_row: int) -> None:
        while len(self.states) > self.settled:
            self.states.pop()
            self.numbers.popitem()
        self.next_states[first_row:] = [0] * (len(self.next_states) - first_row)

    def _store(self) -> None:
        """Move the newest outcomes from lists to arrays."""
        batch = _Batch(
            np.fromiter(self.next_states, np.int32, len(self.next_states)),
            self._floats("probability", self.probabilities),
            self._floats("reward", self.rewards),
        )
        self.batches.append(batch)
        self.stored += len(self.rewards)
        self.next_states.clear()
        self.probabilities.clear()
        self.rewards.clear()

    def _forecast(self) -> None:
        """Refuse the model if the states found so far cannot fit, going by a sample of them."""
        self.forecast_at = self.stored + min(self.stored, LONGEST_FORECAST_GAP * FIRST_FORECAST)
        explored = len(self.first)
        waiting = len(self.states) - explored
        size = BYTES_PER_OUTCOME * self.stored
        if_all_alike = size * len(self.states) / explored
        if waiting >= SAMPLED_STATES and if_all_alike > memory_for(if_all_alike):
            sample = self.states[explored :: waiting // SAMPLED_STATES]
            counts = [self._count_outcomes(state) for state in sample]
            size += BYTES_PER_OUTCOME * waiting * int(np.quantile(counts, FORECAST_QUANTILE))
        check_memory(size, f"This model, of {len(self.states):,} states so far,", TOO_LARGE)

    def _count_outcomes(self, state: UserLabel) -> int:
        actions, outcomes, _ = self.rules
        each = chain.from_iterable(outcomes(state, action) for action in actions(state))
        return sum(outcome[0] != 0 for outcome in islice(each, FIRST_FORECAST // SAMPLED_STATES))

    def _reward_std(self) -> Floats | None:
        if not self.reward_stds:
            return None
        # A last outcome of probability 0 is skipped, and leaves an entry past the end.
        reward_std = np.zeros(self.stored + 1)
        outcomes = list(self.reward_stds)
        values = list(self.reward_stds.values())
        reward_std[outcomes] = self._floats("reward_std", values, outcomes)
        return reward_std[:-1]

    def _floats(
        self, name: str, column: list[UserInput], outcomes: list[int] | None = None
    ) -> Floats:
        """Return a column as an array. It belongs to some ``outcomes``, or else to the newest."""
        try:
            return np.fromiter(column, np.float64, len(column))
        except TypeError, ValueError:
            row = next(i for i, value in enumerate(column) if not isinstance(value, numbers.Real))
            outcome = self.stored + row if outcomes is None else outcomes[row]
            pair = int(np.searchsorted(self.first_outcome, outcome, "right")) - 1
            state = self.states[int(np.searchsorted(self.first, pair, "right")) - 1]
            what = f"gave the {name} {column[row]!r}, which is not a number. It must yield"
            raise _fault(state, self.actions[pair], what) from None


def _fault(state: UserLabel, action: UserLabel, what: str) -> InputError:
    """Say ``what`` a call of ``outcomes`` did, and end with the form that it should have had."""
    return InputError(f"outcomes({state!r}, {action!r}) {what} {FORM}.")


def numbered(given: list[UserLabel]) -> tuple[Labels, Integers]:
    """Return the distinct labels among some, in order of appearance, and the position of each."""
    try:
        distinct = dict.fromkeys(given)
    except TypeError:
        given = list(map(hashable, given))
        distinct = dict.fromkeys(given)
    position = {label: i for i, label in enumerate(distinct)}
    return Labels.of(distinct), np.fromiter(map(position.__getitem__, given), np.int64, len(given))


def hashable(given: UserLabel) -> Label:
    label = plain(given)
    try:
        hash(label)
    except TypeError:
        raise InputError(
            f"{given!r} cannot be a label. Use a hashable value, such as a tuple."
        ) from None
    return label
