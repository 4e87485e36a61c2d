"""The .tabrl format: a zip of one JSON document and the .npy arrays that it refers to.

Lists, text, numbers, booleans and ``None`` are plain JSON. Any other value is ``{tag: content}``.
Arrays, labels and tabrl's dataclasses are listed once under ``objects`` and stand as
``{"object": position}``, so shared ones stay shared.
"""

import dataclasses
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

import tabrl
from tabrl._core.arrays import AnyArray
from tabrl._core.labels import Labels
from tabrl._core.paths import atomic_path
from tabrl._core.resources import check_memory
from tabrl.errors import Error, InputError
from tabrl.io.archive.migrations import migrated
from tabrl.io.archive.registry import class_of, tag_of

VERSION = 2
CONTENTS = "tabrl.json"
_COLLECTIONS = {"tuple": tuple, "frozenset": frozenset, "set": set}
_PLAIN = (str, int, float, type(None))

type Packed = Any  # a value as JSON holds it
type Unpacked = Any  # the value that it stands for


@runtime_checkable
class CheckedOnLoading(Protocol):
    """A stored class whose fields reach compiled code, which checks no index."""

    def check_loaded(self) -> None:
        """Raise ``ValueError`` unless the fields, just read from a file, are safe to use."""


def write_archive(value: object, path: Path) -> None:
    """Write a stored object and all that it holds, or else change nothing."""
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        packer = _Packer(archive)
        root = packer.pack(value)
        contents = {
            "version": VERSION,
            "tabrl": tabrl.__version__,
            "root": root,
            "objects": packer.objects,
        }
        archive.writestr(zipfile.ZipInfo(CONTENTS), json.dumps(contents))


def read_archive(path: Path) -> Unpacked:
    """Return the object in a file of this format or an earlier one."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            return _root_of(archive)
    except Error as error:
        raise InputError(f"Cannot load {path}. {error}") from None
    # Damage can surface in zipfile, json, NumPy or any class's own checks.
    except Exception as error:
        raise InputError(
            f"Cannot load {path}: it is damaged, or is not a .tabrl file ({error!s:.200})."
        ) from error


def _root_of(archive: zipfile.ZipFile) -> Unpacked:
    size = sum(member.file_size for member in archive.infolist())
    check_memory(size, "It", "Load it on a larger machine.")
    contents = json.loads(archive.read(CONTENTS))
    if contents["version"] > VERSION:
        raise InputError(f"It was saved by tabrl {contents['tabrl']}. Upgrade tabrl to open it.")
    unpacker = _Unpacker(archive, contents["objects"], contents["version"])
    return unpacker.unpack(contents["root"])


def _all_plain(values: list[object]) -> bool:
    """Whether a list is the same packed or not, which spares a call for each of many labels."""
    return set(map(type, values)).issubset(_PLAIN)


@runtime_checkable
class Unsavable(Protocol):
    """A part of a result that no file can hold, and that can say why."""

    why_unsavable: str


class _Packer:
    """Turns values into JSON, and writes their arrays to the archive."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.objects: list[Packed] = []
        self.positions: dict[int, int] = {}  # in `objects`, by id

    def pack(self, value: Unpacked) -> Packed:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, list):
            return value if _all_plain(value) else list(map(self.pack, value))
        if isinstance(value, range):
            return {"range": [value.start, value.stop, value.step]}
        for tag, collection in _COLLECTIONS.items():
            if isinstance(value, collection):
                return {tag: self.pack(list(value))}
        if isinstance(value, Mapping) and not dataclasses.is_dataclass(value):
            return {"dict": [[self.pack(key), self.pack(item)] for key, item in value.items()]}
        if id(value) not in self.positions:
            self.objects.append(self.pack_object(value))
            self.positions[id(value)] = len(self.objects) - 1
        return {"object": self.positions[id(value)]}

    def pack_object(self, value: Unpacked) -> Packed:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            name = f"{len(self.objects)}.npy"
            with self.archive.open(name, "w", force_zip64=True) as member:
                np.save(member, value, allow_pickle=False)
            return {"kind": "array", "file": name, "writeable": value.flags.writeable}
        if isinstance(value, Labels):
            return {"kind": "labels", "items": self.pack(value.items), "parts": list(value.parts)}
        tag = tag_of(type(value))
        if isinstance(value, Unsavable):
            raise InputError(value.why_unsavable)
        if tag is None:
            raise InputError(
                f"A .tabrl file cannot hold {value!r:.80}, of type {type(value).__name__}. Labels "
                "may be numbers, text, booleans, None, and tuples or frozensets of those. A table "
                "(.csv, .parquet) holds any label as text."
            )
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return {"kind": tag, "fields": {name: self.pack(getattr(value, name)) for name in names}}


class _Unpacker:
    """Builds an archive's objects in order. Each refers only to those before it."""

    def __init__(self, archive: zipfile.ZipFile, entries: list[Packed], version: int) -> None:
        self.archive = archive
        self.version = version
        self.objects: list[Unpacked] = []
        for entry in entries:
            self.objects.append(self.unpack_object(entry))

    def unpack(self, value: Packed) -> Unpacked:
        if isinstance(value, list):
            return value if _all_plain(value) else list(map(self.unpack, value))
        if not isinstance(value, dict):
            return value
        [(tag, content)] = value.items()
        if tag == "object":
            return self.objects[content]
        if tag == "range":
            return range(*content)
        if tag == "dict":
            return dict(self.unpack(content))
        return _COLLECTIONS[tag](self.unpack(content))

    def unpack_object(self, entry: Packed) -> Unpacked:
        tag = entry["kind"]
        if tag == "array":
            return self.unpack_array(entry)
        if tag == "labels":
            return self.unpack_labels(entry)
        fields = {name: self.unpack(item) for name, item in entry["fields"].items()}
        value = class_of(tag)(**migrated(tag, fields, self.version))
        if isinstance(value, CheckedOnLoading):
            value.check_loaded()
        return value

    def unpack_array(self, entry: Packed) -> AnyArray:
        with self.archive.open(entry["file"]) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # reaching the end is also what verifies the checksum
                raise ValueError("an array has the wrong size")
        array.flags.writeable = bool(entry["writeable"])
        return array

    def unpack_labels(self, entry: Packed) -> Labels:
        parts = map(str, entry.get("parts", ()))
        labels = Labels(self.unpack(entry["items"]), parts)
        if not isinstance(labels.items, range) and len(set(labels)) < len(labels):
            raise ValueError("a label is repeated")
        return labels
