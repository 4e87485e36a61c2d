"""What all learning methods share: settings that build an agent, and read what it has learned."""

import inspect
from contextlib import AbstractContextManager, nullcontext
from dataclasses import Field, dataclass, field, fields, is_dataclass, replace
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np

import tabrl
from tabrl._core.aliases import UserInput
from tabrl._core.arrays import AnyArray, Flags, Floats
from tabrl._core.blocks import in_blocks
from tabrl._core.settings import Settings
from tabrl._jit.user_code import explain_compile_errors, is_own
from tabrl.errors import InputError
from tabrl.io.archive.checks import require
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.exploration import EpsilonGreedy, Sampling, Softmax, UpperConfidence
from tabrl.learning.components.features import Features, Numbers
from tabrl.learning.components.schedules import Exponential, Linear, PerVisit, Schedule
from tabrl.learning.extras import Extra
from tabrl.learning.methods.ranges import (
    Epsilon,
    PositiveRate,
    StateFeatures,
    StepSize,
    check_setting,
)
from tabrl.learning.protocols import (
    ActionSelector,
    StoppingRule,
    TargetPolicy,
    UpdateRule,
    ValueFunction,
    Weighted,
)
from tabrl.learning.state import Record
from tabrl.model.pairs import Pairs

# `benchmarks/defaults.py methods` measures what the methods' default schedules learn.
DEFAULT_EPSILON = Exponential(1, 0.1)
# Features that overlap are used on most steps, so a step that falls with their visits dies before
# the slow directions are learned. These take the place of such a default. Control has SARSA's.
OVERLAP_PREDICTION_STEP = Exponential(0.1, 0.0001)
OVERLAP_CONTROL_STEP = Linear(0.3, 0)
FEW_TRIES = 10  # with fewer, one in twenty pairs misses an outcome that has a chance of a quarter
LARGEST_SQUARED_NORM = 1e200  # of a table that still means something; far from overflow, at 1e308


class Agent(NamedTuple):
    """A method as the driver runs it.

    A stopped run stores the writable arrays in this nest of tuples by position. So a change to
    their order or dtypes, in any part, must raise the method's ``revision``.

    Attributes:
        rule: Its ``update(step)`` learns from each transition.
        behavior: Its ``choose(q, state, rng)`` acts. It comes from ``builder.behavior``.
        table: The ``q`` that the behavior is handed, and by default what is reported.
        looks_ahead: True if ``A'`` is drawn before the update and then taken, as in SARSA.
        stopping_rule: Its ``gives_up(state, time)`` cuts an episode after the step from a state.
    """

    rule: UpdateRule
    behavior: ActionSelector
    table: ValueFunction | None = None
    looks_ahead: bool | None = None  # None compiles that out
    stopping_rule: StoppingRule | None = None
    magnitudes: Record | None = None  # the builder's, by which values over features are judged

    def export(self) -> Floats:
        """Return (runs, entries) the values of an agent that learns some."""
        if self.table is None:
            raise InputError("An agent with no table needs a method read() that gives its values.")
        return self.table.export()


@dataclass(frozen=True, eq=False)
class Estimates:
    """What some runs have learned, in rewards to be maximised. Each array's first axis is runs."""

    q: Floats | None = None  # (pairs,)
    v: Floats | None = None  # (states,); without it, the values of the policy under `q`
    policy: Floats | None = None  # (pairs,) probabilities; without it, greedy in `q`
    gain: Floats | None = None
    theta: Floats | None = None  # (features,) the weights of a linear softmax policy
    notes: tuple[str, ...] = ()
    tries: Floats | None = None  # (pairs,) how often each was taken, for a method that counts that
    weights: Floats | None = None  # (d,) of `v`, or (d, actions) of `q`, if they have features
    blown_up: Flags | None = None  # whether values over features have passed any possible return
    extras: dict[str, Extra] = field(default_factory=dict)  # the builder's named tables

    def tables(self) -> list[Floats]:
        """Return the arrays that are present."""
        return list(self._tables_by_name().values())

    def _tables_by_name(self) -> dict[str, AnyArray]:
        return {name: part for name, part in vars(self).items() if isinstance(part, np.ndarray)}

    def first(self, runs: int) -> Estimates:
        """Return the estimates of the first so many runs."""
        tables = {name: table[:runs] for name, table in self._tables_by_name().items()}
        extras = {name: extra.first(runs) for name, extra in self.extras.items()}
        return Estimates(**tables, notes=self.notes, extras=extras)

    def check_shapes(self, runs: int, pairs: Pairs) -> None:
        """Require of loaded tables an entry for each pair or state, and perhaps spare ones."""
        fault = "tables do not fit"
        sizes = {"q": len(pairs), "policy": len(pairs), "tries": len(pairs), "v": len(pairs.states)}
        require(all(len(table) == runs for table in self.tables()), fault)
        for name, size in sizes.items():
            table = getattr(self, name)
            if table is not None:
                require(table.ndim == 2 and table.shape[1] >= size, fault)
        for extra in self.extras.values():
            extra.check_shape(runs, pairs)

    def overflowed(self) -> Flags:
        """Return (runs,) whether any number is NaN, or too large to mean anything."""
        is_sound = [_squared_norms(table) < LARGEST_SQUARED_NORM for table in self.tables()]
        if self.blown_up is not None:
            is_sound.append(~self.blown_up)
        return ~np.logical_and.reduce(is_sound)

    def blank(self, runs: Flags) -> None:
        """Make NaN of what some runs learned. Their weights stay, to show how they diverged."""
        for name, table in self._tables_by_name().items():
            if name not in ("weights", "blown_up"):
                table[runs] = np.nan


def _squared_norms(table: Floats) -> Floats:
    """Return (runs,) the sum of the squares of each run's numbers."""
    flat = table.reshape(len(table), -1)
    blocks = in_blocks(lambda runs: np.einsum("re,re->r", flat[runs], flat[runs]), flat)
    return np.concatenate(blocks)


class Learner(Settings):
    """The base of the learning methods, which are frozen dataclasses of settings.

    The annotation of each field declares its range (see ``ranges.py``). The class attributes
    declare what the method can do, and so which sources and arguments it goes with.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[UserInput]]]

    evaluates: ClassVar[bool] = False  # takes `policy=`, and learns its values
    controls: ClassVar[bool] = True  # looks for a good policy when given none
    off_policy: ClassVar[bool] = True  # can learn about another policy than the one that acts
    multi_step: ClassVar[bool] = False  # needs steps in their order within episodes
    learns_at_episode_end: ClassVar[bool] = False  # and not before
    plans: ClassVar[bool] = False  # has a `plan`, first due before any step
    continuing: ClassVar[bool] = False  # maximises reward per step
    compiles_user_code: ClassVar[bool] = False
    takes_features: ClassVar[bool] = False  # or else it needs a table
    needs_numbered_states: ClassVar[bool] = True  # unless it is given features
    # Replaying a log for ever leads to the optimal values, or to a policy's, in the log's model.
    solves_log_model: ClassVar[bool] = False
    evaluates_log_model: ClassVar[bool] = False
    revision: ClassVar[int] = 1  # rises when a seed's numbers or a run's arrays change

    initial: Numbers = 0.0  # the starting values, which most methods have as a setting

    def __init_subclass__(cls) -> None:
        """A user's method does not inherit the shortcuts that are true only of tabrl's updates."""
        is_declared = any(issubclass(base, Learner) and is_own(base) for base in cls.__bases__)
        if is_declared or not is_own(cls):
            return
        cls.compiles_user_code = True
        for name in (
            "takes_features",
            "solves_log_model",
            "evaluates_log_model",
            "limit_in_one_pass",
        ):
            if name not in vars(cls):
                setattr(cls, name, vars(Learner)[name])

    @classmethod
    def name(cls) -> str:
        """Give the name that the command line and experiment files use.

        Returns:
            The class's name in lower case with hyphens, after ``own-`` if the class is the user's
            and tabrl has one of that name.
        """
        return f"own-{super().name()}" if cls._is_namesake() else super().name()

    @classmethod
    def _is_namesake(cls) -> bool:
        return is_own(cls) and cls.__name__ in tabrl.__all__

    def __repr__(self) -> str:
        return f"own {super().__repr__()}" if self._is_namesake() else super().__repr__()

    def __new__(cls, *args: UserInput, **settings: UserInput) -> Self:
        if is_own(cls):
            _check_is_dataclass(cls)
        if settings.get("features") is not None and not cls.takes_features:
            remedy = "Use QLearning or SarsaLambda, which take features."
            if is_own(cls):
                remedy = "If its update is right for them too, set takes_features = True."
            raise needs_table(cls.__name__, remedy)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for each in fields(self):
            check_setting(each.name, getattr(self, each.name), each.type)

    def own_code(self) -> object:
        """Return the user's code that decides this method's numbers, if there is any."""
        return type(self) if is_own(type(self)) else None

    def setting_names(self) -> list[str]:
        """Return the names of the settings that a grid can vary."""
        return [field.name for field in fields(self)]

    def with_settings(self, **settings: UserInput) -> Self:
        """Return a copy with some settings changed."""
        return replace(self, **settings)

    def build(self, builder: AgentBuilder) -> Agent:
        """Return the agent for a batch of runs, before any step."""
        raise InputError(f"{type(self).__name__} needs a method build(self, builder).")

    def read(self, agent: Agent, builder: AgentBuilder) -> Estimates:
        """Return what an agent has learned so far."""
        return Estimates(q=agent.export())

    def read_weights(self, agent: Agent) -> Floats:
        """Return (runs, blocks, d) the weights of an agent's values, if it has features."""
        return cast(Weighted, agent.table).export_weights()

    def state_features(self) -> Features | None:
        """Return the features of a state over which it learns, or None for tables."""
        return None

    def step_for_overlap(self) -> Schedule | None:
        """Return what replaces a default ``alpha`` that counts visits, if features overlap."""
        default = {field.name: field.default for field in fields(self)}.get("alpha")
        if not isinstance(default, PerVisit) or vars(self)["alpha"] != default:
            return None
        return OVERLAP_CONTROL_STEP if self.controls else OVERLAP_PREDICTION_STEP

    def steps_remembered(self, episode_limit: int) -> int:
        """Return how many of an episode's latest steps its rule may go back to."""
        return episode_limit if self.learns_at_episode_end else 1

    def plan(self, agent: Agent, builder: AgentBuilder, run: int) -> int:
        """Do one run's work between compiled steps, and return the step at which it is next due."""
        raise NotImplementedError

    def compiling(self) -> AbstractContextManager[None]:
        """Return a context that explains a failure to compile the user's code, if it holds any."""
        if not is_own(type(self)):
            return nullcontext()
        return explain_compile_errors(
            self.build, "One of the agent's parts lacks a method, or it returns the wrong kind."
        )

    def follows_budget(self) -> bool:
        """Return whether its steps depend on the length of the run, which then cannot change."""
        if self.state_features() is not None and self.step_for_overlap() is not None:
            return True
        settings = (getattr(self, field.name) for field in fields(self))
        return any(isinstance(each, Schedule) and each.follows_budget() for each in settings)

    def follows_behavior(self) -> bool:
        """Return whether, given a log and no ``policy=``, it evaluates the logging policy."""
        return not (self.controls and self.off_policy)

    def starts_anywhere(self) -> bool:
        """Return whether episodes must begin at random states, which only a model allows."""
        return False

    def initial_value(self) -> float:
        """Return the value of a state that a run never meets, in the source's units."""
        return 0.0 if np.ndim(self.initial) else float(self.initial)

    def limit_in_one_pass(self, *, has_cut_episodes: bool) -> Learner | None:
        """Return a method whose first pass over a log ends at this one's limit, if any does."""
        return None


def _check_is_dataclass(cls: type) -> None:
    """Without the decorator, the settings of a class would be left out of all that names it."""
    has_own_fields = "__dataclass_fields__" in vars(cls)
    if not has_own_fields and (inspect.get_annotations(cls) or not is_dataclass(cls)):
        raise InputError(
            f"Put @dataclass(frozen=True, repr=False, kw_only=True) above class {cls.__name__}."
        )
    for each in fields(cls):
        if each.name in vars(cls) and each.name not in inspect.get_annotations(cls):
            raise InputError(
                f"{cls.__name__}.{each.name} needs an annotation to become the default, as in "
                "alpha: StepSize = 0.1."
            )


def needs_table(what: str, remedy: str) -> InputError:
    return InputError(f"{what} needs a table of states, so it takes no features. {remedy}")


@dataclass(frozen=True, repr=False, kw_only=True)
class Prediction(Learner):
    """A method that learns the state values of a given policy."""

    alpha: StepSize = PerVisit(0.7)
    initial: Numbers = 0.0
    features: StateFeatures | None = None

    evaluates = True
    controls = False
    takes_features = True

    def state_features(self) -> Features | None:
        return self.features

    def read(self, agent: Agent, builder: AgentBuilder) -> Estimates:
        return Estimates(v=agent.export())


@dataclass(frozen=True, repr=False, kw_only=True)
class Control(Learner):
    """A method that learns action values, and explores ε-greedily, by softmax or by UCB."""

    alpha: StepSize = PerVisit(0.6)
    epsilon: Epsilon = DEFAULT_EPSILON
    temperature: PositiveRate | None = None
    ucb: PositiveRate | None = None
    initial: Numbers = 0.0
    features: StateFeatures | None = None

    takes_features = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.temperature is not None and self.epsilon != type(self).epsilon:
            raise InputError(
                "Give epsilon (ε-greedy exploration) or temperature (softmax), not both."
            )
        if self.ucb is not None:
            if (self.epsilon, self.temperature) != (type(self).epsilon, type(self).temperature):
                raise InputError("ucb explores in place of epsilon and temperature. Give only one.")
            if self.features is not None:
                raise needs_table("ucb", "Explore by epsilon or temperature.")

    def state_features(self) -> Features | None:
        return self.features

    def exploration(self, builder: AgentBuilder) -> TargetPolicy:
        """Return the method's own policy."""
        if self.ucb is not None:
            return UpperConfidence(
                c=builder.state_rate(self.ucb),
                visits=builder.per_run(builder.states, np.int64),
                tries=builder.per_run(builder.pairs, np.int64),
                shares=builder.per_run(builder.pairs),
            )
        if self.temperature is None:
            return EpsilonGreedy(builder.state_rate(self.epsilon))
        temperature = builder.state_rate(self.temperature)
        return Softmax(temperature, shares=builder.per_run(builder.world.most_actions))

    def behavior(self, builder: AgentBuilder) -> TargetPolicy:
        """Return the policy that acts: the method's own, unless a log or the caller gives one."""
        return builder.behavior(self.exploration(builder))


@dataclass(frozen=True, repr=False, kw_only=True)
class OnPolicyControl(Control):
    """A method whose targets include its own exploration.

    So by default its exploration fades further, and its steps forget the old targets.
    """

    alpha: StepSize = Linear(0.3, 0)
    epsilon: Epsilon = Exponential(1, 0.002)

    evaluates = True

    def sampling(self, builder: AgentBuilder) -> tuple[Sampling, TargetPolicy]:
        """Return the policy to learn about, with its importance ratio, and the policy that acts."""
        rates = (self.epsilon, self.temperature)
        counts_visits = any(isinstance(rate, Schedule) and rate.counts_visits for rate in rates)
        is_only_a_target = builder.job.off_policy and builder.job.policy is None
        if self.ucb is not None and is_only_a_target:
            raise InputError(
                "ucb counts the method's own choices, and here another policy acts. Give epsilon."
            )
        if counts_visits and is_only_a_target:
            raise InputError(
                "PerVisit counts the method's own choices, and here another policy acts. "
                "Give a number."
            )
        return builder.sampling(self.exploration(builder))
