"""Render a figure as a PDF, SVG or PNG file, through Kaleido and a headless browser that has no network access."""

import asyncio
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from plotly.graph_objects import Figure

from ..bench.commands.plots import FILE_FORMATS
from ..corpora.errors import InputError
from .figure_style import FONT_FAMILY

if TYPE_CHECKING:
    from kaleido import Kaleido

_DEFAULT_WIDTH = 640
# A PNG has this many pixels for each CSS pixel, which is 288 dpi, unless a side would exceed `_MAX_PNG_SIDE`.
_PNG_SCALE, _MAX_PNG_SIDE = 3, 12_000
_OFFLINE_FLAGS = ("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND")
# Returns those of `characters` that the browser draws exactly like an unassigned code point, for lack of a font.
_FIND_MISSING_GLYPHS_SCRIPT = """(font, characters) => {
    const context = new OffscreenCanvas(32, 32).getContext("2d");
    context.font = `16px ${font}`;
    const draw = (character) => {
        context.clearRect(0, 0, 32, 32);
        context.fillText(character, 4, 24);
        return context.getImageData(0, 0, 32, 32).data.join();
    };
    const missingGlyph = draw("\\u0378");
    return characters.filter((character) => draw(character) === missingGlyph).join("");
}"""
_MAX_LISTED_CHARACTERS = 10
# The caller's thread may already run an event loop. With one worker, concurrent downloads never start two browsers.
_EXECUTOR = ThreadPoolExecutor(max_workers=1)


def export_figure(figure: Figure, file_format: str, width: int | None = None, height: int | None = None) -> bytes:
    """Return the content of a file in one of `FILE_FORMATS`.

    `width` and `height` are in CSS pixels, and default to a size that fits the figure's labels.
    Raises `InputError`, which says what to install, if Kaleido, a browser or a font for some label is missing.
    """
    if file_format not in FILE_FORMATS:
        raise InputError(f"file_format={file_format!r} must be one of {', '.join(FILE_FORMATS)}")
    if not find_spec("kaleido"):
        raise InputError(
            'figure files need zhner\'s `plot` extra: pip install ".[plot]" in a clone, or pip install kaleido'
        )
    from choreographer.errors import BrowserDepsError, BrowserFailedError, ChromeNotFoundError

    layout: Any = figure.layout
    width = width or max(_DEFAULT_WIDTH, (layout.meta or {}).get("min_width", 0))
    try:
        rendering = _render_figure(figure, file_format, width, height or layout.height)
        return _EXECUTOR.submit(asyncio.run, rendering).result()
    except (BrowserDepsError, BrowserFailedError, ChromeNotFoundError) as error:
        raise InputError(
            "figure files need Chrome, Chromium or Edge, and none could be started. Install one "
            "(on Debian: apt install chromium; anywhere: kaleido_get_chrome), or set BROWSER_PATH to its executable."
        ) from error


async def _render_figure(figure: Figure, file_format: str, width: int, height: int) -> bytes:
    from choreographer.browsers import Chromium
    from kaleido import Kaleido

    class OfflineChromium(Chromium):
        def get_cli(self) -> Sequence[str]:
            return [*super().get_cli(), *_OFFLINE_FLAGS]

    scale = min(_PNG_SCALE, _MAX_PNG_SIDE / max(width, height)) if file_format == "png" else 1
    # By default, Kaleido loads MathJax from a CDN.
    async with Kaleido(mathjax=False, browser_cls=OfflineChromium, enable_extensions=False) as browser:
        if missing_characters := await _find_missing_glyphs(browser, figure):
            raise InputError(
                f"no installed font has the characters {missing_characters[:_MAX_LISTED_CHARACTERS]!r} of the "
                "figure's labels. For Chinese, install Noto Sans CJK (on Debian: apt install fonts-noto-cjk)."
            )
        options: Any = {"format": file_format, "width": width, "height": height, "scale": scale}
        return await browser.calc_fig(figure, opts=options)


async def _find_missing_glyphs(browser: "Kaleido", figure: Figure) -> str:
    """Return the letters in `figure` that the browser would draw as empty boxes."""
    content = json.dumps(json.loads(figure.to_json() or ""), ensure_ascii=False)
    characters = sorted(character for character in set(content) if character.isalpha() and not character.isascii())
    expression = f"({_FIND_MISSING_GLYPHS_SCRIPT})(...{json.dumps([FONT_FAMILY, characters])})"
    tab = browser.get_tab()
    assert tab is not None
    response = await tab.send_command("Runtime.evaluate", {"expression": expression})
    return response["result"]["result"]["value"]
