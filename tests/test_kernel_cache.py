"""Kernels come from the disk in a second process, and are never stale."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import llvmlite.binding
import pytest

import tabrl

PROBE = """
from typing import NamedTuple
from tabrl._jit.kernel import kernel
from tabrl._jit.decorators import compiled
from tabrl.helper import offset

@compiled
class Box(NamedTuple):
    content: float

    def opened(self):
        return self.content + offset()

@kernel
def unbox(box):
    return box.opened()
"""
PROGRAM = "from tabrl.probe import *; print(unbox(Box({})), len(unbox.stats.cache_hits))"


class Copy:
    """A copy of the package, with a kernel whose helper is in another file."""

    def __init__(self, folder):
        self.package = folder / "tabrl"
        shutil.copytree(
            Path(tabrl.__file__).parent, self.package, ignore=shutil.ignore_patterns("__pycache__")
        )
        (self.package / "probe.py").write_text(PROBE)
        self.set_offset(1)
        inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        self.environment = inherited | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}

    def set_offset(self, offset):
        (self.package / "helper.py").write_text(
            f"from tabrl._jit.decorators import inline\n@inline\ndef offset(): return {offset}"
        )

    def start(self, content="10.0"):
        program = [sys.executable, "-c", PROGRAM.format(content)]
        return subprocess.Popen(program, env=self.environment, stdout=subprocess.PIPE, text=True)

    def run(self):
        return self.start().communicate()[0].split()


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path)


def test_the_cache_is_used_until_a_helper_changes_or_a_file_is_damaged(copy):
    assert [copy.run(), copy.run()] == [["11.0", "0"], ["11.0", "1"]]
    copy.set_offset(2)
    assert copy.run() == ["12.0", "0"]
    [cached] = copy.package.glob("__pycache__/*.nbc")
    cached.write_bytes(cached.read_bytes()[:100])
    assert [copy.run(), copy.run()] == [["12.0", "0"], ["12.0", "1"]]


def test_the_cache_sees_a_helper_that_a_package_passes_on(copy):
    (copy.package / "passing").mkdir()
    (copy.package / "passing" / "__init__.py").write_text("from tabrl.helper import offset")
    (copy.package / "probe.py").write_text(PROBE.replace("tabrl.helper", "tabrl.passing"))
    assert copy.run() == ["11.0", "0"]
    copy.set_offset(2)
    assert copy.run() == ["12.0", "0"]


def test_two_kinds_of_processor_that_share_a_folder_both_stay_warm(copy):
    def hits(processor):
        copy.environment["NUMBA_CPU_NAME"] = processor
        return copy.run()[1]

    processors = ["generic", llvmlite.binding.get_host_cpu_name()]
    assert [hits(processor) for processor in processors * 2] == ["0", "0", "1", "1"]


def test_processes_can_compile_at_once(copy):
    for _ in range(2):
        processes = [copy.start(content) for content in ("10", "10.5", "10.5")]
        answers = [process.communicate()[0].split() for process in processes]
        assert [value for value, _ in answers] == ["11", "11.5", "11.5"]
    assert [hits for _, hits in answers] == ["1"] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="The user's cache folder is elsewhere")
def test_an_installation_need_not_be_writable(copy, tmp_path):
    (copy.package / "__pycache__").touch()  # a file in the folder's place stops even the superuser
    copy.environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    assert [copy.run(), copy.run()] == [["11.0", "0"], ["11.0", "1"]]
    copy.environment["XDG_CACHE_HOME"] = str(copy.package / "__pycache__")
    assert copy.run() == ["11.0", "0"]
