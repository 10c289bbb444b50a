"""The span head: scores, loss, decoding, windows and ensembles, against enumeration and arithmetic."""

from itertools import product
from math import exp, log

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from zhner.corpora import Sentence, Span
from zhner.corpora.errors import InputError
from zhner.models import Tagger
from zhner.models.batch import Layout
from zhner.models.checkpoints import load_checkpoint, save_checkpoint
from zhner.models.factory import create_network
from zhner.models.heads.span import SpanHead
from zhner.models.ops.backend import CPU_KERNELS, REFERENCE
from zhner.models.ops.reference import MASKED_SCORE
from zhner.models.recipes import resolve_recipe
from zhner.models.span_decoding import collect_nested_types
from zhner.models.span_ensemble import SpanEnsemble

SPAN_FIELDS = st.integers(0, 7), st.integers(1, 5), st.sampled_from("abcd")
NESTED = Sentence("他头部疼痛", (Span(1, 3, "bod"), Span(1, 5, "sym")))
FLAT = Sentence("头部不疼", (Span(0, 2, "bod"), Span(3, 4, "sym")))


def create_head(types=("bod", "sym"), max_width=4, nested_types=(), **settings):
    recipe = resolve_recipe("bilstm-span", {"span_threshold": 0.4} | settings)
    return SpanHead(8, types, recipe, max_width, nested_types)


def create_layout(*lengths):
    return Layout.from_lengths(np.array(lengths))


def build_scores(head, row_count, probabilities):
    """Return scores under which each (start row, end row, type) of `probabilities` has that probability."""
    scores = torch.full((row_count, len(head.types), head.max_width), MASKED_SCORE)
    for (start, end, name), probability in probabilities.items():
        no_entity = 1 - sum(value for key, value in probabilities.items() if key[:2] == (start, end))
        scores[start, head.types.index(name), end - start - 1] = log(probability / no_entity)
    return scores


def index_by_key(scored_spans):
    return {span.key: confidence for span, confidence in scored_spans}


def test_reference_span_scores_equal_enumeration():
    torch.manual_seed(0)
    queries, keys, bias = torch.randn(11, 2, 5), torch.randn(11, 5), torch.randn(2, 3)
    expected = torch.full((11, 2, 3), MASKED_SCORE)
    for sentence_rows in (range(7), range(7, 8), range(8, 11)):
        for start, last, k in product(sentence_rows, sentence_rows, range(2)):
            if 0 <= last - start < 3:
                expected[start, k, last - start] = queries[start, k] @ keys[last] + bias[k, last - start]
    assert_close(REFERENCE.compute_span_scores(queries, keys, bias, create_layout(7, 1, 3)), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("type_count", "size", "max_width"), [(1, 7, 1), (3, 40, 5), (9, 64, 70), (13, 32, 32)])
def test_span_kernel_gives_the_reference_scores_and_gradients(three_threads, dtype, type_count, size, max_width):
    torch.manual_seed(0)
    layout = create_layout(1, 200, 33, 2, 7, 160, 32)
    queries, keys = (torch.randn(layout.row_count, *shape).to(dtype) for shape in ((type_count, size), (size,)))
    inputs = [tensor.requires_grad_() for tensor in (queries, keys.float(), torch.randn(type_count, max_width))]
    actual = CPU_KERNELS.compute_span_scores(*inputs, layout)
    expected = REFERENCE.compute_span_scores(inputs[0].float(), *inputs[1:], layout)
    assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    upstream = torch.randn_like(expected)
    for pair in zip(*(torch.autograd.grad(scores, inputs, upstream) for scores in (actual, expected)), strict=True):
        assert_close(*pair, atol=1e-3, rtol=1e-2 if pair[0].dtype == torch.bfloat16 else 1e-4)


@pytest.mark.parametrize(("smoothing", "miss_cost"), [(0, 0), (0.2, 0), (0.2, 1.5)])
def test_training_loss_equals_the_cross_entropy_of_every_span(smoothing, miss_cost):
    torch.manual_seed(0)
    head, sentences = create_head(boundary_smoothing=smoothing, miss_cost=miss_cost), [NESTED, FLAT, NESTED]
    layout = create_layout(5, 4, 5)
    scores = REFERENCE.compute_span_scores(torch.randn(14, 2, 3), torch.randn(14, 3), torch.zeros(2, 4), layout)
    expected = 0.0
    for offset, sentence in zip((0, 5, 9), sentences, strict=True):
        for start, width in product(range(len(sentence.text)), range(1, 5)):
            if start + width <= len(sentence.text):
                target, no_entity_logit = torch.zeros(3), 0.0
                for span in sentence.entities:
                    distance = abs(span.start - start) + abs(span.end - start - width)
                    target[head.types.index(span.type)] += {0: 1 - smoothing, 1: smoothing / 4}.get(distance, 0)
                    no_entity_logit += miss_cost * (distance == 0)
                target[2] = 1 - target.sum()
                logits = torch.tensor([*scores[offset + start, :, width - 1], no_entity_logit])
                expected -= (target @ logits.log_softmax(0)).item()
    targets = torch.from_numpy(head.build_targets(sentences, {}))
    assert head.compute_training_loss(scores, layout, targets).item() == pytest.approx(expected, rel=1e-5)


def test_loss_is_the_negative_log_likelihood_without_smoothing():
    head = create_head(boundary_smoothing=0.2, miss_cost=1)
    scores = build_scores(head, 5, {(1, 3, "bod"): 0.5, (1, 5, "sym"): 0.8, (0, 1, "sym"): 0.1})
    loss = head.compute_loss(scores, create_layout(5), torch.from_numpy(head.build_targets([NESTED], {})))
    assert exp(-loss.item()) == pytest.approx(0.5 * 0.8 * 0.9)


def test_targets_omit_wide_entities_and_unknown_types_and_keep_the_rarest_type():
    entities = (Span(0, 5, "sym"), Span(0, 1, "drug"), Span(1, 3, "bod"), Span(1, 3, "sym"))
    targets = create_head().build_targets([Sentence("他头部疼痛", entities)], {"bod": 9, "sym": 2})
    assert targets.tolist() == [[0], [1 * 4 + 2], [0], [0], [0]]


@pytest.mark.parametrize(
    ("nested_types", "expected_keys"),
    [
        ((), [(0, 2, "bod")]),
        ([("bod", "sym")], [(0, 2, "bod")]),
        ([("sym", "bod")], [(0, 2, "bod"), (0, 4, "sym")]),
        (product(["bod", "sym"], repeat=2), [(0, 2, "bod"), (0, 4, "sym"), (3, 4, "sym")]),
    ],
)
def test_decoding_nests_only_the_allowed_types_and_never_crosses(nested_types, expected_keys):
    head = create_head(nested_types=nested_types)
    probabilities = {(0, 2, "bod"): 0.9, (0, 4, "sym"): 0.8, (1, 4, "sym"): 0.7, (3, 4, "sym"): 0.6}
    if len(expected_keys) == 1:
        del probabilities[3, 4, "sym"]
    (decoded,) = head.decode_spans(build_scores(head, 5, probabilities), create_layout(5))
    assert [span.key for span, _ in decoded] == expected_keys


def test_decoding_returns_each_sentence_its_best_types_above_the_threshold():
    head = create_head()
    probabilities = {(0, 2, "bod"): 0.3, (0, 2, "sym"): 0.45, (3, 4, "bod"): 0.39, (3, 4, "sym"): 0.38}
    decoded = head.decode_spans(build_scores(head, 8, probabilities | {(5, 8, "bod"): 0.7}), create_layout(3, 1, 4))
    assert list(map(index_by_key, decoded)) == [
        {(0, 2, "sym"): pytest.approx(0.45)},
        {},
        {(1, 4, "bod"): pytest.approx(0.7)},
    ]


def test_decoding_nan_scores_raises():
    with pytest.raises(FloatingPointError):
        create_head().decode_spans(torch.full((1, 2, 4), torch.nan), create_layout(1))


@given(st.sets(st.builds(lambda start, width, name: Span(start, start + width, name), *SPAN_FIELDS), max_size=8))
def test_collect_nested_types_equals_enumeration(spans):
    expected = {
        (outer.type, inner.type)
        for outer, inner in product(spans, spans)
        if set(range(inner.start, inner.end)) < set(range(outer.start, outer.end))
    }
    assert collect_nested_types([Sentence("字" * 12, tuple(spans))]) == expected


@pytest.mark.parametrize(
    ("widths", "settings", "expected"),
    [
        ([2] * 199 + [90], {}, 32),
        ([2] * 99 + [90], {}, 96),
        ([90], {"window": 100}, 50),
        ([90], {"max_span_width": 7}, 7),
    ],
)
def test_band_covers_nearly_all_training_entities_unless_it_is_set(widths, settings, expected):
    sentences = [Sentence("字" * width, (Span(0, width, "sym"),)) for width in widths]
    assert SpanHead.infer_options(sentences, resolve_recipe("bilstm-span", settings))["max_width"] == expected


@pytest.mark.parametrize(("sentence", "expected"), [(NESTED, {("sym", "bod")}), (FLAT, set())])
def test_checkpoint_stores_the_nesting_of_the_training_split(make_recipe, tmp_path, sentence, expected):
    recipe = make_recipe("bilstm-span")
    save_checkpoint(create_network(recipe, [sentence.text], ["bod", "sym"], sentences=[sentence]), tmp_path)
    assert load_checkpoint(tmp_path).head.decoder.nested_types == expected


def test_windowed_scores_equal_those_of_the_whole_text_for_every_span(make_network, make_batch):
    # The IDCNN's receptive field is 12 characters on each side, less than any window's context around a span.
    networks = [make_network("idcnn-span", window=size, max_span_width=40) for size in (9999, 104)]
    expected, actual = (network(make_batch(network, ["林岚去苏州大学看望老同学。" * 40, "沪"])) for network in networks)
    assert_close(actual, expected, atol=1e-3, rtol=1e-4)


def test_band_wider_than_the_pretrained_window_is_refused(make_network):
    with pytest.raises(InputError, match="max_span_width=63"):
        make_network("bert-span", max_span_width=63)


def test_init_from_keeps_the_scores_of_common_types_and_widths(
    make_network, make_recipe, make_batch, small_corpus, tmp_path
):
    source, texts = make_network("bilstm-span", max_span_width=4), [small_corpus.train[0].text]
    save_checkpoint(source, tmp_path)
    recipe = make_recipe("bilstm-span", init_from=str(tmp_path), max_span_width=6)
    network = create_network(recipe, texts, ["A", *source.head.types[1:]]).eval()
    actual, expected = (model(make_batch(model, texts)) for model in (network, source))
    assert_close(actual[:, 1:, :4], expected[:, 1:])


def test_ensemble_averages_over_the_heads_that_have_the_type_and_the_width():
    heads = [create_head(["bod"], 2), create_head(["bod", "sym"], 4, [("sym", "bod")])]
    first = {(0, 2, "bod"): 0.9, (4, 5, "bod"): 0.45}
    second = {(0, 2, "bod"): 0.1, (0, 4, "sym"): 0.6, (5, 6, "sym"): 0.5, (6, 9, "bod"): 0.7}
    scores = [build_scores(head, 9, values) for head, values in zip(heads, (first, second), strict=True)]
    (decoded,) = SpanEnsemble(heads, [0.75, 0.25]).decode_spans(scores, create_layout(9))
    expected = {(0, 2, "bod"): 0.7, (0, 4, "sym"): 0.6, (5, 6, "sym"): 0.5, (6, 9, "bod"): 0.7}
    assert index_by_key(decoded) == pytest.approx(expected)


def test_ensemble_likelihoods_cover_gold_spans_and_false_positives():
    heads = [create_head(), create_head()]
    probabilities = {(1, 3, "bod"): 0.9, (1, 5, "sym"): 0.005}, {(1, 3, "bod"): 0.6, (0, 1, "sym"): 0.3}
    scores = [build_scores(head, 5, values) for head, values in zip(heads, probabilities, strict=True)]
    likelihoods = SpanEnsemble(heads, [0.5, 0.5]).compute_gold_likelihoods(scores, create_layout(5), [NESTED], {})
    assert np.array(sorted(likelihoods.tolist())) == pytest.approx(
        np.array([[0.005, 0], [0.9, 0.6], [1, 0.7]]), abs=1e-6
    )


def test_ensemble_of_span_and_tagging_heads_is_refused(make_network):
    with pytest.raises(InputError, match="bilstm-span predicts spans and bilstm-crf predicts tags"):
        Tagger([make_network("bilstm-span"), make_network("bilstm-crf")])
