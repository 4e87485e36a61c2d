"""A log as a source: replay its rows in order, pass after pass. The log also dictates the actions."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Flags, Floats, Indices, frozen
from tabrl._core.fingerprint import Fields, fingerprint
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.learning.components.exploration import Fixed
from tabrl.learning.rng import Random
from tabrl.learning.sources.base import KnownWorld
from tabrl.learning.state import Record
from tabrl.model.log import Log
from tabrl.model.pairs import Pairs
from tabrl.model.policies.as_policy import as_policy, steps_of
from tabrl.model.policy import Policy
from tabrl.model.time_indexed import Steps, Unrolled, without_far_horizon

# Stopped runs hold a log's name, so a field that is added to either class must not change it.
NAMING_FIELDS: Fields = {
    Pairs: ("states", "actions", "first", "action"),
    Log: (
        "pairs",
        "pair",
        "reward",
        "next_state",
        "terminated",
        "truncated",
        "behavior_prob",
        "first_row",
        "in_costs",
        "notes",
    ),
}


@compiled
class Replay(NamedTuple):
    pair: Indices  # (rows,), as are the next four
    reward: Floats
    next_state: Indices
    terminated: Flags
    cut: Flags
    state: Indices  # (pairs,)

    def upcoming_state(self, clock: Record) -> int:
        return U(self.state[self.pair[clock.row]])

    def begin_episode(self, rng: Random) -> int:
        return self.upcoming_state(rng.clock)

    def take(self, pair: int, rng: Random) -> tuple[float, int, bool, bool]:
        row = rng.clock.row
        rng.clock.row = row + U(1) if row + U(1) < U(len(self.pair)) else U(0)
        return self.reward[row], U(self.next_state[row]), self.terminated[row], self.cut[row]


@compiled
class Logged(NamedTuple):
    """The logging policy. Past the end of a cut episode, where the log shows no action, it draws by counts."""

    replay: Replay
    counted: Fixed
    chances: Floats  # (rows,) the logged probabilities; empty if unknown
    last: Floats  # (1,) the probability of the action last chosen

    def choose(self, q: Any, state: int, rng: Random) -> int:
        is_logged, row = state == self.replay.upcoming_state(rng.clock), rng.clock.row
        pair = U(self.replay.pair[row]) if is_logged else self.counted.choose(q, state, rng)
        self.last[0] = (
            self.chances[row] if is_logged and len(self.chances) else self.counted.weights[pair]
        )
        return pair

    def probability(self, q: Any, state: int, pair: int) -> float:
        return self.last[0]

    def expected(self, q: Any, state: int) -> float:
        return self.counted.expected(q, state)


class LogSource(KnownWorld):
    """A step into a state where the log never acts has nothing to bootstrap from, and counts as an ending.

    With a horizon, the states are ``(step, state)``.
    """

    def __init__(self, log: Log, discount: float | None) -> None:
        """Without a discount the task is taken to go on for ever, whatever the log's horizon."""
        self.given = log
        self.unrolled = None
        if discount is not None:
            log = without_far_horizon(log, discount)
            if (log.horizon or 1) > 1:
                self.unrolled = Unrolled.of(log)
                self.horizon = log.horizon
                log = self.unrolled.labelled()
        super().__init__(log.pairs)
        self.log, self.sign = log, log.sign
        self.dead_ends = ~log.terminated & ~log.pairs.live[log.next_state]
        self.notes = log.notes
        if self.dead_ends.any():
            self.notes += (
                f"{np.count_nonzero(self.dead_ends):,} steps lead to states in which the log never "
                "acts. Those states count as worth 0.",
            )
        cut = np.ones(len(log), np.bool_) if log.first_row is None else log.truncated
        arrays = (
            log.pair,
            log.reward,
            log.next_state,
            log.terminated | self.dead_ends,
            cut,
            log.pairs.state,
        )
        self._replay = Replay(*map(frozen, arrays))
        self.logging_policy = Policy(log.pairs, mix=log.frequencies)

    def identity(self) -> Any:
        return fingerprint(self.log, fields=NAMING_FIELDS)

    def compiled(self) -> Replay:
        return self._replay

    def weights(self, policy: Any) -> Floats:
        if self.unrolled is None or policy is self.logging_policy:
            return self._once(_supported, policy)
        return self._once(self._by_step, policy)

    def steps(self, policy: Any) -> Steps:
        """Return a policy for all steps, or for each, over the pairs of the log as it was given."""
        pairs = self.given.pairs
        steps = steps_of(policy, pairs) or [policy]
        if len(steps) not in (1, self.horizon):
            raise InputError(
                f"The policy has {len(steps):,} steps, but the log's horizon is {self.horizon:,}.",
            )
        return tuple(Policy(pairs, mix=_supported(each, pairs)) for each in steps)

    def _by_step(self, policy: Any, pairs: Pairs) -> Floats:
        assert self.unrolled is not None
        unrolled = self.unrolled.policy(self.steps(policy))
        labelled = replace(unrolled.pairs, states=pairs.states)
        return _supported(replace(unrolled, pairs=labelled), pairs)

    @property
    def fitted_to(self) -> str:
        return self.given.fingerprint

    def logged_behavior(self, clock: NDArray[Any]) -> Logged:
        chances = np.empty(0) if self.log.behavior_prob is None else self.log.behavior_prob
        counted = Fixed(frozen(self.logging_policy.weights), self.first)
        return Logged(self._replay, counted, frozen(chances), np.zeros((len(clock), 1)))


def _supported(policy: Any, pairs: Pairs) -> Floats:
    try:
        return as_policy(policy, pairs, extra_states=True).weights
    except InputError as error:
        raise InputError(
            f"{error} In a log only the actions it shows are legal; tabrl.estimate handles the rest."
        ) from None
