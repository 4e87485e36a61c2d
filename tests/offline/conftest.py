from pathlib import Path

import pytest
from shell import Shell


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    return Shell(Path(__file__).parent / "tables", tmp_path, monkeypatch, capsys)
