"""The optimizer, gradient clipping and the learning-rate schedule."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from inspect import unwrap

import torch
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from ...models.network import Network
from ...models.recipes import Recipe

_PLATEAU_FACTOR = 0.5
# What `clip_grads_with_norm_` adds to the norm before it divides.
_CLIP_EPSILON = 1e-6


class _AdamW(torch.optim.AdamW):
    """Without the decorators that hide these methods from `torch.compile`, whose import costs a second and 160 MB."""

    add_param_group = unwrap(torch.optim.AdamW.add_param_group)
    zero_grad = unwrap(torch.optim.AdamW.zero_grad)
    state_dict = unwrap(torch.optim.AdamW.state_dict)
    load_state_dict = unwrap(torch.optim.AdamW.load_state_dict)
    step = torch.no_grad()(unwrap(torch.optim.AdamW.step))


def create_optimizer(network: Network) -> torch.optim.AdamW:
    """Return a fused AdamW with one group for each pair of learning rate and weight decay. Only matrices decay."""
    groups = defaultdict(list)
    for group in network.get_parameter_groups():
        for parameter in group.parameters:
            is_decayed = group.use_weight_decay and parameter.dim() > 1
            groups[group.learning_rate, network.config.recipe.weight_decay if is_decayed else 0.0].append(parameter)
    return _AdamW(
        [
            {"params": parameters, "lr": learning_rate, "peak_lr": learning_rate, "weight_decay": weight_decay}
            for (learning_rate, weight_decay), parameters in groups.items()
        ],
        fused=True,
    )


def scale_learning_rates(optimizer: torch.optim.Optimizer, factor: float | Tensor) -> None:
    """Set each learning rate to `factor` times its peak. A CUDA graph needs a tensor, which it reads on each replay."""
    for group in optimizer.param_groups:
        group["lr"] = group["peak_lr"] * factor


def apply_gradients(optimizer: torch.optim.AdamW, max_norm: float, scaler: torch.GradScaler | None) -> None:
    """Clip the gradients to `max_norm` and step the optimizer. With a `scaler`, an overflow skips the step."""
    if scaler:
        scaler.unscale_(optimizer)
    parameters = _list_parameters(optimizer)
    norm = get_total_norm([parameter.grad for parameter in parameters if parameter.grad is not None])
    # Cancelling the epsilon scales by exactly `max_norm / norm`, so that a stored run's seed reproduces it.
    clip_grads_with_norm_(parameters, max_norm, norm - _CLIP_EPSILON)
    if scaler:
        scaler.step(optimizer)
        scaler.update()
    else:
        optimizer.step()


def get_optimizer_state(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    """Return the moments and step counts, keyed by `<parameter index>/<name>`."""
    state = optimizer.state_dict()["state"]
    return {f"{index}/{name}": tensor for index, tensors in state.items() for name, tensor in tensors.items()}


def set_optimizer_state(optimizer: torch.optim.Optimizer, tensors: Mapping[str, Tensor]) -> None:
    """The inverse of `get_optimizer_state`."""
    shapes = {str(index): parameter.shape for index, parameter in enumerate(_list_parameters(optimizer))}
    state = defaultdict(dict)
    for key, tensor in tensors.items():
        index, _, name = key.partition("/")
        # The fused kernel checks no shape, and would write out of bounds.
        if name != "step" and tensor.shape != shapes.get(index):
            raise ValueError(f"optimizer state {key} has shape {tensor.shape}, expected {shapes.get(index)}")
        state[int(index)][name] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(state)})


def _list_parameters(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class Schedule:
    """A linear warm-up, then a linear decay or a reduction on plateaus. `factor` multiplies the peak learning rates.

    It counts updates. A scheduler that Accelerate prepares would step once for each process.
    """

    def __init__(self, recipe: Recipe, updates_per_epoch: int) -> None:
        self._is_linear = recipe.schedule == "linear"
        self._total_updates = recipe.epochs * updates_per_epoch
        self._warmup_updates = int(recipe.warmup * self._total_updates)
        self._plateau_factor = 1.0
        self.update_count = 0
        self.factor = 0.0

    def advance(self) -> float:
        """Return the `factor` of the next update."""
        if self.update_count < self._warmup_updates:
            self.factor = (self.update_count + 1) / self._warmup_updates
        elif self._is_linear:
            self.factor = (self._total_updates - self.update_count) / (self._total_updates - self._warmup_updates)
        else:
            self.factor = self._plateau_factor
        self.update_count += 1
        return self.factor

    def record_plateau(self) -> None:
        """Call this after an epoch that did not improve on the best dev score."""
        if self.update_count > self._warmup_updates:
            self._plateau_factor *= _PLATEAU_FACTOR

    def get_state(self) -> tuple[int, float, float]:
        return self.update_count, self._plateau_factor, self.factor

    def set_state(self, state: Sequence[float]) -> None:
        update_count, self._plateau_factor, self.factor = state
        self.update_count = int(update_count)
