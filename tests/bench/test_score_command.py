"""`zhner score`: an external system's prediction file against gold."""

import json

import pytest

GOLD = "去 O\n苏 B-LOC\n州 I-LOC\n\n林 B-PER\n赴 O\n沪 B-LOC\n"


@pytest.fixture
def run_score(run_cli, tmp_path):
    """Write each of `contents` to a file and score the files. Returns stdout and stderr."""

    def run(*contents, flags=(), status=0):
        paths = [tmp_path / str(index) for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_text(content, encoding="utf-8")
        return run_cli("score", *paths, "--json", *flags, status=status)

    return run


@pytest.fixture
def get_scores(run_score):
    return lambda *contents, flags=(): json.loads(run_score(*contents, flags=flags)[0])


def test_score_counts_ill_formed_tags_as_wrong_in_two_files_or_one(get_scores):
    predicted = GOLD.replace("苏 B", "苏 I")
    conlleval_input = "\n".join(
        f"{gold_line} {predicted_line.split()[1]}" if gold_line else ""
        for gold_line, predicted_line in zip(GOLD.split("\n"), predicted.split("\n"), strict=True)
    )
    scores = get_scores(GOLD, predicted)
    assert scores == get_scores(conlleval_input)
    assert (scores["ill_formed"], scores["micro"]["precision"], scores["micro"]["recall"]) == (1, 2 / 3, 2 / 3)
    assert (scores["strict"]["f1"], scores["lenient"]["f1"]) == (0.8, 1)


def test_score_accepts_iob1_predictions_for_iob1_gold(get_scores):
    iob1 = GOLD.replace("B-", "I-")
    assert get_scores(iob1, iob1)["micro"]["f1"] == 1


def test_score_maps_predicted_types_with_rename(get_scores):
    assert get_scores(GOLD, GOLD.replace("LOC", "ns"), flags=["--rename", "ns=LOC"])["micro"]["f1"] == 1


def test_score_warns_about_a_type_that_the_gold_lacks(run_score):
    assert "no entity of the type ns" in run_score(GOLD, GOLD.replace("LOC", "ns"))[1]


@pytest.mark.parametrize(
    "predicted",
    [
        pytest.param(GOLD.replace("苏 B", "苏 I"), id="starts inside"),
        pytest.param(GOLD.replace("林 B", "林 S").replace("沪 B", "沪 S"), id="not closed"),
    ],
)
def test_score_does_not_report_ill_formed_predicted_tags_as_repaired(run_score, predicted):
    stdout, stderr = run_score(GOLD, predicted)
    assert json.loads(stdout)["ill_formed"] == 1
    assert not stderr


def test_score_warns_about_an_empty_predicted_tag(run_score):
    predicted = '{"tokens": ["去", "沪"], "tags": ["", "B-LOC"]}'
    assert "an empty tag is read as O" in run_score("去 O\n沪 B-LOC\n", predicted)[1]


@pytest.mark.parametrize(
    ("predicted", "expected_message"),
    [
        (GOLD.replace("沪", "京"), "line 5: the texts differ at character 3 of sentence 2"),
        (GOLD.partition("\n\n")[0], "2 gold sentences, but 1 predicted"),
        ('{"text": "去苏州", "entities": [{"text": "苏州", "type": "LOC"}]}', "--match mentions"),
    ],
)
def test_score_rejects_misaligned_predictions_at_the_first_difference(run_score, predicted, expected_message):
    assert expected_message in run_score(GOLD, predicted, status=2)[1]


def test_score_treats_mentions_as_sets_and_an_absent_mention_as_wrong(get_scores):
    gold = '{"text": "沪沪京", "label": [[0, 1, "LOC"], [1, 2, "LOC"], [2, 3, "LOC"]]}'
    predicted = '{"text": "沪沪京", "entities": {"LOC": ["沪", "沪", "穗"]}}'
    scores = get_scores(gold, predicted, flags=["--match", "mentions"])
    assert scores["micro"] == {"precision": 0.5, "recall": 0.5, "f1": 0.5, "support": 2}
    assert scores["not_in_text"] == 1


def test_score_refuses_unlabelled_predictions_for_iob1_gold(run_score):
    _, stderr = run_score(GOLD.replace("B-", "I-"), '{"text": "去苏州"}\n{"text": "林赴沪"}\n', status=2)
    assert "this record has no labels" in stderr


def test_score_by_mentions_accepts_gold_without_offsets(run_score, get_scores):
    gold = '{"text": "去苏州", "label": {"LOC": ["苏州"]}}\n{"text": "林赴沪", "label": {"PER": ["林"]}}\n'
    micro = get_scores(gold, GOLD, flags=["--match", "mentions"])["micro"]
    assert (micro["precision"], micro["recall"]) == (2 / 3, 1)
    assert "Use --match mentions" in run_score(gold, GOLD, status=2)[1]
    absent_gold = gold.replace('["林"]', '["许"]')
    assert "'许' does not occur" in run_score(absent_gold, GOLD, flags=["--match", "mentions"], status=2)[1]


def test_score_aligns_predictions_with_other_sentence_boundaries(get_scores):
    # The predicted LOC crosses the gold's boundary. Truncated there, it would equal the gold's LOC.
    scores = get_scores(GOLD, "去 O\n\n苏 B-LOC\n州 I-LOC\n林 I-LOC\n赴 O\n沪 B-LOC\n")["micro"]
    assert (scores["precision"], scores["recall"]) == pytest.approx((1 / 2, 1 / 3))


def test_score_applies_columns_only_to_the_gold(get_scores):
    gold = {"text": "林赴沪", "checked": [[0, 1, "PER"]]}
    prediction = gold | {"entities": [{"start": 2, "end": 3, "type": "PER"}]}
    assert (
        get_scores(json.dumps(gold), json.dumps(prediction), flags=["--columns", "label=checked"])["micro"]["f1"] == 0
    )
