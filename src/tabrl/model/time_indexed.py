"""Logs with a horizon. The steps left then matter, so each state counts apart at each step."""

import itertools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tabrl._core.arrays import Floats, Integers, offsets_of
from tabrl._core.labels import Labels
from tabrl.model.log import Log
from tabrl.model.pairs import Pairs
from tabrl.model.policies.align import choices, own_states
from tabrl.model.policies.as_policy import policy_from_rows
from tabrl.model.policy import Policy

type Steps = tuple[Policy, ...]  # a policy for each step of a horizon, or one for all steps
FAR_OFF = 1e-4  # the discounted weight of a horizon that is too distant to matter


def without_far_horizon(log: Log, discount: float) -> Log:
    """Return a log as if it were cut before a horizon that the discount hides.

    That spreads its rows less thinly.
    """
    if log.horizon is None or discount ** (log.horizon - 1) >= FAR_OFF:
        return log
    return log.part(log.step < log.horizon - 1)


@dataclass(frozen=True)
class Unrolled:
    """A log with a state for each of another's states at each step.

    They come by rising step, and those of step 0 keep their positions.
    """

    whole: Log
    log: Log  # its labels repeat those of `whole`
    origin: Integers  # (states,) positions in `whole`
    first_state: Integers  # (horizon + 1,) where the states of each step begin

    @classmethod
    def of(cls, whole: Log) -> Self:
        assert whole.horizon is not None
        size = len(whole.states)
        here = whole.step * size + whole.pairs.state[whole.pair]
        ahead = (whole.step + 1) * size + whole.next_state
        keys, code = np.unique(np.concatenate([here, ahead, np.arange(size)]), return_inverse=True)
        step, origin = np.divmod(keys, size)
        log = Log.from_codes(
            Labels(map(whole.states.items.__getitem__, origin.tolist())),
            whole.actions,
            state=code[: len(whole)],
            action=whole.pairs.action[whole.pair],
            reward=whole.reward,
            next_state=code[len(whole) : 2 * len(whole)],
            terminated=whole.terminated,
            first_row=whole.first_row,
            behavior_prob=whole.behavior_prob,
            in_costs=whole.in_costs,
            notes=whole.notes,
        )
        return cls(whole, log, origin, np.searchsorted(step, np.arange(whole.horizon + 1)))

    def labelled(self) -> Log:
        """Return the log with the states ``(step, state)``."""
        step = np.searchsorted(self.first_state, np.arange(len(self.origin)), "right") - 1
        states = Labels(zip(step.tolist(), self.log.states))
        return replace(self.log, pairs=replace(self.log.pairs, states=states))

    def policy(self, steps: Steps) -> Policy:
        """Return a policy for all steps, or one for each, as one policy over the states here."""
        names: dict[object, int] = {}
        states = []
        actions = []
        probabilities = []
        bounds = self.first_state if len(steps) > 1 else self.first_state[[0, -1]]
        for policy, low, high in zip(steps, bounds, bounds[1:]):
            own_state = own_states(policy, self.whole.states)[self.origin[low:high]]
            taken = choices(policy, own_state)
            code = [names.setdefault(action, len(names)) for action in policy.pairs.actions]
            states.append(low + taken.state)
            actions.append(np.array(code, np.int64)[taken.action])
            probabilities.append(taken.probability)
        policy = policy_from_rows(
            self.log.states,
            Labels(names),
            state=np.concatenate(states),
            action=np.concatenate(actions),
            probability=np.concatenate(probabilities),
        )
        return replace(policy, partial=steps[0].may_lack_states)

    def by_step(self, weights: Floats, elsewhere: Floats) -> Floats:
        """Spread (pairs,) weights to (horizon, pairs of ``whole``).

        A state that a step does not show acts there as in ``elsewhere``, of that same shape.
        """
        own = self.log.pairs
        pairs = self.whole.pairs
        step = np.searchsorted(self.first_state, own.state, "right") - 1
        state = self.origin[own.state]
        is_shown = np.zeros((len(elsewhere), len(pairs.states)), np.bool_)
        is_shown[step, state] = True
        spread = np.where(is_shown[:, pairs.state], 0.0, elsewhere)
        spread[step, pairs.find(state, own.action)] = weights
        return spread

    def start(self, start: Floats | None) -> Floats | None:
        if start is None:
            return None
        return np.append(start, np.zeros(len(self.origin) - len(start)))


def at_every_step(pairs: Pairs, horizon: int) -> Pairs:
    """Return some pairs once for each step, in the states ``(step, state)``."""
    states = Labels((step, state) for step in range(horizon) for state in pairs.states)
    first = offsets_of(np.tile(pairs.counts, horizon))
    return Pairs(states, pairs.actions, first, np.tile(pairs.action, horizon))


def split_by_step(policy: Policy) -> Steps:
    """Return a policy over ``(step, state)`` as one for each step at which it acts."""
    pairs = policy.pairs
    step = np.array([step for step, _ in pairs.states])
    bounds = np.searchsorted(step, np.arange(step[pairs.live].max() + 2)).tolist()
    steps = []
    for low, high in itertools.pairwise(bounds):
        own = slice(pairs.first[low], pairs.first[high])
        states = Labels(state for _, state in pairs.states[low:high])
        first = pairs.first[low : high + 1] - pairs.first[low]
        part = Policy.from_weights(
            Pairs(states, pairs.actions, first, pairs.action[own]),
            policy.weights[own],
        )
        steps.append(replace(part, partial=True, fitted_to=policy.fitted_to))
    return tuple(steps)
