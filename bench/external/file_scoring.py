"""Score an external system's prediction file against gold, without storing a run."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...corpora.decoding import read_text
from ...corpora.errors import InputError
from ...corpora.formats import columns
from ...corpora.formats.defects import DefectCollector
from ...corpora.formats.raw_sentence import RawSentence
from ...corpora.label_filter import LabelFilter
from ...corpora.loading import get_sentences
from ...corpora.sources import RawCorpus, read_raw_corpus
from ...corpora.spans import Sentence
from ..experiments.plan import restrict_label_filter
from ..metrics.scoring import Match, Score, Scores, score
from ..reporting.caveats import Caveat, build_caveats, generate_submission_caveats
from .prediction_file import PredictionFile, check_label_filter, find_mention, read_predicted_sentences

log = logging.getLogger(__name__)


class ExternalScores(Scores):
    """Scores in which three kinds of predicted entity are false positives.

    `ill_formed` counts the entities whose tags break their scheme, `not_in_text` the mentions that do not occur in
    their sentence, and `invalid_offsets` the entities whose offsets are wrong. `strict` ignores them all, as strict
    seqeval does. `lenient` repairs ill-formed tags, as conlleval does. `missing_rows` sentences have no prediction.
    """

    match: Match
    sentences: int
    ill_formed: int
    not_in_text: int
    invalid_offsets: int
    missing_rows: int
    strict: Score
    lenient: Score
    caveats: Sequence[Caveat] = ()


def score_files(
    gold_source: str,
    predictions_source: str | None,
    split: str | None,
    label_filter: LabelFilter,
    match: Match,
    count_as_wrong: bool = False,
) -> ExternalScores:
    """Score the file `predictions_source` against `split` of the corpus `gold_source`.

    If `predictions_source` is None, `gold_source` is a conlleval file with both tag columns. `split` defaults to the
    test split, or to every sentence if the gold is a single file. `count_as_wrong` is as for `PredictionFile`.
    """
    if predictions_source is None:
        raw_gold, predicted_sentences = _read_conlleval_file(Path(gold_source).expanduser())
    else:
        raw_gold, predicted_sentences = read_raw_corpus(gold_source, options=label_filter), []
    if not raw_gold.built_in:
        for defect in raw_gold.defects:
            log.warning("%s", defect)
    gold = get_sentences(_locate_gold_mentions(raw_gold, match), label_filter, split or _get_default_split(raw_gold))
    if predictions_source is not None:
        predicted_sentences = read_predicted_sentences(predictions_source, label_filter, gold)
    check_label_filter(label_filter, raw_gold, predicted_sentences)
    if not any(sentence.entities for sentence in gold):
        raise InputError(f"{gold_source} has no entity, so it cannot be used as gold")
    if _is_iob1(raw_gold):
        # The predictions may then use IOB1 too, in which an entity that starts with I is well-formed.
        predicted_sentences = [replace(sentence, ill_formed=()) for sentence in predicted_sentences]
    file = PredictionFile(predicted_sentences, gold, label_filter, match, count_as_wrong)
    caveats = build_caveats(restrict_label_filter(label_filter, raw_gold))
    caveats += generate_submission_caveats(file.missing_rows, file.invalid_offsets, len(gold))
    return _score_prediction_file(file).model_copy(update={"caveats": caveats})


def _score_prediction_file(file: PredictionFile) -> ExternalScores:
    gold = file.gold
    predictions = file.predict(sentence.text for sentence in gold)
    file.warn_about_unknown_types()
    unmatchable_count = sum(len(prediction.unmatchable_types) for prediction in predictions)
    ill_formed_spans = [file.label_filter.filter_spans(sentence.ill_formed) for sentence in file.sentences]
    ill_formed_count = sum(map(len, ill_formed_spans))
    strict_predictions = [Sentence(prediction.text, prediction.entities) for prediction in predictions]
    lenient_predictions = [
        Sentence(prediction.text, (*prediction.entities, *spans))
        for prediction, spans in zip(predictions, ill_formed_spans, strict=True)
    ]
    return ExternalScores(
        **vars(score(gold, predictions, file.match)),
        match=file.match,
        sentences=len(gold),
        ill_formed=ill_formed_count,
        not_in_text=unmatchable_count - ill_formed_count - file.invalid_offsets,
        invalid_offsets=file.invalid_offsets,
        missing_rows=file.missing_rows,
        strict=score(gold, strict_predictions, file.match).micro,
        lenient=score(gold, lenient_predictions, file.match).micro,
    )


def _locate_gold_mentions(gold: RawCorpus, match: Match) -> RawCorpus:
    """Return `gold` with a span for each mention that has no offsets, which only `match="mentions"` allows."""

    def locate_mentions(sentence: RawSentence) -> RawSentence:
        spans = set(sentence.entities)
        for mention, entity_type in sentence.mentions:
            if match == "spans":
                raise InputError(f"{sentence.location}: the entity {mention!r} has no offsets. Use --match mentions.")
            if not (span := find_mention(sentence.text, mention, entity_type)):
                raise InputError(f"{sentence.location}: the gold entity {mention!r} does not occur in its text")
            spans.add(span)
        return replace(sentence, entities=tuple(sorted(spans)), mentions=())

    splits = {
        split: [locate_mentions(sentence) if sentence.mentions else sentence for sentence in sentences]
        for split, sentences in gold.splits.items()
    }
    return replace(gold, splits=splits)


def _get_default_split(gold: RawCorpus) -> str | None:
    """Return None, for every sentence, if `gold` has no splits or is a user's corpus with only one."""
    is_unsplit = list(gold.splits) == [""] or (len(gold.splits) == 1 and not gold.built_in)
    return None if is_unsplit else "test"


def _is_iob1(gold: RawCorpus) -> bool:
    """Return whether every entity in the first split is ill-formed, as when all of them start with an I tag."""
    sentences = next(iter(gold.splits.values()))
    has_ill_formed = any(sentence.ill_formed for sentence in sentences)
    return has_ill_formed and all(len(sentence.ill_formed) == len(sentence.entities) for sentence in sentences)


def _read_conlleval_file(path: Path) -> tuple[RawCorpus, list[RawSentence]]:
    """Return the gold and the predicted sentences."""
    text, defects = read_text(path), DefectCollector(str(path))
    try:
        gold, predicted = columns.parse_gold_and_predicted(text, defects)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return RawCorpus(path.stem, str(path), {"": gold}, defects.get_defects()), predicted
