"""The HTTP service of `zhner serve`."""

import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvicorn

from zhner.bench.networking import open_listener
from zhner.bench.serving import service
from zhner.models import Tagger


@pytest.fixture(scope="module")
def send_request(trained_runs):
    """Start the service, and return a function that sends it a request and returns (status, body).

    A dict body is sent as JSON, a list of bytes with chunked encoding, and no body as a GET request.
    """
    with open_listener("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        limits = service.RequestLimits(body_bytes=5000, text_characters=200, texts=8)
        app = service.create_app(Tagger.load(trained_runs[0]), limits)
        server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()

        def send(path, body=None, **headers):
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
            body = json.dumps(body) if isinstance(body, dict) else body
            connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"} | headers)
            with connection.getresponse() as response:
                return response.status, response.read().decode()

        yield send
        server.should_exit = True
        thread.join()


def test_service_matches_predict_command_with_32_concurrent_clients(send_request, run_cli, trained_runs):
    stdout, _ = run_cli("predict", trained_runs[0], "--input", "sample")
    expected = [json.loads(line) | {"id": "0"} for line in stdout.splitlines()]
    with ThreadPoolExecutor(32) as clients:
        responses = list(
            clients.map(lambda sentence: send_request("/predict", {"texts": [sentence["text"]]}), expected)
        )
    assert [json.loads(body)["sentences"][0] for _, body in responses] == expected


def test_health_lists_entity_types(send_request):
    _, body = send_request("/health")
    assert "PER" in json.loads(body)["types"]


def test_openapi_schema_lists_predict_path(send_request):
    _, body = send_request("/openapi.json")
    assert "/predict" in json.loads(body)["paths"]


def test_service_rejects_unknown_host_header(send_request):
    status, _ = send_request("/health", Host="elsewhere.example")
    assert status == 400


@pytest.mark.parametrize(
    ("body", "expected_status", "expected_detail"),
    [
        ({"texts": ["a" * 6000]}, 413, "5,000 bytes"),
        ([b" " * 3000] * 2, 413, "5,000 bytes"),
        ({"texts": ["a", "a" * 201]}, 422, "texts.1: String should have at most 200"),
        ({"texts": ["a"] * 9}, 422, "at most 8"),
        ({"texts": ["\ud83c"]}, 422, "texts.0"),
        ({"texts": ["a"], "types": ["per"]}, 422, "Did you mean"),
        ({"text": "a"}, 422, "texts"),
        (b"{", 422, "JSON"),
    ],
)
def test_service_reports_cause_of_invalid_request(send_request, body, expected_status, expected_detail):
    status, response_body = send_request("/predict", body)
    assert status == expected_status
    assert expected_detail in json.loads(response_body)["detail"]
