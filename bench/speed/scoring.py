"""Time zhner's scorer against seqeval's classification report."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import torch
from seqeval.metrics import classification_report
from seqeval.scheme import IOB2

from ...corpora.corpus import Corpus
from ...corpora.spans import flatten_spans
from ..metrics.scoring import score
from ..metrics.seqeval_check import encode_bio_tags
from .interleaved_timing import measure_median_seconds
from .report import ZHNER, ScoringSpeed


def time_scoring(corpus: Corpus, rounds: int) -> ScoringSpeed:
    """Time the scoring of the test split. Encoding seqeval's tags is not timed.

    The predictions are the gold without the entities of every tenth sentence.
    """
    gold = [
        replace(sentence, entities=tuple(flatten_spans(sentence.entities, corpus.type_counts)))
        for sentence in corpus.test
    ]
    predicted = [replace(sentence, entities=()) if index % 10 == 0 else sentence for index, sentence in enumerate(gold)]
    type_names = {span.type: span.type for sentence in gold for span in sentence.entities}
    run_seqeval = partial(
        cast(Any, classification_report),
        encode_bio_tags(gold, type_names),
        encode_bio_tags(predicted, type_names),
        zero_division=0,
    )
    scorers = {
        ZHNER: partial(score, gold, predicted),
        "seqeval": run_seqeval,
        "seqeval strict": partial(run_seqeval, mode="strict", scheme=IOB2),
    }
    seconds = measure_median_seconds(scorers, torch.device("cpu"), rounds)
    return ScoringSpeed(corpus=corpus.name, sentences=len(gold), seconds=seconds)
