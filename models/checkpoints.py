"""Save and load a network as safetensors and JSON. Loading needs no other file, no network access and no pickle."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from threading import Lock

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..corpora.errors import InputError
from . import plugins
from .architectures import list_class_names
from .checkpoint_paths import CONFIG_FILE, WEIGHTS_FILE, find_checkpoint
from .config import ModelConfig
from .devices import CPU
from .network import Network
from .recipes import Recipe

log = logging.getLogger(__name__)

# Format version 1 stores the head's weights without this prefix, as `output.*` and `crf.*`.
_HEAD_PREFIX = "head."
_ENCODER_PREFIXES = ("base.", "lexicon.", "layers.")
# `fork_rng` saves and restores the process-wide generator, so two threads must not interleave it.
_rng_lock = Lock()


def get_stored_weights(network: Network) -> dict[str, Tensor]:
    """Return the network's state dict under the names that files use."""
    return {name.removeprefix(_HEAD_PREFIX): tensor for name, tensor in network.state_dict().items()}


def load_stored_weights(network: Network, weights: Mapping[str, Tensor]) -> None:
    """The inverse of `get_stored_weights`."""
    network.load_state_dict(
        {name if name.startswith(_ENCODER_PREFIXES) else _HEAD_PREFIX + name: value for name, value in weights.items()}
    )


def prepare_for_safetensors(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return contiguous CPU tensors. Those that share storage are cloned, since safetensors rejects them."""
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    reference_counts = Counter(tensor.untyped_storage().data_ptr() for tensor in on_cpu.values())
    return {
        name: tensor.clone() if reference_counts[tensor.untyped_storage().data_ptr()] > 1 else tensor
        for name, tensor in on_cpu.items()
    }


def save_checkpoint(network: Network, directory: Path) -> None:
    write_checkpoint(network.config, get_stored_weights(network), directory)


def write_checkpoint(config: ModelConfig, weights: Mapping[str, Tensor], directory: Path) -> None:
    """Write `config` and `weights`, a result of `get_stored_weights`."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / CONFIG_FILE).write_text(config.model_dump_json(), encoding="utf-8")
    save_file(prepare_for_safetensors(weights), directory / WEIGHTS_FILE)
    # safetensors creates its file with mode 0600 and ignores the umask.
    (directory / WEIGHTS_FILE).chmod((directory / CONFIG_FILE).stat().st_mode)


def load_checkpoint(path: str | Path, trusted: Sequence[str | type] = (), device: torch.device = CPU) -> Network:
    """Load the checkpoint or run at `path`. Its custom classes must be in `trusted`, as classes or by name."""
    config = ModelConfig.read(path)
    classes = _resolve_trusted_classes(path, config.recipe, trusted)
    directory = find_checkpoint(path)
    # Initializing the weights must not advance the caller's random number generator.
    with _rng_lock, torch.random.fork_rng(devices=[]):
        try:
            network = Network(config, classes)
        except (ValueError, TypeError, KeyError, RuntimeError) as error:
            raise InputError(f"cannot build the model that {directory / CONFIG_FILE} describes: {error}") from error
    try:
        load_stored_weights(network, load_file(directory / WEIGHTS_FILE))
    except (SafetensorError, RuntimeError) as error:
        raise InputError(f"{directory / WEIGHTS_FILE} is damaged, or belongs to another model: {error}") from error
    return network.move_to(device)


def _resolve_trusted_classes(path: str | Path, recipe: Recipe, trusted: Sequence[str | type]) -> dict[str, type]:
    """A checkpoint can name any module, and importing a module executes it, so the user must name it too."""
    given_classes = {item.__name__: item for item in trusted if isinstance(item, type)}
    trusted_names = {name for item in trusted if isinstance(item, str) for name in list_class_names(item)}
    given = {name: given_classes.get(name.partition(":")[2]) for name in recipe.custom_classes}
    if untrusted := [name for name in given if not given[name] and name not in trusted_names]:
        model = recipe.model if len(given) > 1 else untrusted[0]
        raise InputError(
            f"{path} needs the custom class {untrusted[0]}, and loading that runs its code. If you trust it, name it: "
            f"--model {model}, or model={model!r} in Python."
        )
    classes = {name: given[name] or plugins.import_class(name) for name in given}
    if classes and plugins.compute_source_digest(classes.values()) != recipe.source:
        log.warning("the source of %s has changed since %s was trained", " or ".join(classes), path)
    return classes
