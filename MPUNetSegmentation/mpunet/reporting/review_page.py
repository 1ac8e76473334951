"""A batch's review page: a sortable summary and each case's outlines, in one HTML file."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

from mpunet.imaging.study import Study
from mpunet.imaging.volume import Transform, Volume
from mpunet.models.config import Label, ModelConfig
from mpunet.reporting import html
from mpunet.reporting.overlay import choose_view_grids, encode_image_grid, render_slice

REVIEW_IMAGE_SUFFIX = ".webp"
# At about 50 kB each, more images make a page too large for a browser to open promptly.
MAX_EMBEDDED_IMAGES = 2000

_STATUS_RANKS = {"failed": 0, "warning": 1, "ok": 2}  # any other status follows these

_STYLE = """
body{max-width:120em}
#summary{max-height:60vh;overflow:auto;border:1px solid #ccc}
table{width:100%;font-size:14px}
th{position:sticky;top:0;background:#eee}
th button{font:inherit;color:inherit;text-align:inherit;background:none;border:0;padding:0;
 cursor:pointer;white-space:nowrap}
th[aria-sort=ascending] button::after{content:" \\25b2"}
th[aria-sort=descending] button::after{content:" \\25bc"}
.number{text-align:right;font-variant-numeric:tabular-nums}
.status,td:nth-child(2){white-space:nowrap}
.failed .status{color:#b00020;font-weight:600}
.warning .status{color:#8a5300;font-weight:600}
#cases{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(40em,100%),1fr));gap:0 2em}
section{overflow-wrap:anywhere}
section img{display:block;width:100%;aspect-ratio:auto 3/2}
section p{margin:.3em 0}
section:target{outline:3px solid #4a90d9;outline-offset:6px}
h2{font-size:1.15em;margin:1.2em 0 .3em}
h2 a{float:right;font-size:14px;font-weight:400}
"""

# Empty cells sort last in both directions, and ties keep the initial order.
_SCRIPT = """
const body = document.querySelector("tbody"), rows = [...body.rows];
const headers = [...document.querySelectorAll("th")];
const collator = new Intl.Collator(undefined, {numeric: true});
const getSection = row => document.getElementById(row.dataset.section);
for (const header of headers) header.onclick = () => {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of headers) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const sorted = [...rows].sort((...pair) => {
    const [a, b] = pair.map(row => row.cells[header.cellIndex]);
    if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
    return sign * (a.dataset.value ? a.dataset.value - b.dataset.value
                                   : collator.compare(a.textContent, b.textContent));
  });
  for (const row of sorted) {
    body.append(row);
    document.getElementById("cases").append(getSection(row));
  }
};
document.getElementById("filter").oninput = event => {
  const text = event.target.value.trim().toLowerCase();
  for (const row of rows) {
    const cells = [...row.cells].filter(cell => !cell.matches(".number"));
    row.hidden = !cells.some(cell => cell.textContent.toLowerCase().includes(text));
    getSection(row).hidden = row.hidden;
  }
};
"""


@dataclass(frozen=True)
class ReviewCase:
    """What the page shows of one case. All text is escaped, but none is redacted.

    Attributes:
        name: The case's name.
        status: "ok", "warning", "failed" or "not run".
        message: The warnings, or the cause of the failure.
        volumes_ml: By label or region name.
        certainty: By region name; the summary shows the lowest.
        edited: Whether the user has corrected the labels.
        series: The name of the series used, by sequence key.
        image_path: A file from `render_review_image`, or a PNG. It may be missing.
    """

    name: str
    status: str
    message: str = ""
    volumes_ml: Mapping[str, float] = field(default_factory=dict)
    certainty: Mapping[str, float] = field(default_factory=dict)
    edited: bool = False
    series: Mapping[str, str] = field(default_factory=dict)
    image_path: Path | None = None

    @property
    def min_certainty(self) -> float | None:
        return min(self.certainty.values(), default=None)

    @property
    def status_text(self) -> str:
        return f"{self.status}, edited" if self.edited else self.status


def render_review_image(
    study: Study,
    transforms: Mapping[str, Transform],
    reference: str,
    labels: Volume,
    config: ModelConfig,
) -> bytes:
    """Render three views of the reference sequence, above those of one other sequence.

    The other is the last in the model's order that was used: FLAIR, or ADC, for a bundled model.

    Args:
        study: The scans as they were read.
        transforms: For each sequence that was used, from its space to the reference's.
        reference: The key of the sequence in whose space `labels` lies.
        labels: A label map, on any grid.
        config: Supplies the sequences' titles and the labels' colours.

    Returns:
        The content of a file of the type REVIEW_IMAGE_SUFFIX.
    """
    titles = {sequence.key: sequence.title for sequence in config.task.sequences}
    other_keys = [key for key in titles if key in transforms and key != reference]
    grids = choose_view_grids(study[reference].volume.grid, [labels]).values()
    segments, rows = _list_segments(config), []
    for key in [reference, *other_keys[-1:]]:
        scan = study[key].volume.apply_transform(transforms[key])
        rows.append([render_slice(scan, labels, segments, g, caption=titles[key]) for g in grids])
    return encode_image_grid(rows, REVIEW_IMAGE_SUFFIX[1:])


def write_review_page(path: Path, config: ModelConfig, cases: Sequence[ReviewCase]) -> None:
    """Write the page atomically, with the cases that most need review first.

    Args:
        path: The HTML file.
        config: The model's config, whose labels and regions are the summary's columns.
        cases: In any order. Only the first MAX_EMBEDDED_IMAGES images on the page are embedded;
            the others are linked, relative to `path`.

    Raises:
        InputError: `path` cannot be written.
    """
    elements = _render_body(config, sorted(cases, key=_get_review_rank), path.parent)
    html.write_page(path, f"{config.title}: review", elements, _STYLE, _SCRIPT)


def _list_segments(config: ModelConfig) -> list[Label]:
    return [*config.task.labels, *filter(None, [config.undivided])]


def _get_review_rank(case: ReviewCase) -> tuple[int, bool, bool, float]:
    """An edited case has been reviewed. An empty result is doubtful, whatever its certainty."""
    status = "ok" if case.edited and case.status == "warning" else case.status
    return (
        _STATUS_RANKS.get(status, len(_STATUS_RANKS)),
        case.edited,
        any(case.volumes_ml.values()),
        math.inf if case.min_certainty is None else case.min_certainty,
    )


def _render_body(
    config: ModelConfig, cases: Sequence[ReviewCase], page_directory: Path
) -> Iterator[str]:
    counts = [f"{n} {status}" for status, n in Counter(c.status_text for c in cases).items()]
    yield html.render_element("p", config.intended_use)
    yield html.render_element("p", "; ".join([f"Cases: {len(cases)}", *counts]) + ".")
    yield '<p><input id="filter" type="search" aria-label="Filter" placeholder="Filter"></p>'
    yield from _render_summary(config, cases)
    yield html.render_legend((label.name, label.color) for label in _list_segments(config))
    yield '<div id="cases">'
    image_count = 0
    for index, case in enumerate(cases):
        image = _render_image(case, page_directory, image_count < MAX_EMBEDDED_IMAGES)
        image_count += bool(image)
        yield _render_section(config, case, index, image)
    yield "</div>"


def _render_summary(config: ModelConfig, cases: Sequence[ReviewCase]) -> Iterator[str]:
    names = [target.name for target in config.task.targets]
    columns = [
        *(("number", "#"), ("", "Case"), ("", "Status"), ("number", "Certainty")),
        *(("number", f"{name}, mL") for name in names),
        ("", "Message"),
    ]
    headers = (
        f'<th class="{css_class}">{html.render_element("button", title)}</th>'
        for css_class, title in columns
    )
    yield f'<div id="summary"><table><thead><tr>{"".join(headers)}</tr></thead><tbody>'
    for index, case in enumerate(cases):
        status_rank = _get_review_rank(case)[0] + case.edited / 2
        cells = [
            _render_number_cell(index + 1, 0),
            f'<td><a href="#case-{index}">{escape(case.name)}</a></td>',
            f'<td class="status" data-value="{status_rank}">{escape(case.status_text)}</td>',
            _render_number_cell(case.min_certainty, 2),
            *(_render_number_cell(case.volumes_ml.get(name), 1) for name in names),
            html.render_element("td", case.message),
        ]
        yield f'<tr class="{escape(case.status)}" data-section="case-{index}">{"".join(cells)}</tr>'
    yield "</tbody></table></div>"


def _render_number_cell(value: float | None, digits: int) -> str:
    if value is None:
        return '<td class="number"></td>'
    return f'<td class="number" data-value="{float(value)}">{value:.{digits}f}</td>'


def _render_section(config: ModelConfig, case: ReviewCase, index: int, image: str) -> str:
    titles = {sequence.key: sequence.title for sequence in config.task.sequences}
    paragraphs = [
        case.message,
        ", ".join(f"{name} {ml:.1f} mL" for name, ml in case.volumes_ml.items()),
        "; ".join(f"{titles.get(key, key)}: {name}" for key, name in case.series.items()),
    ]
    return (
        f'<section id="case-{index}" class="{escape(case.status)}"><h2>{escape(case.name)}: '
        f'<span class="status">{escape(case.status_text)}</span> <a href="#summary">Summary</a>'
        f"</h2>{image}{''.join(html.render_element('p', text) for text in paragraphs if text)}"
        "</section>"
    )


def _render_image(case: ReviewCase, page_directory: Path, embed: bool) -> str:
    path = case.image_path
    if path is None or not path.is_file():
        return ""
    if embed:
        return html.render_embedded_image(path.read_bytes(), case.name, path.suffix[1:].lower())
    relative_path = path.absolute().relative_to(page_directory.absolute(), walk_up=True)
    return html.render_linked_image(relative_path.as_posix(), case.name)
