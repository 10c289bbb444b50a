import gzip

import pytest

from zhner.corpora import InputError, decoding, limits


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_read_ignores_encoding_line_endings_and_extra_whitespace(parse_content, encoding, newline):
    text = "\n林 B-PER\n岚\tI-PER \n去  O\n苏 B-LOC\n州 I-LOC\n \n\n赴 O\n沪 B-LOC".replace("\n", newline)
    assert parse_content(text, encoding) == [("林岚去苏州", ["林岚/PER", "苏州/LOC"]), ("赴沪", ["沪/LOC"])]


def test_read_bytes_limits_the_decompressed_size(tmp_path, monkeypatch):
    for module in (decoding, limits):
        monkeypatch.setattr(module, "MAX_BYTES", 1000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"a" * 1001))
    with pytest.raises(InputError, match="larger than the limit"):
        decoding.read_bytes(tmp_path / "a.gz")


@pytest.mark.parametrize(
    "data",
    [b"plain text", gzip.compress(b"text")[:-4], gzip.compress(b"text")[:10] + b"\xff" * 9],
    ids=["plain", "truncated", "corrupt"],
)
def test_read_bytes_rejects_an_invalid_gzip_file(tmp_path, data):
    (tmp_path / "a.gz").write_bytes(data)
    with pytest.raises(InputError, match=r"cannot read .*a\.gz: \w"):
        decoding.read_bytes(tmp_path / "a.gz")
