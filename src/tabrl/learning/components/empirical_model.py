"""Counts of what followed each pair: the learned model behind Dyna-Q and ``ModelBased``."""

from typing import NamedTuple

from tabrl._core.arrays import AnyArray
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U
from tabrl.learning.protocols import ActionValueFunction, Allocator
from tabrl.learning.rng import Random
from tabrl.learning.state import Record, ask_for_room, record
from tabrl.learning.transition import Step

TRIED = record(
    tries="i8",
    head="u8",  # the pair's newest outcome
)
OUTCOME = record(
    times="i8",
    reward="f8",  # the mean
    pair="u4",
    next_state="u4",
    link="u4",  # the outcome that the pair showed before this one
    ends="?",
)
USED = record(outcomes="u8")


@compiled
class EmpiricalModel(NamedTuple):
    """Each pair heads a linked list of its distinct outcomes. Position 0 ends a list."""

    pairs: AnyArray  # (pairs,) TRIED
    outcomes: AnyArray  # OUTCOME, from position 1
    used: Record

    def times_tried(self, pair: int) -> int:
        return self.pairs[pair].tries

    def observe(self, step: Step) -> None:
        """Count a step."""
        own = self.pairs[step.pair]
        i = own.head
        while i and not _is_outcome_of(self.outcomes[i], step):
            i = U(self.outcomes[i].link)
        if not i:
            i = self.add_outcome(step)
        outcome = self.outcomes[i]
        own.tries += 1
        outcome.times += 1
        outcome.reward += (step.reward - outcome.reward) / outcome.times

    def add_outcome(self, step: Step) -> int:
        """Put a new outcome at the head of its pair's list, and return its position."""
        own = self.pairs[step.pair]
        i = self.used.outcomes + U(1)
        self.used.outcomes = i
        new = self.outcomes[i]
        new.pair = step.pair
        new.next_state = step.next_state
        new.ends = step.terminated
        new.link = own.head
        own.head = i
        if i + U(1) == U(len(self.outcomes)):
            ask_for_room(step.rng.clock)
        return i

    def predict(self, pair: int, q: ActionValueFunction, after_end: float) -> tuple[float, float]:
        """Return a tried pair's mean reward, and the mean value of where it leads."""
        rewards = 0.0
        values = 0.0
        i = self.pairs[pair].head
        while i:
            outcome = self.outcomes[i]
            ahead = after_end if outcome.ends else q.max(U(outcome.next_state))
            rewards += outcome.times * outcome.reward
            values += outcome.times * ahead
            i = U(outcome.link)
        share = 1 / self.pairs[pair].tries
        return share * rewards, share * values

    def recall(self, pair: int, rng: Random) -> Record:
        """Draw one of a tried pair's outcomes, as often as it was seen."""
        outcome = self.outcomes[self.pairs[pair].head]
        if outcome.link:
            point = rng.uniform() * self.pairs[pair].tries - outcome.times
            while point >= 0 and outcome.link:
                outcome = self.outcomes[outcome.link]
                point -= outcome.times
        return outcome


@inline
def _is_outcome_of(outcome: Record, step: Step) -> bool:
    return outcome.next_state == step.next_state and outcome.ends == step.terminated


@inline
def novelty[Tries: (float, AnyArray)](tries: Tries) -> Tries:
    """Return the chance assumed that one more try of a pair shows something new: ``1 / (N + 1)²``.

    With ``1 / (N + 1)``, a run retries what is near rather than cross a river of 300 states.
    """
    return 1 / ((tries + 1.0) * (tries + 1.0))


def new_model(allocator: Allocator, pairs: int, outcomes: int) -> EmpiricalModel:
    """Return a model that has seen nothing, with room for so many pairs and outcomes."""
    return EmpiricalModel(
        pairs=allocator.per_run(pairs, TRIED),
        outcomes=allocator.per_run(outcomes, OUTCOME),
        used=allocator.per_run((), USED),
    )
