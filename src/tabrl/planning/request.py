"""What ``solve`` and ``evaluate`` share: their checks, and the way to each criterion."""

import functools
from dataclasses import dataclass

import numpy as np

from tabrl._core.arrays import Floats
from tabrl._core.resources import MOST_THREADS, check_memory, limiting_threads
from tabrl._core.validation import check_choice, check_count, check_number
from tabrl.errors import ConvergenceError, InputError, listing
from tabrl.model.extras import with_objective
from tabrl.model.mdp import MDP
from tabrl.planning.bellman.operator import Plan
from tabrl.planning.clocks import Clock
from tabrl.planning.criteria.average import solve_average
from tabrl.planning.criteria.criterion import Criterion
from tabrl.planning.criteria.discounted import solve_discounted
from tabrl.planning.criteria.finite_horizon import Induction, SystemAt, backward_induction
from tabrl.planning.criteria.loops import Unbounded
from tabrl.planning.criteria.total import solve_total
from tabrl.planning.methods.base import ExactMethod
from tabrl.planning.methods.settings import METHODS, Adaptive
from tabrl.planning.problem import Answer, NeedsGraph, OutOfReach, Problem
from tabrl.planning.sparse import Transitions
from tabrl.planning.tactics import Effort

LONGEST_HORIZON = 10_000_000
DEFAULT_METHOD = Adaptive()


@dataclass(frozen=True)
class Request:
    """A checked call of ``solve``, or of ``evaluate`` if its policy ``is_fixed``."""

    mdp: MDP
    criterion: Criterion
    problem: Problem
    is_fixed: bool

    @functools.cached_property
    def clock(self) -> Clock:
        clock = self.criterion.clock(self.mdp)
        if self.criterion.horizon:
            clock.check_horizon(self.criterion.horizon)
        return clock

    def answer(self, system: Transitions, start: Plan | None) -> Answer:
        """Solve by a criterion that has no horizon."""
        try:
            with limiting_threads(self.problem.effort.threads):
                return self._answer(system, start)
        except NeedsGraph:
            raise self._needs_graph() from None
        except Unbounded as loop:
            raise self._no_total(self._describe_loop(loop)) from None
        except OutOfReach:
            raise self._out_of_reach() from None

    def _answer(self, system: Transitions, start: Plan | None) -> Answer:
        if system.discount < 1:
            return solve_discounted(system, self.problem, start or Plan(np.zeros(system.size)))
        warm = None if start is None else start.values
        if self.criterion.average:
            return solve_average(system, self.problem, warm)
        if system.is_recomputed:
            raise NeedsGraph
        answer = solve_total(system.stored(), self.problem, warm)
        self._check_start(answer.plan.values)
        return answer

    def induction(self, system_at: SystemAt, final: Floats) -> Induction:
        assert self.criterion.horizon is not None
        try:
            with limiting_threads(self.problem.effort.threads):
                return backward_induction(system_at, self.criterion.horizon, final, self.problem)
        except OutOfReach:
            raise self._out_of_reach() from None

    @property
    def _paid(self) -> str:
        what = "costs" if self.mdp.in_costs else "rewards"
        return f"{what} and entropy" if self.criterion.temperature else what

    def _check_start(self, values: Floats) -> None:
        """Refuse a start that the user gave, if it has no finite value."""
        mdp = self.mdp
        doomed = np.isinf(values[: len(mdp.states)]) & (mdp.start > 0)
        if mdp.start_given and doomed.any():
            state = f"state {mdp.states[int(doomed.argmax())]!r}"
            who = "no policy surely ends, and each loop has"
            if self.is_fixed:
                who = "the policy may never end, and its loop has"
            raise self._no_total(
                f"From the start, {state}, {who} {self._paid} that add up for ever"
            )

    def _describe_loop(self, loop: Unbounded) -> str:
        state = f"state {self.mdp.states[loop.state]!r}"
        what = f"has {self._paid} that cancel on average"
        if loop.gains:
            what = f"gains from its {self._paid} for ever"
        if self.is_fixed:
            return f"The policy never ends once it is in {state}, and its loop there {what}"
        return f"A loop through {state} {what}"

    def _no_total(self, cause: str) -> InputError:
        what = "cost" if self.mdp.in_costs else "reward"
        return InputError(
            f"{cause}, so at discount 1 the total {what} has no finite value. "
            f"Use a discount below 1, a horizon, or average {what} (average=True)."
        )

    def _needs_graph(self) -> InputError:
        cause = "Total reward at discount 1 needs the model's loops to be found"
        if self.criterion.average:
            cause = (
                "The bounds on the average do not close, as happens if it is 0 or differs between "
                "states. The model's loops must then be found"
            )
        return InputError(
            f"{cause}, which store=False does not allow. Build the model without that, or use a "
            "discount below 1 or a horizon."
        )

    def _out_of_reach(self) -> ConvergenceError:
        return ConvergenceError(
            f"Rounding error stands in the way of proving tol={self.problem.tol:g}, because the "
            "discount is so near 1, episodes can last so long, or the tolerance is so tight. "
            "Use a larger tol or a lower discount."
        )


def check_model(mdp: object) -> MDP:
    if not isinstance(mdp, MDP):
        raise InputError(
            f"Exact methods need an MDP, not a {type(mdp).__name__}. Build one with "
            "MDP.from_table, from_arrays, from_gymnasium or from_function, or use tabrl.learn on "
            "a simulator."
        )
    return mdp


def with_checked_objective(mdp: MDP, objective: str | None, maximize: bool | None) -> MDP:
    """Return the model whose reward or cost is what the user wants optimised."""
    if objective is None and maximize is None:
        return mdp
    check_choice("maximize", maximize, (None, False, True))
    name = mdp.unit if objective is None else objective
    mdp.check_measure(name, "objective")
    return with_objective(mdp, name, maximize)


def _check_time(mdp: MDP, horizon: int | None, *, is_soft_average: bool) -> None:
    """Refuse a criterion under which a model's steps or durations would have no meaning."""
    has_durations = mdp.durations is not None
    if has_durations and (horizon is not None or mdp.has_steps):
        raise InputError(
            "A horizon counts steps, but this model's steps differ in duration, so they would "
            "cover no set time. Use a discount or average=True, or count each row as one step with "
            "columns={'duration': None}."
        )
    if mdp.has_steps and horizon is None:
        steps = int(mdp.extras["step"].max()) + 1
        raise InputError(
            "This model has rows that hold at one step of a horizon (its column 'step'), so it "
            f"needs one, such as horizon={steps}."
        )
    if has_durations and is_soft_average:
        raise InputError(
            "epsilon and temperature cannot be used for the average of a model whose steps differ "
            "in duration. Leave them out, or use a discount."
        )


def checked_criterion(
    mdp: MDP,
    *,
    horizon: int | None,
    terminal_values: object,
    average: bool,
    epsilon: float | None,
    temperature: float | None,
) -> Criterion:
    check_choice("average", average, (False, True))
    epsilon = 0.0 if epsilon is None else check_number("epsilon", epsilon, 0, 1)
    temperature = 0.0 if temperature is None else check_number("temperature", temperature, 0)
    if epsilon and temperature:
        raise InputError(
            "epsilon and temperature are two ways to soften a policy. Give one of them."
        )
    if horizon is None and not average:
        horizon = mdp.horizon
    _check_time(mdp, horizon, is_soft_average=bool(average and (epsilon or temperature)))
    if horizon is None:
        if terminal_values is not None:
            raise InputError(
                "terminal_values are the values at the end of a horizon. Give horizon= too."
            )
        return Criterion(None, bool(average), epsilon, temperature)
    horizon = check_count("horizon", horizon, high=LONGEST_HORIZON)
    if average:
        raise InputError("Average reward has no horizon. Give horizon= or average=True, not both.")
    per_step = 12 * len(mdp.states) + 600  # bytes for the values, the choices and their objects
    if epsilon or temperature:
        per_step += 8 * len(mdp.pairs)
    check_memory(
        horizon * per_step,
        f"A horizon of {horizon:,}",
        "Shorten it, or use a discount in its place.",
    )
    return Criterion(horizon, False, epsilon, temperature)


def checked_problem(
    criterion: Criterion,
    *,
    method: ExactMethod | str | None,
    tol: float,
    threads: int | None,
    history: bool,
) -> Problem:
    chosen = _checked_method(method)
    if threads is not None:
        threads = check_count("threads", threads, high=MOST_THREADS)
    return Problem(
        method=chosen,
        tol=check_number("tol", tol, 0, 1, above=True),
        smoothing=criterion.smoothing,
        effort=Effort(chosen.tuning, threads),
        keeps_history=bool(history),
    )


def _checked_method(method: ExactMethod | str | None) -> ExactMethod:
    if method is None:
        return DEFAULT_METHOD
    if isinstance(method, str):
        check_choice("method", method, METHODS)
        return METHODS[method]()
    if type(method) not in METHODS.values():
        names = listing(f"{kind.__name__}()" for kind in METHODS.values())
        raise InputError(f"method must be one of {names}, or left out, not {method!r}.")
    return method
