"""Render a table as a LaTeX float. User text is escaped, so it is never interpreted."""

from itertools import groupby

from ...corpora.characters import escape_control_characters, get_display_width
from .cells import TIE_MARKER, Cell, Table

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", TIE_MARKER: r"$^\dagger$", "Δ": r"$\Delta$"}
)
# A table that would take more terminal columns than this gets a smaller font.
_MAX_WIDTH = 80
_COLUMN_GAP = 2
# A table with more rows than this may not fit on a page with its notes.
_MAX_UNSCALED_ROWS = 30


def format_latex(table: Table) -> str:
    """Return `table` as a booktabs float, where the best cells are bold.

    A wide table with two heading rows spans both columns of a page.
    """
    width = _compute_width(table)
    spans_page = width > _MAX_WIDTH and bool(table.heading_parts)
    environment, is_wide = ("table*", width > 2 * _MAX_WIDTH) if spans_page else ("table", width > _MAX_WIDTH)
    # Under shared headings only some cells have a deviation, so left alignment is what lines up the means.
    alignments = "".join("r" if is_numeric and not table.heading_parts else "l" for is_numeric in table.is_numeric)
    rows = [" & ".join(map(_format_cell, row)) + r" \\" for row in table.rows]
    if table.rule_index is not None:
        rows.insert(table.rule_index, r"\midrule")
    tabular = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", *_format_heading_rows(table), r"\midrule", *rows]
    tabular += [r"\bottomrule", r"\end{tabular}"]
    if len(table.rows) > _MAX_UNSCALED_ROWS:
        # A tabular is centered on the baseline, so `\height` is half of its height.
        tabular = [r"\resizebox{!}{\ifdim\height>.28\textheight.28\textheight\else\height\fi}{%", *tabular]
        tabular[-1] += "}"
    lines = [
        r"% Needs \usepackage{booktabs}; for Chinese text, also \usepackage{ctex} and XeLaTeX.",
        r"% With \usepackage{graphicx}, a table that is wider than its column shrinks to fit.",
        rf"\begin{{{environment}}}[t]",
        r"\centering" + (r"\scriptsize\setlength{\tabcolsep}{2pt}" if is_wide else r"\small"),
        rf"\caption{{{_escape_text(table.caption)}}}\smallskip",
        r"\providecommand{\resizebox}[3]{#3}\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        "\n".join(tabular) + "}",
    ]
    if table.footnotes:
        lines.append(rf"\par\smallskip{{\scriptsize\raggedright {_escape_text(' '.join(table.footnotes))}\par}}")
    return "\n".join([*lines, rf"\end{{{environment}}}"])


def _format_heading_rows(table: Table) -> list[str]:
    own_row = " & ".join(map(_escape_text, table.own_headings)) + r" \\"
    if not table.heading_parts:
        return [own_row]
    shared_cells, rules, start = [], [], 1
    for heading, parts in groupby(shared_heading for shared_heading, _ in table.heading_parts):
        span = len(list(parts))
        shared_cells.append(rf"\multicolumn{{{span}}}{{c}}{{{_escape_text(heading)}}}")
        if heading:
            rules.append(rf"\cmidrule(lr){{{start}-{start + span - 1}}}")
        start += span
    return [" & ".join(shared_cells) + r" \\", " ".join(rules), own_row]


def _format_cell(cell: Cell) -> str:
    if cell.is_best:
        return rf"\textbf{{{_escape_text(cell.text)}}}"
    return _escape_text(cell.text + cell.tie_marker)


def _compute_width(table: Table) -> int:
    return sum(
        max(map(get_display_width, [heading, *(cell.text for cell in column)])) + _COLUMN_GAP
        for heading, column in zip(table.own_headings, table.columns, strict=True)
    )


def _escape_text(text: str) -> str:
    return escape_control_characters(text).translate(_LATEX_ESCAPES)
