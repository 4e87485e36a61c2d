"""What a learning result says of itself."""

import json

import tabrl
from tabrl.cli.main import run
from tabrl.learning.sources.model import ModelSource

CLIFF = tabrl.problems.cliff_walking()


def test_a_note_that_the_source_makes_while_it_runs_is_printed(monkeypatch, capsys):
    def world(source, clock):
        source.notes = ("Mind the gap.",)
        return source

    monkeypatch.setattr(ModelSource, "world", world)
    assert "Mind the gap." in repr(tabrl.learn(CLIFF, tabrl.QLearning(), steps=10))
    assert run(["learn", "cliff-walking", "q-learning", "--steps", "10", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["notes"] == ["Mind the gap."]
