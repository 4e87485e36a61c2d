"""The exact methods. All share one proof of their error bound, so the choice affects only the time taken."""

from dataclasses import dataclass
from typing import Literal

from tabrl.errors import check_choice, check_count
from tabrl.settings import Settings


@dataclass(frozen=True, repr=False)
class ValueIteration(Settings):
    """Repeat the Bellman backup: V(s) ← max_a [r(s,a) + γ Σ P(s'|s,a) V(s')].

    Each sweep shrinks the error by at least the discount, so it is slow near discount 1.

    Args:
        in_place: Use one array, so that later states see the new values (Gauss-Seidel).
        max_iterations: Give up with an error after this many sweeps.
    """

    in_place: bool = False
    max_iterations: int = 1_000_000

    def __post_init__(self) -> None:
        check_choice("in_place", self.in_place, (False, True))
        check_count("max_iterations", self.max_iterations)


@dataclass(frozen=True, repr=False)
class PolicyIteration(Settings):
    """Evaluate the policy by solving (I − γ P_π) V = r_π, make it greedy in V, and repeat.

    A state keeps its action unless another is better by more than rounding, so ties cannot cycle.

    Args:
        evaluation: How to solve: by sparse Gaussian elimination, by sweeps in two arrays or in one, or by
            preconditioned BiCGSTAB.
        max_iterations: Give up with an error after this many improvements.
    """

    evaluation: Literal["direct", "jacobi", "gauss-seidel", "krylov"] = "direct"
    max_iterations: int = 100_000

    def __post_init__(self) -> None:
        check_choice("evaluation", self.evaluation, ("direct", "jacobi", "gauss-seidel", "krylov"))
        check_count("max_iterations", self.max_iterations)


@dataclass(frozen=True, repr=False)
class ModifiedPolicyIteration(Settings):
    """Policy iteration that evaluates each policy with a few sweeps of V ← r_π + γ P_π V.

    Args:
        sweeps: Sweeps for each policy, the improving one included, so that 1 is value iteration.
        max_iterations: Give up with an error after this many improvements.
    """

    sweeps: int = 20
    max_iterations: int = 1_000_000

    def __post_init__(self) -> None:
        check_count("sweeps", self.sweeps)
        check_count("max_iterations", self.max_iterations)


@dataclass(frozen=True, repr=False)
class LinearProgram(Settings):
    """Minimise Σ V(s) subject to V(s) ≥ r(s,a) + γ Σ P(s'|s,a) V(s') for every pair, with HiGHS.

    Policy iteration then removes what error the program's own tolerances leave. It suits small models.
    """


Method = ValueIteration | PolicyIteration | ModifiedPolicyIteration | LinearProgram
METHODS: dict[str, type[Method]] = {
    method.name(): method for method in (ValueIteration, PolicyIteration, ModifiedPolicyIteration, LinearProgram)
}
