"""Chapters 3 and 4: exact values and dynamic programming."""

from itertools import pairwise
from typing import Any

import numpy as np

import tabrl
from tabrl import problems
from tabrl.experiments.reproduce.panels import chart, curves
from tabrl.experiments.reproduce.sheet import ANSWERS, Sheet, all_optimal

TOL = 1e-9


def square(mdp: Any, values: Any) -> Any:
    """Lay out (states,) values by the two parts of the states."""
    side = round(len(values) ** 0.5)
    return np.array([[values[mdp.states.index((i, j))] for j in range(side)] for i in range(side)])


def gridworld_5x5(sheet: Sheet) -> None:
    mdp, known = problems.gridworld_5x5(), ANSWERS["gridworld_5x5"]
    random, best = tabrl.evaluate(mdp, "uniform", tol=TOL), tabrl.solve(mdp, tol=TOL)
    for name, result in {"random": random, "optimal": best}.items():
        sheet.near(f"{name} values", square(mdp, result.values), known[f"v_{name}"])
        sheet.near(
            f"{name} values, as printed",
            square(mdp, result.values),
            known["book"][f"v_{name}"],
            0.05,
        )
    sheet.near("the best cell, 10 / (1 − 0.9⁵)", best.values.max(), 10 / (1 - 0.9**5))
    moves = [row.split() for row in ("R URDL L URDL L", "UR U UL L L", *["UR U UL UL UL"] * 3)]
    wrong = [
        {a[0].upper() for a in best.optimal_actions((i, j))} != set(moves[i][j])
        for i, j in mdp.states
    ]
    sheet.near("cells with a wrong set of optimal moves", sum(wrong), 0, 0)
    sheet.show(
        chart("Random policy", mdp, random.values),
        chart("Optimal policies", mdp, best.values, all_optimal(best)),
    )


def gridworld_4x4(sheet: Sheet) -> None:
    mdp, known = problems.gridworld_4x4(), ANSWERS["gridworld_4x4"]
    best, sweeps = tabrl.solve(mdp, tol=TOL), {}
    for name, key, in_place in (
        ("two arrays", "jacobi", False),
        ("in place", "gauss_seidel", True),
    ):
        sweeps[name] = tabrl.evaluate(
            mdp, "uniform", tabrl.ValueIteration(in_place), tol=TOL, history=True
        ).history
        settled = next(
            k for k, sweep in enumerate(sweeps[name][1:], 1) if (sweep.change or 0) < 1e-4
        )
        sheet.near(
            f"sweeps to a change below 1e-4, {name}",
            settled,
            known["sweeps_until_change_below_1e-4"][key],
            0,
        )
    values = [sweep.values for sweep in sweeps["two arrays"]]

    def greedy(v: Any) -> dict[Any, dict[str, float]]:
        """Share each cell's probability among the moves that lead to the largest of ``v``."""
        policy = {}
        for cell in set(mdp.states) - set(mdp.terminal):
            ahead = {
                move: v[mdp.states.index(mdp.outcomes(cell, move)[0][1])] for move in mdp.actions
            }
            tied = [move for move, value in ahead.items() if value > max(ahead.values()) - 1e-7]
            policy[cell] = dict.fromkeys(tied, 1 / len(tied))
        return policy

    for k in (1, 2, 3, 10):
        sheet.near(
            f"values after sweep {k}", square(mdp, values[k]), known["jacobi_sweeps"][str(k)]
        )
        sheet.show(chart(f"Sweep {k}, and its greedy policy", mdp, values[k], greedy(values[k])))
    sheet.near("values in the limit", square(mdp, values[-1]), known["book"]["v_random"])
    sheet.near("optimal values", square(mdp, best.values), known["v_optimal"])
    is_optimal = (
        all(set(tied) <= set(best.optimal_actions(c)) for c, tied in greedy(v).items())
        for v in values
    )
    sheet.near(
        "first sweep whose greedy policy is optimal",
        next(k for k, yes in enumerate(is_optimal) if yes),
        3,
        0,
    )
    changes = {name: [sweep.change for sweep in history[1:181]] for name, history in sweeps.items()}
    sheet.show(
        chart("The limit", mdp, values[-1], greedy(values[-1])),
        curves(
            "Convergence",
            range(1, 181),
            changes,
            xlabel="sweep",
            ylabel="largest change",
            yscale="log",
        ),
    )


def car_rental(sheet: Sheet) -> None:
    mdp, known = problems.car_rental(), ANSWERS["car_rental"]
    idle = dict.fromkeys(mdp.states, 0)
    best = tabrl.solve(mdp, tabrl.PolicyIteration(), tol=TOL, warm_start=idle, history=True)
    policies = [tabrl.evaluate(mdp, idle).policy]
    for step in best.history:
        if step.policy is not None and (step.policy.indices != policies[-1].indices).any():
            policies.append(step.policy)
    lots = {"xlabel": "cars at the second lot", "ylabel": "cars at the first lot"}
    sheet.near("policies visited", len(policies), known["book"]["policies"], 0)
    for k, ((old, new), changed) in enumerate(
        zip(pairwise(policies), known["states_changed_per_improvement"]), 1
    ):
        sheet.near(
            f"states changed by improvement {k}", (old.indices != new.indices).sum(), changed, 0
        )
    for k, (policy, expected) in enumerate(
        zip(policies, known["v_at_0_0_and_10_10_and_20_20_per_policy"])
    ):
        result = tabrl.evaluate(mdp, policy, tol=TOL)
        sheet.near(
            f"policy {k} at 0, 10 and 20 cars a lot",
            [result.value((n, n)) for n in (0, 10, 20)],
            expected,
        )
        sheet.show(chart(f"Policy {k}: cars to move", mdp, policy=policy, **lots))
    sheet.near("optimal values", square(mdp, best.values), known["v_optimal"])
    sheet.near(
        "optimal moves",
        square(mdp, [best.policy[state] for state in mdp.states]),
        known["policy"],
        0,
    )
    sheet.near(
        "smallest margin of the best move",
        np.diff(np.sort(best.q)[:, -2:]).min(),
        known["smallest_action_gap"],
    )
    sheet.show(chart("Optimal values", mdp, best.values, **lots))


def gambler(sheet: Sheet) -> None:
    capital, known = np.arange(1, 100), ANSWERS["gambler"]
    best = {p: tabrl.solve(problems.gambler(p), tol=TOL) for p in (0.25, 0.4, 0.55)}
    stakes = {p: [sorted(best[p].optimal_actions(s)) for s in capital] for p in (0.25, 0.4)}
    for p, solution in best.items():
        sheet.near(f"p = {p}: values", solution.values[capital], known[str(p)]["v_capital_1_to_99"])
    for p, optimal in stakes.items():
        sheet.near(
            f"p = {p}: states with tied stakes", sum(len(tied) > 1 for tied in optimal), 72, 0
        )
        sheet.near(
            f"p = {p}: largest optimal stake",
            list(map(max, optimal)),
            np.minimum(capital, 100 - capital),
            0,
        )
    for s, expected in {50: [50], 51: [1, 49], 64: [11, 14, 36]}.items():
        sheet.near(
            f"p = 0.4: wrong stakes at {s}", len(set(stakes[0.4][s - 1]) ^ set(expected)), 0, 0
        )
    smallest, saw_tooth = list(map(min, stakes[0.4])), np.minimum(capital % 25, -capital % 25)
    saw_tooth[[24, 49, 74]] = 25, 50, 25
    sheet.near("p = 0.4: smallest optimal stake", smallest, saw_tooth, 0)
    k = 0.45 / 0.55
    sheet.near(
        "p = 0.55: values of timid play",
        best[0.55].values[capital],
        (1 - k**capital) / (1 - k**100),
    )
    values = {f"p = {p}": solution.values[capital] for p, solution in best.items()}
    sheet.show(
        curves(
            "Optimal values", capital, values, xlabel="capital", ylabel="chance of reaching 100"
        ),
        curves(
            "Smallest optimal stake at p = 0.4",
            capital,
            {"": smallest},
            xlabel="capital",
            ylabel="stake",
        ),
    )
