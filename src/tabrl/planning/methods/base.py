"""What an exact method must provide."""

from typing import TYPE_CHECKING, Literal, Protocol

from tabrl._core.arrays import Floats
from tabrl.planning.rounding import Tolerance
from tabrl.planning.tactics import Effort, Tuning

if TYPE_CHECKING:
    from tabrl.planning.bellman.operator import Backup, BellmanOperator

Evaluation = Literal["direct", "jacobi", "gauss-seidel", "krylov"]


class Solver(Protocol):
    """A method at work on one operator."""

    has_stalled: bool  # it has nothing more to offer

    def first_values(self, values: Floats) -> Floats:
        """Return where to begin, given a guess."""

    def improve(self, values: Floats, backup: "Backup", needed: Tolerance) -> Floats:
        """Return better values, given some and their backup, whose array it may overwrite."""


class ExactMethod(Protocol):
    """Proposes values. Bounds are proven apart from it, so a method can be slow but never wrong."""

    @property
    def max_iterations(self) -> int: ...

    @property
    def tuning(self) -> Tuning:
        """The settings of the tactics that finish what the method leaves."""

    @property
    def decomposes(self) -> bool:
        """Whether it prefers to solve a model one component at a time."""

    @property
    def needs_proper_start(self) -> bool:
        """Whether, at discount 1, it must begin from the values of a policy that ends."""

    @property
    def longest_horizon(self) -> float:
        """The largest ``1 / (1 − γ)`` at which it can evaluate any policy."""

    def start(self, operator: "BellmanOperator", effort: Effort) -> Solver: ...


class TextbookSolver:
    def __init__(self, operator: "BellmanOperator") -> None:
        self.operator = operator
        self.has_stalled = False

    def first_values(self, values: Floats) -> Floats:
        return values
