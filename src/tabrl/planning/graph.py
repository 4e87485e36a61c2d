"""What a system's graph alone decides: where an episode can stay for ever, and how to head for a goal."""

import functools
import math
from typing import NamedTuple

import numpy as np

from tabrl.arrays import Flags, Floats, Indices, offsets_of
from tabrl.planning.components import closed_states, components_of
from tabrl.planning.system import NONE, Chain, System, assembled, loop, mixed, selected
from tabrl.primitives import U, within


class Incoming(NamedTuple):
    """The pairs that can enter state ``s`` from another state are ``pair[first[s]:first[s + 1]]``."""

    first: Indices
    pair: Indices
    owner: Indices  # (pairs,)


class Collapse(NamedTuple):
    """A system in which each end component is one of its states, with its exits and a last pair that stops."""

    system: System
    node: Indices  # (states,) the state that stands for each original state
    origin: Indices  # (pairs,) the original pair, or NONE for one that stops


class Graph:
    def __init__(self, system: System) -> None:
        self.system, self.owner = system, system.owner
        self.everything = np.ones(len(system.reward), np.bool_)

    @functools.cached_property
    def incoming(self) -> Incoming:
        first, pair = np.zeros(self.system.size + 2, np.uint32), np.empty(len(self.system.next_state), np.uint32)
        incoming = Incoming(first, pair, self.owner)
        _reverse(self.system, incoming)
        return incoming

    def having(self, pairs: Flags) -> Flags:
        """Return which states own any of some pairs."""
        states = np.zeros(self.system.size, np.bool_)
        states[self.owner[pairs]] = True
        return states

    def taking(self, choice: Indices) -> Flags:
        """Return which pairs are chosen."""
        pairs = np.zeros(len(self.owner), np.bool_)
        pairs[choice[choice != NONE]] = True
        return pairs

    def steer(self, goal: Flags, allowed: Flags, choice: Indices) -> Flags:
        """Make each other state that can reach a goal by allowed pairs head for one. Return who can, goals included."""
        distance = np.empty(self.system.size)
        _steer(self.system, self.incoming, goal, allowed, choice, distance, np.empty(self.system.size, np.uint32))
        return distance < self.system.size

    def steer_surely(self, goal: Flags, allowed: Flags, choice: Indices) -> Flags:
        """As ``steer``, for the states that can reach a goal with probability 1."""
        while True:
            able = self.steer(goal, allowed, trial := choice.copy())
            risky = allowed & able[self.owner] & self._any_outcome(~able[self.system.next_state])
            if not risky.any():
                choice[:] = trial
                return able
            allowed = allowed & ~risky

    def end_components(self, allowed: Flags, *, forced: bool = False) -> tuple[Indices, Flags]:
        """Find the largest sets of states in which allowed pairs can keep an episode for ever, visiting them all.

        Return a label that is equal within each set, and the pairs that stay inside. With ``forced`` every action has
        a chance of being taken, so a set may have no pair that leaves it or is not allowed.
        """
        system = self.system
        if forced or len(allowed) == np.count_nonzero(system.live):
            chain = self._links(~self.having(~allowed)[self.owner])
            found = components_of(chain)
            return found.label, closed_states(chain, found)[self.owner]
        inside, scratch = allowed.copy(), np.empty((2, system.size), np.uint32)
        while True:
            label = components_of(self._links(inside)).label
            if not _prune(system, self.incoming, label, inside, scratch[0], scratch[1]):
                return label, inside

    def collapse(self, label: Indices, inside: Flags, stopping: Floats) -> Collapse:
        """Merge each end component into one of its states, where stopping pays that state's ``stopping``."""
        system, n, pairs = self.system, self.system.size, len(self.owner)
        members = np.flatnonzero(self.having(inside))
        head = np.empty(n, np.uint32)
        head[label[members]] = members
        node = np.arange(n + 1, dtype=np.uint32)
        node[members] = head[label[members]]
        heads = members[node[members] == members]
        arrays = (
            system.first,
            np.append(system.first_outcome, system.first_outcome[-1] + np.arange(1, len(heads) + 1, dtype=np.uint32)),
            np.append(node[system.next_state], np.full(len(heads), n, np.uint32)),
            np.append(system.probability, np.ones(len(heads))),
            np.append(system.reward, stopping[heads]),
        )
        kept = np.flatnonzero(np.append(~inside, np.ones(len(heads), np.bool_))).astype(np.uint32)
        owner = node[np.append(self.owner, heads)[kept]]
        kept = kept[np.argsort(owner, kind="stable")]
        merged = selected(assembled(arrays, *system[5:]), kept, np.bincount(owner, minlength=n + 1))
        return Collapse(merged, node[:n], np.where(kept < pairs, kept, np.uint32(NONE)))

    def restricted(self, pairs: Flags) -> tuple[System, Indices]:
        """Return the system of some pairs alone, and their positions here."""
        kept = np.flatnonzero(pairs).astype(np.uint32)
        return selected(self.system, kept, np.bincount(self.owner[kept], minlength=self.system.size)), kept

    def _links(self, pairs: Flags) -> Chain:
        return mixed(self.system, pairs.astype(np.float64))

    def _any_outcome(self, outcomes: Flags) -> Flags:
        return np.diff(offsets_of(outcomes)[self.system.first_outcome]) > 0


@loop
def _reverse(system: System, incoming: Incoming) -> None:
    first, pair, owner = incoming
    for i in range(U(len(owner))):
        for j in within(system.first_outcome, i):
            first[system.next_state[j] + 2] += system.next_state[j] != owner[i]
    for s in range(1, len(first)):
        first[s] += first[s - 1]
    for i in range(U(len(owner))):
        for j in within(system.first_outcome, i):
            to = system.next_state[j]
            if to != owner[i]:
                pair[first[to + 1]] = i
                first[to + 1] += 1


@loop
def _steer(
    system: System, incoming: Incoming, goal: Flags, allowed: Flags, choice: Indices, distance: Floats, queue: Indices
) -> None:
    """Search backwards from the goals. Of the pairs that can come closer, take the one that ends up closest."""
    n, head, tail = len(goal), 0, 0
    for s in range(n):
        distance[s] = 0 if goal[s] else n
        queue[tail] = s
        tail += goal[s]
    goals = tail
    while head < tail:
        for j in within(incoming.first, queue[head]):
            i = incoming.pair[j]
            s = incoming.owner[i]
            if distance[s] == n and allowed[i]:
                distance[s], queue[tail], tail = distance[queue[head]] + 1, s, tail + 1
        head += 1
    for s in range(U(n if tail > goals else 0)):
        best = math.inf
        if 0 < distance[s] < n:
            for i in within(system.first, s):
                mean, least = 0.0, math.inf
                for j in within(system.first_outcome, i):
                    mean += system.probability[j] * distance[system.next_state[j]]
                    least = min(least, distance[system.next_state[j]])
                if allowed[i] and least < distance[s] and mean < best:
                    best, choice[s] = mean, i


@loop
def _prune(system: System, incoming: Incoming, label: Indices, inside: Flags, moves: Indices, queue: Indices) -> bool:
    """Drop the pairs that leave their component, then those that enter a state from which no pair moves on.

    Return whether any was dropped.
    """
    dropped, tail = False, 0
    for s in range(U(len(label))):
        moves[s] = 0
        for i in within(system.first, s):
            leaves = goes = False
            for j in within(system.first_outcome, i):
                leaves, goes = leaves or label[system.next_state[j]] != label[s], goes or system.next_state[j] != s
            dropped |= inside[i] and leaves
            inside[i] &= not leaves
            moves[s] += inside[i] and goes
        queue[tail] = s
        tail += moves[s] == 0
    head = 0
    while head < tail:
        for j in within(incoming.first, queue[head]):
            i = incoming.pair[j]
            s = incoming.owner[i]
            if inside[i]:
                inside[i], moves[s] = False, moves[s] - 1
                if moves[s] == 0:
                    queue[tail], tail = s, tail + 1
        head += 1
    return dropped
