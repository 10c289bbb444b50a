"""Decode tokens and their tags to spans, inferring the tag scheme from the file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain, compress, count, islice, pairwise
from typing import NamedTuple

from ..errors import LineError
from ..spans import Span
from .defects import (
    EMPTY_TAG,
    ORPHAN_INSIDE_TAG,
    SPECIAL_LABEL,
    TYPE_CASE_MISMATCH,
    UNCLOSED_ENTITY,
    DefectCollector,
)
from .raw_sentence import RawSentence
from .sentence_boundaries import MAX_UNSPLIT_RUNS, find_missing_boundaries
from .special_tokens import SPECIAL_TOKEN, WORD_PIECE_TAG, continues_word, is_special_tag, strip_piece_prefix

OUTSIDE_TAGS = ("O", "o")
_BIOES_PREFIXES = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S", "W": "S"}
_PREFIXED_TAG = re.compile(r"(?P<prefix>[BIMELSUW])[-_](?P<type>\S.*)", re.IGNORECASE)
_SUFFIXED_TAG = re.compile(r"(?P<type>\S+)[-_](?P<prefix>[BIMES])")
# A file with no B tag is read as IOB1 if it has at least this many entities.
_MIN_IOB1_ENTITIES = 20


class Tag(NamedTuple):
    """An entity tag, with `prefix` normalized to B, I, E or S. The tag O is represented by None."""

    prefix: str
    type: str


# What `parse_tag` returns for `X` and for a tag such as `[SEP]`. `decode_sentences` removes both.
_WORD_PIECE, _SPECIAL = Tag("X", ""), Tag("S", "")


class TaggedSentence(NamedTuple):
    """A sentence with one tag per token. The token at `index` is on line `line + index * lines_per_token`."""

    line: int
    tokens: Sequence[str]
    tags: Sequence[Tag | None]
    lines_per_token: int = 0
    id: str = ""


class Chunk(NamedTuple):
    """An entity as conlleval delimits it, from token `first_index` to token `last_index` inclusive."""

    first_index: int
    last_index: int
    first_tag: Tag
    last_tag: Tag
    follows_same_type: bool


@dataclass(frozen=True, slots=True)
class _Scheme:
    has_end_tags: bool
    has_single_tags: bool
    is_iob1: bool

    def starts_inside(self, chunk: Chunk) -> bool:
        return chunk.first_tag.prefix in "IE" and not self.is_iob1

    def is_unclosed(self, chunk: Chunk) -> bool:
        # BMEO has no S tag, and writes a single-token entity as B.
        prefix = chunk.last_tag.prefix
        return self.has_end_tags and (prefix == "I" or (prefix == "B" and self.has_single_tags))


@lru_cache(maxsize=8192)
def match_entity_tag(text: str) -> Tag | None:
    """Return `text` as a `Tag`, or None if it is O or is not a tag."""
    match = _PREFIXED_TAG.fullmatch(text) or _SUFFIXED_TAG.fullmatch(text)
    return Tag(_BIOES_PREFIXES[match["prefix"].upper()], match["type"]) if match else None


def is_tag(text: str) -> bool:
    """Return whether `text` is O or an entity tag."""
    return text in OUTSIDE_TAGS or match_entity_tag(text) is not None


def parse_tag(text: str, line: int) -> Tag | None:
    """Return `text` as a `Tag`, or None if it is O or empty. Raise `LineError` for anything else."""
    if is_special_tag(text):
        return _WORD_PIECE if text == WORD_PIECE_TAG else _SPECIAL
    if text and not is_tag(text):
        raise LineError(line, f"unknown tag {text[:40]!r}; expected O or a tag such as B-PER")
    return match_entity_tag(text)


def build_tagged_sentence(
    tokens: Sequence[str], tags: Sequence[str], line: int, defects: DefectCollector, sentence_id: str = ""
) -> TaggedSentence:
    """Validate and parse a sentence whose `tags` are all on one `line`."""
    if len(tokens) < len(tags) and len(tokens) == sum(not SPECIAL_TOKEN.fullmatch(tag) for tag in tags):
        tags = [tag for tag in tags if not SPECIAL_TOKEN.fullmatch(tag)]
        defects.record_defect(SPECIAL_LABEL, line)
    if len(tokens) != len(tags):
        raise LineError(line, f"there are {len(tokens)} tokens, but {len(tags)} tags")
    parsed_tags = {tag: parse_tag(tag.strip(), line) for tag in dict.fromkeys(tags)}
    for _ in range(sum(tags.count(tag) for tag in parsed_tags if not tag.strip())):
        defects.record_defect(EMPTY_TAG, line)
    if "" in tokens:
        raise LineError(line, f"token {tokens.index('') + 1} is empty")
    return TaggedSentence(line, tokens, list(map(parsed_tags.__getitem__, tags)), id=sentence_id)


def split_token_rows(
    layers: Sequence[Sequence[TaggedSentence]], defects: DefectCollector
) -> list[list[TaggedSentence]]:
    """Insert the sentence boundaries that a file with one token per line lacks.

    `layers` has the same runs of tokens once for each tag column. All are split alike, and no entity is cut.
    """
    split_layers: list[list[TaggedSentence]] = [[] for _ in layers]
    runs = [(run.line, run.tokens) for run in layers[0]]
    for run_index, starts in enumerate(find_missing_boundaries(runs, defects)):
        run_layers = [layer[run_index] for layer in layers]
        starts = [start for start in starts if not any(_continues_entity(run.tags, start) for run in run_layers)]
        for split_layer, run in zip(split_layers, run_layers, strict=True):
            split_layer += (
                run._replace(line=run.line + start, tokens=run.tokens[start:end], tags=run.tags[start:end])
                for start, end in pairwise([0, *starts, len(run.tokens)])
            )
    return split_layers


def _continues_entity(tags: Sequence[Tag | None], index: int) -> bool:
    previous_tag, tag = tags[index - 1], tags[index]
    return previous_tag is not None and tag is not None and tag.prefix in "IE"


def decode_sentences(
    sentences: Iterable[TaggedSentence], defects: DefectCollector, may_split: bool = True
) -> Iterator[RawSentence]:
    """Yield the text and spans of each of `sentences`. If `may_split`, apply `split_token_rows` first.

    Pass all sentences of a file: together they determine the tag scheme, and so which entities are ill-formed.
    """
    remaining_sentences = iter(sentences)
    first_sentences = list(islice(remaining_sentences, MAX_UNSPLIT_RUNS + 1))
    if may_split and first_sentences and first_sentences[0].lines_per_token and not first_sentences[0].id:
        (first_sentences,) = split_token_rows([first_sentences], defects)
    # Tokens and tags are not retained between the two passes, to save memory.
    pending_sentences, all_chunks, type_spellings = [], [], {}
    for sentence in chain(first_sentences, remaining_sentences):
        text, chunks = "".join(sentence.tokens), list(iterate_chunks(sentence.tags))
        has_special_token = len(text) > len(sentence.tokens) and any(map(SPECIAL_TOKEN.fullmatch, sentence.tokens))
        if has_special_token or not all(chunk.first_tag.type for chunk in chunks):
            sentence = _remove_special_tokens(sentence, defects)
            text, chunks = "".join(sentence.tokens), list(iterate_chunks(sentence.tags))
        spans = _build_spans(sentence, len(text), chunks, type_spellings, defects) if chunks else ()
        pending_sentences.append((text, spans, chunks, sentence.line, sentence.lines_per_token, sentence.id))
        all_chunks += chunks
    scheme = _infer_scheme(all_chunks)
    for text, spans, chunks, line, lines_per_token, sentence_id in pending_sentences:
        ill_formed_spans = []
        for span, chunk in zip(spans, chunks, strict=True):
            starts_inside, is_unclosed = scheme.starts_inside(chunk), scheme.is_unclosed(chunk)
            if starts_inside:
                defects.record_defect(ORPHAN_INSIDE_TAG, line + lines_per_token * chunk.first_index)
            if is_unclosed:
                defects.record_defect(UNCLOSED_ENTITY, line + lines_per_token * chunk.last_index)
            if starts_inside or is_unclosed:
                ill_formed_spans.append(span)
        yield RawSentence(
            text, spans, sentence_id, source=defects.source, line=line, ill_formed=tuple(ill_formed_spans)
        )


def _remove_special_tokens(sentence: TaggedSentence, defects: DefectCollector) -> TaggedSentence:
    """Drop special tokens, join each word piece tagged X to its word, and replace other special tags with O."""
    tokens: list[str] = []
    tags: list[Tag | None] = []
    for index, (token, tag) in enumerate(zip(sentence.tokens, sentence.tags, strict=True)):
        entity_tag = tag if tag and tag.type else None
        is_special_token = not entity_tag and SPECIAL_TOKEN.fullmatch(token)
        if is_special_token or tag != entity_tag:
            defects.record_defect(SPECIAL_LABEL, sentence.line + sentence.lines_per_token * index)
        if tag == _WORD_PIECE and tokens and continues_word(tokens[-1], token):
            tokens[-1] += strip_piece_prefix(token)
        elif not is_special_token:
            tokens.append(strip_piece_prefix(token))
            tags.append(entity_tag)
    return sentence._replace(tokens=tokens, tags=tags)


def iterate_chunks(tags: Sequence[Tag | None]) -> Iterator[Chunk]:
    """Yield the entities of one sentence's `tags`, including ill-formed ones."""
    last_index, lowercase_type = -1, ""
    # `compress` skips the O tags, which are most of a corpus, without a Python-level loop.
    for first_index in compress(count(), tags):
        first_tag = tags[first_index]
        if first_index <= last_index or not first_tag:
            continue
        follows_same_type = first_index == last_index + 1 and first_tag.type.lower() == lowercase_type
        last_index, last_tag, lowercase_type = first_index, first_tag, first_tag.type.lower()
        while last_tag.prefix in "BI" and last_index + 1 < len(tags):
            next_tag = tags[last_index + 1]
            if not (next_tag and next_tag.prefix in "IE" and next_tag.type.lower() == lowercase_type):
                break
            last_index, last_tag = last_index + 1, next_tag
        yield Chunk(first_index, last_index, first_tag, last_tag, follows_same_type)


def _build_spans(
    sentence: TaggedSentence,
    text_length: int,
    chunks: Sequence[Chunk],
    type_spellings: dict[str, str],
    defects: DefectCollector,
) -> tuple[Span, ...]:
    """Return the character span of each chunk. `type_spellings` accumulates each lowercase type's first spelling."""
    if text_length == len(sentence.tokens):
        token_offsets = range(text_length + 1)
    else:
        token_offsets = [0, *accumulate(map(len, sentence.tokens))]
    spans = []
    for chunk in chunks:
        entity_type = type_spellings.setdefault(chunk.first_tag.type.lower(), chunk.first_tag.type)
        if entity_type != chunk.first_tag.type or entity_type != chunk.last_tag.type:
            defects.record_defect(TYPE_CASE_MISMATCH, sentence.line + sentence.lines_per_token * chunk.first_index)
        spans.append(Span(token_offsets[chunk.first_index], token_offsets[chunk.last_index + 1], entity_type))
    return tuple(spans)


def _infer_scheme(chunks: Sequence[Chunk]) -> _Scheme:
    """Infer the scheme by majority, so that one stray E tag does not make every entity of a BIO file unclosed."""
    closing_prefixes = [chunk.last_tag.prefix for chunk in chunks if chunk.last_tag.prefix in "ES"]
    unclosed_count = sum(chunk.last_tag.prefix == "I" for chunk in chunks)
    begin_chunks = [chunk for chunk in chunks if chunk.first_tag.prefix == "B"]
    # IOB1 uses B only to separate adjacent entities of the same type.
    if begin_chunks:
        has_iob1_starts = all(chunk.follows_same_type for chunk in begin_chunks)
    else:
        has_iob1_starts = len(chunks) >= _MIN_IOB1_ENTITIES
    return _Scheme(
        has_end_tags=len(closing_prefixes) >= max(unclosed_count, 1),
        has_single_tags="S" in closing_prefixes,
        is_iob1=has_iob1_starts and not closing_prefixes,
    )
