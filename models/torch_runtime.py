"""Run one network, or an ensemble, with torch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from .batch import Batch, Layout
from .checkpoints import load_checkpoint
from .config import normalize_weights
from .cpu.threads import get_thread_count, parallel_for_each
from .devices import DTYPES, autocast, resolve_device, select_precision
from .ensemble import create_ensemble
from .inference import optimize_for_inference
from .network import Network
from .runtime import Runtime
from .span_decoding import ScoredSpans
from .vocabulary import Ids


class TorchRuntime(Runtime):
    """Puts its networks in evaluation mode."""

    def __init__(self, network: Network | Sequence[Network], precision: str, weights: Sequence[float] | None) -> None:
        self.networks = [member.eval() for member in ([network] if isinstance(network, Network) else network)]
        self.configs = [member.config for member in self.networks]
        self.device = self.networks[0].device
        self.precision = select_precision(precision, self.device)
        weights = normalize_weights(weights, len(self.networks))
        self.ensemble = create_ensemble(self.networks, weights) if len(self.networks) > 1 else None
        self.types = (self.ensemble or self.networks[0].head).types
        self.max_span_width = max(member.head.max_width or 0 for member in self.networks) or None

    @classmethod
    def load(
        cls,
        members: Sequence[tuple[Path, float]],
        device: str | torch.device,
        precision: str,
        trusted: Sequence[str | type],
        threads: int | None,
    ) -> Self:
        """Load the checkpoint directories and weights `members`. `threads` applies to the whole process."""
        if threads:
            torch.set_num_threads(threads)
        device = resolve_device(device)
        networks = [load_checkpoint(directory, trusted, device) for directory, _ in members]
        runtime = cls(networks, precision, [weight for _, weight in members])
        for network in networks:
            optimize_for_inference(network, DTYPES[runtime.precision])
        return runtime

    @property
    def thread_count(self) -> int:
        return torch.get_num_threads()

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for network in self.networks for parameter in network.parameters())

    @property
    def max_batch_characters(self) -> int:
        return min(network.max_batch_characters for network in self.networks)

    def run_batches(self, process_batch: Callable[[int], None], batch_count: int) -> None:
        process_batch = torch.inference_mode()(process_batch)
        if self._supports_parallel_batches() and batch_count >= 2 * get_thread_count():
            parallel_for_each(process_batch, range(batch_count))
        else:
            for batch_index in range(batch_count):
                process_batch(batch_index)

    def compute_scores(self, features: Sequence[dict[str, Ids]], lengths: Ids) -> tuple[Layout, list[Tensor]]:
        batches = [Batch.from_arrays(ids, lengths).to(self.device) for ids in features]
        with autocast(self.precision, self.device):
            return batches[0].layout, [network(batch) for network, batch in zip(self.networks, batches, strict=True)]

    def decode_spans(self, scores: Sequence[Tensor], layout: Layout) -> ScoredSpans:
        if self.ensemble:
            return self.ensemble.decode_spans(scores, layout)
        return self.networks[0].head.decode_spans(scores[0], layout)

    def _supports_parallel_batches(self) -> bool:
        """With one batch for each thread, one thread's Python code overlaps with another's kernels.

        A pretrained encoder spends too little time in Python to gain, and would need its memory once for each thread.
        A custom class may not be thread-safe.
        """
        recipes = [network.config.recipe for network in self.networks]
        return self.device.type == "cpu" and not any(
            recipe.is_pretrained or recipe.custom_classes for recipe in recipes
        )
