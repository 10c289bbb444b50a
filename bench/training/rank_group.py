"""Host-side communication between the ranks of a run, over gloo, so that it never synchronizes a GPU."""

from typing import Any, cast

import torch
import torch.distributed
from torch import Tensor


class RankGroup:
    """Every rank must make the same calls. With a `size` of 1, each call returns at once."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._group: Any = torch.distributed.new_group(backend="gloo") if size > 1 else None
        self._pending_poll: tuple[Any, Tensor] | None = None

    def broadcast[Item](self, item: Item) -> Item:
        """Return the `item` of rank 0."""
        items = [item]
        if self._group:
            torch.distributed.broadcast_object_list(items, group=self._group)
        return items[0]

    def gather[Item](self, item: Item) -> list[Item]:
        """Return the `item` of each rank."""
        items = [item] * self._size
        if self._group:
            torch.distributed.all_gather_object(cast(list[Any], items), item, group=self._group)
        return items

    def is_true_on_any_rank(self, flag: bool) -> bool:
        """Also discards a pending `poll_flag`."""
        self._finish_poll()
        return self.poll_flag(flag) or self._finish_poll()

    def poll_flag(self, flag: bool) -> bool:
        """Like `is_true_on_any_rank`, but several ranks get the answer from the next call, and so do not wait."""
        if not self._group:
            return flag
        if self._finish_poll():
            return True
        count = torch.tensor([int(flag)], device="cpu")
        self._pending_poll = torch.distributed.all_reduce(count, group=self._group, async_op=True), count
        return False

    def _finish_poll(self) -> bool:
        if not self._pending_poll:
            return False
        (work, count), self._pending_poll = self._pending_poll, None
        work.wait()
        return bool(count.item())
