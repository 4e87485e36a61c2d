"""Every example in the README and the manual runs, and every link leads somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot

from tabrl.cli.main import run

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LOCAL_LINK = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands_in(block):
    return re.findall(r"^\$ (.*)", block.replace("\\\n", " "), re.MULTILINE)


def anchors_in(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@each_page
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}  # each example may use those above it
    for language, block in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
            continue
        for command in commands_in(block):
            program, *arguments = shlex.split(command, comments=True)
            assert program == "tabrl", command
            assert run(arguments) == 0, command
    pyplot.close("all")


@each_page
def test_the_links_lead_somewhere(page):
    for target, anchor in LOCAL_LINK.findall(page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            assert anchor in anchors_in(linked)
