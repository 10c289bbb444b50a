import json

from zhner.corpora import Sentence, Span
from zhner.corpora.audit import compute_audit


def test_compute_audit_matches_manual_counts():
    train = [
        Sentence("苏州大学在苏州", (Span(0, 4, "ORG"), Span(0, 2, "LOC"), Span(2, 4, "X"))),
        Sentence("沪", (Span(0, 1, "LOC"),)),
        Sentence("沪"),
    ]
    test = [Sentence("沪", (Span(0, 1, "ORG"),)), Sentence("林岚", (Span(0, 2, "PER"),))]
    audit = compute_audit({"train": train, "test": test})
    train_audit = audit.splits["train"]
    assert (train_audit.sentences, train_audit.characters) == (3, 9)
    assert (train_audit.length_percentiles[50], train_audit.length_percentiles[100]) == (1, 7)
    assert (train_audit.entities, train_audit.outside_share) == ({"LOC": 2, "ORG": 1, "X": 1}, 1 - 5 / 9)
    assert (train_audit.overlapping_entities, train_audit.recall_ceiling) == (3, 0.75)
    assert (train_audit.duplicates, train_audit.conflicting_duplicates) == (1, 1)
    assert audit.shared == {"test in train": 1}
    assert audit.types_missing_from_train == ["PER"]
    assert (audit.overlap.test_mentions, audit.overlap.unseen_test_mentions) == (2, 1)
    assert [inconsistency.model_dump() for inconsistency in audit.inconsistencies] == [
        {"text": "沪", "types": {"LOC": 1, "ORG": 1}, "outside": 0},
        {"text": "苏州", "types": {"LOC": 1}, "outside": 1},
    ]
    assert "苏州" not in audit.without_text().model_dump_json()


def test_audit_counts_the_entities_wider_than_the_default_band_of_train():
    train, test = (
        [Sentence("字" * width, (Span(0, width, "X"),)) for width in widths] for widths in ([33], [64, 65, 70])
    )
    audit = compute_audit({"train": train, "test": test})
    assert audit.max_span_width == 64
    assert [(split.longest_entity, split.too_wide_entities) for split in audit.splits.values()] == [(33, 0), (70, 2)]


def test_corpus_command_audits_one_corpus(run_cli, tmp_path):
    assert "test mentions" in run_cli("corpus", "sample")[0]
    run_cli("convert", "sample", "--split", "dev", "--to", "conll", "--output", tmp_path / "custom.txt")
    assert json.loads(run_cli("corpus", tmp_path / "custom.txt", "--json")[0])["splits"]["all"]["sentences"] == 122
