"""Training objectives: what a `TrainStep` minimizes."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Protocol

import torch
from torch import Tensor, nn

from ...models.batch import Batch
from ...models.encoders.embeddings import PERTURBATION
from ...models.network import Network


class PassRunner(Protocol):
    def __call__(self, batch: Batch, is_last: bool = True) -> Tensor:
        """Run a forward and a backward pass, and return the detached loss. DDP synchronizes only if `is_last`."""
        ...


class Objective(nn.Module, ABC):
    """A module that contains the network, so that DDP and autocast wrap the loss together with the forward pass."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    @property
    def supports_capture(self) -> bool:
        """Whether `forward` ignores the padding rows of a `DeviceDataset` batch and needs nothing from the host."""
        return self.network.supports_capture

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Return the loss of a `batch` on the network's device, summed over its sentences."""

    def accumulate_gradients(self, batch: Batch, run_pass: PassRunner) -> Tensor:
        """Add the gradients of `batch` to the parameters' in one or more passes, and return the loss to report."""
        return run_pass(batch)


class SupervisedObjective(Objective):
    """The head's training loss on the gold targets, plus a custom encoder's auxiliary loss."""

    def forward(self, batch: Batch) -> Tensor:
        assert batch.targets is not None
        scores, *auxiliary_losses = self.network.compute_outputs(batch)
        loss = self.network.head.compute_training_loss(scores, batch.layout, batch.targets)
        return sum((auxiliary_loss.sum() for auxiliary_loss in auxiliary_losses), loss)


class AdversarialObjective(SupervisedObjective):
    """The fast gradient method (Miyato et al. 2017): adds the loss after a step of the embeddings up its gradient.

    The step is normalized for each sentence, so it does not depend on how a batch is split.
    """

    def accumulate_gradients(self, batch: Batch, run_pass: PassRunner) -> Tensor:
        def perturb_batch(perturbation: Tensor) -> Batch:
            return replace(batch, features={**batch.features, PERTURBATION: perturbation})

        network, layout = self.network, batch.layout
        zeros = torch.zeros(layout.row_count, network.base.embedding_width, device=network.device, requires_grad=True)
        loss = run_pass(perturb_batch(zeros), is_last=False)
        gradient = zeros.grad
        assert gradient is not None
        squared_norms = (layout.pad(gradient.square().sum(1)) * layout.mask).sum(1)
        scales = network.config.recipe.fgm_epsilon * squared_norms.clamp_min(torch.finfo().tiny).rsqrt()
        run_pass(perturb_batch(gradient * scales[layout.sentence_indices, None]))
        return loss


def create_objective(network: Network) -> Objective:
    """Return the objective that the network's recipe asks for."""
    return (AdversarialObjective if network.config.recipe.fgm_epsilon else SupervisedObjective)(network)
