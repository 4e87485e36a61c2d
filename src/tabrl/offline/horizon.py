"""Logs whose episodes end at a fixed step. The steps left then matter, so each state counts apart at each step."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tabrl.arrays import Floats, Integers, offsets_of, ranges_of
from tabrl.labels import Labels
from tabrl.model.endings import steps_of
from tabrl.model.log import Log
from tabrl.model.pairs import Pairs
from tabrl.model.policy import Policy
from tabrl.offline.policies import Logging


@dataclass(frozen=True)
class Unrolled:
    """A log with a state for each of another's states at each step. Those of step 0 keep their positions."""

    whole: Log
    log: Log  # its labels repeat those of `whole`
    origin: Integers  # (states,) positions in `whole`

    @classmethod
    def of(cls, whole: Log) -> Self:
        step, size = steps_of(whole.last), len(whole.states)
        here, ahead = step * size + whole.pairs.state[whole.pair], (step + 1) * size + whole.next_state
        keys, code = np.unique(np.concatenate([here, ahead, np.arange(size)]), return_inverse=True)
        log = Log.from_codes(
            Labels(map(whole.states.items.__getitem__, (keys % size).tolist())),
            whole.actions,
            state=code[: len(whole)],
            action=whole.pairs.action[whole.pair],
            reward=whole.reward,
            next_state=code[len(whole) : 2 * len(whole)],
            terminated=whole.terminated,
            first_row=whole.first_row,
            in_costs=whole.in_costs,
            notes=whole.notes,
        )
        return cls(whole, log, keys % size)

    def policy(self, policy: Policy) -> Policy:
        """Return a policy that acts alike at every step."""
        own = policy.pairs
        state = own.states.positions(self.whole.states)[self.origin]
        counts = np.where(state >= 0, own.counts[state], 0)
        pair = ranges_of(counts, own.first[state])
        pairs = Pairs(self.log.states, own.actions, offsets_of(counts), own.action[pair])
        return Policy(pairs, mix=policy.weights[pair], partial=policy.partial)

    def logging(self, logging: Logging) -> Logging:
        """Counts stay pooled over the steps, so an action that one step lacks is missing by chance."""
        policy = logging.policy
        if policy is None and logging.source == "counts":
            policy = Policy(self.whole.pairs, mix=logging.weights)
        return replace(logging.over(self.log), policy=None if policy is None else self.policy(policy))

    def start(self, start: Floats | None) -> Floats | None:
        return None if start is None else np.append(start, np.zeros(len(self.origin) - len(start)))
