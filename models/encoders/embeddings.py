"""Embeddings of each character, of the bigram that it starts, and of the lexicon's words that contain it."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from ..batch import Batch
from ..lexicon import SET_COUNT, Lexicon
from ..recipes import INITIAL_SCALE, Recipe
from ..vocabulary import BIGRAMS, CHARACTERS, WORDS, Vocabulary

# An optional float feature (N, embedding_width) that is added to a network's input embeddings.
PERTURBATION = "perturbation"
_WORD_EMBEDDING_SIZE = 16


class _EmbeddingTables(nn.Module):
    def __init__(self, tables: Iterable[Tensor]) -> None:
        super().__init__()
        self.tables = nn.ParameterList(tables)

    def copy_weights(self, state_dict: Mapping[str, Tensor]) -> None:
        """Load tables from before the vocabulary was extended. The rows of new entries are unchanged."""
        for name, table in self.state_dict().items():
            table[: len(state_dict[name])] = state_dict[name]


class CharacterEmbeddings(_EmbeddingTables):
    supports_capture = True

    def __init__(self, vocabulary: Vocabulary, recipe: Recipe) -> None:
        shapes = {CHARACTERS: (len(vocabulary.characters) + 1, recipe.embedding_size)}
        if vocabulary.bigrams is not None:
            shapes[BIGRAMS] = (len(vocabulary.bigrams) + 1, recipe.bigram_size)
        super().__init__(INITIAL_SCALE * torch.randn(shape) for shape in shapes.values())
        self.feature_names = list(shapes)
        self.width = self.embedding_width = sum(width for _, width in shapes.values())

    def forward(self, batch: Batch) -> Tensor:
        """Return the concatenated embeddings of the features, shape (N, width)."""
        embeddings = [
            table.index_select(0, batch.features[name])
            for name, table in zip(self.feature_names, self.tables, strict=True)
        ]
        hidden = torch.cat(embeddings, dim=1) if len(embeddings) > 1 else embeddings[0]
        return hidden + batch.features[PERTURBATION] if PERTURBATION in batch.features else hidden


class LexiconEmbeddings(_EmbeddingTables):
    """A word's embedding is the sum of its own and that of its class."""

    width = SET_COUNT * _WORD_EMBEDDING_SIZE

    def __init__(self, lexicon: Lexicon) -> None:
        row_counts = (len(lexicon.embedded_words) + 1, lexicon.class_count)
        # Zeros, so that a class that training never matches adds no noise.
        super().__init__(torch.zeros(row_count, _WORD_EMBEDDING_SIZE) for row_count in row_counts)

    def forward(self, batch: Batch) -> Tensor:
        """Return the mean embedding of each of a character's sets of words, concatenated. An empty set gives 0."""
        slots, (words, classes) = batch.features[WORDS], self.tables
        ids = slots.ravel()
        embeddings = words.index_select(0, ids // len(classes)) + classes.index_select(0, ids % len(classes))
        is_filled = slots > 0
        weights = is_filled / is_filled.sum(2, keepdim=True).clamp_min(1)
        return (embeddings.unflatten(0, slots.shape) * weights[..., None]).sum(2).flatten(1)
