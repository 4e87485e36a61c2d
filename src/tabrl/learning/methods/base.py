"""What all learning methods have in common: settings that build an agent, and a way to read what it has learned."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from tabrl._core.arrays import Flags, Floats
from tabrl._core.settings import Settings
from tabrl.errors import InputError
from tabrl.io.archive.checks import require
from tabrl.learning.components.exploration import ActingPolicy, EpsilonGreedy, Softmax
from tabrl.learning.components.schedules import (
    Exponential,
    Linear,
    PerVisit,
    Schedule,
    check_schedule,
)
from tabrl.learning.protocols import ActionSelector, StoppingRule, UpdateRule, ValueFunction
from tabrl.model.pairs import Pairs

if TYPE_CHECKING:
    from tabrl.learning.builder import AgentBuilder

DEFAULT_EPSILON = Exponential(1, 0.1)
FEW_TRIES = 10  # with fewer, one in twenty pairs misses an outcome that has a chance of a quarter


class Agent(NamedTuple):
    """A method as the driver runs it."""

    rule: UpdateRule
    behavior: ActionSelector
    table: ValueFunction | None  # what the behaviour acts on, and by default what is reported
    # True if A' is drawn before the update and then taken; None compiles that out.
    looks_ahead: bool | None = None
    stopping_rule: StoppingRule | None = None

    def export(self) -> Floats:
        """Return (runs, entries) the values of an agent that learns some."""
        assert self.table is not None
        return self.table.export()


@dataclass(frozen=True, eq=False)
class Estimates:
    """What a batch of runs has learned, in rewards to be maximised. Each array has a leading axis of runs."""

    q: Floats | None = None  # (pairs,)
    v: Floats | None = None  # (states,); without it, the values of the policy under `q`
    policy: Floats | None = None  # (pairs,) probabilities; without it, greedy in `q`
    gain: Floats | None = None
    theta: Floats | None = None  # (features,) the weights of a linear softmax policy
    notes: tuple[str, ...] = ()
    tries: Floats | None = None  # (pairs,) how often each was taken, for a method that counts that

    def tables(self) -> list[Floats]:
        return [table for table in vars(self).values() if isinstance(table, np.ndarray)]

    def first(self, runs: int) -> Estimates:
        """Return the estimates of the first so many runs."""
        tables = vars(self).items()
        rows: dict[str, Any] = {name: t[:runs] for name, t in tables if isinstance(t, np.ndarray)}
        return replace(self, **rows)

    def check_shapes(self, runs: int, pairs: Pairs) -> None:
        """Require of loaded tables an entry for each pair or state, and perhaps spare ones."""
        sizes = {"q": len(pairs), "policy": len(pairs), "tries": len(pairs), "v": len(pairs.states)}
        require(all(len(table) == runs for table in self.tables()), "tables do not fit")
        for name, size in sizes.items():
            table = getattr(self, name)
            if table is not None:
                require(table.ndim == 2 and table.shape[1] >= size, "tables do not fit")

    def overflowed(self) -> Flags:
        """Return (runs,) whether any number is NaN, or too large to mean anything."""
        flat = [table.reshape(len(table), -1) for table in self.tables()]
        return ~np.logical_and.reduce(
            [np.einsum("re,re->r", table, table) < 1e200 for table in flat]
        )


class Learner(Settings):
    """The base of the learning methods. The class attributes say which pairings make sense."""

    evaluates: ClassVar[bool] = False  # takes `policy=`, and learns its values
    controls: ClassVar[bool] = True  # looks for a good policy when given none
    off_policy: ClassVar[bool] = True  # can learn about another policy than the one that acts
    multi_step: ClassVar[bool] = False  # needs steps in their order within episodes
    learns_at_episode_end: ClassVar[bool] = False  # and not before
    plans: ClassVar[bool] = False  # has a `plan`, first due before any step
    continuing: ClassVar[bool] = False  # maximises reward per step
    compiles_user_code: ClassVar[bool] = False
    revision: ClassVar[int] = 1  # rises when a seed's numbers or a run's arrays change

    def setting_names(self) -> list[str]:
        """Return what a grid can vary."""
        return [field.name for field in fields(self)]  # type: ignore[arg-type]

    def with_settings(self, **settings: Any) -> Self:
        return replace(self, **settings)  # type: ignore[type-var]

    def build(self, builder: "AgentBuilder") -> Agent:
        raise NotImplementedError

    def read(self, agent: Agent, builder: "AgentBuilder") -> Estimates:
        return Estimates(q=agent.export())

    def plan(self, agent: Agent, builder: "AgentBuilder", run: int) -> int:
        """Do one run's work between compiled steps, and return the step at which it is next due."""
        raise NotImplementedError

    def compiling(self) -> AbstractContextManager[None]:
        """Return a context that explains a failure to compile, for a method that holds the user's code."""
        return nullcontext()

    def follows_budget(self) -> bool:
        """Whether a setting, or a policy gradient's default step, is spread over the budget."""
        settings = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        ramps = (value for value in settings.values() if isinstance(value, Linear | Exponential))
        if any(ramp.over is None for ramp in ramps):
            return True
        return any(settings.get(name, 0) is None for name in ("alpha", "critic_alpha"))

    def starts_anywhere(self) -> bool:
        """Whether episodes must begin at random states, which only a model allows."""
        return False

    def initial_value(self) -> float:
        """Return the value of a state that a run never meets, in the source's units."""
        initial = vars(self).get("initial", 0.0)
        return 0.0 if np.ndim(initial) else float(initial)

    def follows_behavior(self) -> bool:
        """Whether, given a log and no ``policy=``, the method evaluates the logging policy."""
        return not (self.controls and self.off_policy)


@dataclass(frozen=True, repr=False, kw_only=True)
class Prediction(Learner):
    """A method that learns the state values of a given policy."""

    alpha: float | Schedule = PerVisit(0.7)
    initial: Any = 0.0

    evaluates, controls = True, False

    def __post_init__(self) -> None:
        check_schedule("alpha", self.alpha, 1, positive=True)

    def read(self, agent: Agent, builder: "AgentBuilder") -> Estimates:
        return Estimates(v=agent.export())


@dataclass(frozen=True, repr=False, kw_only=True)
class Control(Learner):
    """A method that learns action values, and explores ε-greedily or, given a ``temperature``, by softmax.

    ``initial`` is a number or an array of shape (states,) or (states, actions), in the model's units.
    """

    alpha: float | Schedule = PerVisit(0.6)
    epsilon: float | Schedule = DEFAULT_EPSILON
    temperature: float | Schedule | None = None
    initial: Any = 0.0

    def __post_init__(self) -> None:
        check_schedule("alpha", self.alpha, 1, positive=True)
        check_schedule("epsilon", self.epsilon, 1)
        if self.temperature is not None:
            check_schedule("temperature", self.temperature, positive=True)
            if self.epsilon != type(self).epsilon:
                raise InputError(
                    "Give epsilon (ε-greedy exploration) or temperature (softmax), not both."
                )

    def exploration(self, builder: "AgentBuilder") -> ActingPolicy:
        if self.temperature is None:
            return EpsilonGreedy(builder.rate(self.epsilon, builder.states))
        return Softmax(
            builder.rate(self.temperature, builder.states),
            builder.per_run(builder.world.most_actions),
        )


@dataclass(frozen=True, repr=False, kw_only=True)
class OnPolicyControl(Control):
    """A method whose targets include its own exploration. So by default that fades, and old targets are forgotten."""

    alpha: float | Schedule = Linear(0.3, 0)
    epsilon: float | Schedule = Exponential(1, 0.002)

    evaluates = True
