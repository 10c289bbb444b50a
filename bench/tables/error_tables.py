"""The tables of a `Breakdown`. A cell's `selection` has the filters of the Errors page that list what it counts."""

from collections.abc import Mapping, Sequence

from ..metrics.error_analysis import Bucket
from ..metrics.scoring import compute_score, sum_counts
from ..reporting.error_breakdown import ALL_KINDS, Breakdown, ConfusionCount
from ..reporting.error_cases import MARGINS, Tally, format_cell
from .cells import Cell, Table, Translator, build_number_cell, build_share_cell, build_table_from_columns
from .reports import build_score_row

_BUCKET_TITLES = {
    "entity_length": "By the entity's length",
    "sentence_length": "By the sentence's length",
    "training_frequency": "By the mention's frequency in training",
    "nesting": "By nesting",
}
# By error kind: the title, and the heading of all occurrences on that kind's side.
_MENTION_PHRASES = {
    "missed": ("Mentions most often missed", "gold"),
    "spurious": ("Mentions most often wrongly found", "predicted"),
}
_MAX_LISTED_CONFUSIONS = 10


def format_error_kind(kind: str, translate: Translator) -> str:
    return translate("wrong in both" if kind == "wrong_both" else kind.replace("_", " "))


def format_confusion_label(label: str, translate: Translator) -> str:
    """Return a row's or column's `label`, translated if it is a margin and not a type."""
    return translate(label) if label in MARGINS.values() else label


def format_confusion(cell: ConfusionCount, translate: Translator) -> str:
    return " → ".join(format_confusion_label(label, translate) for label in (cell.gold, cell.predicted))


def format_tally(tally: Tally, translate: Translator = str) -> str:
    phrase = "Entities: {gold:,} gold and {predicted:,} predicted. Sentences: {sentences:,}."
    return translate(phrase).format(**dict(tally))


def format_type_title(title: str, breakdown: Breakdown, translate: Translator) -> str:
    """Return the translated `title`, with the entity type that `breakdown` is restricted to."""
    return f"{translate(title)} · {breakdown.entity_type}" if breakdown.entity_type else translate(title)


def build_error_kinds_table(breakdown: Breakdown, translate: Translator = str) -> Table:
    """Return the gold entities, the predicted entities and, if they are known, the sentences with each error kind."""
    kinds = breakdown.kinds
    columns = {
        translate("kind"): [
            Cell(format_error_kind(kind, translate), selection=None if kind == ALL_KINDS else {"error": kind})
            for kind in kinds
        ]
    }
    for side, percent_heading in (("gold", "% of gold"), ("predicted", "% of predicted")):
        counts = [getattr(tally, side) for tally in kinds.values()]
        columns[translate(side)] = list(map(build_number_cell, counts))
        columns[translate(percent_heading)] = [build_share_cell(count / (counts[-1] or 1)) for count in counts]
    if breakdown.is_complete:
        columns[translate("sentences")] = [build_number_cell(tally.sentences) for tally in kinds.values()]
    note = translate(
        "Every entity has one kind. The correct share of gold is recall, and that of predicted is precision."
    )
    return build_table_from_columns(format_type_title("Kinds of error", breakdown, translate), columns, [note])


def build_confusion_matrix(breakdown: Breakdown) -> tuple[list[str], list[str], list[list[ConfusionCount]]]:
    """Return the row (gold) labels, the column (predicted) labels and the cells. Nonempty margins come last."""
    cells = {(cell.gold, cell.predicted): cell for cell in breakdown.confusion}
    entity_types = sorted({label for labels in cells for label in labels}.difference(MARGINS.values()))
    rows, columns = (
        [*entity_types, *(margin for margin in MARGINS.values() if any(labels[axis] == margin for labels in cells))]
        for axis in (0, 1)
    )
    matrix = [
        [
            cells.get((gold, predicted)) or ConfusionCount(gold=gold, predicted=predicted, entities=0, sentences=0)
            for predicted in columns
        ]
        for gold in rows
    ]
    return rows, columns, matrix


def format_confusion_note(breakdown: Breakdown, translate: Translator = str) -> str:
    if not breakdown.is_complete:
        margins = "(unpaired) has the rest: telling boundary errors from the missed and spurious needs the corpus."
    else:
        margins = "(boundary) has a counterpart with other offsets; (missed) and (spurious) have none."
    pairing = "Rows are gold, and columns are predicted. Entities with equal offsets are paired."
    return f"{translate(pairing)} {translate(margins)}"


def build_confusion_table(breakdown: Breakdown, translate: Translator = str) -> Table:
    row_labels, column_labels, matrix = build_confusion_matrix(breakdown)
    rows = [
        [Cell(format_confusion_label(label, translate)), *(build_number_cell(cell.entities) for cell in cells)]
        for label, cells in zip(row_labels, matrix, strict=True)
    ]
    headings = ["", *(format_confusion_label(label, translate) for label in column_labels)]
    title = format_type_title("Confusion of types", breakdown, translate)
    return Table(title, headings, rows, [format_confusion_note(breakdown, translate)])


def build_cell_selection(cell: ConfusionCount) -> Mapping[str, str] | None:
    """Return the filter that lists the entities of `cell`, or None if it is empty or no filter has its margin."""
    labels = cell.gold, cell.predicted
    return {"cell": format_cell(labels)} if cell.entities and MARGINS["unpaired"] not in labels else None


def build_top_confusions_table(breakdown: Breakdown, translate: Translator = str) -> Table:
    """Return the largest cells outside the diagonal, with their entities and sentences."""
    cells = [cell for cell in breakdown.confusion if cell.gold != cell.predicted][:_MAX_LISTED_CONFUSIONS]
    columns = {
        translate("gold → predicted"): [
            Cell(format_confusion(cell, translate), selection=build_cell_selection(cell)) for cell in cells
        ],
        translate("entities"): [build_number_cell(cell.entities) for cell in cells],
        translate("sentences"): [build_number_cell(cell.sentences) for cell in cells],
    }
    return build_table_from_columns(format_type_title("The most frequent confusions", breakdown, translate), columns)


def build_buckets_table(breakdown: Breakdown, attribute: str, translate: Translator = str) -> Table:
    """Return the scores of each nonempty bucket in `breakdown.buckets[attribute]`."""
    buckets = breakdown.buckets[attribute]
    named_counts = [(_format_bucket_range(bucket), bucket.counts) for bucket in buckets]
    if attribute == "training_frequency":
        unseen_counts, seen_counts = buckets[0].counts, sum_counts(bucket.counts for bucket in buckets[1:])
        named_counts = [(translate("unseen"), unseen_counts), (translate("seen"), seen_counts), *named_counts[1:]]
    elif attribute == "nesting":
        named_counts = [(translate("flat"), buckets[0].counts), (translate("nested"), buckets[1].counts)]
    rows = [build_score_row(name, compute_score([counts])) for name, counts in named_counts if any(counts)]
    title = format_type_title(_BUCKET_TITLES[attribute], breakdown, translate)
    return Table(title, ["", "P", "R", "F1", translate("gold")], rows)


def build_mention_tables(breakdown: Breakdown, translate: Translator = str) -> Sequence[Table]:
    """Return the tables of the mentions that are most often missed and most often spurious, if there are any."""
    tables = []
    for kind, mentions in breakdown.mentions.items():
        title, total_heading = _MENTION_PHRASES[kind]
        columns = {
            translate("mention"): [
                Cell(mention.text, selection={"type": mention.type, "error": kind, "mention": mention.text})
                for mention in mentions
            ],
            translate("type"): [Cell(mention.type) for mention in mentions],
            translate(kind): [build_number_cell(mention.entities) for mention in mentions],
            translate("sentences"): [build_number_cell(mention.sentences) for mention in mentions],
            translate("other errors"): [build_number_cell(mention.other_errors) for mention in mentions],
            translate(total_heading): [build_number_cell(mention.total) for mention in mentions],
        }
        tables.append(build_table_from_columns(format_type_title(title, breakdown, translate), columns))
    return [table for table in tables if table.rows]


def _format_bucket_range(bucket: Bucket) -> str:
    if bucket.high is None:
        return f"{bucket.low}+"
    return str(bucket.low) if bucket.high == bucket.low + 1 else f"{bucket.low}–{bucket.high - 1}"
