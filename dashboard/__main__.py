"""The entry point of the process that `zhner dashboard` starts."""

import argparse
import logging
import sys
from pathlib import Path

from ..bench import console
from ..bench.commands.results import add_dashboard_options
from ..bench.store.records import get_published_directory
from ..corpora.errors import InputError
from ..corpora.sources import locate_corpus
from .result_cache import DataSources


def main() -> int:
    """Serve or export the site, and return the exit status."""
    parser = argparse.ArgumentParser(prog="zhner dashboard")
    add_dashboard_options(parser)
    arguments = parser.parse_args()
    console.reopen_closed_streams()
    console.configure_logging()
    sources = _get_data_sources(arguments)
    try:
        for location in sources.corpus_locations:
            locate_corpus(location)  # Report an invalid --corpus before any page needs it.
        if arguments.export:
            from .static_export import export_site

            export_site(sources, arguments.export)
        else:
            from .server import serve_dashboard

            serve_dashboard(sources, arguments.host, arguments.port)
    except InputError as error:
        logging.getLogger("zhner").error("%s", error)
        return 2
    return 0


def _get_data_sources(arguments: argparse.Namespace) -> DataSources:
    directories = list(arguments.results or [Path("results")])
    if arguments.published or not arguments.results:
        directories.append(get_published_directory())
    return DataSources(tuple(directories), tuple(arguments.corpus))


if __name__ == "__main__":
    sys.exit(main())
