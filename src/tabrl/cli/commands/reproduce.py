"""``tabrl reproduce``."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tabrl._core.paths import as_path
from tabrl.cli.output import WHOLE, Json, print_json, print_text
from tabrl.errors import InputError
from tabrl.experiments import reproduce as textbook

if TYPE_CHECKING:
    from tabrl.experiments.reproduce.sheet import Sheet

SOFTWARE = "tabrl reproduce"
MARKS = {
    ".png": SOFTWARE,
    ".csv": "check,expected,low,high,measured,passed",
}  # near the start of the files it writes


def reproduce(
    name: str | None = None,
    /,
    *,
    out: Path | None = None,
    seed: Annotated[int, WHOLE] = 0,
    quick: bool = False,
    json: Json = False,
) -> int:
    """Rerun an experiment of the textbook, and check what it measures against what is expected.

    The exit code is 1 if any check fails.

    Args:
        name: An experiment, or "all". Leave it out to list them.
        out: A folder for each experiment's figure, NAME.png, and table, NAME.csv.
        seed: It decides every random draw.
        quick: Take as few runs as the tolerances allow.
    """
    if name is None:
        if json:
            print_json(textbook.EXPERIMENTS)
        else:
            print_text(
                "\n".join(f"{each:22}{title}" for each, title in textbook.EXPERIMENTS.items())
            )
        return 0
    names, sheets = list(textbook.EXPERIMENTS) if name == "all" else [name], []
    for each in names:
        textbook.check_name(each)
        if out is not None:
            _check_free(as_path(out), each)
    for each in names:
        sheets.append(sheet := textbook.reproduce(each, seed=seed, quick=quick))
        if not json:
            print_text(f"{sheet!r}\n")
        if out is not None:
            _save(sheet, as_path(out))

    failed = [f"  {sheet.name}: {check.check}" for sheet in sheets for check in sheet.failures]
    if json:
        tables = {
            sheet.name: [check._asdict() | {"passed": check.passed} for check in sheet.checks]
            for sheet in sheets
        }
        print_json({"passed": not failed, "seed": seed, "experiments": tables})
    else:
        total = sum(len(sheet.checks) for sheet in sheets)
        print_text(
            "\n".join([f"{len(failed)} of {total} checks FAILED:", *failed])
            if failed
            else f"All {total} checks pass."
        )
    print(
        f"Wrote the figures and tables to {out}." if out else "For the figures, add --out FOLDER.",
        file=sys.stderr,
    )
    return int(bool(failed))


def _check_free(folder: Path, name: str) -> None:
    """Refuse, before any work is done, to replace a file that this command did not write."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out takes a folder, and {folder} is a file.")
    for suffix, mark in MARKS.items():
        if (path := folder / f"{name}{suffix}").exists():
            with path.open("rb") as file:
                if mark.encode() not in file.read(256):
                    raise InputError(
                        f"{path} exists, and {SOFTWARE} did not write it. Move it, or change --out."
                    )


def _save(sheet: "Sheet", folder: Path) -> None:
    from tabrl.display.style import save_figure
    from tabrl.io.tables.writer import write_table

    write_table(sheet.to_frame(), folder / f"{sheet.name}.csv")
    save_figure(
        sheet.figure(), folder / f"{sheet.name}.png", dpi=120, metadata={"Software": SOFTWARE}
    )
