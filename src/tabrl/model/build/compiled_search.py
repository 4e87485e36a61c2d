"""Exploring a model by compiled rules. It numbers everything as the plain search does."""

from collections.abc import Callable, Iterable

import numpy as np

from tabrl._core.aliases import Label, UserLabel
from tabrl._core.arrays import AnyArray, frozen, offsets_of
from tabrl._core.labels import Labels
from tabrl._core.progress import progress
from tabrl._core.resources import check_memory, in_threads, thread_count
from tabrl._jit.decorators import Function
from tabrl._jit.keys import Key
from tabrl._jit.user_code import compiled_once
from tabrl.errors import InputError
from tabrl.model.build.agreement import differs
from tabrl.model.build.compact import CompactDraft
from tabrl.model.build.copying import MOST_ITEMS
from tabrl.model.build.findings import Findings, Piece
from tabrl.model.build.numbering import Catalogue, CatalogueLabels
from tabrl.model.build.options import ModelOptions
from tabrl.model.build.recomputed import RecomputedRows, RowKernels, Tables, row_kernels
from tabrl.model.build.row_checks import row_rewards
from tabrl.model.build.rule_kernels import (
    BLOCK_FULL,
    DONE,
    PAIRS,
    STATES,
    Block,
    Known,
    blank_block,
    explorer,
    rows_in,
)
from tabrl.model.build.rules import MOST_BRANCHES, Rules, too_many_states
from tabrl.model.build.typed_rules import STATE_FORM, TypedRules, typed_rules
from tabrl.model.rows import NO_ROWS

# Pairs or outcomes in a block: about a millisecond's work, which repays handing it to a thread.
BLOCK = 2**18
FIRST_FORECAST = 2**27  # bytes gathered before they are taken as typical of the rest
FORECAST_SHARE = 0.5  # of the size that those suggest; low, so as to refuse no model that fits
ASSEMBLY = 2.5  # times the size of its outcomes, at the peak of assembling a plain model

type Replay = Callable[[UserLabel], None]


class CompiledSearch:
    """A breadth-first search, a block of states at a time.

    Once a block meets nothing new, the next ones are tried side by side without adding anything.
    ``replay`` explores one state in plain Python, and so raises the error for whatever is wrong.
    """

    def __init__(
        self,
        rules: Rules,
        starts: list[Label],
        terminal: Iterable[Label],
        options: ModelOptions,
        store: bool,
        replay: Replay,
    ) -> None:
        example = _example(starts[0])
        self.plain = rules.in_python()
        compiled = compiled_once(_compile, rules, example, options.worst_reward)
        self.rules, self.explore, self.row_kernels = compiled
        self.options = options
        self.store = store
        self.replay = replay

        self.states = Catalogue(example)
        self.endings = Catalogue(example)
        self.terminal = Catalogue(example)
        self.actions = Catalogue(self.rules.action if isinstance(self.rules.action, tuple) else 0)
        self.posts = Catalogue(self.rules.post)
        self.catalogues = self.states, self.endings, self.terminal, self.actions, self.posts
        self.states.extend(np.array([self._key(state) for state in starts]))
        named = [key for key in map(self.terminal.key_of, terminal) if key is not None]
        if named:
            self.terminal.extend(np.array(named))

        self.action_labels: list[UserLabel] = []
        self.found = Findings(store=store)
        self.explored = 0

    def run(self, max_states: int) -> None:
        blocks = [blank_block(BLOCK) for _ in range(thread_count(None))]
        stride = 0  # states for each thread, or 0 while new things are being met
        with progress("Building") as report:
            while self.explored < len(self.states):
                stride = self._explore_known(blocks, stride) if stride else self._explore(blocks)
                if len(self.states) > max_states:
                    newest = range(max(max_states - 2, 0), max_states + 1)
                    raise too_many_states(max_states, map(self.states.label, newest))
                self._check_size()
                report(self.explored / len(self.states))

    def _explore(self, blocks: list[Block]) -> int:
        """Fill one block. Return how many states to give each thread next, if nothing was new."""
        before = sum(map(len, self.catalogues))
        block = blocks[0]
        status = self._fill(block, self.explored, MOST_ITEMS, may_add=True)
        states = int(block.done[STATES])
        if states:
            self._accept(self._piece(block, self.explored))
        work = int(block.done[PAIRS]) + len(rows_in(block, self.rules).next_state)
        for catalogue in self.catalogues:
            catalogue.maintain(work)
        if status == BLOCK_FULL and not states:
            self._enlarge(blocks)
        is_quiet = sum(map(len, self.catalogues)) == before and len(blocks) > 1
        return states * 3 // 4 * is_quiet  # a quarter is left for states with more to them

    def _explore_known(self, blocks: list[Block], stride: int) -> int:
        """Fill a block on each thread. Return the next stride, or 0 if one could not finish."""

        def explore(block: Block, begin: int) -> tuple[int, Piece]:
            status = self._fill(block, begin, min(begin + stride, len(self.states)), may_add=False)
            return status, self._piece(block, begin)

        begins = range(self.explored, len(self.states), stride)[: len(blocks)]
        fullest = 0
        for status, piece in in_threads(explore, blocks[: len(begins)], begins):
            self._accept(piece)
            if status != DONE or len(piece.counts) < stride:
                return 0
            fullest = max(fullest, len(piece.action), int(piece.sizes.sum()), stride)
        return max(stride * len(blocks[0].action) * 3 // (4 * fullest), 1)

    def _fill(self, block: Block, begin: int, end: int, *, may_add: bool) -> int:
        block.done[:] = 0
        known = Known._make(catalogue.numbering for catalogue in self.catalogues)
        try:
            return int(self.explore(known, begin, end, may_add, block))
        except Exception as error:
            state = self.states.label(begin + int(block.done[STATES]))
            self.replay(state)
            raise differs(f"fail in state {state!r} ({error})") from error

    def _enlarge(self, blocks: list[Block]) -> None:
        room = 4 * len(blocks[0].action)
        if len(blocks[0].action) < MOST_BRANCHES <= room:
            self.replay(self.states.label(self.explored))  # which refuses rules that never stop
        check_memory(sum(array.nbytes for array in blocks[0]) * 4, "One state", self._remedy)
        blocks[:] = [blank_block(room) for _ in blocks]

    def _piece(self, block: Block, begin: int) -> Piece:
        """Check what a block holds, and return it."""
        first = block.first[: block.done[STATES] + 1]
        shared = first[-1] if self.rules.after else 0
        rows = rows_in(block, self.rules)
        rewards = row_rewards(rows, self.options)
        own_reward = block.own_reward[:shared]
        is_valid = np.isfinite(own_reward)
        if not is_valid.all():
            is_valid |= own_reward == self.options.worst_reward
        if rewards.faulty >= 0 or not is_valid.all():
            for s in range(begin, begin + len(first) - 1):
                self.replay(self.states.label(s))
            raise differs("give probabilities or rewards that are not valid")
        sizes = rows.sizes
        return Piece(
            counts=first[1:] - first[:-1],
            action=block.action[: first[-1]],
            post=block.post[:shared],
            own_reward=own_reward,
            sizes=sizes.astype(np.min_scalar_type(sizes.max(initial=0))),
            rewards=rewards,
            rows=rows,
        )

    def _accept(self, piece: Piece) -> None:
        self._label_new_actions(piece)
        self.explored += len(piece.counts)
        self.found.add(piece, growth=len(self.states) / max(self.explored, 1))

    def _label_new_actions(self, piece: Piece) -> None:
        """Ask Python for the labels of new actions, since a key does not hold a text."""
        if len(self.action_labels) == len(self.actions):
            return
        new = np.flatnonzero(piece.action >= len(self.action_labels))
        _, firsts = np.unique(piece.action[new], return_index=True)
        first = offsets_of(piece.counts)
        listed: dict[int, list[UserLabel]] = {}
        for pair in new[firsts].tolist():
            s = int(np.searchsorted(first, pair, "right")) - 1
            if s not in listed:
                state = self.states.label(self.explored + s)
                listed = {s: list(self.plain.actions(state))}
                if len(listed[s]) != piece.counts[s]:
                    raise differs(f"give other actions in state {state!r}")
            self.action_labels.append(listed[s][pair - int(first[s])])

    def _check_size(self) -> None:
        gathered = self.found.bytes
        size = gathered * (ASSEMBLY if self.store and not self.rules.after else 1)
        if gathered > FIRST_FORECAST:
            size *= max(FORECAST_SHARE * len(self.states) / self.explored, 1)
        size += 2 * sum(catalogue.bytes for catalogue in self.catalogues)
        what = f"This model, of {len(self.states):,} states so far,"
        check_memory(size, what, self._remedy)
        if max(self.found.longest, len(self.states)) > MOST_ITEMS:
            raise InputError(f"{what} has over {MOST_ITEMS:,} pairs or outcomes. {self._remedy}")

    @property
    def _remedy(self) -> str:
        if self.store and not self.rules.after:
            return "Pass store=False, or after= if pairs share their outcomes."
        return "If some part of the state grows without end, cap it. Otherwise make it smaller."

    def _key(self, state: Label) -> AnyArray:
        key = self.states.key_of(state)
        if key is None:
            raise InputError(f"{STATE_FORM}, all of one length, unlike {state!r}.")
        return key

    def draft(self) -> CompactDraft:
        """Return what was found, and let go of it."""
        ended_in = self.states.extend(self.endings.keys) if len(self.endings) else np.zeros(0, "u4")
        self.states.settle()
        found = self.found
        counts = found.counts.finished()
        sizes = found.sizes.finished()
        actions = Labels.of(self.action_labels)
        return CompactDraft(
            states=CatalogueLabels(self.states),
            actions=actions,
            first=offsets_of(np.pad(counts, (0, len(self.states) - len(counts)))),
            action=found.action.finished(),
            row=found.post.finished() if self.rules.after else None,
            own_reward=found.own_reward.finished() if self.rules.after else None,
            row_reward=found.row_reward.finished(),
            rows=found.rows(sizes, ended_in) if self.store else NO_ROWS,
            recomputed=None if self.store else self._recomputed(actions, sizes),
            ended_in=ended_in,
        )

    def _recomputed(self, actions: Labels, sizes: AnyArray) -> RecomputedRows:
        origins = self.posts if self.rules.after else self.states
        example = self.rules.action
        dtype = np.int64 if isinstance(example, tuple) else type(example)
        values = np.array(actions.items or [example], dtype).reshape(max(len(actions), 1), -1)
        tables = Tables(self.states.read_only(), frozen(origins.keys), frozen(values))
        return RecomputedRows(self.rules, self.row_kernels, tables, sizes)


def _compile(
    rules: Rules, state: int | Key, worst: float
) -> tuple[TypedRules, Function, RowKernels]:
    typed = typed_rules(rules, state)
    return typed, explorer(typed, worst), row_kernels(typed, worst)


def _example(state: Label) -> int | Key:
    if isinstance(state, int):
        return 0
    if isinstance(state, tuple) and state:
        return (0,) * len(state)
    raise InputError(f"{STATE_FORM}, unlike {state!r}.")
