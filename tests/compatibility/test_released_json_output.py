"""Commands and the HTTP service still give every JSON key that the released version gave."""

import json
import shutil
import socket
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

import pytest

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"
ATTENTION_RUN = "results/sample-2c095bca/attention-28491db8/seed-1-5250c190"
IDCNN_RUN = "results/sample-2c095bca/idcnn-d75c72c9/seed-1-5250c190"
STARTUP_TIMEOUT_SECONDS = 120
# Each runs in the fixture directory. TEMPORARY stands for an empty directory.
COMMANDS = {
    "run": "run --model bilstm-crf --epochs 1 --set hidden_size=8 --set embedding_size=8 --results TEMPORARY --json",
    "run-dry-run": "run --model bilstm-crf --dry-run --results TEMPORARY --json",
    "table": "table --results results --json",
    "table-per-type": "table --results results --view per-type --json",
    "table-cost": "table --results results --view cost --json",
    "table-rank": "table --results TEMPORARY --published --corpus cluener,msra --view rank --json",
    "table-baseline": "table --results results --baseline idcnn --json",
    "table-scaling": "table --results results --scaling --json",
    "table-mentions": "table --results results --match mentions --all-settings --json",
    "compare": "compare attention idcnn --results results --json",
    "errors": "errors attention --results results --json",
    "verify": f"verify --results {IDCNN_RUN} --json",
    "corpus": "corpus sample --json",
    "corpus-defects": "corpus defects.txt --json",
    "corpus-overlap": "corpus sample submission-spans.jsonl --json",
    "score": "score sample submission-spans.jsonl --json",
    "score-mentions": "score sample submission-mentions.jsonl --match mentions --json",
    "score-conlleval": "score conlleval.txt --json",
    "submit": "submit submission-spans.jsonl --corpus sample --name external --results TEMPORARY --json",
    "ensemble": f"ensemble {ATTENTION_RUN} {IDCNN_RUN} --results TEMPORARY --json",
    "convert": "convert sample --split test",
    "convert-cluener": "convert defects.txt --to cluener",
    "predict": f"predict {IDCNN_RUN} --input texts.txt --precision fp32",
    "predict-mentions": f"predict {IDCNN_RUN} --input texts.txt --precision fp32 --format mentions",
    "predict-clue": f"predict {IDCNN_RUN} --input texts.txt --precision fp32 --format clue",
    "predict-merge": f"predict {IDCNN_RUN} --input texts.txt --precision fp32 --merge",
    "speed-checkpoint": f"speed {IDCNN_RUN} --input texts.txt --device cpu --rounds 1 --json",
    "speed-scoring": "speed --only scoring --corpus sample --rounds 1 --json",
}
# The path, the request body and the response status.
REQUESTS = {
    "http-predict": ("/predict", {"texts": ["李明在北京。"], "types": ["PER", "LOC"], "min_confidence": 0.01}, 200),
    "http-health": ("/health", None, 200),
    "http-invalid-request": ("/predict", {"texts": "北京"}, 422),
    "http-unknown-type": ("/predict", {"texts": ["北京"], "types": ["DRUG"]}, 422),
    "http-large-body": ("/predict", {"texts": ["北京" * 200]}, 413),
}


def collect_key_paths(value, path=""):
    if isinstance(value, list):
        return set().union(*(collect_key_paths(item, f"{path}[]") for item in value))
    if isinstance(value, dict):
        children = {f"{path}.{key}": child for key, child in value.items()}
        return set(children).union(*(collect_key_paths(child, key_path) for key_path, child in children.items()))
    return set()


def read_expected_key_paths(name):
    return set(json.loads((RELEASED / "expected/json-keys.json").read_bytes())[name])


def run_command(run_cli, command, temporary_directory):
    stdout, _ = run_cli(*(temporary_directory if word == "TEMPORARY" else word for word in command.split()))
    return json.loads(stdout) if "--json" in command else [json.loads(line) for line in stdout.splitlines()]


def report_label_errors(run_cli, results):
    """Run `errors` on two seeds that agree, since a likely label error takes two confident runs."""
    for seed in (1, 2):
        run = shutil.copytree(next(RELEASED.glob("results/*/custom-*/seed-*")), results / f"seed-{seed}")
        record = json.loads((run / "result.json").read_bytes())
        (run / "result.json").write_text(json.dumps(record | {"seed": seed}), encoding="utf-8")
    return json.loads(run_cli("errors", "custom", "--results", results, "--json")[0])["label_errors"]


def send_request(port, path, body=None):
    connection = HTTPConnection("127.0.0.1", port, timeout=STARTUP_TIMEOUT_SECONDS)
    try:
        headers = {"Content-Type": "application/json"}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())
    finally:
        connection.close()


def wait_until_serving(process, port):
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            send_request(port, "/health")
            return
        except ConnectionError:
            time.sleep(0.1)
    pytest.fail(f"zhner serve did not answer on port={port}; returncode={process.returncode}")


@pytest.fixture(scope="module")
def service_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    flags = ["--port", str(port), "--precision", "fp32", "--max-body", "1000"]
    with subprocess.Popen([sys.executable, "-m", "zhner.bench", "serve", RELEASED / IDCNN_RUN, *flags]) as process:
        try:
            wait_until_serving(process, port)
            yield port
        finally:
            process.kill()


@pytest.mark.parametrize("name", COMMANDS)
def test_command_output_has_every_released_key(run_cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(RELEASED)
    assert read_expected_key_paths(name) - collect_key_paths(run_command(run_cli, COMMANDS[name], tmp_path)) == set()


def test_label_errors_have_every_released_key(run_cli, tmp_path):
    assert read_expected_key_paths("label-errors") - collect_key_paths(report_label_errors(run_cli, tmp_path)) == set()


@pytest.mark.parametrize("name", REQUESTS)
def test_service_response_has_the_released_status_and_keys(service_port, name):
    path, body, expected_status = REQUESTS[name]
    status, response = send_request(service_port, path, body)
    assert (status, read_expected_key_paths(name) - collect_key_paths(response)) == (expected_status, set())


def test_service_schema_lists_the_released_endpoints(service_port):
    _, schema = send_request(service_port, "/openapi.json")
    assert {".paths./predict.post", ".paths./health.get"} <= collect_key_paths(schema)
