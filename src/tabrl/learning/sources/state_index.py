"""A compiled hash table that numbers tuples of integers in the order they are met."""

from typing import NamedTuple

from tabrl._core.arrays import Indices, Integers
from tabrl._jit.decorators import compiled
from tabrl._jit.intrinsics import of_run
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U
from tabrl.learning.rng import GOLDEN
from tabrl.learning.state import Record, record

SIZE = record(states="u8", current="u8")  # how many states are listed, and the one a run is in
SLOTS_PER_STATE = 4  # a table at most a quarter full seldom needs a second probe


@compiled
class StateIndex(NamedTuple):
    """Open addressing with linear probing, over a number of slots that is a power of two."""

    # (room + 1, width + 1) the states, each followed by whether it was entered as terminal.
    keys: Integers
    slots: Indices  # a state's number plus 1, or 0 if empty
    size: Record

    def find(self, row: int) -> int:
        """Return the number of the state in a row of ``keys``. A new one gets that row's number."""
        keys = self.keys
        width = U(keys.shape[1])
        last_slot = U(len(self.slots) - 1)

        # Multiplying mixes low bits into high ones, and each shift brings high bits down again.
        code = U(0)
        for j in range(width):
            code = (code ^ (code >> U(32)) ^ U(keys[row, j])) * GOLDEN
        code = (code ^ (code >> U(29))) * GOLDEN

        slot = (code >> U(32)) & last_slot
        while self.slots[slot]:
            state = self.slots[slot] - U(1)
            is_same = True
            for j in range(width):
                is_same &= keys[state, j] == keys[row, j]  # without a branch, for speed
            if is_same:
                return state
            slot = (slot + U(1)) & last_slot
        self.slots[slot] = row + U(1)
        return row


@kernel(_nrt=False)
def refill(indexes: StateIndex) -> None:
    """List all of a run's states in its empty slots."""
    index = of_run(indexes, U(0))
    for row in range(index.size.states):
        index.find(row)
