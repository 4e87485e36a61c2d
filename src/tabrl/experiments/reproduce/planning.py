"""Chapters 3 and 4: exact values and dynamic programming."""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

import tabrl
from tabrl import problems
from tabrl._core.aliases import Label
from tabrl._core.arrays import AnyArray, Floats
from tabrl.experiments.reproduce.panels import chart, curves
from tabrl.experiments.reproduce.sheet import ANSWERS, TOL, Sheet, all_optimal, evenly
from tabrl.model.mdp import MDP

# The initials of the optimal moves in each cell of Figure 3.5.
OPTIMAL_MOVES = (
    ("R", "URDL", "L", "URDL", "L"),
    ("UR", "U", "UL", "L", "L"),
    ("UR", "U", "UL", "UL", "UL"),
    ("UR", "U", "UL", "UL", "UL"),
    ("UR", "U", "UL", "UL", "UL"),
)
TIE = 1e-7  # values this near are equal, but for the solver's error


def square(mdp: MDP, values: ArrayLike) -> AnyArray:
    """Lay out (states,) values by the two parts of the states."""
    side = range(math.isqrt(len(mdp.states)))
    states = [[mdp.states.index((i, j)) for j in side] for i in side]
    return np.take(values, states)


def gridworld_5x5(sheet: Sheet) -> None:
    mdp = problems.gridworld_5x5()
    known = ANSWERS["gridworld_5x5"]
    random = tabrl.evaluate(mdp, "uniform", tol=TOL)
    best = tabrl.solve(mdp, tol=TOL)
    for name, result in {"random": random, "optimal": best}.items():
        values = square(mdp, result.values)
        sheet.near(f"{name} values", values, known[f"v_{name}"])
        sheet.near(f"{name} values, as printed", values, known["book"][f"v_{name}"], 0.05)
    sheet.near("the best cell, 10 / (1 − 0.9⁵)", best.values.max(), 10 / (1 - 0.9**5))

    wrong = 0
    for i, j in np.ndindex(5, 5):
        initials = {str(move)[0].upper() for move in best.optimal_actions((i, j))}
        wrong += initials != set(OPTIMAL_MOVES[i][j])
    sheet.equal("cells with a wrong set of optimal moves", wrong, 0)
    sheet.show(chart("Random policy", mdp, random.values))
    sheet.show(chart("Optimal policies", mdp, best.values, all_optimal(best)))


def gridworld_4x4(sheet: Sheet) -> None:
    mdp = problems.gridworld_4x4()
    known = ANSWERS["gridworld_4x4"]
    best = tabrl.solve(mdp, tol=TOL)
    histories = {}
    for name, key, in_place in ("two arrays", "jacobi", False), ("in place", "gauss_seidel", True):
        method = tabrl.ValueIteration(in_place)
        history = tabrl.evaluate(mdp, "uniform", method, tol=TOL, history=True).history
        settled = next(k for k, sweep in enumerate(history[1:], 1) if (sweep.change or 0) < 1e-4)
        expected = known["sweeps_until_change_below_1e-4"][key]
        sheet.equal(f"sweeps to a change below 1e-4, {name}", settled, expected)
        histories[name] = history

    values = [sweep.values for sweep in histories["two arrays"]]
    for k in (1, 2, 3, 10):
        expected = known["jacobi_sweeps"][str(k)]
        sheet.near(f"values after sweep {k}", square(mdp, values[k]), expected)
        policy = _greedy(mdp, values[k])
        sheet.show(chart(f"Sweep {k}, and its greedy policy", mdp, values[k], policy))
    sheet.near("values in the limit", square(mdp, values[-1]), known["book"]["v_random"])
    sheet.near("optimal values", square(mdp, best.values), known["v_optimal"])

    def greedy_is_optimal(v: Floats) -> bool:
        choices = _greedy(mdp, v).items()
        return all(set(moves) <= set(best.optimal_actions(cell)) for cell, moves in choices)

    first_optimal = next(k for k, v in enumerate(values) if greedy_is_optimal(v))
    sheet.equal("first sweep whose greedy policy is optimal", first_optimal, 3)
    sheet.show(chart("The limit", mdp, values[-1], _greedy(mdp, values[-1])))

    sweeps = range(1, 181)
    changes = {
        name: np.array([history[k].change for k in sweeps]) for name, history in histories.items()
    }
    axes = {"xlabel": "sweep", "ylabel": "largest change", "yscale": "log"}
    sheet.show(curves("Convergence", sweeps, changes, axes))


def _greedy(mdp: MDP, values: Floats) -> dict[Label, dict[Label, float]]:
    """Share each cell's probability among the moves that lead to the largest value."""

    def value_after(cell: Label, move: Label) -> float:
        next_cell = mdp.outcomes(cell, move)[0][1]  # of the move's only outcome
        return values[mdp.states.index(next_cell)]

    policy = {}
    for cell in set(mdp.states) - set(mdp.terminal):
        ahead = {move: value_after(cell, move) for move in mdp.actions}
        largest = max(ahead.values())
        policy[cell] = evenly([move for move, value in ahead.items() if value > largest - TIE])
    return policy


def car_rental(sheet: Sheet) -> None:
    mdp = problems.car_rental()
    known = ANSWERS["car_rental"]
    idle = dict.fromkeys(mdp.states, 0)
    best = tabrl.solve(mdp, tabrl.PolicyIteration(), tol=TOL, warm_start=idle, history=True)
    policies = [tabrl.evaluate(mdp, idle).policy]
    for step in best.history:
        if step.policy is not None and (step.policy.indices != policies[-1].indices).any():
            policies.append(step.policy)

    sheet.equal("policies visited", len(policies), known["book"]["policies"])
    changes = [(old.indices != new.indices).sum() for old, new in pairwise(policies)]
    known_changes = known["states_changed_per_improvement"]
    for k, (changed, expected) in enumerate(zip(changes, known_changes), 1):
        sheet.equal(f"states changed by improvement {k}", changed, expected)

    axes = {"xlabel": "cars at the second lot", "ylabel": "cars at the first lot"}
    known_values = known["v_at_0_0_and_10_10_and_20_20_per_policy"]
    for k, (policy, expected) in enumerate(zip(policies, known_values)):
        result = tabrl.evaluate(mdp, policy, tol=TOL)
        values = [result.value((cars, cars)) for cars in (0, 10, 20)]
        sheet.near(f"policy {k} at 0, 10 and 20 cars a lot", values, expected)
        sheet.show(chart(f"Policy {k}: cars to move", mdp, policy=policy, axes=axes))

    moves = [best.policy[state] for state in mdp.states]
    margins = np.diff(np.sort(best.q)[:, -2:])  # of each state's best move over its second best
    sheet.near("optimal values", square(mdp, best.values), known["v_optimal"])
    sheet.equal("optimal moves", square(mdp, moves), known["policy"])
    sheet.near("smallest margin of the best move", margins.min(), known["smallest_action_gap"])
    sheet.show(chart("Optimal values", mdp, best.values, axes=axes))


def gambler(sheet: Sheet) -> None:
    known = ANSWERS["gambler"]
    capital = np.arange(1, 100)
    best = {p: tabrl.solve(problems.gambler(p), tol=TOL) for p in (0.25, 0.4, 0.55)}
    for p, solution in best.items():
        sheet.near(f"p = {p}: values", solution.values[capital], known[str(p)]["v_capital_1_to_99"])

    # Against the odds, staking all that is needed is optimal, but often not alone.
    stakes = {p: [np.array(best[p].optimal_actions(s)) for s in capital] for p in (0.25, 0.4)}
    bold_play = np.minimum(capital, 100 - capital)
    for p, optimal in stakes.items():
        sheet.equal(f"p = {p}: states with tied stakes", sum(len(tied) > 1 for tied in optimal), 72)
        sheet.equal(f"p = {p}: largest optimal stake", [tied.max() for tied in optimal], bold_play)
    for s, expected in {50: {50}, 51: {1, 49}, 64: {11, 14, 36}}.items():
        sheet.equal(f"p = 0.4: wrong stakes at {s}", len(set(stakes[0.4][s - 1]) ^ expected), 0)

    smallest = [tied.min() for tied in stakes[0.4]]
    saw_tooth = np.minimum(capital % 25, -capital % 25)  # the way to the nearest multiple of 25
    saw_tooth = np.where(saw_tooth == 0, bold_play, saw_tooth)
    sheet.equal("p = 0.4: smallest optimal stake", smallest, saw_tooth)

    # With the odds, staking 1 is optimal, and its value is that of the gambler's ruin.
    odds = 0.45 / 0.55
    timid_play = (1 - odds**capital) / (1 - odds**100)
    sheet.near("p = 0.55: values of timid play", best[0.55].values[capital], timid_play)

    values = {f"p = {p}": solution.values[capital] for p, solution in best.items()}
    axes = {"xlabel": "capital", "ylabel": "chance of reaching 100"}
    sheet.show(curves("Optimal values", capital, values, axes))
    axes = {"xlabel": "capital", "ylabel": "stake"}
    sheet.show(curves("Smallest optimal stake at p = 0.4", capital, {"": smallest}, axes))
