"""Imports run one way, as docs/architecture.md lists them.

Imports inside functions and under ``TYPE_CHECKING`` count too.
"""

import ast
import graphlib
from pathlib import Path

import tabrl

ROOT = Path(tabrl.__file__).parent
LAYERS = (
    "errors",
    "_core",
    "_jit",
    "io",
    "display",
    "model",
    "problems",
    "planning",
    "learning",
    "agents",
    "offline",
    "uncertainty",
    "pages",
    "experiments",
    "cli",
    "__main__",
)


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


FILES = {module_name(path): path for path in ROOT.rglob("*.py")}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in FILES else node.module


IMPORTS = {name: set(imports_of(path)) for name, path in FILES.items() if name != "tabrl"}


def layer(module):
    return LAYERS.index(module.split(".")[1])


def test_no_module_imports_from_a_later_layer():
    upward = [
        (module, imported)
        for module, imports in IMPORTS.items()
        for imported in imports & IMPORTS.keys()
        if layer(imported) > layer(module)
    ]
    assert upward == []


def test_no_files_import_each_other_in_a_circle():
    order = graphlib.TopologicalSorter(IMPORTS).static_order()  # a CycleError names the circle
    assert set(order) >= set(IMPORTS)


def test_only_one_folder_uses_the_private_parts_of_numba():
    private = ("numba.core", "numba.cpython", "numba.np", "llvmlite")
    users = {
        module.split(".")[1]
        for module, imports in IMPORTS.items()
        if any(imported.startswith(private) for imported in imports)
    }
    assert users == {"_jit"}
