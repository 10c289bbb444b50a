"""An external system's prediction file, as a `Predictor` of the gold's texts."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from ...corpora.errors import InputError
from ...corpora.formats.defects import ORPHAN_INSIDE_TAG, UNCLOSED_ENTITY
from ...corpora.formats.parse_options import ParseOptions, PredictionOptions
from ...corpora.formats.raw_sentence import RawSentence
from ...corpora.label_filter import LabelFilter, collect_types
from ...corpora.sources import RawCorpus, read_raw_corpus
from ...corpora.spans import ExternalPrediction, Sentence, Span
from ..metrics.scoring import Match
from .alignment import align_rows, index_texts_by_id

log = logging.getLogger(__name__)

# Each describes how a corpus reader repairs an ill-formed tag. Predictions are not repaired, so neither applies.
_TAG_REPAIR_DEFECTS = {ORPHAN_INSIDE_TAG, UNCLOSED_ENTITY}
_MAX_LISTED_TYPES = 10
_NO_LABELS = "this record has no labels. Use an empty list if it has no entity, or --columns label=KEY."


class PredictionFile:
    """The `rows` of a file, matched to `gold`. Entities without offsets are accepted only if `match` is "mentions".

    `sentences` has one row for each gold sentence. `missing_rows` counts the sentences that the file does not label,
    and `invalid_offsets` the entities whose offsets are wrong. Unless `count_as_wrong`, either raises `InputError`.
    """

    def __init__(
        self,
        rows: Sequence[RawSentence],
        gold: Sequence[Sentence],
        label_filter: LabelFilter,
        match: Match,
        count_as_wrong: bool = False,
    ) -> None:
        self.gold, self.label_filter = gold, label_filter
        self.match: Match = match
        self._check_labels(rows)
        aligned_rows = align_rows(rows, gold)
        self.sentences = [
            self._filter_invalid_entities(row) if row else RawSentence(sentence.text, id=sentence.id, is_labelled=False)
            for row, sentence in zip(aligned_rows, gold, strict=True)
        ]
        self.missing_rows = sum(not sentence.is_labelled for sentence in self.sentences)
        self.invalid_offsets = sum(len(sentence.invalid_entities) for sentence in self.sentences)
        if (self.missing_rows or self.invalid_offsets) and not count_as_wrong:
            raise InputError(self._describe_errors(rows))

    def predict(self, texts: Iterable[str]) -> list[ExternalPrediction]:
        """Return the file's predictions. `texts` must be those of `gold`."""
        assert list(texts) == [sentence.text for sentence in self.gold]
        return [self._convert_sentence(sentence) for sentence in self.sentences]

    def warn_about_unknown_types(self) -> None:
        """Log the predicted types that remain after `label_filter` and never occur in `gold`."""
        gold_types = {span.type for sentence in self.gold for span in sentence.entities}
        predicted_types = {self.label_filter.map_type(name) for name in collect_types(self.sentences)}
        unknown_types = sorted(name for name in predicted_types if name and name not in gold_types)
        if unknown_types:
            type_list = ", ".join(unknown_types[:_MAX_LISTED_TYPES])
            log.warning("the gold has no entity of the type %s, which --rename can map", type_list)

    def _check_labels(self, rows: Sequence[RawSentence]) -> None:
        if not any(row.is_labelled for row in rows):
            raise InputError(f"{rows[0].location}: {_NO_LABELS}")
        if self.match == "spans" and (row := next((row for row in rows if row.mentions), None)):
            raise InputError(f"{row.location}: {row.mentions[0][0]!r} has no offsets. Use --match mentions.")

    def _filter_invalid_entities(self, row: RawSentence) -> RawSentence:
        """Drop the invalid entities of excluded types. Matching by mentions keeps an entity's mention alone."""
        if not row.invalid_entities:
            return row
        mentions, invalid_entities = list(row.mentions), []
        for entity in row.invalid_entities:
            if self.match == "mentions" and entity.mention:
                mentions.append((entity.mention, entity.type))
            elif self.label_filter.map_type(entity.type):
                invalid_entities.append(entity)
        return replace(row, mentions=tuple(mentions), invalid_entities=tuple(invalid_entities))

    def _describe_errors(self, rows: Sequence[RawSentence]) -> str:
        lines, advice = [], "Correct the file, or pass --count-as-wrong to score these as errors and mark the result."
        if self.missing_rows:
            first_id = next(sentence.id for sentence in self.sentences if not sentence.is_labelled)
            lines.append(
                f"{rows[0].source}: missing rows: {self.missing_rows:,}. There are {len(self.gold):,} gold sentences, "
                f"but {len(self.gold) - self.missing_rows:,} predicted ones. The first missing id is {first_id!r}."
            )
            lines += [f"{row.location}: {_NO_LABELS}" for row in rows if not row.is_labelled][:1]
        if self.invalid_offsets:
            row = min((row for row in self.sentences if row.invalid_entities), key=lambda row: row.line)
            entity = row.invalid_entities[0]
            lines.append(f"{row.location}: {entity.cause}. Entities with wrong offsets: {self.invalid_offsets:,}.")
            advice += " --match mentions ignores offsets." if entity.mention else ""
        return "\n".join([*lines, advice])

    def _convert_sentence(self, sentence: RawSentence) -> ExternalPrediction:
        """Ill-formed or invalid entities, and mentions that do not occur in the text, become `unmatchable_types`."""
        ill_formed = set(sentence.ill_formed)
        well_formed = tuple(span for span in sentence.entities if span not in ill_formed)
        spans = set(self.label_filter.filter_spans(well_formed))
        unmatchable_types = [span.type for span in self.label_filter.filter_spans(sentence.ill_formed)]
        unmatchable_types += filter(None, (self.label_filter.map_type(item.type) for item in sentence.invalid_entities))
        mentions = {
            (mention, entity_type)
            for mention, raw_type in sentence.mentions
            if (entity_type := self.label_filter.map_type(raw_type))
        }
        for mention, entity_type in sorted(mentions):
            if span := find_mention(sentence.text, mention, entity_type):
                spans.add(span)
            else:
                unmatchable_types.append(entity_type)
        return ExternalPrediction(sentence.text, tuple(sorted(spans)), tuple(unmatchable_types))


def find_mention(text: str, mention: str, entity_type: str) -> Span | None:
    """Return the first occurrence of `mention` in `text`. Scoring by mentions ignores offsets, so any would do."""
    start = text.find(mention)
    return Span(start, start + len(mention), entity_type) if start >= 0 else None


def read_predicted_sentences(source: str, options: ParseOptions, gold: Sequence[Sentence]) -> list[RawSentence]:
    """Parse the file `source`, in any corpus format, and log its defects. A row without a text gets that of `gold`."""
    raw_corpus = _read_with_applicable_columns(source, options, index_texts_by_id(gold))
    if len(raw_corpus.splits) > 1:
        raise InputError(f"{source} has several splits. Pass the one file that holds the predictions.")
    for defect in raw_corpus.defects:
        if defect.reading not in _TAG_REPAIR_DEFECTS:
            log.warning("%s", defect)
    return next(iter(raw_corpus.splits.values()))


def _read_with_applicable_columns(source: str, options: ParseOptions, texts_by_id: dict[str, str]) -> RawCorpus:
    """`options.columns` may describe only the gold, whose fields `predict` copies, so it is tried last."""

    def read_rows(columns: Mapping[str, str], texts: dict[str, str]) -> RawCorpus:
        file_options = PredictionOptions(offsets=options.offsets, columns=dict(columns), texts_by_id=texts)
        return read_raw_corpus(source, options=file_options)

    if not options.columns:
        return read_rows({}, texts_by_id)
    id_column = {role: key for role, key in options.columns.items() if role == "id"}
    # Without its named ID, a row must have its text: a key `id` could be the job's own counter.
    for columns, texts in [(id_column, texts_by_id), ({}, {})]:
        with suppress(InputError):
            raw_corpus = read_rows(columns, texts)
            if any(row.is_labelled for row in chain(*raw_corpus.splits.values())):
                return raw_corpus
    return read_rows(options.columns, texts_by_id)


def check_label_filter(label_filter: LabelFilter, gold: RawCorpus, predicted: Sequence[RawSentence]) -> None:
    """Raise `InputError` if `label_filter` names a type that occurs neither in `gold` nor in `predicted`."""
    label_filter.check_type_names(collect_types(chain(*gold.splits.values(), predicted)))
