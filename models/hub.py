"""Locate the files of a pretrained encoder or a token classifier, in a directory or on the Hugging Face Hub."""

from pathlib import Path

from huggingface_hub import snapshot_download

from ..corpora.errors import InputError
from ..corpora.hub_mirror import route_downloads_to_mirror

_VOCABULARY_PATTERNS = ["tokenizer.json", "vocab.*", "s*.model"]
_CONFIG_PATTERNS = ["config.json", "tokenizer_config.json", "special_tokens_map.json", "merges.txt"]
_METADATA_PATTERNS = _CONFIG_PATTERNS + _VOCABULARY_PATTERNS
# In order of preference: only one format is downloaded, and transformers loads the first that it finds.
_WEIGHT_PATTERNS = ["model*.safetensors*", "pytorch_model*.bin*"]


def locate_encoder(encoder: str) -> Path:
    """Return the directory of `encoder`. A Hub name is looked up in the cache first, and otherwise downloaded."""
    return _locate_model(encoder, "encoder", "--set encoder=DIRECTORY")


def locate_classifier(name: str) -> Path:
    """Like `locate_encoder`, for a token classifier."""
    return _locate_model(name, "model", "its directory")


def _locate_model(name: str, role: str, directory_argument: str) -> Path:
    """An error message calls the model `role`, and advises passing `directory_argument`."""
    directory = Path(name).expanduser()
    if not directory.is_dir():
        return _fetch_snapshot(name, role, directory_argument)
    if not _has_model_files(directory):
        is_tensorflow = any(directory.glob("*.ckpt*"))
        hint = " It is a TensorFlow checkpoint: get the model's PyTorch release." if is_tensorflow else ""
        raise InputError(f"{directory} needs config.json and model.safetensors or pytorch_model.bin.{hint}")
    return directory


def list_encoder_files(directory: Path) -> list[Path]:
    """Return the files that determine the encoder's output, sorted."""
    metadata_files = {path for pattern in _METADATA_PATTERNS for path in directory.glob(pattern)}
    return sorted(metadata_files | set(list_weight_files(directory)))


def _fetch_snapshot(name: str, role: str, directory_argument: str) -> Path:
    route_downloads_to_mirror()
    cause = "it lacks config.json, PyTorch weights or a vocabulary"
    for local_files_only in (True, False):
        for weight_pattern in _WEIGHT_PATTERNS:
            patterns = [*_METADATA_PATTERNS, "added_tokens.json", weight_pattern]
            try:
                snapshot = Path(snapshot_download(name, allow_patterns=patterns, local_files_only=local_files_only))
            # The client raises its own exceptions, OSError and those of its HTTP library.
            except Exception as error:
                cause = str(error).strip().partition("\n")[0]
                if local_files_only:
                    continue
                break
            # Another program may have cached the weights without the tokenizer.
            if _has_model_files(snapshot) and any(any(snapshot.glob(pattern)) for pattern in _VOCABULARY_PATTERNS):
                return snapshot
    raise InputError(
        f"{role}={name!r} is not a directory, and cannot be fetched from the Hugging Face Hub ({cause}). "
        "Check the name, set HF_ENDPOINT to a mirror of the Hub, or download the model by any means and "
        f"pass {directory_argument}."
    )


def list_weight_files(directory: Path) -> list[Path]:
    return next(filter(None, (list(directory.glob(pattern)) for pattern in _WEIGHT_PATTERNS)), [])


def _has_model_files(directory: Path) -> bool:
    return (directory / "config.json").is_file() and bool(list_weight_files(directory))
