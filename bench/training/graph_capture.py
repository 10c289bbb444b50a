"""Record a function's GPU kernels as a CUDA graph, and leave the device usable if that fails."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch


class CaptureError(Exception):
    """A graph cannot be used. The message names the cause."""


class GraphRecorder:
    """Its graphs share one memory pool, so a graph's results must be in tensors that existed before its capture."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream(device)

    def run_eagerly(self, function: Callable[[], object]) -> None:
        """Call `function` on the capture stream, which allocates that stream's workspaces outside the pool."""
        main_stream = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(main_stream)
        with torch.cuda.stream(self._stream):
            function()
        main_stream.wait_stream(self._stream)

    def capture(self, function: Callable[[], object]) -> torch.cuda.CUDAGraph:
        """Return the graph of `function`, whose kernels do not run. Raises `CaptureError`."""
        graph = torch.cuda.CUDAGraph()
        try:
            # After an invalidated capture, `torch.cuda.graph` does not restore the current stream.
            with (
                torch.cuda.stream(self._stream),
                torch.cuda.graph(graph, self._memory_pool, self._stream, capture_error_mode="thread_local"),
                forbid_synchronization(),
            ):
                function()
        except RuntimeError as error:
            # An invalidated capture also leaves the generator's state in capture mode, where dropout raises.
            generator = torch.cuda.default_generators[torch.cuda.current_device()]
            generator.graphsafe_set_state(generator.clone_state())
            raise CaptureError(f"the capture failed: {str(error).splitlines()[0]}") from error
        return graph


@contextmanager
def forbid_synchronization() -> Iterator[None]:
    """Make torch raise before it waits for the GPU. The wait itself would invalidate a capture."""
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch warns that the mode misses some operators.
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(previous_mode)
