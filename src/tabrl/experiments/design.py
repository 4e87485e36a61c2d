"""A study's design, checked before any work: what runs, what is measured, and what selects."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np

import tabrl
from tabrl._core.aliases import UserInput
from tabrl._core.fingerprint import fingerprint, own_code
from tabrl.errors import InputError
from tabrl.experiments.evaluator import Evaluator
from tabrl.experiments.grid import Variant
from tabrl.experiments.measurable import make_evaluator
from tabrl.experiments.measures import MEASURES, Score, headline_scores, score_of
from tabrl.experiments.store import Record
from tabrl.experiments.tasks import LearnOptions, Part
from tabrl.experiments.trial import Trial
from tabrl.learning.runner.config import RunConfig, make_config
from tabrl.model.mdp import MDP

# Unless told otherwise, the first of these that a study measures selects the best setting.
PREFERRED_MEASURES = ("value", "regret", "value_error", "return", "reward", "online_regret")


@dataclass(frozen=True, eq=False)
class Design:
    """All that decides a study's numbers."""

    variants: list[Variant]
    templates: list[Part]  # one for each variant, as yet without runs
    runs: int  # of each variant
    config: RunConfig  # the first variant's; all share its source, budget and seed
    evaluator: Evaluator
    select: Score
    notes: list[str]

    @property
    def in_costs(self) -> bool:
        return self.config.source.sign < 0

    @property
    def keys(self) -> list[str]:
        """The names under which the variants' parts are stored."""
        return [template.key for template in self.templates]

    @property
    def method_count(self) -> int:
        return len({variant.name for variant in self.variants})

    @property
    def headline_scores(self) -> list[Score]:
        return headline_scores(self.evaluator.measures, self.select)

    @property
    def most_trials(self) -> int:
        """Every variant and, of each method with a grid, a rerun for each headline score."""
        with_grid = {variant.name for variant in self.variants if variant.settings}
        return len(self.variants) + len(self.headline_scores) * len(with_grid)

    def position(self, trial: Trial) -> int:
        """Return the place of the variant that a trial ran."""
        points = [(variant.name, variant.settings) for variant in self.variants]
        return points.index((trial.method, trial.settings))

    def record(self) -> Record:
        """Describe the study in plain values."""
        config = self.config
        record: Record = {
            "source": self._source_name(),
            "discount": config.discount,
            config.unit: config.budget,
            "max_episode_steps": config.episode_limit,
        }
        for keyword in ("policy", "behavior"):
            policy = self.templates[0].options[keyword]
            if policy is not None:
                record[keyword] = policy if isinstance(policy, str) else type(policy).__name__

        methods: dict[str, list[str]] = {}
        for variant in self.variants:
            methods.setdefault(variant.name, []).append(repr(variant.method))
        return record | {
            "runs": self.runs,
            "seed": config.seed,
            "checkpoints": len(config.checkpoints),
            "measures": list(self.evaluator.measures),
            "select": str(self.select),
            "methods": methods,
            "versions": _versions(),
        }

    def _source_name(self) -> str:
        source = self.templates[0].source
        name = type(source).__name__
        if self.config.source.known_states:
            name += f" of {self.config.source.known_states:,} states"
        registration = getattr(source, "spec", None)  # of an environment from gymnasium.make
        return getattr(registration, "id", name)


def make_design(
    source: UserInput,
    variants: list[Variant],
    options: LearnOptions,
    *,
    runs: int,
    model: MDP | None,
    measures: Sequence[str] | None,
    select: str | None,
) -> Design:
    """Check each variant against the source, and settle what the user left open."""
    configs = [make_config(source, variant.method, **options) for variant in variants]
    config = configs[0]
    evaluator, notes = make_evaluator(configs, model, measures)
    score = _selecting_score(evaluator.measures, select)

    # Every part must get the same seed and budget, wherever it runs.
    options = options | {"seed": config.seed, "checkpoints": config.checkpoints.tolist()}
    if config.source.replayed is not None:
        options["passes"] = config.budget // len(config.source.replayed.given)

    shared_key = fingerprint(source, options, evaluator, own_code(), _versions())
    templates = [
        Part(
            source=source,
            method=variant.method,
            options=options,
            evaluator=evaluator,
            in_threads=config.source.in_threads,
            code=own_code(),
            key=fingerprint(shared_key, variant.method),
        )
        for variant in variants
    ]
    return Design(variants, templates, runs, config, evaluator, score, notes)


def _selecting_score(measures: tuple[str, ...], select: str | None) -> Score:
    if select is None:
        preferred = (name for name in PREFERRED_MEASURES if name in measures)
        return score_of(next(preferred, measures[0]), measures)
    score = score_of(select, measures)
    if not MEASURES[score.measure].better:
        raise InputError(
            f"Neither more nor less {score.measure} is always better, "
            "so it cannot select a setting."
        )
    return score


def _versions() -> dict[str, str]:
    return {
        "tabrl": tabrl.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "numba": numba.__version__,
    }
