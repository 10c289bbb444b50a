"""What batch jobs produce, read by `zhner score`: any order, IDs without texts, missing rows and wrong offsets."""

import json

import pytest

# Sentences a and c have the same text and different gold, so only their IDs tell them apart.
GOLD = [
    {"id": "a", "text": "林赴沪", "entities": [{"start": 0, "end": 1, "type": "PER"}]},
    {"id": "b", "text": "去苏州", "entities": [{"start": 1, "end": 3, "type": "LOC"}]},
    {"id": "c", "text": "林赴沪", "entities": [{"start": 2, "end": 3, "type": "LOC"}]},
    {"id": "d", "text": "好", "entities": []},
]
ANSWERS = [{"id": row["id"], "entities": row["entities"]} for row in GOLD]


def format_rows(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def replace_answer(row_id, entities):
    return [row | {"entities": entities} if row["id"] == row_id else row for row in ANSWERS]


@pytest.fixture
def run_score(run_cli, tmp_path):
    """Score `predictions`, which are rows or a file's content. Returns the scores, or stderr if `status` is not 0."""

    def run(predictions, *flags, gold=GOLD, status=0):
        content = predictions if isinstance(predictions, str) else format_rows(predictions)
        (tmp_path / "gold").write_text(format_rows(gold), encoding="utf-8")
        (tmp_path / "predictions").write_text(content, encoding="utf-8")
        stdout, stderr = run_cli("score", tmp_path / "gold", tmp_path / "predictions", "--json", *flags, status=status)
        return stderr if status else json.loads(stdout)

    return run


@pytest.mark.parametrize(
    "predictions",
    [
        pytest.param(GOLD[::-1], id="reversed"),
        pytest.param(ANSWERS[::-1], id="no text"),
        pytest.param([GOLD[2], *ANSWERS[:2], GOLD[3]], id="some texts"),
        pytest.param([{"id": "b", "error": "timeout"}, *ANSWERS], id="failed and retried"),
        pytest.param([*ANSWERS, ANSWERS[0]], id="repeated row"),
        pytest.param([{"results": ANSWERS[::-1]}], id="wrapped"),
        pytest.param([{row["id"]: row["entities"] for row in ANSWERS[::-1]}], id="lists keyed by id"),
        pytest.param([{row["id"]: {"entities": row["entities"]} for row in ANSWERS}], id="records keyed by id"),
        pytest.param([GOLD[index] | {"id": 9 - index} for index in (3, 0, 2, 1)], id="own ids"),
        pytest.param("id,tags\nd,\"['O']\"\nc,O O B-LOC\nb,O B-LOC I-LOC\na,B-PER O O\n", id="table of sentences"),
        pytest.param("id,type,start,end\nc,LOC,2,3\nd,,,\na,PER,0,1\nb,LOC,1,3\n", id="table of entities"),
        pytest.param(
            [{"id": row["id"], "start": None, "end": None, "type": None} | dict(*row["entities"]) for row in GOLD],
            id="a record for each entity",
        ),
    ],
)
def test_score_matches_rows_in_any_order(run_score, predictions):
    assert run_score(predictions)["micro"]["f1"] == 1


def test_score_prefers_the_named_id_to_a_key_called_id(run_score):
    rows = [row | {"id": other["id"], "custom_id": row["id"]} for row, other in zip(ANSWERS, GOLD[::-1], strict=True)]
    gold = [row | {"custom_id": row["id"]} for row in GOLD]
    assert run_score(rows, "--columns", "id=custom_id", gold=gold)["micro"]["f1"] == 1


def test_score_reads_the_default_id_if_only_the_gold_has_the_named_one(run_score):
    gold = [{"key": row["id"], "text": row["text"], "entities": row["entities"]} for row in GOLD]
    assert run_score(ANSWERS[::-1], "--columns", "id=key", gold=gold)["micro"]["f1"] == 1


def test_score_reads_the_named_label_key_of_the_predictions(run_score):
    rows = [{"id": "b", "answer": [{"text": "苏州", "type": "LOC"}]}]
    gold = [{"id": "b", "text": "去苏州", "answer": GOLD[1]["entities"]}]
    assert run_score(rows, "--columns", "label=answer", "--match", "mentions", gold=gold)["micro"]["f1"] == 1


@pytest.mark.parametrize("flags", [[], ["--count-as-wrong"]])
@pytest.mark.parametrize(
    ("predictions", "expected_message"),
    [
        ([*ANSWERS, {"id": "e", "entities": []}], "line 5: the record has no text, and its id 'e'"),
        ("id,tags\ne,O O\n", "line 2: the record has no text, and its id 'e'"),
        ([*ANSWERS, {"id": "a", "entities": []}], "line 5 give '林赴沪' different entities"),
        ([GOLD[1] | {"text": "去杭州"}], "at character 2 of sentence 2"),
        ([*GOLD, GOLD[1] | {"text": "去杭州"}], "not in the gold: 1 of 5"),
        ([{"id": row["id"], "text": row["text"]} for row in GOLD], "this record has no labels"),
    ],
)
def test_score_always_refuses_rows_that_cannot_be_scored(run_score, predictions, expected_message, flags):
    assert expected_message in run_score(predictions, *flags, status=2)


def test_score_refuses_an_id_that_several_gold_texts_share(run_score):
    gold = [row | {"id": "a"} for row in GOLD]
    assert "exactly one gold sentence" in run_score(ANSWERS[:1], gold=gold, status=2)


def test_score_refuses_missing_rows_and_wrong_offsets_with_their_counts(run_score):
    entities = [{"start": start, "end": start + 1, "type": "LOC", "text": "沪"} for start in (-1, 1, 2, 7)]
    message = run_score([{"id": "c", "entities": entities}, {"id": "b", "entities": None}, ANSWERS[3]], status=2)
    assert "missing rows: 2." in message and "first missing id is 'a'" in message
    assert "wrong offsets: 3." in message and "--count-as-wrong" in message


def test_count_as_wrong_scores_the_entities_of_a_missing_row_as_missed(run_score):
    scores = run_score(ANSWERS[1:], "--count-as-wrong")
    assert (scores["micro"]["precision"], scores["micro"]["recall"], scores["missing_rows"]) == (1, 2 / 3, 1)
    assert [(caveat["kind"], caveat["count"], caveat["total"]) for caveat in scores["caveats"]] == [
        ("missing_rows", 1, 4)
    ]


def test_count_as_wrong_scores_gold_offsets_with_another_mention_as_a_false_positive(run_score):
    scores = run_score(replace_answer("b", [{"start": 1, "end": 3, "type": "LOC", "text": "杭州"}]), "--count-as-wrong")
    assert (scores["micro"]["precision"], scores["micro"]["recall"]) == (2 / 3, 2 / 3)
    assert (scores["invalid_offsets"], scores["not_in_text"], scores["caveats"][0]["kind"]) == (1, 0, "invalid_offsets")


def test_count_as_wrong_uses_the_convention_that_fits_most_entities(run_score):
    rows = [
        {"id": "a", "entities": [{"start": 0, "end": 0, "type": "PER", "text": "林"}]},
        {"id": "b", "entities": [{"start": 1, "end": 2, "type": "LOC", "text": "苏州"}]},
        {"id": "c", "entities": [{"start": 5, "end": 5, "type": "LOC", "text": "沪"}]},
        ANSWERS[3],
    ]
    assert run_score(rows, "--count-as-wrong")["micro"]["recall"] == 2 / 3


def test_count_as_wrong_refuses_ambiguous_offsets(run_score):
    entities = [{"start_idx": start, "end_idx": start + 1, "type": "LOC"} for start in (1, 8)]
    assert "Pass --offsets" in run_score([{"id": "b", "entities": entities}], "--count-as-wrong", status=2)


def test_score_by_mentions_ignores_wrong_offsets(run_score):
    rows = replace_answer("b", [{"start": 5, "end": 9, "type": "LOC", "text": "苏州"}])
    assert run_score(rows, "--match", "mentions")["micro"]["f1"] == 1


def test_score_ignores_wrong_offsets_of_an_excluded_type(run_score):
    rows = replace_answer("d", [{"start": 5, "end": 9, "type": "DATE"}])
    assert run_score(rows, "--types", "PER,LOC")["micro"]["f1"] == 1


@pytest.mark.parametrize(("start", "end", "match"), [(1, 3, "spans"), (None, None, "mentions")])
def test_score_reads_pipeline_words_with_spaces(run_score, start, end, match):
    entity = {"entity_group": "LOC", "score": 0.9, "word": "苏 州", "start": start, "end": end}
    assert run_score(replace_answer("b", [entity]), "--match", match)["micro"]["f1"] == 1


def test_score_refuses_pipeline_tokens_with_the_option_to_use(run_score):
    token = {"entity": "B-LOC", "score": 0.9, "index": 2, "word": "苏", "start": 1, "end": 2}
    assert "aggregation_strategy" in run_score(replace_answer("b", [token]), status=2)
