"""The model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices
from tabrl._core.labels import Labels, text_of
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl._core.validation import check_number
from tabrl.io.archive.checks import check_array, check_offsets, check_sums, require
from tabrl.io.archive.saveable import Stored
from tabrl.model.checks import start_vector
from tabrl.model.pairs import OverPairs, Pairs

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class MDP(OverPairs, Printable, Stored):
    """A finite Markov decision process. Build one with a ``from_…`` method; it is then immutable and valid.

    The outcomes of pair ``i`` are ``first_outcome[i]:first_outcome[i + 1]``. They have positive probabilities that
    sum to 1, come in no set order, and may share a next state. All arrays are contiguous and read-only, and indices
    are below 2³¹. Rewards are stored to be maximised, so a model in costs holds them negated.
    """

    pairs: Pairs
    first_outcome: Indices  # (pairs + 1,)
    next_state: Indices  # (outcomes,)
    probability: Floats  # (outcomes,)
    reward: Floats  # (pairs,) expected
    outcome_reward: Floats | None  # (outcomes,); None where the pair alone sets the reward
    reward_std: Floats | None  # (outcomes,); None without noise
    # (outcomes,) ends the episode; None if only entering a terminal state does, which always does.
    ends: Flags | None
    start: Floats  # (states,) probabilities
    discount: float
    in_costs: bool = False
    # The steps after which the task ends, if its log shows that. The default of solve's horizon=.
    horizon: int | None = field(default=None, compare=False)

    # The rest says how the model was given. It changes no transition, so two models may be the same without it.
    # Whether the user or the environment chose the start. Left out, as in format 1, the start itself tells.
    start_given: bool = field(default=None, compare=False)  # type: ignore[assignment]
    # States taken as terminal because they only loop at no reward, where others were declared terminal and not these.
    absorbing: Indices | None = field(default=None, compare=False)
    # Steps, after which its environment cuts an episode.
    time_limit: int | None = field(default=None, compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)  # sentences on how the input was read
    fitted_to: str | None = field(default=None, compare=False)  # the fingerprint of its log

    def __post_init__(self) -> None:
        if self.start_given is None:
            default = start_vector(self.states, self.pairs.ongoing, None)
            object.__setattr__(self, "start_given", not np.array_equal(self.start, default))
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def check_loaded(self) -> None:
        states, pairs, outcomes = len(self.pairs.states), len(self.pairs), len(self.next_state)
        check_offsets(self.first_outcome, "first_outcome", pairs, outcomes, least=1)
        check_array(self.next_state, "next_state", np.uint32, outcomes, high=states - 1)
        check_array(self.probability, "probability", np.float64, outcomes, low=5e-324)
        check_array(self.reward, "reward", np.float64, pairs)
        check_array(self.start, "start", np.float64, states, low=0)
        require(
            isinstance(self.discount, float) and 0 <= self.discount <= 1,
            "the discount is out of range",
        )
        require(isinstance(self.in_costs, bool), "in_costs is no boolean")
        first = self.first_outcome[:-1].astype(np.intp)
        check_sums(np.append(np.add.reduceat(self.probability, first), self.start.sum()))
        if self.outcome_reward is not None:
            check_array(self.outcome_reward, "outcome_reward", np.float64, outcomes)
        if self.reward_std is not None:
            check_array(self.reward_std, "reward_std", np.float64, outcomes, low=0)
        if self.ends is not None:
            check_array(self.ends, "ends", np.bool_, outcomes)
            require(
                (self.ends | self.pairs.live[self.next_state]).all(),
                "an episode goes on in a terminal state",
            )
        require(isinstance(self.start_given, bool), "start_given is no boolean")
        if self.absorbing is not None:
            check_array(
                self.absorbing, "absorbing", np.uint32, len(self.absorbing), high=states - 1
            )
            require(not self.pairs.live[self.absorbing].any(), "an absorbing state has actions")
        for steps in self.time_limit, self.horizon:
            require(steps is None or (type(steps) is int and steps > 0), "a limit is out of range")
        require(isinstance(self.fitted_to, str | None), "fitted_to is not text")
        require(isinstance(self.notes, tuple), "the notes are missing")
        require(all(isinstance(note, str) for note in self.notes), "a note is not text")

    @staticmethod
    def from_table(source: Any, *, discount: float, **options: Any) -> MDP:
        """Read a model from a CSV, TSV, xlsx or Parquet file, or from a polars or pandas frame.

        The columns are ``state, action, next_state, probability``, then ``reward`` or ``cost``, and optionally
        ``terminated`` and ``reward_std``. The options are ``start``, ``terminal``, ``terminal_reward`` and
        ``normalize``, as in ``from_arrays``, and ``columns``, ``encoding``, ``sheet``, ``decimal`` and ``spellings``.
        A cost of ``inf`` or a reward of ``-inf`` makes its action illegal.

        Returns:
            The model, whose ``notes`` name any columns that were not used.

        Raises:
            InputError: The table is faulty, or can be read in two ways. The message names the line.
        """
        from tabrl.model.build.from_table import read_model

        return read_model(source, discount=discount, **options)

    @staticmethod
    def from_log(log: Any, *, discount: float, **options: Any) -> MDP:
        """Fit the maximum-likelihood model to a ``Log``, or to a table that holds one.

        Only logged pairs are legal, and states that are never acted in are terminal. The options
        are ``start``, by default where the episodes do, ``terminal``, and those of
        ``Log.from_table``.

        Returns:
            The model, with the log's ``horizon`` and ``notes``. Its optimum is too hopeful, so
            ``estimate`` refuses to judge its policies on the same log.

        Raises:
            InputError: The table is faulty, or its outcomes depend on the step of a horizon.
        """
        from tabrl.model.build.from_log import fit_model

        return fit_model(log, discount=discount, **options)

    @staticmethod
    def from_arrays(
        P: Any,
        R: Any,
        *,
        discount: float,
        layout: str | None = None,
        legal: Any = None,
        states: Iterable[Any] | None = None,
        actions: Iterable[Any] | None = None,
        start: Any = None,
        terminal: Any = (),
        terminal_reward: str | None = None,
        in_costs: bool = False,
        normalize: bool = False,
    ) -> MDP:
        """Build a model from a dense array, or a list of sparse matrices, of transition probabilities.

        Series and frames are matched by their labels, and masked entries of ``R`` make their actions illegal.

        Args:
            P: (states, actions, states) if ``layout`` is "state-first", or (actions, states, states) if it is
                "action-first". ``layout`` may be left out when the shape settles it.
            R: Rewards per state, (states,); per pair, (states, actions) in either layout; or per transition, shaped
                like ``P``. A reward of −∞ makes an action illegal.
            legal: (states, actions) flags. The rows of illegal actions are ignored.
            states, actions: Labels, in order. The default is the integers from 0.
            start: A state, a mapping from states to probabilities, or (states,) probabilities. The default is
                uniform over the states that are not terminal.
            terminal: States that end the episode, as labels or (states,) flags. Their moves are ignored.
            terminal_reward: Whether the rewards of those states are "paid" once, in a last step, or "ignored". It is
                needed unless they are 0, or the reward of every other pair.
            in_costs: ``R`` holds costs to minimise, and +∞ makes an action illegal.
            normalize: Rescale each row of ``P`` to sum to 1, as counts need.

        Returns:
            The model.

        Raises:
            InputError: The arrays do not describe a model, or can be read in two ways.
        """
        from tabrl.model.build.from_arrays import Arrays, from_arrays

        return from_arrays(
            Arrays(P, R, legal, layout, states, actions),
            discount=discount,
            start=start,
            terminal=terminal,
            terminal_reward=terminal_reward,
            in_costs=in_costs,
            normalize=normalize,
        )

    @staticmethod
    def from_pairs(
        s_idx: Any, a_idx: Any, P: Any, R: Any, *, discount: float, **options: Any
    ) -> MDP:
        """Build a model from one row per legal pair, in any order.

        ``s_idx`` and ``a_idx`` are (pairs,) positions, ``P`` is (pairs, states), dense or sparse, and ``R`` is (pairs,)
        or shaped like ``P``. The options are those of ``from_arrays``, from ``states`` on.
        """
        from tabrl.model.build.from_arrays import from_pairs

        return from_pairs(s_idx, a_idx, P, R, discount=discount, **options)

    @staticmethod
    def from_gymnasium(env: Any, *, discount: float, start: Any = None, terminal: Any = ()) -> MDP:
        """Build a model from the table ``P`` of a Gymnasium environment, or of the one with this id.

        ``P[state][action]`` lists ``(probability, next_state, reward, terminated)``. It may belong to a wrapper, or
        be given by itself.

        Returns:
            The model. It has no time limit, but remembers the environment's as ``time_limit``.

        Raises:
            InputError: There is no table, or it does not describe the environment's ``step``.
        """
        from tabrl.model.build.from_gymnasium import from_gymnasium

        return from_gymnasium(env, discount=discount, start=start, terminal=terminal)

    @staticmethod
    def from_function(
        start: Any,
        actions: Callable[[Any], Iterable[Any]],
        outcomes: Callable[[Any, Any], Iterable[Any]],
        *,
        discount: float,
        states: Iterable[Any] | None = None,
        terminal: Any = (),
        max_states: int = 1_000_000,
        **options: Any,
    ) -> MDP:
        """Build the model of everything that can be reached from the start.

        Args:
            start: A state, or a mapping from states to probabilities.
            actions: Gives the legal actions of a state. None at all ends the episode.
            outcomes: Given a state and an action, yields ``(probability, next_state, reward)``, optionally followed
                by ``terminated`` and ``reward_std``. A reward of −∞, or a cost of +∞, makes the action illegal.
            states: States to include first, in this order, whether or not the start leads to them.
            terminal: States that end the episode. They are not explored.
            max_states: Refuse a model with more states. Above two million, it is also the limit on the actions of
                one state and on the outcomes of one action.
            options: ``in_costs`` and ``normalize``, as in ``from_arrays``.
        """
        from tabrl.model.build.from_function import from_function

        options |= {"states": states, "terminal": terminal, "max_states": max_states}
        return from_function(start, actions, outcomes, discount=discount, **options)

    @property
    def terminal(self) -> list[Any]:
        """The states that have no actions, or only the last step of ``terminal_reward="paid"``."""
        return [self.states[s] for s in np.flatnonzero(~self.pairs.ongoing)]

    def with_discount(self, discount: float) -> MDP:
        """Return this model at another discount. The two share their arrays."""
        return replace(self, discount=check_number("discount", discount, 0, 1))

    def with_start(self, start: Any) -> MDP:
        """Return this model with another start: a state, a mapping to probabilities, or (states,) probabilities."""
        opening = start_vector(self.states, self.pairs.ongoing, start)
        return replace(self, start=opening, start_given=start is not None)

    def legal_actions(self, state: Any) -> list[Any]:
        return [self.actions[a] for a in self.pairs.action[self.pairs.of(state)]]

    def outcomes(self, state: Any, action: Any) -> list[tuple[float, Any, float, bool]]:
        """List the ``(probability, next_state, reward, terminated)`` of a pair. A model in costs gives the cost."""
        pair = self.pairs.index(state, action)
        columns = self._columns(self.first_outcome[pair], self.first_outcome[pair + 1])
        wanted = (
            columns[name].tolist()
            for name in ("probability", "next_state", self._unit, "terminated")
        )
        return [(p, self.states[s], reward, ends) for p, s, reward, ends in zip(*wanted)]

    def to_frame(self) -> "pl.DataFrame":
        """Return one row per outcome, in the columns that ``from_table`` reads."""
        import polars as pl

        from tabrl.io.tables.labels import label_column

        columns = self._columns(0, len(self.probability))
        for name, labels in self._labels.items():
            columns[name] = label_column(labels, columns[name])
        return pl.DataFrame(columns)

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        starts, outcomes = np.flatnonzero(self.start), len(self.probability)
        terminal = len(self.states) - np.count_nonzero(self.pairs.ongoing)
        facts = {
            "states": f"{len(self.states):,}"
            + f", of which {terminal:,} terminal" * bool(terminal),
            "actions": f"{len(self.actions):,}, in {len(self.pairs):,} legal pairs",
            "discount": self.discount,
            "start": self.states[starts[0]]
            if len(starts) == 1
            else f"one of {len(starts):,} states",
        }
        if self.horizon is not None:
            facts["horizon"] = f"{self.horizon:,} steps"
        if self.time_limit is not None:
            facts["time limit"] = f"{self.time_limit:,} steps, in the environment"
        columns = {
            name: column.tolist() for name, column in self._columns(0, min(rows, outcomes)).items()
        }
        for name, labels in self._labels.items():
            columns[name] = [text_of(labels[position]) for position in columns[name]]
        table = list(zip(*columns.values()))
        return Summary(f"Model in {self._unit}s", facts, list(columns), table, outcomes, self.notes)

    @property
    def _unit(self) -> str:
        return "cost" if self.in_costs else "reward"

    @property
    def _labels(self) -> dict[str, Labels]:
        return {"state": self.states, "action": self.actions, "next_state": self.states}

    def _columns(self, low: int, high: int) -> dict[str, Any]:
        """Return the table of outcomes ``low:high``, with positions in place of labels."""
        rows = slice(low, high)
        pair = (
            np.searchsorted(self.first_outcome, np.arange(low, high, dtype=np.uint32), "right") - 1
        )
        reward = self.reward[pair] if self.outcome_reward is None else self.outcome_reward[rows]
        columns = {
            "state": self.pairs.state[pair],
            "action": self.pairs.action[pair],
            "next_state": self.next_state[rows],
            "probability": self.probability[rows],
            self._unit: self.sign * reward + 0.0,
            "terminated": ~self.pairs.live[self.next_state[rows]]
            if self.ends is None
            else self.ends[rows],
        }
        return (
            columns if self.reward_std is None else columns | {"reward_std": self.reward_std[rows]}
        )
