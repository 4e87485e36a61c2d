"""The clock, which holds where a run is, and the records that hold the rest of its state.

Compiled parts are ``NamedTuple``s of arrays. A writable array has a leading axis of runs, which the
driver strips before a method sees it. A read-only array is shared by all runs.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tabrl._jit.decorators import inline

# One element of a structured array, which compiled code reads and writes by attribute.
type Record = Any


def record(**fields: DTypeLike) -> np.dtype[np.void]:
    """Return the dtype of a record with these fields, aligned as a C struct is."""
    return np.dtype(list(fields.items()), align=True)


NEVER = 2**62  # a step or episode that no run reaches
NUMBER = record(value="f8")  # one that a run can change

# The clock of a run. A stopped run is saved with it, so its fields are part of the file format.
RUN_STATE = record(
    bits="u8",  # the state of the random stream
    steps="i8",
    episodes="i8",  # finished, whether terminated or truncated
    cut="i8",  # how many of those were truncated
    reward="f8",  # of the finished episodes
    stop_steps="i8",  # the driver leaves the run at this many steps
    stop_episodes="i8",  # or at this many episodes
    crowded="i8",  # whether a table must grow before the next step
    pause="i8",  # the step at which the method next plans
    checkpoint="i8",  # the number of the next one to reach
    time="i8",  # steps into the current episode
    earned="f8",  # in the current episode
    state="u8",
    pair="u8",  # the one last chosen
    # These four hold the outcome of that pair, while other runs take their turns.
    paid="f8",
    arrival="u8",
    terminated="?",
    truncated="?",
    row="u8",  # of a replayed log
    point="i8",  # of the learning curve, which has `filled` of its `width` episodes
    filled="i8",
    width="i8",
)


@inline
def ask_to_plan(clock: Record) -> None:
    """Make the driver return after this step, so that the method plans."""
    clock.pause = clock.steps + 1
    clock.stop_steps = 0


@inline
def ask_for_room(clock: Record) -> None:
    """Make the driver return after this step, so that tables can grow."""
    clock.crowded = 1
    clock.stop_steps = 0
