"""Write the page that suits a result."""

import functools
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

import tabrl
from tabrl._core.summary import Summary
from tabrl.display import page
from tabrl.pages import logs, models
from tabrl.pages.parts import ROWS, Parts


class Described(Protocol):
    def describe(self, rows: int) -> Summary: ...


def write_result(
    result: Described,
    path: Path,
    describe: Callable[[int], Summary] | None = None,
    inputs: Mapping[str, object] | None = None,
) -> None:
    """Write a result's page. A command's ``describe`` adds its own findings to the result's."""
    summary = (describe or result.describe)(ROWS)
    made_by = {**(inputs or {}), "program": f"tabrl {tabrl.__version__}"}
    with warnings.catch_warnings():
        # A label that the pictures' font cannot show is still in the tables.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        parts = list(_parts(result, summary))
    parts += [page.heading("How this page was made"), page.table(Summary("", made_by))]
    page.write_page(path, summary.title, parts)


@functools.singledispatch
def _parts(result: Described, summary: Summary) -> Parts:
    """Yield what prints, for a result that has no page of its own."""
    yield page.table(summary)


for parts_of in (
    models.values_page,
    models.sensitivity_page,
    models.variation_page,
    logs.estimate_page,
    logs.improvement_page,
    logs.candidates_page,
):
    _parts.register(parts_of)  # for the type of its first argument
