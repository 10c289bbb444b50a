import pytest

from zhner.corpora import InputError


def test_offset_lines_drop_an_empty_span_with_a_warning(parse_content, caplog):
    text = "腹痛|||0    1    sym|||0    0    bod|||1    0    dis|||\r\n无|||\r\n咳嗽|||0 2 sym 咳嗽"
    assert parse_content(text) == [("腹痛", ["腹/bod", "腹痛/sym"]), ("无", []), ("咳嗽", ["咳嗽/sym"])]
    assert "an empty span is dropped (1 in all, first at line 1)" in caplog.text


def test_offset_lines_need_an_option_for_half_open_ends(write_files, read_mentions):
    path = write_files({"a.txt": "腹痛|||0    2    sym|||"}) / "a.txt"
    assert read_mentions(path, offsets="half-open") == [("腹痛", ["腹痛/sym"])]
    with pytest.raises(InputError, match=r"line 1: .*--offsets half-open"):
        read_mentions(path)
