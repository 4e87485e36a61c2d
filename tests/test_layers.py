"""Imports run one way, as docs/architecture.md lists them. Imports inside functions count too."""

import ast
from pathlib import Path

import tabrl

ROOT = Path(tabrl.__file__).parent
LAYERS = (
    "base",
    "tables",
    "storage",
    "model",
    "display",
    "problems",
    "planning",
    "learning",
    "offline",
    "experiments",
    "cli",
)
UPWARD = {("__main__.py", "cli"), ("model/policy.py", "display")}  # the entry point, and Policy.plot


def layer_of(name):
    return name if (ROOT / name).is_dir() else "base"


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "tabrl":
            for alias in node.names:
                yield layer_of(f"{node.module}.{alias.name}".split(".")[1])


def test_no_module_imports_from_a_later_layer():
    upward = set()
    for path in ROOT.rglob("*.py"):
        name = path.relative_to(ROOT)
        own = LAYERS.index(layer_of(name.parts[0]))
        upward |= {(name.as_posix(), other) for other in imported_layers(path) if LAYERS.index(other) > own}
    assert upward == UPWARD
