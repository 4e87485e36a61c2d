"""Stand-ins for the parts under a rule, which pass each call on and write down what it did.

The rule runs unchanged above them, in plain Python. So a target is the very number that the rule
computed, and a value is read from the table before the call and after it.
"""

import math
from collections.abc import Iterator
from typing import Any

from tabrl._core.aliases import UserInput
from tabrl.learning.components.actor import Actor
from tabrl.learning.components.empirical_model import EmpiricalModel
from tabrl.learning.components.linear import PlainWeights
from tabrl.learning.components.tabular import ActionValues, StateValues
from tabrl.learning.components.traces import Traces
from tabrl.learning.components.trajectory import Trajectory
from tabrl.learning.methods.monte_carlo import WeightedMean
from tabrl.learning.methods.one_step import DoubleQLearningRule
from tabrl.learning.own.guards import GuardedActionValues, GuardedStateValues
from tabrl.learning.protocols import Visit
from tabrl.learning.rng import Random
from tabrl.learning.runner.checkpoint import own_parts
from tabrl.learning.state import Record
from tabrl.learning.transition import Step
from tabrl.learning.updates.journal import Change, Journal, Subject

type Part = Any  # of an agent, as one run sees it

GUARDS = GuardedActionValues, GuardedStateValues  # around the tables of the user's code
TABLES = StateValues, ActionValues, PlainWeights, Traces  # in which each entry moves alone


class Recorder:
    """Acts as its part, but for the methods that a subclass has."""

    def __init__(self, part: Part, journal: Journal) -> None:
        self._part = part
        self._journal = journal

    def __getattr__(self, name: str) -> UserInput:
        return getattr(self._part, name)


class RecordedRule(Recorder):
    def update(self, step: Step) -> None:
        self._journal.begin(step)
        self._part.update(step)


class RecordedRate(Recorder):
    def visit(self, entry: int) -> float:
        rate = float(self._part.visit(entry))
        self._journal.rate = rate
        return rate


class RecordedPast(Recorder):
    def at(self, t: int) -> Record:
        visit = self._part.at(t)
        self._journal.recall(visit, t)
        return visit


class RecordedModel(Recorder):
    def recall(self, pair: int, rng: Random) -> Record:
        outcome = self._part.recall(pair, rng)
        self._journal.imagined = Subject(
            cause="planning",
            state=-1,  # which the update will say
            pair=int(pair),
            reward=float(outcome.reward),
            next_state=None if outcome.ends else int(outcome.next_state),
            terminated=bool(outcome.ends),
        )
        return outcome


class RecordedValues(Recorder):
    """A value function without traces."""

    def __init__(self, part: Part, journal: Journal, name: str) -> None:
        super().__init__(_with_recorded_rate(part, journal), journal)
        self._name = name
        self._table = part.table if isinstance(part, (*GUARDS, WeightedMean)) else part

    def move(self, visit: Visit, target: float) -> None:
        before = self._value_at(visit)
        self._part.move(visit, target)
        self._write_move(visit, before, target, self._journal.rate)

    def move_weighted(self, visit: Visit, target: float, weight: float) -> None:
        before = self._value_at(visit)
        self._part.move_weighted(visit, target, weight)
        self._write_move(visit, before, target, min((self._journal.rate or 0) * weight, 1))

    def put(self, visit: Visit, value: float) -> None:
        before = self._value_at(visit)
        self._part.put(visit, value)
        self._write(self._journal.subject_of(visit), before, self._value_at(visit))

    def add_gradient(self, entry: int, size: float, delta: float) -> None:
        """A critic's update. A rule may have put the error into the size, beside the step size."""
        before = self._part.get(entry)
        self._part.add_gradient(entry, size, delta)
        rate = self._journal.rate
        error = size * delta / rate if rate and size != rate else delta
        after = self._part.get(entry)
        if rate == 0 and delta == 1:  # nothing is left of an error that was in the size
            self._write(self._journal.taken(), before, after, step_size=0.0)
            return
        self._write(self._journal.taken(), before, after, before + error, error, rate)

    def _value_at(self, visit: Visit) -> float:
        if isinstance(self._part, GUARDS):  # which must check the position
            is_of_pairs = isinstance(self._part, GuardedActionValues)
            return float(self._part.get(visit.pair if is_of_pairs else visit.state))
        return float(self._table.get(self._table.entry(visit)))

    def _write_move(self, visit: Visit, before: float, target: float, size: float | None) -> None:
        subject = self._journal.subject_of(visit)
        self._write(subject, before, self._value_at(visit), target, target - before, size)

    def _write(
        self,
        subject: Subject,
        before: float,
        after: float,
        target: float | None = None,
        error: float | None = None,
        step_size: float | None = None,
    ) -> None:
        if error is not None and not isinstance(self._table, TABLES):
            # Each weight has its own step, so this is what they come to for the one value.
            self._journal.shares_weights = True
            step_size = (after - before) / error if error else None
        step = len(self._journal.steps)
        change = Change(step, self._name, subject, before, after, target, error, step_size)
        self._journal.changes.append(change)


class RecordedTraces(RecordedValues):
    """A value function with traces, of which one error moves many entries."""

    _visited = -1  # the entry that was last given a trace

    def trace_visit(self, entry: int, alpha: Part, kept: float) -> None:
        self._note_visit(entry)
        self._part.trace_visit(entry, alpha, kept)

    def add_trace(self, entry: int, amount: float) -> None:
        self._note_visit(entry)
        self._part.add_trace(entry, amount)

    def add_gradient(self, entry: int, size: float, delta: float) -> None:
        self._note_visit(entry)
        self._part.add_gradient(entry, size, delta)

    def apply_td_error(self, delta: float, clear: bool) -> None:
        part = self._part
        traced = self._journal.traced
        readings = {entry: (part.get(entry), self._trace_of(entry)) for entry in reversed(traced)}
        part.apply_td_error(delta, clear)
        for entry, (before, trace) in readings.items():
            subject = traced[entry]
            if entry == self._visited:
                self._write(subject, before, part.get(entry), before + delta, delta, trace)
            elif trace != 0:
                earlier = Subject("trace", subject.state, subject.pair, subject.taken_at)
                self._write(earlier, before, part.get(entry), None, delta, trace)
        if clear:
            traced.clear()

    def shift(self, entry: int, amount: float) -> None:
        before = self._part.get(entry)
        self._part.shift(entry, amount)
        if amount:
            self._write(self._journal.taken(), before, self._part.get(entry))

    def _note_visit(self, entry: int) -> None:
        self._visited = entry
        self._journal.traced.pop(entry, None)
        self._journal.traced[entry] = self._journal.taken()

    def _trace_of(self, entry: int) -> float | None:
        return self._part.eligibility(entry) if hasattr(self._part, "eligibility") else None


class RecordedWeightedMean(RecordedValues):
    """Its step size is ``W / C``, and it keeps the logarithms of both."""

    def include(self, visit: Visit, G: float, weight: float) -> None:
        before = self._value_at(visit)
        self._part.include(visit, G, weight)
        total = self._part.totals[self._table.entry(visit)]
        self._write_move(visit, before, G, math.exp(weight - total) if weight > -math.inf else 0.0)


def _with_recorded_rate(values: Part, journal: Journal) -> Part:
    if isinstance(values, GUARDS):
        return values._replace(table=_with_recorded_rate(values.table, journal))
    if hasattr(values, "alpha"):
        return values._replace(alpha=RecordedRate(values.alpha, journal))
    return values


def recorded(part: Part, journal: Journal, name: str = "") -> Part:
    """Return a rule, or a part of one, with a recorder in place of each part that has one."""
    if isinstance(part, Actor) or not isinstance(part, tuple):
        return part
    if isinstance(part, WeightedMean):
        return RecordedWeightedMean(part, journal, name)
    if _is_value_function(part):
        has_traces = any(isinstance(each, Traces) for each in own_parts(part))
        return (RecordedTraces if has_traces else RecordedValues)(part, journal, name)
    if isinstance(part, Trajectory):
        return RecordedPast(part, journal)
    if isinstance(part, EmpiricalModel):
        journal.plans = True
        return RecordedModel(part, journal)
    if name == "critic_alpha":
        return RecordedRate(part, journal)

    names = getattr(part, "_fields", [f"{name}[{i}]" for i in range(len(part))])
    inner = [recorded(each, journal, own_name) for each, own_name in zip(part, names)]
    if isinstance(part, DoubleQLearningRule):
        inner[names.index("mean")] = part.mean  # which only follows the other two
    return tuple.__new__(type(part), inner)


def count_value_functions(rule: Part) -> int:
    """Return how many distinct ones `recorded` would find in a rule of a batch."""
    return len({id(part) for part in _value_functions(rule)})


def _value_functions(part: Part) -> Iterator[Part]:
    if _is_value_function(part):
        yield part
    elif isinstance(part, tuple) and not isinstance(part, Actor):
        for each in part:
            yield from _value_functions(each)


def _is_value_function(part: Part) -> bool:
    """Whether tabrl's own methods change it. One of the user's is looked into instead."""
    is_ours = type(part).__module__.startswith("tabrl.learning.")
    return is_ours and (hasattr(part, "move") or hasattr(part, "add_gradient"))
