"""Open a teacher: a run, an ensemble or an exported model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError
from ...models.checkpoint_paths import EXPORT_FILE, MODEL_DIRECTORY, is_export
from ...models.config import find_member_checkpoints, has_weights
from ...models.export.config import DEFAULT_TOLERANCE, EXPORT_PACKAGES, GRAPH_FILE, ExportConfig, require_packages
from ..reporting.caveats import list_extra_data
from ..store.digests import compute_digest
from ..store.distillation import TeacherMetadata
from ..store.recipe_digests import compute_content_digest
from ..store.records import read_record
from ..store.run_store import has_record


@dataclass(frozen=True, slots=True)
class Teacher:
    """`digest` covers the weights at `path`. `trusted_models` may be imported to load them, if they are custom."""

    path: Path
    digest: str
    types: tuple[str, ...]
    metadata: TeacherMetadata
    extra_data: tuple[str, ...]
    trusted_models: tuple[str, ...]

    def check_types(self, corpus: Corpus) -> None:
        """Raise `InputError` if `corpus` has a type that the teacher lacks, and so would teach as no entity."""
        corpus_types = {entity_type for part in corpus.parts for entity_type in part.type_counts}
        if missing_types := sorted(corpus_types - set(self.types)):
            raise InputError(
                f"teacher={self.path} cannot predict {', '.join(missing_types)} of {corpus.name}: its types are "
                f"{', '.join(self.types)}. Use a teacher that was trained on these types, or --types or --rename."
            )

    def check_weights(self) -> None:
        """Raise `InputError` if the teacher is known only from its finished students."""
        if not has_weights(self.path):
            raise InputError(
                f"the student's finished runs have the teacher {self.path}, whose weights were deleted. "
                "Delete those runs and the teacher's to train them again, or use another --results."
            )

    def check_exportable(self) -> None:
        """Raise `InputError` unless `export_to_int8` applies to this teacher, and its packages are installed."""
        from .exports import find_exportable_checkpoint

        try:
            require_packages("an export", *EXPORT_PACKAGES)
            find_exportable_checkpoint(self.path)
        except InputError as error:
            raise InputError(f"teacher_int8: {error}") from None

    def export_to_int8(self, corpus: Corpus, cache_directory: Path, thread_count: int) -> Path:
        """Return the directory of the teacher's int8 export, which is created once, and checked on dev of `corpus`."""
        from filelock import FileLock

        from .exports import ToleranceError, export_run

        directory = cache_directory / f"{self.digest[:16]}-export"
        cache_directory.mkdir(exist_ok=True)
        with FileLock(directory.with_suffix(".lock")):
            try:
                if not is_export(directory):
                    export_run(self.path, directory, use_int8=True, corpus=corpus, threads=thread_count)
            except ToleranceError:
                raise InputError(
                    f"teacher={self.path} loses more than {DEFAULT_TOLERANCE} points of dev F1 in int8. Omit "
                    "teacher_int8, or pass the result of `zhner export --int8 --tolerance POINTS` as teacher."
                ) from None
        return directory


def open_teacher(path: Path, trusted_models: Sequence[str]) -> Teacher:
    """Load the teacher once, so that a damaged one is reported before any training."""
    from ...models.tagger import Tagger  # Only students pay for importing torch while planning.

    path = path.resolve()
    types = Tagger.load(path, "cpu", "auto" if is_export(path) else "fp32", model=trusted_models).types
    run_directory = path.parent if path.name == MODEL_DIRECTORY else path
    metadata, extra_data = TeacherMetadata(name=run_directory.name), []
    if has_record(run_directory):
        run = read_record(run_directory)
        seconds, inherited_seconds = run.cost.train_seconds, run.distillation.extra_seconds if run.distillation else 0
        metadata = TeacherMetadata(
            name=run.name,
            recipe_digest=run.recipe_digest,
            seed=run.seed,
            dev_f1=run.dev_f1,
            train_seconds=seconds and seconds + inherited_seconds,
        )
        extra_data = list_extra_data(run)
    elif is_export(path) and (source := (export := ExportConfig.read(path)).run):
        metadata = TeacherMetadata(
            name=source.name,
            recipe_digest=source.recipe_digest,
            seed=source.seed,
            dev_f1=export.check.export_f1 / 100 if export.check else None,
        )
        extra_data = source.extra_data
    return Teacher(path, compute_teacher_digest(path), types, metadata, tuple(extra_data), tuple(trusted_models))


def compute_teacher_digest(path: Path) -> str:
    """Return the digest of the export at `path`, or of its checkpoints and their weights in the ensemble."""
    if is_export(path):
        return compute_digest([compute_content_digest("teacher", path / name) for name in (EXPORT_FILE, GRAPH_FILE)])
    members = find_member_checkpoints(path)
    return compute_digest([[compute_content_digest("init_from", directory), weight] for directory, weight in members])
