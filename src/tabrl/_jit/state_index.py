"""A compiled hash table that numbers tuples of integers in the order they are met."""

from typing import NamedTuple

from tabrl._core.arrays import Indices, Integers
from tabrl._jit.decorators import compiled
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U

SLOTS_PER_STATE = 4  # a table at most a quarter full seldom needs a second probe
MIXER = U(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Knuth's multiplicative hashing


@compiled
class StateIndex(NamedTuple):
    """Open addressing with linear probing, over a number of slots that is a power of two."""

    keys: Integers  # (room + 1, width) the states
    slots: Indices  # a state's number plus 1, or 0 if empty

    def slot_of(self, key: Integers | tuple[int, ...]) -> int:
        """Return the slot that holds a state, or else the empty one in which it belongs."""
        width = U(len(key))
        last_slot = U(len(self.slots) - 1)

        # Multiplying mixes low bits into high ones, and each shift brings high bits down again.
        code = U(0)
        for j in range(width):
            code = (code ^ (code >> U(32)) ^ U(key[j])) * MIXER
        code = (code ^ (code >> U(29))) * MIXER

        slot = (code >> U(32)) & last_slot
        while self.slots[slot]:
            state = self.slots[slot] - U(1)
            is_same = True
            for j in range(width):
                is_same &= self.keys[state, j] == key[j]  # without a branch, for speed
            if is_same:
                break
            slot = (slot + U(1)) & last_slot
        return slot

    def find(self, row: int) -> int:
        """Return the number of the state in a row of ``keys``. A new one gets that row's number."""
        slot = self.slot_of(self.keys[row])
        if not self.slots[slot]:
            self.slots[slot] = row + U(1)
        return self.slots[slot] - U(1)


@kernel(_nrt=False)
def refill(index: StateIndex, states: int) -> None:
    """List the first states of ``keys`` in the slots, which are empty."""
    for row in range(U(states)):
        index.find(row)
