"""Build the command that reproduces a record."""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath

from ...corpora.catalog import CORPORA
from ...corpora.errors import InputError
from ...models.config import has_weights, normalize_weights
from ...models.recipes import ABSENT, COMPUTED_KEYS, OFF_VALUES, Value, fill_off_values, resolve_recipe
from ..store.digests import compute_ensemble_digest
from ..store.evaluation_details import EvaluationDetails
from ..store.leaks import CORPUS_SOURCES
from ..store.records import CorpusMetadata, Member, Record, Setup
from .leaderboard import format_recipe_value

_MAX_WEIGHT_SCALE = 100


def build_reproduce_command(run: Record, has_paths: bool = True, records: Sequence[Record] = ()) -> str:
    """Return the command, quoted for a POSIX shell, that gives the recipe digest of `run` under the current defaults.

    Without `has_paths`, each absolute path is shortened to its last component. An ensemble's command trains its
    members first, which it finds among `records`. The result is "" if one is missing, and for a submitted file.
    """
    corpus_flags = build_corpus_flags(run.corpus, has_paths)
    if run.members:
        return _build_ensemble_command(run, run.members, has_paths, records)
    if run.evaluation:
        return shlex.join(["zhner", "evaluate", *_build_evaluation_arguments(run, run.evaluation, has_paths)])
    if run.recipe is None:
        return ""
    arguments = ["run", "--model", run.model or "", *corpus_flags, "--seeds", str(run.seed)]
    if run.corpus.folds:
        arguments += ["--folds", str(run.corpus.folds)]
    arguments += _build_leak_flags(run)
    overrides = _compute_overrides(run.model or "", run.recipe)
    if run.distillation:
        overrides["teacher"] = _format_checkpoint(run, str(overrides["teacher"]), has_paths)
    for key, value in overrides.items():
        text = value if has_paths and isinstance(value, str) else format_recipe_value(key, value)
        arguments += ["--set", f"{key}={text}"]
    if run.setup:
        arguments += _build_setup_flags(run.setup)
    return shlex.join(["zhner", *arguments])


def _build_ensemble_command(run: Record, members: Sequence[Member], has_paths: bool, records: Sequence[Record]) -> str:
    runs_by_key = {
        (record.recipe_digest, record.seed): record for record in records if record.corpus.digest == run.corpus.digest
    }
    # A run's path depends on the hardware. In a directory of their own, a pattern matches exactly one run per member.
    directory = f"reproduced-{run.recipe_digest[:8]}"
    commands, patterns, custom_encoders = [], [], set()
    for member in members:
        if not (member_run := runs_by_key.get((member.recipe_digest, member.seed))):
            return ""
        commands.append(f"{build_reproduce_command(member_run, has_paths)} --results {shlex.quote(directory)}")
        patterns.append(f"{shlex.quote(directory)}/*/*-{shlex.quote(member.recipe_digest[:8])}/seed-{member.seed}-*")
        if member_run.model and ":" in member_run.model:
            custom_encoders.add(member_run.model)
    flags = [*_build_weight_flags(members, run.recipe_digest), "--name", run.name, "--results", directory]
    if custom_encoders:
        flags += ["--model", ",".join(sorted(custom_encoders))]
    return " &&\n".join([*commands, f"zhner ensemble {' '.join(patterns)} {shlex.join(flags)}"])


def _build_evaluation_arguments(run: Record, details: EvaluationDetails, has_paths: bool) -> list[str]:
    """Without `has_paths`, an endpoint's URL is withheld too."""
    label_filter = run.corpus.selection.model_copy(update={"types": details.types, "rename": details.rename})
    corpus_flags = build_corpus_flags(run.corpus.model_copy(update={"selection": label_filter}), has_paths)
    options = [("name", run.name), ("seed", run.seed), ("description", run.description), ("url", run.url)]
    options += [("aggregation", details.aggregation), *(("extra-data", item) for item in run.extra_data)]
    if endpoint := details.endpoint:
        options += [("base-url", endpoint.base_url if has_paths else "URL"), ("shots", endpoint.shots)]
        options.append(("prompt", _format_path(endpoint.prompt_file, has_paths)))
        for key, value in {"temperature": None, **endpoint.parameters}.items():
            options.append(("request", f"{key}={json.dumps(value, ensure_ascii=False)}"))
    flags = [text for name, value in options if value not in (None, "") for text in (f"--{name}", str(value))]
    if any(leak.sentence_count and leak.source not in CORPUS_SOURCES for leak in run.get_leaks()):
        flags.append("--allow-leaks")
    setup_flags = _build_setup_flags(run.setup) if run.setup else []
    system = _format_checkpoint(run, details.system, has_paths) if details.source == "checkpoint" else details.system
    return [_format_path(system, has_paths), *corpus_flags, *flags, *setup_flags]


def _format_checkpoint(run: Record, path: str, has_paths: bool) -> str:
    """Resolve a `path` that `run` stores. A teacher in the results directory may be given by its name instead."""
    if PureWindowsPath(path).root:
        return path
    resolved_path = run.resolve_path(path)
    if run.distillation and not (has_paths and has_weights(resolved_path)):
        return run.distillation.teacher.name
    return str(resolved_path)


def _format_path(text: str, has_paths: bool) -> str:
    # PureWindowsPath accepts both separators, and a record may come from any system.
    path = PureWindowsPath(text)
    return path.name if path.root and not has_paths else text


def _compute_overrides(model: str, recipe: Mapping[str, Value]) -> dict[str, Value]:
    """Return the settings that turn the current default recipe of `model` into a record's `recipe`."""
    try:
        defaults = resolve_recipe(model).get_applicable_values()
    except InputError:  # A record from a newer version may name a model that this version lacks.
        defaults = {}
    values = fill_off_values(recipe)
    for key in values.keys() - recipe.keys():
        # The off value would train the same model, but under another digest.
        if OFF_VALUES[key].is_digested:
            values[key] = ABSENT
    return {
        key: value
        for key, value in values.items()
        if key not in ("model", *COMPUTED_KEYS) and value != defaults.get(key)
    }


def build_corpus_flags(corpus: CorpusMetadata, has_paths: bool) -> list[str]:
    flags, label_filter = ["--corpus", _format_path(corpus.origin, has_paths)], corpus.selection
    if label_filter.types:
        flags += ["--types", ",".join(label_filter.types)]
    for old_type, new_type in label_filter.rename.items():
        flags += ["--rename", f"{old_type}={new_type}"]
    if label_filter.unlabelled:
        flags += ["--unlabelled", label_filter.unlabelled]
    if label_filter.offsets:
        flags += ["--offsets", ",".join(label_filter.offsets)]
    for role, name in label_filter.columns.items():
        flags += ["--columns", f"{role}={name}"]
    return flags


def _build_leak_flags(run: Record) -> list[str]:
    sources = {leak.source for leak in run.get_leaks() if leak.sentence_count}
    # A record without `leaks` did not count its overlap with dev, and nothing was removed from it.
    has_overlap = run.leaks is None or bool(sources & {"train", "dev"})
    is_removable = run.corpus.origin not in CORPORA and not run.corpus.folds
    flags = ["--keep-overlap"] if has_overlap and is_removable and not run.corpus.removed_overlap else []
    return [*flags, "--allow-leaks"] if sources - set(CORPUS_SOURCES) else flags


def _build_setup_flags(setup: Setup) -> list[str]:
    flags = ["--precision", setup.precision, "--threads", str(setup.threads)]
    if setup.devices > 1:
        flags += ["--devices", str(setup.devices)]
    if setup.spread > 1:
        flags.append("--spread")
    if setup.accumulation > 1:
        flags += ["--accumulate", str(setup.accumulation)]
    if setup.cuda_graphs:
        flags.append("--cuda-graphs")
    return flags


def _build_weight_flags(members: Sequence[Member], ensemble_digest: str) -> list[str]:
    """Return no flag if the weights were fitted on dev, which a record shows only in its digest."""
    recipe_digests, seeds = [member.recipe_digest for member in members], [member.seed for member in members]
    if ensemble_digest == compute_ensemble_digest(recipe_digests, seeds, None):
        return []
    return ["--weights", ",".join(_format_weights([member.weight for member in members]))]


def _format_weights(weights: list[float]) -> list[str]:
    """Return decimal strings, short ones if possible, that normalize to exactly `weights`.

    The digest covers every bit, and normalizing a second time can change the last one, so multiples are tried too.
    """
    for format_spec in (".4g", ""):
        for scale in range(1, _MAX_WEIGHT_SCALE + 1):
            texts = [format(weight * scale, format_spec) for weight in weights]
            if normalize_weights([float(text) for text in texts], len(texts)) == weights:
                return texts
    return [str(weight) for weight in weights]
