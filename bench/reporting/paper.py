"""The data of a paper's table: leaderboards side by side, with groups of types and published scores."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from pydantic import BaseModel, field_serializer

from ...corpora.catalog import CORPORA
from ...corpora.errors import InputError, build_unknown_name_error
from .leaderboard import Leaderboard, get_published_scores
from .literature import PublishedScore
from .significance import GroupScore, compare_on_types

# Maps a group's name to its entity types, each of which may have `*` and `?` wildcards.
GroupPatterns = Mapping[str, Sequence[str]]


class TypeGroup(BaseModel):
    """The micro F1 over the entities of `types`. `scores` is keyed by entry label."""

    types: list[str]
    scores: dict[str, GroupScore]


class PaperSection(BaseModel):
    """One corpus's columns. `groups` is keyed by group name."""

    leaderboard: Leaderboard
    groups: dict[str, TypeGroup] = {}
    literature: list[PublishedScore] = []

    @field_serializer("literature")
    def _serialize_literature(self, scores: list[PublishedScore]) -> list[dict[str, str | float]]:
        """Name the fields, and make `f1` a fraction like every other score in JSON."""
        return [{"system": system, "f1": round(f1 / 100, 6), **citation._asdict()} for system, f1, citation in scores]


def build_paper_sections(
    boards: Sequence[Leaderboard], group_patterns: GroupPatterns | None = None, includes_literature: bool = False
) -> list[PaperSection]:
    """Return a section for each of `boards`. An empty `group_patterns` selects each built-in corpus's own groups.

    Raises `InputError` if groups or published scores are requested and none apply, or if a pattern matches no type.
    """
    gold_types = sorted({entity_type for board in boards for entity_type in board.types})
    for patterns in (group_patterns or {}).values():
        for pattern in patterns:
            if not _match_types(gold_types, [pattern]):
                raise build_unknown_name_error("entity type", pattern, gold_types)
    sections = [
        PaperSection(
            leaderboard=board,
            groups={} if group_patterns is None else _score_groups(board, group_patterns),
            literature=get_published_scores(board) if includes_literature else [],
        )
        for board in boards
    ]
    labels = ", ".join(board.label for board in boards)
    if group_patterns is not None and not any(section.groups for section in sections):
        raise InputError(f"there are no built-in groups of types for {labels}. Define some, as in --groups NAME=A+B.")
    if includes_literature and not any(section.literature for section in sections):
        raise InputError(f"there are no published figures that apply to {labels}. Omit --literature.")
    return sections


def _score_groups(board: Leaderboard, group_patterns: GroupPatterns) -> dict[str, TypeGroup]:
    group_patterns = group_patterns or (CORPORA[board.built_in].type_groups if board.built_in else {})
    # A predicted type that the gold lacks still adds false positives to its group.
    all_types = sorted({entity_type for entry in board.entries for entity_type in entry.per_type})
    groups = {}
    for name, patterns in group_patterns.items():
        if _match_types(board.types, patterns):
            entity_types = _match_types(all_types, patterns)
            groups[name] = TypeGroup(types=entity_types, scores=compare_on_types(board, entity_types))
    return groups


def _match_types(entity_types: Sequence[str], patterns: Sequence[str]) -> list[str]:
    return [name for name in entity_types if any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)]
