"""Create missing splits and cross-validation folds. They depend on the text only, not on a seed or the file order."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from hashlib import sha256

from .errors import InputError
from .spans import Sentence

SPLITS = ("train", "dev", "test")
# The key of the sentences of a corpus that defines no splits.
UNSPLIT = ""
# With fewer documents, a 10% split by document is too coarse, so the corpus is split by sentence.
MIN_DOCUMENTS = 30


def complete_splits(existing_splits: Mapping[str, Sequence[Sentence]]) -> dict[str, list[Sentence]]:
    """Return the train, dev and test splits, creating those that `existing_splits` lacks.

    Train alone is split 8:1:1. Without a test split, dev becomes test. A missing dev split is then 5% of train.
    """
    splits = {split: list(sentences) for split, sentences in existing_splits.items()}
    if "dev" in splits and "test" not in splits:
        splits["test"] = splits.pop("dev")
    if "test" not in splits:
        splits = _hold_out_splits(splits["train"], {"test": 0.1, "dev": 0.1})
    elif "dev" not in splits:
        splits |= _hold_out_splits(splits["train"], {"dev": 0.05})
    return {split: splits[split] for split in SPLITS}


def split_into_folds(sentences: Sequence[Sentence], fold_count: int) -> list[dict[str, list[Sentence]]]:
    """Return the train and test splits of `fold_count` folds.

    Each sentence is in exactly one test split. A train split has the sentences whose text is not in its test split.
    """
    group_keys = _compute_group_keys(sentences)
    group_sizes = Counter(group_keys)
    if not 2 <= fold_count <= len(group_sizes):
        raise InputError(
            f"folds={fold_count} must be from 2 to {len(group_sizes)}, the number of distinct sentences or documents"
        )
    fold_sizes, fold_by_key = [0] * fold_count, {}
    for key, group_size in sorted(group_sizes.items()):
        smallest_fold = fold_sizes.index(min(fold_sizes))
        fold_by_key[key] = smallest_fold
        fold_sizes[smallest_fold] += group_size
    folds = []
    for fold_index in range(fold_count):
        test = [sentence for sentence, key in zip(sentences, group_keys, strict=True) if fold_by_key[key] == fold_index]
        test_texts = {sentence.text for sentence in test}
        folds.append({"train": [sentence for sentence in sentences if sentence.text not in test_texts], "test": test})
    return folds


def _hold_out_splits(sentences: Sequence[Sentence], fractions: Mapping[str, float]) -> dict[str, list[Sentence]]:
    """Fill each split in `fractions` with that fraction of `sentences`, in order, and leave the rest in train."""
    group_keys = _compute_group_keys(sentences)
    capacities = {split: fraction * len(sentences) for split, fraction in fractions.items()}
    split_by_key = {}
    for key, group_size in sorted(Counter(group_keys).items()):
        split = next((split for split, capacity in capacities.items() if capacity > 0), "train")
        split_by_key[key] = split
        if split in capacities:
            capacities[split] -= group_size
    assignments = [(sentence, split_by_key[key]) for sentence, key in zip(sentences, group_keys, strict=True)]
    # Bylines and datelines repeat across documents, and a sentence in train must not be evaluated on.
    train_texts = {sentence.text for sentence, split in assignments if split == "train"}
    splits: dict[str, list[Sentence]] = {split: [] for split in ("train", *fractions)}
    for sentence, split in assignments:
        if split == "train" or sentence.text not in train_texts:
            splits[split].append(sentence)
    return splits


def _compute_group_keys(sentences: Sequence[Sentence]) -> list[bytes]:
    """Return a key for each sentence: the hash of its document's text, or else of the sentence's text.

    Sentences with equal keys stay in one split, and groups are assigned to splits in key order.
    """
    texts_by_document: dict[str, list[str]] = defaultdict(list)
    for sentence in sentences:
        texts_by_document[sentence.document].append(sentence.text)
    document_keys = {
        document: _hash_text("\n".join(texts)) for document, texts in texts_by_document.items() if document
    }
    if len(document_keys) < MIN_DOCUMENTS:
        document_keys = {}
    return [document_keys.get(sentence.document) or _hash_text(sentence.text) for sentence in sentences]


def _hash_text(text: str) -> bytes:
    return sha256(text.encode()).digest()
