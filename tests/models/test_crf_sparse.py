"""The CPU kernels' sparse products against the dense ones. test_crf.py compares both with enumeration."""

import random
from math import inf, nan
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from zhner.corpora.schemes import OUTSIDE, TagSet
from zhner.models import CRF
from zhner.models.crf import cpu, cpu_kernels
from zhner.models.crf.cpu_products import SparseMatrix
from zhner.models.crf.types import Constraints, find_sparsity_pattern

TYPES = [f"T{index}" for index in range(35)]
MASK = torch.arange(12) < torch.tensor([12, 1, 2, 7])[:, None]


def create_crf(scheme):
    """Return a CRF whose tags are in random order. If `scheme` is None, it has no constraints."""
    tags = list(TagSet.from_types(TYPES, scheme or "BIO").tags)
    random.Random(0).shuffle(tags)
    torch.manual_seed(0)
    return CRF(len(tags), batch_first=True, tags=tags if scheme else None).double()


def compute_results(crf, emissions):
    paths = crf.decode(emissions, MASK)
    gold_paths = crf.decode(-emissions, MASK)
    gold_tags = torch.tensor([path + [0] * (MASK.shape[1] - len(path)) for path in gold_paths])
    log_likelihoods = crf(emissions, gold_tags, MASK, "none")
    gradients = torch.autograd.grad(log_likelihoods.sum(), [emissions, *crf.parameters()])
    results = [paths, log_likelihoods, gradients, crf.marginals(emissions, MASK)]
    if crf.tagset:
        spans = [[(span.start, span.end, span.type) for span in crf.tagset.decode(path)] for path in paths]
        results.append(crf.span_probabilities(emissions, spans, MASK))
    return results


@pytest.mark.parametrize("scheme", ["BIO", "BIOES"])
def test_constraints_match_allows_transition(scheme):
    tagset = create_crf(scheme).tagset
    expected = [[tagset.allows_transition(source, tag) for tag in tagset.tags] for source in (*tagset.tags, OUTSIDE)]
    expected.append([tagset.allows_transition(tag, OUTSIDE) for tag in tagset.tags])
    assert np.array_equal(Constraints(tagset).table, np.where(expected, 0, -inf))


@pytest.mark.parametrize(("scheme", "expected_sizes"), [("BIO", [201, 101, 200, 200]), ("BIOES", [201, 201, 400, 400])])
def test_constraints_pattern_separates_the_dense_block(scheme, expected_sizes):
    pattern = Constraints(TagSet.from_types(map(str, range(100)), scheme)).pattern
    assert list(map(len, pattern)) == expected_sizes


@pytest.mark.parametrize("density", [0, 0.1, 0.9, 1])
def test_find_sparsity_pattern_lists_each_allowed_entry_once(density):
    is_allowed = np.random.default_rng(0).random((9, 9)) < density
    rows, columns, entry_rows, entry_columns = find_sparsity_pattern(is_allowed)
    counts = np.zeros((9, 9), int)
    counts[np.ix_(rows, columns)] += 1
    counts[entry_rows, entry_columns] += 1
    assert np.array_equal(counts, is_allowed)


@pytest.mark.parametrize(
    ("scheme", "transition_scale"), [(None, 0), ("BIO", 0), ("BIO", 1), ("BIOES", 0), ("BIOES", 1)]
)
@pytest.mark.parametrize("emission_scale", [0, 1, 300])
def test_sparse_products_match_dense_products(monkeypatch, scheme, transition_scale, emission_scale):
    """Integer scores make many paths tie, and `emission_scale=300` causes the fallback to log-space."""
    crf = create_crf(scheme)
    assert crf.num_tags >= cpu.MIN_SPARSE_TAGS
    for parameter in crf.parameters():
        parameter.data.random_(-2, 3).mul_(transition_scale)
    emissions = (torch.randint(-2, 3, (*MASK.shape, crf.num_tags)).double() * emission_scale).requires_grad_()
    actual = compute_results(crf, emissions)
    monkeypatch.setattr(cpu, "MIN_SPARSE_TAGS", inf)
    assert_close(actual, compute_results(crf, emissions), rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize(("transition_scale", "is_single_panel"), [(1, False), (0, True)])
def test_crf_with_many_tags_multiplies_only_the_dense_block(monkeypatch, transition_scale, is_single_panel):
    crf, kernel = create_crf("BIOES"), Mock(wraps=cpu_kernels.decode_viterbi)
    crf.transitions.data.mul_(transition_scale)
    monkeypatch.setattr(cpu_kernels, "decode_viterbi", kernel)
    crf.decode(torch.zeros(1, 3, crf.num_tags))
    [matrix] = [argument for argument in kernel.call_args.args if isinstance(argument, SparseMatrix)]
    assert matrix.panels.shape[1] == 2 * len(TYPES) + 1
    assert (len(matrix.panels) == 1) == is_single_panel


def test_crf_with_published_tag_count_is_bit_identical_to_dense_products(monkeypatch):
    torch.manual_seed(0)
    crf = CRF(41, batch_first=True, tags=TagSet.from_types(TYPES[:10], "BIOES").tags).double()
    emissions = torch.randn(*MASK.shape, 41, dtype=torch.float64, requires_grad=True)
    actual = compute_results(crf, emissions)
    monkeypatch.setattr(cpu, "MIN_SPARSE_TAGS", inf)
    assert_close(actual, compute_results(crf, emissions), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:invalid value encountered in add")
@pytest.mark.parametrize("value", [nan, inf])
@pytest.mark.parametrize("source_tag", [None, "O", "B-T0"], ids=["emission", "forbidden", "allowed"])
def test_sparse_products_report_an_invalid_score(source_tag, value):
    crf = create_crf("BIOES")
    emissions, tag_ids = torch.zeros(1, 3, crf.num_tags, dtype=torch.float64), crf.tagset.index
    scores = crf.transitions.data[tag_ids[source_tag]] if source_tag else emissions[0, 1]
    scores[tag_ids["I-T0"]] = value
    assert not crf(emissions, torch.full((1, 3), crf.tagset.outside)).isfinite()
    with pytest.raises(FloatingPointError, match="NaN or infinite"):
        crf.decode(emissions)
