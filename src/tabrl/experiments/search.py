"""Running a study: every point of the grids, and then the best ones again on fresh seeds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from tabrl.experiments.design import Design
from tabrl.experiments.store import Folder
from tabrl.experiments.tasks import NOTES, Arrays, Part, runs_per_part
from tabrl.experiments.trial import Trial, best_trials, make_trial
from tabrl.experiments.workers import Workers


@dataclass
class _PartialTrial:
    """The arrays of one variant, filled in as its parts complete in any order."""

    runs: range
    arrays: Arrays = field(default_factory=dict)
    finished_runs: int = 0

    def add(self, runs: range, arrays: Arrays) -> None:
        first = runs.start - self.runs.start
        for name, array in arrays.items():
            if name not in self.arrays:
                self.arrays[name] = np.empty((*array.shape[:-1], len(self.runs)), array.dtype)
            self.arrays[name][..., first : first + len(runs)] = array
        self.finished_runs += len(runs)


@dataclass
class Search:
    """Runs variants. To save memory, each is reduced to a trial as soon as its parts are in."""

    design: Design
    workers: Workers
    folder: Folder | None
    keep_curves: bool
    report_progress: Callable[[float], None]
    _finished_runs: int = 0
    _expected_runs: int = 0
    _notes_by_method: dict[str, set[str]] = field(default_factory=dict)

    def run_grid(self) -> list[Trial]:
        """Return a trial for each variant."""
        design = self.design
        self._expected_runs = design.most_trials * design.runs
        return self._run(range(len(design.variants)), range(design.runs))

    def rerun_best(self, trials: Sequence[Trial]) -> list[Trial]:
        """Run the best trials again on fresh seeds, since the best of noisy scores is too good.

        First comes each method's best by the selecting score, and then any other that is best by a
        headline score. Nothing runs if there was nothing to choose.
        """
        design = self.design
        best = best_trials(trials, design.select, design.in_costs)
        if len(best) == len(trials):
            return []
        for score in design.headline_scores:
            best += best_trials(trials, score, design.in_costs)
        positions = [trials.index(trial) for trial in dict.fromkeys(best)]
        self._expected_runs = self._finished_runs + len(positions) * design.runs
        return self._run(positions, range(design.runs, 2 * design.runs))

    def notes(self) -> list[str]:
        """Return what the runs' results say, with the method's name unless all methods say it."""
        shared = set.intersection(*self._notes_by_method.values())
        own = [
            f"{method}: {note}"
            for method, notes in self._notes_by_method.items()
            for note in notes - shared
        ]
        return [*sorted(shared), *sorted(own)]

    def _run(self, positions: Sequence[int], runs: range) -> list[Trial]:
        """Return the trials of the variants at these positions."""
        design = self.design
        part_size = runs_per_part(design.config, len(runs))
        owners: dict[Part, int] = {}
        under_way: dict[int, _PartialTrial] = {}
        trials: dict[int, Trial] = {}

        def take(part: Part, arrays: Arrays) -> None:
            position = owners.pop(part)
            variant = design.variants[position]
            notes = arrays.pop(NOTES).tolist()
            self._notes_by_method.setdefault(variant.name, set()).update(notes)

            partial = under_way.setdefault(position, _PartialTrial(runs))
            partial.add(part.runs, arrays)
            if partial.finished_runs == len(runs):
                del under_way[position]
                trials[position] = make_trial(
                    variant, runs, partial.arrays, design.config.checkpoints, self.keep_curves
                )
            self._finished_runs += len(part.runs)
            self.report_progress(self._finished_runs / self._expected_runs)

        def missing_parts() -> Iterator[Part]:
            """Take the parts that the folder holds, and give the others."""
            for position in positions:
                for first in range(0, len(runs), part_size):
                    part = design.templates[position].with_runs(runs[first : first + part_size])
                    owners[part] = position
                    stored = self.folder.read_part(part.name) if self.folder else None
                    if stored:
                        take(part, stored)
                    else:
                        yield part

        with closing(self.workers.execute(missing_parts())) as completed:
            for part, arrays in completed:
                if self.folder:
                    self.folder.write_part(part.name, arrays)
                take(part, arrays)
        return [trials[position] for position in positions]
