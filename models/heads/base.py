"""The interface of a head. N is the number of rows in a batch, one for each character."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pydantic import JsonValue
from torch import Tensor, nn

from ...corpora.spans import Sentence
from ..batch import Layout
from ..export.config import Decoding
from ..recipes import Recipe
from ..span_decoding import ScoredSpans as ScoredSpans
from ..vocabulary import Ids


class ParameterGroup(NamedTuple):
    """Parameters with one peak learning rate. Weight decay applies to their matrices if `use_weight_decay`."""

    parameters: list[nn.Parameter]
    learning_rate: float
    use_weight_decay: bool = True


class Head(nn.Module, ABC):
    """Scores and targets have one row for each character, so batching, sharding and padding work for any head."""

    # Whether the targets keep entities that overlap. Otherwise they hold the result of `flatten_spans`.
    learns_overlaps = False
    # The number of characters in the widest entity that the head can predict, or None if there is no limit.
    max_width: int | None = None

    def __init__(self, input_width: int, labels: Sequence[str], recipe: Recipe) -> None:
        """`labels` is a result of `build_labels`, possibly read from a checkpoint."""
        super().__init__()
        self.recipe = recipe

    @staticmethod
    @abstractmethod
    def build_labels(types: Iterable[str], recipe: Recipe) -> list[str]:
        """Return the names of the output classes for the entity `types`."""

    @staticmethod
    def infer_options(sentences: Sequence[Sentence], recipe: Recipe) -> dict[str, JsonValue]:
        """Return further keyword arguments of the constructor for the training `sentences`. Checkpoints store them."""
        return {}

    @property
    @abstractmethod
    def types(self) -> tuple[str, ...]:
        """The entity types that the head can predict."""

    @property
    def lookahead(self) -> int:
        """How many of the following characters a row's scores describe. They must be in the window that keeps it."""
        return 0

    @property
    def supports_capture(self) -> bool:
        """Whether `compute_training_loss` transfers nothing between the host and the device."""
        return True

    @abstractmethod
    def forward(self, hidden: Tensor, layout: Layout) -> Tensor:
        """Map `hidden` (N, input_width) to float32 scores (N, ...)."""

    @abstractmethod
    def build_targets(self, sentences: Sequence[Sentence], type_counts: Mapping[str, int]) -> Ids:
        """Return the targets (N, ...) of the concatenated `sentences`, whose entities may overlap or be of any type.

        `type_counts` has the number of training entities of each type.
        """

    @abstractmethod
    def compute_loss(self, scores: Tensor, layout: Layout, targets: Tensor) -> Tensor:
        """Return the negative log-likelihood of `targets`, summed over the sentences. `IGNORE_INDEX` marks padding."""

    def compute_training_loss(self, scores: Tensor, layout: Layout, targets: Tensor) -> Tensor:
        """Return `compute_loss` with any terms that apply only in training. It may modify `scores`."""
        return self.compute_loss(scores, layout, targets)

    @abstractmethod
    def decode_spans(self, scores: Tensor, layout: Layout) -> ScoredSpans:
        """Return the entities of each sentence, sorted by start."""

    def describe_decoding(self) -> Decoding:
        """Return the data from which an exported model repeats `decode_spans` without torch."""
        raise NotImplementedError(f"{type(self).__name__} cannot be exported")

    def merge_windows(self, scores: Tensor, kept_rows: Tensor) -> Tensor:
        """Reduce the `scores` of overlapping windows to one row for each character, those at `kept_rows`."""
        return scores.index_select(0, kept_rows)

    def get_parameter_groups(self) -> list[ParameterGroup]:
        """Return every parameter once, in module order."""
        return [ParameterGroup(list(self.parameters()), self.recipe.lr)]

    @abstractmethod
    def copy_weights(self, source: "Head") -> None:
        """Copy the weights of `source` that apply to this head's labels. `source` may be of another class."""
