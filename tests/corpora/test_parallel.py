import pytest

from zhner.corpora import InputError, read

SENTENCES = "去 苏 州\n\n沪   好\n赴沪"


def test_parallel_files_are_read_from_directory_or_tags_file(write_files, read_mentions):
    directory = write_files({"sentences.txt": SENTENCES, "tags.txt": "O B-LOC I-LOC\nB-LOC O O\nO B-LOC\n"})
    expected = [("去苏州", ["苏州/LOC"]), ("沪 好", ["沪/LOC"]), ("赴沪", ["沪/LOC"])]
    assert read_mentions(directory) == read_mentions(directory / "tags.txt") == expected


def test_parallel_files_reject_unequal_token_and_tag_counts(write_files):
    with pytest.raises(InputError, match=r"tags\.txt, paired with sentences\.txt: line 1: there are 3 tokens, but 2"):
        read(write_files({"sentences.txt": SENTENCES, "tags.txt": "O B-LOC\nO\nO"}))
