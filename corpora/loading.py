"""Load a corpus by name, as a list of sentences, a `Corpus` or a `datasets.DatasetDict`."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from .corpus import Corpus
from .errors import InputError, build_unknown_name_error
from .formats.defects import TYPE_CASE_MISMATCH
from .formats.raw_sentence import RawSentence
from .garbage_collection import disable_garbage_collection
from .label_filter import MIN_UNLABELLED_RUN_LENGTH, LabelFilter, collect_types
from .segmentation import split_paragraph
from .sources import CorpusName, RawCorpus, locate_corpus, read_raw_corpus
from .spans import Sentence
from .splits import SPLITS, UNSPLIT, complete_splits, split_into_folds

if TYPE_CHECKING:
    from datasets import DatasetDict

log = logging.getLogger(__name__)

NO_FILTER = LabelFilter()


def read(name: CorpusName, format: str | None = None, *, split: str | None = None, **options: Any) -> list[Sentence]:
    """Return the labelled sentences of a file, a directory, a built-in corpus or a Hugging Face dataset.

    `format` overrides format detection. `split` selects one split; by default all sentences are returned in order.
    `options` are `types`, a list of the types to keep; `rename`, a dict; `unlabelled`, "keep" or "drop";
    `offsets`, an offset convention such as "utf-16,inclusive"; and `columns`, a dict such as `{"text": "body"}`.
    """
    label_filter = LabelFilter(**options)
    return get_sentences(read_raw_corpora([name], label_filter, format)[0], label_filter, split)


def load(name: CorpusName, **options: Any) -> "DatasetDict":
    """Return the `train`, `dev` and `test` splits, downloaded and verified if needed. `options` are as for `read`."""
    from .hf_dataset import build_dataset_dict  # Importing `datasets` takes seconds.

    return build_dataset_dict(load_corpus(name, LabelFilter(**options)))


def load_corpus(name: CorpusName, label_filter: LabelFilter = NO_FILTER, folds: int | None = None) -> Corpus:
    """Read the corpus `name`, and return it as `build_corpus` does."""
    return build_corpus(read_raw_corpora([name], label_filter)[0], label_filter, folds)


@disable_garbage_collection()
def read_raw_corpora(
    names: Sequence[CorpusName], label_filter: LabelFilter, format: str | None = None
) -> list[RawCorpus]:
    """Read each of `names` and log its defects. Each type that `label_filter` names must occur in at least one."""
    for name in names:
        locate_corpus(name)  # Report a misspelt name before any slow read.
    raw_corpora = [read_raw_corpus(name, format, options=label_filter) for name in names]
    splits = [sentences for raw_corpus in raw_corpora for sentences in raw_corpus.splits.values()]
    label_filter.check_type_names(collect_types(chain.from_iterable(splits)))
    for raw_corpus in raw_corpora:
        if not raw_corpus.built_in:
            for defect in raw_corpus.defects:
                log.warning("%s", defect)
    return raw_corpora


def get_sentences(raw_corpus: RawCorpus, label_filter: LabelFilter, split: str | None = None) -> list[Sentence]:
    """Return the sentences of `split` as a run would use them, or all sentences in order if `split` is None."""
    if split is not None and split not in SPLITS:
        raise build_unknown_name_error("split", split, SPLITS)
    splits = apply_label_filter(raw_corpus, label_filter)
    if split is None:
        return list(chain.from_iterable(splits.values()))
    splits = _rename_unsplit_to_train(splits)
    if "train" in splits:
        return _complete_splits_and_log(raw_corpus.name, splits)[split]
    if split not in splits:
        raise InputError(f"{raw_corpus.origin} has no {split} split")
    return splits[split]


def build_corpus(
    raw_corpus: RawCorpus, label_filter: LabelFilter, folds: int | None = None, *, needs_train: bool = True
) -> Corpus:
    """Return `raw_corpus` filtered and with all three splits, or divided into `folds` cross-validation folds.

    Unless `needs_train`, a corpus may have a test split and no training split. Its missing splits are then empty.
    """
    splits = _rename_unsplit_to_train(apply_label_filter(raw_corpus, label_filter))
    name, fold_corpora = raw_corpus.name, ()
    caveats = [raw_corpus.built_in.caveat] if raw_corpus.built_in else []
    if folds:
        fold_corpora = _build_folds(name, list(chain.from_iterable(splits.values())), folds)
        name = f"{name}-{folds}fold"
        caveats = [f"the pooled predictions of {folds}-fold cross-validation", *filter(None, caveats)]
        splits = {
            "train": [],
            "dev": [sentence for fold in fold_corpora for sentence in fold.dev],
            "test": [sentence for fold in fold_corpora for sentence in fold.test],
        }
    elif "test" in splits and "train" not in splits and not needs_train:
        splits = {"train": [], "dev": []} | splits
    else:
        if "train" not in splits:
            raise InputError(f"{raw_corpus.origin} has no training split. Add a file with a name such as train.txt.")
        if "dev" in splits and "test" not in splits:
            caveats.append("tested on its dev set, since it has no labelled test set")
        splits = _complete_splits_and_log(name, splits)
    return Corpus(
        name=name,
        train=splits["train"],
        dev=splits["dev"],
        test=splits["test"],
        caveat="; ".join(caveats),
        origin=raw_corpus.origin,
        label_filter=label_filter,
        defects=raw_corpus.defects,
        folds=fold_corpora,
    )


@disable_garbage_collection()
def apply_label_filter(raw_corpus: RawCorpus, label_filter: LabelFilter) -> dict[str, list[Sentence]]:
    """Return the filtered splits of `raw_corpus`. A sentence without an ID gets its index within its split."""
    splits = {}
    for split, raw_sentences in raw_corpus.splits.items():
        if split == "test" and "train" in raw_corpus.splits and _is_unlabelled_split(raw_sentences):
            log.warning("%s has no labels, so it is not used as a test set", raw_sentences[0].source)
            continue
        sentences: Iterable[Sentence] = raw_sentences
        if not raw_corpus.built_in:
            sentences = label_filter.filter_sentences(raw_sentences)
        elif raw_corpus.built_in.has_paragraphs:
            sentences = chain.from_iterable(map(split_paragraph, raw_sentences))
        splits[split] = [
            Sentence(
                sentence.text,
                label_filter.filter_spans(sentence.entities),
                sentence.id or str(index),
                sentence.document,
            )
            for index, sentence in enumerate(sentences)
        ]
    return splits if raw_corpus.built_in else _unify_type_spellings(raw_corpus.origin, splits)


def _unify_type_spellings(origin: str, splits: dict[str, list[Sentence]]) -> dict[str, list[Sentence]]:
    """Give the types that differ only in letter case between files their first spelling, as a reader does in one."""
    types = dict.fromkeys(span.type for sentence in chain(*splits.values()) for span in sentence.entities)
    spellings = {entity_type.lower(): entity_type for entity_type in reversed(types)}
    renames = {name: spellings[name.lower()] for name in types if name != spellings[name.lower()]}
    if not renames:
        return splits
    log.warning("%s: %s (%s)", origin, TYPE_CASE_MISMATCH, ", ".join(map(" as ".join, renames.items())))
    rename_spans = LabelFilter(rename=renames).filter_spans
    return {
        split: [replace(sentence, entities=rename_spans(sentence.entities)) for sentence in sentences]
        for split, sentences in splits.items()
    }


def _is_unlabelled_split(sentences: Sequence[RawSentence]) -> bool:
    if collect_types(sentences):
        return False
    return len(sentences) >= MIN_UNLABELLED_RUN_LENGTH or not any(sentence.is_labelled for sentence in sentences)


def _build_folds(name: str, sentences: Sequence[Sentence], fold_count: int) -> tuple[Corpus, ...]:
    folds = []
    for fold_number, fold_splits in enumerate(split_into_folds(sentences, fold_count), 1):
        splits = _complete_splits_and_log(f"{name}, fold {fold_number}", fold_splits)
        folds.append(Corpus(name, splits["train"], splits["dev"], splits["test"]))
    return tuple(folds)


def _complete_splits_and_log(name: str, splits: Mapping[str, list[Sentence]]) -> dict[str, list[Sentence]]:
    completed_splits = complete_splits(splits)
    dropped_count = sum(map(len, splits.values())) - sum(map(len, completed_splits.values()))
    if dropped_count:
        log.info("%s: %d sentences of held-out documents also occur in train, and were dropped", name, dropped_count)
    return completed_splits


def _rename_unsplit_to_train(splits: Mapping[str, list[Sentence]]) -> dict[str, list[Sentence]]:
    return {"train" if split == UNSPLIT else split: sentences for split, sentences in splits.items()}
