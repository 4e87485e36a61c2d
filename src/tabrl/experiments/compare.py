"""Compare learning methods over grids of settings and many runs."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import closing

from tabrl._core.aliases import UserInput
from tabrl._core.fingerprint import fingerprint
from tabrl._core.grids import Grid
from tabrl._core.paths import PathLike
from tabrl._core.progress import progress
from tabrl._core.resources import check_memory, limiting_threads, thread_count
from tabrl._core.validation import check_count
from tabrl.errors import InputError
from tabrl.experiments.design import Design, make_design
from tabrl.experiments.grid import Methods, expand
from tabrl.experiments.reuse import keep_true_parts
from tabrl.experiments.search import Search
from tabrl.experiments.store import Folder
from tabrl.experiments.study import Study
from tabrl.experiments.trial import Trial
from tabrl.experiments.workers import Workers
from tabrl.learning.results import Learned
from tabrl.model.mdp import MDP
from tabrl.model.policies.as_policy import as_policy

MOST_CURVE_BYTES = 2**27  # above which the curves of single runs are not kept unasked
# The report draws a map of values for each method. These keep the page and the saved study small.
MOST_MAPS = 6
MOST_MAPPED_STATES = 10_000


# The options of `tabrl compare` and the keys of experiment files are made from this signature, and
# their help from its docstring: see cli/options/keywords.py.
def compare(
    source: UserInput,
    methods: Methods,
    *,
    grid: Grid | None = None,
    episodes: float | None = None,
    steps: float | None = None,
    passes: float | None = None,
    runs: float = 100,
    seed: int = 0,
    measures: Sequence[str] | None = None,
    select: str | None = None,
    checkpoints: int | Sequence[int] = 25,
    policy: UserInput = None,
    behavior: UserInput = None,
    model: MDP | None = None,
    discount: float | None = None,
    max_episode_steps: float | None = None,
    keep_curves: bool | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    title: str = "Study",
) -> Study:
    """Run each method many times, and measure every run as it learns.

    Run ``i`` of every method is run ``i`` of ``learn`` with the same seed, so methods are compared
    in pairs. With a grid, each method's best setting by ``select``, and its best by online return,
    then run again on as many fresh seeds.

    Args:
        source: An ``MDP``, a Gymnasium environment, a ``Simulator`` or a ``Log``.
        methods: ``{name: method}``, or a list of methods. ``(method, grid)`` gives a method a grid
            of its own.
        grid: ``{setting: values}``. Each method runs at every combination of the settings it has.
        episodes: The budget of each run in episodes.
        steps: The budget of each run in steps. With neither, it is 300,000 steps.
        passes: How often to replay a log.
        runs: How many runs of each method at each point of its grid.
        seed: With a run's number, it decides every draw of that run.
        measures: Names from ``tabrl.experiments.measures.MEASURES``. By default, all that suit the
            source.
        select: What decides the best setting, such as "value", "return" or "final return". By
            default the exact value where there is a model, the error of the values for
            prediction, and otherwise the online return.
        checkpoints: How many evenly spaced points of the budget to measure at, or a list of them.
        policy: The policy whose values to learn.
        behavior: A policy that acts in place of each method's own.
        model: An ``MDP`` with the source's labels, with which to score an environment, a simulator
            or a log.
        discount: Needed for a source that has none, and otherwise replaces the source's.
        max_episode_steps: Where an episode is cut.
        keep_curves: Whether to keep each run's curves beside their statistics. By default, if they
            fit in 128 MiB.
        threads: By default all cores. Neither it nor ``executor`` changes a result.
        executor: Any ``concurrent.futures.Executor``, to work in place of this process's threads.
        out: A folder for the tables, the figure and the report. Work is saved there as it
            completes, and asking for the same study again resumes it.
        overwrite: Replace another study in that folder, or files of the same names.
        title: Heads the summary and the report.

    Returns:
        Every run's scores, with their statistics, tables and plots.

    Raises:
        InputError: An argument is wrong, a measure does not suit the source, the study would not
            fit in memory, or ``out`` holds something else.
        Error: A worker has another version of tabrl.
    """
    variants = expand(methods, grid)
    runs = check_count("runs", runs)
    threads = thread_count(threads)
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not {executor!r}. "
            "Dask has get_executor()."
        )
    if isinstance(source, MDP) and discount is not None:
        source = source.with_discount(discount)  # once, rather than in each part

    learn_options = {
        "episodes": episodes,
        "steps": steps,
        "passes": passes,
        "discount": discount,
        "max_episode_steps": max_episode_steps,
        "policy": _read_if_file(policy, source),
        "behavior": _read_if_file(behavior, source),
        "seed": seed,
        "checkpoints": checkpoints,
    }
    with limiting_threads(threads):
        design = make_design(
            source,
            variants,
            learn_options,
            runs=runs,
            model=model,
            measures=measures,
            select=select,
        )
    keep_curves = _fit_in_memory(design, keep_curves)
    record = design.record()
    record["fingerprint"] = fingerprint(record, design.keys, title, keep_curves)

    threads = threads if design.config.source.in_threads else 1
    with closing(Workers(threads, executor, design.templates)) as workers:
        folder = None
        if out is not None:
            folder = Folder(out, record, overwrite=overwrite)
            keep_true_parts(folder, design.templates, workers, overwrite=overwrite)
        with progress("Comparing") as report:
            search = Search(design, workers, folder, keep_curves, report)
            trials = search.run_grid()
            fresh = search.rerun_best(trials)
    featured = fresh[: design.method_count] or trials
    study = Study(
        title=str(title),
        trials=tuple(trials),
        fresh=tuple(fresh),
        checkpoints=design.config.checkpoints,
        measures=design.evaluator.measures,
        select=str(design.select),
        in_costs=design.in_costs,
        true_value=design.evaluator.true_start_value,
        record=record,
        examples=_examples(design, featured),
        notes=(*design.notes, *search.notes()),
    )
    if folder is not None:
        study.save(folder.path)
    return study


def _read_if_file(policy: UserInput, source: UserInput) -> UserInput:
    """Read a policy file, so that its contents name the study, and workers need not see it."""
    if not isinstance(policy, str | os.PathLike) or policy == "uniform":
        return policy
    if isinstance(source, MDP):
        return as_policy(policy, source.pairs)
    return as_policy(policy)


def _fit_in_memory(design: Design, keep_curves: bool | None) -> bool:
    """Return whether to keep the curves of single runs, and refuse a study that cannot fit."""
    trials = design.most_trials
    score_bytes = 8 * design.runs * len(design.evaluator.measures)  # of one trial
    curve_bytes = score_bytes * len(design.config.checkpoints)
    if keep_curves is None:
        keep_curves = trials * curve_bytes <= MOST_CURVE_BYTES

    # Room for two trials' curves under way, and for three copies of each final and overall score.
    needed = 2 * curve_bytes + 6 * trials * score_bytes
    if keep_curves:
        needed += trials * curve_bytes
    advice = "Use fewer runs, checkpoints or measures."
    check_memory(needed, f"A study of {trials * design.runs:,} runs", advice)
    return keep_curves


def _examples(design: Design, featured: Sequence[Trial]) -> dict[str, Learned]:
    """Repeat the first run of each trial, if the source is a small model that lies on a map."""
    model = design.config.source.model
    if model is None or model.recomputed is not None or len(model.states) > MOST_MAPPED_STATES:
        return {}
    if not isinstance(model.states[0], tuple):
        return {}
    examples = {}
    for trial in featured[:MOST_MAPS]:
        first_run = design.templates[design.position(trial)].with_runs(trial.runs[:1])
        examples[trial.label] = first_run.learn(runs=None, checkpoints=1)
    return examples
