"""The pages of error analysis under Streamlit's AppTest, on runs whose errors are counted by hand."""

import json
import re
import shlex
import shutil
from html import unescape
from urllib.parse import parse_qsl, urlsplit

import pytest

from zhner.dashboard.result_cache import DataSources
from zhner.dashboard.static_export import export_site

from ..bench.error_examples import PREDICTED, store_run, write_corpus


@pytest.fixture(scope="module")
def toy_results(tmp_path_factory):
    """Two seeds of `model`, and `other`, which also finds the two 广州 but misses 北京大学."""
    root = tmp_path_factory.mktemp("errors")
    results_directory, corpus_directory = root / "results", write_corpus(root / "toy")
    for seed in (1, 2):
        store_run(results_directory, corpus_directory, seed=seed)
    changes = {"北京大学": [(0, 2, "LOC", 1)], "１９９７年ＩＢＭ在广州和广州": [(9, 11, "LOC", 1), (12, 14, "LOC", 1)]}
    store_run(results_directory, corpus_directory, name="other", predicted=PREDICTED | changes)
    return results_directory


@pytest.fixture
def open_toy_page(open_page, toy_results):
    return lambda page_name, **selections: open_page(page_name, toy_results, **{"system": "model"} | selections)


def get_html(app):
    return "".join(element.proto.body for element in app.get("html"))


def get_first_trace(app, figure_index):
    return json.loads(app.get("plotly_chart")[figure_index].proto.spec)["data"][0]


def parse_query(url):
    return dict(parse_qsl(urlsplit(unescape(url)).query))


def test_confusion_cell_links_to_its_entities_and_sentences_for_the_same_seed(open_toy_page):
    trace = get_first_trace(open_toy_page("types", seed="2"), 1)
    assert trace["hovertext"][0][-1] == "LOC → (missed)<br>entities: 3<br>sentences: 2"
    query = parse_query(trace["meta"]["urls"][0][-1])
    assert query["seed"] == "2"
    assert "Entities: 3 gold and 0 predicted. Sentences: 2." in get_html(open_toy_page("errors", **query))


def test_f1_cell_links_to_the_errors_of_its_system_and_type(open_toy_page):
    query = parse_query(get_first_trace(open_toy_page("types", seed="2"), 0)["meta"]["urls"][0][1])
    assert (query["system"], query["type"]) == ("other", "ORG")
    assert "Entities: 1 gold and 1 predicted. Sentences: 2." in get_html(open_toy_page("errors", **query))


def test_mention_links_to_its_sentences(open_toy_page):
    url = re.search(r'href="([^"]+)">广州', get_html(open_toy_page("errors")))[1]
    assert "Entities: 2 gold and 0 predicted. Sentences: 1." in get_html(open_toy_page("errors", **parse_query(url)))


def test_errors_page_restricts_the_chart_and_the_buckets_to_a_type(open_toy_page):
    app = open_toy_page("errors", type="PER")
    assert get_first_trace(app, 0)["y"] == [0, 0, 1, 0, 0, 0, 0, 0, 0]
    assert ">nested<" not in get_html(app)
    assert ">nested<" in get_html(open_toy_page("errors"))


def test_types_page_shows_the_thresholds_for_a_target_precision(open_toy_page):
    assert "--min-confidence LOC=0.71" in get_html(open_toy_page("types", target="0.9"))


@pytest.mark.parametrize(
    ("selections", "expected_ids"),
    [
        ({}, ["0", "2"]),
        ({"side": "A"}, ["2"]),
        ({"type": "ORG"}, ["0"]),
        ({"search": "ibm"}, ["2"]),
        ({"cell": "LOC>(missed)"}, ["2"]),
        ({"error": "spurious"}, []),
    ],
)
def test_compare_page_filters_the_differing_entities(open_toy_page, selections, expected_ids):
    html = get_html(open_toy_page("compare", a="model", b="other", **selections))
    assert re.findall(r'class="id">(\w+)', html) == expected_ids


def test_label_errors_page_lists_each_sentence_once_with_its_confidence(open_toy_page):
    html = get_html(open_toy_page("label_errors"))
    assert "Suggested entities: 3. Sentences: 2." in html
    assert re.findall(r'class="id">([^<]+)', html) == ["test 3 · confidence 0.960", "test 4 · confidence 0.930"]


def test_label_errors_page_prints_a_convert_command_that_runs(
    open_toy_page, toy_results, run_cli, tmp_path, monkeypatch
):
    command = re.search(r'class="command">zhner ([^<]+)', get_html(open_toy_page("label_errors")))[1]
    monkeypatch.chdir(tmp_path)
    run_cli("errors", "model", "--results", toy_results, "--suggestions", "--output", "suggestions.jsonl")
    run_cli(*shlex.split(unescape(command)))
    assert len(json.loads((tmp_path / "tasks.json").read_bytes())) == 2


def test_errors_page_with_damaged_predictions_shows_the_stored_counts(open_page, toy_results, tmp_path):
    results_directory = shutil.copytree(toy_results, tmp_path / "results")
    next(results_directory.glob("*/other-*/*/test.jsonl.gz")).write_bytes(b"")
    html = get_html(open_page("errors", results_directory, system="other"))
    assert "0 stored predictions" in html
    assert "Kinds of error" in html


def test_static_site_has_boundary_margins_and_no_mention(toy_results, tmp_path):
    export_site(DataSources((next(toy_results.glob("*/other-*")),)), tmp_path)
    html = "".join(path.read_text("utf-8") for path in tmp_path.glob("*.html"))
    assert "LOC → (boundary)" in html
    assert "上海" not in html
