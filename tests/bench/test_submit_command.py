"""`zhner submit`: an external system's predictions on the leaderboard."""

import json
import shutil

import pytest

from zhner.bench.store.records import read_records


def test_submit_ranks_external_runs_by_spans_or_by_mentions(
    run_cli, shared_results, trained_runs, sample_corpus, tmp_path
):
    results_copy = shutil.copytree(shared_results, tmp_path / "results")
    spans_file, mentions_file = tmp_path / "spans.jsonl", tmp_path / "mentions.jsonl"
    run_cli("predict", trained_runs[0], "--input", "sample", "--precision", "fp32", "--output", spans_file)
    mention_rows = [
        {
            "text": sentence.text,
            "entities": [[sentence.text[span.start : span.end], span.type] for span in sentence.entities],
        }
        for sentence in sample_corpus.test
    ]
    mentions_file.write_text("\n".join(map(json.dumps, mention_rows)))

    submit_command = ["submit", "--corpus", "sample", "--results", results_copy, "--name"]
    assert "../copy [external]" in run_cli(*submit_command, "../copy", spans_file)[0]
    run_cli(*submit_command, "llm", mentions_file)

    by_spans, by_mentions = json.loads(run_cli("table", "--results", results_copy, "--json")[0])
    assert (by_mentions["entries"][0]["name"], by_mentions["entries"][0]["f1"]["mean"]) == ("llm", 1)
    assert len(by_mentions["entries"]) == len(by_spans["entries"]) + 1 == 4
    records = {(record.name, record.seed): record for record in read_records(results_copy)}
    assert records["../copy", None].scores == records["bilstm-crf", 1].scores
    assert "6 of them against their corpus: 0 failed" in run_cli("verify", "--results", results_copy)[0]
    assert {path.name for path in tmp_path.iterdir()} == {"results", "spans.jsonl", "mentions.jsonl"}


def test_submit_accepts_the_same_predictions_again_but_no_others(run_cli, sample_corpus, tmp_path):
    gold_file, empty_file = tmp_path / "gold.jsonl", tmp_path / "empty.jsonl"
    run_cli("convert", "sample", "--split", "test", "--output", gold_file)
    empty_file.write_text(
        "\n".join(json.dumps({"text": sentence.text, "entities": []}) for sentence in sample_corpus.test)
    )
    submit_command = ["submit", "--corpus", "sample", "--results", tmp_path / "results", "--name", "system"]
    run_cli(*submit_command, gold_file)
    original_records = read_records(tmp_path / "results")

    run_cli(*submit_command, gold_file)
    assert "holds other predictions" in run_cli(*submit_command, empty_file, status=2)[1]
    assert read_records(tmp_path / "results") == original_records


def test_submit_writes_nothing_for_misaligned_predictions(run_cli, tmp_path):
    dev_file = tmp_path / "predictions.jsonl"
    run_cli("convert", "sample", "--split", "dev", "--output", dev_file)
    _, stderr = run_cli("submit", dev_file, "--corpus", "sample", "--results", tmp_path, "--name", "system", status=2)
    assert "the texts differ" in stderr
    assert list(tmp_path.iterdir()) == [dev_file]


@pytest.fixture
def answers(sample_corpus):
    """The gold as rows with an ID and no text, in reverse order."""
    return [
        {"id": item.id, "entities": [[*span.key, item.text[span.start : span.end]] for span in item.entities]}
        for item in reversed(sample_corpus.test)
    ]


@pytest.fixture
def submit_rows(run_cli, tmp_path):
    def run(rows, *flags, status=0):
        (tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, rows)))
        flags = ["--corpus", "sample", "--results", tmp_path / "results", "--name", "system", *flags]
        return run_cli("submit", tmp_path / "answers.jsonl", *flags, status=status)

    return run


def test_submit_stores_the_description_and_marks_extra_data(submit_rows, answers, tmp_path):
    flags = ["--description", "a tagger", "--url", "https://example.org/a", "--extra-data", "OntoNotes, v5"]
    stdout, _ = submit_rows(answers, *flags)
    (record,) = read_records(tmp_path / "results")
    assert (record.description, record.url, record.extra_data) == (flags[1], flags[3], [flags[5]])
    assert record.scores.micro.f1 == 1 and "OntoNotes, v5" in stdout


def test_submit_refuses_to_discard_a_new_declaration(submit_rows, answers):
    submit_rows(answers)
    assert "another --extra-data" in submit_rows(answers, "--extra-data", "MSRA", status=2)[1]


@pytest.mark.parametrize("url", ["example.org", "file:///paper.pdf", "https://user:password@example.org"])
def test_submit_refuses_a_url_that_cannot_be_published(submit_rows, answers, url):
    with pytest.raises(SystemExit):
        submit_rows(answers, "--url", url)


def test_submit_marks_an_incomplete_file_only_by_option_and_it_verifies(submit_rows, answers, run_cli, tmp_path):
    rows = [answers[2] | {"entities": [[900, 902, "PER", "李雷"]]}, *answers[3:]]
    assert "missing rows: 2." in submit_rows(rows, status=2)[1]
    assert not (tmp_path / "results").exists()

    stdout, _ = submit_rows(rows, "--count-as-wrong")
    (record,) = read_records(tmp_path / "results")
    entity_counts = [len(row["entities"]) for row in answers]
    correct_count = sum(entity_counts[3:])
    assert (record.missing_rows, record.invalid_offsets) == (2, 1)
    assert record.scores.micro.precision == pytest.approx(correct_count / (correct_count + 1))
    assert record.scores.micro.recall == pytest.approx(correct_count / sum(entity_counts))
    assert "[incomplete]" in stdout and "[wrong offsets]" in stdout
    assert ": 0 failed" in run_cli("verify", "--results", tmp_path / "results")[0]


def test_submit_by_mentions_ignores_wrong_offsets(submit_rows, answers, tmp_path):
    rows = [row | {"entities": [[900, 901, *entity[2:]] for entity in row["entities"]]} for row in answers]
    submit_rows(rows, "--match", "mentions")
    (record,) = read_records(tmp_path / "results")
    assert (record.match, record.scores.micro.f1, record.invalid_offsets) == ("mentions", 1, 0)
