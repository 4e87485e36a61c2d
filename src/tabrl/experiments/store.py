"""The folder of a saved study: what it is, its finished parts, and its tables and pictures."""

import contextlib
import json
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from tabrl._core.paths import PathLike, as_path, atomic_path
from tabrl.errors import InputError, listing
from tabrl.io.archive.format import read_archive, write_archive

RECORD, ARCHIVE, PARTS = "study.json", "study.tabrl", "parts"
RESULTS = (
    ARCHIVE,
    "summary.csv",
    "best.csv",
    "differences.csv",
    "curves.csv",
    "runs.csv",
    "figure.png",
    "report.html",
)
_PART = re.compile(r"([0-9a-f]{32})-(\d+)-(\d+)\.tabrl")


class Folder:
    """A folder claimed for one study. Files of another study, or of the user's, stop the claim unless ``overwrite``."""

    def __init__(self, path: PathLike, record: Mapping[str, Any], *, overwrite: bool) -> None:
        self.path = path = as_path(path)
        if path.exists() and not path.is_dir():
            raise InputError(
                f"Cannot save a study in {path}: it is a file, and a study needs a folder."
            )
        taken, owner = [name for name in (RECORD, *RESULTS) if (path / name).exists()], None
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            owner = json.loads((path / RECORD).read_bytes())["fingerprint"]
        if owner == record["fingerprint"] and not overwrite:
            return
        if taken and not overwrite:
            holds = (
                f"{listing(taken)} already"
                if owner is None
                else "a study of other inputs or versions"
            )
            raise InputError(
                f"{path} holds {holds}. Choose another folder, or replace that with overwrite=True."
            )
        for name in set(taken) - {RECORD}:
            (path / name).unlink()
        with atomic_path(path / RECORD) as scratch:
            scratch.write_text(json.dumps(record, indent=2, ensure_ascii=False) + "\n", "utf-8")

    def write(self, name: str, writer: Callable[[Path], Any]) -> None:
        """Write a result, unless an earlier save of this study did: the user may have changed that one since."""
        if not (self.path / name).exists():
            writer(self.path / name)

    def keep(self, part: str, arrays: Any) -> None:
        write_archive(arrays, self._file(part))

    def recall(self, part: str) -> Any:
        """Return a finished part, or None if it is missing or damaged."""
        with contextlib.suppress(InputError):
            return read_archive(self._file(part))

    def stored_runs(self, key: str) -> list[range]:
        """Return the runs of each finished part of one setting, in order."""
        matches = (_PART.fullmatch(file.name) for file in (self.path / PARTS).glob(f"{key}-*"))
        ends = sorted((int(match[2]), int(match[3])) for match in matches if match)
        return [range(start, stop) for start, stop in ends]

    def saved_study(self) -> Any:
        """Return the study that was saved here, or None if it is missing or damaged."""
        with contextlib.suppress(InputError):
            return read_archive(self.path / ARCHIVE)

    def other_numbers(self) -> InputError:
        """Return the error for a study of the same name, whose runs went differently."""
        return InputError(
            f"{self.path} holds runs of this study that do not come out the same again. "
            "A file that your code reads has changed, or the code draws numbers that the seed "
            "does not decide. Choose another folder, or replace them with overwrite=True."
        )

    def drop_other_parts(self, keys: Collection[str]) -> None:
        for file in (self.path / PARTS).glob("*"):
            if (match := _PART.fullmatch(file.name)) and match[1] not in keys:
                file.unlink(missing_ok=True)

    def _file(self, part: str) -> Path:
        return self.path / PARTS / f"{part}.tabrl"
