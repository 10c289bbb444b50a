"""The interface that pages render to. Each page is written once, for the live site, the static site and downloads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from html import escape
from typing import Literal, cast

from plotly.graph_objects import Figure

from ..bench.tables.cells import Table
from ..corpora.errors import InputError
from . import markup, table_markup
from .figure_export import FILE_FORMATS, export_figure
from .i18n import get_translator
from .result_cache import ResultCache

# Output inside `with column:` goes to that column.
Column = AbstractContextManager[object]
TextStyle = Literal["plain", "note", "lead", "warning", "command"]
# Maps a file name to the function that returns the file's content.
Downloads = Mapping[str, Callable[[], str | bytes]]
# The selection that holds the page number of a list. It is reset whenever another selection changes.
PAGE_NUMBER_KEY = "page"


class UnknownSelectionError(Exception):
    """The URL has a value that its select box does not offer. The message is translated."""


class Renderer(ABC):
    """Renders the page `page_name` in one language. `selections` is the query of its URL, which is the only state.

    A widget's `label` is an English phrase, which the renderer translates; pages translate all other text. Every text
    argument except that of `render_html` is plain text, which the renderer escapes.
    """

    # False for the static site, which must contain no corpus text and no local path.
    is_live: bool
    # True just after the user changed a selection, when a dependent selection may no longer be available.
    _resets_unknown_selections = False

    def __init__(self, cache: ResultCache, page_name: str, language: str, selections: Mapping[str, str]) -> None:
        self.cache = cache
        self.page_name = page_name
        self.language = language
        self.translate = get_translator(language)
        # Each widget adds its value, so that links name the defaults too. Keys without a widget are kept.
        self.selections = {**selections, "language": language}

    @abstractmethod
    def render_html(self, html: str) -> None:
        """Append `html`, in which the caller has escaped all user input."""

    @abstractmethod
    def create_columns(self, count: int) -> Sequence[Column]:
        """Append a row of `count` columns, which stack vertically on a phone."""

    @abstractmethod
    def render_downloads(self, downloads: Downloads) -> None:
        """Append a row of download buttons. A file's content is generated only when the user clicks."""

    @abstractmethod
    def _render_plot(self, figure: Figure, min_width: int) -> None:
        """Append `figure`, which scrolls horizontally where less than `min_width` pixels are available."""

    @abstractmethod
    def _render_select_box(
        self, key: str, label: str, options: Mapping[str, str], value: str | None, is_route: bool
    ) -> None:
        """Append a select box that shows `value`, or no selection for None. `label` is translated."""

    @abstractmethod
    def _render_text_box(self, key: str, label: str, value: str) -> None: ...

    @abstractmethod
    def _format_url(self, page_name: str, selections: Mapping[str, str]) -> str:
        """Return the relative URL of a view. `selections` includes the language, and no empty value."""

    def select_option(self, key: str, label: str, options: Mapping[str, str], *, is_route: bool = False) -> str:
        """Return the selected key of `options`, which maps values to display names. The default is the first.

        `key` is the query parameter that stores the selection. The static site has a page for each option if
        `is_route`, and otherwise always uses the default. Raises `UnknownSelectionError` for any other value.
        """
        requested_value = self.selections.get(key, "")
        if requested_value and requested_value not in options and not self._resets_unknown_selections:
            self._render_select_box(key, self.translate(label), options, None, is_route)
            message = self.translate("These results have no “{value}” under “{label}”. Select another above.")
            raise UnknownSelectionError(message.format(value=requested_value, label=self.translate(label)))
        value = self._resolve_selection(key, options)
        self._render_select_box(key, self.translate(label), options, value, is_route)
        return value

    def select_hidden_option(self, key: str, values: Collection[str]) -> str:
        """Return the selection `key`, which only links change. The default is the first of `values`."""
        return self._resolve_selection(key, values)

    def read_text_input(self, key: str, label: str) -> str:
        """Return the stripped content of a text box, which the query parameter `key` stores."""
        value = self.selections.get(key, "").strip()
        self._render_text_box(key, self.translate(label), value)
        return value

    def build_page_url(self, page_name: str, *, anchor: str = "", **selections: str) -> str:
        """Return the URL of a page with `selections`. The language carries over, and the corpus with its system.

        `anchor` names a heading of that page.
        """
        board = self.cache.get_boards().get(selections.get("corpus", self.selections.get("corpus", "")))
        inherited = {"language": self.language, "corpus": board.label if board else ""}
        if board and (system := self.selections.get("system", "")) in (entry.label for entry in board.entries):
            inherited["system"] = system
        return self._build_url(page_name, inherited | selections, anchor)

    def build_current_url(self, *, anchor: str = "", **selections: str) -> str:
        """Return the URL of this view with `selections` changed. An empty value removes a selection."""
        return self._build_url(self.page_name, self.selections | {PAGE_NUMBER_KEY: ""} | selections, anchor)

    def render_heading(self, text: str, anchor: str = "") -> None:
        self.render_html(_format_heading(text, anchor))

    def render_text(self, text: str, style: TextStyle = "plain") -> None:
        self.render_html(f'<p class="{style}">{escape(text)}</p>')

    def render_table(self, table: Table, cell_urls: table_markup.CellUrls | None = None) -> None:
        self.render_html(_format_heading(table.title) + table_markup.format_table(table, cell_urls or {}))

    def render_tiles(self, tiles: Sequence[markup.Tile]) -> None:
        self.render_html(markup.format_tiles(tiles))

    def render_buttons(self, urls: Mapping[str, str | None]) -> None:
        """Append a row of links that look like buttons. `urls` is keyed by their text, and None disables one."""
        buttons = (table_markup.format_link(escape(text), url) for text, url in urls.items())
        self.render_html(f'<div class="buttons">{"".join(buttons)}</div>')

    def render_figure(
        self, figure: Figure, cell_urls: Sequence[Sequence[str | None]] | None = None, file_stem: str = ""
    ) -> None:
        """Append `figure`. On a heat map, a click on a cell opens `cell_urls[row][column]`.

        With `file_stem`, the figure can be downloaded in each image format.
        """
        if cell_urls:
            figure.update_traces(meta={"urls": cell_urls})  # site.js follows them.
        self._render_plot(figure, cast(dict[str, int], figure.layout["meta"] or {}).get("min_width", 0))
        if file_stem:
            self.render_downloads(
                {f"{file_stem}.{suffix}": partial(export_figure, figure, suffix) for suffix in FILE_FORMATS}
            )

    def render_download_button(self, file_name: str, generate_content: Callable[[], str | bytes]) -> None:
        self.render_downloads({file_name: generate_content})

    def render_error(self, message: str) -> None:
        """Append the message of an `InputError`. The static site omits its text, which may have a local path."""
        message = message if self.is_live else "A file of this run is damaged."
        self.render_text(self.translate(message), "warning")

    @contextmanager
    def isolate_errors(self) -> Iterator[None]:
        """Show an `InputError` of the block as a warning, so that a damaged file hides only its own section."""
        try:
            yield
        except InputError as error:
            self.render_error(str(error))

    def _resolve_selection(self, key: str, values: Collection[str]) -> str:
        value = self.selections.get(key, "")
        self.selections[key] = value if value in values else next(iter(values))
        return self.selections[key]

    def _build_url(self, page_name: str, selections: Mapping[str, str], anchor: str) -> str:
        url = self._format_url(page_name, {key: value for key, value in selections.items() if value})
        return f"{url}#{anchor}" if anchor else url


def _format_heading(text: str, anchor: str = "") -> str:
    attributes = f' id="{escape(anchor)}"' if anchor else ""
    return f"<h2{attributes}>{escape(text)}</h2>"
