"""Dropout masks that are never stored: whether an element is dropped is a hash of its index and a random seed."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch

from .compiler import inline

U32 = np.uint32


class DropoutMask(NamedTuple):
    """Element i is multiplied by `scale` if `hash(offset + i, key) >= threshold`, and by 0 otherwise."""

    offset: np.uint32
    key: np.uint32
    threshold: np.uint32
    scale: np.float32

    @classmethod
    def sample(cls, rate: float) -> Self:
        """Return a mask seeded from torch's generator. A `rate` of 0 does not advance the generator."""
        offset, key = torch.randint(2**32, (2,), device="cpu").tolist() if rate else (0, 0)
        return cls(U32(offset), U32(key), U32(int(rate * 2**32)), np.float32(1 / (1 - rate)))


@inline
def get_dropout_factor(mask: DropoutMask, counter: Any) -> Any:
    """Return 0 or `mask.scale` for the element whose index plus `mask.offset` is the uint32 `counter`.

    The hash is two rounds of xor-shift and multiply, with the constants of Wellons's `lowbias32`. The key enters
    between the rounds, so that no mask is a shifted copy of another. numba promotes every result to 64 bits;
    truncating it immediately doubles the lanes per register.
    """
    bits = U32(U32(U32(counter ^ U32(counter >> U32(16))) * U32(0x7FEB352D)) ^ mask.key)
    bits = U32(U32(bits ^ U32(bits >> U32(15))) * U32(0x846CA68B))
    return mask.scale if bits >= mask.threshold else np.float32(0)
