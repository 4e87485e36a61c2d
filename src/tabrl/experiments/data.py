"""What a study holds. Its tables, plots and report are made from this alone."""

from dataclasses import dataclass

from tabrl._core.arrays import Integers
from tabrl.experiments.measures import MEASURES, Score, headline_scores, score_of
from tabrl.experiments.store import Record
from tabrl.experiments.trial import Trial, best_trials
from tabrl.learning.results import Learned


@dataclass(frozen=True, eq=False, repr=False)
class StudyData:
    """The fields of a ``Study``, which describes them. Their names are part of the file format."""

    title: str
    trials: tuple[Trial, ...]
    fresh: tuple[Trial, ...]
    checkpoints: Integers
    measures: tuple[str, ...]
    select: str
    in_costs: bool
    true_value: float | None
    record: Record
    examples: dict[str, Learned]
    notes: tuple[str, ...] = ()

    @property
    def seed(self) -> int:
        """With a run's number, it decided every draw of that run."""
        return int(self.record["seed"])

    @property
    def runs(self) -> int:
        """How many runs each trial has."""
        return len(self.trials[0].runs)

    @property
    def unit(self) -> str:
        """What the budget and the checkpoints count: "episodes" or "steps"."""
        return "episodes" if "episodes" in self.record else "steps"

    @property
    def varied(self) -> list[str]:
        """The settings that the grids vary."""
        return list(dict.fromkeys(setting for trial in self.trials for setting in trial.settings))

    @property
    def featured(self) -> tuple[Trial, ...]:
        """The trial by which to judge each method: with a grid, its best setting on fresh seeds."""
        methods = {trial.method for trial in self.trials}
        return self.fresh[: len(methods)] or self.trials

    @property
    def headline_scores(self) -> list[Score]:
        """The scores that get verdicts: what was earned online, and the one that selects."""
        return headline_scores(self.measures, score_of(self.select, self.measures))

    def contenders(self, score: str | Score) -> list[Trial]:
        """Find each method's best setting by a score, on runs that had no part in choosing it.

        Args:
            score: Such as "value" or "final return".

        Returns:
            The trials on fresh seeds, if all these settings had them. Otherwise the first half of
            the runs chooses, and the second half is returned. A score with no better direction
            chooses nothing, and gives the featured trials.

        Raises:
            InputError: The study does not have that score.
        """
        score = score_of(score, self.measures)
        if not (self.fresh and MEASURES[score.measure].better):
            return list(self.featured)

        fresh = {(trial.method, trial.setting): trial for trial in self.fresh}
        best = best_trials(self.trials, score, self.in_costs)
        if all((trial.method, trial.setting) in fresh for trial in best):
            return [fresh[trial.method, trial.setting] for trial in best]

        half = self.runs // 2
        if not half:
            return best  # one run gives no interval, and so no verdict
        whole_of = {trial.part(slice(half)): trial for trial in self.trials}
        best_halves = best_trials(list(whole_of), score, self.in_costs)
        return [whole_of[trial].part(slice(half, None)) for trial in best_halves]
