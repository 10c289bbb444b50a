import numpy as np
import pytest
import torch
from torch.testing import assert_close

from zhner.models import Tagger
from zhner.models.batch import Layout
from zhner.models.checkpoints import save_checkpoint
from zhner.models.devices import CPU, autocast
from zhner.models.encoders.attention import SelfAttention
from zhner.models.inference import FoldedAttention, optimize_for_inference
from zhner.models.ops.backend import CPU_KERNELS, REFERENCE, set_backend
from zhner.models.ops.linear import Linear
from zhner.models.recipes import resolve_recipe

TEXTS = ["林岚去苏州大学。", " 🎉 [SEP] Ａb\n", "从成都到北京，" * 100, "沪"]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-6), ("bf16", 0.01)])
@pytest.mark.parametrize(("width", "head_count", "tag_count"), [(256, 4, 41), (256, 4, 13), (72, 3, 24), (6, 1, 5)])
def test_folded_attention_equals_the_two_layers(width, head_count, tag_count, precision, tolerance):
    torch.manual_seed(0)
    attention = SelfAttention(
        width, resolve_recipe("bilstm-attn-crf").model_copy(update={"attention_heads": head_count})
    )
    for parameter in attention.combine.parameters():
        parameter.data.normal_(0, 0.3)
    folded = set_backend(FoldedAttention(attention, Linear(width, tag_count)), CPU_KERNELS)
    inputs, layout = torch.randn(202, width), Layout.from_lengths(np.array([130, 1, 7, 64]))
    expected = folded.output(attention(inputs, layout))
    with torch.inference_mode(), autocast(precision, CPU):
        assert (folded(inputs, layout) - expected).norm() / expected.norm() < tolerance


@pytest.mark.parametrize(
    ("head_count", "backend", "is_folded"), [(2, CPU_KERNELS, True), (16, CPU_KERNELS, False), (2, REFERENCE, False)]
)
def test_optimization_folds_only_wide_heads_on_the_kernels_and_keeps_the_scores(
    make_network, make_batch, head_count, backend, is_folded
):
    network = make_network("bilstm-attn-crf", hidden_size=64, attention_heads=head_count).move_to(CPU, backend)
    batch = make_batch(network, TEXTS)
    expected, parameter_count, rng_state = network(batch), len(list(network.parameters())), torch.get_rng_state()
    optimize_for_inference(network, torch.float32)
    assert isinstance(network.layers[-1], FoldedAttention) == is_folded
    with torch.inference_mode():
        assert_close(network(batch), expected, atol=5e-5, rtol=1e-5)
    assert len(list(network.parameters())) == parameter_count
    assert torch.equal(torch.get_rng_state(), rng_state)


@pytest.mark.parametrize("model", ["bilstm-attn-crf", "idcnn-crf", "bert-crf"])
def test_cached_bf16_weights_predict_as_autocast_does(make_network, tmp_path, model):
    def predict_spans(tagger):
        return [[entity.key for entity in prediction.entities] for prediction in tagger.predict(TEXTS)]

    network = make_network(model)
    save_checkpoint(network, tmp_path)
    loaded, expected = Tagger.load(tmp_path, precision="bf16"), predict_spans(Tagger(network, "bf16"))
    for _ in range(2):
        assert predict_spans(loaded) == expected
    assert {parameter.dtype for parameter in network.parameters()} == {torch.float32}
