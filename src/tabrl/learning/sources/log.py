"""A log as a source: replay its rows in order, pass after pass. It also dictates the actions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, frozen
from tabrl._core.fingerprint import Fields, fingerprint
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.learning.components.exploration import Fixed
from tabrl.learning.protocols import AgentValues
from tabrl.learning.rng import Random
from tabrl.learning.sources.base import KnownWorld, ReplayedLog
from tabrl.learning.state import Record
from tabrl.model.log import Log
from tabrl.model.pairs import Pairs
from tabrl.model.policies.as_policy import as_policy, steps_of
from tabrl.model.policy import Policy
from tabrl.model.time_indexed import Steps, Unrolled, without_far_horizon

# Stopped runs hold a hash of these, so a field that is added to either class must not join them.
# The horizon is compared apart, in `resuming.identity`.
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
    """A log's rows. Each run's clock holds the row that comes next."""

    pair: Indices  # (rows,)
    reward: Floats  # (rows,)
    next_state: Indices  # (rows,)
    terminated: Flags  # (rows,)
    truncated: Flags  # (rows,)
    state: Indices  # (pairs,)

    def upcoming_state(self, clock: Record) -> int:
        return U(self.state[self.pair[clock.row]])

    def begin_episode(self, rng: Random) -> int:
        return self.upcoming_state(rng.clock)

    def take(self, pair: int, rng: Random) -> tuple[float, int, bool, bool]:
        row = rng.clock.row
        next_row = row + U(1)
        rng.clock.row = next_row if next_row < U(len(self.pair)) else U(0)
        return self.reward[row], U(self.next_state[row]), self.terminated[row], self.truncated[row]


@compiled
class Logged(NamedTuple):
    """The logging policy, which takes the action of the upcoming row.

    Past the end of a truncated episode the log shows no action, so it draws one by frequency.
    """

    replay: Replay
    frequencies: Fixed
    behavior_prob: Floats  # (rows,); empty if unknown
    last_probability: Floats  # (1,) of the action last chosen

    def choose(self, q: AgentValues, state: int, rng: Random) -> int:
        row = rng.clock.row
        is_logged = state == self.replay.upcoming_state(rng.clock)
        pair = U(self.replay.pair[row]) if is_logged else self.frequencies.choose(q, state, rng)
        if is_logged and len(self.behavior_prob):
            self.last_probability[0] = self.behavior_prob[row]
        else:
            self.last_probability[0] = self.frequencies.weights[pair]
        return pair

    def probability(self, q: AgentValues, state: int, pair: int) -> float:
        return self.last_probability[0]

    def expected(self, q: AgentValues, state: int) -> float:
        return self.frequencies.expected(q, state)


class LogSource(KnownWorld):
    """Replays a log. With a horizon, the states are ``(step, state)``.

    A step into a state where the log never acts has nothing to bootstrap from, so it counts as an
    ending.
    """

    def __init__(self, log: Log, discount: float | None) -> None:
        """Without a discount the task is taken to go on for ever, whatever the log's horizon."""
        self.given = log
        self._unrolled: Unrolled | None = None
        if discount is not None:
            log = without_far_horizon(log, discount)
            if log.horizon is not None and log.horizon > 1:
                self.horizon = log.horizon
                self._unrolled = Unrolled.of(log)
                log = self._unrolled.labelled()
        super().__init__(log.pairs)
        self.log = log
        self.sign = log.sign
        self.logging_policy = Policy(log.pairs, mix=log.frequencies)
        self.dead_ends = ~log.terminated & ~log.pairs.live[log.next_state]
        self.notes = log.notes
        if self.dead_ends.any():
            self.notes += (
                f"{np.count_nonzero(self.dead_ends):,} steps lead to states in which the log never "
                "acts. Those states count as worth 0.",
            )
        # In a log without episodes, each row is one of its own.
        truncated = np.ones(len(log), np.bool_) if log.first_row is None else log.truncated
        self._replay = Replay(
            pair=frozen(log.pair),
            reward=frozen(log.reward),
            next_state=frozen(log.next_state),
            terminated=frozen(log.terminated | self.dead_ends),
            truncated=frozen(truncated),
            state=frozen(log.pairs.state),
        )

    @property
    def replayed(self) -> ReplayedLog:
        return self

    @property
    def fitted_to(self) -> str:
        return self.given.fingerprint

    def identity(self) -> str:
        return fingerprint(self.log, fields=NAMING_FIELDS)

    def compiled(self) -> Replay:
        return self._replay

    def logged_behavior(self, clock: AnyArray) -> Logged:
        known = self.log.behavior_prob
        return Logged(
            replay=self._replay,
            frequencies=Fixed(frozen(self.logging_policy.weights), self.first),
            behavior_prob=frozen(np.empty(0) if known is None else known),
            last_probability=np.zeros((len(clock), 1)),
        )

    def weights(self, policy: UserInput) -> Floats:
        if self._unrolled is None or policy is self.logging_policy:
            return self._once(_supported_weights, policy)
        return self._once(self._unrolled_weights, policy)

    def steps(self, policy: UserInput) -> Steps:
        """Return a policy for all steps, or for each, over the pairs of the log as it was given."""
        pairs = self.given.pairs
        steps = steps_of(policy, pairs) or [policy]
        if len(steps) not in (1, self.horizon):
            raise InputError(
                f"The policy has {len(steps):,} steps, but the log's horizon is {self.horizon:,}."
            )
        return tuple(Policy(pairs, mix=_supported_weights(step, pairs)) for step in steps)

    def _unrolled_weights(self, policy: UserInput, pairs: Pairs) -> Floats:
        """Return the weights of a policy over plain states, on pairs over ``(step, state)``."""
        assert self._unrolled is not None
        unrolled = self._unrolled.policy(self.steps(policy))
        labelled = replace(unrolled.pairs, states=pairs.states)
        return _supported_weights(replace(unrolled, pairs=labelled), pairs)


def _supported_weights(policy: UserInput, pairs: Pairs) -> Floats:
    """Return the weights of a policy that takes only the actions that a log shows."""
    try:
        return as_policy(policy, pairs, extra_states=True).weights
    except InputError as error:
        raise InputError(
            f"{error} In a log only the actions it shows are legal; tabrl.estimate handles the "
            "rest."
        ) from None
