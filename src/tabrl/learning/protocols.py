"""The contracts between the parts of a learning run.

On each step the driver asks an agent's policy for a pair, has the `Environment` take it, and hands
the `Step` to the agent's `UpdateRule`. The rule moves a value function, by a step size that a
`Rate` gives. Each part knows the others only by what is declared here.

But for `Allocator`, these are met by ``@compiled`` named tuples, which Numba compiles into one
loop. So their methods allocate nothing, take arguments by position, and check no index. States and
pairs are unsigned positions, values are in rewards to be maximised, and a method sees one run.
"""

from typing import Any, Protocol

from numpy.typing import DTypeLike

from tabrl._core.arrays import AnyArray, Floats
from tabrl.learning.rng import Random
from tabrl.learning.transition import Step


class Visit(Protocol):
    """A state and the pair taken in it: the current step, or one remembered or imagined."""

    @property
    def state(self) -> int: ...

    @property
    def pair(self) -> int: ...


class Rate(Protocol):
    """A number or a schedule as compiled code sees it: a step size, an ε or a temperature."""

    def visit(self, entry: int, /) -> float:
        """Count one use at a state or pair, and return the rate for that use."""

    def peek(self, entry: int, /) -> float:
        """Return the present rate, and count nothing."""

    def forget_visits(self, entry: int, /) -> None:
        """Count an entry's uses from 0 again."""


class ValueFunction(Protocol):
    """A number for each entry, however it is stored. An entry is a state or else a pair."""

    def get(self, entry: int, /) -> float:
        """Return an entry's value."""

    def export(self) -> Floats:
        """From Python: return (runs, entries) all values."""


class MovableValueFunction(ValueFunction, Protocol):
    """``V`` or ``Q``, with the step size that moves it. Below, ``X`` is its value at a visit."""

    def entry(self, visit: Visit, /) -> int:
        """Return the visit's state for ``V``, and its pair for ``Q``."""

    def move(self, visit: Visit, target: float, /) -> None:
        """``X ← X + α (target − X)``."""

    def move_weighted(self, visit: Visit, target: float, weight: float, /) -> None:
        """``X ← X + min(α · weight, 1) (target − X)``."""

    def put(self, visit: Visit, value: float, /) -> None:
        """``X ← value``."""

    def reset_step_sizes(self) -> None:
        """Count every entry's updates from 0 again, and keep the values."""


class StateValueFunction(MovableValueFunction, Protocol):
    """``V``, whose entries are states."""


class ActionScores(Protocol):
    """A number for each pair, grouped by state: action values, or an actor's preferences."""

    def get(self, pair: int, /) -> float:
        """Return a pair's number."""

    def span(self, state: int, /) -> tuple[int, int]:
        """Return a state's first pair, and the one past its last."""


class ActionValueFunction(MovableValueFunction, ActionScores, Protocol):
    """``Q``, whose entries are pairs. A state that it is asked about must have an action."""

    def max(self, state: int, /) -> float:
        """``max_a Q(state, a)``."""

    def mean(self, state: int, /) -> float:
        """Return the mean over a state's legal actions."""

    def greedy(self, state: int, rng: Random, /) -> int:
        """Return a pair with the largest value, breaking ties uniformly."""

    def greedy_share(self, state: int, pair: int, /) -> float:
        """Return the probability that ``greedy`` picks a pair."""

    def step_size(self, visit: Visit, /) -> float:
        """Count one update, and return its ``α``."""

    def assign(self, other: ValueFunction, /) -> None:
        """Take all the values of another function over the same pairs."""


class DifferentiableFunction(ValueFunction, Protocol):
    """``f(entry; w)``, learned by gradients, with or without eligibility traces ``z``.

    A step calls ``add_gradient`` for some entries and then ``apply_td_error``, all with one ``δ``.
    Without traces the first call moves the weights, and with traces the second does.
    """

    def add_gradient(self, entry: int, size: float, delta: float, /) -> None:
        """``z ← z + size · ∇f(entry)``, or without traces ``w ← w + size · δ · ∇f(entry)``."""

    def apply_td_error(self, delta: float, clear: bool, /) -> None:
        """``w ← w + δ z``. Then the traces decay, or are cleared."""


class TracedValueFunction(DifferentiableFunction, Protocol):
    """Values with eligibility traces. A trace carries its step size, so it stands for ``α z``."""

    def eligibility(self, entry: int, /) -> float:
        """``z(entry)``."""

    def add_trace(self, entry: int, amount: float, /) -> None:
        """``z(entry) ← z(entry) + amount``."""

    def trace_visit(self, entry: int, alpha: Rate, kept: float, /) -> None:
        """``z(entry) ← kept · z(entry) + α``, counting one use of ``alpha``."""

    def rate_at(self, entry: int, rate: Rate, /) -> float:
        """Count one use of a rate for the weights of an entry, and return it."""

    def shift(self, entry: int, amount: float, /) -> None:
        """Add to one entry's value, and leave the traces alone."""


class Weighted(Protocol):
    """What a value function adds if it is linear in features."""

    def export_weights(self) -> Floats:
        """From Python: return (runs, blocks, d), with a block for each action or one for ``V``."""


# The agent's `table`, which every policy is handed. One that explores needs an
# `ActionValueFunction`; one that was given or logged takes anything, even None. Numba checks the
# pairing when it compiles an agent.
type AgentValues = Any


class ActionSelector(Protocol):
    """All that the driver needs of a policy."""

    def choose(self, q: AgentValues, state: int, rng: Random, /) -> int:
        """Draw a legal pair, which is then taken. Only this call may count a visit."""


class ActingPolicy(ActionSelector, Protocol):
    """A policy whose choices can be logged, and weighed by importance."""

    def probability(self, q: AgentValues, state: int, pair: int, /) -> float:
        """``π(pair | state)``. A log knows it only for the pair last chosen."""


class TargetPolicy(ActingPolicy, Protocol):
    """A policy whose values can be learned: one that explores, was given, or made a log."""

    def expected(self, q: AgentValues, state: int, /) -> float:
        """``Σ_a π(a | state) Q(state, a)``."""


class UpdateRule(Protocol):
    """How an agent learns."""

    def update(self, step: Step, /) -> None:
        """Learn from a transition. It gets each in order, and draws only from ``step.rng``."""


class StoppingRule(Protocol):
    """Lets a method cut an episode short."""

    def gives_up(self, state: int, time: int, /) -> bool:
        """Whether the step from this state is the episode's last. It is asked on every step."""


class Environment(Protocol):
    """A source of experience, as the driver steps it."""

    def begin_episode(self, rng: Random, /) -> int:
        """Return the first state of a new episode, which has at least one action."""

    def take(self, pair: int, rng: Random, /) -> tuple[float, int, bool, bool]:
        """Take a pair of the current state.

        Return the reward, the state entered, whether the episode terminated, and whether it was
        truncated. Unless it terminated, the state entered has at least one action.
        """


class Allocator(Protocol):
    """What a part of an agent needs to be built, in Python, for a batch of runs."""

    @property
    def clock(self) -> AnyArray:
        """(runs,) the records that say where each run is."""

    @property
    def budget(self) -> int:
        """The length of a run, in steps or episodes."""

    @property
    def by_steps(self) -> bool:
        """Whether the budget counts steps."""

    def per_run(
        self, shape: int | tuple[int, ...], dtype: DTypeLike = ..., **fills: float | Floats
    ) -> AnyArray:
        """Return zeros of shape (runs, *shape), with any fields of a record set by ``fills``.

        Compiled code sees one run's part of it. Once in an agent, it is saved with a stopped run.
        """
