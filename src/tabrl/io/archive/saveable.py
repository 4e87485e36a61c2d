"""Saving and loading. NumPy and polars are imported only when a file is read or written."""

import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabrl._core.paths import ARCHIVE_SUFFIX, TABLE_SUFFIXES, PathLike, as_path, is_archive
from tabrl.errors import InputError, listing

if TYPE_CHECKING:
    import polars as pl

type Loaded = Any  # the file decides which class it is

PAGE_SUFFIX = ".html"
SUFFIXES = (*TABLE_SUFFIXES, PAGE_SUFFIX, ARCHIVE_SUFFIX)  # of all that `save` writes
# Named by its address, as stored classes are, since it knows of every kind of result.
PAGE_WRITER = "tabrl.pages.write:write_result"


class Stored:
    """Gives a frozen dataclass ``save``."""

    def to_frame(self) -> "pl.DataFrame":
        """Lay this object out as a table.

        Returns:
            The table that ``save`` writes.
        """
        raise NotImplementedError

    def save(self, path: PathLike) -> Path:
        """Write this object to a file. One that is there is replaced once the new one is complete.

        Args:
            path: A name that ends in .csv, .tsv, .xlsx or .parquet for the object's table, in
                .html for a page to send, or in .tabrl for all of it, which ``tabrl.load`` reads
                back.

        Returns:
            The path.

        Raises:
            InputError: If the name has another ending, the format cannot hold the object, or the
                file cannot be written.
        """
        file = as_path(path)
        if is_archive(str(file)):
            from tabrl.io.archive.format import write_archive

            write_archive(self, file)
        elif file.suffix.lower() in TABLE_SUFFIXES:
            from tabrl.io.tables.writer import write_table

            write_table(self.to_frame(), file)
        elif file.suffix.lower() == PAGE_SUFFIX:
            pkgutil.resolve_name(PAGE_WRITER)(self, file)
        else:
            raise InputError(f"Cannot save {file}: its name must end in {listing(SUFFIXES)}.")
        return file


def load(path: PathLike) -> Loaded:
    """Read what ``save`` wrote to a .tabrl file. No code in the file can run.

    Args:
        path: The file, or a study's folder.

    Returns:
        The model, policy, log or result that was saved.

    Raises:
        InputError: If the file is missing or damaged, is from a later version of tabrl, or would
            not fit in memory.
    """
    from tabrl.io.archive.format import read_archive

    path = as_path(path)
    if path.is_dir():
        path /= "study.tabrl"
    return read_archive(path)
