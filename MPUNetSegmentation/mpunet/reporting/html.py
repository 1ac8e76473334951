"""HTML pages that need no network. Every function escapes the text that it takes."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

from mpunet.utils.atomic_file import write_atomically

_STYLE = (
    "body{font:15px/1.45 system-ui,sans-serif;max-width:62em;margin:2em auto;padding:0 1em}"
    "table{border-collapse:collapse}td,th{border-bottom:1px solid #ccc;padding:.3em .8em;"
    "text-align:left}img{max-width:100%}"
)


def render_element(tag: str, text: str) -> str:
    """Return a `tag` element that contains `text`."""
    return f"<{tag}>{escape(text)}</{tag}>"


def render_embedded_image(content: bytes, alt_text: str, image_format: str = "png") -> str:
    """Return an image element that embeds a file's `content` as a data URL."""
    url = f"data:image/{escape(image_format)};base64,{base64.b64encode(content).decode()}"
    return f'<img alt="{escape(alt_text)}" loading="lazy" src="{url}">'


def render_linked_image(relative_path: str, alt_text: str) -> str:
    """Return an image element that loads `relative_path` lazily."""
    return f'<img alt="{escape(alt_text)}" loading="lazy" src="{quote(relative_path)}">'


def render_table(rows: Sequence[Sequence[str]]) -> str:
    """Return a table whose header is the first of `rows`."""
    rendered_rows = (
        "".join(render_element("td" if index else "th", cell) for cell in row)
        for index, row in enumerate(rows)
    )
    return "<table>" + "".join(f"<tr>{cells}</tr>" for cells in rendered_rows) + "</table>"


def render_legend(colors: Iterable[tuple[str, tuple[int, int, int]]]) -> str:
    """Return a paragraph with a swatch for each (name, RGB) pair of `colors`."""
    entries = (
        f'<span style="color:rgb{rgb}">&#9632;</span> {escape(name)}' for name, rgb in colors
    )
    return f"<p>{' &nbsp; '.join(entries)}</p>"


def write_page(
    path: Path, title: str, elements: Iterable[str], style: str = "", script: str = ""
) -> None:
    """Write a page atomically. Its security policy forbids connections and other scripts.

    Args:
        path: The output file.
        title: The page's title and heading.
        elements: The body, from the `render_` functions. They are written one at a time.
        style: Further CSS; not escaped.
        script: JavaScript that runs after the body has loaded; not escaped.

    Raises:
        InputError: `path` cannot be written.
    """
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        "default-src 'none'; img-src data: file: 'self'; style-src 'unsafe-inline'; "
        f"script-src 'sha256-{digest}'"
    )
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width">'
        f"{render_element('title', title)}<style>{_STYLE}{style}</style>"
    )
    with (
        write_atomically(path) as temporary_path,
        # A file name that is not valid UTF-8 contains surrogates.
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.write(f'<!doctype html><html lang="en">{head}{render_element("h1", title)}\n')
        file.writelines(f"{element}\n" for element in elements)
        if script:
            file.write(f"<script>{script}</script>\n")
