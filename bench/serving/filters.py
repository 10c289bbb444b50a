"""Filter predicted entities by type and confidence."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from ...corpora.errors import build_unknown_name_error
from ...corpora.spans import Prediction

# The key of the threshold for the types that a mapping does not name.
OTHER_TYPES = "*"
# One threshold for all entity types, or a threshold by type.
MinConfidence = float | Mapping[str, float]


@dataclass(frozen=True, slots=True)
class EntityFilter:
    """Keeps the entities whose type is a key of `thresholds`, and whose confidence is at least its value."""

    thresholds: Mapping[str, float]

    @classmethod
    def from_options(
        cls, model_types: Collection[str], requested_types: Collection[str] | None, min_confidence: MinConfidence
    ) -> Self:
        """Raise InputError for a type that is not in `model_types`. `requested_types=None` requests all of them."""
        thresholds = dict(min_confidence) if isinstance(min_confidence, Mapping) else {OTHER_TYPES: min_confidence}
        default_threshold = thresholds.pop(OTHER_TYPES, 0.0)
        for entity_type in (*(requested_types or ()), *thresholds):
            if entity_type not in model_types:
                raise build_unknown_name_error("entity type", entity_type, model_types)
        kept_types = model_types if requested_types is None else requested_types
        return cls({entity_type: thresholds.get(entity_type, default_threshold) for entity_type in kept_types})

    def apply(self, prediction: Prediction) -> Prediction:
        """Return `prediction` without the entities that this filter rejects."""
        entities = [
            entity
            for entity in prediction.entities
            if entity.type in self.thresholds and entity.confidence >= self.thresholds[entity.type]
        ]
        if len(entities) == len(prediction.entities):
            return prediction
        return Prediction(prediction.text, tuple(entities))
