"""Compare learning methods over grids of settings and many runs."""

import os
import platform
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numba
import numpy as np

import tabrl
from tabrl._core.fingerprint import fingerprint, own_code
from tabrl._core.paths import PathLike
from tabrl._core.progress import progress
from tabrl._core.resources import check_memory, thread_count
from tabrl._core.validation import check_count
from tabrl.errors import InputError
from tabrl.experiments.evaluator import Evaluator, make_evaluator
from tabrl.experiments.grid import Grid, Variant, expand
from tabrl.experiments.measures import MEASURES, headline_scores, score_of
from tabrl.experiments.reuse import are_still_true
from tabrl.experiments.store import Folder
from tabrl.experiments.study import Study
from tabrl.experiments.tasks import NOTES, Arrays, Part, execute, runs_per_part
from tabrl.experiments.trial import Trial, best_trials, make_trial
from tabrl.learning.results import Learned
from tabrl.learning.runner.config import RunConfig, make_config
from tabrl.model.mdp import MDP
from tabrl.model.policies.as_policy import as_policy

CURVE_BYTES = 2**27  # above which the curves of single runs are not kept unasked
MOST_MAPS, MOST_MAPPED_STATES = 6, 10_000


def compare(
    source: Any,
    methods: Any,
    *,
    grid: Grid | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    passes: int | None = None,
    runs: int = 100,
    seed: int = 0,
    measures: Sequence[str] | None = None,
    select: str | None = None,
    checkpoints: int | Sequence[int] = 25,
    policy: Any = None,
    behavior: Any = None,
    model: Any = None,
    discount: float | None = None,
    max_episode_steps: int | None = None,
    keep_curves: bool | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    title: str = "Study",
) -> Study:
    """Run each method many times, and measure every run as it learns.

    Run ``i`` of every method is run ``i`` of ``learn`` with the same seed, so methods are compared in pairs. With a
    grid, each method's best setting by ``select``, and its best by online return, then run again on
    as many fresh seeds.

    Args:
        source: An ``MDP``, a Gymnasium environment, a ``Simulator`` or a ``Log``.
        methods: ``{name: method}``, or a list of methods. ``(method, grid)`` gives a method a grid of its own.
        grid: ``{setting: values}``. Each method runs at every combination of the settings that it has.
        episodes, steps, passes, policy, behavior, discount, max_episode_steps: As in ``learn``.
        runs: How many runs of each method at each point of its grid.
        seed: With a run's number, it decides every draw of that run.
        measures: Names from ``tabrl.experiments.measures.MEASURES``. By default, all that suit the source.
        select: What decides the best setting, such as "value", "return" or "final return". By default the exact
            value where there is a model, the error of the values for prediction, and otherwise the online return.
        checkpoints: How many evenly spaced points of the budget to measure at, or a list of them.
        model: An ``MDP`` with the source's labels, with which to score an environment, a simulator or a log.
        keep_curves: Whether to keep each run's curves beside their statistics. By default, if they fit in 128 MiB.
        threads: By default all cores. Neither it nor ``executor`` changes a result.
        executor: Any ``concurrent.futures.Executor``, to do the work in place of this process's threads.
        out: A folder for the study. Work is saved there as it completes, and the same call resumes it.
        overwrite: Replace whatever other study or files of the same names are in ``out``.
        title: Heads the summary and the report.
    """
    variants, runs, threads = (
        expand(methods, grid),
        check_count("runs", runs),
        thread_count(threads),
    )
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not {executor!r}. Dask has get_executor()."
        )
    if isinstance(source, MDP) and discount is not None:
        source = source.with_discount(discount)  # once, rather than in each part
    policy, behavior = (_read(each, source) for each in (policy, behavior))
    options: dict[str, Any] = {
        "episodes": episodes,
        "steps": steps,
        "passes": passes,
        "discount": discount,
    }
    options |= {
        "max_episode_steps": max_episode_steps,
        "policy": policy,
        "behavior": behavior,
        "seed": seed,
    }
    jobs = [
        make_config(source, variant.method, checkpoints=checkpoints, **options)
        for variant in variants
    ]
    job, (evaluator, notes) = jobs[0], make_evaluator(jobs, model, measures)
    score = _selection(evaluator, select)
    options |= {"seed": job.seed, "checkpoints": job.checkpoints.tolist()}
    if isinstance(source, tabrl.Log):
        options["passes"] = job.budget // len(source)

    headline = headline_scores(evaluator.measures, score)
    run_bytes = 8 * len(evaluator.measures)
    trials = len(variants) + len(headline) * len({v.name for v in variants if v.settings})
    curve_bytes = runs * len(job.checkpoints) * run_bytes
    keep_curves = trials * curve_bytes <= CURVE_BYTES if keep_curves is None else keep_curves
    needed = curve_bytes * (2 + trials * keep_curves) + 6 * trials * runs * run_bytes
    check_memory(
        needed, f"A study of {trials * runs:,} runs", "Use fewer runs, checkpoints or measures."
    )

    versions = {"tabrl": tabrl.__version__, "python": platform.python_version()}
    versions |= {"numpy": np.__version__, "numba": numba.__version__}
    common = fingerprint(source, options, evaluator, own_code(), versions)
    wholes = [
        Part(
            source,
            v.method,
            options,
            evaluator,
            job.source.in_threads,
            own_code(),
            fingerprint(common, v.method),
            range(0),
        )
        for v in variants
    ]
    keys = [whole.key for whole in wholes]
    record = _record(source, variants, job, options, runs, evaluator, score) | {
        "versions": versions
    }
    record["fingerprint"] = fingerprint(record, keys, title, keep_curves)
    folder = None if out is None else Folder(out, record, overwrite=overwrite)
    if not job.source.in_threads:
        threads = 1
    if folder:
        folder.drop_other_parts(set(keys))
        if not are_still_true(folder, wholes, threads, executor):
            if not overwrite:
                raise folder.other_numbers()
            folder.drop_other_parts(())

    in_costs = job.source.sign < 0
    fresh: list[Trial] = []
    featured = range(runs)
    with progress("Comparing") as report:
        stage = _Stage(job, threads, executor, folder, keep_curves, report, expected=trials * runs)
        searched = stage.run(list(zip(variants, wholes)), range(runs))
        chosen = [searched.index(trial) for trial in best_trials(searched, score, in_costs)]
        if len(chosen) < len(searched):
            featured = range(runs, 2 * runs)
            again = list(chosen)
            for each in headline:
                winners = map(searched.index, best_trials(searched, each, in_costs))
                again += [index for index in winners if index not in again]
            stage.expected = stage.done + len(again) * runs
            fresh = stage.run([(variants[i], wholes[i]) for i in again], featured)
    maps = {
        searched[i].label: _first_run(wholes[i], featured)
        for i in chosen[:MOST_MAPS]
        if _is_mapped(job)
    }
    study = Study(
        title=str(title),
        trials=tuple(searched),
        fresh=tuple(fresh),
        checkpoints=job.checkpoints,
        measures=evaluator.measures,
        select=" ".join(score),
        in_costs=in_costs,
        true_value=evaluator.start_value,
        record=record,
        examples=maps,
        notes=(*notes, *stage.notes()),
    )
    if folder:
        study.save(folder.path)
    return study


@dataclass
class _Stage:
    """Runs variants to the end. Each is reduced to its statistics once its parts are in, which bounds memory."""

    job: RunConfig
    threads: int
    executor: Executor | None
    folder: Folder | None
    keep_curves: bool
    report: Callable[[float], None]
    expected: int  # runs, in all stages
    done: int = 0
    said: dict[str, set[str]] = field(default_factory=dict)  # the notes of each method's runs

    def notes(self) -> list[str]:
        """Return what the runs' results say, with the method's name unless all methods say it."""
        common = set.intersection(*self.said.values())
        own = (f"{name}: {note}" for name, notes in self.said.items() for note in notes - common)
        return [*sorted(common), *sorted(own)]

    def run(self, entries: list[tuple[Variant, Part]], runs: range) -> list[Trial]:
        size, trials = runs_per_part(self.job, len(runs)), dict[int, Trial]()
        owners: dict[Part, int] = {}
        tables: dict[int, Arrays] = {}
        counts = Counter[int]()

        def take(part: Part, arrays: Arrays) -> None:
            index, first = owners.pop(part), part.runs.start - runs.start
            self.said.setdefault(entries[index][0].name, set()).update(arrays.pop(NOTES).tolist())
            if index not in tables:
                tables[index] = {
                    name: np.empty((*a.shape[:-1], len(runs)), a.dtype)
                    for name, a in arrays.items()
                }
            for name, array in arrays.items():
                tables[index][name][..., first : first + len(part.runs)] = array
            counts[index], self.done = counts[index] + len(part.runs), self.done + len(part.runs)
            if counts[index] == len(runs):
                table = tables.pop(index)
                trials[index] = make_trial(
                    entries[index][0], runs, table, self.job.checkpoints, self.keep_curves
                )
            self.report(self.done / self.expected)

        def missing() -> Iterator[Part]:
            for index, (_, whole) in enumerate(entries):
                for first in range(0, len(runs), size):
                    owners[part := replace(whole, runs=runs[first : first + size])] = index
                    if self.folder and (arrays := self.folder.recall(part.name)):
                        take(part, arrays)
                    else:
                        yield part

        with closing(execute(missing(), self.threads, self.executor)) as completed:
            for part, arrays in completed:
                if self.folder:
                    self.folder.keep(part.name, arrays)
                take(part, arrays)
        return [trials[index] for index in range(len(entries))]


def _read(policy: Any, source: Any) -> Any:
    """Read a policy file, so that the study is named by its contents and workers need not see it."""
    if isinstance(policy, str | os.PathLike) and policy != "uniform":
        return as_policy(policy, source.pairs) if isinstance(source, MDP) else as_policy(policy)
    return policy


def _selection(evaluator: Evaluator, select: str | None) -> tuple[str, str]:
    if select is None:
        usual = (
            "value",
            "regret",
            "value_error",
            "return",
            "reward",
            "online_regret",
            *evaluator.measures,
        )
        return score_of(
            next(name for name in usual if name in evaluator.measures), evaluator.measures
        )
    when, measure = score_of(select, evaluator.measures)
    if not MEASURES[measure].better:
        raise InputError(
            f"Neither more nor less {measure} is always better, so it cannot select a setting."
        )
    return when, measure


def _record(
    source: Any,
    variants: list[Variant],
    job: RunConfig,
    options: dict[str, Any],
    runs: int,
    evaluator: Evaluator,
    score: Any,
) -> dict[str, Any]:
    """Describe a study in plain values."""
    kind = type(source).__name__
    sized = f"{kind} of {job.source.known_states:,} states" if job.source.known_states else kind
    methods: dict[str, list[str]] = {}
    for variant in variants:
        methods.setdefault(variant.name, []).append(repr(variant.method))
    given = {name: options[name] for name in ("policy", "behavior") if options[name] is not None}
    return {
        "source": getattr(getattr(source, "spec", None), "id", sized),
        "discount": job.discount,
        "steps" if job.by_steps else "episodes": job.budget,
        "max_episode_steps": job.episode_limit,
        **{
            name: each if isinstance(each, str) else type(each).__name__
            for name, each in given.items()
        },
        **{
            "runs": runs,
            "seed": job.seed,
            "checkpoints": len(job.checkpoints),
            "measures": list(evaluator.measures),
        },
        **{"select": " ".join(score), "methods": methods},
    }


def _is_mapped(job: RunConfig) -> bool:
    """Whether the source is a small model whose states have parts, and so lie on a map."""
    model = job.source.model
    return (
        model is not None
        and len(model.states) <= MOST_MAPPED_STATES
        and isinstance(model.states[0], tuple)
    )


def _first_run(whole: Part, runs: range) -> Learned:
    return replace(whole, runs=runs[:1]).learn(runs=None, checkpoints=1)
