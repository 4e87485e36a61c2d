"""The clock, which holds where a run is, and the records that hold the rest of its state.

Compiled parts are ``NamedTuple``s of arrays. A writable array has a leading axis of runs, which the driver strips
before a method sees it. A read-only array is shared by all runs.
"""

from typing import Any

import numpy as np

from tabrl._jit.decorators import inline

Record = Any  # one element of a structured array, which compiled code reads and writes by attribute


def record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


NEVER = 2**62  # a step or episode that no run reaches
NUMBER = record(value="f8")  # one that a run can change
RUN_STATE = record(
    bits="u8",  # the state of the random stream
    steps="i8",
    episodes="i8",  # finished, whether ended or cut
    cut="i8",
    reward="f8",  # of the finished episodes
    stop_steps="i8",  # the driver leaves the run at this many steps, or episodes
    stop_episodes="i8",
    crowded="i8",  # whether a table must grow before the next step
    pause="i8",  # the step at which the method next plans
    checkpoint="i8",  # the next one to reach
    time="i8",  # steps into the current episode
    earned="f8",  # in the current episode
    state="u8",
    pair="u8",  # the one last chosen
    paid="f8",  # the outcome of that pair, kept while other runs take their turns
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
    clock.crowded, clock.stop_steps = 1, 0
