"""`zhner table`: which records it reads, and how it pools them."""

import json
import shutil
from datetime import timedelta

from zhner.bench.reporting.leaderboard import build_leaderboards
from zhner.bench.reporting.scaling import build_scaling_series
from zhner.bench.store.records import read_record
from zhner.bench.tables.formats import format_text
from zhner.bench.tables.leaderboards import build_overall_table
from zhner.bench.tables.scaling import build_scaling_table


def test_table_reports_a_damaged_record_and_ignores_an_unfinished_one(run_cli, trained_runs, tmp_path):
    run_cli("table", "--results", tmp_path, status=2)
    record_text = (trained_runs[0] / "result.json").read_text(encoding="utf-8")
    record_texts = {
        "intact": record_text,
        "truncated": record_text[:99],
        ".unfinished-run": record_text.replace('"seed": 1', '"seed": 9'),
    }
    for directory_name, text in record_texts.items():
        (tmp_path / directory_name).mkdir()
        (tmp_path / directory_name / "result.json").write_text(text, encoding="utf-8")
    _, stderr = run_cli("table", "--results", tmp_path, "--json", "--output", tmp_path / "table.json")
    assert f"{tmp_path / 'truncated' / 'result.json'} is damaged" in stderr
    assert json.loads((tmp_path / "table.json").read_bytes())[0]["entries"][0]["seeds"] == [1]


def test_table_pools_each_seed_once_within_one_recipe_corpus_and_setup(trained_runs):
    def make_record(f1, seed=1, train_seconds=10, threads=1, hours_later=0, recipe_digest="a" * 8, **corpus_fields):
        record = read_record(trained_runs[0])
        record.seed, record.recipe_digest = seed, recipe_digest
        record.scores.micro.f1, record.cost.train_seconds = f1, train_seconds
        record.finished += timedelta(hours=hours_later)
        record.corpus = record.corpus.model_copy(update=corpus_fields)
        record.environment = record.environment.model_copy(update={"threads": threads})
        return record

    records = [
        make_record(0.99, train_seconds=500, threads=8, hours_later=1),
        make_record(0.7),
        make_record(0.8, seed=2, train_seconds=20),
        make_record(0.9, recipe_digest="b" * 8),
        make_record(0.1, digest="other"),
        make_record(0.5, digest="x", test_digest="x"),
    ]
    main_board, other_board = sorted(build_leaderboards(records), key=lambda board: -len(board.entries))
    assert [(entry.f1.mean, entry.seeds) for entry in main_board.entries] == [(0.9, [1]), (0.75, [1, 2]), (0.1, [1])]
    assert main_board.entries[1].cost["train_seconds"] == 15
    assert [entry.f1.mean for entry in other_board.entries] == [0.5]
    text = format_text(build_overall_table(main_board))
    assert "75.00 ± 7.07" in text
    assert "bilstm-crf (bbbbbbbb, data " in text


def test_table_scaling_pools_the_seeds_of_one_device_count(run_cli, shared_results, tmp_path):
    for run_directory in shared_results.glob("*/bilstm-crf-*/seed-[12]-*"):
        shutil.copytree(run_directory, tmp_path / run_directory.name)
    (series,) = json.loads(run_cli("table", "--scaling", "--json", "--results", tmp_path)[0])
    (step,) = series["steps"]
    assert (step["devices"], step["runs"], step["efficiency"]) == (1, 2, 1)


def test_table_scaling_compares_each_device_count_with_one_identical_device(trained_runs):
    def make_record(chars_per_second, **setup_fields):
        record = read_record(trained_runs[0])
        record.cost.train_chars_per_second, record.cost.peak_memory_bytes = chars_per_second, 7_000_000
        record.environment = record.environment.model_copy(update={"threads": 1} | setup_fields)
        return record

    comparable_records = [make_record(150, processes=2), make_record(90), make_record(110)]
    other_records = [make_record(95, spread=4), make_record(1, precision="x"), make_record(400, processes=2, threads=3)]
    series, _ = build_scaling_series([*comparable_records, *other_records])
    steps = [(step.devices, step.chars_per_second, step.efficiency) for step in series.steps]
    assert steps == [(1, 100, 1), (2, 150, 0.75), (2, 400, None), (4, 380, 0.95)]
    last_row = format_text(build_scaling_table(series)).splitlines()[-1]
    assert last_row.split() == ["spread", "4", "1", "1", "1", "380", "95", "95", "7"]

    (series,) = build_scaling_series([*comparable_records, make_record(700, cuda_graphs=True)])
    assert [step.efficiency for step in series.steps] == [1, 1, 0.75]
    assert format_text(build_scaling_table(series)).count("alone, CUDA graphs") == 1
