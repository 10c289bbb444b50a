"""The parts of a trainer that its resume state holds."""

from functools import partial

import torch
from torch import Tensor

from ...models.averaging import WeightAverage
from ...models.checkpoints import get_stored_weights, load_stored_weights
from ...models.network import Network
from .checkpointer import Scope, StateProvider
from .optimization import get_optimizer_state, set_optimizer_state
from .step import TrainStep


def build_state_providers(
    network: Network, step: TrainStep, average: WeightAverage, epoch_loss: Tensor
) -> dict[str, StateProvider]:
    """Return the providers by their stored names. `epoch_loss` is this rank's summed loss in the current epoch."""
    optimizer, schedule = step.optimizer, step.schedule
    device, scaler = step.accelerator.device, step.accelerator.scaler or torch.GradScaler("cpu", enabled=False)
    providers = {
        "network": StateProvider(
            Scope.REPLICATED, partial(get_stored_weights, network), partial(load_stored_weights, network)
        ),
        "optimizer": StateProvider(
            Scope.REPLICATED, partial(get_optimizer_state, optimizer), partial(set_optimizer_state, optimizer)
        ),
        "average": StateProvider(Scope.REPLICATED, average.get_state, average.set_state),
        "schedule": StateProvider(Scope.METADATA, schedule.get_state, schedule.set_state),
        "scaler": StateProvider(Scope.METADATA, scaler.state_dict, scaler.load_state_dict),
        "loss": StateProvider(Scope.PER_RANK, epoch_loss.cpu, epoch_loss.copy_),
        "random": StateProvider(Scope.PER_RANK, torch.get_rng_state, torch.set_rng_state),
    }
    if device.type == "cuda":
        get_state, set_state = torch.cuda.get_rng_state, torch.cuda.set_rng_state
        providers["device_random"] = StateProvider(
            Scope.PER_RANK, partial(get_state, device), partial(set_state, device=device)
        )
    return providers
