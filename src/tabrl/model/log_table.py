"""Reading a log from a table: putting its rows in order, and working out how each episode stopped."""

import contextlib
import functools
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from tabrl.arrays import Flags, Floats, Indices, Integers
from tabrl.errors import InputError
from tabrl.labels import Labels
from tabrl.model.endings import at_the_last_time, matching_endings
from tabrl.model.log import Log, pairs_shown
from tabrl.tables.columns import ACTION, COST, NEXT_STATE, REWARD, STATE, TERMINATED, Column, ReadOptions
from tabrl.tables.reader import Table, read_table

COLUMNS = (
    Column("episode", "label", "episodes episode_id ep trajectory trajectory_id traj"),
    Column("step", "number", "steps t time timestep timestamp date"),
    STATE,
    ACTION,
    REWARD,
    COST,
    NEXT_STATE,
    TERMINATED,
    Column("truncated", "flag", "cut timeout timeouts censored is_truncated"),
    Column(
        "behavior_prob",
        "number",
        "behaviour_prob behavior_probability behaviour_probability propensity action_prob action_probability pscore",
    ),
)
_EPISODE_LIKE = (
    r"^(id|(customer|client|user|patient|member|player|account|session|subject|machine|device|unit)"
    r"[ _]?(id|no|nr|number|key)?)$"
)
_STEP_LIKE = r"^(?!.*[ _]of[ _]).*(date|time|year|quarter|month|week|day|hour|period|round|turn|seq|_at$|(^|_)ts$)"


def read_log(source: Any, **options: Unpack[ReadOptions]) -> Log:
    table = read_table(source, COLUMNS, **options)
    in_costs = table.one_of("reward", "cost") == "cost"
    rows = _Rows(table)
    if rows.given_next is None:  # nothing else then shows whether one row really follows another
        _check_order(source, options, rows)
    rows.check_flags()
    reward = 0.0 - table.numbers("cost") if in_costs else table.numbers("reward")
    terminated = rows.endings()
    next_state = rows.next_states(terminated)
    kept = rows.with_known_outcome(terminated, next_state)
    probability = _probabilities(table) if "behavior_prob" in table else None
    log = Log.from_codes(
        rows.states,
        rows.actions,
        state=rows.state[kept],
        action=rows.action[kept],
        reward=reward[rows.order][kept],
        next_state=np.where(next_state < 0, rows.state, next_state)[kept],
        terminated=terminated[kept],
        first_row=None if rows.episode is None else np.append(0, np.flatnonzero(_is_last(rows.episode[kept])) + 1),
        behavior_prob=None if probability is None else probability[rows.order][kept],
        in_costs=in_costs,
        notes=(*rows.notes, *table.notes("the log")),
    )
    if probability is not None and probability.min() == 1 and log.pairs.counts.max() > 1:
        raise InputError(
            f"{table.name}: behavior_prob is always 1, yet state {log.states[log.pairs.counts.argmax()]!r} shows "
            "several actions. Record each action's chance of being taken, or remove the column to use counts."
        )
    return log


class _Rows:
    """A table's rows in the order of episode and step."""

    def __init__(self, table: Table) -> None:
        self.table, self.notes = table, list[str]()
        self.order: Integers | slice = slice(None)
        self.states: Labels
        step = table.moments("step") if "step" in table else None
        self.episode = table.ids("episode") if "episode" in table else None
        if self.episode is not None:
            self._sort(self.episode, step)
        named = ["next_state"] * ("next_state" in table)
        self.states, codes = table.labels("state", *named, blank=named)
        self.state, self.given_next = codes[0][self.order], codes[1][self.order] if named else None
        self.actions, (action,) = table.labels("action")
        self.action, self.step = action[self.order], None if step is None else step[self.order]
        self.terminated, self.truncated = (
            table.flags(name)[self.order] if name in table else None for name in ("terminated", "truncated")
        )
        self.flagged = np.zeros(len(table), np.bool_)
        for flags in self.terminated, self.truncated:
            self.flagged |= False if flags is None else flags
        self.acted_in = np.append(np.bincount(self.state, minlength=len(self.states)) > 0, False)  # a blank is not
        if self.episode is None:
            self._find_episodes(step)
        self.last = np.ones(len(table), np.bool_) if self.episode is None else _is_last(self.episode)

    @functools.cached_property
    def pair(self) -> Indices:
        return pairs_shown(self.states, self.actions, self.state, self.action)[1]

    def check_flags(self) -> None:
        if (early := self.flagged & ~self.last).any():
            remedy = "Mark only its last row, give the order in a step column, or give later rows their own episode."
            raise self._fault(early, f"the episode is marked as over, but goes on. {remedy}")

    def _fault(self, faulty: Flags, text: str, span: int = 1) -> InputError:
        rows = np.arange(len(self.table))[self.order][faulty.argmax() :][:span]
        return InputError(f"{self.table.where(np.sort(rows))}: {text}")

    def _sort(self, episode: NDArray[Any], step: Floats | None) -> None:
        def in_step(episode: NDArray[Any]) -> Flags:
            return np.asarray((episode[1:] != episode[:-1]) | (step is None or np.diff(step[self.order]) > 0))

        if (episode[1:] < episode[:-1]).any():
            self.order = np.argsort(episode, kind="stable")
        if step is not None and not in_step(episode[self.order]).all():
            self.order = np.lexsort((step, episode))
            if not (distinct := in_step(episode[self.order])).all():
                raise self._fault(~distinct, "an episode has the same step twice. Remove or renumber one.", 2)
        self.episode = episode[self.order]

    def _find_episodes(self, step: Floats | None) -> None:
        """Take the rows as consecutive episodes if flags or restarting steps divide them, and they join up."""
        last = self.flagged.copy()
        if step is not None:
            last[:-1] |= step[1:] <= step[:-1]
        if self.given_next is None and not last.any():
            raise InputError(
                f"{self.table.name} does not say what followed each row. Add a column for next_state, for episode "
                "(one value throughout for a single run), or for terminated (always true for one-step decisions)."
            )
        if last.any() and (self.given_next is None or (last[:-1] | (self.given_next[:-1] == self.state[1:])).all()):
            self.episode = np.append(0, last[:-1].cumsum())
            self.notes.append("There is no episode column, so the rows are taken as episodes that follow each other.")

    def endings(self) -> Flags:
        """Return which rows ended the task, as opposed to going on or being cut."""
        length = np.zeros(len(self.last), np.int32)
        length[self.last] = np.diff(np.flatnonzero(self.last), prepend=-1)
        longest = length == length.max()
        if self.terminated is not None:
            is_done = self.table.header("terminated").strip().casefold() == "done"  # which may also mark a time limit
            if is_done and self.truncated is None and self.given_next is not None and length.max() > 1:
                cut = self.terminated & self.acted_in[self.given_next]
                if cut.sum() > 1 and longest[cut].all():
                    self.notes.append(f"`done` is read as a time limit where it falls after {length.max():,} steps.")
                    return np.asarray(self.terminated & ~cut)
            return self.terminated
        if self.truncated is not None and self.episode is not None:
            ended = self.last & ~self.truncated
            ended[-1] &= "episode" in self.table or self.given_next is None or not self.acted_in[self.given_next[-1]]
            return np.asarray(ended)
        if self.given_next is None:
            return self._unmarked_endings(longest)
        ended = self.last & ~self.acted_in[self.given_next] & ~self.flagged
        cut = self.last & ~ended
        if self.episode is not None and cut.any() and longest[cut].all():
            # There is a time limit. Where it falls, a state is an ending only if a shorter episode also stopped there.
            ended &= (self.given_next < 0) | np.isin(self.given_next, self.given_next[ended & ~longest])
        if ended.any() or self.episode is not None:
            self.notes.append(
                "There is no terminated column, so only entering a state that is never acted in counts as an ending."
            )
        return np.asarray(ended)

    def _unmarked_endings(self, longest: Flags) -> Flags:
        """Every episode ended, unless many of different lengths stop at the last time in the log."""
        if self.step is not None and ((cut := at_the_last_time(self.pair, self.step, self.last)) & ~longest).any():
            self.notes.append(
                f"The {cut.sum():,} episodes that reach the log's last time are taken as cut, and the others as ended."
            )
            return self.last & ~cut
        self.notes.append("Each episode is taken to end at its last row. If some went on, add a terminated column.")
        return self.last

    def next_states(self, terminated: Flags) -> NDArray[Any]:
        """Return each row's next state, or −1 where neither it nor the following row says."""
        following = np.where(self.last, -1, np.roll(self.state, -1))
        if self.given_next is None:
            return following
        if (broken := ~self.last & (self.given_next >= 0) & (self.given_next != following)).any():
            i = broken.argmax()
            raise self._fault(
                broken,
                f"the episode moves to {self.states[self.given_next[i]]!r}, but its next row is in "
                f"{self.states[following[i]]!r}. Add the missing rows, give the order in a step column, or start a new "
                "episode there.",
                2,
            )
        if self.episode is None and (blank := (self.given_next < 0) & ~terminated & ~self.flagged).any():
            raise self._fault(blank, "next_state is empty. Fill it in, or mark the row as terminated.")
        return np.where(self.given_next < 0, following, self.given_next)

    def with_known_outcome(self, terminated: Flags, next_state: NDArray[Any]) -> Flags | slice:
        """Return the rows to keep. A cut row without a next state serves only as the place where its episode stops."""
        unknown = (next_state < 0) & ~terminated
        if not unknown.any():
            return slice(None)
        left_out, cause = unknown, "they were cut, and have no next_state"
        if self.terminated is not None or self.truncated is not None or self.given_next is not None:
            left_out = unknown | matching_endings(self.pair, self.last, terminated, unknown)
            cause = "those that were cut, which have no next_state, and as large a share of those that ended"
        if left_out.all():
            raise InputError(f"{self.table.name} has no step whose outcome is known. Add a next_state column.")
        self.notes.append(f"The last rows of {left_out.sum():,} episodes are left out: {cause}.")
        return ~left_out


def _check_order(source: Any, options: ReadOptions, rows: _Rows) -> None:
    """Refuse to go by the order of the rows where a column that looks like their episode or time says otherwise."""
    table, renamed = rows.table, dict(options.get("columns") or {})
    for name, pattern, fits in ("episode", _EPISODE_LIKE, _divides), ("step", _STEP_LIKE, _rises):
        verdicts = {}
        for header in [] if name in table or name in renamed or rows.flagged.all() else table.unused(pattern):
            with contextlib.suppress(InputError):  # it is something else
                other = read_table(source, COLUMNS, **options | {"columns": renamed | {name: header}})
                verdicts[header] = fits(other, rows) if len(other) == len(table) else None
        doubted = [header for header, verdict in verdicts.items() if verdict is False]
        if doubted and not any(verdicts.values()):
            raise InputError(
                f"{table.name} has no {name} column, but {doubted[0]!r} looks like one, and the rows are not in its "
                f"order. Pass columns={{{name!r}: {doubted[0]!r}}} to use it, or columns={{{name!r}: None}} to go by "
                "the rows."
            )


def _divides(table: Table, rows: _Rows) -> bool | None:
    """Whether a table's episodes are those of the rows, or None if they cannot be episodes."""
    ids, opens = table.ids("episode"), np.roll(rows.last, 1)
    if ids.max() + 1 == len(ids) or (rows.step is not None and np.ptp(rows.step[opens]) == 0 and not opens.all()):
        return None  # it numbers the rows, or the steps show plainly where episodes start
    return bool((_is_last(ids) <= rows.last).all() and np.count_nonzero(_is_last(ids)) == ids.max() + 1)


def _rises(table: Table, rows: _Rows) -> bool | None:
    """Whether a table's steps rise within the episodes of the rows, or None if they cannot be steps."""
    step, inside = table.moments("step")[rows.order], ~rows.last[:-1]
    order = np.lexsort((step, np.roll(rows.last, 1).cumsum()))
    gaps = np.diff(step[order])[inside]
    if not (len(gaps) and gaps.all()) or (rows.flagged[order] & ~rows.last).any():
        return None
    is_time = table.holds_moments("step") or step.min() > 1e8 or np.mean(gaps == gaps.min()) > 0.8  # or counts evenly
    return bool((np.diff(step)[inside] > 0).all()) if is_time else None


def _is_last(episode: NDArray[Any]) -> Flags:
    return np.append(episode[1:] != episode[:-1], True)


def _probabilities(table: Table) -> Floats:
    probability = table.numbers("behavior_prob")
    if (invalid := (probability < 1e-30) | (probability > 1 + 1e-6)).any():
        raise InputError(
            f"{table.where(int(invalid.argmax()))}: behavior_prob is {probability[invalid.argmax()]:g}. It is the "
            "chance that the logging policy gave to the action taken, so it must be above 0 and at most 1."
        )
    return np.minimum(probability, 1)
