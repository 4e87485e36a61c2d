"""A study's work, in parts that any thread, process or machine can do with the same result."""

import contextlib
import contextvars
import itertools
import pickle
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl._core.fingerprint import own_code, user_modules
from tabrl.errors import Error, InputError
from tabrl.experiments.evaluator import Evaluator
from tabrl.learning.learn import learn
from tabrl.learning.methods.base import Learner
from tabrl.learning.results import Learned
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.runner.interruption import cancelled_by

# (checkpoints, runs) for each measure, and (runs,) "diverged" and "cut".
Arrays = dict[str, NDArray[Any]]
NOTES = "notes"  # the one other entry: what the runs' result says
EPISODES, STEPS, ENTRIES, MOST_RUNS = 2**17, 2**23, 2**21, 4096  # in one part
IN_FLIGHT = 1024  # parts handed to an executor at a time
_one_at_a_time = threading.Lock()
_received: dict[str, "Part"] = {}


@dataclass(frozen=True, eq=False)
class Part:
    """Some runs of one method."""

    source: Any
    method: Learner
    options: dict[str, Any]  # for `learn`, with the checkpoints as a list
    evaluator: Evaluator
    in_threads: bool
    code: str  # names the version of tabrl that planned the part
    key: str  # names all of the above
    runs: range

    @property
    def name(self) -> str:
        return f"{self.key}-{self.runs.start}-{self.runs.stop}"

    def learn(self, **options: Any) -> Learned:
        numbers: dict[str, Any] = {"first_run": self.runs.start, "runs": len(self.runs)}
        with contextlib.nullcontext() if self.in_threads else _one_at_a_time:
            return learn(
                self.source,
                self.method,
                threads=1,
                keep_diverged=True,
                **self.options | numbers | options,
            )


def runs_per_part(job: RunConfig, runs: int) -> int:
    """Return a power of two that makes parts brief, small in memory, and at least four."""
    work = (
        (STEPS if job.by_steps else EPISODES) // (1 if job.source.in_threads else 128) // job.budget
    )
    fit = ENTRIES // max(
        4 * job.source.known_states, 4 * len(job.checkpoints), 2**16 * job.source.discovers
    )
    return 1 << max(1, min(work, fit, MOST_RUNS, runs // 3)).bit_length() - 1


def measure(part: Part, stop: threading.Event | None = None) -> Arrays:
    evaluator, checkpoints = part.evaluator, len(part.options["checkpoints"])
    found = {name: np.full((checkpoints, len(part.runs)), np.nan) for name in evaluator.measures}
    memory: dict[str, Any] = {}  # of the one batch that is under way

    def watch(checkpoint: int, now: Learned) -> None:
        if checkpoint == 0:
            memory.clear()
        first = now.first_run - part.runs.start
        with np.errstate(all="ignore"):
            for name, values in evaluator.inside(now, memory).items():
                if name in found:
                    found[name][checkpoint, first : first + len(values)] = values

    with cancelled_by(stop or threading.Event()):
        result = part.learn(watch=watch if evaluator.needs_tables else None)
    found |= {name: values for name, values in evaluator.online(result).items() if name in found}
    found[NOTES] = np.array(result.notes, np.str_)
    return found | {"diverged": result.diverged, "cut": result.cut_episodes}


def measure_elsewhere(code: str, key: str, packed: bytes, runs: range) -> Arrays:
    """Do a part on a worker. It keeps the first copy of the user's functions, so compiles them only once."""
    if code != own_code():
        raise Error("A worker has another version of tabrl. Install the same one on every machine.")
    if (part := _received.get(key)) is None:
        if len(_received) > 8:
            _received.clear()
        part = _received[key] = pickle.loads(packed)
    return measure(replace(part, runs=runs))


def _packed(part: Part) -> bytes:
    """Pickle a part with the code of the user's own modules, which the workers may lack."""
    import cloudpickle

    own = [
        module
        for module in user_modules()
        if module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    ]
    with contextlib.suppress(pickle.PicklingError, TypeError), contextlib.ExitStack() as stack:
        for module in own:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(part))
    try:  # a module that holds a lock or an open file cannot travel, so the workers must import it
        return bytes(cloudpickle.dumps(part))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"The source or the method cannot be sent to a worker: {error}.") from None


def execute(
    parts: Iterable[Part], threads: int, executor: Executor | None
) -> Generator[tuple[Part, Arrays]]:
    """Give each part with its measures as it completes. Closing the iterator cancels the rest."""
    if executor is not None:
        packed: dict[str, bytes] = {}  # of the latest method, whose parts come together

        def submit(part: Part) -> Any:
            if part.key not in packed:
                packed.clear()
                packed[part.key] = _packed(part)
            return executor.submit(
                measure_elsewhere, part.code, part.key, packed[part.key], part.runs
            )

        yield from _completed(submit, parts, IN_FLIGHT)
    elif threads == 1:
        yield from ((part, measure(part)) for part in parts)
    else:
        stop = threading.Event()
        with ThreadPoolExecutor(threads) as pool:
            try:  # the context tells each thread that a progress bar is already up
                yield from _completed(
                    lambda part: pool.submit(contextvars.copy_context().run, measure, part, stop),
                    parts,
                    4 * threads,
                )
            finally:
                stop.set()


def _completed(
    submit: Callable[[Part], Any], parts: Iterable[Part], most: int
) -> Iterator[tuple[Part, Arrays]]:
    waiting, running = iter(parts), dict[Any, Part]()
    try:
        while True:
            running.update(
                (submit(part), part) for part in itertools.islice(waiting, most - len(running))
            )
            if not running:
                return
            for future in sorted(
                wait(running, 0.5, FIRST_COMPLETED).done, key=lambda done: bool(done.exception())
            ):
                yield running.pop(future), future.result()
    finally:
        for future in running:
            future.cancel()
