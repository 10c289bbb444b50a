"""The tables and text that `zhner errors` prints."""

from collections.abc import Sequence

from ...corpora.characters import escape_control_characters
from ..reporting.error_cases import CaseMatch, ClassifiedEntity
from ..reporting.error_report import ErrorReport
from . import error_tables
from .cells import Table
from .excerpts import MAX_FOCUS_COUNT, join_excerpts, select_excerpts
from .reports import build_calibration_table
from .thresholds import build_curves_table


def format_error_title(report: ErrorReport) -> str:
    title = escape_control_characters(f"{report.system_label} on {report.corpus_label}")
    return f"{title}, summed over {report.run_count} runs" if report.run_count > 1 else title


def build_error_tables(report: ErrorReport) -> list[Table]:
    """Return the tables of the breakdown, and of calibration if there are confidences."""
    breakdown = report.breakdown
    tables = [error_tables.build_error_kinds_table(breakdown), error_tables.build_confusion_table(breakdown)]
    if breakdown.is_complete:
        tables.append(error_tables.build_top_confusions_table(breakdown))
    tables += [error_tables.build_buckets_table(breakdown, attribute) for attribute in breakdown.buckets]
    tables += error_tables.build_mention_tables(breakdown)
    if breakdown.curves:
        tables.append(build_curves_table(breakdown.curves))
    if report.calibration and not breakdown.entity_type:
        tables.append(build_calibration_table(report))
    return tables


def format_error_examples(report: ErrorReport) -> str:
    """Return the example sentences and the likely label errors, or "" if there are none."""
    paragraphs = []
    if report.matches:
        paragraphs.append(f"Examples from the first run. {error_tables.format_tally(report.selected)}")
        paragraphs += (_format_match(match.case.id, match, "predicted") for match in report.matches)
    if report.label_errors:
        paragraphs.append(f"Sentences with likely label errors: {report.label_error_count:,}.")
        for candidate in report.label_errors:
            heading = f"{candidate.split} {candidate.case.id}, confidence {candidate.confidence:.3f}"
            paragraphs.append(_format_match(heading, CaseMatch.from_case(candidate.case), "suggested"))
    return "\n\n".join(paragraphs)


def _format_match(heading: str, match: CaseMatch, predicted_name: str) -> str:
    """Return the parts of the sentence around the first selected entities, and all the entities in those parts."""
    case, focus = match.case, sorted({(entity.start, entity.end) for entity in match.entities})
    excerpts = select_excerpts(len(case.text), focus[:MAX_FOCUS_COUNT])
    lines = [f"{heading}: {join_excerpts((case.text[start:end] for start, end in excerpts), excerpts, len(case.text))}"]
    for name, entities in (("gold", case.gold), (predicted_name, case.predicted)):
        visible = [item for item in entities if any(start <= item.end and item.start < end for start, end in excerpts)]
        lines.append(f"  {name + ':':<11}{_format_entities(visible)}")
    return "\n".join(map(escape_control_characters, lines))


def _format_entities(entities: Sequence[ClassifiedEntity]) -> str:
    return "  ".join(map(_format_entity, entities)) or "-"


def _format_entity(entity: ClassifiedEntity) -> str:
    text = f"{entity.text}/{entity.type}"
    return text if entity.kind == "correct" else f"{text} ({entity.kind})"
