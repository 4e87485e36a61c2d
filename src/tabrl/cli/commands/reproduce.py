"""``tabrl reproduce``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tabrl._core.paths import as_path
from tabrl.cli.output import WHOLE, Json, print_json, print_text, say
from tabrl.errors import InputError
from tabrl.experiments import reproduce as textbook

if TYPE_CHECKING:
    from tabrl.experiments.reproduce.sheet import Sheet

SOFTWARE = "tabrl reproduce"
# By these, near their start, the command knows the files that it wrote.
MARKS = {".png": SOFTWARE, ".csv": "check,expected,low,high,measured,passed"}
MARK_BYTES = 256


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
        _list_experiments(json)
        return 0
    names = list(textbook.EXPERIMENTS) if name == "all" else [name]
    folder = None if out is None else as_path(out)
    for each in names:
        textbook.check_name(each)
        if folder is not None:
            _check_free(folder, each)

    sheets = []
    for each in names:
        sheet = textbook.reproduce(each, seed=seed, quick=quick)
        sheets.append(sheet)
        if not json:
            print_text(f"{sheet!r}\n")
        if folder is not None:
            _save(sheet, folder)

    passed = not any(sheet.failures for sheet in sheets)
    if json:
        tables = {sheet.name: [check.row() for check in sheet.checks] for sheet in sheets}
        print_json({"passed": passed, "seed": seed, "experiments": tables})
    else:
        print_text(_tally(sheets))
    if out is None:
        say("For the figures, add --out FOLDER.")
    else:
        say(f"Wrote the figures and tables to {out}.")
    return 0 if passed else 1


def _list_experiments(json: bool) -> None:
    if json:
        print_json(textbook.EXPERIMENTS)
    else:
        print_text("\n".join(f"{name:22}{title}" for name, title in textbook.EXPERIMENTS.items()))


def _tally(sheets: "list[Sheet]") -> str:
    total = sum(len(sheet.checks) for sheet in sheets)
    failed = [f"  {sheet.name}: {check.check}" for sheet in sheets for check in sheet.failures]
    if not failed:
        return f"All {total} checks pass."
    return "\n".join([f"{len(failed)} of {total} checks FAILED:", *failed])


def _check_free(folder: Path, name: str) -> None:
    """Refuse, before any work is done, to replace a file that this command did not write."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out takes a folder, and {folder} is a file.")
    for suffix, mark in MARKS.items():
        path = folder / f"{name}{suffix}"
        if not path.exists():
            continue
        with path.open("rb") as file:
            start = file.read(MARK_BYTES)
        if mark.encode() not in start:
            raise InputError(
                f"{path} exists, and {SOFTWARE} did not write it. Move it, or change --out."
            )


def _save(sheet: "Sheet", folder: Path) -> None:
    from tabrl.display.style import save_figure
    from tabrl.io.tables.writer import write_table

    write_table(sheet.to_frame(), folder / f"{sheet.name}.csv")
    picture = folder / f"{sheet.name}.png"
    save_figure(sheet.figure(), picture, dpi=120, metadata={"Software": SOFTWARE})
