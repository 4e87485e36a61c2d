"""The criterion that ``solve`` and ``evaluate`` are asked for, checked, and the way to its solver."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabrl.arrays import Floats
from tabrl.errors import InputError, check_choice, check_count, check_number, listing
from tabrl.machine import check_memory
from tabrl.model.checks import find_state
from tabrl.model.mdp import MDP
from tabrl.planning.average import solve_average
from tabrl.planning.bellman import Softness
from tabrl.planning.iterate import solve_discounted
from tabrl.planning.job import Answer, Job, Plan, Unbounded
from tabrl.planning.methods import METHODS, LinearProgram, Method
from tabrl.planning.system import System, system_of
from tabrl.planning.total import solve_total

LONGEST_HORIZON = 10_000_000


@dataclass(frozen=True)
class Criterion:
    """What is maximised: discounted or total reward, reward within a horizon, or reward per step."""

    horizon: int | None = None
    average: bool = False
    epsilon: float = 0.0
    temperature: float = 0.0

    def system(self, mdp: MDP) -> System:
        return system_of(mdp, 1.0 if self.average else mdp.discount)

    def describe(self, mdp: MDP) -> str:
        what = "cost" if mdp.in_costs else "reward"
        text = f"total {what}" if mdp.discount == 1 else f"{what} at discount {mdp.discount:.15g}"
        parts = [f"{what} per step" if self.average else text]
        parts += [f"horizon {self.horizon:,}"] if self.horizon else []
        parts += [f"{name} {value:g}" for name in ("epsilon", "temperature") if (value := getattr(self, name))]
        return ", ".join(parts)


def checked(
    mdp: Any,
    method: Any,
    tol: Any,
    horizon: Any,
    terminal_values: Any,
    average: Any,
    epsilon: Any,
    temperature: Any,
    threads: Any,
    history: Any,
) -> tuple[Criterion, Job]:
    """Check the arguments that ``solve`` and ``evaluate`` share."""
    if not isinstance(mdp, MDP):
        raise InputError(
            f"Exact methods need an MDP, not a {type(mdp).__name__}. Build one with MDP.from_table, from_arrays, "
            "from_gymnasium or from_function, or use tabrl.learn on a simulator."
        )
    if isinstance(method, str):
        check_choice("method", method, METHODS)
        method = METHODS[method]()
    if not isinstance(method, Method | None):
        names = listing(f"{kind.__name__}()" for kind in METHODS.values())
        raise InputError(f"method must be one of {names}, or left out, not {method!r}.")
    tol = check_number("tol", tol, 0, 1, above=True)
    check_choice("average", average, (False, True))
    epsilon = 0.0 if epsilon is None else check_number("epsilon", epsilon, 0, 1)
    temperature = 0.0 if temperature is None else check_number("temperature", temperature, 0)
    threads = None if threads is None else check_count("threads", threads, high=4096)
    if epsilon and temperature:
        raise InputError("epsilon and temperature are two ways to soften a policy. Give one of them.")
    if horizon is not None:
        horizon = check_count("horizon", horizon, high=LONGEST_HORIZON)
        if average:
            raise InputError("Average reward has no horizon. Give horizon= or average=True, not both.")
        size = 12 * len(mdp.states) + 8 * len(mdp.pairs) * bool(epsilon or temperature) + 600
        check_memory(horizon * size, f"A horizon of {horizon:,}", "Shorten it, or use a discount in its place.")
    elif terminal_values is not None:
        raise InputError("terminal_values are the values at the end of a horizon. Give horizon= too.")
    job = Job(method, tol, Softness(epsilon, temperature), threads, bool(history))
    return Criterion(horizon, bool(average), epsilon, temperature), job


def state_values(name: str, given: Any, mdp: MDP, system: System) -> Floats:
    """Turn a number, a vector or a mapping from states (0 for the rest) into values to maximise on a system."""
    values, n = np.zeros(system.size), len(mdp.states)
    if hasattr(given, "to_dict") and hasattr(given, "index"):  # a pandas series, whose index names the states
        given = given.to_dict()
    if isinstance(given, Mapping):
        for label, value in given.items():
            values[find_state(mdp.states, label, name)] = check_number(f"{name}[{label!r}]", value)
    elif given is not None:
        try:
            array = np.asarray(given, np.float64)
        except (TypeError, ValueError):
            array = np.empty((0, 0))
        if array.shape not in ((), (n,)):
            raise InputError(f"{name} must be {n:,} numbers in the order of the states, or a mapping from states.")
        values[:n] = array if array.ndim else array * mdp.pairs.live
        if not math.isfinite(values.sum()):
            s = int(np.isfinite(values).argmin())
            raise InputError(f"{name} must be finite, but is {values[s]} for state {mdp.states[s]!r}.")
    return mdp.sign * values


def run(mdp: MDP, system: System, criterion: Criterion, job: Job, start: Plan | None, *, fixed: bool) -> Answer:
    """Solve a system by a criterion that has no horizon. It is that of a ``fixed`` policy, or else of the model."""
    if job.softness.temperature and isinstance(job.method, LinearProgram):
        raise InputError("With a temperature the problem is not linear. Choose another method.")
    if system.discount < 1:
        return solve_discounted(system, job, start)
    values = None if start is None else start.values
    if criterion.average:
        return solve_average(system, job, values)
    try:
        return solve_total(system, job, values)
    except Unbounded as fault:
        raise InputError(_explain(fault, mdp, criterion, fixed)) from None


def _explain(fault: Unbounded, mdp: MDP, criterion: Criterion, fixed: bool) -> str:
    state, what = f"state {mdp.states[fault.state]!r}", "cost" if mdp.in_costs else "reward"
    paid = f"{what}s and entropy" if criterion.temperature else f"{what}s"
    if fixed:
        cause = f"The policy never ends once it is in {state}, and its loop there has {paid}"
    elif fault.sign is None:
        cause = f"No policy ends once it is in {state}, and every loop there has {paid}"
    elif fault.sign:
        cause = f"A loop through {state} gains from its {paid} for ever"
    else:
        cause = f"A loop through {state} has {paid} that cancel on average"
    return (
        f"{cause}, so at discount 1 the total {what} has no finite value. "
        f"Use a discount below 1, a horizon, or average {what} (average=True)."
    )
