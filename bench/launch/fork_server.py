"""Imported only by the server from which workers fork, to do once the start-up work that every run would repeat.

Nothing here may start a thread or initialize CUDA, since neither survives a fork.
"""

import ctypes
import gc
import mmap
import os
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, cast

# From Linux's mman.h, since 5.14.
_MADV_POPULATE_READ = 22
_PAGEMAP_ENTRY_BYTES = 8
_PAGE_PRESENT_BIT = 63


def _prepare_server() -> None:
    gc.disable()  # Collections would slow the imports, and free only about 2 MB.
    # OpenBLAS would start its threads on import. A worker sets its own thread count.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    # Lets a library ask on import whether there is a GPU, without initializing the driver.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    import_module(".worker", __package__)
    del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]
    from numba.core.registry import cpu_target

    from ...models.cpu.threads import adopt_thread_pool

    cast(Any, cpu_target).target_context.refresh()  # Otherwise numba does this when it loads its first kernel.
    # A worker's garbage collections then skip the libraries' objects, and do not copy their pages.
    gc.freeze()
    gc.enable()
    server_pid, resident_ranges = os.getpid(), _list_resident_file_ranges()

    def initialize_worker() -> None:
        if os.getppid() == server_pid:
            adopt_thread_pool()
            _map_pages(resident_ranges)

    os.register_at_fork(after_in_child=initialize_worker)


def _list_resident_file_ranges() -> list[tuple[int, int]]:
    """Return the (address, byte count) of each range of a mapped file that counts in this process's resident size."""
    import numpy as np

    ranges = []
    with suppress(OSError), Path("/proc/self/pagemap").open("rb") as pagemap:
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            addresses, _, _, _, inode, *_ = line.split()
            if int(inode):
                start, stop = (int(address, 16) // mmap.PAGESIZE for address in addresses.split(b"-"))
                entries = os.pread(
                    pagemap.fileno(), (stop - start) * _PAGEMAP_ENTRY_BYTES, start * _PAGEMAP_ENTRY_BYTES
                )
                is_present = (np.frombuffer(entries, np.uint64) >> _PAGE_PRESENT_BIT).astype(np.int8)
                bounds = (start + np.flatnonzero(np.diff(is_present, prepend=0, append=0))) * mmap.PAGESIZE
                ranges += [(first, last - first) for first, last in bounds.reshape(-1, 2).tolist()]
    return ranges


def _map_pages(ranges: list[tuple[int, int]]) -> None:
    """Map the libraries' pages that a fork leaves unmapped, so that a worker's peak memory is that of a new process."""
    madvise = ctypes.CDLL(None).madvise
    for address, byte_count in ranges:
        madvise(ctypes.c_void_p(address), ctypes.c_size_t(byte_count), _MADV_POPULATE_READ)


_prepare_server()
