"""The inputs and outputs of the CRF kernels. Imports no torch.

N is the number of emission rows, B the number of sentences and K the number of tags. A (K + 2, K) table of potentials
holds the transitions from each tag, then the start scores, then the end scores.
"""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ...corpora.schemes import TagSet
from ..host_layout import HostLayout

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from ..batch import Layout

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


class Potentials(NamedTuple):
    """The scores of starting with a tag (K,), of each pair of tags (K, K), and of ending with a tag (K,)."""

    start: "Tensor"
    transitions: "Tensor"
    end: "Tensor"


class SparsityPattern(NamedTuple):
    """The allowed entries of a matrix: the block of all `rows` by all `columns`, and the coordinates of the others."""

    rows: Ints
    columns: Ints
    entry_rows: Ints
    entry_columns: Ints

    def transpose(self) -> "SparsityPattern":
        return SparsityPattern(self.columns, self.rows, self.entry_columns, self.entry_rows)


def find_sparsity_pattern(is_allowed: NDArray[np.bool_]) -> SparsityPattern:
    """Return the pattern of `is_allowed` whose block is its fullest column, and all columns that contain that one."""
    is_block_row = is_allowed[:, is_allowed.sum(0).argmax()]
    is_block_column = is_allowed[is_block_row].all(0)
    entries = np.nonzero(is_allowed & ~np.outer(is_block_row, is_block_column))
    indices = np.flatnonzero(is_block_row), np.flatnonzero(is_block_column), *entries
    return SparsityPattern(*(np.ascontiguousarray(array, np.int64) for array in indices))


@cache
def get_unconstrained_pattern(tag_count: int) -> SparsityPattern:
    return find_sparsity_pattern(np.ones((tag_count, tag_count), np.bool_))


class Constraints:
    """`table` (K + 2, K) is added to the potentials: 0 where the tag scheme allows a transition, and -inf elsewhere.

    `pattern` lists the allowed transitions of its first K rows.
    """

    def __init__(self, tagset: TagSet) -> None:
        is_allowed = _find_allowed_transitions(tagset)
        # A sentence's start and end behave as the tag O.
        boundaries = is_allowed[tagset.outside], is_allowed[:, tagset.outside]
        self.table: Floats = np.where(np.vstack([is_allowed, *boundaries]), 0.0, -np.inf)
        self.pattern = find_sparsity_pattern(is_allowed)
        self._tensors: dict[torch.device, Tensor] = {}

    def get_tensor(self, device: "torch.device") -> "Tensor":
        """Return `table` on `device`. It is uploaded once, so later calls can be captured in a CUDA graph."""
        if device not in self._tensors:
            from ..devices import upload

            self._tensors[device] = upload(self.table, device)
        return self._tensors[device]


def _find_allowed_transitions(tagset: TagSet) -> NDArray[np.bool_]:
    """Return a (K, K) mask. An entry depends only on the two tags' prefixes and on whether their types are equal."""
    prefixes, prefix_ids = np.unique([tag[0] for tag in tagset.tags], return_inverse=True)
    _, type_ids = np.unique([tag[2:] for tag in tagset.tags], return_inverse=True)
    rules = np.array(
        [[[tagset.allows_transition(f"{i}-X", f"{j}-{name}") for j in prefixes] for i in prefixes] for name in "XY"]
    )
    same_type, other_type = rules[:, prefix_ids][:, :, prefix_ids]
    return np.where(type_ids[:, None] == type_ids, same_type, other_type)


class KernelInputs(NamedTuple):
    """`emissions` (N, K) is contiguous, detached, and float32 or float64. Rows outside `layout` are never read.

    `constraints` is a float64 table of `Constraints`, on any device. `pattern`, if given, lists exactly the transitions
    that it allows.
    """

    emissions: "Tensor"
    layout: "Layout"
    potentials: Potentials
    constraints: "Tensor | None"
    pattern: SparsityPattern | None = None


class HostInputs(NamedTuple):
    """`KernelInputs` as arrays, which the CPU kernels can decode without torch."""

    emissions: np.ndarray
    layout: HostLayout
    potentials: Sequence[np.ndarray]
    constraints: Floats | None
    pattern: SparsityPattern


class LossAndGradients(NamedTuple):
    """Each sentence's loss (B,), and its gradients for the emissions (N, K) and for the potentials (B, K + 2, K).

    A gradient is the expected count under the model minus the count in the gold path.
    """

    losses: "Tensor"
    emissions: "Tensor"
    potentials: "Tensor"


class Kernels(Protocol):
    def compute_loss_and_gradients(
        self, inputs: KernelInputs, tags: "Tensor", with_gradients: bool, /
    ) -> LossAndGradients:
        """`tags` (N,) is the gold path. Where it is all -1, the loss is log Z and the gradients are the marginals."""
        ...

    def decode_viterbi(self, inputs: KernelInputs, /) -> tuple[Ints, Floats]:
        """Return the best tags (N,) and each path's score (B,), which is NaN if any input is NaN or +inf.

        A tie resolves to the lower tag id.
        """
        ...
