"""``tabrl solve``."""

from itertools import chain
from pathlib import Path

import tabrl
from tabrl.cli.options.criteria import (
    CriterionOptions,
    LimitOptions,
    fields_of,
    save_by_step,
    setting_notes,
)
from tabrl.cli.options.files import SourceOptions, files_read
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
    by_step: Path | None = None,
    plot: Plot = None,
    json: Json = False,
    rows: Rows = ROWS,
    threads: Threads = None,
    criterion: CriterionOptions | None = None,
    limits: LimitOptions | None = None,
    options: SourceOptions | None = None,
) -> None:
    """Find the best policy of a model, and prove how close its values are.

    Args:
        model: A table or workbook, a matrix for each action as in run=run.csv,fix=fix.csv, a .tabrl
            file, a built-in name, gym:ID or my_model.py:name.
        method: An exact method, such as policy-iteration:evaluation=direct. The default adapts to
            the model.
        out: Save the policy and its values as a table (.csv, .tsv, .xlsx, .parquet), a page to
            send (.html), or everything (.tabrl).
        by_step: Save a horizon's measures and shares, with a row for each step, as a table.
    """
    criterion = criterion or CriterionOptions()
    solver = exact_method(method) if method else None
    inputs = [*files_read(model, options), *criterion.files_read()]
    check_out(out, *inputs)
    criterion.check_by_step(by_step, out, *inputs)
    check_plot(plot)
    limited = (limits or LimitOptions()).keywords()
    mdp = criterion.model(model, discount, options, chain.from_iterable(limited.values()))
    solution = tabrl.solve(mdp, solver, threads=threads, **criterion.keywords(options), **limited)
    save_by_step(solution, by_step)
    notes = setting_notes(solution)
    report(
        solution, lambda: fields_of(solution), json=json, out=out, plot=plot, rows=rows, notes=notes
    )
