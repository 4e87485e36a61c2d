"""How each episode stopped: the task ended, or only the record did."""

from dataclasses import replace

import numpy as np

from tabrl._core.arrays import Flags
from tabrl.errors import InputError
from tabrl.model.horizon import endings_pile_up, final_rows, marked_horizon
from tabrl.model.logs import other_columns
from tabrl.model.logs.options import Declared, Endings
from tabrl.model.logs.order import ONE_STEP
from tabrl.model.logs.rows import LogRows, kinds_of

# States that are never acted in are endings if there are fewer of them than this for each episode
# that enters one. Where nearly each is entered once, they may only be rare.
REPEATED_ENDINGS = 0.8


def within_horizon(rows: LogRows, horizon: int | None) -> LogRows:
    """End each episode that reaches a declared horizon there."""
    if horizon is None:
        return rows
    if rows.last is None:
        raise InputError(
            f"{rows.table.name} has no episodes, whose steps a horizon could count. "
            f"{other_columns.how_to_name_episodes(rows)} Or give the horizon to solve.",
        )
    final = rows.step == horizon - 1
    ended = replace(rows, terminated=rows.terminated | final).up_to(final)
    if len(ended) == len(rows):
        return ended
    return ended.noting(f"{len(rows) - len(ended):,} rows past the horizon are left out.")


def with_endings(rows: LogRows, declared: Declared) -> LogRows:
    """Return the rows with ``terminated`` true wherever the task ended."""
    table = rows.table
    if "terminated" in table and "truncated" not in table and declared.horizon is None:
        if _all_end_with_the_calendar(rows, declared.endings):
            return _cut_at_the_last_time(rows)
        rows = _with_time_limit_settled(rows, declared.endings)
    unmarked = rows.is_last & ~rows.flagged
    if not unmarked.any():
        return rows
    # Separate transitions are each their own last row, so "terminated" cannot mean all of them.
    if declared.endings is not None and (rows.last is not None or declared.endings != "terminated"):
        by_calendar = declared.endings == "calendar" and "terminated" not in table
        rows = replace(rows, is_cut_by_calendar=by_calendar)
        return _ending(rows, unmarked & _as_declared(rows, declared.endings))
    if "terminated" in table:
        return rows
    if "truncated" in table and rows.last is not None:
        if "episode" not in table and rows.next_state is not None:  # the file may stop anywhere
            unmarked[-1] &= not rows.acted_in[rows.next_state[-1]]
        return _ending(rows, unmarked)
    if rows.next_state is not None:
        return _by_next_states(rows, unmarked)
    if rows.is_last.all():
        return _ending(rows, unmarked).noting(
            "Each episode has one row, and is taken to end there.",
        )
    if _last_rows_differ(rows, unmarked):
        return _ending(rows, unmarked).noting(
            "There is no terminated column. No step like the last of an episode is ever followed "
            "by another, so those count as endings.",
        )
    raise _question(rows, unmarked)


def _ending(rows: LogRows, ended: Flags) -> LogRows:
    return replace(rows, terminated=rows.terminated | ended)


def _as_declared(rows: LogRows, endings: Endings) -> Flags:
    """Return (rows,) whether a row would be an ending, if it is an unmarked last one."""
    if endings != "calendar":
        return np.full(len(rows), endings == "terminated")
    if rows.time is None or rows.is_last.all():
        raise InputError(
            "endings='calendar' needs episodes, and the date or period of each row. Name its "
            "column, as in columns={'step': 'Your header'}.",
        )
    return rows.time <= rows.time[~rows.is_last].max()


def _all_end_with_the_calendar(rows: LogRows, endings: Endings | None) -> bool:
    """Whether the marks at the log's last time are only where its record stops. Ask if undeclared.

    That is in doubt if every episode is marked, and those of all lengths that reach that time are
    too many for chance.
    """
    if endings == "terminated" or rows.is_last.all() or not rows.terminated[rows.is_last].all():
        return False
    for header, time in other_columns.clocks(rows):
        final = np.flatnonzero(time == time.max())
        if not np.ptp(rows.step[final]) or not endings_pile_up(rows.pair, final, rows.terminated):
            continue
        if endings == "calendar" and rows.time is not None:
            return True
        naming = f"columns={{'step': {header!r}}} and " if rows.time is None else ""
        raise InputError(
            f"{rows.table.name}: {rows.table.header('terminated')!r} ends all {len(final):,} "
            f"episodes that reach the last {header!r}. If only the record stops there, pass "
            f"{naming}endings='calendar'. If the task ended for all, pass endings='terminated'.",
        )
    return False


def _cut_at_the_last_time(rows: LogRows) -> LogRows:
    """Unmark the rows of the last time. Some of them did end, so no next state there is trusted."""
    is_earlier = _as_declared(rows, "calendar")
    next_state = rows.next_state
    if next_state is not None:
        next_state = np.where(is_earlier, next_state, -1)
    terminated = rows.terminated & is_earlier
    cut = replace(rows, terminated=terminated, next_state=next_state, is_cut_by_calendar=True)
    return cut.noting(f"`{rows.table.header('terminated')}` is read as a cut at the last time.")


def _with_time_limit_settled(rows: LogRows, endings: Endings | None) -> LogRows:
    """Deal with marks that pile up at the last step, where they may not mean a horizon."""
    final = final_rows(rows.first_row)
    marked = rows.terminated[final]
    if rows.is_last.all() or 2 * np.count_nonzero(marked) <= len(final):
        return rows
    if not endings_pile_up(rows.pair, final, rows.terminated):
        return rows
    steps = np.diff(rows.first_row).max()
    header = rows.table.header("terminated")
    if not marked.all():
        if endings is not None:
            return rows
        raise InputError(
            f"{rows.table.name}: {header!r} ends {marked.sum():,} of the {len(final):,} episodes "
            f"that reach step {steps:,}, and none goes further. If the task ends there, pass "
            f"horizon={steps}. If the others went on, pass endings='truncated'.",
        )
    # In Gym's own interface, and so in many logs, "done" is also true at a time limit.
    if header.strip().casefold() not in ("done", "dones") or rows.table.is_declared("terminated"):
        return rows
    at_limit = np.zeros(len(rows), np.bool_)
    at_limit[final] = True
    ended = rows.terminated & ~at_limit
    shows_endings = False
    if rows.next_state is not None:
        shows_endings = bool(ended.any()) and not rows.acted_in[rows.next_state[ended]].any()
        ended |= at_limit & shows_endings & np.isin(rows.next_state, rows.next_state[ended])
    if endings is None and not shows_endings:
        raise InputError(
            f"{rows.table.name}: {header!r} is true whenever an episode reaches step {steps:,}. If "
            f"the task ends there, pass horizon={steps}. If that is a time limit on a task that "
            "goes on, pass endings='truncated'.",
        )
    if endings == "terminated":
        return rows
    note = f"`{header}` is read as a time limit where it falls after {steps:,} steps."
    return replace(rows, terminated=ended).noting(note)


def _by_next_states(rows: LogRows, unmarked: Flags) -> LogRows:
    """Take entering a state that is never acted in as an ending, if the log has such states."""
    assert rows.next_state is not None
    ended = unmarked & ~rows.acted_in[rows.next_state]
    cut = unmarked & ~ended
    is_blank = rows.next_state < 0
    # An empty cell may mean "none" or "unknown". That is in doubt where many stop together.
    if not rows.is_last.all() and is_blank[unmarked].all() and _stop_together(rows, ended):
        raise _question(rows, unmarked)
    if rows.last is not None and cut.any():
        is_longest = rows.step == rows.step.max()
        if is_longest[cut].all():
            # At a time limit, a state is an ending only if a shorter episode also stopped there.
            ended &= is_blank | np.isin(rows.next_state, rows.next_state[ended & ~is_longest])
            is_shown = bool(ended.any())
        else:  # a state that is entered once may only be rare
            entered = rows.next_state[ended]
            are_repeated = len(np.unique(entered)) < REPEATED_ENDINGS * len(entered)
            is_shown = bool(is_blank[ended].any()) or are_repeated
        if not is_shown:
            raise _question(rows, unmarked)
    if not ended.any():
        return rows
    return _ending(rows, ended).noting(
        "There is no terminated column, so only entering a state that is never acted in counts as "
        "an ending.",
    )


def _stop_together(rows: LogRows, ended: Flags) -> bool:
    """Whether more episodes stop at the last step, or at the last time, than chance explains."""
    finals = [final_rows(rows.first_row)]
    finals += [np.flatnonzero(time == time.max()) for _, time in other_columns.clocks(rows)]
    return any(endings_pile_up(rows.pair, final, ended) for final in finals)


def _last_rows_differ(rows: LogRows, unmarked: Flags) -> bool:
    """Whether last rows are of a few kinds that are never followed, as no cut would make them."""
    for kind in rows.pair, kinds_of(rows.pair, rows.reward):
        endings = np.unique(kind[unmarked])
        are_few = 2 * len(endings) <= np.count_nonzero(unmarked)
        if are_few and not np.isin(endings, kind[~rows.is_last]).any():
            return True
    return False


def _question(rows: LogRows, unmarked: Flags) -> InputError:
    lengths = rows.step[unmarked] + 1
    readings = []
    flag = other_columns.ending_flag(rows)
    if flag is not None:
        readings.append(f"If {flag!r} marks the endings, pass columns={{'terminated': {flag!r}}}.")
    readings.append(ONE_STEP)
    if lengths.min() == lengths.max() > 1:
        readings.append(f"If the task lasts {lengths[0]:,} steps, pass horizon={lengths[0]}.")
    readings.append("If the task ended each time, pass endings='terminated'.")
    readings.append("If it went on unrecorded, pass endings='truncated'.")
    if lengths.min() < lengths.max():
        readings.append(
            "If the step is a date or period, and only the episodes that reach the log's last one "
            "went on, pass endings='calendar'. For any other mixture, add a terminated column.",
        )
    subject = f"{rows.table.name} does not say why {len(lengths):,} episodes stop."
    return InputError(" ".join([subject, *readings]))


def with_known_outcomes(rows: LogRows, declared: Declared) -> LogRows:
    """Leave out the rows that were cut without a next state, and as large a share of endings.

    An ending needs no next state, so to keep them all would make endings look too common. Each is
    left out as often as the rows that went on from the same step and pair or, if there are none,
    from the same step.
    """
    assert rows.next_state is not None
    unknown = (rows.next_state < 0) & ~rows.terminated
    if not unknown.any():
        return rows
    ended = rows.terminated
    step = rows.step
    share = np.zeros(np.count_nonzero(ended))
    # If the calendar alone says which rows were cut, those that ended then are among them.
    if len(share) and not (rows.is_cut_by_calendar or rows.is_last.all()):
        step_and_pair = kinds_of(step * (int(rows.pair.max()) + 1) + rows.pair)
        for cell in step, step_and_pair:  # the finer one prevails
            lost = np.bincount(cell, unknown)[cell[ended]]
            went_on = np.bincount(cell, ~ended)[cell[ended]]
            np.divide(lost, went_on, out=share, where=went_on > 0)
        horizon = declared.horizon or marked_horizon(rows.pair, rows.first_row, ended)
        share[step[ended] + 1 == horizon] = 0  # there, no row could have gone on
    left_out = unknown.copy()
    left_out[ended] = np.random.default_rng(0).random(len(share)) < share
    if left_out.all():
        raise InputError(
            f"{rows.table.name} has no step whose outcome is known. Add a next_state column.",
        )
    last = None if rows.last is None else rows.last | np.roll(left_out, -1)
    cause = "they were cut, and have no next_state"
    if share.any():
        cause = (
            "those that were cut, which have no next_state, and as large a share of those that "
            "ended"
        )
    known = replace(rows, last=last).take(~left_out)
    return known.noting(f"The last rows of {left_out.sum():,} episodes are left out: {cause}.")
