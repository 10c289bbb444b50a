import threading
from dataclasses import replace
from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from uuid import uuid4

import pytest
from datasets import DatasetDict

from zhner.corpora import InputError, load
from zhner.corpora.catalog import CORPORA, CorpusSource, SourceFile

DATA = "".join(f"第 O\n{index} O\n沪 B-LOC\n\n" for index in range(20)).encode()


@pytest.fixture
def loopback_corpus(tmp_path, monkeypatch):
    """Register a corpus whose `base_url` is a loopback server that serves `tmp_path`."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    name = f"c{uuid4().hex[:8]}"
    files = {"train": SourceFile("all.txt", sha256(DATA).hexdigest())}
    source = CorpusSource(name, f"http://127.0.0.1:{server.server_port}", files, "terms", "citation")
    monkeypatch.setitem(CORPORA, name, source)
    monkeypatch.delenv("ZHNER_DATA", raising=False)
    yield source
    server.shutdown()
    server.server_close()


def test_download_is_cached_and_has_terms_and_citation(loopback_corpus, tmp_path):
    (tmp_path / "all.txt").write_bytes(DATA)
    dataset = load(loopback_corpus.name)
    assert isinstance(dataset, DatasetDict)
    assert dataset.num_rows == {"train": 16, "dev": 2, "test": 2}
    assert (dataset["dev"].info.license, dataset["dev"].info.citation) == ("terms", "citation")
    (tmp_path / "all.txt").unlink()
    assert load(loopback_corpus.name)["test"].to_list() == dataset["test"].to_list()


def test_download_error_names_a_path_that_load_then_reads(loopback_corpus):
    with pytest.raises(InputError, match=r"(?s)404.*ZHNER_DATA") as error_info:
        load(loopback_corpus.name)
    cache_path = Path(str(error_info.value).partition("save it as ")[2].splitlines()[0])
    cache_path.parent.mkdir(parents=True, exist_ok=True)
    cache_path.write_bytes(DATA)
    assert len(load(loopback_corpus.name)["train"]) == 16


def test_download_is_rejected_and_not_cached_if_truncated(loopback_corpus, tmp_path):
    (tmp_path / "all.txt").write_bytes(DATA[:-9])
    with pytest.raises(InputError, match="truncated or modified"):
        load(loopback_corpus.name)
    (tmp_path / "all.txt").write_bytes(DATA)
    assert len(load(loopback_corpus.name)["train"]) == 16


@pytest.mark.parametrize("is_mirror", [False, True])
def test_zhner_data_accepts_directory_or_mirror(loopback_corpus, tmp_path, monkeypatch, is_mirror):
    monkeypatch.setenv("ZHNER_DATA", f"{loopback_corpus.base_url}/copy/" if is_mirror else str(tmp_path / "copy"))
    with pytest.raises(InputError, match=f"{loopback_corpus.name}/all.txt"):
        load(loopback_corpus.name)
    (tmp_path / "copy" / loopback_corpus.name).mkdir(parents=True)
    (tmp_path / "copy" / loopback_corpus.name / "all.txt").write_bytes(DATA)
    assert len(load(loopback_corpus.name)["train"]) == 16


def test_dataset_cache_is_not_used_after_file_changes(loopback_corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("ZHNER_DATA", str(tmp_path))
    path = tmp_path / loopback_corpus.name / "all.txt"
    path.parent.mkdir()
    path.write_bytes(DATA)
    assert load(loopback_corpus.name)["test"][0]["entities"][0]["type"] == "LOC"
    path.write_bytes(DATA.replace(b"LOC", b"GPE"))
    with pytest.raises(InputError, match="truncated or modified"):
        load(loopback_corpus.name)
    CORPORA[loopback_corpus.name] = replace(
        loopback_corpus, files={"train": SourceFile("all.txt", sha256(path.read_bytes()).hexdigest())}
    )
    assert load(loopback_corpus.name)["test"][0]["entities"][0]["type"] == "GPE"


def test_download_encodes_a_non_ascii_mirror_url(loopback_corpus, tmp_path, monkeypatch):
    directory = tmp_path / "语料 库" / loopback_corpus.name
    directory.mkdir(parents=True)
    (directory / "all.txt").write_bytes(DATA)
    monkeypatch.setenv("ZHNER_DATA", f"{loopback_corpus.base_url}/语料%20库")
    assert len(load(loopback_corpus.name)["train"]) == 16
