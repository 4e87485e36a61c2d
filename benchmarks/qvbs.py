"""Models of the Quantitative Verification Benchmark Set, solved by tabrl and by Storm.

Usage: python benchmarks/qvbs.py

Each question becomes a total reward, which is then also solved at discount 0.99. Both sides have
the same matrix and one thread, give a policy, and bound their error by 1e-6 of each value. The
models are in the folder qvbs of TABRL_DATA.
"""

import os
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import peers
import scipy.sparse as sp
import stormpy
from stormpy import environments
from timing import heading, line, timed

import tabrl

DISCOUNT = 0.99
PATIENCE = 1.0  # seconds after which a timing is not repeated


class Case(NamedTuple):
    file: str
    constants: str
    direction: str  # "min" or "max"
    reward: str | None  # the name of a reward, or None for the chance of reaching the goal
    goal: str
    published: float
    avoid: str | None = None  # states that count as failure


FIREWIRE = "firewire.false.prism", "delay=36,deadline=200"
CASES = {
    "consensus steps": Case("consensus.4.prism", "K=4", "max", "steps", '"finished"', 1083),
    "consensus disagree": Case(
        "consensus.4.prism", "K=4", "max", None, '"finished"&!"agree"', 0.15607306398806395
    ),
    "csma time": Case("csma.3-2.prism", "", "max", "time", '"all_delivered"', 105.21135384074029),
    "csma delivered": Case(
        "csma.4-2.prism",
        "",
        "max",
        None,
        '"all_delivered"',
        0.7764601493129573,
        '"collision_max_backoff"',
    ),
    "firewire longest": Case(*FIREWIRE, "max", "time", '"done"', 365),
    "firewire shortest": Case(*FIREWIRE, "min", "time", '"done"', 138.25),
    "firewire deadline": Case(
        "firewire_dl.prism", "delay=36,deadline=800", "min", None, "s=9", 0.939453125
    ),
    "wlan time": Case("wlan.4.prism", "COL=0", "max", "time", "s1=12 & s2=12", 3883.4978474255736),
    "wlan cost": Case("wlan.4.prism", "COL=0", "min", "cost", "s1=12 & s2=12", 7625),
    "zeroconf most": Case(
        "zeroconf.prism", "N=20,K=4,reset=false", "max", None, "l=4 & ip=1", 7.257432765695758e-07
    ),
    "zeroconf least": Case(
        "zeroconf.prism", "N=20,K=6,reset=false", "min", None, "l=4 & ip=1", 2.7502053305694086e-09
    ),
}


def build(case):
    """Return Storm's model and property, and the same task as a tabrl model."""
    path = f"[!({case.avoid}) U {case.goal}]" if case.avoid else f"[F {case.goal}]"
    operator = "P" if case.reward is None else f'R{{"{case.reward}"}}'
    program = stormpy.parse_prism_program(str(Path(os.environ["TABRL_DATA"], "qvbs", case.file)))
    properties = stormpy.parse_properties(f"{operator}{case.direction}=? {path}", program)
    if case.constants:
        program, properties = stormpy.instantiate_constants(program, case.constants, properties)
    model = stormpy.build_model(program, properties)
    n = model.nr_states
    matrix = model.transition_matrix

    def where(formula):
        found = stormpy.model_checking(model, stormpy.parse_properties(formula, program)[0])
        return np.isin(np.arange(n), list(found.get_truth_values_vector()))

    first = np.array([matrix.get_row_group_start(s) for s in range(n)] + [matrix.nr_rows])
    state = np.repeat(np.arange(n), np.diff(first))
    offsets = np.cumsum([0] + [len(matrix.get_row(row)) for row in range(matrix.nr_rows)])
    next_state, probability = map(np.array, zip(*((entry.column, entry.value) for entry in matrix)))
    P = sp.csr_array((probability, next_state, offsets), shape=(len(state), n))
    terminal = where(case.goal)
    reward = np.zeros(len(state))
    if case.reward is None:
        reward += P @ terminal
    else:
        rewards = model.get_reward_model(case.reward)
        if rewards.has_state_rewards:
            reward += np.array(rewards.state_rewards)[state]
        if rewards.has_state_action_rewards:
            reward += rewards.state_action_rewards
    if case.avoid:
        terminal |= where(case.avoid)
    reward[terminal[state]] = 0
    options = {
        "start": int(model.initial_states[0]),
        "terminal": terminal,
        "in_costs": case.direction == "min",
    }
    mdp = tabrl.MDP.from_pairs(
        state, np.arange(len(state)) - first[state], P, reward, discount=1, **options
    )
    return model, properties[0], mdp


def with_sink(mdp):
    """Return a discounted model for Storm's sound methods, in which any step may reach a goal."""
    n = len(mdp.states)
    P = sp.csr_array(
        (mdp.probability, mdp.next_state, mdp.first_outcome), shape=(len(mdp.pairs), n)
    )
    P = sp.hstack([mdp.discount * P, np.full((len(mdp.pairs), 1), 1 - mdp.discount)])
    goals = np.append(np.flatnonzero(~mdp.pairs.live), n)
    loops = sp.csr_array((np.ones(len(goals)), (np.arange(len(goals)), goals)))
    owner = np.append(mdp.pairs.state, goals)
    rows = np.argsort(owner, kind="stable")
    P = sp.vstack([P, loops], format="csr")[rows]
    P.sum_duplicates()
    reward = np.append(np.abs(mdp.reward), np.zeros(len(goals)))[rows]
    model = peers.storm_model(
        P, reward, np.searchsorted(owner[rows], np.arange(n + 2)), goals.tolist()
    )
    return model, stormpy.parse_property(f'R{"min" if mdp.in_costs else "max"}=? [F "goal"]')


def fastest(work):
    times = [timed(work)]
    while len(times) < 5 and sum(times) < PATIENCE:
        times.append(timed(work))
    return min(times)


def storm_seconds(model, question):
    """Return the time of the quicker of Storm's two sound settings, and its values."""
    optimistic = environments.sound()
    optimistic.solver().min_max().method = environments.MinMaxMethod.OPTIMISTIC_VALUE_ITERATION
    results = []

    def check(settings):
        results.append(
            stormpy.model_checking(model, question, environment=settings, extract_scheduler=True)
        )

    seconds = min(
        fastest(lambda settings=settings: check(settings))
        for settings in (environments.default(model), optimistic)
    )
    return seconds, results[-1]


def race(name, model, question, mdp, published=None):
    """Print one line, and return the lead."""
    theirs, answer = storm_seconds(model, question)
    solution = tabrl.solve(mdp, threads=1)
    ours = fastest(lambda: tabrl.solve(mdp, threads=1))
    reference = published or answer.get_value(int(mdp.start.argmax()))
    errors = abs(solution.start_value / reference - 1), solution.start_error_bound / reference
    line(
        name,
        f"{len(mdp.states):,}",
        theirs,
        ours,
        f"{theirs / ours:.1f}×",
        *(f"{error:.0e}" for error in errors),
    )
    return theirs / ours


def table(title, leads, reference):
    heading(title, f"Model|States|Storm, s|tabrl, s|Lead|Relative distance from {reference}|Proven")
    leads = list(leads)
    print(f"\nGeometric mean {statistics.geometric_mean(leads):.1f}×, least {min(leads):.1f}×.")


def main(cases):
    built = {name: build(case) for name, case in cases.items()}
    total = (race(name, *built[name], case.published) for name, case in cases.items())
    table("Outside models, discount 1", total, "the published value")
    discounted = {name: mdp.with_discount(DISCOUNT) for name, (_, _, mdp) in built.items()}
    table(
        f"Outside models, discount {DISCOUNT}",
        (race(name, *with_sink(mdp), mdp) for name, mdp in discounted.items()),
        "Storm's",
    )


if __name__ == "__main__":
    if "TABRL_DATA" not in os.environ:
        print("The outside models need TABRL_DATA.")
        sys.exit()
    main(CASES)
