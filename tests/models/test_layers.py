"""Each encoder layer, on both backends, against an independent implementation."""

from copy import deepcopy
from itertools import groupby

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import conv1d, scaled_dot_product_attention
from torch.nn.utils.rnn import pack_sequence, unpack_sequence
from torch.testing import assert_close

from zhner.models.batch import Layout
from zhner.models.devices import CPU, autocast
from zhner.models.encoders import LAYERS
from zhner.models.ops import cpu_lstm
from zhner.models.ops.backend import CPU_KERNELS, REFERENCE, set_backend
from zhner.models.ops.dropout import Dropout
from zhner.models.ops.linear import Linear
from zhner.models.recipes import resolve_recipe

# Widths that are and are not multiples of a vector; every remainder of a tile; more rows than a kernel's block.
SHAPES = [(6, [2, 9, 1]), (6, [1]), (32, [*range(1, 19), 70, 70]), (40, [3] * 150)]
BACKENDS = {"one thread": (CPU_KERNELS, 1), "five threads": (CPU_KERNELS, 5), "reference": (REFERENCE, 1)}


@pytest.fixture(params=BACKENDS)
def backend(request, set_thread_count):
    selected, thread_count = BACKENDS[request.param]
    set_thread_count(thread_count)
    return selected


def make_layer(name, input_width, backend=CPU_KERNELS, **settings):
    torch.manual_seed(0)
    return set_backend(LAYERS[name](input_width, resolve_recipe("bilstm-crf", settings)), backend).eval()


def make_dropout(rate, backend=CPU_KERNELS):
    return set_backend(Dropout(rate), backend)


def make_inputs(lengths, width):
    """Return the same random inputs in float32 and float64, and their layout."""
    inputs = torch.randn(sum(lengths), width, requires_grad=True)
    return inputs, inputs.detach().double().requires_grad_(), Layout.from_lengths(np.array(lengths))


def assert_outputs_and_gradients_close(actual, actual_inputs, expected, expected_inputs):
    grad_outputs = torch.randn_like(actual)
    actual_gradients = torch.autograd.grad(actual, actual_inputs, grad_outputs)
    expected_gradients = torch.autograd.grad(expected, expected_inputs, grad_outputs.double())
    for tensor, reference in zip([actual, *actual_gradients], [expected, *expected_gradients], strict=True):
        assert_close(tensor.double(), reference, atol=2e-5 * reference.abs().max().item() + 1e-7, rtol=0)


@pytest.mark.parametrize(("width", "lengths"), SHAPES)
def test_bilstm_equals_packed_bidirectional_lstm(backend, width, lengths):
    layer = make_layer("bilstm", 4, backend, hidden_size=width, lstm_layers=2)
    peer = nn.LSTM(4, width, 2, bidirectional=True).double()
    parameters = {
        f"{name[:-1]}{depth}{suffix}": parameter
        for suffix, lstms in (("", layer.ahead), ("_reverse", layer.back))
        for depth, lstm in enumerate(lstms)
        for name, parameter in lstm.named_parameters()
    }
    peer.load_state_dict(parameters)
    inputs, double_inputs, layout = make_inputs(lengths, 4)
    expected = torch.cat(unpack_sequence(peer(pack_sequence(double_inputs.split(lengths), enforce_sorted=False))[0]))
    peer_inputs = [double_inputs, *map(peer.get_parameter, parameters)]
    assert_outputs_and_gradients_close(layer(inputs, layout), [inputs, *parameters.values()], expected, peer_inputs)
    with torch.inference_mode():
        assert_close(layer(inputs, layout), expected.float())


@pytest.mark.parametrize(("width", "lengths"), [*SHAPES[::2], (40, [130, 7, 64, *[3] * 500])])
@pytest.mark.parametrize("name", ["linear", "bilstm", "attention", "idcnn"])
def test_layer_in_bf16_is_close_to_fp32(name, width, lengths):
    torch.manual_seed(0)
    (inputs, _, layout), recipe = make_inputs(lengths, 72), resolve_recipe("bilstm-crf", {"hidden_size": width})
    layer = set_backend(Linear(72, width) if name == "linear" else LAYERS[name](72, recipe), CPU_KERNELS).eval()
    for parameter in layer.parameters():
        if not parameter.any():
            parameter.data.normal_(0, 0.3)
    arguments = (inputs,) if name == "linear" else (inputs, layout)
    exact = layer(*arguments)
    with autocast("bf16", CPU):
        rounded = layer(*arguments)
        with torch.inference_mode():
            inferred = layer(*arguments)
    grad_outputs = torch.randn_like(exact)
    gradients = (torch.autograd.grad(out, [inputs, *layer.parameters()], grad_outputs) for out in (rounded, exact))
    errors = [(actual - expected).norm() / expected.norm() for actual, expected in zip(*gradients, strict=True)]
    # Rounding flips a few ReLUs, and with them their entire gradient.
    assert 1e-4 < max(errors) < (0.1 if name == "idcnn" else 0.02)
    for actual in (rounded, inferred):
        assert 1e-4 < (actual - exact).norm() / exact.norm() < 0.01


def test_bilstm_deduplicates_only_identical_inputs():
    layer, layout = make_layer("bilstm", 4, hidden_size=8), Layout.from_lengths(np.array([200, 99]))
    repeated = torch.randn(9, 4)[torch.randint(9, (299,))]
    # A row with its two halves swapped has the same checksum.
    with_collision = torch.cat([repeated[:-1], repeated[:1].roll(2)])
    assert len(cpu_lstm.find_distinct_rows(repeated.numpy())[0]) == 9
    for inputs in (repeated, with_collision):
        expected = layer(inputs, layout)
        with torch.inference_mode():
            assert_close(layer(inputs, layout), expected)


@pytest.mark.parametrize(("width", "lengths"), SHAPES)
@pytest.mark.parametrize(("name", "dilations"), [("idcnn", [1, 1, 2]), ("idcnn5", [1, 1, 2, 4, 1])])
def test_idcnn_equals_conv1d(backend, name, dilations, width, lengths):
    layer = make_layer(name, 4, backend, hidden_size=width)
    for bias in layer.biases:
        bias.data.normal_()
    peer = set_backend(deepcopy(layer).double(), REFERENCE)

    def compute_with_conv1d(sentences):
        state = peer.project(sentences) * 10
        for _ in range(3):
            hidden = peer.norm(state).mT
            for kernel, bias, dilation in zip(peer.kernels, peer.biases, dilations, strict=True):
                hidden = conv1d(hidden, kernel.permute(2, 1, 0), bias, padding=dilation, dilation=dilation).relu()
            state = state + hidden.mT
        return peer.norm(state).flatten(0, 1)

    inputs, double_inputs, layout = make_inputs(lengths, 4)
    by_length = groupby(double_inputs.split(lengths), len)
    expected = torch.cat([compute_with_conv1d(torch.stack([*sentences])) for _, sentences in by_length])
    assert_outputs_and_gradients_close(
        layer(inputs, layout), [inputs, *layer.parameters()], expected, [double_inputs, *peer.parameters()]
    )
    with torch.inference_mode():
        assert_close(layer(inputs, layout), expected.float(), atol=2e-5, rtol=0)


@pytest.mark.parametrize("backend", ["one thread", "five threads"], indirect=True)
def test_idcnn_samples_one_dropout_mask_per_iteration_and_reuses_it_in_backward(backend, monkeypatch):
    layer = make_layer("idcnn", 4, backend, hidden_size=32, dropout=0.25).train()
    inputs, double_inputs, layout = make_inputs([70, 9, 130, 91], 32)
    torch.manual_seed(1)
    # The kernel's mask is that of one tensor with the iterations stacked.
    masks = iter(make_dropout(0.25)(torch.ones(3, 300, 32)))
    peer = deepcopy(layer).double()
    monkeypatch.setattr(peer.dropout, "forward", lambda hidden: hidden * next(masks))
    torch.manual_seed(1)
    assert_outputs_and_gradients_close(
        backend.compute_idcnn(layer, inputs, layout),
        [inputs, *layer.kernels, *layer.biases, *layer.norm.parameters()],
        REFERENCE.compute_idcnn(peer, double_inputs, layout),
        [double_inputs, *peer.kernels, *peer.biases, *peer.norm.parameters()],
    )


@pytest.mark.parametrize("name", ["bilstm", "idcnn"])
def test_layer_confines_nan_to_its_sentence(name):
    inputs = torch.ones(12, 4)
    inputs[4, 0] = torch.nan
    outputs = make_layer(name, 4, hidden_size=6)(inputs, Layout.from_lengths(np.array([3, 2, 7])))
    assert outputs.isnan().any(1).tolist() == [False] * 3 + [True] * 2 + [False] * 7


@pytest.mark.parametrize(("width", "lengths"), [*SHAPES, (64, [150, 16])])
def test_attention_equals_attention_over_each_sentence(backend, width, lengths):
    torch.manual_seed(0)
    inputs, double_inputs, layout = make_inputs(lengths, 6 * width)
    actual = backend.compute_attention(inputs.view(-1, 3, 2, width), layout, 0.0)
    by_sentence = [
        scaled_dot_product_attention(*sentence.view(-1, 3, 2, width).permute(1, 2, 0, 3))
        for sentence in double_inputs.split(lengths)
    ]
    assert_outputs_and_gradients_close(actual, [inputs], torch.cat(by_sentence, 1).transpose(0, 1), [double_inputs])


def test_attention_drops_weights_independently_and_reuses_the_mask_in_backward():
    torch.manual_seed(0)
    inputs, double_inputs, layout = make_inputs([70, 70], 6 * 70)

    def compute_attention(projected):
        torch.manual_seed(1)
        outputs = CPU_KERNELS.compute_attention(projected.view(2 * 70, 3, 2, 70), layout, 0.25)
        return outputs.view(2, 70, 2, 70).transpose(1, 2)

    # With equal scores and the identity matrix as values, the output is the mask.
    probe = torch.zeros(2, 70, 3, 2, 70)
    probe[:, :, 2] = torch.eye(70)[:, None]
    mask = (compute_attention(probe) > 0).double()
    for axis in range(4):
        assert (mask * mask.roll(1, axis)).mean() == pytest.approx(0.75**2, abs=0.02)
    query, key, value = double_inputs.view(2, 70, 3, 2, 70).permute(2, 0, 3, 1, 4)
    expected = ((query @ key.mT / 70**0.5).softmax(-1) * mask / 0.75) @ value
    assert_outputs_and_gradients_close(compute_attention(inputs), [inputs], expected, [double_inputs])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dropout_is_independent_and_preserves_the_mean(dtype):
    torch.manual_seed(0)
    ones, dropout = torch.ones(1500, 401, dtype=dtype, requires_grad=True), make_dropout(0.35)
    first, second = dropout(ones), dropout(ones)
    assert first.unique().tolist() == torch.tensor([0, 1 / 0.65], dtype=dtype).tolist()
    assert torch.equal(torch.autograd.grad(first.sum(), ones)[0], first)
    dropped = (first == 0).float()
    assert dropped.mean() == pytest.approx(0.35, abs=0.003)
    for other in ((second == 0).float(), dropped.roll(1, 0), dropped.roll(1, 1), dropped.roll(750, 0)):
        assert (dropped * other).mean() == pytest.approx(0.35**2, abs=0.003)
    assert dropout.eval()(torch.ones(9)).tolist() == [1] * 9


@pytest.mark.parametrize("backend", ["five threads"], indirect=True)
def test_dropout_mask_is_independent_of_the_thread_count(backend):
    torch.manual_seed(0)
    expected = make_dropout(0.5, backend)(torch.ones(2_000_000))
    torch.manual_seed(0)
    torch.set_num_threads(1)
    assert torch.equal(make_dropout(0.5, backend)(torch.ones(2_000_000)), expected)
