"""Chapters 6, 7 and 12: predicting the end of a random walk."""

from collections.abc import Callable
from functools import partial

import numpy as np

import tabrl
from tabrl import problems
from tabrl._core.arrays import Floats
from tabrl.experiments.reproduce.panels import Panel, curves
from tabrl.experiments.reproduce.sheet import ANSWERS, TOL, Answers, Sheet
from tabrl.learning.methods.base import Learner
from tabrl.learning.results import Learned
from tabrl.model.mdp import MDP

# The true values of the states between the two ends.
TRUTH_5 = np.arange(1, 6) / 6
TRUTH_19 = np.arange(-9, 10) / 10
INITIAL = 0.5  # the value with which each of the five states starts
CHECKED_EPISODES = (10, 25, 50, 100)
ALPHAS = [0.01, 0.02, 0.04, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
LONGEST_WALK = 4000  # steps; the chance of a longer one is below 1e-20
ERROR_AXES = {"xlabel": "episodes", "ylabel": "root mean square error", "ylim": (0, 0.3)}

td = partial(tabrl.TD, initial=INITIAL)
monte_carlo = partial(tabrl.MonteCarloPrediction, initial=INITIAL)


def rms_error(values: Floats, truth: Floats) -> Floats:
    """Return the error of (…, states) values over the states between the two ends."""
    return np.sqrt(np.mean((values[..., 1:-1] - truth) ** 2, axis=-1))


def errors_by_episode(
    sheet: Sheet, mdp: MDP, truth: Floats, method: Learner, episodes: int, runs: int
) -> Floats:
    """Return (runs, episodes) the error after each episode."""

    def error_of(learned: Learned) -> Floats:
        return rms_error(learned.values, truth)

    errors, _ = sheet.follow(
        mdp,
        method,
        error_of,
        range(1, episodes + 1),
        runs=runs,
        keep_diverged=True,
        max_episode_steps=LONGEST_WALK,
        threads=1,
    )
    return errors


def random_walk(sheet: Sheet) -> None:
    mdp = problems.random_walk(5)
    sheet.near("true values", tabrl.evaluate(mdp, "uniform", tol=TOL).values[1:-1], TRUTH_5)

    lines = {}
    for n in (1, 10, 100):
        lines[f"after episode {n}"] = sheet.learn(mdp, td(alpha=0.1), episodes=n).values[1:-1]
    lines["true"] = TRUTH_5
    axes = {"xlabel": "state", "ylabel": "value"}
    sheet.show(curves("One run of TD", list("ABCDE"), lines, axes))
    sheet.show(_online(sheet, mdp))
    sheet.show(_batch(sheet, mdp))
    _be_the_predictor(sheet)


def _online(sheet: Sheet, mdp: MDP) -> Panel:
    """Example 6.2: TD and Monte Carlo at constant step sizes."""
    known = ANSWERS["random_walk_5"]
    methods: list[tuple[str, str, Learner]] = []
    for alpha in (0.05, 0.1, 0.15):
        methods.append((f"TD {alpha}", f"td {alpha}", td(alpha=alpha)))
    for alpha in (0.01, 0.02, 0.03, 0.04):
        every_visit = monte_carlo(alpha=alpha, visit="every")
        methods.append((f"MC {alpha}", f"mc_every_visit {alpha}", every_visit))
    methods.append(("first-visit MC 0.04", "mc_first_visit 0.04", monte_carlo(alpha=0.04)))

    lines = {}
    for name, key, method in methods:
        errors = errors_by_episode(sheet, mdp, TRUTH_5, method, 100, sheet.runs(1000))
        for n in CHECKED_EPISODES:
            sheet.mean(f"{name}: error after {n} episodes", errors[:, n - 1], known[key][str(n)])
        lines[name] = errors
    return curves("Online, by step size", range(1, 101), lines, ERROR_AXES)


def _batch(sheet: Sheet, mdp: MDP) -> Panel:
    """Example 6.3: each method learns a log to convergence."""
    methods = {"TD": td(), "MC": monte_carlo(visit="every")}
    sizes = (5, *CHECKED_EPISODES)
    runs = sheet.runs(150)
    errors = {name: np.empty((runs, len(sizes))) for name in methods}
    for run, k in np.ndindex(runs, len(sizes)):
        log = tabrl.collect(mdp, "uniform", episodes=sizes[k], seed=sheet.seed * runs + run)
        for name, method in methods.items():
            learned = sheet.learn(log, method, discount=1)
            values = np.where(log.pairs.live, learned.values, INITIAL)  # where it never went
            errors[name][run, k] = rms_error(values, TRUTH_5)

    for name in methods:
        known = ANSWERS["random_walk_5"][f"batch_{name.lower()}"]
        for n in CHECKED_EPISODES:
            label = f"batch {name}: error after {n} episodes"
            sheet.mean(label, errors[name][:, sizes.index(n)], known[str(n)])
    return curves("Batch updating", sizes, errors, ERROR_AXES)


def _be_the_predictor(sheet: Sheet) -> None:
    """Example 6.4: one episode A, 0, B, 0, then six of B, 1 and one of B, 0."""
    import polars as pl

    steps = {
        "episode": [0, 0, 1, 2, 3, 4, 5, 6, 7],
        "state": list("ABBBBBBBB"),
        "action": ["go"] * 9,
        "reward": [0, 0, 1, 1, 1, 1, 1, 1, 0],
        "terminated": [False] + [True] * 8,
    }
    log = tabrl.Log.from_table(pl.DataFrame(steps))
    for name, method, expected in (
        ("TD", tabrl.TD(), {"A": 0.75, "B": 0.75}),
        ("MC", tabrl.MonteCarloPrediction(), {"A": 0, "B": 0.75}),
    ):
        values = sheet.learn(log, method, discount=1).values
        for state, value in expected.items():
            label = f"Example 6.4, batch {name}: V({state})"
            sheet.near(label, values[log.states.index(state)], value)


def sweep(
    sheet: Sheet, title: str, symbol: str, make: Callable[[float, float], Learner], known: Answers
) -> Panel:
    """Check and draw the mean error of the first ten episodes on 19 states.

    ``make`` gives the method for a known value of the setting ``symbol``, and a step size. Every
    setting sees the same walks, since they all share the seed.
    """
    mdp = problems.random_walk(19)
    lines = {}
    for setting, answers in known.items():
        name = f"{symbol} = {setting}"
        expected = {float(alpha): answer for alpha, answer in answers.get("by_alpha", {}).items()}
        expected[answers["best_alpha"]] = answers["best"]
        alphas = sorted(expected if sheet.quick else {*expected, *ALPHAS})
        means = []
        for alpha in alphas:
            method = make(float(setting), alpha)
            errors = errors_by_episode(sheet, mdp, TRUTH_19, method, 10, sheet.runs(300))
            per_run = errors.mean(axis=1)
            if alpha in expected:
                sheet.mean(f"{title}, {name}, α = {alpha}", per_run, expected[alpha])
            means.append(per_run.mean())
        lines[name] = np.interp(ALPHAS, alphas, np.fmin(means, 2))  # divergence leaves by the top
    axes = {"xlabel": "α", "ylabel": "RMS error, first 10 episodes", "ylim": (0.13, 0.55)}
    return curves(title, ALPHAS, lines, axes)


def n_step(sheet: Sheet) -> None:
    def n_step_td(n: float, alpha: float) -> Learner:
        return tabrl.NStepTD(n=int(n), alpha=alpha)

    exact = tabrl.evaluate(problems.random_walk(19), "uniform", tol=TOL)
    sheet.near("true values", exact.values[1:-1], TRUTH_19)
    sheet.show(sweep(sheet, "n-step TD", "n", n_step_td, ANSWERS["random_walk_19"]["n_step"]))


def traces(sheet: Sheet) -> None:
    known = ANSWERS["random_walk_19"]

    def show(title: str, key: str, kind: Callable[..., Learner]) -> None:
        panel = sweep(sheet, title, "λ", lambda lam, alpha: kind(lam=lam, alpha=alpha), known[key])
        sheet.show(panel)

    show("Offline λ-return", "offline_lambda_return", tabrl.LambdaReturn)
    show("Accumulating traces", "accumulating", partial(tabrl.TDLambda, trace="accumulating"))
    show("True online TD(λ)", "true_online", partial(tabrl.TDLambda, trace="true-online"))
    show("Replacing traces", "replacing", partial(tabrl.TDLambda, trace="replacing"))

    accumulating = tabrl.TDLambda(trace="accumulating", lam=0.9, alpha=0.8)
    unstable: dict[str, Learner] = {"Accumulating traces, λ = 0.9, α = 0.8": accumulating}
    for lam in map(float, known["accumulating"]):
        summed = tabrl.LambdaReturn(lam=lam, alpha=0.4, summed=True)
        unstable[f"Summed λ-return, λ = {lam}, α = 0.4"] = summed
    mdp = problems.random_walk(19)
    for name, method in unstable.items():
        errors = errors_by_episode(sheet, mdp, TRUTH_19, method, episodes=10, runs=1000)
        sheet.between(f"{name}: error", errors.mean(), low=1)
