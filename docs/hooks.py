"""MkDocs hooks that add the pages outside docs/, the reference, and the navigation.

No list is kept here. The reference follows the package's ``__init__.pyi`` files, and the manual's
pages come in the order of the README's table, with any others after them.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "tabrl"
OUTER_PAGES = {
    "index.md": "README.md",
    "CONTRIBUTING.md": "CONTRIBUTING.md",
    "CHANGELOG.md": "CHANGELOG.md",
    "LICENSE.md": "LICENSE",
}
TITLES = {"io": "Files", "model": "Models, policies and logs", "offline": "Judging from logs"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the generated pages, and put all pages in order."""
    manual = _in_order_of_readme([page.src_uri for page in files.documentation_pages()])
    outer = {name: _outer_page(source) for name, source in OUTER_PAGES.items()}
    reference = _reference_pages()
    for name, text in (outer | reference).items():
        files.append(File.generated(config, name, content=text))
    config.nav = [
        "index.md",
        {"Manual": manual},
        {"Reference": list(reference)},
        {"Project": [name for name in outer if name != "index.md"]},
    ]
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Mend links that leave docs/. Those to source files, which the site lacks, become text."""
    for name, source in OUTER_PAGES.items():
        markdown = markdown.replace(f"](../{source}", f"]({name}")
    return re.sub(r"\[([^\]]+)\]\(\.\./[^)]*\)", r"\1", markdown)


def _in_order_of_readme(pages: list[str]) -> list[str]:
    readme = (ROOT / "README.md").read_text("utf-8")
    table = "\n".join(line for line in readme.splitlines() if line.startswith("|"))
    listed = [page for page in re.findall(r"\]\(docs/([^)#]+)", table) if page in pages]
    return list(dict.fromkeys(listed + pages))


def _outer_page(source: str) -> str:
    text = (ROOT / source).read_text("utf-8")
    return text.replace("](docs/", "](").replace("](LICENSE)", "](LICENSE.md)")


def _reference_pages() -> dict[str, str]:
    """Return a page for each part of the package that has public names."""
    names_by_part = defaultdict(list)
    for part, name in _public_names(PACKAGE):
        names_by_part[part].append(name)
    pages = {}
    for part, names in names_by_part.items():
        blocks = [f"# {TITLES.get(part, part.capitalize())}", *(f"::: {name}" for name in names)]
        pages[f"reference/{part}.md"] = "\n\n".join(blocks)
    return pages


def _public_names(package: Path) -> Iterator[tuple[str, str]]:
    """Yield each name that a package's stub exports, after the part of tabrl that defines it."""
    path = package.relative_to(PACKAGE.parent).parts
    for node in ast.parse((package / "__init__.pyi").read_text("utf-8")).body:
        if not isinstance(node, ast.ImportFrom):
            continue
        for alias in node.names:
            if (package / alias.name / "__init__.pyi").exists():
                yield from _public_names(package / alias.name)
            else:
                home = [*path, *(node.module or alias.name).split(".")]
                yield home[1], ".".join([*path, alias.name])
