"""A run keeps the `--offsets` and `--columns` that its corpus was read with."""

import json

from zhner.bench.reporting.lookup import find_corpus
from zhner.bench.reporting.reproduction import build_reproduce_command
from zhner.bench.store.records import read_records


def test_run_stores_parse_options_so_that_its_corpus_reloads(run_cli, tmp_path):
    corpus_directory, predictions_path = tmp_path / "corpus", tmp_path / "corpus" / "test.jsonl"
    corpus_directory.mkdir()
    for split in ("train", "dev", "test"):
        record = {"body": f"😀沈澜在{split}", "label": [[2, 4, "PER"]]}
        (corpus_directory / f"{split}.jsonl").write_text(json.dumps(record))
    flags = ["--offsets", "utf-16", "--columns", "text=body"]
    results_directory = tmp_path / "results"
    run_cli(
        "submit",
        predictions_path,
        "--corpus",
        corpus_directory,
        "--name",
        "gold",
        "--results",
        results_directory,
        *flags,
    )
    (run,) = read_records(results_directory)
    corpus = find_corpus(run.corpus)
    assert corpus and [span.key for span in corpus.test[0].entities] == [(1, 3, "PER")]
    assert " ".join(flags) in build_reproduce_command(run.model_copy(update={"model": "bilstm-crf", "recipe": {}}))
