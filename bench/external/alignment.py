"""Match the rows of a prediction file, which may be in any order, to the gold sentences."""

import logging
from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import zip_longest

from ...corpora.errors import InputError
from ...corpora.formats.raw_sentence import RawSentence
from ...corpora.spans import Sentence
from .resegmentation import resegment_sentences

log = logging.getLogger(__name__)


def index_texts_by_id(gold: Sequence[Sentence]) -> dict[str, str]:
    """Return the text of each ID of `gold`, except for an ID that several texts share."""
    texts_by_id = {sentence.id: sentence.text for sentence in gold}
    ambiguous_ids = {sentence.id for sentence in gold if texts_by_id[sentence.id] != sentence.text}
    return {sentence_id: text for sentence_id, text in texts_by_id.items() if sentence_id not in ambiguous_ids}


def align_rows(rows: Sequence[RawSentence], gold: Sequence[Sentence]) -> list[RawSentence | None]:
    """Return the labelled row of each `gold` sentence, or None if it has none.

    Rows are matched by ID if every row has the ID and the text of a gold sentence. Otherwise their IDs are the
    system's own, so they are matched by text, and copies of one text are matched in order. Raises `InputError` if a
    row matches no gold sentence, or if two rows give one sentence different entities.
    """
    rows = resegment_sentences(rows, [sentence.text for sentence in gold])
    has_gold_ids = {(row.id, row.text) for row in rows} <= {(sentence.id, sentence.text) for sentence in gold}

    def get_key(sentence: Sentence) -> tuple[str, str]:
        return sentence.id if has_gold_ids else "", sentence.text

    open_indices: dict[tuple[str, str], deque[int]] = defaultdict(deque)
    for index, sentence in enumerate(gold):
        open_indices[get_key(sentence)].append(index)
    aligned_rows: list[RawSentence | None] = [None] * len(gold)
    last_rows, unknown_rows, repeated_rows = {}, [], []
    for row in rows:
        if (key := get_key(row)) not in open_indices:
            unknown_rows.append(row)
        elif row.is_labelled and open_indices[key]:
            aligned_rows[open_indices[key].popleft()] = last_rows[key] = row
        elif row.is_labelled:
            _check_same_entities(last_rows[key], row)
            repeated_rows.append(row)
    if unknown_rows:
        open_sentences = {index: gold[index] for index, row in enumerate(aligned_rows) if row is None}
        raise InputError(
            f"{unknown_rows[0].location}: {_describe_unknown_text(unknown_rows[0], open_sentences)}. "
            f"Rows whose text is not in the gold: {len(unknown_rows):,} of {len(rows):,}."
        )
    if repeated_rows:
        log.warning("%s: a repeated row counts once (%d in all)", repeated_rows[0].location, len(repeated_rows))
    return aligned_rows


def _check_same_entities(first: RawSentence, second: RawSentence) -> None:
    first_labels, second_labels = ({*row.entities, *row.mentions, *row.invalid_entities} for row in (first, second))
    if first_labels != second_labels:
        raise InputError(
            f"{first.location} and {second.location} give {first.text[:20]!r} different entities. Keep one of them."
        )


def _describe_unknown_text(row: RawSentence, open_sentences: dict[int, Sentence]) -> str:
    """Compare `row` with one of `open_sentences`, the gold sentences that have no row, by index."""
    if not open_sentences:
        return f"every gold sentence has a row already, and none is {row.text[:20]!r}"
    index = min(open_sentences, key=lambda index: open_sentences[index].id != row.id)
    gold_text = open_sentences[index].text
    character_pairs = enumerate(zip_longest(gold_text, row.text))
    offset = next(offset for offset, (expected, actual) in character_pairs if expected != actual)
    excerpt = slice(max(offset - 5, 0), offset + 10)
    return (
        f"the texts differ at character {offset + 1} of sentence {index + 1}: "
        f"the gold has {gold_text[excerpt]!r}, and the predictions have {row.text[excerpt]!r}"
    )
