import pytest
import torch
from torch.testing import assert_close

from zhner.bench.training.optimization import (
    Schedule,
    apply_gradients,
    create_optimizer,
    scale_learning_rates,
    set_optimizer_state,
)


@pytest.mark.parametrize("use_scaler", [False, True])
def test_apply_gradients_equals_clip_grad_norm_and_adamw(make_network, use_scaler):
    network, peer = make_network("bilstm-crf"), make_network("bilstm-crf")
    optimizer, peer_optimizer = create_optimizer(network), create_optimizer(peer)
    scaler = torch.GradScaler("cpu") if use_scaler else None
    # Norms below and far above the limit, and an overflow that must change nothing.
    for scale in [1e-3, 50, torch.inf, 1e-2, 3] if use_scaler else [1e-3, 50, 1e-2, 3]:
        for parameter, peer_parameter in zip(network.parameters(), peer.parameters(), strict=True):
            peer_parameter.grad = scale * torch.randn_like(parameter)
            parameter.grad = scaler.scale(peer_parameter.grad) if scaler else peer_parameter.grad.clone()
        apply_gradients(optimizer, 2.0, scaler)
        if scale < torch.inf:
            torch.nn.utils.clip_grad_norm_(peer.parameters(), 2.0)
            peer_optimizer.step()
        assert_close(network.state_dict(), peer.state_dict())
        assert_close(optimizer.state_dict()["state"], peer_optimizer.state_dict()["state"])


def test_optimizer_has_separate_rates_and_decays_only_matrices_outside_the_crf(make_network):
    network = make_network("bert-bilstm-crf", encoder_lr=1, lr=2, crf_lr=3, weight_decay=0.5)
    groups = {id(parameter): group for group in create_optimizer(network).param_groups for parameter in group["params"]}
    for module, rate in ((network.base, 1), (network.layers, 2), (network.head.output, 2), (network.head.crf, 3)):
        for parameter in module.parameters():
            decay = 0.5 if parameter.dim() > 1 and module is not network.head.crf else 0
            assert (groups[id(parameter)]["lr"], groups[id(parameter)]["weight_decay"]) == (rate, decay)


def test_schedule_warms_up_and_decays_linearly(make_network):
    network = make_network("bilstm-crf", lr=8, epochs=2, warmup=0.2)
    optimizer, schedule, rates = create_optimizer(network), Schedule(network.config.recipe, 5), []
    for _ in range(10):
        scale_learning_rates(optimizer, schedule.advance())
        rates.append(optimizer.param_groups[0]["lr"])
    assert rates == [4, 8, 8, 7, 6, 5, 4, 3, 2, 1]


def test_optimizer_state_of_another_shape_is_rejected(make_network):
    with pytest.raises(ValueError, match="0/exp_avg has shape"):
        set_optimizer_state(create_optimizer(make_network("bilstm-crf")), {"0/exp_avg": torch.zeros(1)})
