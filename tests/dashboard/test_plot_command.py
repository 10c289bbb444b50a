"""`zhner plot`. One test starts the child process and a browser; the others replace both."""

import json
import shutil

import pytest
from choreographer.browsers import Chromium

from zhner.bench.commands import plots
from zhner.bench.store.records import get_published_directory, read_record, read_records
from zhner.dashboard import plot_command
from zhner.dashboard.i18n import CHINESE

PUBLISHED = get_published_directory()
SYSTEM_DIRECTORY = next(PUBLISHED.glob("cluener-*/bilstm-crf-159ed53b"))


@pytest.fixture
def run_plot(run_cli, monkeypatch, tmp_path):
    """Run the command in this process. Return the figure as Plotly's JSON, or stderr if `status` is not 0."""
    monkeypatch.setattr(plots, "run_dashboard_module", lambda _, arguments: plot_command.main(*arguments))
    monkeypatch.setattr(plot_command, "export_figure", lambda figure, *_: figure.to_json().encode())

    def run_command(*arguments, results=PUBLISHED, status=0):
        _, stderr = run_cli("plot", *arguments, "--results", results, "--output", tmp_path / "a.svg", status=status)
        return stderr if status else json.loads((tmp_path / "a.svg").read_bytes())

    return run_command


@pytest.mark.skipif(not Chromium.find_browser(skip_local=False), reason="there is no Chromium")
def test_plot_writes_a_file_in_chinese(run_cli, tmp_path):
    run_cli("plot", "pareto", "--results", SYSTEM_DIRECTORY, "--language", "zh", "--output", tmp_path / "a.SVG")
    assert CHINESE["predict ch/s"] in (tmp_path / "a.SVG").read_text(encoding="utf-8")


def test_plot_pareto_names_the_points_that_it_cannot_label(run_plot, run_cli, tmp_path):
    record = json.loads(next(SYSTEM_DIRECTORY.glob("seed-*/result.json")).read_bytes())
    for index in range(15):
        (tmp_path / str(index)).mkdir()
        (tmp_path / str(index) / "result.json").write_text(json.dumps(record | {"name": f"a&{index}"}))
    _, stderr = run_cli("plot", "pareto", "--results", tmp_path, "--output", tmp_path / "a.svg")
    assert "no room to label a&1, " in stderr


def test_plot_types_shows_the_selected_corpus_and_systems(run_plot):
    layout = run_plot("types", "--corpus", "msra", "--systems", "bert-crf")["layout"]
    assert (layout["xaxis"]["ticktext"], layout["yaxis"]["ticktext"]) == (["LOC", "ORG", "PER"], ["bert-crf"])


def test_plot_curves_shows_the_best_seed_by_dev_f1(run_plot):
    run = max(read_records(*SYSTEM_DIRECTORY.glob("seed-*-b84da88d")), key=lambda run: run.dev_f1)
    dev_trace, _ = run_plot("curves", SYSTEM_DIRECTORY, "--metric", "loss")["data"]
    assert dev_trace["y"] == [epoch.dev_loss for epoch in run.history]


def test_plot_confusion_has_the_correct_entities_on_its_diagonal(run_plot, trained_runs):
    scores = read_record(trained_runs[0]).scores
    (trace,) = run_plot("confusion", trained_runs[0])["data"]
    diagonal = [trace["z"][index][index] or 0 for index in range(len(scores.per_type))]
    assert diagonal == [round(score.recall * score.support) for score in scores.per_type.values()]


def test_plot_precision_recall_has_a_curve_for_each_type(run_plot, trained_runs):
    names = {trace.get("name") for trace in run_plot("precision-recall", trained_runs[0])["data"]}
    assert names >= {name for name, score in read_record(trained_runs[0]).scores.per_type.items() if score.recall}


def test_plot_scaling_has_a_point_for_each_device_count(run_plot, tmp_path):
    for process_count in (1, 2):
        path = shutil.copytree(SYSTEM_DIRECTORY / "seed-1-b84da88d", tmp_path / str(process_count)) / "result.json"
        record = json.loads(path.read_bytes())
        record["environment"]["processes"] = process_count
        record["cost"]["train_chars_per_second"] = 900 * process_count
        path.write_text(json.dumps(record))
    (trace,) = run_plot("scaling", results=tmp_path)["data"]
    assert (trace["x"], trace["y"]) == ([1, 2], [900, 1800])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("pareto", "select one corpus with --corpus: cluener;"),
        ("types --corpus mrsa", "Did you mean 'msra'"),
        ("curves --corpus msra", "name one of the systems on msra"),
        ("curves bert-crf", "Select a corpus with --on"),
        ("curves ensemble --on cluener", "has no learning curves"),
        ("scaling --corpus msra", "--devices N"),
    ],
)
def test_plot_names_what_is_missing_and_keeps_the_existing_file(run_plot, tmp_path, arguments, expected):
    (tmp_path / "a.svg").write_text("earlier")
    assert expected in run_plot(*arguments.split(), status=2)
    assert (tmp_path / "a.svg").read_text() == "earlier"


def test_plot_rejects_an_unknown_file_format(run_cli, capsys):
    with pytest.raises(SystemExit):
        run_cli("plot", "pareto", "--output", "a.jpg")
    assert ".pdf, .svg or .png" in capsys.readouterr().err
