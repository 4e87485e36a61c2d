"""Saving and loading. NumPy and polars are imported only when a file is read or written."""

from pathlib import Path
from typing import Any

from tabrl._core.paths import ARCHIVE_SUFFIX, TABLE_SUFFIXES, PathLike, as_path, is_archive
from tabrl.errors import InputError, listing


class Stored:
    """Gives a frozen dataclass ``save``. A field with ``metadata={"stored": False}`` loads as its default."""

    def to_frame(self) -> Any:
        raise NotImplementedError

    def check_loaded(self) -> None:
        """Raise ``ValueError`` unless the fields, just read from a file, are safe to hand to compiled code."""

    def save(self, path: PathLike) -> Path:
        """Write this object's table (.csv, .tsv, .xlsx, .parquet), or all of it (.tabrl) for ``tabrl.load``.

        A file that is already there is replaced only once the new one is complete. Returns the path.
        """
        path = as_path(path)
        if is_archive(path):
            from tabrl.io.archive.format import write_archive

            write_archive(self, path)
        elif path.suffix.lower() in TABLE_SUFFIXES:
            from tabrl.io.tables.writer import write_table

            write_table(self.to_frame(), path)
        else:
            raise InputError(
                f"Cannot save {path}: its name must end in {listing((*TABLE_SUFFIXES, ARCHIVE_SUFFIX))}."
            )
        return path


def load(path: PathLike) -> Any:
    """Return what ``save`` wrote to a .tabrl file, or to a study's folder. No code in the file can run."""
    from tabrl.io.archive.format import read_archive

    path = as_path(path)
    return read_archive(path / "study.tabrl" if path.is_dir() else path)
