"""``tabrl list``."""

import dataclasses

from tabrl.cli.output import Json, print_json, print_text
from tabrl.problems import CATALOGUE


def list_all(*, settings: bool = False, json: Json = False) -> None:
    """List the built-in problems, the methods, the schedules and the features.

    Args:
        settings: Show the settings of each method and schedule, with their defaults.
    """
    from tabrl.learning.approximation.bases import BASES
    from tabrl.learning.components.schedules import SCHEDULES
    from tabrl.learning.methods import METHODS as LEARNERS
    from tabrl.planning.methods.settings import METHODS as SOLVERS

    describe = _settings if settings else _purpose
    sections = {
        "problems": CATALOGUE,
        "exact_methods": {name: describe(kind) for name, kind in SOLVERS.items()},
        "methods": {name: describe(kind) for name, kind in LEARNERS.items()},
        "schedules": {name: describe(kind) for name, kind in SCHEDULES.items()},
        "features": {name: describe(kind) for name, kind in BASES.items()},
    }
    if json:
        print_json(sections)
        return

    width = max(len(name) for entries in sections.values() for name in entries)
    paragraphs = []
    for title, entries in sections.items():
        heading = title.replace("_", " ").capitalize()
        lines = [f"  {name:{width}}  {text}" for name, text in entries.items()]
        paragraphs.append("\n".join([heading, *lines]))
    print_text("\n\n".join(paragraphs))


def _purpose(kind: type) -> str:
    """Return the first line of a class's docstring, as plain text."""
    first_line = (kind.__doc__ or "").partition("\n")[0]
    return first_line.replace("``", "").rstrip(".:")


def _settings(kind: type) -> str:
    return ", ".join(
        field.name if field.default is dataclasses.MISSING else f"{field.name}={field.default}"
        for field in dataclasses.fields(kind)
    )
