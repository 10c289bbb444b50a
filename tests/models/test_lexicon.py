"""Reading a word list, matching it, and storing it in a checkpoint."""

import random

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from zhner.corpora import InputError
from zhner.models.checkpoints import load_checkpoint, save_checkpoint
from zhner.models.factory import create_network
from zhner.models.lexicon import Lexicon, read_lexicon
from zhner.models.vocabulary import Vocabulary


@pytest.fixture
def write_lexicon(tmp_path):
    def write_file(text, encoding="utf-8"):
        (tmp_path / "words.txt").write_bytes(text.encode(encoding))
        return str(tmp_path / "words.txt")

    return write_file


@pytest.mark.parametrize(
    ("text", "encoding", "expected"),
    [
        ("北京\r\n\r\n上海\r\n北京", "utf-8-sig", {"": ["北京", "上海"]}),
        ("北京 34488 ns\n阿司匹林 20 n\n", "gbk", {"ns": ["北京"], "n": ["阿司匹林"]}),
        ("维生素 Ｃ\tdrug\n北京\n", "utf-16", {"drug": ["维生素 c"], "": ["北京"]}),
        ('长城,LOC\n"长城","ORG"\n,\n北京,LOC\n', "utf-8", {"LOC\tORG": ["长城"], "LOC": ["北京"]}),
    ],
)
def test_read_lexicon_accepts_each_layout(write_lexicon, text, encoding, expected):
    assert read_lexicon(write_lexicon(text, encoding)).words == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "has no words"),
        ("北京\n维生素 C\n", "line 2"),
        ("北京\ta\tb\n", "line 1"),
        ("京" * 201, "line 1"),
        ("LOC,北京\nLOC,上海", "more types"),
    ],
)
def test_read_lexicon_rejects_an_empty_or_ambiguous_file(write_lexicon, text, message):
    with pytest.raises(InputError, match=message):
        read_lexicon(write_lexicon(text))


def test_encode_keeps_the_two_longest_words_of_each_set():
    generator = random.Random(0)
    words = sorted({"".join(generator.choices("京沪𠮷", k=generator.randint(1, 6))) for _ in range(150)}, key=len)
    texts = ["".join(generator.choices("京沪𠮷", k=length)) for length in (30, 0, 1, 12)]
    lexicon = Lexicon(words={"": words}, embedded_words=words)
    expected = []
    for text in texts:
        sets = [[set(), set(), set(), set()] for _ in text]
        for row, word in enumerate(words, 1):
            for start in (start for start in range(len(text)) if text.startswith(word, start)):
                for offset, letter in enumerate("S" if len(word) == 1 else "B" + "M" * (len(word) - 2) + "E"):
                    sets[start + offset]["BMES".index(letter)].add(row)
        expected += [[[*sorted(rows, reverse=True), 0, 0][:2] for rows in character] for character in sets]
    slots = lexicon.encode("".join(texts), np.array([len(text) for text in texts]))
    assert (slots // lexicon.class_count).tolist() == expected


def test_vocabulary_matches_words_of_unknown_characters_in_any_width_and_case(write_lexicon):
    lexicon = read_lexicon(write_lexicon("vc片\tdrug\n北京\tLOC\n鑫磊\tdrug\n"))
    vocabulary = Vocabulary().add_characters(["北京"]).add_lexicon(lexicon, [])
    # A class is 5 * the type's index + the word's length.
    assert vocabulary.encode(["Ｖc片北京鑫磊"])["words"][:, 0, 0].tolist() == [3, 0, 0, 7, 0, 2, 0]


def test_vocabulary_embeds_only_words_that_are_frequent_in_training(write_lexicon):
    vocabulary = Vocabulary().add_lexicon(
        read_lexicon(write_lexicon("北京\n上海\n")), ["北京上海"] * 2 + ["北京上", "海"]
    )
    vocabulary.encode(["上海"] * 9)
    assert vocabulary.lexicon.embedded_words == ["北京"]


@pytest.mark.parametrize("model", ["bilstm-crf", "bert-crf"])
def test_checkpoint_needs_no_lexicon_file(make_network, make_batch, write_lexicon, tmp_path, model):
    network = make_network(model, lexicon=write_lexicon("的\n鑫磊\n"))
    save_checkpoint(network, tmp_path / "model")
    (tmp_path / "words.txt").unlink()
    loaded = load_checkpoint(tmp_path / "model").eval()
    # All four characters are unknown, so only the lexicon tells the texts apart.
    listed, unlisted = (loaded(make_batch(loaded, [text])) for text in ("鑫磊", "淼焱"))
    assert_close(listed, network(make_batch(network, ["鑫磊"])))
    assert not torch.allclose(listed, unlisted)


def test_init_from_keeps_the_meaning_of_rows_under_a_new_lexicon(
    make_network, make_recipe, make_batch, write_lexicon, tmp_path
):
    source = make_network("bilstm-crf", lexicon=write_lexicon("的\tu\n北京\tLOC\n"))
    save_checkpoint(source, tmp_path / "model")
    lexicon = write_lexicon("鑫磊\tdrug\n淼焱\tLOC\n的\tu\n")
    network = create_network(
        make_recipe("bilstm-crf", init_from=str(tmp_path / "model"), lexicon=lexicon), ["鑫磊"] * 3, []
    )
    assert_close(network.lexicon(make_batch(network, ["淼焱的"])), source.lexicon(make_batch(source, ["北京的"])))
    assert not network.lexicon(make_batch(network, ["北京"])).any()


def test_create_network_rejects_a_lexicon_without_a_match(make_network, write_lexicon):
    with pytest.raises(InputError, match="occurs in the training text"):
        make_network("bilstm-crf", lexicon=write_lexicon("北京/LOC\n"))
