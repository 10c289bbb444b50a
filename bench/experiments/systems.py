"""Build systems from models and settings: expand grids, resolve recipes, and validate and digest their files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path

from ...corpora.errors import InputError
from ...models.checkpoint_paths import WEIGHTS_FILE, find_checkpoint
from ...models.config import ModelConfig
from ...models.recipes import (
    EXTRA_DATA_KEYS,
    HUB_KEYS,
    SHAPE_KEYS,
    STUDENT_KEYS,
    Recipe,
    Value,
    is_custom_key,
    resolve_recipe,
)
from ..store.recipe_digests import compute_content_digest, compute_recipe_digest, is_existing_path, list_path_values
from .comma_lists import split_comma_list
from .suites import Settings, SystemSpec

MAX_GRID_SIZE = 1000

_GridPoint = dict[str, Value]


@dataclass(frozen=True, slots=True)
class System:
    """A named recipe. `digest` covers its values and the content, never the path, of each file that it names.

    In a grid of several points, `grid` has the digests of all of them, and `setting` has this point's values of the
    keys that vary, such as "lr=0.01, dropout=0.3". `extra_data` names what it learns from besides a corpus.
    """

    name: str
    recipe: Recipe
    digest: str
    grid: tuple[str, ...] = ()
    setting: str = ""
    extra_data: tuple[str, ...] = ()


def build_systems(specs: Sequence[SystemSpec], overrides: Settings) -> list[list[System]]:
    """Return the systems of each spec's grid. An override applies to each model that has its key: at least one."""
    grids = [_expand_grid(spec.set | overrides) for spec in specs]
    recipes = [[resolve_recipe(spec.model, point) for point in grid] for spec, grid in zip(specs, grids, strict=True)]
    for spec, spec_recipes in zip(specs, recipes, strict=True):
        check_keys_applicable(spec.set, spec_recipes, spec.model)
    all_recipes = [recipe for spec_recipes in recipes for recipe in spec_recipes]
    check_keys_applicable(overrides, all_recipes, ", ".join(spec.model for spec in specs))
    return [_build_grid_systems(spec, grid) for spec, grid in zip(specs, grids, strict=True)]


def check_keys_applicable(keys: Iterable[str], recipes: Sequence[Recipe], model_names: str) -> None:
    """Raise `InputError` if one of `keys` applies to none of `recipes`."""
    for key in keys:
        if not any(recipe.is_applicable(key) for recipe in recipes):
            if key in STUDENT_KEYS:
                raise InputError(f"{key} has no effect without a teacher. Add --set teacher=RUN.")
            raise InputError(f"{key} has no effect on {model_names}. `zhner recipe MODEL` lists a model's keys.")


def build_system(model: str, settings: Mapping[str, Value]) -> System:
    """Return the system of one grid point. Downloads its pretrained encoder, or checks its custom classes."""
    recipe = resolve_recipe(model, settings)
    implied_values = _read_implied_values(recipe)
    for key, value in implied_values.items():
        if key in settings and getattr(recipe, key) != value:
            raise InputError(
                f"{key} is set to {settings[key]}, but is {value!r} in {recipe.init_from or recipe.vectors}"
            )
    recipe = resolve_recipe(model, {**settings, **implied_values})
    content_digests = compute_content_digests(recipe)
    if recipe.custom_classes:
        from ...models import factory  # Only custom models pay for importing torch.

        recipe = recipe.model_copy(update={"source": factory.inspect_custom_classes(recipe)})
    digest = compute_recipe_digest(recipe.get_applicable_values(), content_digests)
    return System(model, recipe, digest, extra_data=_list_recipe_extra_data(recipe))


def compute_content_digests(recipe: Recipe) -> dict[str, str]:
    """Validate the files that `recipe` names, and return the digests that replace their paths, by key."""
    paths = list_path_values(recipe.get_applicable_values())
    _check_extra_data(recipe, paths)
    return {key: _compute_path_digest(key, path) for key, path in paths.items()}


def _expand_grid(settings: Settings) -> list[_GridPoint]:
    axes = {key: _parse_grid_axis(key, value) for key, value in settings.items()}
    size = prod(map(len, axes.values()))
    if not 0 < size <= MAX_GRID_SIZE:
        raise InputError(f"the grid has {size:,} settings, and must have from 1 to {MAX_GRID_SIZE:,}")
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _parse_grid_axis(key: str, value: Value | list[Value]) -> list[Value]:
    if isinstance(value, list):
        return value
    # An existing path may contain a comma.
    if not isinstance(value, str) or is_existing_path(key, value):
        return [value]
    return [*split_comma_list(value)]


def _build_grid_systems(spec: SystemSpec, grid: Sequence[_GridPoint]) -> list[System]:
    """Return one system per digest: points that differ only in spelling or in inapplicable keys are merged."""
    varying_keys = [key for key in grid[0] if len({point[key] for point in grid}) > 1]
    systems: dict[str, System] = {}
    for point in grid:
        system = build_system(spec.model, point)
        setting = ", ".join(f"{key}={point[key]}" for key in varying_keys if system.recipe.is_applicable(key))
        systems[system.digest] = replace(system, name=spec.name or system.name, setting=setting)
    digests = tuple(sorted(systems)) if len(systems) > 1 else ()
    return [replace(system, grid=digests) for system in systems.values()]


def _read_implied_values(recipe: Recipe) -> dict[str, Value]:
    """Return the values of other keys that the recipe's initial checkpoint or vectors determine."""
    if recipe.init_from:
        return _read_checkpoint_shape(recipe)
    if recipe.vectors and not recipe.is_pretrained:
        from ...models.vectors import read_vectors

        return {"embedding_size": len(next(iter(read_vectors(recipe.vectors).values())))}
    return {}


def _read_checkpoint_shape(recipe: Recipe) -> dict[str, Value]:
    config = ModelConfig.read(recipe.init_from)
    checkpoint_recipe = config.recipe
    if checkpoint_recipe.architecture != recipe.architecture or checkpoint_recipe.head_class not in ("", recipe.head):
        raise InputError(
            f"{recipe.model} cannot start from init_from={recipe.init_from}, which is a {checkpoint_recipe.model}"
        )
    if recipe.lexicon and not config.vocabulary.lexicon:
        raise InputError(f"lexicon cannot be added to init_from={recipe.init_from}, which was trained without one")
    _check_weight_files([find_checkpoint(recipe.init_from) / WEIGHTS_FILE])
    return {key: value for key, value in checkpoint_recipe.get_applicable_values().items() if key in SHAPE_KEYS}


def _list_recipe_extra_data(recipe: Recipe) -> tuple[str, ...]:
    """Name the word lists and embeddings of `recipe`, inherited ones included, and the files that `own.` keys name."""
    values = recipe.get_applicable_values()
    if recipe.init_from and not recipe.lexicon and (lexicon := ModelConfig.read(recipe.init_from).vocabulary.lexicon):
        values["lexicon"] = lexicon.name
    return tuple(
        f"{key}={Path(str(value)).name}"
        for key, value in values.items()
        if (value and key in EXTRA_DATA_KEYS) or (is_custom_key(key) and is_existing_path(key, value))
    )


def _compute_path_digest(key: str, path: str) -> str:
    return _compute_encoder_digest(path) if key in HUB_KEYS else compute_content_digest(key, Path(path).expanduser())


def _compute_encoder_digest(encoder: str) -> str:
    """Locate or download the pretrained `encoder`, validate its files, and return their digest."""
    from ...models import hub
    from ...models.encoders.pretrained import read_encoder_config  # Importing transformers takes seconds.

    directory = hub.locate_encoder(encoder)
    read_encoder_config(directory)
    _check_weight_files(hub.list_encoder_files(directory))
    return compute_content_digest("encoder", directory)


def _check_extra_data(recipe: Recipe, paths: Mapping[str, str]) -> None:
    """Raise `InputError` if the lexicon or the pretrained embeddings among `paths` do not suit `recipe`."""
    if "lexicon" in paths:
        from ...models.lexicon import read_lexicon

        read_lexicon(recipe.lexicon)
    if "embeddings_from" in paths:
        from ...models import hub
        from ...models.encoders.pretrained import read_encoder_config

        settings = read_encoder_config(hub.locate_encoder(recipe.embeddings_from))[0].config
        width = settings.get("embedding_size") or settings.get("hidden_size")
        if width and recipe.embedding_size > width:
            source = f"embeddings_from={recipe.embeddings_from}"
            raise InputError(f"embedding_size={recipe.embedding_size} exceeds the {width} of {source}")


def _check_weight_files(paths: Sequence[Path]) -> None:
    from safetensors import SafetensorError, safe_open

    for path in paths:
        try:
            if path.suffix == ".safetensors":
                safe_open(path, "numpy")
        except SafetensorError as error:
            raise InputError(f"{path} is damaged or truncated ({error}). Download or copy it again.") from error
