"""A model as the user gave it, and the words for what can be wrong with it."""

from collections.abc import Callable
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Flags, Floats, Integers
from tabrl._core.labels import Labels, is_slip
from tabrl.errors import InputError, suggestion

_FINITE = "finite, or the worst infinity to make the action illegal"


class Draft(NamedTuple):
    """Unchecked pairs, in any order. The outcomes of pair ``i`` are the rows ``begin[i]:end[i]``."""

    states: Labels
    actions: Labels
    state: NDArray[Any]  # (pairs,)
    action: NDArray[Any]  # (pairs,)
    begin: NDArray[Any]  # (pairs,)
    end: NDArray[Any]  # (pairs,)
    next_state: NDArray[Any]  # (rows,)
    probability: NDArray[Any]  # (rows,)
    # (pairs,) the worst infinity marks an illegal pair; outcome_reward overrides the rest.
    reward: Floats | None = None
    outcome_reward: NDArray[Any] | None = None  # (rows,)
    reward_std: Floats | None = None  # (rows,) needs outcome_reward
    ends: Flags | None = None  # (rows,)
    slack: Floats | None = None  # (pairs,) how far from 1 the probabilities may sum
    # Names a pair, or some of its rows, in the user's input.
    place: Callable[[int, Integers], str] | None = None
    if_empty: str = (
        "Leave the pair out if the action is illegal there, or name the state in terminal=."
    )

    def pays(self) -> Flags:
        """(rows,) whether an outcome can have a reward other than 0. Empty if only pairs have rewards."""
        if self.outcome_reward is None:
            return np.empty(0, np.bool_)
        pays: Flags = self.outcome_reward != 0
        return pays if self.reward_std is None else pays | (self.reward_std != 0)

    def check_ranges(self) -> None:
        """Raise if a pair's state, action or rows do not exist."""
        place = self.place or (lambda *_: "")
        for name, index, count in (
            ("state", self.state, len(self.states)),
            ("action", self.action, len(self.actions)),
        ):
            if (outside := (index < 0) | (index >= count)).any():
                pair = int(outside.argmax())
                raise InputError(
                    f"{place(pair, self._rows(pair))}: the {name} is {index[pair]}, but must be from 0 to {count - 1}."
                )
        if ((self.begin < 0) | (self.begin > self.end) | (self.end > len(self.probability))).any():
            raise InputError(
                "The sparse matrix is damaged: its row offsets do not rise from 0 to its size."
            )

    def in_order(self) -> Draft:
        """Return the draft with its pairs sorted, or raise if any is out of range or repeated."""
        self.check_ranges()
        place = self.place or (lambda *_: "")
        key = self.state.astype(np.int64) * len(self.actions) + self.action
        order = np.argsort(key, kind="stable")
        if (repeated := np.diff(key[order]) == 0).any():
            once, again = order[repeated.argmax() :][:2].tolist()
            earlier = place(once, self._rows(once)) or "an earlier one"
            raise InputError(
                f"{self.name(again)}: this pair repeats {earlier}. Give each pair once."
            )
        per_pair = {
            name: getattr(self, name)
            for name in ("state", "action", "begin", "end", "reward", "slack")
        }
        ordered = {name: column[order] for name, column in per_pair.items() if column is not None}
        return self._replace(
            **ordered, place=self.place and (lambda pair, rows: place(int(order[pair]), rows))
        )

    def fault(self, pair: int) -> InputError:
        """Say what is wrong with a pair that failed its checks."""
        rows = self._rows(pair)
        p, successor = self.probability[rows].astype(np.float64), self.next_state[rows]
        last = len(self.states) - 1
        rules = [
            ("probability", p, (p >= 0) & (p < np.inf), "from 0 to 1"),
            ("next state", successor, (successor >= 0) & (successor <= last), f"from 0 to {last}"),
        ]
        if self.outcome_reward is not None:
            reward = self.outcome_reward[rows]
            rules.append(("reward", reward, np.isfinite(reward) | (p == 0), _FINITE))
        if self.reward_std is not None:
            noise = self.reward_std[rows]
            rules.append(
                ("reward_std", noise, (noise >= 0) & (noise < np.inf), "finite and at least 0")
            )
        for name, values, valid, wanted in rules:
            if not valid.all():
                row = int(valid.argmin())
                towards = (
                    f" towards {self.states[successor[row]]!r}"
                    if 0 <= successor[row] <= last
                    else ""
                )
                where = self.name(pair, rows[row : row + 1])
                return InputError(
                    f"{where}: the {name}{towards} is {values[row]}, but must be {wanted}."
                )
        if self.reward is not None and not np.isfinite(self.reward[pair]):
            return InputError(
                f"{self.name(pair)}: the reward is {self.reward[pair]}. It must be {_FINITE}."
            )
        if not p.any():
            return InputError(
                f"{self.name(pair)}: no next state has any probability. {self.if_empty}"
            )
        return InputError(
            f"{self.name(pair)}: the probabilities sum to {p.sum():.9g}, not 1. {self._remedy(pair, p)}"
        )

    def _remedy(self, pair: int, p: Floats) -> str:
        """Say how to mend a pair's sum. Rescaling is offered only for numbers that cannot be probabilities."""
        lacking = 1 - p.sum()
        twin = self._twin(pair, lacking)
        if twin is not None:
            return f"The rest is in {self.name(twin)}. If that is the same state and action, spell them alike."
        if p.max() > 1 or p.sum() >= 2:
            return "Correct them, or pass normalize=True if they are counts or weights."
        if lacking < 0:
            return f"That is {-lacking:.6g} too much. Correct them, or remove an outcome that is there twice."
        label = self.states[self.state[pair]]
        if (self.next_state[self._rows(pair)][p > 0] == self.state[pair]).any():
            return (
                f"So {lacking:.6g} is missing. Correct them, or add the outcome that was left out."
            )
        return (
            f"So {lacking:.6g} is missing. A row for staying put may have been left out: if so, add one from "
            f"{label!r} to {label!r} with that probability. Otherwise correct them."
        )

    def dead_end(self, pair: int | None, state: int, known: Flags) -> InputError:
        """Say that a pair, or else the start, leads to a state that has no actions and was not called terminal."""
        label, where = self.states[state], "The start is"
        if pair is not None:
            rows = self._rows(pair)
            where = f"{self.name(pair, rows[self.next_state[rows] == state])}: the next state is"
        guess = suggestion(label, compress(self.states, known)) if isinstance(label, str) else ""
        message = f"{where} {label!r}, which has no actions.{guess} If the episode ends there, pass terminal=[{label!r}]."
        if (self.state == state).any():  # it has actions, but all are illegal
            message += " If it must be avoided, make the actions that can lead there illegal too."
        return InputError(message)

    def _twin(self, pair: int, lacking: float) -> int | None:
        """Return a pair of nearly the same name, whose probabilities are what this one's lack."""
        running = np.append(0, np.cumsum(self.probability))
        fits = abs(running[self.end] - running[self.begin] - lacking) < 0.011
        for labels, differing, same in (
            (self.states, self.state, self.action),
            (self.actions, self.action, self.state),
        ):
            for other in np.flatnonzero(fits & (same == same[pair]))[:100].tolist():
                if other != pair and is_slip(
                    str(labels[differing[other]]), str(labels[differing[pair]])
                ):
                    return other
        return None

    def _rows(self, pair: int) -> Integers:
        return np.arange(self.begin[pair], self.end[pair], dtype=np.int64)

    def name(self, pair: int, rows: Integers | None = None) -> str:
        """Name a pair, or some of its rows, for a message."""
        name = f"tate {self.states[self.state[pair]]!r}, action {self.actions[self.action[pair]]!r}"
        return (
            f"{self.place(pair, self._rows(pair) if rows is None else rows)}: s{name}"
            if self.place
            else f"S{name}"
        )
