"""A priority queue of pairs."""

from typing import NamedTuple

from tabrl._core.arrays import Floats, Integers
from tabrl._jit.decorators import compiled
from tabrl.errors import InputError


@compiled
class PriorityQueue(NamedTuple):
    """Pairs by their priority, each at most once. It comes from ``builder.queue()``."""

    heap: Integers  # the pairs, from place 1; each comes before those at twice its place and next
    place: Integers  # (pairs,) in the heap, or 0
    priority: Floats  # (pairs,)
    length: Integers  # (1,)

    def is_empty(self) -> bool:
        """Return whether no pair is waiting."""
        return self.length[0] == 0

    def push(self, pair: int, priority: float) -> None:
        """Add a pair. One that is already waiting keeps the higher of its priorities."""
        place = self.place[pair]
        if place == 0:
            self.length[0] += 1
            place = self.length[0]
        elif priority <= self.priority[pair]:
            return
        self.priority[pair] = priority
        while place > 1 and self.priority[self.heap[place // 2]] < priority:
            self.seat(self.heap[place // 2], place)
            place //= 2
        self.seat(pair, place)

    def pop(self) -> int:
        """Remove the pair with the highest priority, and return it."""
        if self.is_empty():
            raise InputError("The queue is empty")
        first = self.heap[1]
        last = self.heap[self.length[0]]
        self.length[0] -= 1
        place = 1
        while 2 * place <= self.length[0]:
            child = 2 * place
            if child < self.length[0]:
                child += self.priority[self.heap[child + 1]] > self.priority[self.heap[child]]
            if self.priority[self.heap[child]] <= self.priority[last]:
                break
            self.seat(self.heap[child], place)
            place = child
        self.seat(last, place)
        self.place[first] = 0
        return first

    def seat(self, pair: int, place: int) -> None:
        self.heap[place] = pair
        self.place[pair] = place
