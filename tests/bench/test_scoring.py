import pytest

from zhner.bench import score
from zhner.corpora import InputError, Sentence

from .scoring_examples import GOLD, PREDICTED


def test_score_matches_values_computed_by_hand():
    scores = score(GOLD, PREDICTED)
    assert scores.micro.model_dump() == pytest.approx({"precision": 1 / 2, "recall": 1 / 3, "f1": 2 / 5, "support": 3})
    f1_by_type = {entity_type: type_score.f1 for entity_type, type_score in scores.per_type.items()}
    assert f1_by_type == pytest.approx({"LOC": 0, "ORG": 0, "PER": 2 / 3})
    assert scores.macro.f1 == pytest.approx(2 / 9)
    # CLUE's metric sees one PER mention, which is predicted, and one ORG mention, which is missed.
    assert scores.clue_f1 == 1 / 2


def test_score_rejects_a_different_text():
    with pytest.raises(InputError, match="sentence 1"):
        score(GOLD, [Sentence("别的")])


def test_score_rejects_a_different_sentence_count():
    with pytest.raises(InputError, match="1 gold sentences, but 0"):
        score(GOLD, [])
