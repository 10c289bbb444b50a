"""The CRF against enumeration, against pytorch-crf, and on scores that make rescaled probabilities underflow."""

import os
from itertools import pairwise, product
from math import inf, log, nan

import pytest
import torch
import torchcrf
from hypothesis import given
from hypothesis import strategies as st
from seqeval.scheme import IOB2, IOBES, Entities
from torch.testing import assert_close

from zhner.models import CRF
from zhner.models.crf import cpu, dispatch

BIO = ["I-X", "O", "B-Y", "B-X", "I-Y"]
BIOES = ["O", "B-X", "I-X", "E-X", "S-X"]
SEEDS = st.integers(0, 2**31)
# test_triton.py runs this file again with the variable set.
IS_INTERPRETED = bool(os.environ.get("TRITON_INTERPRET"))
skip_if_interpreted = pytest.mark.skipif(IS_INTERPRETED, reason="takes minutes in Triton's interpreter")
# A fallback to the CPU kernels would pass every test without exercising the Triton kernels.
pytestmark = pytest.mark.filterwarnings("error:the CRF's Triton kernels fail")


@pytest.fixture(scope="module", autouse=True, params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    def select_triton_kernels(emissions):
        return dispatch.get_validated_kernels(emissions.device, emissions.dtype, emissions.shape[1])

    with pytest.MonkeyPatch.context() as patch, torch.device(request.param):
        if IS_INTERPRETED:
            patch.setattr(dispatch, "select_kernels", select_triton_kernels)
        yield


@pytest.fixture(scope="class", params=["dense"] if IS_INTERPRETED else ["dense", "sparse"])
def products(request):
    """Select the CPU kernels' vector-matrix products, whatever the tag count."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "MIN_SPARSE_TAGS", 0 if request.param == "sparse" else inf)
        yield


def extract_entities(tag_names, path):
    entities = Entities([[tag_names[tag] for tag in path]], IOB2 if tag_names is BIO else IOBES).entities[0]
    return {(entity.start, entity.end, entity.tag) for entity in entities}


def is_legal(tag_names, path):
    covered_count = sum(end - start for start, end, _ in extract_entities(tag_names, path))
    return covered_count == sum(tag_names[tag] != "O" for tag in path)


@pytest.mark.usefixtures("products")
@given(
    SEEDS,
    st.sampled_from([None, BIO, BIOES]),
    st.integers(1, 4),
    st.sampled_from([1, 30, 500]),
    st.sampled_from([1, 400]),
)
def test_crf_matches_enumeration(seed, tag_names, length, emission_scale, transition_scale):
    torch.manual_seed(seed)
    crf = CRF(5, batch_first=True, tags=tag_names).double()
    for parameter in crf.parameters():
        parameter.data.normal_(0, transition_scale)
    emissions = (torch.randn(1, length, 5, dtype=torch.float64) * emission_scale).requires_grad_()
    legal_paths = [path for path in product(range(5), repeat=length) if not tag_names or is_legal(tag_names, path)]
    paths = torch.tensor(legal_paths)
    scores = emissions[0, torch.arange(length), paths].sum(1) + crf.transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    log_probabilities = (scores + crf.start_transitions[paths[:, 0]] + crf.end_transitions[paths[:, -1]]).log_softmax(0)

    gold_index = seed % len(paths)
    actual, expected = crf(emissions, paths[gold_index][None]), log_probabilities[gold_index]
    inputs = [emissions, *crf.parameters()]
    assert_close(actual, expected)
    assert_close(torch.autograd.grad(actual, inputs), torch.autograd.grad(expected, inputs))
    assert crf.decode(emissions) == [paths[log_probabilities.argmax()].tolist()]
    probabilities = log_probabilities.detach().exp()
    assert_close(crf.marginals(emissions)[0], (probabilities[:, None, None] * torch.eye(5)[paths]).sum(0))
    if tag_names:
        spans = [(start, end, "X") for start in range(length) for end in range(start + 1, length + 1)]
        path_entities = [extract_entities(tag_names, path) for path in legal_paths]
        outcomes = list(zip(probabilities.tolist(), path_entities, strict=True))
        expected = [sum(probability for probability, entities in outcomes if span in entities) for span in spans]
        assert crf.span_probabilities(emissions, [spans])[0] == pytest.approx(expected, rel=1e-6, abs=1e-25)


def assert_matches_pytorch_crf(lengths, tag_count, batch_first=True, reduction="sum", scale=1):
    reference = torchcrf.CRF(tag_count, batch_first).double()
    for parameter in reference.parameters():
        parameter.data.normal_()
    crf = CRF(tag_count, batch_first).double()
    crf.load_state_dict(reference.state_dict())
    emissions = torch.randn(len(lengths), max(lengths), tag_count, dtype=torch.float64) * scale
    tags = torch.randint(tag_count, emissions.shape[:2])
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    if not batch_first:
        emissions, tags, mask = (tensor.transpose(0, 1) for tensor in (emissions, tags, mask))
    emissions.requires_grad_()
    actual, expected = crf(emissions, tags, mask, reduction), reference(emissions, tags, mask, reduction)
    assert_close(actual, expected)
    upstream = torch.randn_like(actual)
    assert_close(
        torch.autograd.grad(actual, [emissions, *crf.parameters()], upstream),
        torch.autograd.grad(expected, [emissions, *reference.parameters()], upstream, materialize_grads=True),
    )
    with torch.no_grad():
        assert crf.decode(emissions, mask) == reference.decode(emissions, mask)


@given(
    SEEDS,
    st.lists(st.integers(1, 8 if IS_INTERPRETED else 30), min_size=1, max_size=6),
    st.integers(1, 41),
    st.booleans(),
    st.sampled_from(["none", "sum", "mean", "token_mean"]),
    st.sampled_from([1, 300]),
)
def test_crf_matches_pytorch_crf(seed, lengths, tag_count, batch_first, reduction, scale):
    torch.manual_seed(seed)
    assert_matches_pytorch_crf(lengths, tag_count, batch_first, reduction, scale)


@skip_if_interpreted
@pytest.mark.parametrize(
    ("lengths", "tag_count"), [([5000, 3], 9), ([40, 7], 400), ([40, 7], 128), ([60, 9, 1] * 22, 41)]
)
def test_crf_matches_pytorch_crf_on_long_sentences_and_many_tags(lengths, tag_count):
    torch.manual_seed(0)
    assert_matches_pytorch_crf(lengths, tag_count)


@skip_if_interpreted
def test_crf_with_zero_potentials_matches_softmax_on_5000_positions_and_400_tags():
    torch.manual_seed(0)
    crf = CRF(400, batch_first=True)
    for parameter in crf.parameters():
        parameter.data.zero_()
    emissions, tags = 5 * torch.randn(1, 5000, 400), torch.randint(400, (1, 5000))
    assert_close(crf(emissions, tags), emissions.log_softmax(2).gather(2, tags[..., None]).sum())
    assert_close(crf.marginals(emissions), emissions.softmax(2))
    assert crf.decode(emissions) == emissions.argmax(2).tolist()


@pytest.mark.usefixtures("products")
@pytest.mark.parametrize(
    ("tag_names", "transitions", "scores", "expected_loss"),
    [
        (BIOES, [[0] * 5] * 5, [(0, 0, 100, 0, 0)], log(2)),
        (None, [[0, -inf], [-inf, 0]], [(0, -104), (0, 60), (0, 60)], 16),
        (None, [[0, -inf], [-inf, 0]], [(20, -20)] * 3 + [(-20, 20)] * 6, 120),
        (None, [[0, -inf], [-inf, 0]], [(0, -110), *[(0, 80)] * 3, (0, -110)], 20),
        (None, [[0, -inf], [-inf, 0]], [(0, -750), (0, 400), (0, 400)], 50),
        (None, [[89]], [(0,), (0,)], 0),
    ],
)
def test_loss_is_correct_for_scores_that_underflow(tag_names, transitions, scores, expected_loss):
    crf = CRF(len(transitions), batch_first=True, tags=tag_names)
    zeros = torch.zeros(len(transitions))
    crf.load_state_dict(
        {"transitions": torch.tensor(transitions), "start_transitions": zeros, "end_transitions": zeros}
    )
    emissions = torch.tensor([scores], dtype=torch.float32, requires_grad=True)
    loss = -crf(emissions, torch.zeros(1, len(scores), dtype=torch.long))
    loss.backward()
    assert loss.item() == pytest.approx(expected_loss, abs=1e-5)
    assert emissions.grad.isfinite().all() and crf.transitions.grad.isfinite().all()


def test_loss_avoids_cancellation_in_float32():
    torch.manual_seed(0)
    crf, tags = CRF(7, batch_first=True), torch.randint(7, (1, 60))
    emissions = torch.randn(1, 60, 7) + 1000 + 12 * torch.eye(7)[tags]
    actual, mask = crf(emissions, tags), torch.ones_like(tags, dtype=torch.bool)
    expected = torchcrf.CRF.forward(crf.double(), emissions.double(), tags, mask)
    assert -0.05 < expected < 0
    assert actual.item() == pytest.approx(expected.item(), abs=1e-5)


def test_log_space_fallback_does_not_affect_other_sentences():
    torch.manual_seed(0)
    crf = CRF(5, batch_first=True, tags=BIOES)
    emissions = torch.randn(3, 6, 5) * torch.tensor([1, 900, 1])[:, None, None]
    tags = torch.zeros(3, 6, dtype=torch.long)
    batch_gradient = torch.autograd.grad(crf(emissions, tags), crf.transitions)[0]
    sentence_gradients = [
        torch.autograd.grad(crf(emissions[[index]], tags[[index]]), crf.transitions)[0] for index in range(3)
    ]
    assert_close(batch_gradient, sum(sentence_gradients))


def test_constraints_exclude_illegal_paths_without_changing_the_state_dict():
    torch.manual_seed(0)
    crf = CRF(5, tags=BIOES)
    assert isinstance(crf, torchcrf.CRF)
    assert crf.state_dict().keys() == torchcrf.CRF(5).state_dict().keys()
    emissions = 30 * torch.randn(12, 10, 5)
    assert all(is_legal(BIOES, path) for path in crf.decode(emissions))
    assert any(transition == (0, 2) for path in CRF(5).decode(emissions) for transition in pairwise(path))


@pytest.mark.parametrize("padding_value", [nan, -inf, inf])
def test_crf_never_reads_padding(padding_value):
    torch.manual_seed(0)
    crf = CRF(5, batch_first=True, tags=BIO)
    unpadded = torch.randn(1, 2, 5)
    padded = torch.cat([unpadded, torch.full((1, 2, 5), padding_value)], 1).requires_grad_()
    mask, tags = torch.tensor([[1, 1, 0, 0]]), torch.tensor([[3, 0, -100, -100]])
    log_likelihood = crf(padded, tags, mask)
    log_likelihood.backward()
    assert_close(log_likelihood, crf(unpadded, tags[:, :2]))
    assert padded.grad.isfinite().all() and not padded.grad[0, 2:].any()
    assert crf.decode(padded, mask) == crf.decode(unpadded)
    assert not crf.marginals(padded, mask)[0, 2:].any()


@pytest.mark.parametrize("position", [0, 1, 2])
def test_crf_propagates_a_nan_emission(position):
    crf, emissions = CRF(5, tags=BIOES), torch.zeros(3, 1, 5)
    emissions[position, 0, 2] = nan
    assert crf(emissions, torch.zeros(3, 1, dtype=torch.long)).isnan()
    with pytest.raises(FloatingPointError, match="NaN"):
        crf.decode(emissions)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_loss_is_float32_for_half_precision_emissions(dtype):
    torch.manual_seed(0)
    crf, tags = CRF(7), torch.randint(7, (40, 2))
    emissions = torch.randn(40, 2, 7).to(dtype).requires_grad_()
    log_likelihood = crf(emissions, tags)
    log_likelihood.backward()
    assert_close(log_likelihood, crf(emissions.float(), tags))
    assert emissions.grad.dtype == dtype


def test_crf_rejects_invalid_input_and_names_the_cause():
    crf, emissions = CRF(5, batch_first=True, tags=BIOES), torch.zeros(1, 3, 5)
    with pytest.raises(ValueError, match="mask of sentence 0 is false at position 1"):
        crf.decode(emissions, torch.tensor([[True, False, True]]))
    with pytest.raises(ValueError, match="no sentence may be empty"):
        crf.decode(emissions, torch.tensor([[False] * 3]))
    with pytest.raises(ValueError, match="the last num_tags=5"):
        crf.decode(torch.zeros(1, 3, 6))
    with pytest.raises(ValueError, match=r"tags\.shape must be \(1, 3\)"):
        crf(emissions, torch.tensor([[0, 0]]))
    with pytest.raises(FloatingPointError, match="every tag sequence"):
        crf.decode(emissions - inf)
    with pytest.raises(ValueError, match="tag from 0 to 4"):
        crf(emissions, torch.tensor([[0, -100, 0]]))
    with pytest.raises(ValueError, match="violate the BIOES scheme"):
        crf(emissions, torch.tensor([[0, 2, 0]]))
    with pytest.raises(ValueError, match="inside its sentence"):
        crf.span_probabilities(emissions, [[(1, 4, "X")]])
    with pytest.raises(ValueError, match="unknown entity type 'Z'"):
        crf.span_probabilities(emissions, [[(1, 2, "Z")]])
