"""From a journal of positions and signed rewards to a table in the user's own terms."""

from collections.abc import Iterator, Sequence

from tabrl.learning.methods.base import Agent
from tabrl.learning.methods.td_lambda import TDLambda, TrueOnlineValues
from tabrl.learning.runner.checkpoint import own_parts
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.updates.journal import Change, Journal, Subject
from tabrl.learning.updates.recorders import count_value_functions
from tabrl.learning.updates.table import Row, Updates
from tabrl.model.pairs import Pairs


def tabulated(
    journal: Journal, count: int, job: RunConfig, agent: Agent, pairs: Pairs, notes: Sequence[str]
) -> Updates:
    """Return the first so many changes of a run."""
    sign = job.source.sign
    is_true_online = any(isinstance(part, TrueOnlineValues) for part in own_parts(agent))
    has_several_tables = count_value_functions(agent.rule) > 1
    is_offline = isinstance(job.method, TDLambda) and job.method.offline

    def signed(number: float | None) -> float | None:
        return None if number is None else float(sign * number) + 0.0  # the sum turns −0 into 0

    def state_of(state: int | None) -> object:
        return None if state is None else pairs.states[state]

    def action_of(pair: int | None) -> object:
        return None if pair is None else pairs.actions[pairs.action[pair]]

    def place(step: int) -> Row:
        return {"step": step, "episode": int(journal.steps[step - 1].episode) + 1}

    def transition(subject: Subject) -> Row:
        return {
            "state": state_of(subject.state),
            "action": action_of(subject.pair),
            "cost" if sign < 0 else "reward": signed(subject.reward),
            "next_state": state_of(subject.next_state),
            "next_action": action_of(subject.next_pair if agent.looks_ahead else None),
            "terminated": subject.terminated,
        }

    def row_of(change: Change) -> Row:
        subject = change.subject
        # These two take their errors from other values than the one that moves.
        target = None if is_true_online or is_offline else change.target
        return {
            **place(change.step),
            "cause": subject.cause,
            "table": change.table if has_several_tables else None,
            "taken_at": subject.taken_at,
            **transition(subject),
            "target": signed(target),
            "error": signed(change.error),
            "step_size": None if change.step_size is None else float(change.step_size),
            "before": signed(change.before),
            "after": signed(change.after),
        }

    changes = journal.changes[:count]
    numbers = range(1, len(journal.steps) + 1)
    guide = list(_guide(journal, changes, job, agent))
    if is_true_online:
        guide.append(
            "With true-online traces, the error is δ plus how far the last step moved this value. "
            "A row without an error takes α times that back."
        )
    elif is_offline:
        guide.append("Offline, each error comes from the values at the start of the episode.")
    elif any(change.error is None and change.step_size is None for change in changes):
        guide.append("A row without an error is a value that the rule set for itself.")
    return Updates(
        method=job.method_name,
        discount=job.discount,
        seed=job.seed,
        rows=list(map(row_of, changes)),
        steps=[place(number) | transition(journal.taken(number)) for number in numbers],
        in_costs=sign < 0,
        notes=(*guide, *notes),
    )


def _guide(
    journal: Journal, changes: Sequence[Change], job: RunConfig, agent: Agent
) -> Iterator[str]:
    """Yield what a reader needs to know to check these rows."""
    causes = {change.subject.cause for change in changes}
    yield "In each row, after = before + step size × error."
    if "trace" in causes:
        yield "With traces, one error moves many values, and a step size is α times the trace."
    if job.off_policy:
        yield "Any importance ratio is part of the step size or, in a plain mean, of the target."
    if job.method.continuing:
        yield "Each target is less the estimated gain, which starts at 0 and moves by β × error."
    if hasattr(agent.rule, "actor"):
        yield "These are the critic's updates. The actor's are not listed."
    if journal.shares_weights:
        yield (
            "These values share weights, so an update moves others too. A step size is the share "
            "of the error by which this one moved."
        )
