"""The training split as flat arrays. An epoch's order and augmentation depend only on (seed, epoch)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ...corpora.spans import Sentence, flatten_spans
from ...models.batch import Batch
from ...models.heads.base import Head
from ...models.host_layout import concatenate_ranges
from ...models.recipes import Recipe
from ...models.vocabulary import Ids, Vocabulary, to_code_points
from .batching import batch_by_length


class Mentions(NamedTuple):
    """The non-overlapping entities, sorted by `groups`. A group has one type and the same targets."""

    groups: Ids
    lengths: Ids
    starts: Ids


@dataclass(frozen=True, slots=True)
class TrainingDataset:
    """`starts` and `lengths` locate the sentences in the other arrays, which have one row for each character.

    `code_points` is the text before augmentation.
    """

    vocabulary: Vocabulary
    code_points: Ids
    features: Mapping[str, Ids]
    targets: Ids
    starts: Ids
    lengths: Ids
    mentions: Mentions

    @classmethod
    def from_sentences(
        cls, sentences: Sequence[Sentence], vocabulary: Vocabulary, head: Head, type_counts: Mapping[str, int]
    ) -> Self:
        """Encode the nonempty `sentences`."""
        sentences = [sentence for sentence in sentences if sentence.text]
        lengths = np.array([len(sentence.text) for sentence in sentences], np.int64)
        starts = np.cumsum(lengths) - lengths
        code_points = to_code_points([sentence.text for sentence in sentences])
        features = vocabulary.encode_code_points(code_points, lengths)
        targets = head.build_targets(sentences, type_counts)
        mentions = _index_mentions(sentences, starts, targets, type_counts, head.learns_overlaps)
        return cls(vocabulary, code_points, features, targets, starts, lengths, mentions)

    def prepare_epoch(self, seed: int, epoch: int, recipe: Recipe) -> tuple[Self, list[Ids]]:
        """Return the augmented dataset, and every sentence index once in shuffled batches of similar lengths."""
        generator = np.random.default_rng([seed, epoch])
        batches = batch_by_length(self.lengths, recipe.batch_size, generator)
        is_masked = generator.random(len(self.targets), np.float32) < recipe.unknown_rate
        code_points, swap_boundaries = self._swap_mentions(recipe.swap_rate, generator)
        features = self.vocabulary.encode_code_points(code_points, self.lengths, is_masked, swap_boundaries)
        return replace(self, features=features), [batches[index] for index in generator.permutation(len(batches))]

    def get_batch(self, sentence_indices: Ids) -> Batch:
        lengths = self.lengths[sentence_indices]
        rows = concatenate_ranges(self.starts[sentence_indices], lengths)
        return Batch.from_arrays({name: ids[rows] for name, ids in self.features.items()}, lengths, self.targets[rows])

    def _swap_mentions(self, rate: float, generator: np.random.Generator) -> tuple[Ids, Ids]:
        """Replace a fraction `rate` of the mentions by others of their group, which keeps every target valid.

        Return the new code points, and the start and end offsets of the replaced mentions.
        """
        is_selected = generator.random(len(self.mentions.groups)) < rate
        groups, lengths, starts = (column[is_selected] for column in self.mentions)
        group_starts = np.searchsorted(self.mentions.groups, groups, "left")
        group_ends = np.searchsorted(self.mentions.groups, groups, "right")
        source_starts = self.mentions.starts[generator.integers(group_starts, group_ends)]
        code_points = self.code_points.copy()
        code_points[concatenate_ranges(starts, lengths)] = self.code_points[concatenate_ranges(source_starts, lengths)]
        return code_points, np.concatenate([starts, starts + lengths])


def _index_mentions(
    sentences: Sequence[Sentence], starts: Ids, targets: Ids, type_counts: Mapping[str, int], learns_overlaps: bool
) -> Mentions:
    group_ids: dict[tuple[str, bytes], int] = {}
    rows = []
    for offset, sentence in zip(starts.tolist(), sentences, strict=True):
        # Replacing a mention that begins or ends inside another learned entity would corrupt that entity.
        learned_spans = sentence.entities if learns_overlaps else ()
        inner_offsets = {index for span in learned_spans for index in range(span.start + 1, span.end)}
        for span in flatten_spans(sentence.entities, type_counts):
            if inner_offsets.isdisjoint((span.start, span.end)):
                group = span.type, targets[offset + span.start : offset + span.end].tobytes()
                rows.append((group_ids.setdefault(group, len(group_ids)), span.end - span.start, offset + span.start))
    return Mentions(*np.array(sorted(rows), np.int64).reshape(-1, 3).T.copy())
