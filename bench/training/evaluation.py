"""Evaluate a network on a split across all processes, each sentence exactly once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import fsum

from accelerate import Accelerator
from accelerate.utils import gather_object

from ...corpora.spans import Prediction, Sentence
from ...models.devices import upload
from ...models.tagger import BatchOutput, Tagger, order_predictions
from ...models.vocabulary import Ids
from ..metrics.scoring import Score, compute_score, count_matches


@dataclass(frozen=True, slots=True)
class Evaluation:
    """Identical on every process. `loss` is the mean over sentences, or 0 if it was not requested."""

    predictions: list[Prediction]
    micro: Score
    loss: float


class Evaluator:
    """Evaluates the same `sentences` after each epoch. It computes a loss only if it is given `type_counts`."""

    def __init__(
        self, accelerator: Accelerator, sentences: Sequence[Sentence], type_counts: Mapping[str, int] | None = None
    ) -> None:
        self.sentences = sentences
        self._type_counts = type_counts
        # Accelerate's data loaders would drop or repeat sentences to balance the ranks.
        self._shard_indices = range(accelerator.process_index, len(sentences), accelerator.num_processes)
        self._shard = [sentences[index] for index in self._shard_indices]
        # By the sentence indices of a batch, which are the same in every epoch.
        self._targets: dict[tuple[int, ...], Ids] = {}

    def evaluate(self, tagger: Tagger) -> Evaluation:
        results = tagger.map_batches(
            lambda output: (tagger.decode_batch(output), self._compute_loss(tagger, output)),
            [sentence.text for sentence in self._shard],
        )
        shard_predictions = order_predictions((predictions for predictions, _ in results), len(self._shard))
        shard_loss = fsum(loss for _, loss in results)
        ranks = gather_object([(list(zip(self._shard_indices, shard_predictions, strict=True)), shard_loss)])
        gathered = sorted((pair for pairs, _ in ranks for pair in pairs), key=lambda pair: pair[0])
        if [index for index, _ in gathered] != list(range(len(self.sentences))):
            raise RuntimeError("the processes did not predict each sentence exactly once")
        predictions = [prediction for _, prediction in gathered]
        micro = compute_score(count_matches(self.sentences, predictions).values())
        return Evaluation(predictions, micro, sum(loss for _, loss in ranks) / len(self.sentences))

    def _compute_loss(self, tagger: Tagger, output: BatchOutput) -> float:
        if self._type_counts is None:
            return 0.0
        head, key = tagger.networks[0].head, tuple(output.indices)
        if key not in self._targets:
            self._targets[key] = head.build_targets([self._shard[index] for index in key], self._type_counts)
        return head.compute_loss(output.scores[0], output.layout, upload(self._targets[key], tagger.device)).item()
