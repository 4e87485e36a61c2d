"""Methods set against each other, run by run."""

import itertools
from typing import NamedTuple

from tabrl._core.statistics import RISK, Paired, paired
from tabrl.experiments.data import StudyData
from tabrl.experiments.measures import MEASURES, Score
from tabrl.experiments.trial import Trial

MOST_PAIRED = 20  # methods; past it the pairs are too many, so each meets the first alone


class Contrast(NamedTuple):
    """Two methods, set against each other by one score."""

    first: Trial
    second: Trial
    difference: Paired  # the first less the second
    better: Trial | None  # if that is clear
    by_method: bool  # whether each method has one trial, so that its name is enough

    def name(self, trial: Trial) -> str:
        return trial.method if self.by_method else trial.label


def contrasts(study: StudyData, score: Score) -> list[Contrast]:
    """Compare the methods in pairs, with intervals that hold for all pairs at once (Bonferroni)."""
    trials = study.contenders(score)
    if len(trials) <= MOST_PAIRED:
        pairs = list(itertools.combinations(trials, 2))
    else:
        pairs = [(trials[0], other) for other in trials[1:]]

    direction = MEASURES[score.measure].direction(study.in_costs)
    found = []
    for first, second in pairs:
        difference = paired(first.scores(score), second.scores(score), RISK / len(pairs))
        better = {1: first, 0: None, -1: second}[direction * difference.sign]
        found.append(Contrast(first, second, difference, better, by_method=bool(study.fresh)))
    return found
