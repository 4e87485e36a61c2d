"""File names, and writes that either finish or change nothing."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TypeGuard

from tabrl.errors import InputError

PathLike = str | os.PathLike[str]

ARCHIVE_SUFFIX = ".tabrl"
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
SHEET = re.compile(r"(?P<file>.+\.(?:xls[xm]?|ods)):(?P<sheet>[^:/\\]+)", re.IGNORECASE)


def as_path(path: object) -> Path:
    """Return the user's name of a file as a path, with ``~`` expanded."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"Expected the path of a file, not {path!r:.80}.")
    # Path.expanduser would raise on a name like ~draft.csv.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_archive(path: object) -> TypeGuard[PathLike]:
    """Whether a value of any type names a .tabrl file."""
    return isinstance(path, str | os.PathLike) and os.fspath(path).lower().endswith(ARCHIVE_SUFFIX)


@contextlib.contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, whose file replaces ``path`` only if the block ends without an error.

    The two have the same name. Missing folders are made, a link is followed, and a file that is
    replaced keeps its permissions.
    """
    target = Path(os.path.realpath(as_path(path)))
    scratch = target.parent / f".tabrl-{os.urandom(8).hex()}" / target.name
    try:
        if target.exists():
            if not target.is_file():
                raise InputError(f"Cannot write {path}: it is not a plain file.")
            if not os.access(target, os.W_OK):
                raise InputError(f"Cannot write {path}: it is read-only.")
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch.parent.mkdir(mode=0o700 if os.name == "posix" else 0o777)
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Nothing that was there is lost."
        ) from error
    finally:
        shutil.rmtree(scratch.parent, ignore_errors=True)
