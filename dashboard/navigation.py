"""What surrounds every page on both the live and the static site: the header, the stylesheet and the script."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

from ..bench.tables.cells import Translator
from . import views
from .i18n import LANGUAGES
from .renderer import PAGE_NUMBER_KEY, Renderer
from .table_markup import format_link

_DIRECTORY = Path(__file__).parent
SCRIPT = (_DIRECTORY / "site.js").read_text(encoding="utf-8")
STYLESHEET = "".join(path.read_text(encoding="utf-8") for path in sorted(_DIRECTORY.glob("*.css")))


def format_title(page_name: str, translate: Translator) -> str:
    return f"zhner · {translate(views.PAGES[page_name].title)}"


def format_header(renderer: Renderer) -> str:
    """Return the page and language menus. Call it after rendering the page, so that links carry its selections."""
    page_links = [
        (renderer.translate(page.title), renderer.build_page_url(name), name == renderer.page_name)
        for name, page in views.PAGES.items()
    ]
    page_number = {PAGE_NUMBER_KEY: renderer.selections.get(PAGE_NUMBER_KEY, "")}
    language_links = [
        (text, renderer.build_current_url(language=language, **page_number), language == renderer.language)
        for language, text in LANGUAGES.items()
    ]
    return f"<header><b>zhner</b>{format_menu(page_links)}{format_menu(language_links)}</header>"


def format_menu(links: Iterable[tuple[str, str, bool]], label: str = "") -> str:
    """Return a `nav` element. Each of `links` is (text, URL, whether it is the current one)."""
    anchors = "".join(format_link(escape(text), url, is_current=is_current) for text, url, is_current in links)
    return f"<nav>{f'<span>{escape(label)}</span>' if label else ''}{anchors}</nav>"
