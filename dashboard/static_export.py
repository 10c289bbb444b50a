"""Export the static site: render every page that is reachable from the home page, and write the files."""

import logging
from collections.abc import Mapping
from pathlib import Path

from plotly.offline import get_plotlyjs

from ..bench.console import check_directory_writable
from ..corpora.errors import InputError
from . import navigation, views
from .result_cache import DataSources, ResultCache
from .static_renderer import HOME_ADDRESS, PLOTLY_FILE_NAME, SCRIPT_FILE_NAME, STYLESHEET_FILE_NAME, StaticRenderer

log = logging.getLogger(__name__)

# Lists the files that an export wrote, so that the next export replaces those files and no others.
_MANIFEST_FILE_NAME = ".zhner-site"


def export_site(sources: DataSources, output_directory: Path) -> None:
    """Write the site for the records of `sources` to `output_directory`, replacing any earlier export there."""
    check_directory_writable(output_directory)
    cache = ResultCache(sources)
    if not cache.records:
        directories = " or ".join(map(str, sources.results_directories))
        raise InputError(f"there are no results in {directories}. Create some with `zhner run`.")
    pages = _render_reachable_pages(cache)
    for warning in cache.warnings:
        log.warning("%s", warning)
    assets = {
        STYLESHEET_FILE_NAME: navigation.STYLESHEET,
        SCRIPT_FILE_NAME: navigation.SCRIPT,
        PLOTLY_FILE_NAME: get_plotlyjs(),
    }
    try:
        _write_files(output_directory, assets | pages)
    except OSError as error:
        raise InputError(f"cannot write the site to {output_directory}: {error.strerror}") from error
    log.info("wrote %d pages. Open %s", len(pages), output_directory / HOME_ADDRESS.file_name)


def _render_reachable_pages(cache: ResultCache) -> dict[str, str]:
    """Return the HTML documents by file name."""
    pages: dict[str, str] = {}
    pending_addresses = [HOME_ADDRESS]
    while pending_addresses:
        address = pending_addresses.pop()
        if address.file_name not in pages:
            renderer = StaticRenderer(cache, address)
            views.render_page(address.page_name, renderer)
            pages[address.file_name] = renderer.build_document()
            pending_addresses += renderer.linked_addresses
    return pages


def _write_files(output_directory: Path, files: Mapping[str, str]) -> None:
    """Write `files`, which maps names to contents, and delete the stale files of the previous export."""
    output_directory.mkdir(parents=True, exist_ok=True)
    manifest_path = output_directory / _MANIFEST_FILE_NAME
    manifest_names = manifest_path.read_text(encoding="utf-8").split() if manifest_path.exists() else []
    existing_names = {path.name for path in output_directory.iterdir()}
    exported_names = existing_names.intersection(manifest_names)
    # Writing to a symbolic link would replace the content of its target.
    exported_names = {name for name in exported_names if not (output_directory / name).is_symlink()}
    if conflicting_names := (existing_names - exported_names) & files.keys():
        raise InputError(
            f"{output_directory / min(conflicting_names)} is not from an earlier export, and would be replaced. "
            "Choose another directory for --export."
        )
    # The manifest is written first and lists the stale files too, so that an interrupted export can be repeated.
    manifest_path.write_text("\n".join(sorted(files.keys() | exported_names)), encoding="utf-8")
    for name in exported_names - files.keys():
        (output_directory / name).unlink()
    for name, content in files.items():
        (output_directory / name).write_text(content, encoding="utf-8")
