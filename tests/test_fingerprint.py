"""A fingerprint changes with whatever could change a result, and with nothing else."""

import annotationlib
import os
import subprocess
import sys
import types

import pytest

from tabrl._core.fingerprint import fingerprint

SCRIPT = """
import abc
import dataclasses
import functools
import math
from typing import NamedTuple

SCALE: float = 2.0

class Base(abc.ABC):
    size: int = 3

    def __new__(cls):
        return super().__new__(cls) if cls.size < 100 else None

    def __len__(self):
        return self.size + 5

    @property
    def level(self):
        return 11

    @level.setter
    def level(self, value):
        self.size = value + 12

    @staticmethod
    def offset():
        return 13

@dataclasses.dataclass(frozen=True)
class Shop:
    price: float = 1.5

class Point(NamedTuple):
    x: int = 17

@functools.cache
def cached(x: int) -> int:
    return x * 19

def gather(items):
    return items

def make(bonus):
    def step[T](state: T, action: int = 23, *, cost: float = 0.25) -> float:
        recent = [item + 29 for item in state[1:4] if item in {"a", "b", "c"}]
        parts = Base(), Shop(), Point(), cached(action), gather(recent), t"{state} left"
        return math.floor(SCALE * action) + bonus - cost, parts
    return step

step = make(31)
"""
CHANGES = [
    ("SCALE: float = 2.0", "SCALE: float = 2.5"),
    ("size: int = 3", "size: int = 4"),
    ("cls.size < 100", "cls.size < 101"),
    ("self.size + 5", "self.size + 6"),
    ("return 11", "return 1"),
    ("value + 12", "value + 1"),
    ("return 13", "return 1"),
    ("price: float = 1.5", "price: float = 2.5"),
    ("x: int = 17", "x: int = 1"),
    ("x * 19", "x * 1"),
    ("def gather(items)", "def gather(*items)"),
    ("action: int = 23", "action: int = 1"),
    ("cost: float = 0.25", "cost: float = 0.5"),
    ("item + 29", "item + 1"),
    ("state[1:4]", "state[1:5]"),
    ('"b", "c"', '"b", "d"'),
    ("} left", "} right"),
    ("math.floor", "math.ceil"),
    ("bonus - cost", "bonus + cost"),
    ("make(31)", "make(1)"),
]


@pytest.fixture
def run(monkeypatch):
    """Run a script as the user's module."""

    def run(script):
        module = types.ModuleType("script")
        monkeypatch.setitem(sys.modules, "script", module)
        exec(script, vars(module))
        return module

    return run


@pytest.mark.parametrize(("old", "new"), CHANGES)
def test_each_change_of_a_function_or_of_what_it_uses_is_seen(run, old, new):
    before = fingerprint(run(SCRIPT).step)
    assert fingerprint(run(SCRIPT).step) == before
    assert fingerprint(run(SCRIPT.replace(old, new)).step) != before


@pytest.mark.parametrize("statement", ["import prices", "from prices import price"])
def test_a_module_that_a_function_imports_for_itself_is_seen(run, statement, tmp_path, monkeypatch):
    step = run(f"def step():\n    import json, absent\n    {statement}").step
    monkeypatch.syspath_prepend(tmp_path)

    def with_price(price):
        (tmp_path / "prices.py").write_text(f"def price(): return {price}")
        try:
            return fingerprint(step)
        finally:
            del sys.modules["prices"]

    assert with_price(1) == with_price(1) != with_price(100)


def test_comments_and_line_numbers_do_not_count(run):
    before = fingerprint(run(SCRIPT).step)
    assert fingerprint(run("# A comment.\n\n" + SCRIPT).step) == before


def test_reading_annotations_does_not_count(run):
    module = run(SCRIPT)
    before = fingerprint(module.step)
    for annotated in (module.Base, module.Shop, module.step):
        assert annotationlib.get_annotations(annotated)
    assert fingerprint(module.step) == before


@pytest.mark.skipif(sys.version_info < (3, 15), reason="it needs lazy imports")
def test_the_first_use_of_a_lazy_import_does_not_count(run):
    module = run("lazy from math import floor\ndef step(x): return floor(x)")
    before = fingerprint(module.step)
    assert module.step(1.5) == 1
    assert fingerprint(module.step) == before


def test_every_process_gives_the_same_fingerprint(tmp_path):
    script = tmp_path / "script.py"
    report = "from tabrl._core.fingerprint import fingerprint\nprint(fingerprint(step))"
    script.write_text(SCRIPT + report)

    def printed(seed):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, script], env=environment)

    assert printed("1") == printed("2")
