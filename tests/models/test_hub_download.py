"""Downloading an encoder, from a mirror on loopback."""

import json
import os
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

COMMIT = "1" * 40
FILES = {"config.json": b"{}", "vocab.txt": b"[CLS]\n", "model.safetensors": b"weights"}


class Mirror(BaseHTTPRequestHandler):
    """Serves the model `owner/encoder`. Like a real mirror it forwards the Xet headers, but has no Xet storage."""

    def do_GET(self):
        path, headers = self.path.partition("?")[0], {}
        if path.startswith("/api/models/owner/encoder/revision/"):
            siblings = [{"rfilename": name} for name in FILES]
            body = json.dumps({"id": "owner/encoder", "sha": COMMIT, "siblings": siblings}).encode()
        elif path.startswith("/api/models/owner/encoder/tree/"):
            entries = [
                {"type": "file", "path": name, "size": len(content), "oid": sha256(content).hexdigest()[:40]}
                for name, content in FILES.items()
            ]
            body = json.dumps(entries).encode()
        elif path.startswith("/owner/encoder/resolve/"):
            body = FILES[path.rpartition("/")[2]]
            digest, xet_url = sha256(body).hexdigest(), f"http://127.0.0.1:{self.server.server_port}/xet"
            headers = {"X-Repo-Commit": COMMIT, "ETag": digest, "X-Xet-Hash": digest, "X-Xet-Refresh-Route": xet_url}
        else:
            self.send_error(404)
            return
        self.send_response(200)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


@pytest.fixture
def download_encoder(tmp_path):
    """Run `locate_encoder` in a new process, since huggingface_hub reads its settings on import."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        code = "import sys; from zhner.models.hub import locate_encoder; print(locate_encoder(sys.argv[1]))"
        yield lambda name: subprocess.run(
            [sys.executable, "-c", code, name], env=environment, capture_output=True, text=True
        )
        server.shutdown()


def test_hf_endpoint_alone_downloads_the_weights_from_the_mirror(download_encoder):
    process = download_encoder("owner/encoder")
    assert process.returncode == 0, process.stderr
    assert {path.name: path.read_bytes() for path in Path(process.stdout.strip()).iterdir()} == FILES


def test_failed_download_suggests_a_mirror_and_a_local_directory(download_encoder):
    stderr = download_encoder("nobody/nothing").stderr
    assert all(fragment in stderr for fragment in ("InputError", "404", "HF_ENDPOINT", "--set encoder=DIRECTORY"))
