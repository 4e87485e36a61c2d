"""A study's work, in parts that any thread, process or machine can do with the same result."""

import contextlib
import threading
from dataclasses import dataclass, replace

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import AnyArray
from tabrl.experiments.evaluator import BatchCache, Evaluator
from tabrl.experiments.trial import CUT_EPISODES, DIVERGED
from tabrl.learning.learn import learn
from tabrl.learning.methods.base import Learner
from tabrl.learning.results import Learned
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.runner.interruption import cancelled_by

type LearnOptions = dict[str, UserInput]  # keywords of `learn`
# What a part found: (checkpoints, runs) each measure, (runs,) DIVERGED and CUT_EPISODES, and NOTES.
type Arrays = dict[str, AnyArray]
NOTES = "notes"  # the sentences of the runs' result

# The limits of one part. Larger parts spread their set-up over more runs; smaller ones share out
# more evenly, and less is lost when a study is killed.
MOST_EPISODES = 2**17
MOST_STEPS = 2**23
MOST_ENTRIES = 2**21  # of the runs' tables or curves
MOST_RUNS = 4096
PYTHON_SLOWDOWN = 128  # assumed of a source that is stepped in Python
GROWING_ENTRIES = 2**16  # assumed of a table whose states are found on the way

_one_at_a_time = threading.Lock()  # for sources whose runs cannot go on side by side


@dataclass(frozen=True, eq=False)
class Part:
    """Some runs of one method at one setting."""

    source: UserInput
    method: Learner
    options: LearnOptions  # with the checkpoints as a list
    evaluator: Evaluator
    in_threads: bool
    code: str  # names the version of tabrl that planned the part
    key: str  # names all of the above
    runs: range = range(0)

    @property
    def name(self) -> str:
        return f"{self.key}-{self.runs.start}-{self.runs.stop}"

    def with_runs(self, runs: range) -> Part:
        return replace(self, runs=runs)

    def learn(self, **changes: UserInput) -> Learned:
        """Do the runs, with some keywords of ``learn`` changed."""
        numbers: LearnOptions = {"first_run": self.runs.start, "runs": len(self.runs)}
        options = self.options | numbers | changes
        turn = contextlib.nullcontext() if self.in_threads else _one_at_a_time
        with turn:
            return learn(self.source, self.method, threads=1, keep_diverged=True, **options)


def runs_per_part(config: RunConfig, runs: int) -> int:
    """Return a power of two that makes parts brief, small in memory, and several."""
    source = config.source
    most_work = MOST_STEPS if config.by_steps else MOST_EPISODES
    if not source.in_threads:
        most_work //= PYTHON_SLOWDOWN

    # A run has some four numbers for each state, and for each checkpoint.
    entries = 4 * max(source.known_states, len(config.checkpoints))
    if source.discovers:
        entries = max(entries, GROWING_ENTRIES)

    most = min(most_work // config.budget, MOST_ENTRIES // entries, MOST_RUNS, runs // 3)
    return 2 ** (max(1, most).bit_length() - 1)


def measure(part: Part, stop: threading.Event | None = None) -> Arrays:
    """Do a part's runs, and measure them at each checkpoint. Setting ``stop`` cancels them."""
    evaluator = part.evaluator
    shape = (len(part.options["checkpoints"]), len(part.runs))
    arrays: Arrays = {name: np.full(shape, np.nan) for name in evaluator.measures}
    cache = BatchCache()

    def watch(checkpoint: int, batch: Learned) -> None:
        nonlocal cache
        if checkpoint == 0:  # a part has one thread, so its batches come one after another
            cache = BatchCache()
        with np.errstate(all="ignore"):
            measured = evaluator.measure_tables(batch, cache)
        first = batch.first_run - part.runs.start
        for name, values in measured.items():
            if name in arrays:
                arrays[name][checkpoint, first : first + len(values)] = values

    with cancelled_by(stop or threading.Event()):
        result = part.learn(watch=watch if evaluator.needs_tables else None)
    for name, values in evaluator.measure_online(result).items():
        if name in arrays:
            arrays[name] = values
    arrays[NOTES] = np.array(result.notes, np.str_)
    arrays[DIVERGED] = result.diverged
    arrays[CUT_EPISODES] = result.cut_episodes
    return arrays
