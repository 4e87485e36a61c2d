"""What a recorded run has done so far: its steps, and the changes to its values."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tabrl.learning.protocols import Visit
from tabrl.learning.transition import Step

# What a change is about: a step that was taken, one that a model imagined, an earlier visit that
# left a trace, or none of those.
type Cause = Literal["step", "planning", "trace", "other"]


class Subject(NamedTuple):
    """The entry that a change moves, with what is known to have followed it."""

    cause: Cause
    state: int
    pair: int | None
    taken_at: int | None = None  # the number of the step, from 1
    reward: float | None = None
    next_state: int | None = None
    next_pair: int | None = None
    terminated: bool | None = None


class Change(NamedTuple):
    """One update, in rewards to be maximised. A rule that sets a value shows no target."""

    step: int  # during which it was made, from 1
    table: str
    subject: Subject
    before: float
    after: float
    target: float | None = None
    error: float | None = None
    step_size: float | None = None


@dataclass
class Journal:
    """The recorders of one run share it, and tell each other through it what the rule has read."""

    steps: list[Step] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    rate: float | None = None  # the step size that was last asked for
    traced: dict[int, Subject] = field(default_factory=dict)  # entries with a trace, newest last
    imagined: Subject | None = None  # the outcome last drawn from a learned model
    plans: bool = False  # whether the rule has such a model
    shares_weights: bool = False  # whether an update of one entry moves others too
    # The earlier visits that the rule has looked up in this step, each with its step's number.
    _recalled: dict[int, tuple[Visit, int]] = field(default_factory=dict)
    _in_hand: int = 0  # the number of the latest of those, or else of the current step

    def begin(self, step: Step) -> None:
        self.steps.append(step)
        self.rate = None
        self._recalled.clear()
        self._in_hand = len(self.steps)

    def recall(self, visit: Visit, time: int) -> None:
        """Note that a visit is that of some time in the current episode."""
        self._in_hand = len(self.steps) - int(self.steps[-1].time - time)
        self._recalled[id(visit)] = visit, self._in_hand

    def taken(self, number: int | None = None) -> Subject:
        """Return a step by its number: by default, the one that the rule is dealing with."""
        number = number or self._in_hand
        step = self.steps[number - 1]
        return Subject(
            cause="step",
            state=int(step.state),
            pair=int(step.pair),
            taken_at=number,
            reward=float(step.reward),
            next_state=int(step.arrival),
            next_pair=None if step.terminated else int(step.next_pair),
            terminated=bool(step.terminated),
        )

    def subject_of(self, visit: Visit) -> Subject:
        if id(visit) in self._recalled:
            return self.taken(self._recalled[id(visit)][1])
        current = self.taken(len(self.steps))
        pair = None if visit.pair < 0 else int(visit.pair)
        if isinstance(visit, Step) and pair == current.pair:
            return current
        if self.imagined is not None and self.imagined.pair == pair:
            return self.imagined._replace(state=int(visit.state))
        return Subject("planning" if self.plans else "other", int(visit.state), pair)
