import csv
import io
import re
import shutil
import subprocess

import pytest

from zhner.bench.store.records import get_published_directory
from zhner.bench.tables.cells import Cell, Table, build_mean_cell, build_number_cell, build_share_cell
from zhner.bench.tables.formats import FORMATS, format_csv

SPECIAL_TEXTS = ["=1+1", "![x](http://a.b/c) | <b>", "50% a_b & \\input{x} $", "[疾病]\x1b[2J\n"]
TABLE = Table(
    "标题 #1", ["类型", "F1"], [[Cell(text), build_number_cell(-1.5, 1)] for text in SPECIAL_TEXTS], ["a ± b † Δ ~^"]
)


@pytest.fixture
def compile_latex(tmp_path):
    """Return a function that compiles a document of LaTeX tables, and returns XeLaTeX's log."""
    if not shutil.which("xelatex"):
        pytest.skip("XeLaTeX is not installed")

    def compile_document(packages, *tables, layout="onecolumn"):
        preamble = rf"\documentclass[{layout}]{{article}}\usepackage{{{packages}}}\begin{{document}}"
        (tmp_path / "t.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]), "utf-8")
        process = subprocess.run(["xelatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout
        return process.stdout

    return compile_document


@pytest.mark.parametrize("output_format", ["text", "markdown", "latex"])
def test_formats_escape_control_characters(output_format):
    assert "\x1b" not in FORMATS[output_format]([TABLE])


def test_text_format_keeps_each_row_on_one_line():
    assert len(FORMATS["text"]([TABLE]).splitlines()) == 7


def test_markdown_format_escapes_markup_and_links():
    assert r"| \!\[x\](http\://a.b/c) \| \<b\> | -1.5 |" in FORMATS["markdown"]([TABLE])


def test_latex_format_escapes_special_characters():
    assert r"50\% a\_b \& \textbackslash{}input\{x\} \$ & -1.5 \\" in FORMATS["latex"]([TABLE])


def test_csv_format_has_a_bom_and_escapes_formulas_but_not_negative_numbers():
    content = FORMATS["csv"]([TABLE])
    assert content.startswith("\ufeff")
    rows = [row[:2] for row in csv.reader(io.StringIO(content[1:]))]
    assert rows[1:3] == [["'=1+1", "-1.5"], [SPECIAL_TEXTS[1], "-1.5"]]


def test_latex_format_compiles_with_chinese_text(run_cli, shared_results, compile_latex):
    views = [
        run_cli("table", "--results", shared_results, "--format", "latex", *flags)[0]
        for flags in ([], ["--view", "cost"])
    ]
    assert "Output written on t.pdf" in compile_latex("booktabs,ctex", FORMATS["latex"]([TABLE]), *views)


@pytest.mark.parametrize(("packages", "expects_overflow"), [("booktabs,graphicx", False), ("booktabs", True)])
def test_latex_format_shrinks_a_wide_table_with_graphicx(compile_latex, packages, expects_overflow):
    wide_table = Table("cost", ["system", "F1"], [[Cell("bilstm-" * 20), build_number_cell(1, 1)]], [])
    log = compile_latex(packages, FORMATS["latex"]([wide_table]), layout="twocolumn")
    assert ("Overfull" in log) == expects_overflow


def test_latex_format_fits_the_paper_table_on_a_page(run_cli, compile_latex):
    flags = ["--corpus", "cluener,msra", "--systems", "bilstm-crf,bert-crf", "--groups", "地点_1=address+scene"]
    results = get_published_directory()
    table, _ = run_cli("table", "--results", results, "--view", "paper", "--literature", "--format", "latex", *flags)
    assert r"\multicolumn{4}{c}{cluener} & \multicolumn{3}{c}{msra}" in table
    log = compile_latex("booktabs,graphicx,ctex", table, layout="twocolumn")
    assert "Output written on t.pdf" in log
    assert not re.search("Overfull|Float too large|Missing character", log)


def test_csv_format_translates_its_own_headings():
    table = Table("title", ["F1"], [[build_mean_cell(None)]], csv_key_columns={"corpus": "msra"})
    assert format_csv([table], str.swapcase)[1:].splitlines()[0] == "CORPUS,F1,F1 sd,BEST IN,TIED IN,PROTOCOL"


@pytest.mark.parametrize(
    ("fraction", "expected"), [(0, "0.00"), (1e-6, "<0.01"), (0.5, "50.00"), (1 - 1e-6, ">99.99"), (1, "100.00")]
)
def test_share_cell_never_rounds_a_part_to_none_or_all(fraction, expected):
    assert build_share_cell(fraction).text == expected
