"""The parts of an HTML page that needs no other file and runs no script.

Each function escapes the text that it is given, so users' labels stay text.
"""

import base64
import html
import io
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from tabrl._core.paths import atomic_path
from tabrl._core.summary import Summary

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"  # all that it may load
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff; max-width: 72rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { line-height: 1.2 }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd }
img { max-width: 100%; height: auto }
div { overflow-x: auto }
table { border-collapse: collapse; margin: .8rem 0; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1.4rem .25rem 0; text-align: left; vertical-align: top;
  border-bottom: 1px solid #eee; overflow-wrap: normal }
p { margin: .4rem 0; max-width: 48rem }
p.lead { font-size: 1.2rem; background: #f4f8fb; border-left: 4px solid #0072b2;
  padding: .6rem .9rem }
p:has(> strong:empty) { display: none }
@media (max-width: 40rem) {
  h1 { font-size: 1.5rem }
  table { font-size: .85rem }
  th, td { padding-right: .6rem }
}
"""


def write_page(path: Path, title: str, parts: Iterable[str]) -> None:
    """Write a page with this title over some parts, or else change nothing."""
    title = html.escape(title)
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        f"<title>{title}</title><style>{STYLE}</style></head>\n<body>\n<h1>{title}</h1>\n"
        f"{'\n'.join(parts)}\n</body></html>\n"
    )
    with atomic_path(path) as scratch:
        scratch.write_text(page, "utf-8", "backslashreplace")


def heading(text: str) -> str:
    return f"<h2>{html.escape(text)}</h2>"


def paragraph(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


def lead(text: str) -> str:
    """Return a paragraph that stands out."""
    return f'<p class="lead">{html.escape(text)}</p>'


def table(summary: Summary) -> str:
    """Return a summary without its title. It scrolls sideways if the page is too narrow."""
    return f"<div>{replace(summary, title='').html()}</div>"


def svg(figure: Figure, description: str) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None})
    return image(content.getvalue(), "svg+xml", description)


def image(content: bytes, kind: str, description: str) -> str:
    encoded = base64.b64encode(content).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/{kind};base64,{encoded}">'
