"""Figure files, rendered by a headless browser."""

import io
import shutil
import subprocess

import pytest
from choreographer.browsers import Chromium
from PIL import Image

from zhner.corpora.errors import InputError
from zhner.dashboard import figure_export
from zhner.dashboard.figure_export import export_figure
from zhner.dashboard.figures import plot_heatmap

LABELS = ["疾病", "症状", "<b>$x$</b>"]
FIGURE = plot_heatmap(LABELS[2:], LABELS[:2], [[1, 2]], ",d")
requires_browser = pytest.mark.skipif(not Chromium.find_browser(skip_local=False), reason="there is no Chromium")


@requires_browser
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not installed")
def test_export_figure_writes_pdf_with_chinese_and_markup_as_literal_text():
    process = subprocess.run(["pdftotext", "-", "-"], input=export_figure(FIGURE, "pdf"), capture_output=True)
    assert set(LABELS) <= set(process.stdout.decode().split())


@requires_browser
def test_export_figure_writes_png_at_three_times_the_size():
    assert Image.open(io.BytesIO(export_figure(FIGURE, "png", width=300, height=200))).size == (900, 600)


@requires_browser
@pytest.mark.skipif(not shutil.which("fc-match"), reason="fonts are not configured by fontconfig")
def test_export_figure_names_the_font_to_install(tmp_path, monkeypatch):
    latin_font = subprocess.check_output(["fc-match", "--format=%{file}", "sans-serif:lang=en"], text=True)
    if "cjk" in latin_font.lower():
        pytest.skip("the default font has Chinese characters")
    shutil.copy(latin_font, tmp_path)
    (tmp_path / "fonts.conf").write_text(
        f"<fontconfig><dir>{tmp_path}</dir><cachedir>{tmp_path}</cachedir></fontconfig>"
    )
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
    with pytest.raises(InputError, match=r"'状疾病症'.*fonts-noto-cjk"):
        export_figure(FIGURE, "png")


def test_export_figure_names_the_browser_to_install(monkeypatch):
    monkeypatch.setattr(Chromium, "find_browser", lambda **_: None)
    with pytest.raises(InputError, match="apt install chromium"):
        export_figure(FIGURE, "pdf")


def test_export_figure_names_the_package_to_install(monkeypatch):
    monkeypatch.setattr(figure_export, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="pip install kaleido"):
        export_figure(FIGURE, "pdf")
