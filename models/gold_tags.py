"""Convert gold entities to tag ids. Imports no kernel, so that the speed baselines do not load any."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from ..corpora.schemes import TagSet
from ..corpora.spans import Sentence, flatten_spans
from .vocabulary import Ids


def encode_gold_tags(sentences: Sequence[Sentence], tagset: TagSet, type_counts: Mapping[str, int]) -> Ids:
    """Return the concatenated gold tag ids. Types outside `tagset` are dropped, and then overlaps are resolved."""
    paths = (
        tagset.encode(
            flatten_spans([span for span in sentence.entities if span.type in tagset.types], type_counts),
            len(sentence.text),
        )
        for sentence in sentences
    )
    return np.fromiter(chain.from_iterable(paths), np.int64)
