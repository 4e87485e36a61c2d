"""Where a backup gets its action values from, whatever form the transitions have."""

from typing import NamedTuple, Protocol

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.planning.row_kernels import prefetch_choice
from tabrl.planning.sparse import SparseMDP, action_value


class LookAhead(Protocol):
    def q_of(self, pair: int, values: Floats) -> float:
        """Return ``r + γ Σ p V``."""

    def may_exceed(self, pair: int, best: float) -> bool:
        """Return False only if a pair's action value is sure to be no more than ``best``."""

    def prepare_for(self, choice: Indices, s: int) -> None:
        """Begin to fetch what the states after ``s`` will need."""


@compiled
class OverStoredRows(NamedTuple):
    """Reads each pair's own row, unless it cannot win: for every pair ``q ≤ ceiling + drift``."""

    system: SparseMDP
    ceiling: Floats
    drift: float

    def q_of(self, pair: int, values: Floats) -> float:
        q = action_value(self.system, pair, values)
        self.ceiling[pair] = q - self.drift
        return q

    def may_exceed(self, pair: int, best: float) -> bool:
        return self.ceiling[pair] + self.drift > best

    def prepare_for(self, choice: Indices, s: int) -> None:
        prefetch_choice(self.system, choice, s)


@compiled
class OverMeans(NamedTuple):
    """Takes each row's ``Σ p V`` from a table, which was filled for the same values."""

    reward: Floats
    discount: float
    means: Floats
    row: Indices  # (pairs,) each one's place in the table; empty if the pairs are in order there
    first_pair: int  # of those

    def q_of(self, pair: int, values: Floats) -> float:
        place = U(self.row[pair]) if len(self.row) else pair - U(self.first_pair)
        return self.reward[pair] + self.discount * self.means[place]

    def may_exceed(self, pair: int, best: float) -> bool:
        return True

    def prepare_for(self, choice: Indices, s: int) -> None:
        return
