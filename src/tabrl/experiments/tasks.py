"""A study's work, in parts that any thread, process or machine can do with the same result."""

import contextlib
import contextvars
import itertools
import pickle
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import AnyArray
from tabrl._core.fingerprint import own_code, user_modules
from tabrl.errors import Error, InputError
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

# How many parts are handed out at a time: enough to keep all workers busy, and no more.
QUEUED_FOR_EXECUTOR = 1024
QUEUED_PER_THREAD = 4
MOST_UNPICKLED = 8  # variants that a worker remembers
WAKE_SECONDS = 0.5  # so that waiting notices Ctrl-C

_one_at_a_time = threading.Lock()  # for sources whose runs cannot go on side by side
_unpickled: dict[str, Part] = {}  # on a worker, by key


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


def measure_on_worker(code: str, key: str, pickled: bytes, runs: range) -> Arrays:
    """Do a part elsewhere. The first copy of the user's functions is kept, to compile them once."""
    if code != own_code():
        raise Error("A worker has another version of tabrl. Install the same one on every machine.")
    part = _unpickled.get(key)
    if part is None:
        if len(_unpickled) > MOST_UNPICKLED:
            _unpickled.clear()
        part = pickle.loads(pickled)
        _unpickled[key] = part
    return measure(part.with_runs(runs))


@dataclass(frozen=True)
class Workers:
    """Who does the parts: the user's executor if there is one, or else this process's threads."""

    threads: int
    executor: Executor | None

    def execute(self, parts: Iterable[Part]) -> Generator[tuple[Part, Arrays]]:
        """Give each part with its measures as it completes. Closing this cancels the rest."""
        if self.executor is not None:
            yield from _on_executor(parts, self.executor)
        elif self.threads > 1:
            yield from _on_threads(parts, self.threads)
        else:
            for part in parts:
                yield part, measure(part)


def _on_executor(parts: Iterable[Part], executor: Executor) -> Iterator[tuple[Part, Arrays]]:
    pickled: dict[str, bytes] = {}  # of the latest variant alone, since its parts come together

    def submit(part: Part) -> Future[Arrays]:
        if part.key not in pickled:
            pickled.clear()
            pickled[part.key] = _pickled(part)
        return executor.submit(measure_on_worker, part.code, part.key, pickled[part.key], part.runs)

    return _as_completed(submit, parts, QUEUED_FOR_EXECUTOR)


def _on_threads(parts: Iterable[Part], threads: int) -> Iterator[tuple[Part, Arrays]]:
    stop = threading.Event()
    with ThreadPoolExecutor(threads) as pool:

        def submit(part: Part) -> Future[Arrays]:
            # The context tells each thread that a progress bar is already up.
            return pool.submit(contextvars.copy_context().run, measure, part, stop)

        try:
            yield from _as_completed(submit, parts, QUEUED_PER_THREAD * threads)
        finally:
            stop.set()


def _as_completed(
    submit: Callable[[Part], Future[Arrays]], parts: Iterable[Part], most_queued: int
) -> Iterator[tuple[Part, Arrays]]:
    waiting = iter(parts)
    queued: dict[Future[Arrays], Part] = {}
    try:
        while True:
            for part in itertools.islice(waiting, most_queued - len(queued)):
                queued[submit(part)] = part
            if not queued:
                return
            done = wait(queued, WAKE_SECONDS, FIRST_COMPLETED).done
            # Failures come last, so that the work that finished beside them is saved first.
            for future in sorted(done, key=lambda each: each.exception() is not None):
                yield queued.pop(future), future.result()
    finally:
        for future in queued:
            future.cancel()


def _pickled(part: Part) -> bytes:
    """Pickle a part with the code of the user's own modules, which the workers may lack."""
    import cloudpickle

    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in user_modules() if module.__name__ not in registered]
    with contextlib.suppress(pickle.PicklingError, TypeError), contextlib.ExitStack() as stack:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(part))

    # A module that holds a lock or an open file cannot travel, so the workers must import it.
    try:
        return bytes(cloudpickle.dumps(part))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"The source or the method cannot be sent to a worker: {error}.") from None
