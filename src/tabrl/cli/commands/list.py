"""``tabrl list``."""

import dataclasses
from typing import Any

from tabrl.cli.output import Json, print_json, print_text
from tabrl.problems import CATALOGUE


def list_all(*, settings: bool = False, json: Json = False) -> None:
    """List the built-in problems, the methods and the schedules.

    Args:
        settings: Show the settings of each method and schedule, with their defaults.
    """
    from tabrl.learning.components.schedules import SCHEDULES
    from tabrl.learning.methods import METHODS as LEARNERS
    from tabrl.planning.methods.settings import METHODS as SOLVERS

    tables: dict[str, Any] = {"exact_methods": SOLVERS, "methods": LEARNERS, "schedules": SCHEDULES}
    describe = _settings if settings else _purpose
    sections = {"problems": CATALOGUE}
    sections |= {
        title: {name: describe(kind) for name, kind in table.items()}
        for title, table in tables.items()
    }
    if json:
        print_json(sections)
        return
    width = max(len(name) for entries in sections.values() for name in entries)
    print_text(
        "\n\n".join(
            "\n  ".join(
                [
                    title.replace("_", " ").capitalize(),
                    *(f"{k:{width}}  {v}" for k, v in entries.items()),
                ]
            )
            for title, entries in sections.items()
        )
    )


def _purpose(kind: Any) -> str:
    return (kind.__doc__ or "").partition("\n")[0].replace("``", "").rstrip(".:")


def _settings(kind: Any) -> str:
    return ", ".join(
        field.name if field.default is dataclasses.MISSING else f"{field.name}={field.default}"
        for field in dataclasses.fields(kind)
    )
