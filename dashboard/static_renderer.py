"""Render a page as an HTML document that needs no server, loads nothing remote and contains no corpus text."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from html import escape

from plotly.graph_objects import Figure

from . import navigation, views
from .figure_style import PLOTLY_CONFIG
from .renderer import Column, Downloads, Renderer
from .result_cache import ResultCache

STYLESHEET_FILE_NAME = "style.css"
SCRIPT_FILE_NAME = "site.js"
PLOTLY_FILE_NAME = "plotly.min.js"
_MAX_ROUTE_OPTIONS = 30

# HTML strings in document order. A column is a nested list, because it is filled after its row is appended.
type _Fragments = list[str | _Fragments]


@dataclass(frozen=True, slots=True)
class PageAddress:
    """Identifies one HTML file. `selections` has the sorted (key, value) pairs that differ from the defaults."""

    page_name: str
    language: str
    selections: tuple[tuple[str, str], ...] = ()

    @property
    def file_name(self) -> str:
        if self == HOME_ADDRESS:
            return "index.html"
        stem = f"{self.page_name}-{self.language}"
        if self.selections:
            stem += "-" + sha256(repr(self.selections).encode()).hexdigest()[:10]
        return f"{stem}.html"


HOME_ADDRESS = PageAddress(views.HOME_PAGE, "en")


class StaticRenderer(Renderer):
    """Renders the page at `address`. `linked_addresses` is complete once `build_document` has returned."""

    is_live = False

    def __init__(self, cache: ResultCache, address: PageAddress) -> None:
        super().__init__(cache, address.page_name, address.language, dict(address.selections))
        self.linked_addresses: list[PageAddress] = []
        # The default value of each selection of this page that has a file for each value.
        self._route_defaults: dict[str, str] = {}
        self._route_menus: list[str] = []
        self._body: _Fragments = []
        self._output = self._body
        self._figure_count = 0

    def render_html(self, html: str) -> None:
        self._output.append(html)

    def create_columns(self, count: int) -> Sequence[Column]:
        columns: list[_Fragments] = [[] for _ in range(count)]
        self._output.append('<div class="columns">')
        for column in columns:
            self._output.extend(["<div>", column, "</div>"])
        self._output.append("</div>")
        return [self._redirect_output(column) for column in columns]

    def select_hidden_option(self, key: str, values: Collection[str]) -> str:
        self._route_defaults[key] = next(iter(values))
        return super().select_hidden_option(key, values)

    def render_downloads(self, downloads: Downloads) -> None:
        """Render nothing: the static site has no downloads."""

    def build_document(self) -> str:
        """Return the HTML document with everything rendered so far, under the header and the route menus."""
        return (
            f'<!doctype html><html lang="{self.language}"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
            f"<title>{escape(navigation.format_title(self.page_name, self.translate))}</title>"
            f'<link rel="stylesheet" href="{STYLESHEET_FILE_NAME}"><script src="{PLOTLY_FILE_NAME}"></script>'
            f'<script defer src="{SCRIPT_FILE_NAME}"></script></head><body class="zhner">'
            f"{navigation.format_header(self)}{''.join(self._route_menus)}{_join_fragments(self._body)}"
            # The first figure of a row is drawn at full width, before the next column exists, so it must be resized.
            "<script>dispatchEvent(new Event('resize'))</script></body></html>\n"
        )

    def _render_plot(self, figure: Figure, min_width: int) -> None:
        self._figure_count += 1
        html = figure.to_html(
            PLOTLY_CONFIG,
            include_plotlyjs=False,
            full_html=False,
            default_height=f"{figure.layout['height']}px",
            div_id=f"figure-{self._figure_count}",
        )
        self.render_html(f'<div class="figure"><div style="min-width: {min_width}px">{html}</div></div>')

    def _render_select_box(
        self, key: str, label: str, options: Mapping[str, str], value: str | None, is_route: bool
    ) -> None:
        if not is_route:
            return
        # A link keeps only the selections of earlier routes: later ones may not exist under the new value.
        earlier_selections = {name: self.selections[name] for name in ("language", *self._route_defaults)}
        self._route_defaults[key] = next(iter(options))
        links = [
            (text, self._format_url(self.page_name, earlier_selections | {key: option}), option == value)
            for option, text in list(options.items())[:_MAX_ROUTE_OPTIONS]
        ]
        self._route_menus.append(navigation.format_menu(links, label))

    def _render_text_box(self, key: str, label: str, value: str) -> None:
        """Render nothing: the static site has no text boxes."""

    def _format_url(self, page_name: str, selections: Mapping[str, str]) -> str:
        """Return the file with the routes among `selections`, and add it to `linked_addresses`."""
        defaults = dict(self._route_defaults) if page_name == self.page_name else {}
        boards = self.cache.get_boards()
        default_label = next(iter(boards))
        board = boards[selections.get("corpus", default_label)]
        shared_defaults = {"corpus": default_label, "system": board.entries[0].label}
        defaults |= {key: shared_defaults[key] for key in views.PAGES[page_name].inherited_keys}
        routes = sorted((key, value) for key, value in selections.items() if value != defaults.get(key, value))
        address = PageAddress(page_name, selections["language"], tuple(routes))
        self.linked_addresses.append(address)
        return address.file_name

    @contextmanager
    def _redirect_output(self, fragments: _Fragments) -> Iterator[None]:
        previous_output, self._output = self._output, fragments
        try:
            yield
        finally:
            self._output = previous_output


def _join_fragments(fragments: _Fragments) -> str:
    return "".join(fragment if isinstance(fragment, str) else _join_fragments(fragment) for fragment in fragments)
