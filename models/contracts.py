"""Call a user's encoder or head, and check it against the contracts of docs/experiments.md."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from inspect import Parameter, signature
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..corpora.errors import InputError
from ..corpora.spans import Sentence, Span
from .architectures import Value
from .batch import Layout

log = logging.getLogger(__name__)

# The target at a padding position, which torch's cross-entropy ignores.
_PADDING_TARGET = -100
# The batch on which a contract is checked. The corpus is not known yet.
PROBE_SENTENCES = (
    Sentence(
        "李雷从北京大学毕业以后，到上海的一家医院工作。", (Span(0, 2, "PER"), Span(3, 7, "ORG"), Span(13, 15, "LOC"))
    ),
    Sentence("韩梅梅住在南京市。", (Span(0, 3, "PER"), Span(5, 8, "LOC"))),
    Sentence("沪", (Span(0, 1, "LOC"),)),
    Sentence("今天下午三点的会议改到明天上午。"),
)
PROBE_TYPE_COUNTS = {"LOC": 3, "PER": 2, "ORG": 1}


def instantiate_class(
    custom_class: type, name: str, input_width: int, arguments: Mapping[str, Value], labels: Sequence[str]
) -> Any:
    """Return a `custom_class` built from `arguments`, and from `labels` if its constructor requires them."""
    if not issubclass(custom_class, nn.Module):
        raise InputError(f"{name} must be a torch.nn.Module")
    parameter = signature(custom_class).parameters.get("labels")
    needs_labels = parameter is not None and parameter.default is Parameter.empty
    keywords = {"labels": list(labels), **arguments} if needs_labels else arguments
    texts = [str(input_width), *(f"{key}={value!r}" for key, value in arguments.items())]
    with report_failure(f"{name}({', '.join(texts)})"):
        return custom_class(input_width, **keywords)


@contextmanager
def report_failure(description: str) -> Iterator[None]:
    """Convert an exception in the user's code, which `description` names, to `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{description} failed: {type(error).__name__}: {error}") from error


def copy_matching_weights(module: nn.Module, source: nn.Module) -> None:
    """Copy the weights of `source` that `module` has in the same shape, and warn about its others."""
    shapes = {name: tensor.shape for name, tensor in module.state_dict().items()}
    weights = {name: tensor for name, tensor in source.state_dict().items() if tensor.shape == shapes.get(name)}
    if missing := module.load_state_dict(weights, strict=False).missing_keys:
        log.warning("init_from has no weights of the right shape for %s, which start at random", ", ".join(missing))


def pad_with(rows: Tensor, layout: Layout, value: int = 0) -> Tensor:
    """Gather `rows` (N, ...) into (B, T, ...), with `value` at the padding."""
    return layout.pad(rows).masked_fill(~layout.mask.view(*layout.mask.shape, *[1] * (rows.dim() - 1)), value)


def pad_targets(targets: Tensor, layout: Layout) -> Tensor:
    return pad_with(targets, layout, _PADDING_TARGET)


def check_shape(output: Any, expected: Sequence[int], name: str, description: str) -> Tensor:
    """Return `output`, which must be a tensor of the `expected` shape, whose dimensions `description` names."""
    actual = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
    if actual != tuple(expected):
        raise InputError(f"{name} must return {description}={tuple(expected)}, got {actual}")
    return output


class Probe:
    """Random inputs (N, `width`) for `PROBE_SENTENCES`, to check `module`, whose weights and mode it modifies."""

    def __init__(self, module: nn.Module, width: int) -> None:
        module.eval()
        generator = torch.Generator().manual_seed(0)
        # A zero-initialized layer would hide a dependence on padding until it is trained.
        for parameter in module.parameters():
            if parameter.is_floating_point() and not parameter.any():
                parameter.data.normal_(0, 0.1, generator=generator)
        self._inputs = {
            sentence: torch.randn(len(sentence.text), width, generator=generator) for sentence in PROBE_SENTENCES
        }

    def get_inputs(self, sentences: Sequence[Sentence]) -> tuple[Tensor, Layout]:
        lengths = np.array([len(sentence.text) for sentence in sentences], np.int64)
        return torch.cat([self._inputs[sentence] for sentence in sentences]), Layout.from_lengths(lengths)


@torch.no_grad()
def check_independence(name: str, compute: Callable[[Sequence[Sentence]], Tensor]) -> None:
    """Raise `InputError` unless `compute` is finite, deterministic and independent of the batch.

    `compute` returns the concatenated results of some of `PROBE_SENTENCES`.
    """
    with report_failure(f"on a trial batch, {name}"):
        batched, repeated = compute(PROBE_SENTENCES), compute(PROBE_SENTENCES)
        singles = [compute([sentence]) for sentence in PROBE_SENTENCES]
    if not all(output.isfinite().all() for output in (batched, *singles)):
        raise InputError(f"{name} returns NaN or infinity at an unmasked position")
    if not torch.equal(batched, repeated):
        raise InputError(f"{name} is random in evaluation mode. Use nn.Dropout, or pass training=self.training.")
    for sentence, single, part in zip(PROBE_SENTENCES, singles, batched.split([*map(len, singles)]), strict=True):
        if single.shape != part.shape:
            raise InputError(f"{name} must return dimensions after (batch, length) that do not depend on the length")
        difference = (single - part).abs().max()
        if difference > 1e-3 * single.abs().max() + 1e-6:
            raise InputError(
                f"{name} depends on the padding or on the batch's other sentences: the output for a sentence "
                f"of {len(sentence.text)} characters changes by {difference:.2g} when it is batched. Apply the mask "
                "before each layer that mixes positions, and pack an RNN's input."
            )
