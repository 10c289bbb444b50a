"""Decode a batch's best tags, and the probability of each span. Imports no torch."""

from collections.abc import Callable, Sequence
from math import inf

import numpy as np

from ...corpora.schemes import TagSet
from ...corpora.spans import Span
from ..span_decoding import ScoredSpans
from . import cpu
from .types import Floats, HostInputs, Ints, KernelInputs


class CRFDecoder[Inputs: (HostInputs, KernelInputs)]:
    """`decode_viterbi` is the kernel for the device of `inputs`. Probabilities are always computed on the CPU."""

    def __init__(
        self, inputs: Inputs, decode_viterbi: Callable[[Inputs], tuple[Ints, Floats]] = cpu.decode_viterbi
    ) -> None:
        self.inputs = inputs
        self._decode_viterbi = decode_viterbi

    def decode_spans(self, tagset: TagSet) -> ScoredSpans:
        """Return the entities of each sentence's most likely tags, with their probabilities."""
        spans = [tagset.decode(path) for path in self.decode()]
        probabilities = self.compute_span_probabilities(spans, tagset)
        return [list(zip(*sentence, strict=True)) for sentence in zip(spans, probabilities, strict=True)]

    def decode(self) -> list[list[int]]:
        """Return each sentence's most likely tags."""
        tags, path_scores = self._decode_viterbi(self.inputs)
        for path_score in path_scores.tolist():
            if not path_score > -inf:
                cause = "every tag sequence scores -inf" if path_score == -inf else "a score is NaN or infinite"
                raise FloatingPointError(f"cannot decode: {cause}")
        layout, stride = self.inputs.layout, self.inputs.layout.row_stride
        bounds = zip(layout.host_starts.tolist(), layout.host_lengths.tolist(), strict=True)
        return [tags[start : start + length * stride : stride].tolist() for start, length in bounds]

    def compute_span_probabilities(self, spans: Sequence[Sequence[Span]], tagset: TagSet) -> list[list[float]]:
        """Return, for each sentence's `spans`, the probability that exactly that span is an entity of its type."""
        rows = [
            (sentence_index, span.start, span.end, *tagset.get_span_tags(span))
            for sentence_index, sentence_spans in enumerate(spans)
            for span in sentence_spans
        ]
        table, lengths = np.array(rows, np.int64).reshape(-1, 7), self.inputs.layout.host_lengths
        if len(spans) != len(lengths) or (table[:, 2] > lengths[table[:, 0]]).any():
            raise ValueError("spans must have one list for each sentence, with each span inside its sentence")
        probabilities = iter(cpu.compute_span_probabilities(self.inputs, table).tolist() if rows else ())
        return [[next(probabilities) for _ in sentence_spans] for sentence_spans in spans]
