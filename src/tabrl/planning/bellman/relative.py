"""The Bellman operator for average reward, in a form on which the discounted methods work."""

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices
from tabrl.planning.bellman.operator import Backup, BellmanOperator, Plan, swept
from tabrl.planning.sparse import MarkovRewardProcess


class RelativeOperator:
    """An operator on relative values h, for closed groups of states that each have one gain.

    A group's gain lies between the least and the greatest entry of ``Th − h`` (Odoni, 1969).

    A backup moves h half way to ``Th`` less the gain, so that a periodic chain settles too. A
    policy's chain is discounted towards an anchor, ``h = r − g + P (γ h + (1 − γ) anchor)``. That
    has a solution whatever the chain's classes, and is the undiscounted equation at anchor h.
    """

    def __init__(self, operator: BellmanOperator, group: Indices, horizon: float) -> None:
        self.operator = operator
        self.system = operator.system
        self.smoothing = operator.smoothing
        self.choice = operator.choice
        self.live = operator.system.live
        self.group = group
        self.groups = int(group.max()) + 1
        self.horizon = horizon  # 1 / (1 − γ)
        self.anchor = np.zeros(operator.system.size)
        self.anchors = 0  # times that it has moved
        # Odoni's bounds for each group, before rounding.
        self.low = self.high = self.gain = np.zeros(self.groups)

    def apply(self, values: Floats) -> Backup:
        """Back up some values, first levelled in place so that each group's greatest is 0."""
        values -= self._spread(self._greatest(values))
        backup = self.operator.apply(values)
        change = backup.values - values
        self.low = -self._greatest(-change)
        self.high = self._greatest(change)
        # The best state has no better one to move to, so its change is the best guess at the gain.
        self.gain = self._greatest(np.where(values == 0, change, -np.inf))
        span = float(np.max(self.high - self.low))
        out = values + (change - self._spread(self.gain)) / 2
        # A span that the pull of the anchor explains will not shrink until the anchor moves.
        if span * self.horizon <= 2 * np.ptp(out - self.anchor):
            self.anchor = out.copy()
            self.anchors += 1
        return backup._replace(values=out, low=-span, high=0.0)

    def apply_in_place(self, values: Floats, backup: Backup) -> Floats:
        """Return the plain backup, since sweeps in place need not converge for average reward."""
        return backup.values

    def improve_in_place(self, values: Floats) -> bool:
        return False

    def chain(self) -> MarkovRewardProcess:
        chain = self.operator.chain()
        discount = 1 - 1 / self.horizon
        reward = swept(chain._replace(discount=1 - discount), self.anchor)
        reward -= self._spread(self.gain)
        return chain._replace(reward=reward, discount=discount)

    def sweep(self, chain: MarkovRewardProcess, values: Floats, out: Floats) -> float:
        return self.operator.sweep(chain, values, out)

    def plan(self, values: Floats) -> Plan:
        return self.operator.plan(values)

    def _greatest(self, table: Floats) -> Floats:
        return greatest_by_group(table, self.group, self.live)

    def _spread(self, by_group: Floats) -> Floats:
        return (by_group if self.groups == 1 else by_group[self.group]) * self.live


def greatest_by_group(table: Floats, group: Indices, members: Flags) -> Floats:
    """Return (groups,) the greatest entry of a (states,) table among each group's members."""
    table = np.where(members, table, -np.inf)
    greatest = np.full(int(group.max()) + 1, -np.inf)
    if len(greatest) == 1:
        greatest[0] = table.max()
    else:
        np.maximum.at(greatest, group, table)
    return greatest
