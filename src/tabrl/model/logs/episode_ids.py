"""Whether ids that differ only in spelling, as c17 and C17 do, name one episode or two."""

import numpy as np

from tabrl._core.arrays import Flags
from tabrl.errors import InputError
from tabrl.io.tables.codes import Codes
from tabrl.model.logs.rows import LogRows, kinds_of


def episode_ids(rows: LogRows) -> Codes:
    """Return (rows,) each row's episode, counted from 0, for rows in the table's own order."""
    table = rows.table
    typed = table.ids("episode")
    spellings = table.options.get("spellings")
    if not table.cells.by_hand or spellings == "keep":
        return typed

    example = np.empty(typed.max() + 1, np.intp)  # one row for each id
    example[typed] = np.arange(len(rows))
    is_example = example[typed] == np.arange(len(rows))
    merged_of = np.empty(len(example), np.int32)
    merged_of[typed[is_example]] = table.without(~is_example).ids("episode", spellings="merge")
    has_variants = np.bincount(merged_of) > 1
    if not has_variants.any():
        return typed

    merged: Codes = merged_of[typed]
    if _clashes(rows, merged)[has_variants].mean() > 0.5:  # as with ids in base 62
        return typed
    if spellings == "merge":
        return merged
    first, second, *_ = example[merged_of == has_variants.argmax()]
    raise InputError(
        f"{table.where([first, second])}: {table.header('episode')!r} has ids that differ only in "
        "spelling, such as letter case. Spell them alike, or pass spellings='merge' if they are "
        "one episode and spellings='keep' if they are two."
    )


def _clashes(rows: LogRows, group: Codes) -> Flags:
    """(groups,) whether a group's rows end twice or repeat a step, as one episode's cannot."""
    clashes = np.bincount(group, rows.flagged) > 1
    if rows.time is not None:
        step = kinds_of(group, rows.time)
        clashes[group[np.bincount(step)[step] > 1]] = True
    return clashes
