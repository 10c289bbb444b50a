"""Test sentences that a system saw in its training data or through `init_from`."""

import json
import shutil
from dataclasses import replace

import pytest

from zhner.bench.experiments.plan import build_plan
from zhner.bench.experiments.suites import Stage
from zhner.bench.metrics.scoring import score
from zhner.bench.reporting.reproduction import build_reproduce_command
from zhner.bench.store.leaks import Leak, collect_leaks
from zhner.bench.store.predictions import read_predictions, restore_predictions
from zhner.bench.store.records import read_records
from zhner.bench.store.text_hashes import TEXT_HASHES_FILE, TextHashes
from zhner.corpora.corpus import remove_test_overlap
from zhner.corpora.errors import InputError
from zhner.corpora.formats.writers import format_jsonl
from zhner.corpora.spans import Sentence


@pytest.fixture
def write_corpus(tmp_path, small_corpus):
    """Write `small_corpus` with some splits replaced, and return its directory."""

    def write_splits(**splits):
        directory = tmp_path / "corpus"
        directory.mkdir(exist_ok=True)
        for split, sentences in (small_corpus.splits | splits).items():
            lines = "".join(format_jsonl("", sentence) for sentence in sentences)
            (directory / f"{split}.jsonl").write_text(lines, encoding="utf-8")
        return directory

    return write_splits


def plan_run(corpus, overrides=None, **options):
    (run,) = build_plan([Stage(corpora=[str(corpus)], systems=["bilstm-crf"])], overrides or {}, **options).runs
    return run


def test_remove_test_overlap_restores_the_clean_digest(small_corpus):
    train, dev, test = small_corpus.splits.values()
    corpus = remove_test_overlap(replace(small_corpus, train=train + test[:5], dev=dev + test[:1]))
    assert (corpus.digest, corpus.removed_overlap) == (small_corpus.digest, 6)
    assert remove_test_overlap(small_corpus) is small_corpus


def test_remove_test_overlap_keeps_a_dev_split_that_copies_test(small_corpus):
    corpus = remove_test_overlap(replace(small_corpus, dev=small_corpus.test))
    assert collect_leaks(corpus) == [Leak.from_indices("dev", range(12))]


def test_build_plan_rejects_a_train_split_that_copies_test(write_corpus, small_corpus):
    with pytest.raises(InputError, match="--keep-overlap"):
        plan_run(write_corpus(train=small_corpus.test))


def test_run_removes_overlap_and_its_record_reloads(run_cli, write_corpus, small_corpus, fast_training_flags, tmp_path):
    corpus, results = write_corpus(train=small_corpus.train + small_corpus.test[:5]), tmp_path / "results"
    flags = ["--corpus", corpus, "--results", results, *fast_training_flags]
    _, stderr = run_cli("run", "--model", "bilstm-crf", "--seeds", "1,2", *flags)
    assert stderr.index("5 copies of test sentences were removed") < stderr.index("[1/2]")
    run_cli("ensemble", *(record.directory for record in read_records(results)), "--results", results)
    assert [(run.corpus.digest, run.leaks) for run in read_records(results)] == [(small_corpus.digest, [])] * 3
    run_cli("verify", "--results", results)


def test_run_with_keep_overlap_stores_f1_without_it(
    run_cli, write_corpus, sample_corpus, fast_training_flags, tmp_path
):
    test = sample_corpus.test
    corpus, results = write_corpus(train=sample_corpus.train + test[:50], test=test), tmp_path / "results"
    flags = ["--corpus", corpus, "--keep-overlap", "--results", results, *fast_training_flags]
    stdout, _ = run_cli("run", "--model", "bilstm-crf", *flags)
    (record,) = read_records(results)
    expected_f1 = score(test[50:], restore_predictions(read_predictions(record.directory, "test"), test)[50:]).micro.f1
    assert record.f1_without_leaks["spans"] == expected_f1 != record.scores.micro.f1
    assert "bilstm-crf [leak]" in stdout
    assert "--keep-overlap" in build_reproduce_command(record)
    assert "50 of 122" in run_cli("errors", record.directory, "--results", results)[0]
    assert "50 of 122 test sentences also occur in train" in stdout
    assert "F1 without leaks" in stdout and f" {100 * expected_f1:.2f} " in stdout
    assert f"F1 is {expected_f1:.2%}" in run_cli("table", "--view", "cost", "--results", results)[0]


@pytest.mark.parametrize(
    ("text", "is_seen"),
    [
        ("ａｂｃ公司，１９９８年成立！", True),
        ("他在 北京", True),
        ("他在北京。ABC公司,1998年成立。", True),
        ("他在北京。她在上海。", False),
        ("1998年成立", False),
        ("。", False),
    ],
)
def test_text_hashes_match_whole_segments_in_any_width(text, is_seen):
    hashes = TextHashes().with_sentences([Sentence("ABC公司,1998年成立。他在北京。", ())])
    assert hashes.contains(Sentence(text, ())) is is_seen


def test_build_plan_accepts_a_checkpoint_of_the_same_splits_but_not_under_folds(trained_runs, sample_corpus):
    overrides = {"init_from": str(trained_runs[0])}
    assert plan_run("sample", overrides).caveats == []
    with pytest.raises(InputError, match=f"trained on {len(sample_corpus.train)} of the .* --allow-leaks"):
        plan_run("sample", overrides, folds=2)


def test_init_from_leak_is_inherited_by_checkpoints_and_ensembles(
    run_cli, trained_runs, write_corpus, sample_corpus, fast_training_flags, tmp_path
):
    corpus, results = write_corpus(test=sample_corpus.test[:9] + sample_corpus.train[-3:]), tmp_path / "results"
    command = ["run", "--model", "bilstm-crf", "--corpus", corpus, "--results", results, *fast_training_flags]
    assert "3 of the 12" in run_cli(*command, "--set", f"init_from={trained_runs[0]}", status=2)[1]
    run_cli(*command, "--set", f"init_from={trained_runs[0]}", "--allow-leaks")
    (child,) = read_records(results)
    assert "--allow-leaks" in build_reproduce_command(child)
    with pytest.raises(InputError, match="3 of the 12"):
        plan_run(corpus, {"init_from": str(child.directory)})
    run_cli(*command)
    run_cli("ensemble", *(record.directory for record in read_records(results)), "--results", results)
    (ensemble,) = [record for record in read_records(results) if record.members]
    assert ensemble.leaks == child.leaks == [Leak.from_indices("init_from", [9, 10, 11])]


def test_checkpoint_without_hashes_is_unknown_under_the_same_digest(run_cli, trained_runs, write_corpus, tmp_path):
    checkpoint = shutil.copytree(trained_runs[0] / "model", tmp_path / "model")
    (checkpoint / TEXT_HASHES_FILE).unlink()
    results = tmp_path / "results"
    flags = ["--corpus", write_corpus(), "--epochs", "1", "--results", results, "--json"]
    stdout, _ = run_cli("run", "--model", "bilstm-crf", "--set", f"init_from={checkpoint}", *flags)
    (entry,) = json.loads(stdout)[0]["entries"]
    assert [caveat["kind"] for caveat in entry["caveats"]] == ["init_from_unknown"]
    assert entry["recipe_digest"] == plan_run("sample", {"init_from": str(trained_runs[0]), "epochs": 1}).system.digest
    assert not TextHashes.read(read_records(results)[0].directory / "model").is_complete
