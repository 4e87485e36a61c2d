"""The model. Its constructors import their builders on demand, since those need Numba or polars."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Unpack

import numpy as np

from tabrl._core.aliases import TableLike, UserInput, UserLabel
from tabrl._core.arrays import AnyArray
from tabrl._core.labels import Labels, text_of
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl._core.validation import check_number
from tabrl.errors import InputError, listing, suggestion
from tabrl.io.archive.checks import check_array, check_offsets, check_sums, require
from tabrl.io.archive.saveable import Stored
from tabrl.io.tables.columns import ReadOptions
from tabrl.model.build.options import ModelOptions
from tabrl.model.checks import start_vector
from tabrl.model.data import EVERY_OTHER, NOT_MEASURES, ModelArrays, unit_of
from tabrl.model.extras import versions_of, with_objective

if TYPE_CHECKING:
    import polars as pl

SMALLEST_POSITIVE = 5e-324  # of all float64 numbers


@dataclass(frozen=True, eq=False, repr=False)
class MDP(ModelArrays, Printable, Stored):
    """A finite Markov decision process.

    Build one with a ``from_…`` method. It is then valid, and its arrays are read-only.

    Attributes:
        states: The labels of the states, in the order of every (states,) array.
        actions: The labels of the actions.
        start: (states,) the probability that an episode starts in each.
        discount: From 0 to 1.
        in_costs: Whether the model and its results are in costs, which are minimised.
        horizon: The steps after which the task ends, if the model's log shows that.
        time_limit: The steps after which the model's environment truncates an episode, if it does.
        notes: Sentences on how the input was read.
        measures: (outcomes,) the amount of each further column that is totalled, by name.
        counts: (outcomes,) how often each was observed, if the model came from counts or a log.
        durations: (outcomes,) how long each lasts, if the table says.
    """

    def __post_init__(self) -> None:
        for value in *vars(self).values(), *self.extras.values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    @staticmethod
    def from_table(
        source: TableLike,
        *,
        discount: float,
        start: UserInput = None,
        terminal: UserInput = (),
        terminal_reward: str | None = None,
        normalize: bool = False,
        rewards: UserInput = None,
        costs: UserInput = None,
        measures: UserInput = None,
        **options: Unpack[ReadOptions],
    ) -> MDP:
        """Read a model from a long table, a wide table, or a matrix for each action.

        A long table has a row for each outcome: ``state, action, next_state``, then ``probability``
        or ``count``, then ``reward`` or ``cost``, and optionally ``terminated``, ``reward_std``,
        ``step`` and ``duration``. A wide table has a column for each next state. A chain needs no
        ``action``. A cost of ``inf`` or a reward of ``-inf`` makes its action illegal.

        Args:
            source: A text file, a workbook, a Parquet file or a frame; or a dict of one of those
                for each action. A workbook may have a sheet for each action, and one for costs.
            discount: From 0 to 1.
            start: As in ``from_arrays``.
            terminal: As in ``from_arrays``.
            terminal_reward: As in ``from_arrays``.
            normalize: Rescale each pair's probabilities to sum to 1, as counts need.
            rewards: If they are kept apart: a table by state, action or next state; the name of a
                sheet; one number; or a dict of those by action or by state.
            costs: Likewise, in place of ``rewards``.
            measures: The names of further columns or sheets to total, or a dict that gives each
                its own table.
            **options: How to read the table: ``columns``, ``encoding``, ``sheet``, ``decimal`` and
                ``spellings``.

        Returns:
            The model, whose ``notes`` name any columns that were not used.

        Raises:
            InputError: The table is faulty, or can be read in two ways. The message names the line.
        """
        from tabrl.model.build.from_table import Apart, from_table

        settings = ModelOptions(discount, start, terminal, terminal_reward, normalize=normalize)
        return model_of(from_table(source, settings, options, Apart(rewards, costs, measures)))

    @staticmethod
    def from_log(
        log: TableLike,
        *,
        discount: float,
        start: UserInput = None,
        terminal: UserInput = (),
        **options: UserInput,
    ) -> MDP:
        """Fit the maximum-likelihood model to logged steps.

        Only logged pairs are legal, and states that are never acted in are terminal.

        Args:
            log: A ``Log``, or a table that holds one.
            discount: From 0 to 1.
            start: As in ``from_arrays``. The default is where the log's episodes start.
            terminal: Further states that end the episode.
            **options: Those of ``Log.from_table``.

        Returns:
            The model, with the log's ``horizon`` and ``notes``. Its optimum is too hopeful, so
            ``estimate`` refuses to judge its policies on the same log.

        Raises:
            InputError: The table is faulty, or its outcomes depend on the step of a horizon.
        """
        from tabrl.model.build.from_log import from_log
        from tabrl.model.log import as_log

        return model_of(from_log(as_log(log, **options), ModelOptions(discount, start, terminal)))

    @staticmethod
    def from_arrays(
        P: UserInput,
        R: UserInput,
        *,
        discount: float,
        layout: str | None = None,
        legal: UserInput = None,
        states: Iterable[UserLabel] | None = None,
        actions: Iterable[UserLabel] | None = None,
        start: UserInput = None,
        terminal: UserInput = (),
        terminal_reward: str | None = None,
        in_costs: bool = False,
        normalize: bool = False,
    ) -> MDP:
        """Build a model from a dense array, or a list of sparse matrices, of probabilities.

        Series and frames are matched by their labels.

        Args:
            P: The probability of each transition, in some ``layout``. One square matrix is a chain.
            R: Rewards per state, (states,); per pair, (states, actions) in either layout; or per
                transition, shaped like ``P``. A reward that is −∞ or masked makes an action
                illegal.
            discount: From 0 to 1.
            layout: "state-first" for (states, actions, states), "action-first" for (actions,
                states, states), or "action-last" for (states, states, actions). The first two may
                be left out when the shape of ``P`` settles it.
            legal: (states, actions) flags. The rows of illegal actions are ignored.
            states: Labels, in order. The default is the integers from 0.
            actions: Labels, likewise.
            start: A state, a mapping from states to probabilities, or (states,) probabilities. The
                default is uniform over the states that are not terminal.
            terminal: States that end the episode, as labels or (states,) flags. Their moves are
                ignored.
            terminal_reward: Whether the rewards of those states are "paid" once, in a last step,
                or "ignored". It is needed unless they are 0, or the reward of every other pair.
            in_costs: ``R`` holds costs to minimise, and +∞ makes an action illegal.
            normalize: Rescale each row of ``P`` to sum to 1, as counts need.

        Returns:
            The model.

        Raises:
            InputError: The arrays do not describe a model, or can be read in two ways.
        """
        from tabrl.model.build.from_arrays import from_arrays
        from tabrl.model.build.matching import GivenArrays

        given = GivenArrays(P, R, legal, layout, states, actions)
        settings = ModelOptions(discount, start, terminal, terminal_reward, in_costs, normalize)
        return model_of(from_arrays(given, settings))

    @staticmethod
    def from_pairs(
        s_idx: UserInput,
        a_idx: UserInput,
        P: UserInput,
        R: UserInput,
        *,
        discount: float,
        states: Iterable[UserLabel] | None = None,
        actions: Iterable[UserLabel] | None = None,
        start: UserInput = None,
        terminal: UserInput = (),
        terminal_reward: str | None = None,
        in_costs: bool = False,
        normalize: bool = False,
    ) -> MDP:
        """Build a model from one row for each legal pair, in any order.

        Args:
            s_idx: (pairs,) the position of each row's state.
            a_idx: (pairs,) the position of each row's action.
            P: (pairs, states) probabilities, dense or sparse.
            R: Rewards, (pairs,) or shaped like ``P``.
            discount: From 0 to 1.
            states: As in ``from_arrays``.
            actions: As in ``from_arrays``.
            start: As in ``from_arrays``.
            terminal: As in ``from_arrays``.
            terminal_reward: As in ``from_arrays``.
            in_costs: As in ``from_arrays``.
            normalize: As in ``from_arrays``.

        Returns:
            The model.

        Raises:
            InputError: The arrays do not describe a model. The message names the row.
        """
        from tabrl.model.build.from_arrays import from_pairs

        given = {"P": P, "R": R, "s_idx": s_idx, "a_idx": a_idx}
        settings = ModelOptions(discount, start, terminal, terminal_reward, in_costs, normalize)
        return model_of(from_pairs(given, states, actions, settings))

    @staticmethod
    def from_gymnasium(
        env: UserInput, *, discount: float, start: UserInput = None, terminal: UserInput = ()
    ) -> MDP:
        """Build a model from the table ``P`` of a Gymnasium environment.

        ``P[state][action]`` lists ``(probability, next_state, reward, terminated)``.

        Args:
            env: An environment, its id, or its table by itself. The table may belong to a wrapper.
            discount: From 0 to 1.
            start: As in ``from_arrays``. The default is where the environment starts.
            terminal: Further states that end the episode.

        Returns:
            The model. It has no time limit, but remembers the environment's as ``time_limit``.

        Raises:
            InputError: There is no table, or it does not describe the environment's ``step``.
        """
        from tabrl.model.build.from_gymnasium import from_gymnasium

        return model_of(from_gymnasium(env, ModelOptions(discount, start, terminal)))

    @staticmethod
    def from_function(
        start: UserInput,
        actions: Callable[[UserLabel], Iterable[UserLabel]],
        outcomes: Callable[..., Iterable[UserInput]],
        *,
        discount: float,
        after: Callable[[UserLabel, UserLabel], tuple[UserLabel, float]] | None = None,
        compiled: bool = False,
        store: bool = True,
        states: Iterable[UserLabel] | None = None,
        terminal: UserInput = (),
        max_states: int | None = None,
        in_costs: bool = False,
        normalize: bool = False,
    ) -> MDP:
        """Build the model of everything that can be reached from the start.

        Args:
            start: A state, or a mapping from states to probabilities.
            actions: Gives the legal actions of a state. None at all ends the episode.
            outcomes: Given a state and an action, yields ``(probability, next_state, reward)``,
                optionally followed by ``terminated`` and ``reward_std``. A reward of −∞, or a cost
                of +∞, makes the action illegal.
            discount: From 0 to 1.
            after: Given a state and an action, returns ``(post_state, reward)``. ``outcomes`` then
                takes that post-decision state alone, and pairs that share it share its outcomes.
                Both rewards count in the same step.
            compiled: Run the functions under Numba. States must be integers, or tuples of them.
            store: Whether to keep the outcomes. If not, each backup calls the functions again,
                which must be ``compiled``.
            states: States to include first, in this order, whether or not the start leads to them.
            terminal: States that end the episode. They are not explored.
            max_states: Refuse a model with more states. The default is a million or, if
                ``compiled``, what memory holds. Above two million, it is also the limit on the
                actions of one state and on the outcomes of one action.
            in_costs: ``outcomes`` yields costs to minimise.
            normalize: Rescale each pair's probabilities to sum to 1, as counts need.

        Returns:
            The model, with its states in the order in which the search met them.

        Raises:
            InputError: A function's answer is faulty, or the model is too large. The message names
                the state and action.
        """
        from tabrl.model.build.from_function import SearchOptions, from_function
        from tabrl.model.build.rules import Rules

        settings = ModelOptions(discount, start, terminal, in_costs=in_costs, normalize=normalize)
        search = SearchOptions(states, max_states, compiled, store)
        return model_of(from_function(Rules(actions, outcomes, after), search, settings))

    @property
    def terminal(self) -> list[UserLabel]:
        """The states that have no actions, or only the last step of ``terminal_reward="paid"``."""
        return [self.states[s] for s in np.flatnonzero(~self.pairs.ongoing)]

    def with_discount(self, discount: float) -> MDP:
        """Change the discount.

        Args:
            discount: From 0 to 1.

        Returns:
            A model that shares its arrays with this one.

        Raises:
            InputError: The discount is out of range.
        """
        return replace(self, discount=check_number("discount", discount, 0, 1))

    def with_start(self, start: UserInput) -> MDP:
        """Change where episodes start.

        Args:
            start: A state, a mapping from states to probabilities, or (states,) probabilities.
                None stands for uniform over the states that are not terminal.

        Returns:
            A model that shares its transitions with this one.

        Raises:
            InputError: The start names an unknown state, or its probabilities do not sum to 1.
        """
        probabilities = start_vector(self.states, self.pairs.ongoing, start)
        return replace(self, start=probabilities, start_given=start is not None)

    def only(self, name: str) -> MDP:
        """Keep one number to count, for the verbs that take no measures.

        Args:
            name: That of a measure, or the model's own "cost" or "reward".

        Returns:
            A model without measures, which has that number for its cost or reward.

        Raises:
            InputError: There is no such measure.
        """
        self.check_measure(name, "only")
        model = with_objective(self, name, None)
        extras = {key: column for key, column in model.extras.items() if key in NOT_MEASURES}
        return replace(model, extras=extras, objective=None)

    def check_measure(self, name: object, argument: str) -> None:
        """Check a name that stands for a measure.

        Args:
            name: What the user gave.
            argument: Where they gave it.

        Raises:
            InputError: It is neither a measure's name nor the model's own "cost" or "reward".
        """
        known = [self.unit, *self.measures]
        if name not in known:
            raise InputError(
                f"{argument} names {name!r}, but the model counts only {listing(known, 20)}."
                f"{suggestion(name, known)} To total another column, name it in measures= when you "
                "read the table."
            )

    def legal_actions(self, state: UserLabel) -> list[UserLabel]:
        """List the actions of a state.

        Args:
            state: Its label.

        Returns:
            Their labels, in the order of ``actions``.

        Raises:
            UnknownLabelError: There is no such state.
        """
        return self.pairs.legal_actions(state)

    def outcomes(
        self, state: UserLabel, action: UserLabel, step: int | None = None
    ) -> list[tuple[float, UserLabel, float, bool]]:
        """List what an action can bring in a state.

        Args:
            state: Its label.
            action: Its label.
            step: That of a horizon, from 0. It is needed if the model's rows differ by step.

        Returns:
            Each outcome's ``(probability, next_state, reward, terminated)``. A model in costs gives
            the cost.

        Raises:
            UnknownLabelError: There is no such state, or the action is illegal there.
            InputError: The step is needed.
        """
        pair = self.pairs.index(state, action)
        columns = self._columns(pair, pair + 1)
        if self.has_steps:
            if step is None:
                raise InputError("This model's rows differ by step. Say which, as in step=0.")
            holds = columns["step"] == (step if step in columns["step"] else EVERY_OTHER)
            columns = {name: column[holds] for name, column in columns.items()}
        probabilities = columns["probability"].tolist()
        next_states = [self.states[s] for s in columns["next_state"].tolist()]
        rewards = columns[self.unit].tolist()
        return list(zip(probabilities, next_states, rewards, columns["terminated"].tolist()))

    def to_frame(self) -> "pl.DataFrame":
        """Tabulate the model.

        Returns:
            One row for each outcome, in the columns that ``from_table`` reads.
        """
        import polars as pl

        from tabrl.io.tables.labels import label_column

        columns = self._columns(0, len(self.pairs))
        labelled = {name: label_column(labels, columns[name]) for name, labels in self._labels}
        frame = pl.DataFrame({**columns, **labelled})
        if self.has_steps:
            return frame.with_columns(pl.col("step").replace(EVERY_OTHER, None))
        return frame

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise the model, as printing it does.

        Args:
            rows: The most outcomes to list.

        Returns:
            Its sizes and settings, its first outcomes and its notes.
        """
        outcomes = self.outcome_count
        shown = self._columns(0, min(rows, len(self.pairs)))
        columns = {name: column[:rows].tolist() for name, column in shown.items()}
        for name, labels in self._labels:
            columns[name] = [text_of(labels[position]) for position in columns[name]]
        if self.has_steps:
            columns["step"] = [None if step == EVERY_OTHER else step for step in columns["step"]]
        title = f"Model in {unit_of(self.in_costs)}s"
        table = list(zip(*columns.values()))
        return Summary(title, self._facts(), list(columns), table, outcomes, self.notes)

    def check_loaded(self) -> None:
        """Check the fields of a model that was just read from a file.

        Raises:
            ValueError: They are not safe to hand to compiled code.
        """
        self._check_transitions()
        is_discount = isinstance(self.discount, float) and 0 <= self.discount <= 1
        require(is_discount, "the discount is out of range")
        require(isinstance(self.in_costs, bool), "in_costs is no boolean")
        require(isinstance(self.start_given, bool), "start_given is no boolean")
        if self.absorbing is not None:
            last_state = len(self.states) - 1
            size = len(self.absorbing)
            check_array(self.absorbing, "absorbing", np.uint32, size, high=last_state)
            require(not self.pairs.live[self.absorbing].any(), "an absorbing state has actions")
        for steps in self.time_limit, self.horizon:
            require(steps is None or (type(steps) is int and steps > 0), "a limit is out of range")
        require(isinstance(self.fitted_to, str | None), "fitted_to is not text")
        self._check_extras()
        require(isinstance(self.notes, tuple), "the notes are missing")
        require(all(isinstance(note, str) for note in self.notes), "a note is not text")

    def _check_extras(self) -> None:
        require(isinstance(self.objective, str | None), "the objective is not text")
        require(not (self.extras and self.is_compact), "a compact model has further columns")
        least = {"step": EVERY_OTHER, "count": SMALLEST_POSITIVE, "duration": SMALLEST_POSITIVE}
        for name, column in self.extras.items():
            require(isinstance(name, str), "a measure's name is not text")
            check_array(column, name, np.float64, len(self.next_state), least.get(name, -np.inf))

    def _check_transitions(self) -> None:
        states = len(self.states)
        pairs = len(self.pairs)
        outcomes = len(self.next_state)
        rows = pairs if self.row is None else len(self.first_outcome) - 1
        require(self.recomputed is None, "the outcomes are missing")
        check_offsets(self.first_outcome, "first_outcome", rows, outcomes, least=1)
        if self.row is not None:
            check_array(self.row, "row", np.uint32, pairs, high=rows - 1)
        needs_own_reward = self.row is not None and self.outcome_reward is not None
        require(needs_own_reward == (self.own_reward is not None), "own_reward is out of place")
        if needs_own_reward:
            check_array(self.own_reward, "own_reward", np.float64, pairs)
        check_array(self.next_state, "next_state", np.uint32, outcomes, high=states - 1)
        check_array(self.probability, "probability", np.float64, outcomes, low=SMALLEST_POSITIVE)
        check_array(self.reward, "reward", np.float64, pairs)
        check_array(self.start, "start", np.float64, states, low=0)
        sums = np.add.reduceat(self.probability, self.first_outcome[:-1].astype(np.intp))
        check_sums(np.append(sums, self.start.sum()))
        if self.outcome_reward is not None:
            check_array(self.outcome_reward, "outcome_reward", np.float64, outcomes)
        if self.reward_std is not None:
            check_array(self.reward_std, "reward_std", np.float64, outcomes, low=0)
        if self.ends is not None:
            check_array(self.ends, "ends", np.bool_, outcomes)
            is_possible = self.ends | self.pairs.live[self.next_state]
            require(is_possible.all(), "an episode goes on in a terminal state")

    def _facts(self) -> dict[str, object]:
        states = f"{len(self.states):,}"
        terminal = len(self.states) - np.count_nonzero(self.pairs.ongoing)
        if terminal:
            states += f", of which {terminal:,} terminal"
        starts = np.flatnonzero(self.start)
        start = self.states[starts[0]] if len(starts) == 1 else f"one of {len(starts):,} states"
        facts = {
            "states": states,
            "actions": f"{len(self.actions):,}, in {len(self.pairs):,} legal pairs",
            "discount": self.discount,
            "start": start,
        }
        if self.measures:
            facts["measures"] = ", ".join(self.measures)
        if self.horizon is not None:
            facts["horizon"] = f"{self.horizon:,} steps"
        if self.time_limit is not None:
            facts["time limit"] = f"{self.time_limit:,} steps, in the environment"
        return facts

    @property
    def _labels(self) -> list[tuple[str, Labels]]:
        """The columns that hold positions, each with the labels that those stand for."""
        return [("state", self.states), ("action", self.actions), ("next_state", self.states)]

    def _columns(self, low: int, high: int) -> dict[str, AnyArray]:
        """Return the table of the pairs ``low:high``, with positions in place of labels."""
        pairs = np.arange(low, high, dtype=np.uint32)
        is_whole = len(pairs) == len(self.pairs) and not self.is_compact
        rows = self.stored_rows if is_whole else self.outcomes_of(pairs)
        state = np.searchsorted(self.pairs.first, pairs, "right") - 1
        reward = np.repeat(self.reward[pairs], rows.sizes) if rows.reward is None else rows.reward
        columns: dict[str, AnyArray] = {
            "state": np.repeat(state, rows.sizes),
            "action": np.repeat(self.pairs.action[pairs], rows.sizes),
            "next_state": rows.next_state,
            "probability": rows.probability,
            self.unit: self.sign * reward + 0.0,  # adding 0 turns −0 into 0
            "terminated": ~self.pairs.live[rows.next_state] if rows.ends is None else rows.ends,
        }
        if rows.reward_std is not None:
            columns["reward_std"] = rows.reward_std
        if not self.extras:
            return columns
        outcomes = slice(self.first_outcome[low], self.first_outcome[high])
        columns |= {name: column[outcomes] for name, column in self.extras.items()}
        if self.has_steps:
            columns["step"] = columns["step"].astype(np.int64)
            columns["probability"] = versions_of(self).probability[outcomes]
        return columns


def model_of(arrays: ModelArrays) -> MDP:
    """Return a builder's arrays as a model. Nothing is copied."""
    return MDP(**{field.name: getattr(arrays, field.name) for field in fields(arrays)})
