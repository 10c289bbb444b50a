"""Format caveats: as tags after a system's name, and as notes under a table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..reporting.caveats import CAVEAT_KINDS, Caveat
from .cells import Translator


def format_tagged_label(label: str, caveats: Iterable[Caveat], translate: Translator) -> str:
    """Return `label` followed by the distinct tags of `caveats`, as in "bilstm-crf [leak]"."""
    tags = dict.fromkeys(CAVEAT_KINDS[caveat.kind].tag for caveat in caveats)
    return label + "".join(f" [{translate(tag)}]" for tag in tags if tag)


def build_caveat_notes(scores: Sequence[tuple[str, Sequence[Caveat]]], translate: Translator = str) -> list[str]:
    """Return the notes for the distinct caveats of the (label, caveats) pairs in `scores`.

    A caveat of all labels is a note of its own. The others share one note for each list of labels, which starts it.
    """
    labels_by_caveat = defaultdict(list)
    for label, caveats in scores:
        for caveat in caveats:
            labels_by_caveat[caveat].append(label)
    notes = {}
    for caveat, labels in labels_by_caveat.items():
        message = caveat.format_message(translate)
        if len(labels) == len(scores):
            notes[caveat] = message
        else:
            prefix = f"{', '.join(labels)}:"
            notes[prefix] = f"{notes.get(prefix, prefix)} {message}"
    return list(notes.values())
