"""Formulas in a workbook that no spreadsheet has calculated.

A library that writes a formula cannot work it out. It leaves the value out, or stores a 0 and asks
for the workbook to be calculated when it is next opened.
"""

import itertools
import posixpath
import re
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

_HAS_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
_ADDRESS = re.compile(r"([A-Za-z]+)\$?(\d+)")
_XLSXWRITER = "124519"  # the calcId that it always writes

type Position = tuple[int, int]  # row and column, from 0


@dataclass(frozen=True)
class Formula:
    """What stands in a cell in place of the value that it lacks."""

    cell: str  # such as E2
    text: str

    def __str__(self) -> str:
        return f"={self.text}"


def uncalculated(path: Path, sheets: Collection[str]) -> dict[str, dict[Position, Formula]]:
    """Return, for each of some sheets, the formulas that have no true value."""
    with zipfile.ZipFile(path) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        awaits_calculation = _awaits_calculation(book)
        found = {}
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            name = sheet.attrib["name"]
            if name not in sheets:
                continue
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            member = posixpath.normpath(posixpath.join("/xl", targets[link])).lstrip("/")
            if _HAS_FORMULA.search(archive.read(member)):
                with archive.open(member) as file:
                    found[name] = dict(_formulas_without_value(file, awaits_calculation))
    return found


def column_number(letters: str) -> int:
    """Return 1 for A, 27 for AA, and so on."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _awaits_calculation(book: ElementTree.Element) -> bool:
    settings = book.find("{*}calcPr")
    if settings is None:
        return False
    # XlsxWriter's manual mode does not ask for a calculation, although it needs one.
    if settings.get("calcId") == _XLSXWRITER and settings.get("calcOnSave") == "0":
        return True
    return settings.get("fullCalcOnLoad") in ("1", "true")


def _formulas_without_value(
    sheet: IO[bytes], awaits_calculation: bool
) -> Iterator[tuple[Position, Formula]]:
    for _, row in ElementTree.iterparse(sheet):
        if not row.tag.endswith("}row"):
            continue
        for cell in row.iterfind("{*}c[@r][{*}f]"):  # those with an address and a formula
            if _lacks_value(cell, awaits_calculation):
                [formula] = cell.findall("{*}f")
                address = cell.attrib["r"]
                area = formula.attrib["ref"] if formula.get("t") == "array" else address
                for position in _positions(area):
                    yield position, Formula(address, formula.text or "…")
        row.clear()


def _lacks_value(cell: ElementTree.Element, awaits_calculation: bool) -> bool:
    value = cell.findtext("{*}v") or cell.findtext("{*}is/{*}t") or ""
    if awaits_calculation:
        return value in ("", "0")
    is_text = cell.get("t") in ("str", "inlineStr")  # which may rightly be empty
    return value == "" and not is_text


def _positions(area: str) -> Iterator[Position]:
    """Yield the cells of an area such as E2 or E2:E9."""
    corners = _ADDRESS.findall(area)
    left, top = corners[0]
    right, bottom = corners[-1]
    rows = range(int(top) - 1, int(bottom))
    columns = range(column_number(left) - 1, column_number(right))
    return itertools.product(rows, columns)
