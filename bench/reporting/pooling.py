"""Pool the scores and costs of one system's runs over their seeds."""

from collections.abc import Sequence
from statistics import fmean

from pydantic import BaseModel

from ..metrics.scoring import Score, Scores
from ..metrics.seed_statistics import MeanAndStd, compute_mean_and_std
from ..store.records import Cost, Record

_ZERO_SCORE = Score(precision=0, recall=0, f1=0, support=0)


class TypeScores(BaseModel):
    """One entity type's scores over seeds. `support` is its gold entity count."""

    precision: MeanAndStd
    recall: MeanAndStd
    f1: MeanAndStd
    support: int


def pool_type_scores(seed_scores: Sequence[Scores]) -> dict[str, TypeScores]:
    entity_types = sorted({entity_type for scores in seed_scores for entity_type in scores.per_type})
    return {
        entity_type: pool_scores([scores.per_type.get(entity_type, _ZERO_SCORE) for scores in seed_scores])
        for entity_type in entity_types
    }


def pool_scores(scores: Sequence[Score]) -> TypeScores:
    return TypeScores(
        precision=compute_mean_and_std([score.precision for score in scores]),
        recall=compute_mean_and_std([score.recall for score in scores]),
        f1=compute_mean_and_std([score.f1 for score in scores]),
        support=scores[0].support,
    )


def average_costs(runs: Sequence[Record]) -> dict[str, float]:
    """Return the mean of each item of `flatten_cost` that every run has."""
    costs = [flatten_cost(run.cost) for run in runs]
    return {key: fmean(cost[key] for cost in costs) for key in costs[0] if all(key in cost for cost in costs)}


def flatten_cost(cost: Cost) -> dict[str, float]:
    """Return the numeric fields of `cost`, each phase as `PHASE_seconds`, and the phases' sum as `wall_seconds`."""
    values: dict[str, float] = {field: value for field, value in cost if isinstance(value, int | float)}
    if cost.phase_seconds:
        values |= {f"{phase}_seconds": seconds for phase, seconds in cost.phase_seconds.items()}
        values["wall_seconds"] = sum(cost.phase_seconds.values())
    return values
