"""What `Tagger` needs from the library that runs its models. Imports no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .config import ModelConfig
from .host_layout import HostLayout
from .span_decoding import ScoredSpans
from .vocabulary import Ids

if TYPE_CHECKING:
    from .ensemble import Ensemble
    from .network import Network


class Runtime(ABC):
    """One model or an ensemble, with one of `configs` for each. Only torch's runtime has `networks`.

    `device` is a `torch.device` or, without torch, the string "cpu". `types` and `max_span_width` are as in `Tagger`.
    """

    configs: list[ModelConfig]
    device: Any
    precision: str
    types: tuple[str, ...]
    max_span_width: int | None
    networks: "Sequence[Network]" = ()
    ensemble: "Ensemble | None" = None

    @property
    @abstractmethod
    def thread_count(self) -> int:
        """The number of CPU threads that it computes on."""

    @property
    @abstractmethod
    def parameter_count(self) -> int:
        """The number of weights, over all members."""

    @property
    @abstractmethod
    def max_batch_characters(self) -> int:
        """The number of characters, padding included, to score at once."""

    @abstractmethod
    def run_batches(self, process_batch: Callable[[int], None], batch_count: int) -> None:
        """Call `process_batch` with each index below `batch_count`, possibly on several threads at once."""

    @abstractmethod
    def compute_scores(self, features: Sequence[dict[str, Ids]], lengths: Ids) -> tuple[HostLayout, list[Any]]:
        """Return the layout of sentences of `lengths`, and each model's scores for its `features`."""

    @abstractmethod
    def decode_spans(self, scores: Sequence[Any], layout: Any) -> ScoredSpans:
        """Return the entities of each sentence, for a result of `compute_scores`."""
