"""Tables of one system's scores and calibration, of comparisons between systems, and of a corpus's audit."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from typing import TYPE_CHECKING

from ...corpora.audit import Audit
from ...corpora.containment import Containment
from ..metrics.error_analysis import ErrorAnalysis, compute_calibration_error
from ..metrics.scoring import Score, Scores
from .caveats import build_caveat_notes, format_tagged_label
from .cells import (
    TIE_MARKER,
    Cell,
    Table,
    Translator,
    build_interval_cell,
    build_number_cell,
    build_p_value_cell,
    build_percent_cell,
    build_share_cell,
    build_table_from_columns,
)
from .leaderboards import (
    FEW_SEEDS_NOTE,
    build_f1_column,
    build_protocol_notes,
    build_seed_notes,
    build_system_columns,
    format_board_title,
)

# These import SciPy, which only the commands that run a bootstrap should load.
if TYPE_CHECKING:
    from ..metrics.bootstrap import Difference
    from ..reporting.significance import Ablation, Comparison

_VERDICT_TEMPLATES = {
    "better": "{one} is better than {other}",
    "worse": "{one} is worse than {other}",
    "not distinguishable": "{one} and {other} are not distinguishable",
}
_PERCENTILE_LABELS = {50: "median length", 90: "90th percentile", 99: "99th percentile", 100: "longest"}


def build_scores_table(title: str, scores: Scores, notes: Sequence[str] = (), translate: Translator = str) -> Table:
    """Return a row for each type, followed by the micro and macro averages."""
    named_scores = [*scores.per_type.items(), (translate("micro"), scores.micro), (translate("macro"), scores.macro)]
    headings = [translate("type"), "P", "R", "F1", translate("gold")]
    return Table(title, headings, [build_score_row(name, score) for name, score in named_scores], notes)


def build_score_row(name: str, score: Score) -> list[Cell]:
    percent_cells = map(build_percent_cell, (score.precision, score.recall, score.f1))
    return [Cell(name), *percent_cells, build_number_cell(score.support)]


def build_calibration_table(analysis: ErrorAnalysis, translate: Translator = str) -> Table:
    """Return the accuracy in each confidence bin. `analysis.calibration` must not be empty."""
    bins = analysis.calibration
    columns = {
        translate("mean confidence"): [build_percent_cell(bin_.confidence, 1) for bin_ in bins],
        translate("accuracy"): [build_percent_cell(bin_.correct / bin_.predicted, 1) for bin_ in bins],
        translate("predicted"): _build_number_cells(bin_.predicted for bin_ in bins),
    }
    note = translate("The expected calibration error is {error:.2f} points.")
    notes = [note.format(error=100 * compute_calibration_error(bins))]
    return build_table_from_columns(translate("Calibration"), columns, notes)


def build_comparison_table(comparison: "Comparison", translate: Translator = str) -> Table:
    """Return the F1 difference overall and for each type."""
    columns = {translate("type"): [Cell(name) for name in (translate("all"), *comparison.per_type)]}
    columns |= _build_difference_columns([comparison.difference, *comparison.per_type.values()], translate)
    note = translate(
        "{resamples:,} joint resamples of {units:,} {resampled}, with each system's own seeds. "
        "The types' p are Holm-corrected."
    ).format(
        resamples=comparison.resample_count, units=comparison.unit_count, resampled=translate(comparison.unit_kind)
    )
    first, second = _format_system_labels(comparison, translate)
    title = translate("{one} minus {other}, on {corpus}").format(one=first, other=second, corpus=comparison.corpus)
    caveat_notes = build_caveat_notes(list(zip(comparison.systems, comparison.caveats, strict=True)), translate)
    return build_table_from_columns(title, columns, [*caveat_notes, note], corpus=comparison.corpus)


def format_verdict(comparison: "Comparison", translate: Translator = str) -> str:
    """Return the overall result of `comparison` in prose, with a caveat if there are too few seeds."""
    (first, second), difference = _format_system_labels(comparison, translate), comparison.difference
    first_f1, second_f1 = (100 * interval.value for interval in comparison.f1)
    verdict = translate(_VERDICT_TEMPLATES[difference.verdict]).format(one=first, other=second)
    evidence = translate(
        ": F1 {a:.2f} against {b:.2f}, a difference of {gap:+.2f} (95% interval {low:+.2f} to {high:+.2f})."
    ).format(a=first_f1, b=second_f1, gap=100 * difference.value, low=100 * difference.low, high=100 * difference.high)
    caveat = "" if comparison.has_enough_seeds else f" {translate(FEW_SEEDS_NOTE)}"
    return verdict + evidence + caveat


def build_ablation_table(ablation: "Ablation", translate: Translator = str) -> Table:
    """Return each entry's F1 and its difference from the baseline's."""
    board, entries = ablation.board, ablation.board.entries
    columns = build_system_columns(entries, translate)
    columns["F1"] = build_f1_column(entries)
    columns |= _build_difference_columns([ablation.differences.get(entry.label) for entry in entries], translate)
    method_note = translate(
        "ΔF1 is against {baseline}, by a paired bootstrap; p is Holm-corrected. "
        "The best F1 is marked, and {mark} ties with it."
    ).format(baseline=ablation.baseline_label, mark=TIE_MARKER)
    notes = [*build_protocol_notes(board, translate), method_note, *build_seed_notes(entries, translate)]
    return build_table_from_columns(format_board_title(board, translate), columns, notes, corpus=board.label)


def build_audit_tables(title: str, audit: Audit, translate: Translator = str) -> list[Table]:
    """Return the splits' statistics, their entity counts by type, and the inconsistently labelled strings if any."""
    splits, split_names = list(audit.splits.values()), [translate(name) for name in audit.splits]
    statistics = {
        "sentences": _build_number_cells(split.sentences for split in splits),
        "characters": _build_number_cells(split.characters for split in splits),
        **{
            label: _build_number_cells(split.length_percentiles[percentile] for split in splits)
            for percentile, label in _PERCENTILE_LABELS.items()
        },
        "entities": _build_number_cells(sum(split.entities.values()) for split in splits),
        "characters that are O, %": [build_share_cell(split.outside_share) for split in splits],
        "overlapping entities": _build_number_cells(split.overlapping_entities for split in splits),
        "a flat tagger's recall ceiling, %": [build_share_cell(split.recall_ceiling) for split in splits],
        "duplicate sentences": _build_number_cells(split.duplicates for split in splits),
        "texts labelled in two ways": _build_number_cells(split.conflicting_duplicates for split in splits),
    }
    if audit.max_span_width is not None:
        statistics |= {
            "longest entity": _build_number_cells(split.longest_entity or 0 for split in splits),
            "a span head's default maximum width": _build_number_cells(audit.max_span_width for _ in splits),
            "entities wider than that": _build_number_cells(split.too_wide_entities or 0 for split in splits),
        }
    statistic_rows = [[Cell(translate(label)), *cells] for label, cells in statistics.items()]
    type_rows = [
        [Cell(entity_type), *_build_number_cells(split.entities.get(entity_type, 0) for split in splits)]
        for entity_type in sorted({entity_type for split in splits for entity_type in split.entities})
    ]
    tables = [
        Table(title, ["", *split_names], statistic_rows, _build_audit_notes(audit, translate)),
        Table(translate("Entities of each type"), [translate("type"), *split_names], type_rows),
    ]
    if audit.inconsistencies:
        tables.append(_build_inconsistency_table(audit, translate))
    return tables


def build_containment_table(corpus_name: str, other_corpus_name: str, splits: Mapping[str, Containment]) -> Table:
    """Return how many sentences of each split occur in the other corpus, with a total if there are several splits."""
    containments, has_total = list(splits.values()), len(splits) > 1

    def build_column(counts: list[int]) -> list[Cell]:
        return _build_number_cells([*counts, sum(counts)] if has_total else counts)

    columns = {
        "split": [Cell(name) for name in ([*splits, "all"] if has_total else splits)],
        "sentences": build_column([containment.sentences for containment in containments]),
        "found": build_column([containment.found for containment in containments]),
        "with the same entities": build_column([containment.with_same_entities for containment in containments]),
    }
    for name in containments[0].found_in:
        columns[f"in its {name}"] = build_column([containment.found_in[name] for containment in containments])
    title = f"Sentences of {corpus_name} that occur in the text of {other_corpus_name}, with width and case folded"
    return build_table_from_columns(title, columns)


def _format_system_labels(comparison: "Comparison", translate: Translator) -> list[str]:
    systems = zip(comparison.systems, comparison.caveats, strict=True)
    return [format_tagged_label(label, caveats, translate) for label, caveats in systems]


def _build_number_cells(counts: Iterable[int]) -> list[Cell]:
    return [build_number_cell(count) for count in counts]


def _build_difference_columns(
    differences: Sequence["Difference | None"], translate: Translator
) -> dict[str, list[Cell]]:
    """Return four columns by heading. None in `differences` is the baseline's row."""
    return {
        "ΔF1": [build_percent_cell(difference and difference.value, is_signed=True) for difference in differences],
        translate("95% interval"): [
            build_interval_cell(difference and (difference.low, difference.high), is_signed=True)
            for difference in differences
        ],
        "p": [build_p_value_cell(difference and difference.p) for difference in differences],
        translate("verdict"): [
            Cell(translate(difference.verdict if difference else "baseline")) for difference in differences
        ],
    }


def _build_audit_notes(audit: Audit, translate: Translator) -> list[str]:
    notes = []
    for earlier, later in permutations(audit.splits, 2):
        if (count := audit.get_shared_count(later, earlier)) is not None:
            note = translate("{count:,} {later} sentences also stand in {earlier}.")
            notes.append(note.format(count=count, later=translate(later), earlier=translate(earlier)))
    if audit.overlap and audit.overlap.test_mentions:
        unseen_count, mention_count = audit.overlap.unseen_test_mentions, audit.overlap.test_mentions
        note = translate("{count:,} of {whole:,} test mentions ({share:.1%}) are no entity in train.")
        notes.append(note.format(count=unseen_count, whole=mention_count, share=unseen_count / mention_count))
    if audit.types_missing_from_train:
        note = translate("Train has no {types}, so every such entity counts as missed.")
        notes.append(note.format(types=", ".join(audit.types_missing_from_train)))
    for defect in audit.defects:
        notes.append(str(defect) if defect.source else f"{translate(defect.reading)}: {defect.count:,}.")
    notes.append(translate("{count:,} strings are labelled inconsistently.").format(count=audit.inconsistent_strings))
    return notes


def _build_inconsistency_table(audit: Audit, translate: Translator) -> Table:
    rows = [
        [
            Cell(inconsistency.text),
            Cell(", ".join(f"{entity_type} {count:,}" for entity_type, count in inconsistency.types.items())),
            build_number_cell(inconsistency.outside),
        ]
        for inconsistency in audit.inconsistencies
    ]
    headings = [translate("string"), translate("as an entity"), translate("outside any")]
    return Table(translate("The least consistent strings"), headings, rows)
