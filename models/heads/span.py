"""A head that classifies every span up to a maximum width, so that it can predict nested entities.

K is the number of entity types and W the maximum width. `scores[n, k, w]` is the logit that the `w + 1` characters from
row n are an entity of type k. The logit of "no entity" is fixed at 0, since a softmax ignores a common offset.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from pydantic import JsonValue
from torch import Tensor, nn

from ...corpora.audit import MIN_SPAN_WIDTH, infer_max_span_width
from ...corpora.spans import Sentence
from ..batch import IGNORE_INDEX, Layout
from ..export.config import SpanDecoding
from ..ops.backend import BackendModule
from ..ops.linear import Linear
from ..recipes import Recipe
from ..span_decoding import SpanDecoder, collect_nested_types
from ..vocabulary import Ids
from .base import Head, ParameterGroup, ScoredSpans

# The standard deviation of the normalized input. An untrained BiLSTM's output is so small that a product of two of its
# projections would hardly learn on a small corpus.
_INPUT_SCALE = 0.5


class _GoldSpans(NamedTuple):
    """Unpacked targets, each of shape (N, M). `indices` refer to the flattened scores."""

    is_entity: Tensor
    indices: Tensor
    width_indices: Tensor


class SpanHead(Head, BackendModule):
    """A biaffine scorer of a span's first and last characters, with a softmax over the types of each span.

    Its targets (N, M) list the entities that start at each row, each as `1 + k * W + w`, followed by zeros.
    `max_width` is W. `nested_types` has the pairs (outer type, inner type) that may nest: none if the output is flat.
    """

    learns_overlaps = True

    def __init__(
        self,
        input_width: int,
        labels: Sequence[str],
        recipe: Recipe,
        max_width: int = MIN_SPAN_WIDTH,
        nested_types: Iterable[Sequence[str]] = (),
    ) -> None:
        super().__init__(input_width, labels, recipe)
        self.max_width: int = max_width  # pyright: ignore[reportIncompatibleVariableOverride]
        nested_pairs = frozenset((outer, inner) for outer, inner in nested_types)
        self.decoder = SpanDecoder(tuple(labels), nested_pairs, recipe.span_threshold)
        # Few spans are entities, and wider ones are rarer. From a bias of 0, the first updates would only learn that.
        prior_logits = -3.5 - 2 * torch.arange(1, max_width + 1).clamp(min=2).log()
        self.width_bias = nn.Parameter(prior_logits.repeat(len(labels), 1))
        self.start = Linear(input_width, recipe.span_size)
        self.end = Linear(input_width, recipe.span_size)
        # Maps a start vector to one query for each type, whose dot product with an end vector is the score.
        self.biaffine = Linear(recipe.span_size, len(labels) * recipe.span_size)
        self.biaffine.allow_bf16_output = True
        nn.init.normal_(self.biaffine.weight, std=0.8 / recipe.span_size**0.5)
        nn.init.zeros_(self.biaffine.bias)

    @staticmethod
    def build_labels(types: Iterable[str], recipe: Recipe) -> list[str]:
        return sorted(set(types))

    @staticmethod
    def infer_options(sentences: Sequence[Sentence], recipe: Recipe) -> dict[str, JsonValue]:
        # A wider band would leave each window few rows to keep.
        max_width = recipe.max_span_width or min(infer_max_span_width(sentences), recipe.window // 2)
        nested_types: list[JsonValue] = [list(pair) for pair in sorted(collect_nested_types(sentences))]
        return {"max_width": max_width, "nested_types": nested_types}

    @property
    def types(self) -> tuple[str, ...]:
        return self.decoder.types

    @property
    def lookahead(self) -> int:
        return self.max_width - 1

    def forward(self, hidden: Tensor, layout: Layout) -> Tensor:
        # The network's dropout raises the variance in training, so without it normalization would amplify the signal.
        scale = _INPUT_SCALE * (1 if self.training else (1 - self.recipe.dropout) ** 0.5)
        hidden = nn.functional.layer_norm(hidden, hidden.shape[1:]) * scale
        queries = self.biaffine(self.start(hidden).relu()).unflatten(1, (len(self.types), -1))
        keys = self.end(hidden).relu()
        return self.backend.compute_span_scores(queries, keys, self.width_bias, layout)

    def build_targets(self, sentences: Sequence[Sentence], type_counts: Mapping[str, int]) -> Ids:
        """Entities wider than `max_width` have no target. A span with several types has that of the rarest."""
        type_indices = {name: index for index, name in enumerate(self.types)}
        offsets = [0, *accumulate(len(sentence.text) for sentence in sentences)]
        targets_by_row: dict[int, dict[int, int]] = defaultdict(dict)
        for offset, sentence in zip(offsets, sentences, strict=False):
            for span in sorted(sentence.entities, key=lambda span: (type_counts.get(span.type, 0), span.type)):
                width = span.end - span.start
                if width <= self.max_width and span.type in type_indices:
                    target = type_indices[span.type] * self.max_width + width
                    targets_by_row[offset + span.start].setdefault(width, target)
        targets = np.zeros((offsets[-1], max(map(len, targets_by_row.values()), default=1)), np.int64)
        for row, targets_by_width in targets_by_row.items():
            targets[row, : len(targets_by_width)] = list(targets_by_width.values())
        return targets

    def compute_loss(self, scores: Tensor, layout: Layout, targets: Tensor) -> Tensor:
        gold = self._unpack_targets(targets, layout)
        return self._compute_cross_entropy(scores, targets, gold.indices, gold.is_entity)

    def compute_training_loss(self, scores: Tensor, layout: Layout, targets: Tensor) -> Tensor:
        """Add boundary smoothing, and the softmax-margin: "no entity" scores `miss_cost` more on a gold span."""
        gold = self._unpack_targets(targets, layout)
        if self.recipe.miss_cost:
            is_gold = torch.zeros_like(scores[:, 0]).scatter_add(1, gold.width_indices, gold.is_entity.to(scores.dtype))
            scores = scores - self.recipe.miss_cost * is_gold[:, None]
        return self._compute_cross_entropy(scores, targets, *self._smooth_boundaries(gold, layout))

    def decode_spans(self, scores: Tensor, layout: Layout) -> ScoredSpans:
        return self.decoder.decode_spans([scores], layout)

    def describe_decoding(self) -> SpanDecoding:
        nested_types, threshold = sorted(self.decoder.nested_types), self.decoder.threshold
        return SpanDecoding(
            types=list(self.types), max_width=self.max_width, threshold=threshold, nested_types=nested_types
        )

    def get_parameter_groups(self) -> list[ParameterGroup]:
        width_bias, *others = self.parameters()
        return [
            ParameterGroup([width_bias], self.recipe.lr, use_weight_decay=False),
            ParameterGroup(others, self.recipe.lr),
        ]

    @torch.no_grad()
    def copy_weights(self, source: Head) -> None:
        if not isinstance(source, SpanHead):
            return
        self.start.load_state_dict(source.start.state_dict())
        self.end.load_state_dict(source.end.state_dict())
        common_types = [name for name in self.types if name in source.types]
        ids, source_ids = ([head.types.index(name) for name in common_types] for head in (self, source))
        for parameter, source_parameter in zip(self.biaffine.parameters(), source.biaffine.parameters(), strict=True):
            parameter.view(len(self.types), -1)[ids] = source_parameter.view(len(source.types), -1)[source_ids]
        # A width beyond the source's band starts from the bias of its widest span.
        source_widths = torch.arange(self.max_width).clamp(max=source.max_width - 1)
        self.width_bias[ids] = source.width_bias[source_ids][:, source_widths]

    def _unpack_targets(self, targets: Tensor, layout: Layout) -> _GoldSpans:
        columns = (targets - 1).clamp(min=0)
        indices = layout.row_indices[:, None] * self.width_bias.numel() + columns
        return _GoldSpans(targets > 0, indices, columns % self.max_width)

    def _smooth_boundaries(self, gold: _GoldSpans, layout: Layout) -> tuple[Tensor, Tensor]:
        """Return the indices and target probabilities (5, N, M) of each entity and its four neighbouring spans.

        A neighbour differs by one character at one boundary. If it does not exist, its share goes to no span, so the
        target probabilities of a span never sum to more than 1.
        """
        smoothing, row_size, positions = self.recipe.boundary_smoothing, self.width_bias.numel(), layout.positions
        can_shrink = gold.is_entity & (gold.width_indices > 0)
        can_grow = gold.is_entity & (gold.width_indices < self.max_width - 1)
        neighbours = [
            (1 - row_size, can_grow & (positions > 0)[:, None]),
            (row_size - 1, can_shrink),
            (-1, can_shrink),
            (1, can_grow & (gold.width_indices < (layout.last_positions - positions)[:, None])),
        ]
        indices = [gold.indices, *(gold.indices + offset * exists for offset, exists in neighbours)]
        probabilities = [gold.is_entity * (1 - smoothing), *(exists * (smoothing / 4) for _, exists in neighbours)]
        return torch.stack(indices), torch.stack(probabilities)

    def _compute_cross_entropy(self, scores: Tensor, targets: Tensor, indices: Tensor, probabilities: Tensor) -> Tensor:
        """The flattened `scores` at `indices` have the target `probabilities`, and "no entity" has the remainder."""
        log_normalizers = nn.functional.softplus(scores.logsumexp(1)).sum(1) * (targets[:, 0] != IGNORE_INDEX)
        return log_normalizers.sum() - (scores.ravel().gather(0, indices.ravel()) * probabilities.ravel()).sum()
