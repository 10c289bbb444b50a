"""The sentence boundaries of a batch, as arrays. Imports no torch, so that an exported model shares the decoders."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .vocabulary import Ids

if TYPE_CHECKING:
    from torch import Tensor


class HostLayout:
    """Position t of sentence b is row `host_starts[b] + t * row_stride`. No sentence is empty."""

    row_stride = 1

    def __init__(self, lengths: Ids) -> None:
        self.host_lengths = lengths

    @cached_property
    def host_starts(self) -> Ids:
        """The first row of each sentence."""
        return np.cumsum(self.host_lengths) - self.host_lengths


def convert_to_array(values: "np.ndarray | Tensor") -> np.ndarray:
    """Return `values` on the host, without a copy if possible. numpy has no bfloat16, so 16-bit floats are widened."""
    if isinstance(values, np.ndarray):
        return values
    return (values.float() if values.element_size() == 2 else values).numpy(force=True)


def concatenate_ranges(starts: Ids, lengths: Ids) -> Ids:
    """Return the concatenation of `range(start, start + length)` over `starts` and `lengths`."""
    return np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
