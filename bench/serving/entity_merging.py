"""Group mentions of one type into entities: by normalized form and, optionally, by suffix and edit distance."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import cn2an
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

_CHINESE_NUMERAL = re.compile("[零〇一二两三四五六七八九十][零〇一二两三四五六七八九十百千万亿]*")
_MAGNITUDE_CHARACTERS = frozenset("十百千万亿")
# A space is significant only between two ASCII letters or digits.
_INSIGNIFICANT_SPACE = re.compile(r"(?<![a-z0-9]) | (?![a-z0-9])")
_DIGIT_SEQUENCE = re.compile(r"\d+")

# Maps a normalized form, the cluster's key, to the counts of its surface forms.
_Clusters = dict[str, Counter[str]]


@dataclass(frozen=True, slots=True)
class MergeOptions:
    """The optional merging rules. docs/prediction.md has examples.

    A form merges with the same form plus one of `suffixes`. If `min_similarity` is set, two forms also merge when their
    normalized Levenshtein similarity reaches it and the Jaccard index of their character sets reaches `min_overlap`.
    """

    suffixes: Sequence[str] = ()
    min_similarity: float | None = None
    min_overlap: float = 0.7


@dataclass(frozen=True, slots=True)
class MergedEntity:
    """`forms` counts each surface form, most frequent first; `name` is the first of them, and `count` their total."""

    name: str
    type: str
    count: int
    forms: dict[str, int]


def merge_mentions(mention_counts: Mapping[tuple[str, str], int], options: MergeOptions) -> list[MergedEntity]:
    """Return the entities in descending order of count. The keys of `mention_counts` are (text, type) pairs."""
    clusters_by_type: dict[str, _Clusters] = defaultdict(lambda: defaultdict(Counter))
    for (text, entity_type), count in mention_counts.items():
        clusters_by_type[entity_type][normalize_mention(text)][text] += count
    suffixes = [normalize_mention(suffix) for suffix in options.suffixes]
    entities = []
    for entity_type, clusters in clusters_by_type.items():
        _merge_clusters(clusters, _match_suffixes(clusters, suffixes))
        if options.min_similarity is not None:
            _merge_clusters(clusters, _match_similar_keys(clusters, options.min_similarity, options.min_overlap))
        entities += [_build_entity(entity_type, form_counts) for form_counts in clusters.values()]
    return sorted(entities, key=lambda entity: (-entity.count, entity.type, entity.name))


def normalize_mention(text: str) -> str:
    """Apply NFKC and case folding, remove insignificant spaces, and convert Chinese numerals to digits."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    text = _INSIGNIFICANT_SPACE.sub("", text)
    return _CHINESE_NUMERAL.sub(lambda match: _convert_numeral(match[0]), text)


@lru_cache(maxsize=2**16)
def _convert_numeral(numeral: str) -> str:
    # Numerals such as 二〇〇八 and 零一 are converted digit by digit, which preserves leading zeros.
    if _MAGNITUDE_CHARACTERS.isdisjoint(numeral):
        return "".join(map(_convert_integer, numeral))
    return _convert_integer(numeral)


def _convert_integer(numeral: str) -> str:
    """Return the value of `numeral` in decimal digits, or `numeral` itself if cn2an cannot parse it."""
    try:
        return str(int(cast(Any, cn2an).cn2an(numeral, "normal")))
    except (ValueError, KeyError, IndexError):
        return numeral


def _build_entity(entity_type: str, form_counts: Counter[str]) -> MergedEntity:
    forms = sorted(form_counts, key=lambda form: (-form_counts[form], len(form), form))
    return MergedEntity(forms[0], entity_type, form_counts.total(), {form: form_counts[form] for form in forms})


def _merge_clusters(clusters: _Clusters, parents: Mapping[str, str]) -> None:
    """Move the cluster of each key of `parents` into that of its root ancestor, in place."""
    for key in parents:
        root = key
        while root in parents:
            root = parents[root]
        clusters[root].update(clusters.pop(key))


def _match_suffixes(keys: Collection[str], suffixes: Sequence[str]) -> dict[str, str]:
    """Map each key that ends in one of `suffixes` to its longest stem in `keys`.

    A stem with several suffixed forms is ambiguous and matches none: 吉林省 and 吉林市 cannot both be 吉林.
    """
    keys_by_stem: dict[str, list[str]] = defaultdict(list)
    for key in keys:
        stems = [key.removesuffix(suffix) for suffix in suffixes if suffix and key.endswith(suffix)]
        if longest_stem := max((stem for stem in stems if stem in keys), key=len, default=""):
            keys_by_stem[longest_stem].append(key)
    return {suffixed_keys[0]: stem for stem, suffixed_keys in keys_by_stem.items() if len(suffixed_keys) == 1}


def _match_similar_keys(clusters: _Clusters, min_similarity: float, min_overlap: float) -> dict[str, str]:
    """Map keys to their most similar representative, by leader clustering in descending order of count.

    A key that matches no representative becomes one. Only representatives are matched, so merges never chain.

    Candidates come from a prefix filter: two character sets whose Jaccard index reaches `min_overlap` must have a
    common character among the rarest few of each, so only those are indexed. An index key also has the form's digit
    sequences, so forms with different numbers are never compared.
    """
    character_frequencies = Counter(character for key in clusters for character in set(key))
    representative_index: dict[tuple[str, ...], list[str]] = defaultdict(list)
    parents = {}
    for key in sorted(clusters, key=lambda key: (-clusters[key].total(), key)):
        characters = sorted(set(key), key=lambda character: (character_frequencies[character], character))
        prefix_length = int(len(characters) * (1 - min_overlap) + 1e-9) + 1
        digit_sequences = _DIGIT_SEQUENCE.findall(key)
        index_keys = [(character, *digit_sequences) for character in characters[:prefix_length]]
        matches = [
            (similarity, clusters[candidate].total(), candidate)
            for index_key in index_keys
            for candidate, similarity in _find_similar(key, representative_index[index_key], min_similarity)
            if _has_min_overlap(set(key), set(candidate), min_overlap)
        ]
        if matches:
            _, _, parents[key] = max(matches)
        else:
            for index_key in index_keys:
                representative_index[index_key].append(key)
    return parents


def _has_min_overlap(first: set[str], second: set[str], min_overlap: float) -> bool:
    return len(first & second) >= min_overlap * len(first | second) - 1e-9


def _find_similar(key: str, candidates: Sequence[str], min_similarity: float) -> list[tuple[str, float]]:
    """Return (candidate, similarity) for each of `candidates` whose similarity to `key` reaches `min_similarity`."""
    cutoff = max(min_similarity - 1e-6, 0)
    matches = process.extract(
        key, candidates, scorer=Levenshtein.normalized_similarity, score_cutoff=cutoff, limit=None
    )
    return [(candidate, similarity) for candidate, similarity, _ in matches]
