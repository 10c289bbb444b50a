"""Each page under Streamlit's AppTest."""

import json
import re
import shutil
from html import escape
from urllib.parse import quote

import pytest

from zhner.bench.reporting.leaderboard import build_leaderboards
from zhner.bench.store.records import get_published_directory, read_records
from zhner.dashboard import views


def get_html(app):
    return "".join(element.proto.body for element in app.get("html"))


def get_select_box(app, label):
    return next(select_box for select_box in app.selectbox if select_box.label == label)


@pytest.mark.parametrize(
    ("page_name", "expected_text", "figure_count"),
    [
        ("leaderboard", "communication %", 3),
        ("types", "Confusion, in counts", 4),
        ("errors", 'class="stack"', 1),
        ("compare", "these checkpoints only", 1),
        ("run", "zhner run --model bilstm-crf --corpus sample --seeds 1", 4),
        ("corpora", "invented people and events", 0),
    ],
)
def test_page_renders_text_and_figures(open_page, page_name, expected_text, figure_count):
    app = open_page(page_name, corpus="sample", system="bilstm-crf")
    assert expected_text in get_html(app)
    assert len(app.get("plotly_chart")) == figure_count


@pytest.mark.parametrize("page_name", views.PAGES)
def test_page_escapes_user_input(open_page, markup_payload, page_name):
    app = open_page(page_name, corpus="custom", system=f"b{markup_payload}")
    # External systems suggest no labels, so that page has none of the corpus's text.
    assert (escape(markup_payload) in get_html(app)) == (page_name != "label_errors")
    assert "<img" not in get_html(app)
    assert not app.markdown
    assert not any(re.search(r"(<|\\u003c)img|\$x", chart.proto.spec) for chart in app.get("plotly_chart"))


def test_errors_page_paginates_filters_and_restores_view_from_url(open_page, markup_payload):
    app = open_page("errors", corpus="custom", system=f"b{markup_payload}")
    assert "Sentences: 45." in get_html(app)
    assert get_html(app).count('class="sentence"') == 20
    get_select_box(app, "Page").select("3").run()
    assert get_html(app).count('class="sentence"') == 5
    app.text_input[-1].set_value("秘密4").run()
    get_select_box(app, "Kind").select("too_short").run()
    assert "Sentences: 6." in get_html(app)
    assert get_html(open_page("errors", **app.query_params)) == get_html(app)
    get_select_box(app, "Kind").select("missed").run()
    assert "Sentences: 0." in get_html(app)


def test_page_without_results_shows_run_command(open_page, tmp_path):
    assert "zhner run" in get_html(open_page("leaderboard", tmp_path))


def test_page_reports_damaged_record_and_shows_the_others(open_page, dashboard_results, tmp_path):
    results_directory = shutil.copytree(dashboard_results, tmp_path / "results")
    next(results_directory.glob("*/idcnn-*/*/result.json")).write_text("{")
    html = get_html(open_page("leaderboard", results_directory, corpus="sample"))
    assert "result.json is damaged" in html
    assert "bilstm-crf" in html


def test_errors_page_with_moved_corpus_suggests_corpus_flag(open_page, dashboard_results, tmp_path):
    results_directory = shutil.copytree(dashboard_results, tmp_path / "results")
    for path in results_directory.glob("custom-*/*/*/result.json"):
        path.write_text(path.read_text("utf-8").replace(str(dashboard_results.parent), "/moved"), "utf-8")
    html = get_html(open_page("errors", results_directory, corpus="custom"))
    assert "--corpus PATH" in html
    assert "Kinds of error" in html


def test_link_keeps_its_filters_while_the_corpus_is_missing(open_page, tmp_path, monkeypatch):
    monkeypatch.setenv("ZHNER_DATA", str(tmp_path))
    shutil.copytree(next(get_published_directory().glob("cluener-*/idcnn-crf-*")), tmp_path / "run")
    app = open_page("errors", tmp_path, search="北京")
    assert "zhner corpus cluener" in get_html(app)
    assert "search" in app.query_params
    assert f"search={quote('北京')}" in get_html(app)


@pytest.mark.parametrize("page_name", views.PAGES)
def test_page_shows_the_caveats_of_its_scores(open_page, page_name):
    assert " of 45 test sentences also occur in train" in get_html(open_page(page_name, corpus="custom"))


@pytest.mark.parametrize("file_name", ["counts.npz", "result.json"])
def test_leaderboard_page_with_a_truncated_file_gives_no_verdict(open_page, tmp_path, file_name):
    for name in ("bert-bilstm-crf", "bert-softmax", "idcnn-crf"):
        shutil.copytree(next(get_published_directory().glob(f"cluener-*/{name}-*")), tmp_path / "cluener" / name)
    path = next(tmp_path.glob(f"*/bert-softmax/*/{file_name}"))
    path.write_bytes(path.read_bytes()[:100])
    html = get_html(open_page("leaderboard", tmp_path))
    assert ">Unknown<" in html
    assert "distinguishably worse" not in html


def get_first_column(app):
    first_table = re.search("<tbody>.*?</tbody>", get_html(app))[0]
    return re.findall("<tr><td[^>]*><div>([^ <]*)", first_table)


def test_overview_sorts_by_a_corpus_with_missing_scores_last(open_page):
    published = get_published_directory()
    msra_f1 = {
        entry.name: entry.f1.mean
        for entry in build_leaderboards(read_records(*published.glob("msra-????????")))[0].entries
    }
    expected = sorted(msra_f1, key=msra_f1.get)
    assert get_first_column(open_page("overview", published, sort="msra:asc"))[: len(expected)] == expected
    assert get_first_column(open_page("overview", published, sort="msra:desc"))[: len(expected)] == expected[::-1]


@pytest.mark.parametrize("selections", [{"corpus": "weibo"}, {"corpus": "sample", "system": "nothing"}])
def test_page_names_an_unknown_selection_and_shows_no_other(open_page, selections):
    app = open_page("run", **selections)
    assert f"have no “{list(selections.values())[-1]}”" in get_html(app)
    assert "Test F1" not in get_html(app)
    assert app.query_params.keys() == selections.keys()


def test_changing_the_corpus_resets_a_system_that_it_lacks(open_page, markup_payload):
    app = open_page("run", corpus="sample", system="bilstm-crf")
    get_select_box(app, "Corpus").select("custom").run()
    assert get_select_box(app, "System").value == f"a{markup_payload}"
    assert "Test F1" in get_html(app)


@pytest.mark.parametrize(
    ("file_name", "expected_heading"), [("analysis.json", "transition scores"), ("transitions.json", "Reliability")]
)
def test_run_page_with_a_damaged_file_shows_the_other_sections(
    open_page, dashboard_results, tmp_path, file_name, expected_heading
):
    run_directory = shutil.copytree(next(dashboard_results.glob("*/bilstm-*/seed-1-*")), tmp_path / "run")
    (run_directory / file_name).write_text("{")
    html = get_html(open_page("run", tmp_path))
    assert all(text in html for text in (f"{file_name} is damaged", "Hardware and cost", "Recipe", expected_heading))
    assert f"{file_name} 已损坏" in get_html(open_page("run", tmp_path, language="zh"))


def test_run_page_lists_each_seed_of_an_ensemble(open_page, tmp_path):
    record = json.loads(next(get_published_directory().glob("cluener-*/ensemble-*/*/result.json")).read_bytes())
    record["members"] = [record["members"][0] | {"name": "member", "seed": seed} for seed in (1, 2, 3)]
    (tmp_path / "result.json").write_text(json.dumps(record))
    assert re.findall(r"member</div></td><td>(\d)", get_html(open_page("run", tmp_path))) == ["1", "2", "3"]


@pytest.mark.parametrize("page_name", ["leaderboard", "run"])
@pytest.mark.parametrize(("url", "is_link"), [("https://example.org/?a&b", True), ("javascript:alert(1)", False)])
def test_page_shows_a_description_as_text_and_links_only_a_web_url(
    open_page, dashboard_results, tmp_path, markup_payload, page_name, url, is_link
):
    record = json.loads(next(dashboard_results.glob("custom-*/*/*/result.json")).read_bytes())
    (tmp_path / "result.json").write_text(json.dumps(record | {"description": f"about {markup_payload}", "url": url}))
    html = get_html(open_page(page_name, tmp_path))
    assert escape(f"about {markup_payload}") in html
    assert escape(url) in html
    assert (f'href="{escape(url)}"' in html) == is_link


def test_corpus_select_box_offers_the_chinese_name(open_page):
    options = get_select_box(open_page("corpora", get_published_directory()), "Corpus").options
    assert [option.split()[0] for option in options if "人民日报" in option] == ["peoples-daily", "peoples-daily-1998"]


def test_run_page_shows_the_time_of_each_phase(open_page):
    html = get_html(open_page("run", corpus="sample", system="bilstm-crf"))
    assert all(heading in html for heading in ("Time by phase", "start-up s", "evaluation s", "wall s"))


def test_run_page_shows_how_an_endpoint_was_evaluated(open_page, dashboard_results, tmp_path, markup_payload):
    record = json.loads(next(dashboard_results.glob("custom-*/*/*/result.json")).read_bytes())
    endpoint = {"base_url": "http://localhost:9/v1", "prompt": "", "shots": 0, "parameters": {}}
    record["evaluation"] = {"source": "endpoint", "system": f"llm{markup_payload}", "version": "", "endpoint": endpoint}
    (tmp_path / "result.json").write_text(json.dumps(record))
    html = get_html(open_page("run", tmp_path))
    assert escape(f"llm{markup_payload}") in html
    assert re.search("examples in the prompt</div></td><td[^>]*>0<", html)
