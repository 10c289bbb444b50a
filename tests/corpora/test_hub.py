"""Fetch a dataset by ID with the real client, from a mock Hub on the loopback interface."""

import json
import os
import subprocess
import sys
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "a" * 40
DATASET_CARD = """---
configs:
- config_name: news
  data_files:
  - {split: train, path: train.jsonl}
  - {split: validation, path: valid.jsonl}
---
"""
FILES = {
    "README.md": DATASET_CARD.encode(),
    "train.jsonl": json.dumps({"tokens": list("去苏州"), "ner_tags": ["O", "B-LOC", "I-LOC"]}).encode(),
    "valid.jsonl": json.dumps({"tokens": list("林岚到"), "ner_tags": ["B-PER", "I-PER", "O"]}).encode(),
}
# The Parquet export is disabled because the client would request it from another host.
CLIENT_SCRIPT = """
import datasets
from zhner.corpora.sources import read_raw_corpus
datasets.config.USE_PARQUET_EXPORT = False
for split, (sentence,) in read_raw_corpus("someone/notes:news").splits.items():
    print(split, *((sentence.text[span.start : span.end], span.type) for span in sentence.entities))
read_raw_corpus("nobody/nothing")
"""


class MockHubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        listing = [
            {"type": "file", "path": name, "size": len(data), "oid": sha1(data).hexdigest()}
            for name, data in FILES.items()
        ]
        if "/someone/notes" not in path:
            return self.send_content(404, error_code="RepoNotFound")
        if "/resolve/" in path:
            content = FILES.get(path.rpartition("/")[2])
            return self.send_content(200, content) if content else self.send_content(404, error_code="EntryNotFound")
        content = listing if "/tree/" in path else {"id": "someone/notes", "sha": COMMIT}
        self.send_content(200, json.dumps(content).encode())

    do_HEAD = do_GET

    def send_content(self, status, content=b"", error_code=""):
        self.send_response(status)
        headers = {"X-Repo-Commit": COMMIT, "X-Error-Code": error_code, "ETag": sha1(content).hexdigest()}
        for key, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")


def test_hub_id_is_fetched_and_unknown_id_error_suggests_a_mirror(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        environment = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
        environment |= {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONUTF8": "1"}
        command = [sys.executable, "-c", CLIENT_SCRIPT]
        process = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=120
        )
        server.shutdown()
    assert process.stdout == "train ('苏州', 'LOC')\ndev ('林岚', 'PER')\n", process.stderr
    assert "nobody/nothing is not a file or directory" in process.stderr and "HF_ENDPOINT" in process.stderr
