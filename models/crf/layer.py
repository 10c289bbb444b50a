"""A drop-in replacement for pytorch-crf's layer, which validates padded input and delegates to `CRFDistribution`."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
import torchcrf
from torch import Tensor

from ...corpora.schemes import TagSet
from ...corpora.spans import Span
from ..batch import Layout
from ..devices import upload
from .distribution import CRFDistribution
from .types import Constraints, Ints, Potentials

_REDUCTIONS = ("none", "sum", "mean", "token_mean")


class CRF(torchcrf.CRF):
    """pytorch-crf's `CRF`, on compiled kernels.

    `emissions` is (length, batch, num_tags), or (batch, length, num_tags) with `batch_first`. `mask` has the first two
    of those dimensions, and is true on each sentence's positions, which precede its padding. Padding is never read.

    The constructor's `tags` lists the tag names in order, in BIO or BIOES. With it, illegal sequences have
    probability 0.
    """

    def __init__(self, num_tags: int, batch_first: bool = False, *, tags: Sequence[str] | None = None) -> None:
        super().__init__(num_tags, batch_first)
        if tags is not None and len(tags) != num_tags:
            raise ValueError(f"len(tags)={len(tags)} must equal num_tags={num_tags}")
        self.tagset = None if tags is None else TagSet(tags)
        # Not a buffer: the state dict stays identical to pytorch-crf's, and `from_pretrained` cannot leave it unset.
        self.constraints = None if self.tagset is None else Constraints(self.tagset)

    @property
    def potentials(self) -> Potentials:
        return Potentials(self.start_transitions, self.transitions, self.end_transitions)

    def forward(self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum") -> Tensor:
        """Return the log-likelihood of the tag IDs `tags`, with `reduction` `none`, `sum`, `mean` or `token_mean`."""
        if reduction not in _REDUCTIONS:
            raise ValueError(f"invalid reduction: {reduction}; expected one of {', '.join(_REDUCTIONS)}")
        distribution, host_mask = self._build_distribution(emissions, mask, tags)
        tag_ids = np.where(host_mask, tags.numpy(force=True), 0).astype(np.int64, copy=False).ravel()
        if tag_ids.min() < 0 or tag_ids.max() >= self.num_tags:
            raise ValueError(f"every position needs one tag from 0 to {self.num_tags - 1}")
        log_likelihoods = -distribution.compute_loss(upload(tag_ids, emissions.device))
        if self.tagset and log_likelihoods.isneginf().any():
            sentence_index = int(log_likelihoods.isneginf().nonzero()[0])
            raise ValueError(
                f"the tags of sentence {sentence_index} have probability 0: "
                f"they violate the {self.tagset.scheme} scheme, or their path includes a score of -inf"
            )
        if reduction == "none":
            return log_likelihoods
        if reduction == "mean":
            return log_likelihoods.mean()
        if reduction == "sum":
            return log_likelihoods.sum()
        return log_likelihoods.sum() / int(host_mask.sum())

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """Return each sentence's most likely sequence of tag IDs, without padding."""
        distribution, _ = self._build_distribution(emissions, mask)
        return distribution.decode()

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return each tag's probability at each position, shaped like `emissions`, 0 on padding, without a gradient."""
        distribution, _ = self._build_distribution(emissions, mask)
        return distribution.compute_marginals()

    def span_probabilities(
        self, emissions: Tensor, spans: Sequence[Sequence[tuple[int, int, str]]], mask: Tensor | None = None
    ) -> list[list[float]]:
        """Return, for each sentence's `(start, end, type)` in `spans`, the probability of exactly that entity."""
        if self.tagset is None:
            raise ValueError("span_probabilities needs the tag names: construct the layer as CRF(num_tags, tags=[...])")
        validated_spans = [[Span(*span) for span in sentence_spans] for sentence_spans in spans]
        span_types = {span.type for sentence_spans in validated_spans for span in sentence_spans}
        if unknown_types := span_types - set(self.tagset.types):
            raise ValueError(
                f"spans has the unknown entity type {min(unknown_types)!r}; expected one of {list(self.tagset.types)}"
            )
        distribution, _ = self._build_distribution(emissions, mask)
        return distribution.compute_span_probabilities(validated_spans, self.tagset)

    def _build_distribution(
        self, emissions: Tensor, mask: Tensor | None, tags: Tensor | None = None
    ) -> tuple[CRFDistribution, np.ndarray]:
        """Validate the arguments, and return the distribution and the mask as a boolean array on the host.

        pytorch-crf's validation would take longer than decoding a short sentence.
        """
        shape = emissions.shape
        if len(shape) != 3 or shape[2] != self.num_tags or 0 in shape:
            raise ValueError(
                f"emissions must have 3 nonzero dimensions, the last num_tags={self.num_tags}, got {tuple(shape)}"
            )
        for name, tensor in (("tags", tags), ("mask", mask)):
            if tensor is not None and tensor.shape != shape[:2]:
                raise ValueError(f"{name}.shape must be {tuple(shape[:2])}, got {tuple(tensor.shape)}")
        host_mask = np.ones(shape[:2], np.bool_) if mask is None else mask.bool().numpy(force=True)
        layout = _PaddedLayout(_compute_lengths(host_mask, self.batch_first), shape, self.batch_first, emissions.device)
        return CRFDistribution(emissions, layout, self.potentials, self.constraints), host_mask


class _PaddedLayout(Layout):
    """The sentences of padded emissions with `shape`, for the CRF kernels. A padding row belongs to its sentence."""

    def __init__(self, lengths: Ints, shape: torch.Size, batch_first: bool, device: torch.device) -> None:
        # No tensor is created until a kernel needs it: that would take a fifth of a short sentence's decoding time.
        self._batch_first, self._device = batch_first, device
        self.sentence_count, self.max_length = (shape[0], shape[1]) if batch_first else (shape[1], shape[0])
        self.row_count = self.sentence_count * self.max_length
        self.row_stride = 1 if batch_first else self.sentence_count
        sentence_stride = self.max_length if batch_first else 1
        self.host_lengths = lengths
        self.host_starts = np.arange(0, self.sentence_count * sentence_stride, sentence_stride)

    @cached_property
    def lengths(self) -> Tensor:  # pyright: ignore[reportIncompatibleVariableOverride]
        return upload(self.host_lengths, self._device)

    @cached_property
    def starts(self) -> Tensor:
        return upload(self.host_starts, self._device)

    @cached_property
    def sentence_indices(self) -> Tensor:
        rows = np.arange(self.row_count)
        return upload(rows // self.max_length if self._batch_first else rows % self.row_stride, self._device)


def _compute_lengths(mask: np.ndarray, batch_first: bool) -> Ints:
    """Return the length of each sentence. Raise ValueError if `mask` is invalid."""
    sentence_masks = mask if batch_first else mask.T
    lengths = sentence_masks.sum(1)
    is_gap_end = sentence_masks[:, 1:] > sentence_masks[:, :-1]
    if is_gap_end.any():
        sentence_index, position = np.argwhere(is_gap_end)[0].tolist()
        raise ValueError(
            f"mask of sentence {sentence_index} is false at position {position} and true after it: "
            "put all padding at the end of the sentence"
        )
    if 0 in lengths.tolist():
        raise ValueError(
            f"mask of sentence {int(lengths.argmin())} must be true at position 0: no sentence may be empty"
        )
    return lengths
