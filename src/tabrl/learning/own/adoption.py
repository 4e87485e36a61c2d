"""Turning an agent that holds the user's code into one that the driver can safely run.

Each of tabrl's parts that the user's code can reach gets a guard, and each of the user's parts that
tabrl calls goes inside an `Own`. All share the arrays of the agent as it was built, which is the
one that is read, saved and grown.
"""

import collections
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tabrl._jit.checked import checked_class, lines_unwound, methods_of
from tabrl._jit.user_code import Line, is_in_tabrl, is_own, uncompiled
from tabrl.errors import InputError
from tabrl.learning.approximation.values import OfStates
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.empirical_model import EmpiricalModel
from tabrl.learning.components.exploration import Importance, OnPolicy
from tabrl.learning.components.predecessors import LearnedModel
from tabrl.learning.components.queue import PriorityQueue
from tabrl.learning.components.schedules import ByClock, ByVisits, Constant
from tabrl.learning.methods.base import Agent
from tabrl.learning.own.guards import (
    GuardedActionValues,
    GuardedPolicy,
    GuardedStateValues,
    Own,
    Positions,
    WrongReturn,
)
from tabrl.learning.own.in_python import FailedInPython, Responder
from tabrl.learning.runner.checkpoint import own_parts
from tabrl.learning.sources.callback import CallbackError
from tabrl.learning.sources.log import Logged

type Part = Any  # a nest of tuples, or anything in one

WITHOUT_INDICES = (Constant, ByClock)
# These need no guard, since they are compiled as the user's parts are, with every index checked.
CHECKED_WITHIN = (ByVisits, Importance, OnPolicy, PriorityQueue, LearnedModel, EmpiricalModel)


class Adoption:
    """Holds the ``agent`` for the driver, and explains what goes wrong in it."""

    def __init__(self, built: Agent, builder: AgentBuilder, *, compiled: bool) -> None:
        self._built = built
        self._builder = builder
        self._compiled = compiled
        self._positions = Positions(builder.world.first, builder.states, builder.pairs)
        self._responders: list[Responder] = []
        self.agent: Agent = self._for_tabrl(built)

    def run[T](self, steps: Callable[[], T]) -> T:
        """Take some steps. A fault in the user's code is raised with its line."""
        with lines_unwound() as lines:
            try:
                return steps()
            except FailedInPython:
                failure = next(each.failure for each in self._responders if each.failure)
            except CallbackError:
                raise
            except Exception as error:
                failure = error
        if isinstance(failure, WrongReturn):
            name, fault = failure.args
            raise InputError(f"{self._definition(name).place}: {fault}.")
        line = next((line for line in lines if not is_in_tabrl(line.code)), None)
        if line is None:
            raise failure
        kind = "" if isinstance(failure, InputError) else f"{type(failure).__name__}: "
        raise InputError(f"{line.place} fails at `{line.source}`: {kind}{failure}.")

    def _definition(self, method: str) -> Line:
        parts = own_parts(self._built.behavior if method == "choose" else self._built)
        function = next(
            getattr(type(part), method)
            for part in parts
            if _is_users_part(part) and method in methods_of(type(part))
        )
        return Line.first_of(function)

    def _for_tabrl(self, part: Part) -> Part:
        """Return a part as tabrl's code is to see it."""
        if _is_users_part(part):
            return self._called_by_tabrl(part)
        if hasattr(part, "_fields"):
            return part._make(map(self._for_tabrl, part))
        return part

    def _called_by_tabrl(self, part: Part) -> Part:
        table = self._for_user(self._built.table)
        own = Own(self._for_user(part), table, self._positions, bool(self._built.looks_ahead))
        if self._compiled:
            return own
        self._responders.append(Responder(own, self._builder.clock))
        return self._responders[-1].caller

    def _for_user(self, part: Part) -> Part:
        """Return a part as the user's code is to see it."""
        if not isinstance(part, tuple) or isinstance(part, WITHOUT_INDICES):
            return part
        if type(part) is tuple:
            return self._sequence(part)
        if _is_users_part(part) or isinstance(part, CHECKED_WITHIN):
            return self._class_for(part)._make(map(self._for_user, part))
        if hasattr(part, "choose"):
            is_logged = isinstance(part, Logged)
            return GuardedPolicy(part, self._positions, is_logged, self._builder.clock)  # type: ignore[arg-type]
        if hasattr(part, "span") and not isinstance(getattr(part, "entries", None), OfStates):
            return GuardedActionValues(part, self._positions)  # type: ignore[arg-type]
        if hasattr(part, "get"):
            return GuardedStateValues(part, self._positions)  # type: ignore[arg-type]
        raise InputError(
            f"tabrl's {type(part).__name__} checks no index, so it cannot be in a part of your "
            "own. tabrl.agents lists what can."
        )

    def _sequence(self, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        """Compiled code finds a run's share of the arrays only in named tuples."""
        items = tuple(map(self._for_user, parts))
        has_arrays = any(isinstance(each, np.ndarray) for each in own_parts(items))
        return _named_sequence(len(items))(*items) if has_arrays and self._compiled else items

    def _class_for(self, part: Part) -> Any:
        cls = type(part)
        methods = methods_of(cls)
        if not self._compiled:
            plain = {name: uncompiled(method) for name, method in methods.items()}
            return type(cls.__name__, (cls,), plain)
        axes = {name: self._builder.axes_of(each) for name, each in zip(cls._fields, part)}
        discovers = self._builder.job.source.discovers and _is_users_part(part)
        return checked_class(cls, axes, discovers=discovers)


@functools.cache
def _named_sequence(length: int) -> Callable[..., Any]:
    return collections.namedtuple(f"Sequence{length}", [f"item{i}" for i in range(length)])


def _is_users_part(part: object) -> bool:
    return hasattr(part, "_fields") and is_own(type(part))
