import pytest
from hypothesis import given, settings

from zhner.bench import score
from zhner.bench.metrics import seqeval_check
from zhner.bench.metrics.seqeval_check import check_against_seqeval
from zhner.corpora.spans import Sentence, Span, flatten_spans

from .scoring_examples import GOLD, PREDICTED, generate_gold_and_predicted


@settings(max_examples=30)
@given(generate_gold_and_predicted())
def test_check_against_seqeval_agrees_on_flat_sentences(example):
    gold, predicted = example
    flat_indices = [
        index
        for index, sentence in enumerate(gold)
        if len(flatten_spans(sentence.entities, {})) == len(sentence.entities)
    ]
    expected = score([gold[index] for index in flat_indices], [predicted[index] for index in flat_indices])
    seqeval_score = check_against_seqeval(gold, predicted)
    assert seqeval_score.sentences == len(flat_indices)
    assert seqeval_score.f1 == pytest.approx(expected.micro.f1)


def test_check_against_seqeval_raises_on_disagreement(monkeypatch):
    incorrect_scores = score(GOLD, PREDICTED)
    incorrect_scores.micro.recall += 1e-6
    monkeypatch.setattr(seqeval_check, "score", lambda gold, predicted: incorrect_scores)
    with pytest.raises(RuntimeError, match="strict seqeval"):
        check_against_seqeval(GOLD, PREDICTED)


def test_check_against_seqeval_scores_a_long_text_in_short_sequences(monkeypatch):
    lengths, compute = [], seqeval_check.precision_recall_fscore_support

    def record_lengths(references, predictions, **options):
        lengths.extend(map(len, references))
        return compute(references, predictions, **options)

    monkeypatch.setattr(seqeval_check, "precision_recall_fscore_support", record_lengths)
    # Adjacent entities of 7 characters cross block boundaries. Every second prediction is one character short.
    gold = Sentence("字" * 2100, tuple(Span(start, start + 7, "A") for start in range(0, 2100, 7)))
    predicted = Sentence(gold.text, tuple(Span(span.start, span.end - span.start % 2, "A") for span in gold.entities))
    result = check_against_seqeval([gold], [predicted])
    assert (result.sentences, result.f1) == (1, 0.5) and max(lengths) < 520
