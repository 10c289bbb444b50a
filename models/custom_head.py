"""An adapter for a user's head, which takes padded batches. docs/experiments.md states the contract."""

from collections.abc import Iterable, Mapping, Sequence
from operator import index

import numpy as np
import torch
from torch import Tensor

from ..corpora.errors import InputError
from ..corpora.spans import Sentence, Span
from . import contracts
from .batch import Layout
from .heads.base import Head, ParameterGroup, ScoredSpans
from .recipes import Recipe
from .vocabulary import Ids

_REQUIRED_METHODS = ("build_targets", "compute_loss", "decode")


class CustomHead(Head):
    """Its labels are the entity types, and the user's code refers to a type by its index."""

    learns_overlaps = True

    def __init__(self, input_width: int, labels: Sequence[str], recipe: Recipe, head_class: type) -> None:
        super().__init__(input_width, labels, recipe)
        self.name = recipe.head_class
        self.input_width = input_width
        self.label_ids = {label: label_id for label_id, label in enumerate(labels)}
        if missing := [name for name in _REQUIRED_METHODS if not callable(getattr(head_class, name, None))]:
            raise InputError(f"{self.name} is named as a head, and must define {', '.join(missing)}")
        arguments = recipe.get_custom_arguments(for_head=True)
        self.custom = contracts.instantiate_class(head_class, self.name, input_width, arguments, labels)

    @staticmethod
    def build_labels(types: Iterable[str], recipe: Recipe) -> list[str]:
        return sorted(types)

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(self.label_ids)

    def forward(self, hidden: Tensor, layout: Layout) -> Tensor:
        scores = self.custom(contracts.pad_with(hidden, layout), layout.mask.clone())
        expected = (*layout.mask.shape, *getattr(scores, "shape", ())[2:])
        contracts.check_shape(scores, expected, self.name, "(batch, length, ...)")
        return layout.unpad(scores).float()

    def build_targets(self, sentences: Sequence[Sentence], type_counts: Mapping[str, int]) -> Ids:
        return np.concatenate([self._build_sentence_targets(sentence) for sentence in sentences if sentence.text])

    def compute_loss(self, scores: Tensor, layout: Layout, targets: Tensor) -> Tensor:
        return self._compute_sentence_losses(scores, layout, targets).sum()

    def decode_spans(self, scores: Tensor, layout: Layout) -> ScoredSpans:
        return [self._decode_sentence(rows) for rows in scores.cpu().split(layout.host_lengths.tolist())]

    def get_parameter_groups(self) -> list[ParameterGroup]:
        return [ParameterGroup([weight for weight in self.parameters() if weight.requires_grad], self.recipe.lr)]

    def copy_weights(self, source: Head) -> None:
        """Which weights belong to which label is unknown, so they are copied only if the labels are the same."""
        if isinstance(source, CustomHead) and (source.name, source.types) == (self.name, self.types):
            contracts.copy_matching_weights(self, source)

    def check_contract(self) -> None:
        """Raise `InputError` unless the head keeps its contract. Modifies its weights."""
        probe = contracts.Probe(self, self.input_width)

        def compute_losses(sentences: Sequence[Sentence]) -> Tensor:
            hidden, layout = probe.get_inputs(sentences)
            targets = torch.from_numpy(self.build_targets(sentences, contracts.PROBE_TYPE_COUNTS))
            return self._compute_sentence_losses(self(hidden, layout), layout, targets)

        contracts.check_independence(self.name, lambda sentences: self(*probe.get_inputs(sentences)))
        contracts.check_independence(f"{self.name}.compute_loss", compute_losses)
        hidden, layout = probe.get_inputs(contracts.PROBE_SENTENCES)
        with contracts.report_failure(f"{self.name}.decode"), torch.no_grad():
            self.decode_spans(self(hidden, layout), layout)

    def _build_sentence_targets(self, sentence: Sentence) -> Ids:
        known_spans = [span for span in sentence.entities if span.type in self.label_ids]
        entities = [(span.start, span.end, self.label_ids[span.type]) for span in known_spans]
        with contracts.report_failure(f"{self.name}.build_targets"):
            targets = torch.as_tensor(self.custom.build_targets(len(sentence.text), entities))
        if targets.is_floating_point() or targets.shape[:1] != (len(sentence.text),):
            raise InputError(
                f"{self.name}.build_targets must return integers of shape (length={len(sentence.text)}, ...), "
                f"got {targets.dtype} of shape {tuple(targets.shape)}"
            )
        return targets.long().numpy(force=True)

    def _compute_sentence_losses(self, scores: Tensor, layout: Layout, targets: Tensor) -> Tensor:
        padded = contracts.pad_with(scores, layout), contracts.pad_targets(targets, layout)
        losses = self.custom.compute_loss(*padded, layout.mask.clone())
        return contracts.check_shape(losses, (layout.sentence_count,), f"{self.name}.compute_loss", "(batch,)")

    def _decode_sentence(self, scores: Tensor) -> list[tuple[Span, float]]:
        types, confidences = self.types, {}
        for entity in self.custom.decode(scores):
            *integers, confidence = entity
            start, end, label_id = map(index, integers)
            if not (0 <= start < end <= len(scores) and 0 <= label_id < len(types) and 0 <= confidence <= 1):
                raise InputError(
                    f"{self.name}.decode returned {entity}: expected (start, end, label, confidence) with "
                    f"0 <= start < end <= {len(scores)}, 0 <= label < {len(types)} and 0 <= confidence <= 1"
                )
            confidences[Span(start, end, types[label_id])] = float(confidence)
        return sorted(confidences.items())
