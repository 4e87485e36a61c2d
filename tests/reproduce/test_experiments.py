"""Every experiment reaches the book's figures, or those of independent programs."""

import json

import pytest

from tabrl.experiments.reproduce import EXPERIMENTS, reproduce
from tabrl.experiments.reproduce.sheet import ANSWERS


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_check_passes(name):
    sheet = reproduce(name, quick=True)
    assert len(sheet.checks) >= 3 and sheet.panels
    assert sheet.failures == []
    assert len({check.check for check in sheet.checks}) == len(sheet.checks)


def test_the_answers_are_those_of_the_independent_programs(outside_data):
    def compare(ours, theirs):
        if isinstance(ours, dict):
            for key in ours:
                compare(ours[key], theirs[key])
        else:
            assert ours == (
                [theirs["mean"], theirs["sd"], theirs["runs"]]
                if isinstance(theirs, dict)
                else theirs
            )

    reference = json.loads((outside_data.parent / "textbook.json").read_bytes())
    for name, answers in ANSWERS.items():
        parts = reference[name]
        computed = parts.get("computed_here_exact", {}) | parts.get("computed_here_sampled", {})
        compare(answers, computed | {"book": parts.get("printed_in_the_book")})
