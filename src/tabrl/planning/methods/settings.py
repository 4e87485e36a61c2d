"""The settings of the exact methods. All share one proof, so the choice affects only the time.

Each imports its solver when it starts, so that listing them loads no compiler.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from tabrl._core.settings import Settings
from tabrl._core.validation import check_choice, check_count
from tabrl.errors import InputError
from tabrl.planning.methods.base import Evaluation, Solver
from tabrl.planning.tactics import Effort, Tuning

if TYPE_CHECKING:
    from tabrl.planning.bellman.operator import BellmanOperator

SWEEP_HORIZON = 30.0  # sweeps settle a chain with this horizon in a few hundred steps
# A corridor of 100,000 states mixes in 1e10 steps; at 1e14 rounding swamps the values.
EXACT_HORIZON = 1e12


@dataclass(frozen=True, repr=False)
class Adaptive(Settings, Tuning):
    """Solve each part of a model by what suits its size and shape. A result lists the tactics.

    Args:
        small: A model of up to this many outcomes is solved four digits further, in one compiled
            call if it can be.
        dense: A component of a policy's chain with up to this many states may be solved by dense
            elimination.
        block: Components of the model are solved in compiled runs of up to this many states.
        without: Tactics to leave out, to see what they are worth.
    """

    max_iterations: ClassVar[int] = 100_000
    decomposes: ClassVar[bool] = True
    needs_proper_start: ClassVar[bool] = True
    longest_horizon: ClassVar[float] = EXACT_HORIZON

    @property
    def tuning(self) -> Tuning:
        return self

    def start(self, operator: "BellmanOperator", effort: Effort) -> Solver:
        from tabrl.planning.methods.adaptive import on_whole_model

        return on_whole_model(operator, effort)


class TextbookMethod(Settings):
    """The base of the methods that iterate on the whole model, as the textbook has them."""

    tuning: ClassVar[Tuning] = Tuning(small=0)
    decomposes: ClassVar[bool] = False


@dataclass(frozen=True, repr=False)
class ValueIteration(TextbookMethod):
    """Repeat the Bellman backup: V(s) ← max_a [r(s,a) + γ Σ P(s'|s,a) V(s')].

    Each sweep shrinks the error by at least the discount, so it is slow near discount 1.

    Args:
        in_place: Use one array, so that later states see the new values (Gauss-Seidel).
        max_iterations: Give up with an error after this many sweeps.
    """

    in_place: bool = False
    max_iterations: int = 1_000_000

    needs_proper_start: ClassVar[bool] = False
    longest_horizon: ClassVar[float] = SWEEP_HORIZON

    def __post_init__(self) -> None:
        check_choice("in_place", self.in_place, (False, True))
        check_count("max_iterations", self.max_iterations)

    def start(self, operator: "BellmanOperator", effort: Effort) -> Solver:
        from tabrl.planning.methods.value_iteration import Backups, InPlaceBackups

        return InPlaceBackups(operator) if self.in_place else Backups(operator)


@dataclass(frozen=True, repr=False)
class PolicyIteration(TextbookMethod):
    """Evaluate the policy by solving (I − γ P_π) V = r_π, make it greedy in V, and repeat.

    A state keeps its action unless another is better by more than rounding, so ties cannot cycle.

    Args:
        evaluation: How to solve: by sparse Gaussian elimination, by sweeps in two arrays or in one,
            or as the default method does, which takes Krylov methods for large components.
        max_iterations: Give up with an error after this many improvements.
    """

    evaluation: Evaluation = "direct"
    max_iterations: int = 100_000

    needs_proper_start: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_choice("evaluation", self.evaluation, ("direct", "jacobi", "gauss-seidel", "krylov"))
        check_count("max_iterations", self.max_iterations)

    @property
    def longest_horizon(self) -> float:
        return EXACT_HORIZON if self.evaluation in ("direct", "krylov") else SWEEP_HORIZON

    def start(self, operator: "BellmanOperator", effort: Effort) -> Solver:
        from tabrl.planning.methods.policy_iteration import Evaluations

        return Evaluations(operator, effort, self.evaluation)


@dataclass(frozen=True, repr=False)
class ModifiedPolicyIteration(TextbookMethod):
    """Policy iteration that evaluates each policy with a few sweeps of V ← r_π + γ P_π V.

    Args:
        sweeps: Sweeps for each policy, the improving one included, so that 1 is value iteration.
        max_iterations: Give up with an error after this many improvements.
    """

    sweeps: int = 20
    max_iterations: int = 1_000_000

    needs_proper_start: ClassVar[bool] = True
    longest_horizon: ClassVar[float] = SWEEP_HORIZON

    def __post_init__(self) -> None:
        check_count("sweeps", self.sweeps)
        check_count("max_iterations", self.max_iterations)

    def start(self, operator: "BellmanOperator", effort: Effort) -> Solver:
        from tabrl.planning.methods.policy_iteration import Sweeps

        return Sweeps(operator, int(self.sweeps))


@dataclass(frozen=True, repr=False)
class LinearProgram(TextbookMethod):
    """Minimise Σ V(s) subject to V(s) ≥ r(s,a) + γ Σ P(s'|s,a) V(s') for every pair, with HiGHS.

    Policy iteration then removes the error that the program's own tolerances leave. It suits
    small models.
    """

    max_iterations: ClassVar[int] = 100_000
    needs_proper_start: ClassVar[bool] = True
    longest_horizon: ClassVar[float] = EXACT_HORIZON

    def start(self, operator: "BellmanOperator", effort: Effort) -> Solver:
        from tabrl.planning.methods.linear_program import Program

        if operator.smoothing.temperature:
            raise InputError("With a temperature the problem is not linear. Choose another method.")
        return Program(operator, effort, "direct")


METHODS = {
    method.name(): method
    for method in (
        Adaptive,
        ValueIteration,
        PolicyIteration,
        ModifiedPolicyIteration,
        LinearProgram,
    )
}
