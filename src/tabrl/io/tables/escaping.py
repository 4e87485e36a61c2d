"""Apostrophes that carry text through a spreadsheet unharmed, and their removal on reading.

Text that a spreadsheet would run as a formula gets one in front: ``'=SUM(A1)``. Text that is empty
or has spaces at an end, which reading would trim, gets one on each side: ``' X O'``. Text that
already looks guarded is guarded again.
"""

import polars as pl

_FORMULA = r"(?s)^'*[=+\-@]."
_NUMBER = r"^[+-][0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?$"
_PADDED = r"^'*(\s|$)|\s'*$"


def guard(text: pl.Expr, *, formulas: bool) -> pl.Expr:
    """Add the apostrophes. ``formulas`` is for text files, whose cells have no types."""
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER) & formulas
    return (
        pl.when(text.str.contains(_PADDED))
        .then("'" + text + "'")
        .when(is_formula)
        .then("'" + text)
        .otherwise(text)
    )


def unguard(text: pl.Expr, *, formulas: bool) -> pl.Expr:
    """Undo ``guard``."""
    is_guarded = text.str.starts_with("'")
    inside = text.str.slice(1)
    return (
        pl.when(is_guarded & inside.str.ends_with("'") & text.str.contains(_PADDED))
        .then(inside.str.strip_suffix("'"))
        .when(is_guarded & text.str.contains(_FORMULA) & formulas)
        .then(inside)
        .otherwise(text)
    )
