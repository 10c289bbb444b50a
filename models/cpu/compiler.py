"""Decorators that compile functions with numba, once per machine."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features

# numba checks the argument types itself, and its integer and boolean types are not Python's.
_Function = Callable[..., Any]

# The size of a `simd` vector.
VECTOR_BYTES = 128 if "+avx512f" in get_host_cpu_features() else 64
HAS_BF16 = "+avx512bf16" in get_host_cpu_features()

# Full fastmath would assume that NaN and infinity never occur. No kernel allocates, so reference counting is off.
_OPTIONS = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SUBROUTINE_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True}


class _KernelCache(FunctionCache):
    """Loads machine code without importing the rest of numba's compiler and scipy, a quarter of an export's start-up.

    numba imports them for the sake of its reference-counting runtime, which no kernel uses.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: _Function) -> _Function:
    """Compile and cache a function that Python calls. It releases the GIL, and the caller must check the bounds.

    Pass only contiguous arrays, since numba compiles the function again for each memory layout.
    """
    # numba names its cache files after `__qualname__`. By itself it misses a change to a module that a kernel inlines,
    # and it fails to unpickle a stale cache index that refers to a renamed named tuple of the kernel's module.
    source_digest = _compute_source_digest(Path(function.__code__.co_filename))
    function.__qualname__ += f"_{source_digest}_{VECTOR_BYTES}"
    dispatcher = cast(Any, numba.njit)(**_OPTIONS)(function)
    with suppress(RuntimeError):  # Neither the installation directory nor the home directory is writable.
        dispatcher._cache = _KernelCache(function)
    return dispatcher


@cache
def _compute_source_digest(kernel_file: Path) -> str:
    """Cover `kernel_file`, this package, and the other kernel modules in its directory."""
    paths = {kernel_file, *kernel_file.parent.glob("cpu_*.py"), *Path(__file__).parent.glob("*.py")}
    return sha256(b"".join(map(Path.read_bytes, sorted(paths)))).hexdigest()[:8]


def subroutine(function: _Function) -> _Function:
    """Compile a function that only kernels call."""
    return cast(Any, numba.njit)(**_SUBROUTINE_OPTIONS)(function)


def inline(function: _Function) -> _Function:
    """Compile a subroutine that is always inlined, so its vectors stay in registers and its constants are folded."""
    return cast(Any, numba.njit)(forceinline=True, **_SUBROUTINE_OPTIONS)(function)
