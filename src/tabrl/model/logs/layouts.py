"""Tables whose rows are not one step each: those that count steps, and those that list states."""

from dataclasses import replace

import numpy as np

from tabrl._core.resources import check_memory
from tabrl.errors import InputError
from tabrl.model.logs import other_columns
from tabrl.model.logs.rows import LogRows, kinds_of

BYTES_PER_STEP = 120  # at the peak of reading
FEWEST_OPENINGS = 8  # below which episodes may all open alike by chance
FEWEST_COUNTED = 4  # rows, below which all may be different by chance


def with_counts(rows: LogRows) -> LogRows:
    """Repeat each row as often as its count says."""
    table = rows.table
    if not rows.is_last.all():
        if table.is_declared("count") and "count" in table:
            raise InputError(
                f"{table.name} has episodes of several steps, so a row cannot stand for "
                f"{table.header('count')!r} of them. Repeat the episodes instead.",
            )
        return replace(rows, table=table.with_column("count"))
    if "count" not in table:
        is_open = len(rows) >= FEWEST_COUNTED and not table.is_declared("count")
        if is_open and table.unused() and _is_summed_up(rows):
            other_columns.refuse_other_counts(rows)
        return rows

    header = table.header("count")
    if not (table.is_declared("count") or _is_summed_up(rows)):
        raise InputError(
            f"{table.name} has the same step on several rows. If {header!r} says how many steps "
            f"each row stands for, pass columns={{'count': {header!r}}}. If it counts something "
            "else, pass columns={'count': None}.",
        )
    count = table.numbers("count")[rows.origin]
    invalid = (count < 0) | (count != count.round())
    if invalid.any():
        problem = f"{header!r} is {count[invalid][0]:g}, where a whole number of steps is needed."
        raise rows.fault(invalid, problem)
    check_memory(BYTES_PER_STEP * count.sum(), f"{count.sum():,.0f} steps", "Read it as a model.")
    repeated = np.repeat(np.arange(len(rows)), count.astype(np.int64))
    np.random.default_rng(0).shuffle(repeated)  # a learner that replays them must not see runs
    return rows.take(repeated).noting(f"Each row stands for {header!r} steps, all alike.")


def _is_summed_up(rows: LogRows) -> bool:
    """Whether each kind of step has one row, and not merely because rewards are all different."""
    if len(rows) > 4 * len(rows.states) ** 2 * len(rows.actions) + 1000:
        return False
    kind = kinds_of(rows.state, rows.action, rows.next_state, rows.terminated)
    if kind.max() + 1 == len(rows):
        return True
    has_few_rewards = 2 * len(np.unique(rows.reward)) <= len(rows)
    return has_few_rewards and kinds_of(kind, rows.reward).max() + 1 == len(rows)


def as_steps(rows: LogRows, action_before: bool | None) -> LogRows:
    """Make steps of a table in which an episode has one more row, for its first or last state."""
    no_action = rows.action < 0
    lists_states = rows.last is not None and rows.next_state is None
    if action_before is None and lists_states:
        action_before = np.array_equal(no_action, rows.is_first) and not rows.is_last.all()
        if not no_action.any():
            _refuse_idle_openings(rows)
    if action_before:
        if not lists_states:
            raise InputError(
                "With action_before=True, a row's state is where its step led, and the row before "
                "says where it began. That needs episodes, and columns={'next_state': None}.",
            )
        steps = replace(rows, state=np.roll(rows.state, 1), next_state=rows.state)
        steps = steps.take(~rows.is_first)
        return steps.noting("Each row's action and reward are those that led to its state.")

    closes = no_action & rows.is_last & ~rows.is_first & ~(abs(rows.reward) > 0)
    if not closes.any():
        return rows
    before = np.roll(closes, -1)
    given = rows.following if rows.next_state is None else rows.next_state
    steps = replace(
        rows,
        next_state=np.where(before, rows.following, given),
        terminated=rows.terminated | (before & np.roll(rows.terminated, -1)),
        truncated=rows.truncated | (before & np.roll(rows.truncated, -1)),
        last=rows.is_last | before,
    )
    return steps.take(~closes).noting("A last row without an action only gives the final state.")


def _refuse_idle_openings(rows: LogRows) -> None:
    """Ask if every episode opens with the same action and no reward, like a placeholder."""
    first = rows.is_first
    opening = rows.action[first]
    is_idle = (opening == opening[0]).all() and not (abs(rows.reward[first]) > 0).any()
    if not is_idle or len(opening) < FEWEST_OPENINGS or rows.is_last.all():
        return
    chooses_later = np.isin(rows.state[rows.action != opening[0]], rows.state[first]).any()
    final_states = rows.state[rows.is_last & ~first]
    acts_at_the_end = not np.isin(final_states, rows.state[~rows.is_last]).any()
    has_choices = (rows.action != opening[0]).any()
    if has_choices and (chooses_later or acts_at_the_end):
        raise InputError(
            f"{rows.table.name}: every episode opens with {rows.actions[opening[0]]!r} and no "
            "reward. If each row holds the action and reward that led to its state, pass "
            "action_before=True. If it holds those that followed, pass action_before=False.",
        )
