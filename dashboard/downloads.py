"""Generate a page's download from its URL alone, so that a button needs no session and survives a server restart."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext

from plotly.graph_objects import Figure

from ..corpora.errors import InputError
from . import views
from .i18n import select_language
from .renderer import Column, Downloads, Renderer, TextStyle
from .result_cache import ResultCache


class _DownloadCollector(Renderer):
    """Runs a page without output, and keeps only its downloads and its last warning."""

    is_live = True

    def __init__(self, cache: ResultCache, page_name: str, query: Mapping[str, str]) -> None:
        super().__init__(cache, page_name, select_language(query.get("language")), query)
        self.downloads: dict[str, Callable[[], str | bytes]] = {}
        self.last_warning = ""

    def render_downloads(self, downloads: Downloads) -> None:
        self.downloads |= downloads

    def render_text(self, text: str, style: TextStyle = "plain") -> None:
        if style == "warning":
            self.last_warning = text

    def create_columns(self, count: int) -> Sequence[Column]:
        return [nullcontext()] * count

    def render_html(self, html: str) -> None:
        pass

    def _render_plot(self, figure: Figure, min_width: int) -> None:
        pass

    def _render_select_box(
        self, key: str, label: str, options: Mapping[str, str], value: str | None, is_route: bool
    ) -> None:
        pass

    def _render_text_box(self, key: str, label: str, value: str) -> None:
        pass

    def _format_url(self, page_name: str, selections: Mapping[str, str]) -> str:
        return ""


def generate_download(cache: ResultCache, page_name: str, file_name: str, query: Mapping[str, str]) -> str | bytes:
    """Return the content of `file_name` as the page `page_name` offers it under the selections of `query`.

    Raises `InputError` if that view has no such download.
    """
    collector = _DownloadCollector(cache, page_name, query)
    if page_name in views.PAGES:
        views.render_page(page_name, collector)
    if file_name not in collector.downloads:
        message = collector.translate("This view has no {file_name}.").format(file_name=file_name)
        raise InputError(f"{message} {collector.last_warning}".strip())
    return collector.downloads[file_name]()
