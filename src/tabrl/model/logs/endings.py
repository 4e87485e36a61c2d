"""How each episode stopped: the task ended, or only the record did."""

from dataclasses import replace

import numpy as np

from tabrl._core.arrays import Flags
from tabrl.errors import InputError
from tabrl.model.horizon import endings_pile_up, final_rows, marked_horizon
from tabrl.model.logs import other_columns
from tabrl.model.logs.options import Declared, Endings
from tabrl.model.logs.rows import Rows, kinds_of

BY_NEXT_STATES = """There is no terminated column, so only entering a state that is never acted in \
counts as an ending."""


def within_horizon(rows: Rows, horizon: int | None) -> Rows:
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


def with_endings(rows: Rows, declared: Declared) -> Rows:
    """Return the rows with ``terminated`` true wherever the task ended."""
    table = rows.table
    if "terminated" in table and "truncated" not in table and declared.horizon is None:
        rows = _with_time_limit_settled(rows, declared.endings)
    unmarked = rows.is_last & ~rows.flagged
    if not unmarked.any():
        return rows
    if declared.endings is not None and (rows.last is not None or declared.endings != "terminated"):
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


def _ending(rows: Rows, ended: Flags) -> Rows:
    return replace(rows, terminated=rows.terminated | ended)


def _as_declared(rows: Rows, endings: Endings) -> Flags:
    """Return (rows,) whether a row would be an ending, if it is an unmarked last one."""
    if endings != "calendar":
        return np.full(len(rows), endings == "terminated")
    if rows.time is None or rows.is_last.all():
        raise InputError(
            "endings='calendar' needs episodes, and the date or period of each row. Name its "
            "column, as in columns={'step': 'Your header'}.",
        )
    return rows.time <= rows.time[~rows.is_last].max()


def _with_time_limit_settled(rows: Rows, endings: Endings | None) -> Rows:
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


def _by_next_states(rows: Rows, unmarked: Flags) -> Rows:
    """Take entering a state that is never acted in as an ending, if the log has such states."""
    assert rows.next_state is not None
    ended = unmarked & ~rows.acted_in[rows.next_state]
    cut = unmarked & ~ended
    if rows.last is not None and cut.any():
        is_blank = rows.next_state < 0
        is_longest = rows.step == rows.step.max()
        if is_longest[cut].all():
            # At a time limit, a state is an ending only if a shorter episode also stopped there.
            ended &= is_blank | np.isin(rows.next_state, rows.next_state[ended & ~is_longest])
            is_shown = bool(ended.any())
        else:  # a state that is entered once may only be rare
            entered = rows.next_state[ended]
            is_shown = bool(is_blank[ended].any()) or len(np.unique(entered)) < 0.8 * len(entered)
        if not is_shown:
            raise _question(rows, unmarked)
    if not ended.any():
        return rows
    return _ending(rows, ended).noting(
        BY_NEXT_STATES,
    )


def _last_rows_differ(rows: Rows, unmarked: Flags) -> bool:
    """Whether last rows are of a few kinds that are never followed, as no cut would make them."""
    for kind in rows.pair, kinds_of(rows.pair, rows.reward):
        endings = np.unique(kind[unmarked])
        are_few = 2 * len(endings) <= np.count_nonzero(unmarked)
        if are_few and not np.isin(endings, kind[~rows.is_last]).any():
            return True
    return False


def _question(rows: Rows, unmarked: Flags) -> InputError:
    lengths = rows.step[unmarked] + 1
    readings = []
    flag = other_columns.ending_flag(rows)
    if flag is not None:
        readings.append(f"If {flag!r} marks the endings, pass columns={{'terminated': {flag!r}}}.")
    if rows.is_last.all() or "episode" not in rows.table:
        readings.append("If each row is a decision of its own, pass one_step=True.")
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


def with_known_outcomes(rows: Rows, declared: Declared) -> Rows:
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
    is_blind = declared.endings == "calendar" and "terminated" not in rows.table
    if len(share) and not (is_blind or rows.is_last.all()):
        for cell in step, kinds_of(step * (int(rows.pair.max()) + 1) + rows.pair):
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
        cause = "those that were cut, which have no next_state"
        cause += ", and as large a share of those that ended"
    known = replace(rows, last=last).take(~left_out)
    return known.noting(f"The last rows of {left_out.sum():,} episodes are left out: {cause}.")
