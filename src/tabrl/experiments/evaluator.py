"""Taking the measures of runs as they learn. A run's numbers never depend on the runs measured beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabrl._core.arrays import Floats
from tabrl._core.validation import check_choice
from tabrl.errors import Error, InputError
from tabrl.experiments.measures import MEASURES
from tabrl.learning.results import Learned
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.sources.log import LogSource
from tabrl.model.mdp import MDP
from tabrl.model.pairs import Pairs
from tabrl.model.policy import Policy
from tabrl.planning.analysis.batch_evaluation import score_policies

OF_POLICY, OF_VALUES = (
    {"value", "regret", "never_ends"},
    {"value_error", "overestimation", "estimate"},
)
ONLINE = {"return", "reward", "length", "online_regret"}
AGAINST_TRUTH = {"regret", "online_regret", "value_error", "overestimation"}


@dataclass(frozen=True, eq=False)
class Evaluator:
    """The measures to take, and the truth to take them against."""

    measures: tuple[str, ...]
    model: MDP | None
    average: bool  # whether policies are scored by their reward per step
    start: Any  # (states,) probabilities: the model's, or else those of a log's first states
    values: Floats | None = None  # (states,) optimal, or those of the policy being evaluated
    start_value: float | None = None

    @property
    def needs_tables(self) -> bool:
        return not (OF_POLICY | OF_VALUES).isdisjoint(self.measures)

    def inside(self, now: Learned, last: dict[str, Any]) -> dict[str, Floats]:
        """Return (runs,) measures of the current policies and values. ``last`` remembers these runs between calls."""
        found, model, sign = dict[str, Floats](), self.model, now.sign
        places = (
            None
            if model is None or now.model is not None
            else _places(now.pairs, model.pairs, last)
        )
        if model is not None and OF_POLICY.intersection(self.measures):
            weights = now.policy_weights
            if places is not None:
                weights = _moved_policy(weights, model.pairs, places[1])
            value, found["never_ends"] = self._scores(model, weights, last)
            found["value"] = value = np.where(now.diverged, -sign * np.inf, value)
            if self.start_value is not None:
                found["regret"] = np.maximum(sign * (self.start_value - value), 0.0)
        if OF_VALUES.intersection(self.measures) and (
            now.estimates.q is not None or now.estimates.v is not None
        ):
            values = np.ascontiguousarray(now.state_values)
            if model is not None and places is not None:
                values = _moved(values, len(model.states), places[0]) * model.pairs.live
            found["estimate"] = np.where(now.diverged, sign * np.inf, (values * self.start).sum(1))
            if model is not None and self.values is not None and self.start_value is not None:
                error = np.sqrt(
                    np.square(values - self.values).sum(1) / np.count_nonzero(model.pairs.live)
                )
                found["value_error"] = np.where(now.diverged, np.inf, error)
                found["overestimation"] = sign * (found["estimate"] - self.start_value)
        return found

    def _scores(self, model: MDP, weights: Floats, last: dict[str, Any]) -> tuple[Floats, Floats]:
        """Score the policies that have changed since the last checkpoint."""
        if "weights" in last:
            changed = (weights != last["weights"]).any(1)
        else:
            changed, last["scores"] = np.ones(len(weights), np.bool_), np.empty((2, len(weights)))
        if changed.any():
            last["scores"][:, changed] = score_policies(
                model, weights[changed], average=self.average
            )
        last["weights"] = weights
        return last["scores"][0], last["scores"][1]

    def online(self, result: Learned) -> dict[str, Floats]:
        """Return (checkpoints, runs) measures of what the runs earned since the previous checkpoint."""
        totals = result.course.totals.T
        steps, episodes, reward = np.diff(totals, axis=1, prepend=0)
        episodes[episodes == 0] = np.nan
        found = {"return": reward / episodes, "reward": reward / steps, "length": steps / episodes}
        if self.start_value is not None:
            found["online_regret"] = result.sign * (
                totals[0 if self.average else 1] * self.start_value - totals[2]
            )
        return found


def make_evaluator(
    jobs: Sequence[RunConfig], model: MDP | None, wanted: Any
) -> tuple[Evaluator, list[str]]:
    """Choose the measures, or check those ``wanted``, and solve the model if they need it. Also return notes."""
    job, average, notes = jobs[0], any(job.method.continuing for job in jobs), []
    if model is not None and not (isinstance(model, MDP) and job.source.model is None):
        raise InputError(
            "model= takes an MDP with which to score a source that is not itself a model."
        )
    if model is not None and (job.source.horizon or model.horizon):
        raise InputError(
            "model= cannot score policies that are planned for a horizon. Leave it out."
        )
    if model is not None and model.sign != job.source.sign:
        raise InputError("The source and its model= must both be in rewards, or both in costs.")
    model = job.source.model if model is None else model.with_discount(job.discount)
    start = None if model is None else model.start
    if model is None and isinstance(job.source, LogSource) and job.source.log.episodes:
        start = job.source.log.start
    predicts, obstacles = (
        all(job.evaluated is not None for job in jobs),
        _obstacles(job, model, start, average),
    )
    if wanted is None:
        idle = {"reward"} if not job.by_steps else {"return", "length"}
        # The same for every method.
        idle |= OF_POLICY | ONLINE if predicts and model is not None else set()
        idle |= {"estimate"} if model is not None else set()
        idle |= (
            {"never_ends"}
            if model is not None and model.ends is None and model.pairs.live.all()
            else set()
        )
        measures = [name for name in MEASURES if name not in idle and name not in obstacles]
    else:
        measures = list(dict.fromkeys([wanted] if isinstance(wanted, str) else wanted))
        for name in measures:
            check_choice("Each measure", name, MEASURES)
            if name in obstacles:
                raise InputError(f"Cannot measure {name} here: {obstacles[name]}.")
    if not measures:
        raise InputError(
            "There is nothing to measure. Name some measures or, for a log, give a model= to score with."
        )
    truth: tuple[Any, Any] = None, None
    if model is not None and AGAINST_TRUTH.intersection(measures):
        try:
            truth = _truth(model, job.evaluated if predicts else None, average)
        except Error as error:
            if wanted is not None:
                raise
            measures = [name for name in measures if name not in AGAINST_TRUTH] or ["estimate"]
            notes.append(
                f"Regret and errors are left out, since the model has no exact answer. {error}"
            )
    return Evaluator(tuple(measures), model, average, start, *truth), notes


def _obstacles(
    job: RunConfig, model: MDP | None, start: Floats | None, average: bool
) -> dict[str, str]:
    """Say why each measure that cannot be taken cannot."""
    rules = [
        (
            {"online_regret"},
            not average and (job.by_steps or job.discount < 1),
            "it needs episodes= and discount 1",
        ),
        ({"online_regret"}, average and not job.by_steps, "for reward per step it needs steps="),
        (OF_VALUES, average, "differential values are fixed only up to a constant"),
        ({"estimate"}, start is None, "it needs a model, or a log with episodes"),
        (OF_POLICY | AGAINST_TRUTH, model is None, "it needs a model, as the source or as model="),
        (ONLINE, isinstance(job.source, LogSource), "a log is only replayed"),
    ]
    return {name: reason for names, applies, reason in rules if applies for name in names}


def _truth(model: MDP, policy: Any, average: bool) -> tuple[Floats, float]:
    from tabrl.planning.evaluate import evaluate
    from tabrl.planning.solve import solve

    options: dict[str, Any] = {"tol": 1e-8, "average": average, "threads": 1}
    exact = solve(model, **options) if policy is None else evaluate(model, policy, **options)
    is_zero = abs(exact.start_value) <= 1e-14 * np.abs(exact.values).max()  # but for rounding
    return exact.values, 0.0 if is_zero else float(exact.start_value)


def _places(own: Pairs, model: Pairs, last: dict[str, Any]) -> tuple[Any, Any]:
    """Return where a source's states and pairs lie in the model, matched by label; −1 where they do not."""

    if last.get("pairs") is not own:
        state, action = model.states.positions(own.states), model.actions.positions(own.actions)
        pair = model.find(state[own.state], action[own.action])
        if (lost := (pair < 0) & ((state < 0) | model.live[state])[own.state]).any():
            where, what = own.label(int(lost.argmax()))
            raise InputError(f"The source takes {what!r} in state {where!r}, which model= lacks.")
        last["pairs"], last["places"] = own, (state, pair)
    places: tuple[Any, Any] = last["places"]
    return places


def _moved(table: Floats, size: int, places: Any) -> Floats:
    moved = np.zeros((len(table), size))
    moved[:, places[places >= 0]] = table[:, places >= 0]
    return moved


def _moved_policy(weights: Floats, pairs: Pairs, places: Any) -> Floats:
    """Put policies on the model's pairs. In a state that a run knows nothing of, it acts at random."""
    moved = _moved(weights, len(pairs), places)
    return np.where(
        pairs.reduce(np.add, moved)[:, pairs.state] > 0, moved, Policy.uniform(pairs).weights
    )
