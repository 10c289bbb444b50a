"""End-to-end tests of navigation, downloads and the phone layout, in headless Chromium."""

import re
from functools import partial

from playwright.sync_api import expect

from zhner.dashboard.result_cache import DataSources
from zhner.dashboard.static_export import export_site

PHONE_VIEWPORT = {"width": 390, "height": 800}
HAS_OVERFLOW_SCRIPT = "element => element.scrollWidth > element.clientWidth"


def select_option(page, label, typed_text):
    select_box = page.get_by_role("combobox", name=label)
    select_box.click()
    select_box.fill(typed_text)
    page.get_by_role("option").first.click()


def download_text(page, file_name):
    with page.expect_download() as download:
        page.get_by_role("link", name=file_name).click(delay=200)
    assert download.value.suggested_filename == file_name
    return download.value.path().read_text("utf-8")


def test_back_and_forward_restore_each_view_and_its_url_with_one_press(page, server_url):
    page.goto(f"{server_url}/types?corpus=sample&system=bilstm-crf")
    views = []

    def record_view(heading):
        expect(page.get_by_role("heading", name=heading)).to_be_visible()
        views.append((page.url, heading))

    record_view("bilstm-crf, by type")
    select_option(page, "System", "idcnn-softmax")
    page.wait_for_url(re.compile("system=idcnn-softmax"))
    record_view("idcnn-softmax, by type")
    page.get_by_role("link", name="Run", exact=True).click()
    record_view("Learning curves")
    page.get_by_role("link", name="中文").click()
    record_view("学习曲线")
    for direction, expected_views in (("back", views[-2::-1]), ("forward", views[1:])):
        for url, heading in expected_views:
            page.evaluate(f"history.{direction}()")
            expect(page.get_by_role("heading", name=heading)).to_be_visible()
            expect(page).to_have_url(url)
            expect(page.get_by_role("combobox").nth(1)).to_have_value(re.search("system=([^&]*)", url)[1])


def test_page_that_arrives_after_a_second_press_of_back_keeps_the_history(page, server_url):
    is_delaying, delayed_sends = False, []

    def connect(websocket):
        def forward_message(message):
            delayed_sends.append(partial(websocket.send, message))
            while delayed_sends and not is_delaying:
                delayed_sends.pop(0)()

        websocket.connect_to_server().on_message(forward_message)

    page.route_web_socket("**/stream", connect)
    page.goto(f"{server_url}/run?corpus=custom")
    for title in ("Corpora", "Overview"):
        page.get_by_role("link", name=title).click()
        expect(page.locator("header a[aria-current]").first).to_have_text(title)
    expected_length, is_delaying = page.evaluate("history.length"), True
    page.go_back()
    while not any(b"corpora" in send.args[0] for send in delayed_sends):
        page.wait_for_timeout(20)
    page.go_back()
    is_delaying = False
    while delayed_sends:
        delayed_sends.pop(0)()
    expect(page.locator("header a[aria-current]").first).to_have_text("Run")
    page.evaluate("history.go(2)")
    expect(page).to_have_title("zhner · Overview")
    assert page.evaluate("history.length") == expected_length


def test_overview_sorts_and_its_cell_opens_the_leaderboard(page, server_url):
    page.goto(server_url)
    page.get_by_role("columnheader", name="system", exact=True).get_by_role("link").click()
    page.get_by_role("link", name="system ↑").click()
    first_row = page.locator("tbody tr").first
    expect(first_row).to_contain_text("idcnn-softmax")
    first_row.get_by_role("link").click()
    expect(page.get_by_role("heading", name="sample: 122 test sentences")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("link", name="system ↓")).to_be_visible()


def test_page_link_in_new_tab_keeps_language_and_corpus(page, server_url, markup_payload):
    page.goto(f"{server_url}/corpora?language=zh&corpus=custom")
    with page.context.expect_page() as new_tab:
        page.get_by_role("link", name="实体类型").click(modifiers=["ControlOrMeta"])
    expect(new_tab.value.get_by_role("heading", name="各系统在各类型上的 F1")).to_be_visible()
    expect(new_tab.value.locator(".ytick text").first).to_contain_text("a<img src=x")
    expect(new_tab.value.get_by_role("cell", name=markup_payload).first).to_be_visible()


def test_download_uses_unsubmitted_filter_and_survives_server_restart(page, server):
    page.goto(f"{server.url}/leaderboard?corpus=sample")
    page.get_by_label("Name contains").fill("idcnn")
    latex = download_text(page, "leaderboard.tex")
    assert "idcnn-softmax" in latex
    assert "bilstm" not in latex
    page.wait_for_url(re.compile("name=idcnn"))
    server.stop()
    page.get_by_role("link", name="leaderboard.tex").dispatch_event("click")
    expect(page.locator("[data-error='The server does not respond.']")).to_be_attached()
    server.start()
    expect(page.get_by_label("Name contains")).to_be_enabled()
    assert download_text(page, "leaderboard.tex") == latex
    select_option(page, "Corpus", "custom")
    page.wait_for_url(re.compile("corpus=custom"))


def test_static_site_works_from_file_url_at_phone_width(page, dashboard_results, tmp_path):
    export_site(DataSources((next(dashboard_results.glob("sample-*")),)), tmp_path)
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto((tmp_path / "index.html").as_uri())
    page.get_by_role("link", name="Entity types").click()
    page.get_by_role("link", name="idcnn-softmax").click()
    expect(page.get_by_text("idcnn-softmax, by type")).to_be_visible()
    expect(page.locator(".heatmaplayer image")).to_have_count(3)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]


def test_live_page_at_phone_width_wraps_row_names_and_scrolls_only_its_figures(page, server_url):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto(f"{server_url}/leaderboard?corpus=custom")
    row_name = page.locator("td:first-child").first
    expect(row_name).to_contain_text("[leak]")
    assert row_name.bounding_box()["width"] < PHONE_VIEWPORT["width"] / 2
    assert row_name.evaluate(HAS_OVERFLOW_SCRIPT) is False
    page.goto(f"{server_url}/run?corpus=sample&system=bilstm-crf")
    expect(page.locator(".heatmaplayer image")).to_be_attached()
    curves, *_, transitions = page.locator("[class*=st-key-figure-]").all()
    assert curves.bounding_box()["width"] > 0.8 * PHONE_VIEWPORT["width"]
    assert transitions.evaluate(HAS_OVERFLOW_SCRIPT) is True
    assert page.get_by_test_id("stMain").evaluate(HAS_OVERFLOW_SCRIPT) is False
