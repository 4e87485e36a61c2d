"""A one-step rule of the user's own, on the same driver as the built-in ones."""

import types
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tabrl.errors import InputError, check_number
from tabrl.inlined import inline
from tabrl.learning.foreign import blaming, compiled_once, foreign, plain_function
from tabrl.learning.method import Agent, Control
from tabrl.learning.step import Step
from tabrl.learning.tables import ActionValues

if TYPE_CHECKING:
    from tabrl.learning.kit import Kit


@dataclass(frozen=True, repr=False, kw_only=True)
class Rule(Control):
    """Your own update, ``update(q, step, *parameters)``, compiled into the driver.

    ``q`` offers ``get(pair)``, ``max(state)``, ``mean(state)``, ``greedy(state, step.rng)``, ``span(state)`` and
    ``move(step, target)``. ``step`` has ``state``, ``pair``, ``reward``, ``next_state`` and ``discount``, which is 0 at
    a termination. With ``looks_ahead=True`` the next action is drawn first, as in SARSA, and is ``step.next_pair``.
    Compiled code checks no index: pass ``q`` only the states and pairs that it and ``step`` gave you.
    """

    update: Callable[..., None] = field(kw_only=False)
    parameters: tuple[float, ...] = ()
    looks_ahead: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.parameters if isinstance(self.parameters, tuple | list) else (self.parameters,)
        object.__setattr__(self, "parameters", tuple(check_number("Each parameter", value) for value in given))
        if (takes := plain_function("update", self.update).__code__.co_argcount) != 2 + len(given):
            raise InputError(f"update must take q, step and {len(given)} parameters, but it takes {takes} arguments.")

    def __repr__(self) -> str:
        return super().__repr__().replace(f"update={self.update!r}", self.update.__name__)

    def build(self, kit: "Kit") -> Agent:
        q = kit.action_values(self.initial, self.alpha)
        rule = compiled_once(_rule_class, plain_function("update", self.update))(q, self.parameters)
        return Agent(rule, kit.behavior(self.exploration(kit)), q, self.looks_ahead or None)

    def compiling(self) -> AbstractContextManager[None]:
        remedy = "A rule may use numbers, loops, math, and the methods of q; mark its helpers with numba.njit."
        return blaming(plain_function("update", self.update), remedy)


def _rule_class(given: Any) -> Any:
    function = types.FunctionType(given.__code__, given.__globals__, closure=given.__closure__)  # new to Numba
    inline(boundscheck=True)(function)

    class OwnRule(NamedTuple):
        q: ActionValues
        parameters: tuple[float, ...]

        def update(self, step: Step) -> None:
            function(self.q, step, *self.parameters)

    return foreign(OwnRule)
