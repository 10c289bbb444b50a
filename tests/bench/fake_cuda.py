"""A substitute for CUDA graphs, so that a CPU can run `CapturedTrainStep`."""

from contextlib import contextmanager, nullcontext
from unittest.mock import MagicMock, Mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from zhner.models import network
from zhner.models.batch import Layout
from zhner.models.crf import cpu, dispatch
from zhner.models.crf.types import KernelInputs, LossAndGradients, Potentials
from zhner.models.ops.backend import REFERENCE


class FakeGraph(TorchDispatchMode):
    """Like a CUDA graph, it replays the same operations on the same memory, without the Python between them."""

    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if torch.Tag.inplace_view in operation.tags or operation.namespace == "profiler":
            return operation(*args, **kwargs or {})
        if operation is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("called a synchronizing CUDA operation")
        for parameter, argument in zip(operation._schema.arguments, args, strict=False):
            if parameter.is_write:
                self.overwritten += [(tensor, tensor.clone()) for tensor in tree_leaves(argument)]
        outputs = operation(*args, **kwargs or {})
        self.calls.append((operation, args, kwargs or {}, outputs))
        return outputs

    @contextmanager
    def capture(self, pool, stream, capture_error_mode):
        try:
            with self:
                yield
        finally:  # A real capture executes nothing.
            for tensor, original in reversed(self.overwritten):
                tensor.data.copy_(original)

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, outputs in self.calls:
            for old, new in zip(tree_leaves(outputs), tree_leaves(operation(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


@torch.library.custom_op("zhner_tests::crf_loss", mutates_args=())
def crf_loss_operator(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """The CPU kernel as one operator, which `FakeGraph` can record."""
    emissions, *potentials, constraints, lengths, tags = tensors
    layout = Layout(lengths, len(emissions), int(lengths.max()))
    inputs = KernelInputs(emissions, layout, Potentials(*potentials), constraints)
    return list(cpu.compute_loss_and_gradients(inputs, tags, True))


@torch.no_grad()
def compute_recordable_loss(inputs, tags, with_gradients):
    tensors = [inputs.emissions, *inputs.potentials, inputs.constraints, inputs.layout.lengths, tags]
    return LossAndGradients(*crf_loss_operator(tensors))


def install_fake_cuda(monkeypatch):
    kernels = Mock(compute_loss_and_gradients=compute_recordable_loss, decode_viterbi=cpu.decode_viterbi)
    mocked_names = ["graph_pool_handle", "Stream", "current_stream", "current_device", "default_generators"]
    for target, name, replacement in [
        *((torch.cuda, name, MagicMock()) for name in (*mocked_names, "get_sync_debug_mode", "set_sync_debug_mode")),
        (torch.cuda, "stream", nullcontext),
        (torch.cuda, "CUDAGraph", FakeGraph),
        (torch.cuda, "graph", FakeGraph.capture),
        (dispatch, "select_kernels", lambda emissions: kernels),
        (network, "select_backend", lambda device: REFERENCE),
        (torch.backends.mkldnn, "enabled", False),
    ]:
        monkeypatch.setattr(target, name, replacement)
