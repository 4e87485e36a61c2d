"""The command line, as a user meets it."""

import json
import shlex
import shutil
from pathlib import Path

from tabrl._core import progress
from tabrl.cli.main import run


class Shell:
    """Runs commands in a folder that holds the sample tables."""

    def __init__(self, tables, folder, monkeypatch, capsys):
        shutil.copytree(tables, folder, dirs_exist_ok=True)
        shutil.copy(Path(__file__).parents[1] / "examples/maintenance.csv", folder)
        monkeypatch.chdir(folder)
        monkeypatch.setattr(progress, "always_notify", False)
        self.capsys = capsys

    def ends_with(self, code, command):
        status = run(shlex.split(command))
        printed = self.capsys.readouterr()
        assert status == code, printed
        return printed

    def json(self, command):
        return json.loads(self.ends_with(0, f"{command} --json").out)

    def text(self, command):
        return "".join(self.ends_with(0, command))

    def error(self, command):
        return self.ends_with(2, command).err
