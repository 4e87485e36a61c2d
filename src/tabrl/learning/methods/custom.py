"""A one-step rule of the user's own, on the same driver as the built-in ones."""

import inspect
import types
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from tabrl._core.validation import check_choice, check_number
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U
from tabrl._jit.user_code import (
    compile_user_class,
    compiled_once,
    explain_compile_errors,
    names_used,
    plain_function,
)
from tabrl.errors import InputError
from tabrl.learning.components.tabular import ActionValues
from tabrl.learning.methods.base import Agent, Control
from tabrl.learning.rng import Random
from tabrl.learning.transition import Step

if TYPE_CHECKING:
    from tabrl.learning.builder import AgentBuilder


@dataclass(frozen=True, repr=False, kw_only=True)
class Rule(Control):
    """Your own update, ``update(q, step, *parameters)``, compiled into the driver.

    ``q`` offers ``get(pair)``, ``max(state)``, ``mean(state)``, ``greedy(state, step.rng)``, ``span(state)``,
    ``move(step, target)``, ``put(step, value)`` and ``step_size(step)``. ``step`` has ``state``, ``pair``, ``reward``,
    ``next_state``, ``next_pair``, ``terminated``, ``last``, ``time``, ``episode``, ``rng``, and ``discount``, which is
    0 at a termination.

    Args:
        parameters: Numbers for the further arguments of ``update``, by name or in order. A grid can name each.
        looks_ahead: Draw the next action before the update, as SARSA does. A rule that reads ``next_pair`` always does.
    """

    update: Callable[..., None] = field(kw_only=False)
    parameters: Any = field(default=(), hash=False)
    looks_ahead: bool = False

    compiles_user_code = True

    def __post_init__(self) -> None:
        super().__post_init__()
        given, names = self.parameters, list(self._arguments())
        if not isinstance(given, Mapping):
            values = given if isinstance(given, tuple | list) else [given]
            if len(values) > len(names):
                raise InputError(
                    f"parameters has {len(values)} numbers, but update takes {len(names)} after q and step."
                )
            given = dict(zip(names, values))
        for name in given:
            check_choice("Each parameter of update", name, names)
        for name in set(super().setting_names()).intersection(names).difference(given):
            raise InputError(
                f"{name} is a setting of every rule, and would not reach update. Rename that argument."
            )
        object.__setattr__(
            self, "parameters", {name: check_number(name, value) for name, value in given.items()}
        )

    def _arguments(self) -> dict[str, Any]:
        """Return the default of each argument after ``q`` and ``step``."""
        arguments = list(
            inspect.signature(plain_function("update", self.update)).parameters.values()
        )
        if len(arguments) < 2 or any(each.kind > each.POSITIONAL_OR_KEYWORD for each in arguments):
            raise InputError(
                "update must take q and step, and then any parameters as plain arguments."
            )
        return {each.name: each.default for each in arguments[2:]}

    def setting_names(self) -> list[str]:
        return list(dict.fromkeys([*super().setting_names(), *self._arguments()]))

    def with_settings(self, **settings: Any) -> Self:
        own = {
            name: settings.pop(name)
            for name in settings.keys() - {each.name for each in fields(self)}
        }
        rule = replace(self, **settings)
        return replace(rule, parameters=rule.parameters | own)

    def __repr__(self) -> str:
        return (
            super()
            .__repr__()
            .replace(f"update={self.update!r}", self.update.__name__)
            .replace(", parameters={}", "")
        )

    def build(self, builder: "AgentBuilder") -> Agent:
        update, parameters = (
            plain_function("update", self.update),
            self._arguments() | self.parameters,
        )
        for name, value in parameters.items():
            if value is inspect.Parameter.empty:
                raise InputError(
                    f"{update.__name__}() needs a number for {name}. Give it a default, or set it in parameters."
                )
        q = builder.action_values(self.initial, self.alpha)
        numbers = tuple(check_number(*each) for each in parameters.items())
        looks_ahead = self.looks_ahead or "next_pair" in names_used(update)
        rule = compiled_once(_rule_class, update)(GuardedValues(q), numbers)
        return Agent(rule, builder.behavior(self.exploration(builder)), q, looks_ahead or None)

    def compiling(self) -> AbstractContextManager[None]:
        remedy = "A rule may use numbers, loops, math, and what help(tabrl.Rule) lists; mark its helpers with numba.njit."
        return explain_compile_errors(plain_function("update", self.update), remedy)


@compiled
class GuardedValues(NamedTuple):
    """``Q`` for the user's code, which checks each position. States come as int32 and pairs as uint32, to tell them."""

    table: ActionValues

    def as_pair(self, pair: Any) -> int:
        if isinstance(pair, np.int32) or not 0 <= pair < len(self.table.values):
            raise InputError(
                "The rule gave q.get something other than a pair, such as step.pair or q.greedy(…)."
            )
        return U(pair)

    def as_state(self, state: Any) -> int:
        if isinstance(state, np.uint32) or not 0 <= state < len(self.table.first) - 1:
            raise InputError(
                "The rule gave q something other than a state, such as step.state or step.next_state."
            )
        first, end = self.table.span(U(state))
        if first >= end:
            raise InputError(
                "The rule asked q about a state that has no actions. Use step.next_state."
            )
        return U(state)

    def get(self, entry: int) -> float:
        return self.table.get(self.as_pair(entry))

    def max(self, state: int) -> float:
        return self.table.max(self.as_state(state))

    def mean(self, state: int) -> float:
        return self.table.mean(self.as_state(state))

    def greedy(self, state: int, rng: Random) -> Any:
        return np.uint32(self.table.greedy(self.as_state(state), rng))

    def span(self, state: int) -> tuple[int, int]:
        return self.table.span(self.as_state(state))

    def step_size(self, visit: Step) -> float:
        return self.table.alpha.visit(U(visit.pair))

    def move(self, visit: Step, target: float) -> None:
        self.table.move(visit, target)

    def put(self, visit: Step, value: float) -> None:
        self.table.put(visit, value)


def _rule_class(given: Any) -> Any:
    # New to Numba.
    function = types.FunctionType(given.__code__, given.__globals__, closure=given.__closure__)
    inline(boundscheck=True)(function)

    class OwnRule(NamedTuple):
        q: GuardedValues
        parameters: tuple[float, ...]

        def update(self, step: Any) -> None:
            now: Any = np.int32(step.state), np.uint32(step.pair), step.reward, step.discount
            following: Any = (
                np.int32(step.next_state),
                np.uint32(step.next_pair),
                np.int32(step.arrival),
            )
            marked = Step(
                *now, *following, step.terminated, step.last, step.time, step.episode, step.rng
            )  # type: ignore[call-arg]
            if function(self.q, marked, *self.parameters) is not None:
                raise InputError(
                    "What a rule returns is not used. Call q.move(step, target) or q.put(step, value)."
                )

    return compile_user_class(OwnRule)
