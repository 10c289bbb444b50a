"""Error counts for one entity type or for all, recomputed from a system's stored predictions and the gold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain

from pydantic import BaseModel

from ...corpora.corpus import Corpus
from ..metrics.error_analysis import BUCKET_BOUNDS, Bucket, ErrorAnalysis, build_buckets, pool_analyses, pool_buckets
from ..metrics.precision_recall import Curve, compute_curves
from ..metrics.scoring import ERROR_KINDS
from ..store.analysis import read_analysis
from ..store.predictions import read_predictions, restore_predictions
from ..store.records import Record
from .error_cases import MARGINS, ClassifiedEntity, ErrorCase, Tally, read_error_cases
from .gold import select_gold

# The key in `Breakdown.kinds` of the sum over all kinds.
ALL_KINDS = "all"


class ConfusionCount(BaseModel):
    """A cell of the confusion matrix. A pair of a gold and a predicted entity counts once in `entities`."""

    gold: str
    predicted: str
    entities: int
    sentences: int | None


class MentionCount(BaseModel):
    """How often a mention with a type is missed, or is spurious: `entities` times, in `sentences` sentences.

    `other_errors` counts its errors of other kinds, and `total` all its occurrences on that side, gold or predicted.
    """

    text: str
    type: str
    entities: int
    sentences: int
    other_errors: int
    total: int


class Breakdown(BaseModel):
    """The test errors of the entities of `entity_type`, or of all entities if that is empty, summed over runs.

    `mentions` has the keys "missed" and "spurious", each by descending count. `curves` is keyed by type.
    """

    entity_type: str = ""
    kinds: dict[str, Tally]
    confusion: list[ConfusionCount]
    buckets: dict[str, list[Bucket]]
    mentions: dict[str, list[MentionCount]] = {}
    curves: dict[str, Curve] = {}

    @property
    def is_complete(self) -> bool:
        """False if it comes from `convert_stored_analysis`."""
        return self.kinds[ALL_KINDS].sentences is not None


def load_breakdown(runs: Sequence[Record], corpus_locations: Sequence[str] = ()) -> Breakdown:
    """Return the breakdown of one system's `runs` for all types, or their stored counts if the corpus is missing."""
    corpus = select_gold(runs[0], corpus_locations)
    if corpus is None:
        return convert_stored_analysis(pool_analyses([read_analysis(run.directory) for run in runs]))
    return build_breakdown(runs, corpus, [case for run in runs for case in read_error_cases(run, corpus.test)])


def build_breakdown(
    runs: Sequence[Record], corpus: Corpus, cases: Sequence[ErrorCase], entity_type: str = "", mention_limit: int = 10
) -> Breakdown:
    """Return the breakdown of `runs`, whose error cases on `corpus` are concatenated in `cases`."""
    run_predictions = [restore_predictions(read_predictions(run.directory, "test"), corpus.test) for run in runs]
    attributes, metadata = list(BUCKET_BOUNDS), runs[0].corpus
    if corpus.test_digest == metadata.test_digest and corpus.digest != metadata.digest:
        attributes.remove("training_frequency")  # This is not the training split that the runs saw.
    curves = compute_curves(corpus.test * len(runs), list(chain.from_iterable(run_predictions)))
    kinds = _count_entities(cases, entity_type, lambda entity: entity.kind)
    kinds |= _count_entities(cases, entity_type, lambda _: ALL_KINDS)
    cells = _count_entities(cases, entity_type, lambda entity: entity.cell)
    confusion = [
        ConfusionCount(
            gold=gold, predicted=predicted, entities=max(tally.gold, tally.predicted), sentences=tally.sentences
        )
        for (gold, predicted), tally in cells.items()
    ]
    return Breakdown(
        entity_type=entity_type,
        kinds={kind: kinds.get(kind, Tally()) for kind in (*ERROR_KINDS, ALL_KINDS)},
        confusion=sorted(confusion, key=lambda cell: -cell.entities),
        buckets=pool_buckets(
            [build_buckets(corpus, predictions, attributes, entity_type or None) for predictions in run_predictions]
        ),
        mentions={
            "missed": _rank_mentions([case.gold for case in cases], "missed", entity_type, mention_limit),
            "spurious": _rank_mentions([case.predicted for case in cases], "spurious", entity_type, mention_limit),
        },
        curves={name: curve for name, curve in curves.items() if entity_type in ("", name)},
    )


def convert_stored_analysis(analysis: ErrorAnalysis) -> Breakdown:
    """Return what `analysis` holds without the gold: no counts by type or of sentences, and a single margin."""
    gold_counts, predicted_counts = Counter(analysis.gold_kinds), Counter(analysis.predicted_kinds)
    kinds = {
        kind: Tally(gold=gold_counts[kind], predicted=predicted_counts[kind], sentences=None) for kind in ERROR_KINDS
    }
    kinds[ALL_KINDS] = Tally(gold=gold_counts.total(), predicted=predicted_counts.total(), sentences=None)
    margin = MARGINS["unpaired"]
    confusion = [
        ConfusionCount(
            gold=cell.gold or margin, predicted=cell.predicted or margin, entities=cell.count, sentences=None
        )
        for cell in analysis.confusion
    ]
    return Breakdown(kinds=kinds, confusion=confusion, buckets=analysis.buckets)


def _count_entities[Key: Hashable](
    cases: Iterable[ErrorCase], entity_type: str, get_key: Callable[[ClassifiedEntity], Key]
) -> dict[Key, Tally]:
    gold_counts, predicted_counts, sentence_counts = Counter[Key](), Counter[Key](), Counter[Key]()
    for case in cases:
        gold_keys, predicted_keys = (
            [get_key(entity) for entity in side if entity_type in ("", entity.type)]
            for side in (case.gold, case.predicted)
        )
        gold_counts.update(gold_keys)
        predicted_counts.update(predicted_keys)
        sentence_counts.update(dict.fromkeys(gold_keys + predicted_keys, 1))
    return {
        key: Tally(gold=gold_counts[key], predicted=predicted_counts[key], sentences=sentence_count)
        for key, sentence_count in sentence_counts.items()
    }


def _rank_mentions(
    sentence_entities: Sequence[Sequence[ClassifiedEntity]], kind: str, entity_type: str, limit: int
) -> list[MentionCount]:
    """Return the `limit` mentions that most often have `kind`, among one side's entities of each sentence."""
    occurrences: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for sentence_index, entities in enumerate(sentence_entities):
        for entity in entities:
            if (text := entity.text.strip()) and entity_type in ("", entity.type):
                occurrences[text, entity.type].append((sentence_index, entity.kind))
    mentions = [
        MentionCount(
            text=text,
            type=mention_type,
            entities=len(indices),
            sentences=len(set(indices)),
            other_errors=sum(other_kind not in (kind, "correct") for _, other_kind in items),
            total=len(items),
        )
        for (text, mention_type), items in occurrences.items()
        if (indices := [index for index, item_kind in items if item_kind == kind])
    ]
    return sorted(mentions, key=lambda mention: (-mention.entities, -mention.other_errors))[:limit]
