"""Excel workbooks, which are converted to CSV and then read like any other table."""

import csv
import io
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from ..decoding import read_bytes
from ..errors import InputError
from ..limits import check_size


def matches_path(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def read_as_csv(path: Path) -> str:
    """Return the only non-empty sheet of the workbook `path` as CSV. The size limit applies to its unzipped content."""
    import openpyxl

    file = io.BytesIO(read_bytes(path))
    try:
        check_size(path, sum(member.file_size for member in ZipFile(file).infolist()))
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        texts_by_title = {sheet.title: text for sheet in sheets if (text := _format_sheet(sheet)).strip(',"\r\n')}
    except InputError:
        raise
    # openpyxl has no exception base class: it raises whatever its ZIP, XML and number parsers do.
    except Exception as error:
        raise InputError(f"cannot read {path} as an Excel workbook: {error}") from error
    if len(texts_by_title) > 1:
        raise InputError(f"{path} has data in the sheets {', '.join(texts_by_title)}. Save each in its own file.")
    return "".join(texts_by_title.values())


def _format_sheet(sheet: Any) -> str:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs store a wrong size, which would truncate the sheet.
    output = io.StringIO()
    # Excel stores a control character such as CR as `_x000D_`.
    csv.writer(output).writerows(
        [unescape(cell) if isinstance(cell, str) else cell for cell in row] for row in sheet.values
    )
    return output.getvalue()
