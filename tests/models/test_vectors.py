import pytest

from zhner.corpora import InputError
from zhner.models.factory import create_network
from zhner.models.vectors import read_vectors


@pytest.mark.parametrize("header", ["", "3 2\r\n", "\ufeff3 2\n\n"])
def test_vectors_initialize_embeddings_even_of_characters_absent_from_training(make_recipe, tmp_path, header):
    path = tmp_path / "vectors.txt"
    path.write_bytes(f"{header}京 1 -1 \r\n北京 5 5\n鑫\t-1 1".encode())
    network = create_network(make_recipe("bilstm-crf", vectors=str(path), embedding_size=2), ["北京"], ["X"])
    rows = network.base.tables[0][network.config.vocabulary.encode_characters(["京鑫"])]
    assert rows.flatten().tolist() == pytest.approx([0.1, -0.1, -0.1, 0.1])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a 1 2\nb 1", "line 2: expected 2"),
        (b"a 1 x", "line 1"),
        (b"a 1 nan", "finite"),
        (b"word 1 2", "no vector for a single character"),
        (b"1 2\na \x80\xff\x00", "not UTF-8"),
        ("a 1 2\n京 3 4\n北 5 6\n苏州 7 8\n".encode("gbk"), "not UTF-8"),
        ("京 1 2\n北 3 4\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_vectors_are_rejected(tmp_path, content, cause):
    path = tmp_path / "vectors.txt"
    path.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_vectors(str(path))


def test_word_truncated_inside_a_character_is_skipped(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_bytes("京 1 2\n".encode() + "北京".encode()[:-1] + b" 3 4\n\xe5 5 6\n" + "沪 7 8\n".encode())
    assert {token: vector.tolist() for token, vector in read_vectors(str(path)).items()} == {"京": [1, 2], "沪": [7, 8]}
