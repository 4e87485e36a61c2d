"""A one-step rule of the user's own, on the same driver as the built-in ones."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from tabrl._core.aliases import UserInput
from tabrl._core.validation import check_choice, check_number
from tabrl._jit.user_code import names_used, plain_function
from tabrl.errors import InputError
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.methods.base import Agent, Control
from tabrl.learning.protocols import ActionValueFunction, UpdateRule
from tabrl.learning.transition import Step


@dataclass(frozen=True, repr=False, kw_only=True)
class Rule(Control):
    """Your own update, ``update(q, step, *parameters)``, compiled into the driver.

    ``q`` offers ``get(pair)``, ``max(state)``, ``mean(state)``, ``greedy(state, step.rng)``,
    ``span(state)``, ``move(step, target)``, ``put(step, value)`` and ``step_size(step)``.

    ``step`` has ``state``, ``pair``, ``reward``, ``next_state``, ``next_pair``, ``terminated``,
    ``last``, ``time``, ``episode``, ``rng``, and ``discount``, which is 0 at a termination.

    For more tables, or a choice of action, see ``tabrl.agents``.

    Args:
        update: A plain function that Numba can compile. It changes ``q``, and returns nothing.
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        epsilon: The chance of a uniformly random action: a number or a schedule.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        ucb: Explore by UCB instead, with this weight ``c``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        features: ``Tiles``, ``Fourier``, an array (states, d) or a function of the state. The
            values are then linear in them, and an array of ``initial`` holds weights.
        parameters: Numbers for the further arguments of ``update``, by name or in order. A grid
            can name each.
        looks_ahead: Draw the next action before the update, as SARSA does. A rule that reads
            ``next_pair`` always does.

    Raises:
        InputError: A setting is out of range, ``parameters`` does not fit ``update``, or ``update``
            draws from a global random generator.
    """

    update: Callable[..., None] = field(kw_only=False)
    parameters: UserInput = field(default=(), hash=False)  # becomes a dict of numbers
    looks_ahead: bool = False

    compiles_user_code = True

    def __post_init__(self) -> None:
        super().__post_init__()
        names = list(self._defaults())
        given = _by_name(self.parameters, names)
        for name in given:
            check_choice("Each parameter of update", name, names)
        shared_settings = super().setting_names()
        for name in names:
            if name in shared_settings and name not in given:
                raise InputError(
                    f"{name} is a setting of every rule, and would not reach update. "
                    "Rename that argument."
                )
        numbers = {name: check_number(name, value) for name, value in given.items()}
        object.__setattr__(self, "parameters", numbers)

    def _function(self) -> Callable[..., None]:
        return plain_function("update", self.update)

    def own_code(self) -> object:
        return self._function()

    def _defaults(self) -> dict[str, UserInput]:
        """Return the default of each argument after ``q`` and ``step``, or ``Parameter.empty``."""
        arguments = list(inspect.signature(self._function()).parameters.values())
        are_positional = all(each.kind <= each.POSITIONAL_OR_KEYWORD for each in arguments)
        if len(arguments) < 2 or not are_positional:
            raise InputError(
                "update must take q and step, and then any parameters as plain arguments."
            )
        return {each.name: each.default for each in arguments[2:]}

    def setting_names(self) -> list[str]:
        """Return the names that a grid can vary: the settings, and the arguments of ``update``."""
        return list(dict.fromkeys([*super().setting_names(), *self._defaults()]))

    def with_settings(self, **settings: UserInput) -> Self:
        """Return a copy with some settings, or arguments of ``update``, changed."""
        shared_settings = super().setting_names()
        shared = {name: value for name, value in settings.items() if name in shared_settings}
        own = {name: value for name, value in settings.items() if name not in shared_settings}
        rule = replace(self, **shared)
        return replace(rule, parameters=rule.parameters | own)

    def __repr__(self) -> str:
        text = super().__repr__()
        text = text.replace(f"update={self.update!r}", self.update.__name__)
        return text.replace(", parameters={}", "")

    def build(self, builder: AgentBuilder) -> Agent:
        update = self._function()
        arguments = self._arguments()
        q = builder.action_values(self.initial, self.alpha)
        looks_ahead = bool(self.looks_ahead) or "next_pair" in names_used(update)
        rule = _rule_class(update)(q, arguments)
        return Agent(rule, self.behavior(builder), q, looks_ahead=looks_ahead)

    def _arguments(self) -> tuple[float, ...]:
        """Return the numbers that ``update`` gets after ``q`` and ``step``."""
        arguments = self._defaults() | self.parameters
        for name, value in arguments.items():
            if value is inspect.Parameter.empty:
                raise InputError(
                    f"{self.update.__name__}() needs a number for {name}. "
                    "Give it a default, or set it in parameters."
                )
        return tuple(check_number(name, value) for name, value in arguments.items())


def _by_name(parameters: UserInput, names: list[str]) -> Mapping[str, UserInput]:
    """Read parameters that are given by name, in order, or as one number."""
    if isinstance(parameters, Mapping):
        return parameters
    values = parameters if isinstance(parameters, tuple | list) else [parameters]
    if len(values) > len(names):
        raise InputError(
            f"parameters has {len(values)} numbers, but update takes {len(names)} after q and step."
        )
    return dict(zip(names, values))


def _rule_class(function: Callable[..., None]) -> Callable[..., UpdateRule]:
    """Return the class that the user would write to make a rule of this function."""

    class OwnRule(NamedTuple):
        q: ActionValueFunction
        parameters: tuple[float, ...]

        def update(self, step: Step) -> None:
            return function(self.q, step, *self.parameters)

    OwnRule.__module__ = "foreign"
    vars(OwnRule.update)["stands_for"] = function
    return OwnRule
