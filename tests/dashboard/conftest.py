import json
import shutil
import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright
from streamlit.testing.v1 import AppTest

from zhner.bench.cli import main
from zhner.corpora.formats.writers import format_jsonl
from zhner.corpora.spans import Sentence, Span
from zhner.dashboard import streamlit_renderer
from zhner.dashboard.result_cache import DataSources

BROWSER_PATH = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
LOCAL_URL_PREFIXES = ("http://127.0.0.1:", "file:", "blob:")


@pytest.fixture(scope="session")
def markup_payload():
    """A string with HTML, Markdown and TeX, which every page must display literally."""
    return "<img src=x onerror=alert(1)> **b** $x$"


@pytest.fixture(scope="session")
def dashboard_results(tmp_path_factory, shared_results, markup_payload):
    """A results directory with the trained runs, one two-process run, and two external systems.

    The external systems are scored on the corpus `custom`. Their names, its texts and its type have `markup_payload`.
    """
    root = tmp_path_factory.mktemp("dashboard")
    results_directory = shutil.copytree(shared_results, root / "results")
    corpus_directory = root / "custom"
    corpus_directory.mkdir()

    def write_sentences(path, entity_end):
        entities = (Span(0, entity_end, markup_payload),)
        sentences = [Sentence(f"秘密{index}{markup_payload}", entities) for index in range(45)]
        path.write_text("".join(format_jsonl("", sentence) for sentence in sentences), encoding="utf-8")

    for split in ("train", "test"):
        write_sentences(corpus_directory / f"{split}.jsonl", entity_end=2)
    # System a is always correct, and system b's entities are all too short.
    for system, entity_end in (("a", 2), ("b", 1)):
        predictions_path = root / f"{system}.jsonl"
        write_sentences(predictions_path, entity_end)
        arguments = ["submit", predictions_path, "--corpus", corpus_directory, "--name", system + markup_payload]
        arguments += ["--results", results_directory, "--output", root / "table"]
        assert main(list(map(str, arguments))) == 0

    run_directory = next(results_directory.glob("*/bilstm-*/seed-1-*"))
    record_path = shutil.copytree(run_directory, run_directory.with_name("seed-1-two")) / "result.json"
    record = json.loads(record_path.read_bytes())
    record["environment"]["processes"] = 2
    record["cost"]["communication_seconds"] = record["cost"]["train_seconds"] / 4
    record_path.write_text(json.dumps(record))
    return results_directory


@pytest.fixture
def open_page(dashboard_results, monkeypatch):
    """Return a function that runs a page under Streamlit's AppTest with the given query parameters."""

    def run_page(page_name, /, results_directory=dashboard_results, **query_parameters):
        monkeypatch.setattr(streamlit_renderer, "data_sources", DataSources((results_directory,)))
        script = f"from zhner.dashboard import streamlit_renderer\nstreamlit_renderer.show_page({page_name!r})"
        app = AppTest.from_string(script, default_timeout=60)
        app.query_params.update(query_parameters)
        assert not app.run().exception
        return app

    return run_page


class DashboardServer:
    """A `zhner dashboard` process, which can be started again on the same port."""

    def __init__(self, results_directory):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.arguments = ["dashboard", "--results", results_directory, "--port", str(self.port)]

    def start(self):
        command = [sys.executable, "-m", "zhner.bench", *self.arguments]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8")
        assert any(self.url in line for line in self.process.stdout)

    def stop(self):
        self.process.terminate()
        self.process.communicate()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", self.port))


@pytest.fixture(scope="session")
def server(dashboard_results):
    server = DashboardServer(dashboard_results)
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="session")
def server_url(server):
    return server.url


# Playwright runs an event loop in the main thread, which must not outlive the module.
@pytest.fixture(scope="module")
def browser_context():
    """A context with a touch screen. Its pages share one cache of Streamlit's scripts, which is most of a page load."""
    if not BROWSER_PATH:
        pytest.skip("there is no Chromium on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        # No name resolves, so a remote request fails. Intercepting requests instead would disable the cache.
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=BROWSER_PATH, args=arguments)
        yield browser.new_context(locale="en", has_touch=True)


@pytest.fixture
def page(browser_context):
    """A browser page. A remote request, a script error or a dialog fails the test."""
    violations = []

    def record_remote_request(request):
        if not request.url.startswith(LOCAL_URL_PREFIXES):
            violations.append(request.url)

    def dismiss_dialog(dialog):
        violations.append(dialog.message)
        dialog.dismiss()

    page = browser_context.new_page()
    page.on("request", record_remote_request)
    page.on("pageerror", lambda error: violations.append(error))
    page.on("dialog", dismiss_dialog)
    yield page
    for open_page in browser_context.pages:
        open_page.close()
    assert violations == []
