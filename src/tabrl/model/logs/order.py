"""Which rows make an episode, and in what order."""

from dataclasses import replace

import numpy as np

from tabrl._core.arrays import Flags, Floats
from tabrl.errors import InputError
from tabrl.model.logs import other_columns
from tabrl.model.logs.episode_ids import episode_ids
from tabrl.model.logs.options import Declared
from tabrl.model.logs.rows import LogRows
from tabrl.model.logs.spacing import is_shared, skips_after, uneven

ONE_STEP = "If each row is a decision of its own, pass one_step=True."


def into_episodes(rows: LogRows, declared: Declared) -> LogRows:
    """Return the rows sorted, with the last of each episode marked if there are episodes."""
    if declared.one_step:
        everywhere = np.ones(len(rows), np.bool_)
        return replace(rows, last=everywhere, terminated=everywhere)
    rows = _sorted(rows) if "episode" in rows.table else _consecutive(rows, declared)
    if rows.time is None and not rows.is_last.all() and not rows.table.is_declared("step"):
        other_columns.refuse_other_order(rows, declared)
    goes_on = rows.flagged & ~rows.is_last
    if goes_on.any():
        raise rows.fault(
            goes_on,
            "the episode is marked as over, but goes on. Mark only its last row, give the order in "
            f"a step column, or give later rows their own episode. {ONE_STEP}",
        )
    return rows


def _sorted(rows: LogRows) -> LogRows:
    episode = episode_ids(rows)
    if (episode[1:] < episode[:-1]).any():
        rows = rows.take(np.argsort(episode, kind="stable"))
    last = np.zeros(len(rows), np.bool_)
    last[np.cumsum(np.bincount(episode)) - 1] = True
    rows = replace(rows, last=last)
    if rows.time is None or _rises(rows.time, last).all():
        return rows
    rows = rows.take(np.lexsort((rows.time, episode[rows.origin])))
    rows = replace(rows, last=last)
    assert rows.time is not None
    if not _rises(rows.time, last).all():
        raise rows.fault(
            ~_rises(rows.time, last),
            "an episode has the same step twice. Remove or renumber one, name a finer column too, "
            "as in columns={'step': ['year', 'month']}, or pass columns={'step': None} to go by "
            f"the order of the rows. {ONE_STEP}",
            span=2,
        )
    return rows


def _rises(time: Floats, last: Flags) -> Flags:
    """(rows,) whether the next row of the episode, if there is one, comes later."""
    return np.asarray(last | np.append(time[1:] > time[:-1], True))


def _consecutive(rows: LogRows, declared: Declared) -> LogRows:
    """Take the rows as episodes that follow each other, if flags or restarts divide them."""
    restarts = np.zeros(len(rows), np.bool_)
    if rows.time is not None:
        restarts = ~_rises(rows.time, rows.flagged)
    divides = rows.flagged | restarts
    episodes = replace(rows, last=np.append(divides[:-1], True))
    is_divided = divides.any() or declared.endings is not None

    if rows.next_state is not None:
        joins = episodes.is_last | (rows.next_state == episodes.following)
        if not (is_divided and joins.all()):
            return rows
    elif restarts.any() and not _restart_alike(episodes):
        raise rows.fault(
            restarts,
            f"{rows.table.header('step')!r} does not rise here, and no episode is marked as over. "
            f"{ONE_STEP} {other_columns.how_to_name_episodes(rows)} To go by the order of the "
            "rows, pass columns={'step': None}.",
            span=2,
        )
    elif not is_divided:
        naming = other_columns.how_to_name_episodes(rows)
        raise InputError(
            f"{rows.table.name} does not say what followed each row. {ONE_STEP} If the rows are "
            f"one unbroken run, pass endings='truncated'. {naming}",
        )

    is_plain = episodes.is_last.all() or rows.is_chained or _restart_alike(episodes)
    if not (is_plain or rows.table.is_declared("episode")):
        other_columns.refuse_other_episodes(episodes)
    return episodes.noting(
        "There is no episode column, so the rows are taken as episodes that follow each other.",
    )


def _restart_alike(rows: LogRows) -> bool:
    """Whether there are several episodes, and the steps of each are counted from one start."""
    if rows.time is None or len(rows.first_row) < 3:
        return False
    starts = rows.time[rows.is_first]
    is_count = not rows.table.holds_moments("step") and starts[0] in (0, 1)
    return bool((starts == starts[0]).all() and (is_count or is_shared(rows.time)))


def without_gaps(rows: LogRows, declared: Declared) -> LogRows:
    """Settle what a skipped step means: rows that are missing, or a pause between decisions."""
    if rows.time is None or rows.is_last.all() or declared.gaps == "ignore":
        return rows
    if not uneven(rows.time, rows.is_last):
        return rows
    header = rows.table.header("step")
    skips = skips_after(rows.time, rows.is_last, rows.table.holds_moments("step"))
    if skips.any() and declared.gaps == "cut":
        cut = replace(rows, truncated=rows.truncated | skips).up_to(skips)
        return cut.noting(
            f"Episodes are cut where {header!r} skips a step, which leaves out "
            f"{len(rows) - len(cut):,} rows. That is right only if steps are missing at random.",
        )
    joins = rows.is_chained and (rows.following == rows.next_state)[skips].all()
    if skips.any() and not joins:
        otherwise = " If each row was the next decision, however late, pass gaps='ignore'."
        if rows.is_chained:  # the next states show that it was not
            otherwise = ""
        raise rows.fault(
            skips,
            f"{header!r} skips a step here, as after {np.count_nonzero(skips):,} rows in all. If "
            "rows are missing, such as those in which nothing happened, add them, or pass "
            f"gaps='cut' to stop each episode at its first gap.{otherwise}",
            span=2,
        )
    return rows.noting(f"{header!r} is unevenly spaced. Each row counts as one step.")
