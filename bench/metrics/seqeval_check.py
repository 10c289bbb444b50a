"""Check zhner's scorer against strict seqeval, through an `evaluate` metric that needs no network."""

from collections.abc import Iterator, Mapping, Sequence
from math import isclose
from typing import Any, cast
from uuid import uuid4

import datasets
import evaluate
from seqeval.metrics.v1 import precision_recall_fscore_support
from seqeval.scheme import IOB2

from ...corpora.spans import Sentence, Span, is_flat
from .scoring import LabelledText, SeqevalScore, score

_METRIC_NAMES = ("precision", "recall", "f1")
# seqeval copies the rest of a sequence for each entity, so long texts reach it in blocks of this many characters.
_BLOCK_LENGTH = 512


class StrictSeqeval(evaluate.Metric):
    """Micro-averaged precision, recall and F1 of IOB2 tags."""

    def _info(self) -> evaluate.MetricInfo:
        tags = datasets.List(datasets.Value("string"))
        return evaluate.MetricInfo(
            description="Entity-level scores by seqeval in strict mode.",
            citation="Nakayama 2018, seqeval",
            features=datasets.Features({"predictions": tags, "references": tags}),
        )

    def _compute(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> dict[str, Any]:
        values: Any = precision_recall_fscore_support(
            list(references), list(predictions), average="micro", scheme=IOB2, zero_division=cast(str, 0)
        )
        return dict(zip(_METRIC_NAMES, map(float, values[:3]), strict=True))


def check_against_seqeval(gold: Sequence[LabelledText], predicted: Sequence[LabelledText]) -> SeqevalScore:
    """Return seqeval's scores on the sentences that tags can express. Raises `RuntimeError` if `score` differs."""
    flat_gold, flat_predicted = [], []
    for sentence, prediction in zip(gold, predicted, strict=True):
        if is_flat(sentence.entities) and is_flat(prediction.entities):
            flat_gold.append(sentence)
            # Drop the unmatchable entities: strict seqeval ignores ill-formed tags, which `score` counts as errors.
            flat_predicted.append(Sentence(prediction.text, prediction.entities))
    scores = score(flat_gold, flat_predicted)
    seqeval_values: Mapping[str, float] = dict.fromkeys(_METRIC_NAMES, 0.0)
    if flat_gold:
        # seqeval misparses some type names, such as those that end in a hyphen, so it receives numbered aliases.
        type_aliases = {entity_type: f"T{index}" for index, entity_type in enumerate(scores.per_type)}
        metric = StrictSeqeval(keep_in_memory=True, experiment_id=uuid4().hex)
        block_pairs = [
            pair for texts in zip(flat_gold, flat_predicted, strict=True) for pair in _split_into_blocks(*texts)
        ]
        gold_tags, predicted_tags = (encode_bio_tags(blocks, type_aliases) for blocks in zip(*block_pairs, strict=True))
        seqeval_values = metric.compute(references=gold_tags, predictions=predicted_tags) or {}
    for name, expected in seqeval_values.items():
        actual = getattr(scores.micro, name)
        if not isclose(expected, actual, abs_tol=1e-9):
            raise RuntimeError(f"zhner computes {name}={actual}, but strict seqeval computes {name}={expected}")
    return SeqevalScore(sentences=len(flat_gold), **seqeval_values)


def encode_bio_tags(sentences: Sequence[LabelledText], type_aliases: Mapping[str, str]) -> list[list[str]]:
    """Return one BIO tag per character of each sentence, with types renamed by `type_aliases`.

    This does not use `TagSet`, so that the check shares no code with what it checks.
    """
    tag_sequences = []
    for sentence in sentences:
        tags = ["O"] * len(sentence.text)
        for span in sentence.entities:
            tags[span.start : span.end] = [f"I-{type_aliases[span.type]}"] * (span.end - span.start)
            tags[span.start] = f"B-{type_aliases[span.type]}"
        tag_sequences.append(tags)
    return tag_sequences


def _split_into_blocks(gold: LabelledText, predicted: LabelledText) -> Iterator[tuple[Sentence, Sentence]]:
    """Yield pairs of blocks of the text. A block has the entities that start in it, and extends to their ends."""
    blocks: dict[int, tuple[list[Span], list[Span]]] = {
        offset: ([], []) for offset in range(0, len(gold.text) or 1, _BLOCK_LENGTH)
    }
    for side, sentence in enumerate((gold, predicted)):
        for span in sentence.entities:
            offset = span.start - span.start % _BLOCK_LENGTH
            blocks[offset][side].append(Span(span.start - offset, span.end - offset, span.type))
    for offset, (gold_spans, predicted_spans) in blocks.items():
        text = gold.text[offset : offset + max([_BLOCK_LENGTH, *(span.end for span in gold_spans + predicted_spans)])]
        yield Sentence(text, tuple(gold_spans)), Sentence(text, tuple(predicted_spans))
