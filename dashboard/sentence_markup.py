"""HTML for annotated sentences and their color key. All input text is escaped."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from html import escape
from operator import itemgetter
from typing import Literal

from ..bench.reporting.error_cases import ClassifiedEntity
from ..bench.tables.cells import Translator
from ..bench.tables.error_tables import format_error_kind
from ..bench.tables.excerpts import MAX_FOCUS_COUNT, Offsets, join_excerpts, merge_offsets, select_excerpts

# The CSS classes of a mark.
MarkStyle = Literal["correct", "gold", "incorrect", "suggested", "selected", "hit"]
# The English phrase of each style that a page uses.
ColorKey = Mapping[MarkStyle, str]
ERROR_COLOR_KEY: ColorKey = {
    "correct": "agrees with the gold",
    "gold": "gold that is not matched",
    "incorrect": "incorrect prediction",
    "selected": "matches the filters",
    "hit": "search text",
}
SUGGESTION_COLOR_KEY: ColorKey = {
    "correct": "gold that stays",
    "gold": "gold to replace",
    "suggested": "suggestion",
    "hit": "search text",
}


@dataclass(frozen=True, slots=True)
class Layer:
    """The entities of the gold or of one system. `style` marks those on which the layers disagree."""

    name: str
    entities: Sequence[ClassifiedEntity]
    style: MarkStyle


def format_color_key(color_key: ColorKey, translate: Translator) -> str:
    marks = (f'<mark class="{style}">{escape(translate(text))}</mark>' for style, text in color_key.items())
    return f'<div class="color-key">{"".join(marks)}</div>'


def format_sentence(
    heading: str,
    text: str,
    layers: Sequence[Layer],
    translate: Translator,
    selected: Sequence[ClassifiedEntity],
    search_hits: Sequence[Offsets] = (),
) -> str:
    """Return the HTML of `text` with its entities marked. Where `layers` disagree they are stacked.

    A long text is cut to the parts around the first `selected` entities and `search_hits`, which are sorted and
    disjoint, and can be expanded.
    """
    formatter = _SentenceFormatter(text, layers, translate, selected, search_hits)
    focus = sorted({(entity.start, entity.end) for entity in selected})
    focus = [*focus[:MAX_FOCUS_COUNT], *search_hits[:MAX_FOCUS_COUNT]]
    excerpts = merge_offsets(map(formatter.extend_to_regions, select_excerpts(len(text), focus)))
    html = join_excerpts(map(formatter.format_part, excerpts), excerpts, len(text))
    if excerpts != [(0, len(text))]:
        summary = escape(translate("Show all {count:,} characters").format(count=len(text)))
        html += f"<details><summary>{summary}</summary>{formatter.format_part((0, len(text)))}</details>"
    return f'<div class="sentence" lang="zh"><span class="id">{escape(heading)}</span>{html}</div>'


class _SentenceFormatter:
    """Formats parts of one text. A region is a maximal run of overlapping entities, from any of the layers."""

    def __init__(
        self,
        text: str,
        layers: Sequence[Layer],
        translate: Translator,
        selected: Sequence[ClassifiedEntity],
        search_hits: Sequence[Offsets],
    ) -> None:
        self._text, self._layers, self._translate, self._search_hits = text, layers, translate, search_hits
        self._selected_keys = {(_get_key(entity), entity.kind == "correct") for entity in selected}
        self._shared_keys = set.intersection(*(set(map(_get_key, layer.entities)) for layer in layers))
        # The empty entities of an external system share one region, before all others.
        self._regions = merge_offsets({(entity.start, entity.end) for layer in layers for entity in layer.entities})
        self._region_entities: list[list[list[ClassifiedEntity]]] = [[[] for _ in layers] for _ in self._regions]
        for layer_index, layer in enumerate(layers):
            for entity in layer.entities:
                region_index = bisect_left(self._regions, entity.end, key=itemgetter(1))
                self._region_entities[region_index][layer_index].append(entity)

    def extend_to_regions(self, part: Offsets) -> Offsets:
        """Return `part` with the whole of any region that it cuts."""
        offsets = [part, *(self._regions[index] for index in _find_overlaps(self._regions, part))]
        return min(start for start, _ in offsets), max(end for _, end in offsets)

    def format_part(self, part: Offsets) -> str:
        """Return the HTML of `part`, which cuts no region."""
        html, offset = [], part[0]
        for index in _find_overlaps(self._regions, part):
            start, end = self._regions[index]
            html += [self._format_text(offset, start), self._format_region(index)]
            offset = end
        return "".join([*html, self._format_text(offset, part[1])])

    def _format_region(self, index: int) -> str:
        """Format the region once if the layers agree, and otherwise for each. Nested entities take several rows."""
        layer_entities = self._region_entities[index]
        is_shared = all(_get_key(entity) in self._shared_keys for entities in layer_entities for entity in entities)
        rows = [
            ("" if is_shared else layer.name, self._format_row(row, layer.style, self._regions[index]))
            for layer, entities in zip(self._layers[:1] if is_shared else self._layers, layer_entities, strict=False)
            for row in _split_into_rows(entities)
        ]
        if len(rows) == 1:
            return rows[0][1]
        cells = (f'<span class="layer-name">{escape(name)}</span><span>{html}</span>' for name, html in rows)
        return f'<span class="stack">{"".join(cells)}</span>'

    def _format_row(self, entities: Sequence[ClassifiedEntity], style: MarkStyle, region: Offsets) -> str:
        html, offset = [], region[0]
        for entity in entities:
            html += [self._format_text(offset, entity.start), self._format_entity(entity, style)]
            offset = entity.end
        return "".join([*html, self._format_text(offset, region[1])])

    def _format_entity(self, entity: ClassifiedEntity, style: MarkStyle) -> str:
        key, labels = _get_key(entity), [entity.type]
        if key in self._shared_keys or (style != "gold" and entity.kind == "correct"):
            style = "correct"
        if style == "incorrect":
            labels.append(format_error_kind(entity.kind, self._translate))
        if style != "correct" and entity.confidence is not None:
            labels.append(f"{entity.confidence:.2f}")
        css_classes = f"{style} selected" if (key, style == "correct") in self._selected_keys else style
        mention = self._format_text(entity.start, entity.end)
        return f'<mark class="{css_classes}">{mention}<small>{escape(" · ".join(labels))}</small></mark>'

    def _format_text(self, start: int, end: int) -> str:
        """Return `text[start:end]`, escaped and with the search hits highlighted."""
        html, offset = [], start
        for index in _find_overlaps(self._search_hits, (start, end)) if start < end else ():
            hit_start, hit_end = max(self._search_hits[index][0], start), min(self._search_hits[index][1], end)
            html += [
                escape(self._text[offset:hit_start]),
                f'<b class="hit">{escape(self._text[hit_start:hit_end])}</b>',
            ]
            offset = hit_end
        return "".join([*html, escape(self._text[offset:end])])


def _get_key(entity: ClassifiedEntity) -> tuple[int, int, str]:
    return entity.start, entity.end, entity.type


def _find_overlaps(offsets: Sequence[Offsets], part: Offsets) -> range:
    """Return the indices of the sorted, disjoint `offsets` that overlap `part`, or are empty at its start of 0."""
    start, end = part
    first_index = bisect_right(offsets, start, key=itemgetter(1)) if start else 0
    return range(first_index, bisect_left(offsets, end, key=itemgetter(0)))


def _split_into_rows(entities: Sequence[ClassifiedEntity]) -> list[list[ClassifiedEntity]]:
    """Return the fewest rows of disjoint entities, with outer entities above inner ones. There is at least one row."""
    rows: list[list[ClassifiedEntity]] = []
    row_ends: list[tuple[int, int]] = []  # A heap of (end offset, row index).
    for entity in sorted(entities, key=lambda entity: (entity.start, -entity.end)):
        if row_ends and row_ends[0][0] <= entity.start:
            _, row_index = heappop(row_ends)
        else:
            row_index = len(rows)
            rows.append([])
        rows[row_index].append(entity)
        heappush(row_ends, (entity.end, row_index))
    return rows or [[]]
