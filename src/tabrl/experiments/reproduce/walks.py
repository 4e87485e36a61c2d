"""Chapters 6, 7 and 12: predicting the end of a random walk."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

import tabrl
from tabrl import problems
from tabrl.experiments.reproduce.panels import Panel, curves
from tabrl.experiments.reproduce.sheet import ANSWERS, Sheet

ALPHAS = [0.01, 0.02, 0.04, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
LONGEST_WALK = 4000  # steps; the chance of a longer one is below 1e-20
RMS = "root mean square error"


def rms(values: Any, truth: Any) -> Any:
    """Return the error of (…, states) values over the states between the two ends."""
    return np.sqrt(np.mean((values[..., 1:-1] - truth) ** 2, axis=-1))


def errors(sheet: Sheet, mdp: Any, truth: Any, method: Any, episodes: int, runs: int) -> Any:
    """Return (runs, episodes) the error after each episode."""
    options = {"runs": runs, "keep_diverged": True, "max_episode_steps": LONGEST_WALK, "threads": 1}
    each = range(1, episodes + 1)
    return sheet.follow(
        mdp, method, lambda learned: rms(learned.values, truth), episodes=each, **options
    )[0]


def random_walk(sheet: Sheet) -> None:
    mdp, known, truth = problems.random_walk(5), ANSWERS["random_walk_5"], np.arange(1, 6) / 6
    sheet.near("true values", tabrl.evaluate(mdp, "uniform", tol=1e-9).values[1:-1], truth)
    td, mc = partial(tabrl.TD, initial=0.5), partial(tabrl.MonteCarloPrediction, initial=0.5)
    methods: dict[tuple[str, str], Any] = {
        (f"TD {a}", f"td {a}"): td(alpha=a) for a in (0.05, 0.1, 0.15)
    }
    methods |= {
        (f"MC {a}", f"mc_every_visit {a}"): mc(alpha=a, visit="every")
        for a in (0.01, 0.02, 0.03, 0.04)
    }
    methods["first-visit MC 0.04", "mc_first_visit 0.04"] = mc(alpha=0.04)
    online, checked = {}, (10, 25, 50, 100)
    for (name, key), method in methods.items():
        online[name] = errors(sheet, mdp, truth, method, 100, sheet.runs(1000))
        for n in checked:
            sheet.mean(
                f"{name}: error after {n} episodes", online[name][:, n - 1], known[key][str(n)]
            )

    limits, sizes, runs = {"TD": td(), "MC": mc(visit="every")}, (5, *checked), sheet.runs(150)
    batch = {name: np.empty((runs, len(sizes))) for name in limits}
    for run, k in np.ndindex(runs, len(sizes)):
        log = tabrl.collect(mdp, "uniform", episodes=sizes[k], seed=sheet.seed * runs + run)
        for name, method in limits.items():
            batch[name][run, k] = rms(
                np.where(log.pairs.live, sheet.learn(log, method, discount=1).values, 0.5), truth
            )
    for name in limits:
        for n in checked:
            expected = known[f"batch_{name.lower()}"][str(n)]
            sheet.mean(
                f"batch {name}: error after {n} episodes", batch[name][:, sizes.index(n)], expected
            )
    _be_the_predictor(sheet)

    learned = {
        f"after episode {n}": sheet.learn(mdp, td(alpha=0.1), episodes=n).values[1:-1]
        for n in (1, 10, 100)
    }
    sheet.show(
        curves(
            "One run of TD",
            list("ABCDE"),
            learned | {"true": truth},
            xlabel="state",
            ylabel="value",
        ),
        curves(
            "Online, by step size",
            range(1, 101),
            online,
            xlabel="episodes",
            ylabel=RMS,
            ylim=(0, 0.3),
        ),
        curves("Batch updating", sizes, batch, xlabel="episodes", ylabel=RMS, ylim=(0, 0.3)),
    )


def _be_the_predictor(sheet: Sheet) -> None:
    """Example 6.4: one episode A, 0, B, 0, then six of B, 1 and one of B, 0."""
    import polars as pl

    steps = {
        "episode": [0, *range(8)],
        "state": list("ABBBBBBBB"),
        "reward": [0, 0, 1, 1, 1, 1, 1, 1, 0],
    }
    log = tabrl.Log.from_table(
        pl.DataFrame(steps | {"action": ["go"] * 9, "terminated": [False] + [True] * 8})
    )
    for name, method, expected in (
        ("TD", tabrl.TD(), (0.75, 0.75)),
        ("MC", tabrl.MonteCarloPrediction(), (0, 0.75)),
    ):
        values = sheet.learn(log, method, discount=1).values
        for state, value in zip("AB", expected):
            sheet.near(
                f"Example 6.4, batch {name}: V({state})", values[log.states.index(state)], value
            )


def sweep(
    sheet: Sheet, title: str, symbol: str, make: Callable[..., Any], known: Mapping[str, Any]
) -> Panel:
    """Check and draw the mean error of the first ten episodes on 19 states, for each known setting and step size.

    Every setting sees the same walks, since they all share the seed.
    """
    mdp, truth, lines = problems.random_walk(19), np.arange(-9, 10) / 10, {}
    for setting, answers in known.items():
        name = f"{symbol} = {setting}"
        expected = {float(alpha): answer for alpha, answer in answers.get("by_alpha", {}).items()}
        expected[answers["best_alpha"]] = answers["best"]
        error = {
            alpha: errors(sheet, mdp, truth, make(float(setting), alpha), 10, sheet.runs(300)).mean(
                axis=1
            )
            for alpha in {*expected, *([] if sheet.quick else ALPHAS)}
        }
        for alpha in sorted(expected):
            sheet.mean(f"{title}, {name}, α = {alpha}", error[alpha], expected[alpha])
        alphas = sorted(error)
        # Divergence is drawn as leaving the top.
        means = np.fmin([error[alpha].mean() for alpha in alphas], 2)
        lines[name] = np.interp(ALPHAS, alphas, means)
    return curves(
        title, ALPHAS, lines, xlabel="α", ylabel="RMS error, first 10 episodes", ylim=(0.13, 0.55)
    )


def n_step(sheet: Sheet) -> None:
    truth = tabrl.evaluate(problems.random_walk(19), "uniform", tol=1e-9).values[1:-1]
    sheet.near("true values", truth, np.arange(-9, 10) / 10)
    known = ANSWERS["random_walk_19"]["n_step"]
    sheet.show(
        sweep(sheet, "n-step TD", "n", lambda n, alpha: tabrl.NStepTD(n=int(n), alpha=alpha), known)
    )


def traces(sheet: Sheet) -> None:
    known = ANSWERS["random_walk_19"]
    for title, key, make in (
        (
            "Offline λ-return",
            "offline_lambda_return",
            lambda lam, alpha: tabrl.LambdaReturn(lam=lam, alpha=alpha),
        ),
        ("Accumulating traces", "accumulating", partial(_td_lambda, "accumulating")),
        ("True online TD(λ)", "true_online", partial(_td_lambda, "true-online")),
        ("Replacing traces", "replacing", partial(_td_lambda, "replacing")),
    ):
        sheet.show(sweep(sheet, title, "λ", make, known[key]))
    mdp, truth = problems.random_walk(19), np.arange(-9, 10) / 10
    unstable = {"Accumulating traces, λ = 0.9, α = 0.8": _td_lambda("accumulating", 0.9, 0.8)}
    for lam in map(float, known["accumulating"]):
        unstable[f"Summed λ-return, λ = {lam}, α = 0.4"] = tabrl.LambdaReturn(
            lam=lam, alpha=0.4, summed=True
        )
    for name, method in unstable.items():
        sheet.between(f"{name}: error", errors(sheet, mdp, truth, method, 10, 1000).mean(), low=1)


def _td_lambda(trace: Any, lam: float, alpha: float) -> Any:
    return tabrl.TDLambda(trace=trace, lam=lam, alpha=alpha)
