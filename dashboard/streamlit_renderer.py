"""Render pages with Streamlit. The URL is the only state, so a link, Back and Forward all restore a view."""

from collections.abc import Mapping, Sequence
from functools import partial
from html import escape
from urllib.parse import quote, urlencode

import streamlit as st
from plotly.graph_objects import Figure

from . import navigation, views
from .figure_style import PLOTLY_CONFIG
from .i18n import select_language
from .renderer import PAGE_NUMBER_KEY, Column, Downloads, Renderer
from .result_cache import DataSources, get_current_cache

# Set by `serve_dashboard` before the first request.
data_sources = DataSources(())
SCRIPT_PATH = "site.js"
DOWNLOAD_PATH = "download"
# In the session state: the widget values that the URL lacks so far, keyed by the URL at which they were changed.
_CHANGES_KEY = "changes"


class StreamlitRenderer(Renderer):
    """Puts user input only where Streamlit parses no Markdown: in escaped HTML and in select box options.

    `changes` are the selections that the user has just made in widgets. They override those of `query`.
    """

    is_live = True

    def __init__(self, page_name: str, query: Mapping[str, str], changes: Mapping[str, str]) -> None:
        language = select_language(query.get("language"), st.context.locale)
        super().__init__(get_current_cache(data_sources), page_name, language, {**query, **changes})
        self._resets_unknown_selections = bool(changes)
        self._figure_count = 0

    def render_html(self, html: str) -> None:
        st.html(f'<div class="zhner">{html}</div>')

    def create_columns(self, count: int) -> Sequence[Column]:
        return st.columns(count, gap="medium" if count == 2 else "small")

    def render_downloads(self, downloads: Downloads) -> None:
        # Streamlit's own download button belongs to a session, which a server restart ends.
        links = []
        for file_name in downloads:
            path = f"{DOWNLOAD_PATH}/{self.page_name}/{quote(file_name)}"
            url = self._build_url(path, self.selections | {PAGE_NUMBER_KEY: ""}, "")
            links.append(f'<a href="{escape(url)}" download="{escape(file_name)}">↓ {escape(file_name)}</a>')
        message = escape(self.translate("The server does not respond."))
        self.render_html(f'<div class="buttons downloads" data-offline-message="{message}">{"".join(links)}</div>')

    def _render_plot(self, figure: Figure, min_width: int) -> None:
        self._figure_count += 1
        # Streamlit turns a container's key into a CSS class.
        key = f"figure-{self._figure_count}"
        st.html(f"<style>.st-key-{key} > div {{ min-width: {min_width}px; }}</style>")
        with st.container(key=key):
            st.plotly_chart(figure, theme=None, config=PLOTLY_CONFIG, key=f"plot-{self._figure_count}")

    def _render_select_box(
        self, key: str, label: str, options: Mapping[str, str], value: str | None, is_route: bool
    ) -> None:
        # The browser identifies an option by its display name, so other names need another widget.
        widget_key = f"select-{key} {hash(tuple(options.items()))}"
        st.session_state[widget_key] = value
        on_change = partial(_store_change, self.page_name, key, widget_key)
        st.selectbox(
            label, list(options), format_func=options.__getitem__, key=widget_key, on_change=on_change, placeholder=" "
        )

    def _render_text_box(self, key: str, label: str, value: str) -> None:
        widget_key = f"text-{key}"  # site.js reads `key` from the resulting CSS class.
        # An assignment would discard what the user is typing.
        if st.session_state.get(widget_key) != value:
            st.session_state[widget_key] = value
        st.text_input(label, key=widget_key, on_change=partial(_store_change, self.page_name, key, widget_key))

    def _format_url(self, page_name: str, selections: Mapping[str, str]) -> str:
        return f"{page_name}?{urlencode(sorted(selections.items()))}"


def run_app() -> None:
    """Render the page that the URL's path names."""
    pages = [st.Page(partial(show_page, name), title=name, url_path=name) for name in views.PAGES]
    st.navigation([st.Page(_show_root_page, default=True), *pages], position="hidden").run()


def show_page(page_name: str) -> None:
    """Render `views.PAGES[page_name]` under the header. A widget change adds one entry to the browser's history."""
    query = st.query_params.to_dict()
    changes = st.session_state.get(_CHANGES_KEY, {}).get(_get_current_url(page_name), {})
    renderer = StreamlitRenderer(page_name, query, changes)
    st.set_page_config(navigation.format_title(page_name, renderer.translate), layout="wide")
    st.html(f"<style>{navigation.STYLESHEET}</style>")
    st.html(f'<script type="module" src="{SCRIPT_PATH}"></script>', unsafe_allow_javascript=True)
    header = st.container()
    views.render_page(page_name, renderer)
    with header:
        renderer.render_html(navigation.format_header(renderer))
    # Rewriting the URL on any other occasion would add a history entry that Back cannot leave.
    if changes:
        st.query_params.from_dict({key: value for key, value in renderer.selections.items() if value})
    st.session_state.pop(_CHANGES_KEY, None)
    # A link above a select box that was reset still has the old value.
    if changes and any(renderer.selections[key] != query[key] for key in query.keys() - changes.keys()):
        st.rerun()


def _show_root_page() -> None:
    show_page(views.get_root_page(st.query_params))


def _get_current_url(page_name: str) -> str:
    return f"{page_name}?{urlencode(st.query_params.to_dict())}"


def _store_change(page_name: str, key: str, widget_key: str) -> None:
    changes = st.session_state.setdefault(_CHANGES_KEY, {}).setdefault(_get_current_url(page_name), {})
    changes |= {PAGE_NUMBER_KEY: ""} | {key: st.session_state[widget_key] or ""}
