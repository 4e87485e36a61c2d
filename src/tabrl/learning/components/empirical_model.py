"""Counts of what followed each pair: the learned model behind Dyna-Q and ``ModelBased``."""

from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U
from tabrl.learning.components.tabular import ActionValues
from tabrl.learning.rng import Random
from tabrl.learning.state import Record, ask_for_room, record
from tabrl.learning.transition import Step

if TYPE_CHECKING:
    from tabrl.learning.builder import AgentBuilder

TRIED = record(tries="i8", head="u8")
OUTCOME = record(times="i8", reward="f8", pair="u4", next_state="u4", link="u4", ends="?")
USED = record(outcomes="u8")


@compiled
class EmpiricalModel(NamedTuple):
    """Each pair heads a linked list of its distinct outcomes. Position 0 is no outcome, and ends a list."""

    pairs: NDArray[Any]
    outcomes: NDArray[Any]  # `reward` is the mean
    used: Record

    def observe(self, step: Step) -> None:
        own = self.pairs[step.pair]
        i = own.head
        while i and not (
            self.outcomes[i].next_state == step.next_state
            and self.outcomes[i].ends == step.terminated
        ):
            i = U(self.outcomes[i].link)
        if not i:
            i = self.used.outcomes = self.used.outcomes + U(1)
            new = self.outcomes[i]
            new.pair, new.next_state, new.ends = step.pair, step.next_state, step.terminated
            new.link, own.head = own.head, i
            if i + U(1) == U(len(self.outcomes)):
                ask_for_room(step.rng.clock)
        outcome = self.outcomes[i]
        own.tries, outcome.times = own.tries + 1, outcome.times + 1
        outcome.reward += (step.reward - outcome.reward) / outcome.times

    def predict(self, pair: int, q: ActionValues, after_end: float) -> tuple[float, float]:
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
def novelty[Tries: (float, NDArray[Any])](tries: Tries) -> Tries:
    """Return the chance assumed that one more try of a pair shows something new: ``1 / (N + 1)²``.

    With ``1 / (N + 1)``, a run retries what is near rather than cross a river of 300 states.
    """
    return 1 / ((tries + 1.0) * (tries + 1.0))


def experience(builder: "AgentBuilder") -> EmpiricalModel:
    return EmpiricalModel(
        builder.per_run(builder.pairs, TRIED),
        builder.per_run(builder.spare, OUTCOME),
        builder.per_run((), USED),
    )
