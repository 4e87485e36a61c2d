"""``tabrl fit``."""

from pathlib import Path

import tabrl
from tabrl._core.paths import is_archive
from tabrl.cli.options.files import LogFileOptions, Repeated, files_read
from tabrl.cli.options.sources import log_arguments
from tabrl.cli.output import Json, Rows, check_out, report
from tabrl.errors import InputError


def fit(
    log: str,
    /,
    *,
    discount: float,
    out: Path | None = None,
    start: str | None = None,
    terminal: Repeated = (),
    rows: Rows = 20,
    json: Json = False,
    options: LogFileOptions | None = None,
) -> None:
    """Fit a model to a log, by counting the outcomes of each state and action that it shows.

    Args:
        log: A table with the columns state, action, reward or cost, and episode or next_state.
        discount: The discount per step, from 0 to 1.
        out: Write the model to a .tabrl file, or only its outcomes to a table.
        start: The state in which episodes start. The default is where those of the log do.
        terminal: A state that ends the episode. Repeat it for others.
    """
    check_out(out, *files_read(log, options))
    file, reading = log_arguments(log, options)
    model = tabrl.MDP.from_log(file, discount=discount, start=start, terminal=terminal, **reading)
    if model.horizon is not None and out is not None and not is_archive(out):
        raise InputError("A table cannot hold the model's horizon. Write it to a .tabrl file.")
    fields = {name: getattr(model, name) for name in ("discount", "horizon", "fitted_to", "notes")}
    fields |= {"states": list(model.states), "actions": list(model.actions), "out": out}
    report(model, lambda: fields, json=json, out=out, rows=rows)
