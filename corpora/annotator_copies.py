"""Merge the copies of a text that an annotation tool exports, one for each annotator."""

from collections import Counter
from collections.abc import Callable, Sequence

from .errors import InputError
from .formats.defects import ANNOTATOR_COPY, DefectCollector
from .formats.raw_sentence import RawSentence

# A sentence's ID, its text, and the occurrence number of both within the file.
_Key = tuple[str, str, int]


def merge_annotator_copies(files: Sequence[Sequence[RawSentence]], defects: DefectCollector) -> list[RawSentence]:
    """Return the sentences of `files`, which form one split, with each text's copies merged into the first.

    Sentences of different files are copies if they have the same ID and text, or the same text when one's file mostly
    repeats earlier files. Any other repeated text is kept. Raise `InputError` if two copies have different entities.
    """
    if len(files) == 1:
        return list(files[0])
    sentences: list[RawSentence] = []
    indices_by_key: dict[_Key, int] = {}
    for file_sentences in files:
        id_keys = _build_keys(file_sentences, lambda sentence: sentence.id or None)
        # Short documents can be equal by chance, so only its ID identifies a part of one.
        text_keys = _build_keys(file_sentences, lambda sentence: None if sentence.document else "")
        repeated_count = sum(key in indices_by_key for key in text_keys)
        is_copied_file = repeated_count > 1 and 2 * repeated_count > len(file_sentences)
        for sentence, id_key, text_key in zip(file_sentences, id_keys, text_keys, strict=True):
            keys = (id_key, text_key) if is_copied_file else (id_key,)
            index = next((indices_by_key[key] for key in keys if key and key in indices_by_key), len(sentences))
            for key in filter(None, (id_key, text_key)):
                indices_by_key.setdefault(key, index)
            if index == len(sentences):
                sentences.append(sentence)
            else:
                sentences[index] = _select_labelled_copy(sentences[index], sentence)
                defects.source = sentence.source
                defects.record_defect(ANNOTATOR_COPY, sentence.line)
    return sentences


def _build_keys(sentences: Sequence[RawSentence], get_id: Callable[[RawSentence], str | None]) -> list[_Key | None]:
    """Return a distinct key for each of `sentences`, or None where `get_id` returns None."""
    counts, keys = Counter(), []
    for sentence in sentences:
        sentence_id = get_id(sentence)
        counts[sentence_id, sentence.text] += 1
        keys.append(None if sentence_id is None else (sentence_id, sentence.text, counts[sentence_id, sentence.text]))
    return keys


def _select_labelled_copy(first: RawSentence, second: RawSentence) -> RawSentence:
    """Return the copy that has entities: a tool exports an empty list for each annotator who skipped the text."""
    first_labels, second_labels = ({*copy.entities, *copy.mentions} for copy in (first, second))
    if first_labels and second_labels and first_labels != second_labels:
        raise InputError(
            f"{first.location} and {second.location} are copies of {first.text[:20]!r} with different entities. "
            "Keep one annotator's copy, or resolve the disagreement."
        )
    return first if first_labels or not second.is_labelled else second
