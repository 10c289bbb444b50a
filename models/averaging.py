"""A moving average of a network's weights during training: polynomial-decay averaging (Shamir and Zhang 2013)."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from . import plugins
from .network import Network


class WeightAverage:
    """Averages the trained parameters of `source` over its updates. Does nothing if the recipe's `averaging` is 0.

    Its time constant is the fraction `averaging` of the updates so far, so one value suits short and long runs.
    """

    def __init__(self, source: Network) -> None:
        self._fraction = source.config.recipe.averaging
        self._source = source
        self._network = _clone_network(source) if self._fraction else source
        self._averages = _select_trained(self._network.named_parameters() if self._fraction else ())
        self._source_parameters = list(_select_trained(source.named_parameters()).values())

    @torch.no_grad()
    def update(self, update_count: int) -> None:
        """Include the weights after update `update_count`, counted from 1."""
        if self._fraction:
            weight = 1 / (1 + self._fraction * (update_count - 1))
            averages = list(self._averages.values())
            torch._foreach_lerp_(averages, self._source_parameters, weight)  # pyright: ignore[reportPrivateImportUsage]

    def get_network(self) -> Network:
        """Return the network to evaluate and save. Its buffers, such as running statistics, are those of the source."""
        if self._fraction:
            self._network.load_state_dict(dict(self._source.named_buffers()), strict=False)
        return self._network

    def get_state(self) -> Mapping[str, Tensor]:
        return {name: average.detach() for name, average in self._averages.items()}

    @torch.no_grad()
    def set_state(self, state: Mapping[str, Tensor]) -> None:
        for name, average in self._averages.items():
            average.copy_(state[name])


def _clone_network(source: Network) -> Network:
    """Rebuild `source` as a checkpoint would, since `deepcopy` fails on some custom classes, as with `weight_norm`."""
    classes = {name: plugins.import_class(name) for name in source.config.recipe.custom_classes}
    with torch.random.fork_rng(devices=[]):
        network = Network(source.config, classes)
    network.load_state_dict(source.state_dict())
    return network.move_to(source.device)


def _select_trained(named_parameters: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    """Not detached: preparing a module for DDP can replace the storage of its parameters."""
    return {name: parameter for name, parameter in named_parameters if parameter.requires_grad}
