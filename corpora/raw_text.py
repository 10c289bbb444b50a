"""Unlabelled text: the built-in collection, and the division of documents into sentences."""

import json
from collections.abc import Iterator

from .catalog import RAW_TEXTS
from .downloads import fetch_file
from .segmentation import split_paragraph
from .spans import Sentence

# Text without sentence-final punctuation is cut at this length, which bounds the size of a training batch.
MAX_SENTENCE_LENGTH = 256


def read_built_in_paragraphs(name: str) -> list[str]:
    """Return the distinct paragraphs of the entry `name` of `RAW_TEXTS`, whose files have SQuAD's layout."""
    source = RAW_TEXTS[name]
    articles = (article for file in source.files.values() for article in json.loads(fetch_file(source, file))["data"])
    return list(dict.fromkeys(paragraph["context"] for article in articles for paragraph in article["paragraphs"]))


def split_document(document: str) -> Iterator[str]:
    """Yield the nonblank sentences of `document`, each of at most `MAX_SENTENCE_LENGTH` characters."""
    for line in document.splitlines():
        for sentence in split_paragraph(Sentence(line)):
            for start in range(0, len(sentence.text), MAX_SENTENCE_LENGTH):
                if text := sentence.text[start : start + MAX_SENTENCE_LENGTH].strip():
                    yield text
