"""Check a run's checkpoints against its record. Imports no torch, and runs no model."""

from math import prod
from pathlib import Path

from safetensors import SafetensorError, safe_open

from ...corpora.errors import InputError
from ...corpora.storage import read_versioned_json
from ...models.checkpoint_paths import ENSEMBLE_FILE, MODEL_DIRECTORY, WEIGHTS_FILE
from ...models.config import FORMAT_VERSION, EnsembleConfig, ModelConfig
from ...models.recipes import OFF_VALUES, Value, fill_off_values
from ..store.recipe_digests import compute_recipe_digest
from ..store.records import Record
from ..store.run_store import FOLD_PREFIX
from ..store.transitions import read_transitions
from .checks import Check, Checks
from .identity_checks import ContentDigester, generate_digest_checks

_TRANSITIONS_WEIGHT = "crf.transitions"
_TRANSITION_DECIMALS = 3


def generate_checkpoint_checks(record: Record, digest_content: ContentDigester) -> Checks:
    """Check each checkpoint that still has its weights. A pruned run has none, and passes."""
    model_directory = record.directory / MODEL_DIRECTORY
    if record.members:
        all_directories = [model_directory / str(number) for number in range(1, len(record.members) + 1)]
    elif record.folds:
        numbers = range(1, len(record.folds) + 1)
        all_directories = [record.directory / f"{FOLD_PREFIX}{number}" / MODEL_DIRECTORY for number in numbers]
    else:
        all_directories = [model_directory]
    directories = {index: path for index, path in enumerate(all_directories) if (path / WEIGHTS_FILE).exists()}
    sizes = [_count_stored_values(directory) for directory in directories.values()]
    if len(directories) == len(all_directories) and record.cost.parameters is not None:
        # A checkpoint may also hold buffers, and a tied parameter several times.
        size = min(sum(sizes) if record.members else max(sizes), record.cost.parameters)
        yield Check("cost.parameters", record.cost.parameters, size, f"the value count of {WEIGHTS_FILE} is")
    for index, directory in directories.items():
        values = ModelConfig.read(directory).recipe.get_applicable_values()
        if record.members:
            digest = record.members[index].recipe_digest
            if digest != compute_recipe_digest(_omit_off_keys(values), {}):
                # The time of a member's training is not stored, so any file may have changed since.
                yield from generate_digest_checks(f"members[{index}].recipe_digest", digest, values, 0, digest_content)
        else:
            evidence = f"{directory.relative_to(record.directory)} has"
            yield Check("recipe", fill_off_values(record.recipe or {}), values, evidence)
    if record.members and directories:
        weights = read_versioned_json(EnsembleConfig, model_directory / ENSEMBLE_FILE, FORMAT_VERSION).weights
        yield Check("members.weight", [member.weight for member in record.members], weights, f"{ENSEMBLE_FILE} has")
    if 0 in directories:
        yield from _generate_transition_checks(record.directory, directories[0])


def _omit_off_keys(values: dict[str, Value]) -> dict[str, Value]:
    """Return a checkpoint's recipe as a run that predates its off keys digested it."""
    return {key: value for key, value in values.items() if key not in OFF_VALUES or value != OFF_VALUES[key].value}


def _count_stored_values(directory: Path) -> int:
    """Return the number of scalars in the checkpoint. Raises `InputError` if its weights are damaged or empty."""
    path = directory / WEIGHTS_FILE
    try:
        with safe_open(path, "numpy") as weights:
            value_count = sum(prod(weights.get_slice(name).get_shape()) for name in weights.keys())  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is damaged or truncated: {error}") from error
    if not value_count:
        raise InputError(f"{path} is damaged: it contains no weights")
    return value_count


def _generate_transition_checks(run_directory: Path, directory: Path) -> Checks:
    """The CRF's transitions are the only weights of which a run has a second copy, so they identify the checkpoint."""
    if not (transitions := read_transitions(run_directory)):
        return
    with safe_open(directory / WEIGHTS_FILE, "numpy") as weights:
        has_weight = _TRANSITIONS_WEIGHT in weights.keys()  # noqa: SIM118
        matrix = weights.get_tensor(_TRANSITIONS_WEIGHT).tolist() if has_weight else []
    is_equal = len(matrix) == len(transitions.scores) and all(
        stored is None or stored == round(weight, _TRANSITION_DECIMALS)
        for stored_row, row in zip(transitions.scores, matrix, strict=True)
        for stored, weight in zip(stored_row, row, strict=False)
    )
    yield Check(f"{WEIGHTS_FILE}'s agreement with transitions.json", is_equal, True, "must be")
