"""The pages. Each is a function that writes to a `Renderer`."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from ..renderer import Renderer, UnknownSelectionError
from . import compare, corpora, errors, label_errors, leaderboard, overview, run, types


@dataclass(frozen=True, slots=True)
class Page:
    """`title` is an English phrase of `chinese.json`.

    `inherited_keys` are those of "corpus" and "system" that the page reads. The static site has a file for each value.
    """

    title: str
    render: Callable[[Renderer], None]
    inherited_keys: tuple[str, ...] = ("corpus",)


HOME_PAGE = "overview"
# The keys are URL paths, and the prefixes of exported file names.
PAGES = {
    HOME_PAGE: Page("Overview", overview.render_page, ()),
    "leaderboard": Page("Leaderboard", leaderboard.render_page),
    "types": Page("Entity types", types.render_page, ("corpus", "system")),
    "errors": Page("Errors", errors.render_page, ("corpus", "system")),
    "label_errors": Page("Label errors", label_errors.render_page),
    "compare": Page("Compare", compare.render_page),
    "run": Page("Run", run.render_page, ("corpus", "system")),
    "corpora": Page("Corpora", corpora.render_page),
}


def get_root_page(query_keys: Container[str]) -> str:
    """Return the page at the site's root. With a corpus in the query, that is the corpus's leaderboard."""
    return "leaderboard" if "corpus" in query_keys else HOME_PAGE


def render_page(page_name: str, renderer: Renderer) -> None:
    """Render `PAGES[page_name]`, or instructions if there are no records.

    Only a live renderer lists the unreadable files, because the messages contain local paths.
    """
    if not renderer.cache.records:
        _render_empty_state(renderer)
    else:
        try:
            with renderer.isolate_errors():
                PAGES[page_name].render(renderer)
        except UnknownSelectionError as error:
            renderer.render_text(str(error), "warning")
    if renderer.is_live:
        for warning in renderer.cache.warnings:
            renderer.render_error(warning)


def _render_empty_state(renderer: Renderer) -> None:
    translate = renderer.translate
    renderer.render_text(
        translate("There are no results yet. This trains four small models in about a minute:"), "lead"
    )
    renderer.render_text("zhner run", "command")
    renderer.render_text(
        translate("Then reload this page. To show another directory, start the dashboard with --results DIR."), "note"
    )
