"""The folder of a saved study: what it is, its finished parts, and its tables and pictures."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from tabrl._core.arrays import AnyArray
from tabrl._core.paths import PathLike, as_path, atomic_path
from tabrl.errors import InputError, listing
from tabrl.io.archive.format import read_archive, write_archive

type Record = dict[str, Any]  # a study's settings, seed and versions, as JSON holds them

RECORD = "study.json"
ARCHIVE = "study.tabrl"
FIGURE = "figure.png"
REPORT = "report.html"
TABLES = ("summary.csv", "best.csv", "differences.csv", "curves.csv", "runs.csv")
RESULTS = (ARCHIVE, *TABLES, FIGURE, REPORT)
PARTS = "parts"
_PART_FILE = re.compile(r"(?P<key>[0-9a-f]{32})-(?P<start>\d+)-(?P<stop>\d+)\.tabrl")


class Folder:
    """A folder claimed for one study.

    Files of another study, or of the user's, stop the claim unless ``overwrite`` is set.
    """

    def __init__(self, path: PathLike, record: Record, *, overwrite: bool) -> None:
        self.path = as_path(path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(
                f"Cannot save a study in {self.path}: it is a file, and a study needs a folder."
            )
        owner = self._owner()
        if owner == record["fingerprint"] and not overwrite:
            return

        taken = [name for name in (RECORD, *RESULTS) if (self.path / name).exists()]
        if taken and not overwrite:
            contents = "a study of other inputs or versions"
            if owner is None:
                contents = f"{listing(taken)} already"
            raise InputError(
                f"{self.path} holds {contents}. "
                "Choose another folder, or replace that with overwrite=True."
            )
        for name in set(taken) - {RECORD}:
            (self.path / name).unlink()
        with atomic_path(self.path / RECORD) as scratch:
            scratch.write_text(json.dumps(record, indent=2, ensure_ascii=False) + "\n", "utf-8")

    def write_result(self, name: str, write: Callable[[Path], object]) -> None:
        """Write a file unless an earlier save of this study did. The user may have edited that."""
        if not (self.path / name).exists():
            write(self.path / name)

    def read_study(self) -> object:
        """Return the study that was saved here, or None if it is missing or damaged."""
        try:
            return read_archive(self.path / ARCHIVE)
        except InputError:
            return None

    def write_part(self, name: str, arrays: Mapping[str, AnyArray]) -> None:
        write_archive(arrays, self._part_file(name))

    def read_part(self, name: str) -> dict[str, AnyArray] | None:
        """Return the arrays of a finished part, or None if it is missing or damaged."""
        try:
            return read_archive(self._part_file(name))
        except InputError:
            return None

    def stored_runs(self, key: str) -> list[range]:
        """Return the runs of each finished part of one variant, in order."""
        files = (self.path / PARTS).glob(f"{key}-*")
        matches = (_PART_FILE.fullmatch(file.name) for file in files)
        ends = sorted((int(match["start"]), int(match["stop"])) for match in matches if match)
        return [range(start, stop) for start, stop in ends]

    def drop_parts(self, *, keep: Collection[str]) -> None:
        """Delete the parts of all variants but those with these keys."""
        for file in (self.path / PARTS).glob("*"):
            match = _PART_FILE.fullmatch(file.name)
            if match and match["key"] not in keep:
                file.unlink(missing_ok=True)

    def other_numbers_error(self) -> InputError:
        """Return the error for a study of the same name, whose runs went differently."""
        return InputError(
            f"{self.path} holds runs of this study that do not come out the same again. "
            "A file that your code reads has changed, or the code draws numbers that the seed "
            "does not decide. Choose another folder, or replace them with overwrite=True."
        )

    def _owner(self) -> str | None:
        """Return the fingerprint of the study that claimed this folder, if one did."""
        try:
            return json.loads((self.path / RECORD).read_bytes())["fingerprint"]
        except OSError, ValueError, LookupError, TypeError:
            return None

    def _part_file(self, name: str) -> Path:
        return self.path / PARTS / f"{name}.tabrl"
