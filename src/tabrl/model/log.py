"""The log."""

import functools
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from tabrl._core.aliases import TableLike
from tabrl._core.arrays import Flags, Floats, Indices, Integers, offsets_of
from tabrl._core.labels import Labels
from tabrl._core.paths import is_archive
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl.errors import InputError
from tabrl.io.archive.checks import check_array, require
from tabrl.io.archive.saveable import Stored, load
from tabrl.model.horizon import marked_horizon, predicts, step_numbers
from tabrl.model.log_fingerprint import SEPARATOR, fingerprint_of
from tabrl.model.logs.options import LogOptions
from tabrl.model.pairs import OverPairs, Pairs, pairs_shown

if TYPE_CHECKING:
    import polars as pl


class DistinctOutcomes(NamedTuple):
    """The distinct combinations of a pair, a next state and an ending."""

    pair: Integers
    next_state: Integers
    terminated: Flags
    of_row: Integers  # (rows,)


@dataclass(frozen=True, eq=False, repr=False)
class Log(OverPairs, Printable, Stored):
    """Logged steps, sorted by episode and step.

    Read one with ``from_table``, or make one with ``tabrl.collect``.

    Episode ``e`` is rows ``first_row[e]:first_row[e + 1]``. Its last row is either ``terminated``,
    so that nothing follows and ``next_state`` does not matter, or ``truncated``, so that the task
    went on from ``next_state`` unrecorded. No other row is either. A log without episodes is a bag
    of transitions, none of them truncated.

    ``pairs`` holds only what the log shows. A state that is never acted in has none, although a row
    that is not terminated may lead to it. Arrays are contiguous and read-only, and a log in costs
    holds them negated.
    """

    pairs: Pairs
    pair: Indices  # (rows,)
    reward: Floats  # (rows,)
    next_state: Indices  # (rows,)
    terminated: Flags  # (rows,)
    truncated: Flags  # (rows,)
    # (rows,) the chance that the logging policy gave the action; None if unknown.
    behavior_prob: Floats | None
    first_row: Integers | None  # (episodes + 1,); None without episodes
    in_costs: bool = False
    notes: tuple[str, ...] = ()  # what had to be inferred in reading the log
    declared_horizon: int | None = field(default=None, compare=False)
    # The fingerprints of the tables behind it, where reading them left out some of their rows.
    read_from: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @staticmethod
    def from_table(source: TableLike, **options: Unpack[LogOptions]) -> Log:
        """Read a table that has one row for each step.

        It needs ``state``, ``action``, and ``reward`` or ``cost``. It takes ``episode``, ``step``,
        ``next_state``, ``terminated``, ``truncated``, ``behavior_prob`` and ``count`` where they
        are known. A table that settles how it is to be read needs no option.

        Args:
            source: A file (CSV, TSV, xlsx, Parquet), a folder of Parquet parts, a polars or pandas
                frame, an Arrow table, or a dict of arrays.
            **options: What the table leaves open, and how to read it.

                - ``endings``: What an unmarked last row means: "terminated", "truncated", or
                  "calendar" if the episodes that reach the log's last time were cut.
                - ``horizon``: The task ends after this many steps.
                - ``one_step``: Each row is an episode.
                - ``gaps``: Where a step is skipped, "cut" the episode or "ignore" it.
                - ``action_before``: Each row holds the action and reward that led to its state.
                - ``bins``: Group the numeric parts of the state into this many bins, or at these
                  edges. A dict gives either by header, and 0 keeps every value apart.
                - ``rewards``, ``costs``, ``columns``, ``encoding``, ``sheet``, ``decimal`` and
                  ``spellings``: As for a model's table.

        Returns:
            The log, whose ``notes`` say what was inferred and which columns were not used.

        Raises:
            InputError: The table is faulty, or can be read in two ways. The message names the
                option for each.
        """
        from tabrl.model.logs.log_table import read_log

        return Log.from_codes(**read_log(source, **options))

    @classmethod
    def from_codes(
        cls,
        states: Labels,
        actions: Labels,
        *,
        state: NDArray[np.integer],
        action: NDArray[np.integer],
        reward: Floats,
        next_state: NDArray[np.integer],
        terminated: Flags,
        first_row: Integers | None,
        behavior_prob: Floats | None = None,
        in_costs: bool = False,
        notes: tuple[str, ...] = (),
        horizon: int | None = None,
        read_from: tuple[str, ...] = (),
    ) -> Self:
        """Take over valid, sorted (rows,) arrays, without checking or copying them.

        States and actions are positions in their labels, and rewards are to be maximised. An
        episode whose last row is not ``terminated`` was cut. The arguments are the log's fields.

        Raises:
            InputError: There are no rows.
        """
        if not len(state):
            raise InputError("A log needs at least one step.")
        pairs, pair = pairs_shown(states, actions, state, action)
        truncated = np.zeros(len(pair), np.bool_)
        if first_row is not None:
            first_row = np.ascontiguousarray(first_row, np.int64)
            last_row = first_row[1:] - 1
            truncated[last_row] = ~terminated[last_row]
        if behavior_prob is not None:
            behavior_prob = np.ascontiguousarray(behavior_prob, np.float64)
        return cls(
            pairs,
            pair,
            reward=np.ascontiguousarray(reward, np.float64),
            next_state=np.ascontiguousarray(next_state, np.uint32),
            terminated=np.ascontiguousarray(terminated, np.bool_),
            truncated=truncated,
            behavior_prob=behavior_prob,
            first_row=first_row,
            in_costs=in_costs,
            notes=notes,
            declared_horizon=horizon,
            read_from=read_from,
        )

    def part(self, rows: Flags, *, episodes: bool = True) -> Log:
        """Return a log of some rows, without a declared horizon.

        Args:
            rows: (rows,) which to keep. They must be the first rows of their episodes.
            episodes: If false, they may be any rows, and become separate transitions.
        """
        first_row = None
        if episodes and self.first_row is not None:
            first_row = np.unique(offsets_of(rows)[self.first_row]).astype(np.int64)
        return self.from_codes(
            self.states,
            self.actions,
            state=self.pairs.state[self.pair[rows]],
            action=self.pairs.action[self.pair[rows]],
            reward=self.reward[rows],
            next_state=self.next_state[rows],
            terminated=self.terminated[rows],
            first_row=first_row,
            behavior_prob=None if self.behavior_prob is None else self.behavior_prob[rows],
            in_costs=self.in_costs,
            notes=self.notes,
        )

    def __len__(self) -> int:
        return len(self.pair)

    @property
    def episodes(self) -> int | None:
        """The number of episodes, or None for separate transitions."""
        return None if self.first_row is None else len(self.first_row) - 1

    @property
    def last(self) -> Flags:
        """(rows,) whether a row is the last of its episode."""
        return self.terminated | self.truncated

    @functools.cached_property
    def horizon(self) -> int | None:
        """The number of steps after which the task ends, whatever its state, if there is one."""
        if self.declared_horizon is not None or self.first_row is None:
            return self.declared_horizon
        return marked_horizon(self.pair, self.first_row, self.terminated)

    @functools.cached_property
    def step(self) -> Integers:
        """(rows,) each row's place in its episode, from 0."""
        if self.first_row is None:
            return np.zeros(len(self), np.int64)
        return step_numbers(self.first_row)

    @functools.cached_property
    def varies_by_step(self) -> bool:
        """Whether the log has a horizon, within which the outcomes of a pair change."""
        if self.horizon is None or not self.step.any():
            return False
        step = self.step.astype(np.float64)
        is_final = self.step == self.horizon - 1
        features = (step, is_final.astype(np.float64))
        if any(predicts(feature, self.reward, self.pair) for feature in features):
            return True
        state = self.pairs.state[self.pair]
        visits = np.bincount(state, minlength=len(self.states))
        mean_reward = np.bincount(state, self.reward, len(self.states)) / np.maximum(visits, 1)
        next_reward = mean_reward[self.next_state] * ~self.terminated
        return predicts(step[~is_final], next_reward[~is_final], self.pair[~is_final])

    @property
    def steady_rows(self) -> Flags:
        """(rows,) those that show how the task would go on if it had no horizon.

        A final row does not show whether it would have ended anyway. So it is left out, unless
        its pair has no other rows.
        """
        is_final = self.step + 1 == self.horizon
        seen_earlier = np.bincount(self.pair, ~is_final) > 0
        return np.asarray(~(is_final & seen_earlier[self.pair]))

    def without_horizon(self) -> Log:
        """Return the ``steady_rows`` as separate transitions, over the same pairs."""
        if self.horizon is None:
            return self
        is_final = self.step + 1 == self.horizon
        terminated = np.where(is_final, ~self.pairs.live[self.next_state], self.terminated)
        return replace(self, terminated=terminated).part(self.steady_rows, episodes=False)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A name for these steps, which models and policies keep as ``fitted_to``."""
        own = fingerprint_of(
            self.states,
            self.actions,
            state=self.pairs.state[self.pair],
            action=self.pairs.action[self.pair],
            reward=self.reward,
        )
        return SEPARATOR.join([own, *self.read_from])

    @functools.cached_property
    def outcomes(self) -> DistinctOutcomes:
        """The distinct combinations of a pair, a next state and an ending that the rows show."""
        size = len(self.states)
        key = (self.pair.astype(np.int64) * size + self.next_state) * 2 + self.terminated
        keys, of_row = np.unique(key, return_inverse=True)
        pair, next_state = np.divmod(keys // 2, size)
        return DistinctOutcomes(pair, next_state, keys % 2 == 1, of_row)

    @functools.cached_property
    def visits(self) -> Integers:
        """(pairs,) the number of rows that show each pair."""
        return np.bincount(self.pair, minlength=len(self.pairs))

    @functools.cached_property
    def frequencies(self) -> Floats:
        """(pairs,) each action's share of the rows of its state."""
        state_visits = self.pairs.reduce(np.add, self.visits)
        return np.asarray(self.visits / state_visits[self.pairs.state])

    @functools.cached_property
    def start(self) -> Floats:
        """(states,) the share of the episodes, or else of the rows, that begin in each state."""
        first = self.pair if self.first_row is None else self.pair[self.first_row[:-1]]
        return np.bincount(self.pairs.state[first], minlength=len(self.states)) / len(first)

    def to_frame(self) -> "pl.DataFrame":
        """Return the table that ``from_table`` reads, with episodes and steps numbered from 0."""
        return self._frame(len(self))

    def _frame(self, rows: int) -> "pl.DataFrame":
        import polars as pl

        from tabrl.io.tables.labels import label_column

        columns: dict[str, object] = {}
        if self.first_row is not None:
            lengths = np.diff(np.minimum(self.first_row, rows))
            episode = np.repeat(np.arange(len(lengths)), lengths)
            columns = {
                "episode": episode,
                "step": np.arange(len(episode)) - self.first_row[episode],
            }
        unit = "cost" if self.in_costs else "reward"
        columns |= {
            "state": label_column(self.states, self.pairs.state[self.pair[:rows]]),
            "action": label_column(self.actions, self.pairs.action[self.pair[:rows]]),
            unit: self.sign * self.reward[:rows] + 0.0,
            "next_state": label_column(self.states, self.next_state[:rows]),
            "terminated": self.terminated[:rows],
        }
        if self.first_row is not None:
            columns["truncated"] = self.truncated[:rows]
        if self.behavior_prob is not None:
            columns["behavior_prob"] = self.behavior_prob[:rows]
        return pl.DataFrame(columns)

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Return what is printed: the log's size, its first ``rows`` rows and its notes."""
        episodes = "none"
        if self.first_row is not None:
            episodes = f"{self.episodes:,} ({self.truncated.sum():,} cut short)"
        facts = {
            "episodes": episodes,
            "shows": f"{len(self.pairs):,} state-action pairs in {self.pairs.live.sum():,} states",
        }
        if self.horizon is not None:
            facts["horizon"] = f"{self.horizon:,} steps"
        top = self._frame(rows)
        title = f"Log of {len(self):,} steps"
        return Summary(title, facts, top.columns, top.rows(), len(self), self.notes)

    def check_loaded(self) -> None:
        """Refuse a saved log whose arrays do not fit together."""
        rows = len(self)
        check_array(self.pair, "pair", np.uint32, rows, high=len(self.pairs) - 1)
        check_array(self.reward, "reward", np.float64, rows)
        check_array(self.next_state, "next_state", np.uint32, rows, high=len(self.states) - 1)
        check_array(self.terminated, "terminated", np.bool_, rows)
        check_array(self.truncated, "truncated", np.bool_, rows)
        require(rows and self.visits.all(), "a pair has no rows")
        if self.behavior_prob is not None:
            check_array(self.behavior_prob, "behavior_prob", np.float64, rows, 5e-324, 1)
        if self.first_row is not None:
            stops = np.flatnonzero(self.last) + 1
            check_array(self.first_row, "first_row", np.int64, len(stops) + 1)
            follow_flags = np.array_equal(self.first_row, np.append(0, stops))
            require(follow_flags and self.first_row[-1] == rows, "episodes overlap")
        names = self.read_from
        are_text = isinstance(names, tuple) and all(isinstance(name, str) for name in names)
        require(are_text, "read_from is not text")
        if self.declared_horizon is not None:
            fits = type(self.declared_horizon) is int and self.step.max() < self.declared_horizon
            require(fits and self.first_row is not None, "an episode outlasts the horizon")


def as_log(log: Log | TableLike, **options: Unpack[LogOptions]) -> Log:
    """Return a log as it is, or read one from a table or a .tabrl file."""
    if is_archive(log):
        saved = load(log)
        if not isinstance(saved, Log):
            raise InputError(f"{log} holds a saved {type(saved).__name__}, not a log.")
        log = saved
    if not isinstance(log, Log):
        return Log.from_table(log, **options)
    if all(value is None for value in options.values()):
        return log
    if options.get("horizon") is None:
        options["horizon"] = log.declared_horizon
    again = Log.from_table(log.to_frame(), **options)
    notes = (*log.notes, *again.notes)
    return replace(again, notes=notes, read_from=(*log.read_from, *again.read_from))
