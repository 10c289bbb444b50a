"""Export a run to ONNX, and keep the result only if it is as accurate on the dev split."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError
from ...corpora.loading import load_corpus
from ...corpora.storage import PARTIAL_PREFIX, sync_to_disk
from ...models.checkpoint_paths import EXPORT_FILE
from ...models.config import ModelConfig, find_member_checkpoints
from ...models.export.config import (
    DEFAULT_TOLERANCE,
    EXPORT_PACKAGES,
    DevCheck,
    ExportConfig,
    SourceRun,
    require_packages,
)
from ...models.tagger import Tagger
from ..console import check_directory_writable
from ..metrics.scoring import score
from ..reporting.caveats import list_extra_data
from ..reporting.gold import require_gold
from ..store.records import Record, read_record
from ..store.run_store import has_record
from ..store.text_hashes import TextHashes

log = logging.getLogger(__name__)


class ToleranceError(InputError):
    """An export's dev F1 is below its run's by more than the tolerance."""


def export_run(
    path: str | Path,
    output_directory: str | Path,
    *,
    use_int8: bool = False,
    tolerance: float = DEFAULT_TOLERANCE,
    corpus: Corpus | str | None = None,
    threads: int | None = None,
) -> ExportConfig:
    """Export the run or checkpoint at `path` to `output_directory`, which must be new or empty.

    Raises `ToleranceError`, and writes nothing, if the dev F1 falls by more than `tolerance` points out of 100.
    `corpus` defaults to the run's, and is required if that has moved or if `path` is a checkpoint without its run.
    """
    require_packages("export", *EXPORT_PACKAGES)
    checkpoint = find_exportable_checkpoint(path)
    run = read_record(checkpoint.parent) if has_record(checkpoint.parent) else None
    with _stage_directory(Path(output_directory).expanduser().resolve()) as directory:
        corpus = corpus if isinstance(corpus, Corpus) else _load_dev_corpus(path, run, corpus)
        from ...models.checkpoints import load_checkpoint
        from ...models.export.writer import write_export

        log.info("exporting %s", path)
        config = write_export(load_checkpoint(checkpoint), directory, use_int8)
        log.info("checking it on %s dev sentences of %s", f"{len(corpus.dev):,}", corpus.name)
        config.run, config.check = (
            _describe_run(run),
            _compare_on_dev(checkpoint, directory, corpus, tolerance, threads),
        )
        if not config.check.run_f1:
            log.warning("the run's dev F1 on %s is 0, so the check cannot detect a loss", corpus.name)
        if round(config.check.run_f1 - config.check.export_f1, 9) > tolerance:
            raise ToleranceError(
                f"the export's dev F1 is {config.check.export_f1:.2f} and the run's is {config.check.run_f1:.2f}, a "
                f"loss of more than --tolerance {tolerance:g}, so nothing was written."
                + (" Export without --int8, or raise the tolerance." if use_int8 else "")
            )
        config.write(directory)
        TextHashes.read(checkpoint).write(directory)
    return config


def find_exportable_checkpoint(path: str | Path) -> Path:
    """Return the one checkpoint at `path`. Raises `InputError` for an ensemble or a custom class."""
    members = find_member_checkpoints(path)
    checkpoint = members[0][0]
    if len(members) > 1:
        raise InputError(f"{path} is an ensemble of {len(members)} models, which cannot be exported. Export a member.")
    if classes := ModelConfig.read(checkpoint).recipe.custom_classes:
        raise InputError(f"{path} has the custom class {classes[0]}. Only built-in encoders and heads can be exported.")
    return checkpoint.resolve()


def _load_dev_corpus(path: str | Path, run: Record | None, location: str | None) -> Corpus:
    if run:
        return require_gold(run, [location] if location else [])
    if not location:
        raise InputError(f"{path} is a checkpoint without its run. Pass --corpus, whose dev split checks the export.")
    return load_corpus(location)


def _describe_run(run: Record | None) -> SourceRun | None:
    return run and SourceRun(
        name=run.name,
        seed=run.seed,
        recipe_digest=run.recipe_digest,
        corpus=run.corpus.name,
        corpus_digest=run.corpus.digest,
        extra_data=list_extra_data(run),
    )


def _compare_on_dev(checkpoint: Path, export: Path, corpus: Corpus, tolerance: float, threads: int | None) -> DevCheck:
    texts = [sentence.text for sentence in corpus.dev]
    expected = Tagger.load(checkpoint, "auto", "fp32", threads=threads).predict(texts)
    actual = Tagger.load(export, threads=threads).predict(texts)
    return DevCheck(
        corpus=corpus.name,
        sentences=len(texts),
        changed_sentences=sum(
            [entity.key for entity in first.entities] != [entity.key for entity in second.entities]
            for first, second in zip(expected, actual, strict=True)
        ),
        run_f1=100 * score(corpus.dev, expected).micro.f1,
        export_f1=100 * score(corpus.dev, actual).micro.f1,
        tolerance=tolerance,
    )


@contextmanager
def _stage_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a temporary directory, whose files move to `output_directory` if the block succeeds.

    An existing `output_directory` is kept, since it may be a mount point or the working directory.
    """
    is_new = not output_directory.exists()
    check_directory_writable(output_directory)
    if not is_new and any(output_directory.iterdir()):
        raise InputError(f"--output {output_directory} exists, and is not an empty directory. Choose another.")
    directory = output_directory / f"{PARTIAL_PREFIX}export"
    try:
        directory.mkdir(parents=True)
        try:
            yield directory
            sync_to_disk(directory)
            # EXPORT_FILE marks a complete export, so it is moved last.
            for path in sorted(directory.iterdir(), key=lambda path: path.name == EXPORT_FILE):
                path.rename(output_directory / path.name)
        finally:
            shutil.rmtree(directory)
            if is_new and not any(output_directory.iterdir()):
                output_directory.rmdir()
    except OSError as error:
        raise InputError(f"cannot write {output_directory}: {error.strerror}") from error
