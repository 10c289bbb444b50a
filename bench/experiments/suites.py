"""Read a suite: the corpora, seeds and systems of an experiment, in YAML."""

from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError, model_validator

from ...corpora.catalog import CORPORA
from ...corpora.decoding import read_text
from ...corpora.errors import InputError, build_unknown_name_error
from ...corpora.storage import format_validation_error
from ...models.export.config import DEFAULT_TOLERANCE
from ...models.recipes import PATH_KEYS, Value, is_custom_key
from ..store.output_guard import protect_input
from .comma_lists import split_comma_list
from .evaluation_specs import EvaluationSpec

_PRESET_DIRECTORY = Path(__file__).parents[1] / "presets"


def _coerce_to_list(value: Any) -> Any:
    """Accept a scalar as a list of one item, and a string such as `1,2,3` as a list of several."""
    if isinstance(value, str):
        return split_comma_list(value)
    return value if isinstance(value, list) else [value]


def _coerce_to_system(value: Any) -> Any:
    """Accept a model name as a system with default settings."""
    return {"model": value} if isinstance(value, str) else value


Settings = dict[str, Value | list[Value]]
_Names = Annotated[list[str], BeforeValidator(_coerce_to_list), Field(min_length=1)]
_Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], BeforeValidator(_coerce_to_list), Field(min_length=1)]


class SystemSpec(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """A model and its settings. A list in `set` makes a grid, and `name` defaults to `model`."""

    name: str = ""
    model: str
    set: Settings = {}

    @property
    def system_name(self) -> str:
        return self.name or self.model


class EnsembleSpec(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """`members` are system names. If `weights` is None, the weights are fitted on dev."""

    name: str
    members: Annotated[_Names, Field(min_length=2)]
    weights: Annotated[list[float], BeforeValidator(_coerce_to_list)] | None = None


class ExportSpec(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """A system of the suite to export and evaluate. The other fields are the flags of `zhner export`."""

    system: str
    int8: bool = False
    tolerance: Annotated[float, Field(ge=0, le=100)] = DEFAULT_TOLERANCE


class Stage(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """Part of a suite, in which every system runs on every corpus with every seed.

    The systems in `evaluate` are not trained, and are tested once on every corpus.
    """

    corpora: _Names = ["sample"]
    seeds: _Seeds = [1]
    systems: list[Annotated[SystemSpec, BeforeValidator(_coerce_to_system)]] = []
    ensembles: list[EnsembleSpec] = []
    exports: list[ExportSpec] = []
    evaluate: list[EvaluationSpec] = []

    @model_validator(mode="after")
    def _check_has_system(self) -> Self:
        if not (self.systems or self.evaluate):
            raise ValueError("systems or evaluate must have at least 1 item")
        system_names = [spec.system_name for spec in self.systems]
        for spec in self.exports:
            if spec.system not in system_names:
                raise ValueError(f"exports names {spec.system}, which is not among the systems of its stage")
        return self


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects a duplicate key, whose second value PyYAML would silently keep."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen_keys = []  # Not a set: a complex key's value is unhashable.
        for key, _ in node.value:
            if key.value in seen_keys:
                raise yaml.MarkedYAMLError(problem=f"duplicate key {key.value}", problem_mark=key.start_mark)
            seen_keys.append(key.value)
        return super().construct_mapping(node, deep)


def read_suite(name: str) -> list[Stage]:
    """Return the stages of the preset or YAML file `name`, which holds one stage or a list of them.

    A path in the file is resolved against the file's directory if it exists there.
    """
    presets = {path.stem: path for path in _PRESET_DIRECTORY.glob("*.yaml")}
    path = presets.get(name, Path(name).expanduser())
    if not (path.exists() or path.suffix):
        raise InputError(f"{build_unknown_name_error('suite', name, presets)} No file has that name either.")
    stages = _parse_stages(path)
    for stage in stages:
        stage.corpora = _resolve_paths(stage.corpora, path.parent)
        for system in stage.systems:
            for key, value in system.set.items():
                # A custom encoder's `.` or `/` is more likely a separator than a path.
                if key in PATH_KEYS or (is_custom_key(key) and str(value).strip("./")):
                    system.set[key] = _resolve_paths(value, path.parent)
            _protect_setting_files(system.set)
        stage.evaluate = [_resolve_evaluation_paths(spec, path.parent) for spec in stage.evaluate]
    return stages


def _parse_stages(path: Path) -> list[Stage]:
    text = read_text(path)
    try:
        content = yaml.load(text, _UniqueKeyLoader)
        if isinstance(content, list):
            return TypeAdapter(list[Stage]).validate_python(content)
        return [Stage.model_validate(content)]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        location = f"line {mark.line + 1}: " if mark else ""
        raise InputError(f"{path}: {location}not valid YAML: {getattr(error, 'problem', error)}") from None
    except RecursionError:
        raise InputError(f"{path} is not a valid suite: its values are nested too deeply") from None
    except ValidationError as error:
        raise InputError(
            f"{path} is not a valid suite of corpora, seeds and systems: {format_validation_error(error)}"
        ) from None
    except ValueError as error:  # YAML resolves a scalar such as 2024-13-01 to a type that cannot represent it.
        raise InputError(f"{path}: not valid YAML: {error}") from None


def _protect_setting_files(settings: Settings) -> None:
    """Keep the command's output from replacing a file in `settings`, which only a worker process may open."""
    for value in settings.values():
        for item in (value, *_coerce_to_list(value)):
            if isinstance(item, str):
                protect_input(item)


def _resolve_evaluation_paths(spec: EvaluationSpec, directory: Path) -> EvaluationSpec:
    keys = ("system",) if spec.base_url is None else ("prompt", "cache")
    return spec.model_copy(update={key: _resolve_paths(getattr(spec, key), directory) for key in keys})


def _resolve_paths(value: Any, directory: Path) -> Any:
    """Return `value`, or each item of a list, as an absolute path if it names something in `directory`."""
    if isinstance(value, list):
        return [_resolve_paths(item, directory) for item in value]
    if isinstance(value, str) and value and value not in CORPORA and (directory / value).exists():
        return str((directory / value).absolute())
    return value
