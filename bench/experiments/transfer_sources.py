"""Read the raw text that the recipe key `transfer_text` names, and compute the digest of its content."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import PureWindowsPath

from ...corpora.catalog import RAW_TEXTS
from ...corpora.errors import InputError
from ...corpora.raw_text import read_built_in_paragraphs, split_document
from ...corpora.sources import locate_corpus
from ..store.recipe_digests import is_existing_path

_SOURCE_SEPARATOR = "+"


def list_source_names(transfer_text: str) -> list[str]:
    """Return the name of each source, without its directory."""
    return [PureWindowsPath(source).name or source for source in _split_sources(transfer_text)]


def compute_text_digest(transfer_text: str) -> str:
    """Return the digest of the sentences of `transfer_text`. Raises `InputError` if a source has none."""
    digest = sha256()
    for sentence in _read_sentences(transfer_text):
        digest.update(_encode_line(sentence))
    return digest.hexdigest()


def read_verified_sentences(transfer_text: str, expected_digest: str) -> Iterator[str]:
    """Yield the sentences of `transfer_text`, then raise `InputError` unless they have `expected_digest`."""
    digest = sha256()
    for sentence in _read_sentences(transfer_text):
        digest.update(_encode_line(sentence))
        yield sentence
    if digest.hexdigest() != expected_digest:
        raise InputError(f"transfer_text={transfer_text} has changed since this command started. Run it again.")


def _encode_line(sentence: str) -> bytes:
    return f"{sentence}\n".encode(errors="surrogatepass")


def _split_sources(transfer_text: str) -> list[str]:
    # An existing path may contain the separator.
    if is_existing_path("transfer_text", transfer_text):
        return [transfer_text]
    return [source for source in transfer_text.split(_SOURCE_SEPARATOR) if source]


def _read_sentences(transfer_text: str) -> Iterator[str]:
    for source in _split_sources(transfer_text):
        is_empty = True
        for document in _read_documents(source):
            for sentence in split_document(document):
                is_empty = False
                yield sentence
        if is_empty:
            raise InputError(f"transfer_text: {source} contains no text")


def _read_documents(source: str) -> Iterable[str]:
    """Of a corpus with splits, only the training split is read, so that the student can be tested on that corpus."""
    from ..serving.inputs import read_input_chunks

    if source in RAW_TEXTS:
        return read_built_in_paragraphs(source)
    try:
        locate_corpus(source)
    except InputError as error:
        raise InputError(f"transfer_text: {error} (built-in raw text: {', '.join(RAW_TEXTS)})") from None
    chunks = read_input_chunks(None, source, None, as_lines=False, default_split="train")
    return (item.text for chunk in chunks for item in chunk)
