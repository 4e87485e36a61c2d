"""The .tabrl format: a zip of one JSON document and the .npy arrays that it refers to.

Lists, text, numbers, booleans and ``None`` are plain JSON. Any other value is ``{tag: content}``. Arrays, labels and
tabrl's dataclasses are listed once under ``objects`` and stand as ``{"object": position}``, so shared ones stay shared.
"""

import dataclasses
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import tabrl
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


def write_archive(value: Any, path: Path) -> None:
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        packer = _Packer(archive)
        contents = {"version": VERSION, "tabrl": tabrl.__version__, "root": packer.pack(value)}
        archive.writestr(
            zipfile.ZipInfo(CONTENTS), json.dumps(contents | {"objects": packer.objects})
        )


def read_archive(path: Path) -> Any:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
            check_memory(size, "It", "Load it on a larger machine.")
            contents = json.loads(archive.read(CONTENTS))
            if contents["version"] > VERSION:
                raise InputError(
                    f"It was saved by tabrl {contents['tabrl']}. Upgrade tabrl to open it."
                )
            return _Unpacker(archive, contents["objects"], contents["version"]).unpack(
                contents["root"]
            )
    except Error as error:
        raise InputError(f"Cannot load {path}. {error}") from None
    # Damage can surface in zipfile, json, NumPy or any class's own checks.
    except Exception as error:
        raise InputError(
            f"Cannot load {path}: it is damaged, or is not a .tabrl file ({error!s:.200})."
        ) from error


def _stored_fields(kind: Any) -> list[str]:
    return [
        field.name
        for field in dataclasses.fields(kind)
        if field.init and field.metadata.get("stored", True)
    ]


class _Packer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.objects: list[Any] = []
        self.positions: dict[int, int] = {}

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, list):
            return value if set(map(type, value)) <= set(_PLAIN) else list(map(self.pack, value))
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

    def pack_object(self, value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            name = f"{len(self.objects)}.npy"
            with self.archive.open(name, "w", force_zip64=True) as member:
                np.save(member, value, allow_pickle=False)
            return {"kind": "array", "file": name, "writeable": value.flags.writeable}
        if isinstance(value, Labels):
            return {"kind": "labels", "items": self.pack(value.items), "parts": list(value.parts)}
        kind = type(value)
        tag = tag_of(kind)
        if tag is None:
            raise InputError(
                f"A .tabrl file cannot hold {value!r:.80}, of type {kind.__name__}. Labels may be numbers, text, "
                "booleans, None, and tuples or frozensets of those. A table (.csv, .parquet) holds any label as text."
            )
        fields = {name: self.pack(getattr(value, name)) for name in _stored_fields(kind)}
        return {"kind": tag, "fields": fields}


class _Unpacker:
    def __init__(
        self, archive: zipfile.ZipFile, objects: list[dict[str, Any]], version: int
    ) -> None:
        self.archive = archive
        self.version = version
        self.objects: list[Any] = []
        for entry in objects:
            self.objects.append(self.unpack_object(entry))

    def unpack(self, value: Any) -> Any:
        if isinstance(value, list):
            return value if set(map(type, value)) <= set(_PLAIN) else list(map(self.unpack, value))
        if not isinstance(value, dict):
            return value
        [(tag, content)] = value.items()
        if tag == "object":
            return self.objects[content]
        if tag == "range":
            return range(*content)
        return (dict if tag == "dict" else _COLLECTIONS[tag])(self.unpack(content))

    def unpack_object(self, entry: dict[str, Any]) -> Any:
        if entry["kind"] == "array":
            with self.archive.open(entry["file"]) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                if member.read(1):  # reaching the end is also what verifies the checksum
                    raise ValueError("an array has the wrong size")
            array.flags.writeable = bool(entry["writeable"])
            return array
        if entry["kind"] == "labels":
            labels = Labels(self.unpack(entry["items"]), map(str, entry.get("parts", ())))
            if not isinstance(labels.items, range) and len(set(labels)) < len(labels):
                raise ValueError("a label is repeated")
            return labels
        fields = {name: self.unpack(item) for name, item in entry["fields"].items()}
        value = class_of(entry["kind"])(**migrated(entry["kind"], fields, self.version))
        if hasattr(value, "check_loaded"):
            value.check_loaded()
        return value
