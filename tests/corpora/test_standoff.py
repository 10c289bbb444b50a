import pytest

from zhner.corpora import InputError, read


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("offsets", ["4 5;6 7", "5 6;8 9"], ids=["lf_offsets", "crlf_offsets"])
def test_brat_accepts_lf_and_crlf_offsets(write_files, read_mentions, newline, offsets):
    annotations = f"T1\tPER 0 2\t林岚\nR1\tAt Arg1:T1 Arg2:T2\nT2\tLOC {offsets}\t苏 州\n"
    text = "林岚\n去苏\n州\n".replace("\n", newline)
    directory = write_files({"a.txt": text, "a.ann": annotations, "annotation.conf": "?"})
    expected = [("林岚", ["林岚/PER"]), ("去苏\n州", ["苏\n州/LOC"])]
    assert read_mentions(directory) == read_mentions(directory / "a.txt") == expected


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        ({"a.ann": "T1\tPER 0 2\t林岚\nT2\tLOC 2 4\t苏州"}, r"a\.ann: line 2: the offsets of '苏州' point at '去苏'"),
        ({"a.ann": "T1\tX 0 1;3 4\t林 苏"}, "has a gap"),
        ({"a.ann": "T1\tPER 0 2\t林岚", "b.txt": "沪"}, r"b\.txt: line 1: .* no labels"),
    ],
)
def test_brat_rejects_ambiguous_input(write_files, files, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read(write_files({"a.txt": "林岚去苏州"} | files))


@pytest.mark.parametrize("annotations", ["腹痛\t2\t3\t症状\r\n胃\t6\t6\t部位\r\n", "腹痛\t2\t4\t症状\n胃\t5\t6\t部位"])
def test_ccks_pairs_take_the_offset_convention_from_mentions(write_files, read_mentions, annotations):
    directory = write_files({"病史-1.txtoriginal.txt": "患者腹痛\r\n胃镜", "病史-1.txt": annotations})
    for path in (directory, *directory.iterdir()):
        assert read_mentions(path) == [("患者腹痛", ["腹痛/症状"]), ("胃镜", ["胃/部位"])]


@pytest.mark.parametrize("name", ["a.ann", "a.txt.ann"])
def test_standoff_reads_yedda_markup_in_an_ann_file(write_files, read_mentions, name):
    assert read_mentions(write_files({"a.txt": "去苏州", name: "去[@苏州#LOC*]"})) == [("去苏州", ["苏州/LOC"])]
