"""Write a command's report in the format that the user chose."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pydantic_core import to_json

from .. import console
from .options import Arguments

if TYPE_CHECKING:
    from ..tables.cells import Table


def write_report(
    arguments: Arguments, data: object, build_tables: Callable[[], list["Table"]], before: str = "", after: str = ""
) -> None:
    """Write `data` if `--format` is json, and otherwise the result of `build_tables`, to `--output` or stdout.

    `before` and `after` are paragraphs around the tables, in the text format only.
    """
    from ..tables.formats import FORMATS

    if arguments.format == "json":
        report = to_json(data, indent=1).decode() + "\n"
    elif arguments.format == "text":
        sections = []
        if before:
            sections.append(f"{before}\n")
        if tables := build_tables():
            sections.append(FORMATS["text"](tables))
        if after:
            sections.append(f"{after}\n")
        report = "\n".join(sections)
    else:
        report = FORMATS[arguments.format](build_tables())
    console.write_output(report, arguments.output)
