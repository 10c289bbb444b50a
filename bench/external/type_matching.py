"""Match an external system's entity types with those of a corpus."""

import shlex
from collections.abc import Collection, Iterable
from dataclasses import replace

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError
from ...corpora.label_filter import LabelFilter
from ...corpora.spans import ExternalPrediction, Prediction, Span

# The usual names of three types, most general first. They are only ever suggested, never applied.
_SYNONYM_GROUPS = (
    ("per", "person", "per.nam", "name", "nr", "nh", "人名", "人物"),
    ("loc", "location", "loc.nam", "address", "gpe", "gpe.nam", "ns", "地名", "地点"),
    ("org", "organization", "organisation", "org.nam", "company", "government", "nt", "ni", "机构", "机构名", "组织"),
)


def list_corpus_types(corpus: Corpus) -> list[str]:
    """Return the sorted entity types of all splits."""
    return sorted({span.type for split in corpus.splits.values() for sentence in split for span in sentence.entities})


def widen_types(label_filter: LabelFilter) -> LabelFilter:
    """Add the new name of each of `label_filter.types`, which a system may predict although the corpus has the old."""
    if label_filter.types is None:
        return label_filter
    new_types = (label_filter.rename.get(name, name) for name in label_filter.types)
    return label_filter.model_copy(update={"types": (*label_filter.types, *new_types)})


def find_ignored_types(
    name: str, system_types: Iterable[str], corpus_types: Collection[str], label_filter: LabelFilter
) -> list[str]:
    """Return the system's types, after `label_filter`, that are not among `corpus_types` and so cannot be scored.

    Raises `InputError` with the `--rename` to use if no type matches, or if one appears to differ only in name.
    """
    new_types = {old: new for old in sorted(system_types) if (new := label_filter.map_type(old))}
    unmatched_types = [old for old, new in new_types.items() if new not in corpus_types]
    renames = {old: new for old in unmatched_types if (new := _find_synonym(new_types[old], corpus_types))}
    if not renames and len(unmatched_types) < len(new_types):
        return sorted({new_types[old] for old in unmatched_types})
    pairs = renames or dict.fromkeys(unmatched_types or sorted(system_types), "TYPE")
    flag = shlex.quote(",".join(map("=".join, (label_filter.rename | pairs).items())))
    raise InputError(
        f"{name} predicts {', '.join(pairs)}, but the corpus has only {', '.join(sorted(corpus_types))}. "
        f"Pass --rename {flag} to match them, or list the types to score with --types."
    )


def convert_prediction(
    prediction: Prediction | ExternalPrediction, label_filter: LabelFilter, ignored_types: Collection[str]
) -> Prediction | ExternalPrediction:
    """Apply `label_filter` to `prediction`, remove `ignored_types`, and merge the entities that become equal."""

    def map_type(entity_type: str) -> str | None:
        new_type = label_filter.map_type(entity_type)
        return None if new_type in ignored_types else new_type

    spans: Iterable[Span] = prediction.entities
    renamed_spans = sorted(replace(span, type=new_type) for span in spans if (new_type := map_type(span.type)))
    prediction = replace(prediction, entities=tuple({span.key: span for span in renamed_spans}.values()))
    if isinstance(prediction, ExternalPrediction):
        return replace(prediction, unmatchable_types=tuple(filter(None, map(map_type, prediction.unmatchable_types))))
    return prediction


def _find_synonym(entity_type: str, corpus_types: Collection[str]) -> str | None:
    types_by_lowercase = {corpus_type.lower(): corpus_type for corpus_type in corpus_types}
    synonyms = next((group for group in _SYNONYM_GROUPS if entity_type.lower() in group), ())
    candidates = (types_by_lowercase.get(name) for name in (entity_type.lower(), *synonyms))
    return next(filter(None, candidates), None)
