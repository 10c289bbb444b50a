"""`zhner evaluate --base-url`, against a mock server on loopback."""

import _thread
import json
import shlex
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Barrier, Thread

import pytest

from zhner.bench.reporting.reproduction import build_reproduce_command
from zhner.bench.store.records import read_records

API_KEY = "test-key-0123456789"
TRAIN_TEXTS = [f"王{number}去了上海" for number in range(40)]
TEST_TEXTS = [f"李{number}今天在北京开会" for number in range(6)]


def build_completion(content, finish_reason="stop"):
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    return 200, {"model": "mock-1", "choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 3}}


def build_answer(*mentions):
    return json.dumps({"entities": [{"text": text, "type": entity_type} for text, entity_type in mentions]})


CORRECT_RESPONSE = build_completion(build_answer(("北京", "LOC")))


class MockHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body | {"path": self.path, "authorization": self.headers["Authorization"]})
        status, content = self.server.respond(body["messages"][-1]["content"])
        data = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), "Retry-After-Ms": 1, "Location": "/elsewhere"}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHandler) as server:
        server.requests, server.respond = [], lambda text: CORRECT_RESPONSE
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def evaluate(run_cli, server, tmp_path, monkeypatch):
    """Run the command in `tmp_path`, on a corpus with one place in each sentence, and a test sentence in train."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    (tmp_path / "notes").mkdir()
    splits = {"train": [*TRAIN_TEXTS, TEST_TEXTS[0]], "dev": ["他在上海"], "test": TEST_TEXTS}
    for split, texts in splits.items():
        lines = (text.replace("上海", "{{LOC:上海}}").replace("北京", "{{LOC:北京}}") for text in texts)
        (tmp_path / "notes" / f"{split}.txt").write_text("\n".join(lines), encoding="utf-8")
    flags = ["--corpus", "notes", "--base-url", server.url, "--cache", "cache"]
    return lambda *arguments, status=0: run_cli("evaluate", "mock", *flags, *arguments, status=status)


def list_sent_texts(server):
    return sorted(request["messages"][-1]["content"] for request in server.requests)


def test_evaluate_records_prompt_tokens_and_latency(evaluate, run_cli, server, tmp_path):
    stdout, _ = evaluate()
    (record,) = read_records(tmp_path)
    usage = record.evaluation.usage
    assert "notes (mentions)" in stdout
    assert (record.match, record.scores.micro.f1, record.leaks) == ("mentions", 1, [])
    assert (usage.requests, usage.prompt_tokens, usage.completion_tokens) == (6, 60, 18)
    assert record.cost.latency_ms > 0
    assert server.requests[0]["messages"][0] == {"role": "system", "content": record.evaluation.endpoint.prompt}
    assert list_sent_texts(server) == TEST_TEXTS
    run_cli("verify")


def test_evaluate_counts_bad_answers_as_empty_or_wrong(evaluate, server, tmp_path):
    responses = [
        build_completion(build_answer(("北京", "LOC")), "length"),
        build_completion("抱歉"),
        build_completion(None),
        build_completion(build_answer(("北京", "loc"), ("北京", "LOC"))),
        build_completion(build_answer(("天津", "LOC"), ("", "LOC"), ("开会", "EVENT"))),
        build_completion(build_answer(("北京", "地名"))),
    ]
    server.respond = lambda text: responses[TEST_TEXTS.index(text)]
    stdout, stderr = evaluate("--rename", "地名=LOC")
    (record,) = read_records(tmp_path)
    assert (record.scores.micro.precision, record.scores.micro.recall) == (2 / 5, 2 / 6)
    assert "1 of 6 answers were truncated" in stdout
    assert "2 of 6 answers could not be parsed" in stdout
    assert "'EVENT'" in stderr


def test_evaluate_prompts_with_the_renamed_types(evaluate, server, tmp_path):
    server.respond = lambda text: build_completion(build_answer(("北京", "地名")))
    evaluate("--types", "LOC", "--rename", "LOC=地名")
    assert "只有：地名。" in server.requests[0]["messages"][0]["content"]
    assert read_records(tmp_path)[0].scores.per_type["地名"].f1 == 1


def test_evaluate_retries_rate_limits_and_server_errors(evaluate, server, tmp_path):
    responses = [CORRECT_RESPONSE] * 6 + [(503, {}), (500, {}), (429, {})]
    server.respond = lambda text: responses.pop()
    evaluate()
    assert (len(server.requests), read_records(tmp_path)[0].scores.micro.f1) == (9, 1)


def test_evaluate_sends_requests_concurrently(evaluate, server):
    barrier = Barrier(3, timeout=60)
    server.respond = lambda text: (barrier.wait(), CORRECT_RESPONSE)[1]
    evaluate("--concurrency", 3, "--retries", 0)


@pytest.mark.parametrize("response", [(500, {}), (400, {}), (200, {"error": "overloaded"}), (307, {})])
def test_evaluate_fails_on_an_unanswered_request_and_resumes(evaluate, server, tmp_path, response):
    server.respond = lambda text: response if text == TEST_TEXTS[3] else CORRECT_RESPONSE
    assert "the same command resumes" in evaluate("--concurrency", 1, status=2)[1]
    assert {request["path"] for request in server.requests} == {"/v1/chat/completions"}
    assert not (tmp_path / "results").exists()
    server.requests, server.respond = [], lambda text: CORRECT_RESPONSE
    evaluate()
    assert list_sent_texts(server) == TEST_TEXTS[3:]


def test_evaluate_pays_nothing_twice_after_an_interrupt(evaluate, server):
    def respond(text):
        if text == TEST_TEXTS[2]:
            _thread.interrupt_main()
        return CORRECT_RESPONSE

    server.respond = respond
    evaluate("--concurrency", 1, status=130)
    evaluate()
    assert list_sent_texts(server) == TEST_TEXTS


def test_evaluate_requests_a_damaged_cache_entry_again(evaluate, server, tmp_path):
    evaluate("--limit", 1)
    next((tmp_path / "cache").iterdir()).write_text("{")
    evaluate("--limit", 1)
    assert len(server.requests) == 2


def test_evaluate_with_a_limit_stores_no_run_but_caches_its_answers(evaluate, server, tmp_path):
    (trial,) = json.loads(evaluate("--limit", 2, "--shots", 3, "--json")[0])
    assert (trial["sentences"], trial["micro"]["f1"], len(server.requests)) == (2, 1, 2)
    assert not (tmp_path / "results").exists()
    evaluate("--shots", 3)
    assert list_sent_texts(server) == TEST_TEXTS


def test_evaluate_takes_shots_from_train_without_its_test_sentence(evaluate, server, tmp_path):
    evaluate("--shots", 40)
    _, *shots, _ = server.requests[0]["messages"]
    assert sorted(message["content"] for message in shots[::2]) == sorted(TRAIN_TEXTS)
    assert json.loads(shots[1]["content"]) == {"entities": [{"text": "上海", "type": "LOC"}]}
    assert "上海" not in next(tmp_path.rglob("result.json")).read_text(encoding="utf-8")


def test_evaluate_refuses_a_prompt_with_a_test_sentence(evaluate, server, tmp_path):
    (tmp_path / "prompt.txt").write_text(f"例如：{TEST_TEXTS[1]} 的 entities", encoding="utf-8")
    assert "--allow-leaks" in evaluate("--prompt", "prompt.txt", status=2)[1]
    assert not server.requests
    assert "The prompt contains 1 of 6 test sentences." in evaluate("--prompt", "prompt.txt", "--allow-leaks")[0]


def test_evaluate_keeps_the_key_out_of_logs_and_files(evaluate, server, tmp_path):
    server.respond = lambda text: (401, {"error": {"message": f"Incorrect API key: {API_KEY}"}})
    output = "".join(evaluate(status=2))
    server.respond = lambda text: CORRECT_RESPONSE
    output += "".join(evaluate("--json"))
    assert server.requests[-1]["authorization"] == f"Bearer {API_KEY}"
    assert "Incorrect API key" in output
    assert API_KEY not in output
    assert not any(API_KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_evaluate_rejects_a_url_with_a_password_without_printing_it(evaluate, server):
    _, stderr = evaluate("--base-url", server.url.replace("//", "//user:secret@"), status=2)
    assert "secret" not in stderr
    assert not server.requests


def test_evaluate_takes_no_url_from_the_environment(run_cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert "pass --base-url" in run_cli("evaluate", "mock", "--corpus", "sample", status=2)[1]
    assert not server.requests


def test_evaluate_sets_and_removes_request_fields(evaluate, server):
    evaluate("--limit", 1, "--request", "temperature=null", "--request", 'thinking={"enabled": false}')
    assert "temperature" not in server.requests[0]
    assert server.requests[0]["thinking"] == {"enabled": False}


def test_reproduce_command_finds_the_endpoint_run(evaluate, run_cli, tmp_path):
    evaluate(
        "--shots", 2, "--seed", 4, "--request", "temperature=null", "--request", 'stop="7"', "--url", "http://x.test"
    )
    (record,) = read_records(tmp_path)
    assert "already finished" in run_cli(*shlex.split(build_reproduce_command(record))[1:])[1]
