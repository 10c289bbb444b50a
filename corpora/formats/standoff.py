"""Standoff formats: a document in one file, and its entities in another. Each document line is a sentence.

brat pairs `a.txt` with `a.ann`. CCKS 2017 and 2018 pair `a.txtoriginal.txt` with `a.txt`.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from ..decoding import read_text
from ..errors import InputError, LineError
from ..spans import Span
from . import markup
from .defects import REPEATED_SPAN, DefectCollector
from .offsets import RawEntity, resolve_spans
from .raw_sentence import RawSentence

_ENTITY_LINE = re.compile(r"T\S*\s+(\S+)\s+(\d{1,12}[ \t]+\d{1,12}(?:;\d{1,12} \d{1,12})*)(?:\s(.*))?")
# Blank lines, relations, events, attributes, normalizations and notes.
_IGNORED_LINE = re.compile(r"\s*$|[REAMN#]\d*\s|\*\s")
_CCKS_LINE = re.compile(r"(?P<mention>.*\S)\s+(?P<offsets>\d{1,12}\s+\d{1,12})\s+(?P<type>\S+)\s*")
_CCKS_TEXT_SUFFIX = "original.txt"


@dataclass(frozen=True, slots=True)
class _Annotation:
    """One entity line of an annotation file. `offsets` has the start and the end of each fragment."""

    line: int
    type: str
    offsets: list[int]
    mention: str

    def matches_text(self, text: str) -> bool:
        """Compare without whitespace, because brat writes a line break in a mention as a space."""
        covered_text = text[self.offsets[0] : self.offsets[-1]]
        return not self.mention or "".join(covered_text.split()) == "".join(self.mention.split())

    def is_continued_by(self, line: str) -> bool:
        """Return whether `line` fits the part of the span after the mention, as when a raw line break splits it."""
        missing_length = self.offsets[-1] - self.offsets[0] - len(self.mention)
        return bool(self.mention) and "\t" not in line and len(line) < missing_length


def find_annotation_path(path: Path) -> Path | None:
    """Return the annotation file of the document that `path` is either file of, or None if it is in no such pair."""
    if path.suffix == ".ann" or Path(f"{path}{_CCKS_TEXT_SUFFIX}").is_file():
        return path
    if path.name.endswith(f".txt{_CCKS_TEXT_SUFFIX}"):
        candidates = [path.with_name(path.name.removesuffix(_CCKS_TEXT_SUFFIX))]
    else:
        candidates = [path.with_suffix(".ann"), Path(f"{path}.ann")] if path.suffix == ".txt" else []
    return next(filter(Path.is_file, candidates), None)


def matches_path(path: Path) -> bool:
    """Return whether `path` is either file of a standoff document, which may be unlabelled."""
    return path.name.endswith(f".txt{_CCKS_TEXT_SUFFIX}") or find_annotation_path(path) is not None


def read_document(path: Path, defects: DefectCollector) -> Iterator[RawSentence]:
    """Yield the sentences of the document that `path`, its text file or its annotation file, belongs to."""
    annotation_path = find_annotation_path(path)
    is_labelled = annotation_path is not None and annotation_path.exists()
    content = read_text(annotation_path) if annotation_path and is_labelled else ""
    text_path, is_brat = _find_text_path(path), (annotation_path or path).suffix == ".ann"
    name = text_path.name.removesuffix(_CCKS_TEXT_SUFFIX if not is_brat else "").removesuffix(".txt")
    defects.source = str(annotation_path)
    try:
        lines = content.split("\n")
        if is_brat and not any(map(_ENTITY_LINE.fullmatch, lines)) and markup.matches_lines(lines):
            yield from markup.parse_sentences(content, defects)  # YEDDA saves the marked-up text as `.ann`.
            return
        text = read_text(text_path)
        newline_offsets = [match.start() for match in re.finditer("\n", text)]
        annotations = list(_parse_brat_lines(lines) if is_brat else _parse_ccks_lines(lines))
        spans = _build_spans(_correct_crlf_offsets(annotations, text, newline_offsets), text, defects)
    except LineError as error:
        raise InputError(f"{annotation_path}: {error}") from None
    # A line break inside an entity does not end the sentence.
    boundaries = set(newline_offsets)
    for span in spans:
        first_index, end_index = bisect_left(newline_offsets, span.start), bisect_left(newline_offsets, span.end)
        boundaries.difference_update(newline_offsets[first_index:end_index])
    span_starts = [span.start for span in spans]
    for previous_end, end in pairwise([-1, *sorted(boundaries), len(text)]):
        start = previous_end + 1
        sentence_spans = spans[bisect_left(span_starts, start) : bisect_left(span_starts, end)]
        if sentence_spans or text[start:end].strip():
            line = bisect_left(newline_offsets, start) + 1
            yield RawSentence(
                text=text[start:end],
                entities=tuple(Span(span.start - start, span.end - start, span.type) for span in sentence_spans),
                id=f"{name}.{line}",
                document=name,
                source=str(text_path),
                line=line,
                is_labelled=is_labelled,
            )


def _find_text_path(path: Path) -> Path:
    if path.suffix == ".ann":
        return path.with_suffix("" if path.name.endswith(".txt.ann") else ".txt")
    ccks_text_path = Path(f"{path}{_CCKS_TEXT_SUFFIX}")
    return ccks_text_path if ccks_text_path.is_file() else path


def _parse_brat_lines(lines: Sequence[str]) -> list[_Annotation]:
    annotations: list[_Annotation] = []
    for line_number, line in enumerate(lines, 1):
        if match := _ENTITY_LINE.fullmatch(line):
            entity_type, offsets_text, mention = match.groups(default="")
            offsets = [int(offset) for offset in re.findall(r"\d+", offsets_text)]
            annotations.append(_Annotation(line_number, entity_type, offsets, mention))
        elif annotations and annotations[-1].is_continued_by(line):
            annotations[-1] = replace(annotations[-1], mention=f"{annotations[-1].mention}\n{line}")
        elif not _IGNORED_LINE.match(line):
            raise LineError(line_number, f"expected T1, a type, a start, an end and the mention, got {line[:40]!r}")
    return annotations


def _parse_ccks_lines(lines: Sequence[str]) -> Iterator[_Annotation]:
    """Parse `mention start end type` lines. Ends are inclusive in 2017 and exclusive in 2018, as a mention shows."""
    for line_number, line in enumerate(lines, 1):
        if match := _CCKS_LINE.fullmatch(line):
            start, end = map(int, match["offsets"].split())
            is_inclusive = len(match["mention"]) == end - start + 1
            yield _Annotation(line_number, match["type"], [start, end + is_inclusive], match["mention"])
        elif line.strip():
            raise LineError(line_number, f"expected a mention, a start, an end and a type, got {line[:40]!r}")


def _correct_crlf_offsets(
    annotations: list[_Annotation], text: str, newline_offsets: Sequence[int]
) -> list[_Annotation]:
    """Return `annotations` converted from CRLF to LF offsets if more mentions then match, or else unchanged.

    The file's present line endings do not decide this: they may have been converted since it was annotated.
    """
    crlf_offsets = [offset + index for index, offset in enumerate(newline_offsets)]
    converted_annotations = [
        replace(annotation, offsets=[offset - bisect_left(crlf_offsets, offset) for offset in annotation.offsets])
        for annotation in annotations
    ]

    def count_matches(candidates: Sequence[_Annotation]) -> int:
        return sum(annotation.matches_text(text) for annotation in candidates)

    return max(annotations, converted_annotations, key=count_matches)


def _build_spans(annotations: Sequence[_Annotation], text: str, defects: DefectCollector) -> list[Span]:
    spans: set[Span] = set()
    for annotation in annotations:
        offsets, line = annotation.offsets, annotation.line
        gaps = zip(offsets[1::2], offsets[2::2], strict=False)
        if any(text[gap_start:gap_end].strip() for gap_start, gap_end in gaps):
            raise LineError(line, f"{annotation.mention!r} has a gap, and discontinuous entities are not supported")
        entity = RawEntity(offsets[0], offsets[-1], annotation.type, annotation.mention or None)
        (span,) = resolve_spans([entity], text, line, defects)
        if span in spans:
            defects.record_defect(REPEATED_SPAN, line)
        spans.add(span)
    return sorted(spans)
