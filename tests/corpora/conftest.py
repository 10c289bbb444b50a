import os

import pytest

from zhner.corpora import read


@pytest.fixture
def write_files(tmp_path):
    """Return a function that writes `{relative path: text}` under `tmp_path`, and returns `tmp_path`."""

    def write_contents(contents):
        for relative_path, text in contents.items():
            (tmp_path / relative_path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / relative_path).write_bytes(text.encode())
        return tmp_path

    return write_contents


@pytest.fixture(scope="session")
def read_mentions():
    """Return a function that calls `read`, and returns each sentence as `(text, ["mention/type", ...])`."""

    def read_corpus(name, **options):
        return [
            (sentence.text, [f"{sentence.text[span.start : span.end]}/{span.type}" for span in sentence.entities])
            for sentence in read(name, **options)
        ]

    return read_corpus


@pytest.fixture
def parse_content(tmp_path, read_mentions):
    """Return a function that applies `read_mentions` to a file with `content` and no suffix."""

    def write_and_read(content, encoding="utf-8"):
        (tmp_path / "data").write_bytes(content.encode(encoding))
        return read_mentions(tmp_path / "data")

    return write_and_read


@pytest.fixture
def real_corpora():
    if not os.environ.get("ZHNER_DATA"):
        pytest.skip("ZHNER_DATA does not point at the real corpora")
