"""``tabrl evaluate``."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import tabrl
from tabrl.cli.options.criteria import CriterionOptions, fields_of, save_by_step, setting_notes
from tabrl.cli.options.files import SourceOptions, files_read
from tabrl.cli.options.sources import load_policy
from tabrl.cli.options.specs import exact_method
from tabrl.cli.output import (
    ROWS,
    Discount,
    Json,
    Plot,
    Rows,
    Threads,
    attributes,
    by_state,
    check_out,
    check_plot,
    report,
)
from tabrl.errors import Error

if TYPE_CHECKING:
    from tabrl.planning.results import Evaluation, Solution


def evaluate(
    model: str,
    policy: str,
    *,
    discount: Discount = None,
    method: str | None = None,
    visits: bool = False,
    out: Path | None = None,
    by_step: Path | None = None,
    plot: Plot = None,
    json: Json = False,
    rows: Rows = ROWS,
    threads: Threads = None,
    criterion: CriterionOptions | None = None,
    options: SourceOptions | None = None,
) -> None:
    """Find the exact value of a policy, and how much the best policy would do better.

    This needs a model. For a simulator, or to tune a rule's parameters, see `tabrl rollout`.

    Args:
        model: A table, a .tabrl file, a built-in name, gym:ID or my_model.py:name.
        policy: A table, a .tabrl file, my_policy.py:name, uniform or optimal.
        method: An exact method, such as policy-iteration:evaluation=direct.
        visits: Also give the chance that an episode ends, its expected length and, in JSON, each
            state's visits.
        out: Save the values as a table (.csv, .tsv, .xlsx, .parquet), a page to send (.html), or
            everything (.tabrl).
        by_step: Save a horizon's measures and shares, with a row for each step, as a table.
    """
    criterion = criterion or CriterionOptions()
    solver = exact_method(method) if method else None
    inputs = [*files_read(model, options), policy, *criterion.files_read()]
    check_out(out, *inputs)
    criterion.check_by_step(by_step, out, *inputs)
    check_plot(plot)
    mdp = criterion.model(model, discount, options)
    keywords = criterion.keywords(options)
    keywords["threads"] = threads
    if policy == "optimal":  # the best policy, to which evaluating then adds any ε
        without_epsilon = {name: value for name, value in keywords.items() if name != "epsilon"}
        given = tabrl.solve(mdp, **without_epsilon).policy
    else:
        has_horizon = (criterion.horizon or mdp.horizon) is not None
        given = load_policy(policy, mdp, options, per_step=has_horizon)
    result = tabrl.evaluate(mdp, given, solver, **keywords)
    save_by_step(result, by_step)

    facts: dict[str, object] = {}
    notes = setting_notes(result)
    try:
        best = tabrl.solve(mdp, **keywords)
    except Error as error:  # a policy can have a value where the best has none
        notes.append(f"There is no best policy to compare with. {error}")
    else:
        gap = _proven_gap(result, best)
        facts["optimal_start_value"] = best.start_value
        if math.isfinite(best.start_value):
            facts["possible_saving" if result.mdp.in_costs else "possible_gain"] = gap
        if result.mdp.unit == "cost" and 0 < gap <= result.start_value < math.inf:
            percent = 100 * gap / result.start_value
            notes.insert(0, f"The best policy costs {percent:.3g}% less. See `tabrl solve`.")
    if visits:
        facts |= attributes(result, "ending_chance", "episode_length")

    def fields() -> dict[str, object]:
        all_fields = fields_of(result) | facts
        if visits:
            all_fields["visits"] = by_state(mdp.states, result.visits)
        return all_fields

    report(result, fields, json=json, out=out, plot=plot, rows=rows, facts=facts, notes=notes)


def _proven_gap(result: "Evaluation", best: "Solution") -> float:
    """Return how much better the best policy is, or 0 if that is within the error bounds."""
    gap = result.mdp.sign * (best.start_value - result.start_value)
    return gap if gap > best.start_error_bound + result.start_error_bound else 0.0
