"""A compiled hash table that numbers tuples of integers in the order they are met."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from tabrl._core.arrays import Indices
from tabrl._jit.decorators import compiled
from tabrl._jit.intrinsics import of_run
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U
from tabrl.learning.rng import GOLDEN
from tabrl.learning.state import Record, record

SIZE = record(states="u8", current="u8")


@compiled
class StateIndex(NamedTuple):
    # (room, width) the states, each followed by whether it was entered as terminal.
    keys: NDArray[Any]
    slots: Indices  # (4 × room,) a state's number plus 1, or 0; open addressing over a power of two
    size: Record

    def find(self, row: int) -> int:
        """Return the number of the state in a row of ``keys``. One not listed yet gets that row's number."""
        keys, mask, width, code = self.keys, U(len(self.slots) - 1), U(self.keys.shape[1]), U(0)
        for j in range(width):
            code = (code ^ (code >> U(32)) ^ U(keys[row, j])) * GOLDEN
        slot = ((code ^ (code >> U(29))) * GOLDEN >> U(32)) & mask
        while self.slots[slot]:
            state, same = self.slots[slot] - U(1), True
            for j in range(width):
                same &= keys[state, j] == keys[row, j]
            if same:
                return state
            slot = (slot + U(1)) & mask
        self.slots[slot] = row + U(1)
        return row


@kernel(_nrt=False)
def refill(indexes: StateIndex) -> None:
    """List all of a run's states in its empty slots."""
    index = of_run(indexes, U(0))
    for row in range(index.size.states):
        index.find(row)
