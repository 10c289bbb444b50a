"""Tables and cells, independent of the output format. All text is unescaped; each format escapes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ..metrics.seed_statistics import MeanAndStd

# Translates one of zhner's English phrases. It is applied before any user text is substituted into the phrase.
Translator = Callable[[str], str]
TIE_MARKER = "†"
_MISSING_VALUE = "-"
_SHARE_CSV_DECIMALS = 6


@dataclass(frozen=True, slots=True)
class Cell:
    """CSV has `csv_values` instead of `text`: one column for each, named by the heading plus the value's key.

    `selection` has the query parameters of the dashboard view that the cell links to.
    """

    text: str
    csv_values: Mapping[str, float | None] | None = None
    is_best: bool = False
    is_tied: bool = False
    selection: Mapping[str, str] | None = None

    @property
    def tie_marker(self) -> str:
        return TIE_MARKER if self.is_tied else ""


@dataclass(frozen=True, slots=True)
class Table:
    """`csv_key_columns` are prepended to each row in CSV, to identify its table among those in the same file.

    `footnotes` are details that LaTeX sets below the table, whereas `notes` go in its caption. `heading_parts`, if not
    empty, splits each heading into the one that it shares with adjacent columns, or "", and its own, for the formats
    that have two heading rows. LaTeX draws a rule above the row at `rule_index`.
    """

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    csv_key_columns: Mapping[str, str] = field(default_factory=dict)
    footnotes: Sequence[str] = ()
    heading_parts: Sequence[tuple[str, str]] = ()
    rule_index: int | None = None

    @property
    def caption(self) -> str:
        return " ".join([f"{self.title}.", *self.notes])

    @property
    def own_headings(self) -> Sequence[str]:
        """The headings without the part that adjacent columns share."""
        return [heading for _, heading in self.heading_parts] or self.headings

    @property
    def columns(self) -> list[list[Cell]]:
        return [[row[index] for row in self.rows] for index in range(len(self.headings))]

    @property
    def is_numeric(self) -> list[bool]:
        """For each column, whether any of its cells is a number."""
        return [any(cell.csv_values is not None for cell in column) for column in self.columns]


def build_table_from_columns(
    title: str, columns: Mapping[str, Sequence[Cell]], notes: Sequence[str] = (), **csv_key_columns: str
) -> Table:
    """Return the table with `columns`, which are keyed by heading and have equal lengths."""
    return Table(title, list(columns), list(zip(*columns.values(), strict=True)), notes, csv_key_columns)


def build_number_cell(value: float | None, decimals: int = 0, *, is_signed: bool = False) -> Cell:
    if value is None:
        return Cell(_MISSING_VALUE, {"": None})
    sign = "+" if is_signed else ""
    return Cell(f"{value:{sign},.{decimals}f}", {"": round(value, decimals) if decimals else round(value)})


def build_percent_cell(fraction: float | None, decimals: int = 2, *, is_signed: bool = False) -> Cell:
    """Return `fraction` as a percentage, without a percent sign."""
    return build_number_cell(None if fraction is None else 100 * fraction, decimals, is_signed=is_signed)


def build_share_cell(fraction: float, decimals: int = 2) -> Cell:
    """Return `fraction` of a whole as `format_share` prints it. CSV has enough digits to tell it from 0 and 100."""
    return Cell(format_share(100 * fraction, decimals), {"": round(100 * fraction, _SHARE_CSV_DECIMALS)})


def format_share(percentage: float, decimals: int) -> str:
    """Format `percentage`, as "<0.1" or ">99.9" if rounding to `decimals` would turn a part into none or all."""
    step, rounded = 10**-decimals, round(percentage, decimals)
    if rounded == 0 < percentage:
        return f"<{step:.{decimals}f}"
    if percentage < rounded == 100:
        return f">{100 - step:.{decimals}f}"
    return f"{percentage:.{decimals}f}"


def build_mean_cell(
    value: MeanAndStd | None, *, shows_deviation: bool = True, is_best: bool = False, is_tied: bool = False
) -> Cell:
    """Return `value` as a percentage. CSV has its standard deviation regardless of `shows_deviation`."""
    mean, deviation = (value.mean, value.deviation) if value else (None, None)
    mean_cell, deviation_cell = build_percent_cell(mean), build_percent_cell(deviation)
    text = f"{mean_cell.text} ± {deviation_cell.text}" if shows_deviation and deviation is not None else mean_cell.text
    return Cell(text, {"": _get_csv_value(mean_cell), " SD": _get_csv_value(deviation_cell)}, is_best, is_tied)


def build_interval_cell(bounds: tuple[float, float] | None, *, is_signed: bool = False) -> Cell:
    """Return the fractions in `bounds` as an interval of percentages."""
    low, high = (build_percent_cell(bound, is_signed=is_signed) for bound in bounds or (None, None))
    text = f"[{low.text}, {high.text}]" if bounds else _MISSING_VALUE
    return Cell(text, {" low": _get_csv_value(low), " high": _get_csv_value(high)})


def build_p_value_cell(p_value: float | None) -> Cell:
    if p_value is None:
        return build_number_cell(None)
    return Cell("<0.001" if p_value < 0.001 else f"{p_value:.3f}", {"": p_value})


def _get_csv_value(number_cell: Cell) -> float | None:
    assert number_cell.csv_values is not None
    return number_cell.csv_values[""]
