"""An adapter for a user's encoder, which takes padded batches. docs/experiments.md states the contract."""

from collections.abc import Sequence
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn

from ...corpora.errors import InputError
from ...corpora.spans import Sentence
from .. import contracts
from ..batch import Batch
from ..heads.base import Head
from ..recipes import Recipe
from ..vocabulary import CODE_POINTS, to_code_points, to_text


def takes_argument(encoder_class: type, name: str) -> bool:
    """Return whether the encoder asks for the optional input `name`, by having a parameter of that name."""
    return issubclass(encoder_class, nn.Module) and name in signature(encoder_class.forward).parameters


class CustomEncoder(nn.Module):
    def __init__(self, encoder_class: type, input_width: int, recipe: Recipe, labels: Sequence[str]) -> None:
        super().__init__()
        self.name = recipe.encoder_class
        self.input_width = input_width
        arguments = recipe.get_custom_arguments(for_head=False)
        self.encoder = contracts.instantiate_class(encoder_class, self.name, input_width, arguments, labels)
        self.width: int = getattr(self.encoder, "output_size", 0)
        if not (isinstance(self.width, int) and self.width > 0):
            raise InputError(f"{self.name} must set self.output_size to the width of its output")
        self.takes_texts = takes_argument(encoder_class, "texts")
        self.takes_targets = takes_argument(encoder_class, "targets")

    def forward(self, hidden: Tensor, batch: Batch) -> tuple[Tensor, ...]:
        """Return the states (N, width), followed by the auxiliary loss (N,) if there is one and `batch` has targets."""
        layout = batch.layout
        keywords: dict[str, Any] = {}
        if self.takes_texts:
            text = to_text(batch.features[CODE_POINTS].numpy(force=True))
            bounds = zip(layout.host_starts.tolist(), layout.host_lengths.tolist(), strict=True)
            keywords["texts"] = [text[start : start + length] for start, length in bounds]
        if self.takes_targets:
            keywords["targets"] = None if batch.targets is None else contracts.pad_targets(batch.targets, layout)
        outputs = self.encoder(contracts.pad_with(hidden, layout), layout.mask.clone(), **keywords)
        states, loss = outputs if isinstance(outputs, tuple) and len(outputs) == 2 else (outputs, None)
        states = contracts.check_shape(
            states, (*layout.mask.shape, self.width), self.name, "(batch, length, output_size)"
        )
        if loss is None or batch.targets is None:
            return (layout.unpad(states),)
        contracts.check_shape(loss, layout.mask.shape, self.name, "an auxiliary loss of shape (batch, length)")
        return layout.unpad(states), layout.unpad(loss).float()

    def check_contract(self, head: Head) -> None:
        """Raise `InputError` unless the encoder keeps its contract under `head`. Modifies its weights."""
        probe = contracts.Probe(self, self.input_width)

        def compute_outputs(sentences: Sequence[Sentence], has_targets: bool = True) -> Tensor:
            hidden, layout = probe.get_inputs(sentences)
            features = {CODE_POINTS: torch.from_numpy(to_code_points([sentence.text for sentence in sentences]))}
            targets = torch.from_numpy(head.build_targets(sentences, contracts.PROBE_TYPE_COUNTS))
            return torch.column_stack(self(hidden, Batch(features, layout, targets if has_targets else None)))

        contracts.check_independence(self.name, lambda sentences: compute_outputs(sentences, has_targets=False))
        contracts.check_independence(self.name, compute_outputs)
        states = compute_outputs(contracts.PROBE_SENTENCES, has_targets=False)
        if not torch.allclose(states, compute_outputs(contracts.PROBE_SENTENCES)[:, : self.width], 1e-3, 1e-5):
            raise InputError(f"the states of {self.name} depend on targets, which prediction does not have")
        with contracts.report_failure(f"in training mode, {self.name}"):
            self.train()
            compute_outputs(contracts.PROBE_SENTENCES)
