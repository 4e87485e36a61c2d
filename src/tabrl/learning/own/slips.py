"""Checks of what the user's ``build`` and ``read`` return."""

import inspect
from numbers import Number
from typing import Any

import numpy as np

from tabrl._jit.checked import methods_of
from tabrl._jit.user_code import Line, is_own, names_used, plain_function
from tabrl.errors import InputError
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.methods.base import Agent, Estimates, Learner
from tabrl.learning.runner.checkpoint import own_parts

# The arguments of each method that tabrl calls.
CALLS = {
    "update": ("step",),
    "choose": ("q", "state", "rng"),
    "gives_up": ("state", "time"),
}


def checked_agent(method: Learner, agent: Agent, builder: AgentBuilder) -> Agent:
    """Return what ``build`` returned, or raise if it cannot run or would mislead."""
    build = Line.first_of(method.build)
    if not isinstance(agent, Agent):
        raise InputError(f"{build.place} must return Agent(rule, behavior, table).")
    _check_call(agent.rule, "rule", "update", build)
    _check_call(agent.behavior, "behavior", "choose", build)
    if agent.stopping_rule is not None:
        _check_call(agent.stopping_rule, "stopping_rule", "gives_up", build)
    if agent.table is not None and (is_own(type(agent.table)) or not hasattr(agent.table, "get")):
        raise InputError(
            f"{build.place}: The agent's table must be builder.action_values(…), "
            "builder.state_values(…) or None. Keep any other in its rule."
        )
    for part in own_parts(agent):
        if hasattr(part, "_fields") and is_own(type(part)):
            _check_fields(part, builder, build)
            _check_methods(type(part), looks_ahead=bool(agent.looks_ahead))
    _check_policies(agent, builder, build)
    return agent._replace(looks_ahead=True if agent.looks_ahead else None)


def _check_call(part: object, role: str, name: str, build: Line) -> None:
    arguments = ", ".join(["self", *CALLS[name]])
    method = getattr(type(part), name, None)
    if not (hasattr(part, "_fields") and inspect.isfunction(method)):
        raise InputError(
            f"{build.place}: The agent's {role} must be an instance of a NamedTuple with a method "
            f"{name}({arguments}), unlike {type(part).__name__}."
        )
    try:
        inspect.signature(method).bind(part, *CALLS[name])
    except TypeError:
        raise InputError(f"{Line.first_of(method).place} must take ({arguments}).") from None


def _check_fields(part: Any, builder: AgentBuilder, build: Line) -> None:
    def check(name: str, value: object) -> None:
        field = f"{build.place}: {type(part).__name__}.{name}"
        if type(value) is tuple:
            for item in value:
                check(name, item)
        elif isinstance(value, np.ndarray):
            if value.flags.writeable and not any(value is table for table in builder.tables):
                raise InputError(
                    f"{field} is an array that all runs would share. Make it with "
                    "builder.table(…) or, if it never changes, builder.constant(array)."
                )
        elif not (value is None or isinstance(value, Number | np.bool_ | str | tuple)):
            raise InputError(
                f"{field} cannot hold a {type(value).__name__}. It may hold numbers, text, what "
                "the builder makes, and tuples of those. For a schedule, use "
                "builder.pair_rate(…) or builder.state_rate(…)."
            )

    for name, value in zip(part._fields, part):
        check(name, value)


def _check_methods(cls: type, *, looks_ahead: bool) -> None:
    for name, method in methods_of(cls).items():
        if "next_pair" in names_used(plain_function(name, method)) and not looks_ahead:
            raise InputError(
                f"{Line.first_of(method).place} reads next_pair, and none is drawn unless you "
                "give Agent looks_ahead=True."
            )


def _check_policies(agent: Agent, builder: AgentBuilder, build: Line) -> None:
    imposed = builder.imposed_behavior
    if imposed is not None and not any(part is imposed for part in own_parts(agent.behavior)):
        raise InputError(
            f"{build.place}: Here a log, behavior= or policy= must do the acting. Give Agent "
            "builder.behavior(your_policy), which is yours only where there is none of those."
        )
    explores_by_table = imposed is None and not is_own(type(agent.behavior))
    if explores_by_table and not hasattr(agent.table, "span"):
        raise InputError(
            f"{build.place}: tabrl's policies explore by the agent's table, so give Agent action "
            "values as its third argument."
        )
    job = builder.job
    if job.off_policy and job.policy is not None and not builder.gave_policy:
        raise InputError(
            f"{build.place} never asks for policy=, so it would learn about the other policy that "
            "acts here. Weigh its updates by builder.sampling()."
        )


def check_estimates(method: Learner, estimates: Estimates, builder: AgentBuilder) -> None:
    """Raise unless what ``read`` returned can be made into a result."""
    place = Line.first_of(method.read if _has_own_read(method) else method.build).place
    if not isinstance(estimates, Estimates):
        raise InputError(f"{place} must return Estimates(q=…) or Estimates(v=…).")
    has_policy = estimates.policy is not None or builder.job.evaluated is not None
    if estimates.q is None and not (estimates.v is not None and has_policy):
        raise InputError(f"{place}: A result needs q, or else v with a policy.")
    if not builder.job.source.keeps_states:
        return
    for name, entries in ("q", "pairs"), ("v", "states"), ("policy", "pairs"), ("tries", "pairs"):
        table = getattr(estimates, name)
        shape = len(builder.clock), getattr(builder, entries)
        if table is not None and not (isinstance(table, np.ndarray) and table.shape == shape):
            raise InputError(
                f"{place}: The estimate {name} must be an array of shape (runs, {entries}), "
                f"which is {shape} here, not {np.shape(table)}."
            )
    if estimates.policy is not None:
        pairs = builder.world.layout()
        policy = estimates.policy[:, : len(pairs)]
        totals = pairs.reduce(np.add, policy)[:, pairs.live]
        if (policy < 0).any() or (abs(totals - 1) > 1e-6).any():
            raise InputError(f"{place}: Each state's policy must be probabilities that sum to 1.")


def _has_own_read(method: Learner) -> bool:
    return not method.read.__module__.startswith("tabrl.")
