"""``tabrl solve``."""

from pathlib import Path

import tabrl
from tabrl.cli.options.criteria import CriterionOptions, fields_of, setting_notes
from tabrl.cli.options.files import SourceOptions
from tabrl.cli.options.specs import exact_method
from tabrl.cli.output import (
    ROWS,
    Discount,
    Json,
    Plot,
    Rows,
    Threads,
    check_out,
    check_plot,
    report,
)


def solve(
    model: str,
    *,
    discount: Discount = None,
    method: str | None = None,
    out: Path | None = None,
    plot: Plot = None,
    json: Json = False,
    rows: Rows = ROWS,
    threads: Threads = None,
    criterion: CriterionOptions | None = None,
    options: SourceOptions | None = None,
) -> None:
    """Find the best policy of a model, and prove how close its values are.

    Args:
        model: A table, a .tabrl file, a built-in name, gym:ID or my_model.py:name.
        method: An exact method, such as policy-iteration:evaluation=direct. The default adapts to
            the model.
        out: Save the policy and its values as a table (.csv, .tsv, .xlsx, .parquet), or everything
            (.tabrl).
    """
    criterion = criterion or CriterionOptions()
    solver = exact_method(method) if method else None
    check_out(out, model, criterion.terminal_values)
    check_plot(plot)
    mdp = criterion.model(model, discount, options)
    solution = tabrl.solve(mdp, solver, threads=threads, **criterion.keywords(options))
    notes = setting_notes(solution)
    report(
        solution, lambda: fields_of(solution), json=json, out=out, plot=plot, rows=rows, notes=notes
    )
