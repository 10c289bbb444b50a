"""Find the test sentences that a checkpoint trained on, and refuse to learn from such a checkpoint."""

from collections.abc import Sequence
from itertools import compress, count
from pathlib import Path

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError
from ...models.checkpoint_paths import is_export
from ...models.config import find_member_checkpoints
from ..store.leaks import Leak, LeakSource
from ..store.text_hashes import TextHashes


def read_checkpoint_hashes(checkpoint: str | Path) -> TextHashes:
    """Return the hashes of the training text of a run, a checkpoint or an export, or no hashes for ""."""
    if checkpoint and is_export(checkpoint):
        return TextHashes.read(Path(checkpoint).expanduser())
    members = find_member_checkpoints(checkpoint) if checkpoint else []
    return merge_hashes([TextHashes.read(directory) for directory, weight in members if weight])


def merge_hashes(parts: Sequence[TextHashes]) -> TextHashes:
    hashes = frozenset[int]().union(*(part.hashes for part in parts))
    return TextHashes(hashes, all(part.is_complete for part in parts))


def check_checkpoint_leak(source: LeakSource, checkpoint: str, corpus: Corpus, allow_leaks: bool) -> Leak:
    """Return the test sentences of `corpus` that `checkpoint`, the value of the recipe key `source`, trained on.

    Text that the run itself trains on is not the checkpoint's leak. Any other raises `InputError` unless `allow_leaks`.
    """
    hashes = read_checkpoint_hashes(checkpoint)
    is_leaked = []
    for part in corpus.parts:
        train_hashes = TextHashes().with_sentences(part.train)
        is_leaked += [hashes.contains(sentence) and not train_hashes.contains(sentence) for sentence in part.test]
    leak = Leak.from_indices(source, compress(count(), is_leaked), hashes.is_complete)
    if leak.sentence_count and not allow_leaks:
        raise InputError(
            f"{source}={checkpoint} trained on {leak.sentence_count:,} of the {len(corpus.test):,} test sentences of "
            f"{corpus.name}, which would inflate the score. Use another checkpoint, or pass --allow-leaks to train "
            "anyway and mark the score."
        )
    return leak
