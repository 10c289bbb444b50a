from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zhner.corpora import read
from zhner.corpora.formats.writers import WRITERS
from zhner.corpora.spans import Sentence, Span, flatten_spans

INPUT_DIRECTORY = Path(__file__).parent / "inputs"


@st.composite
def generate_sentence(draw, is_conll_compatible):
    special_characters = st.sampled_from(
        [*' \t\u3000\xa0\u2028\x85/,;"#{[0O-🎉字沪', *("" if is_conll_compatible else "\r\n")]
    )
    characters = special_characters | st.characters(categories=["L", "N", "P", "S"], max_codepoint=0xFFFF)
    text = draw(st.text(characters, min_size=1, max_size=12))
    offsets = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
    types = st.sampled_from(["PER", "症状-主诉", "big city", "label", "a/b", "B"])
    entities = draw(st.lists(st.tuples(offsets, types), max_size=4))
    spans = {Span(start, end, entity_type) for (start, end), entity_type in entities}
    return Sentence(text, tuple(flatten_spans(spans, {}) if is_conll_compatible else sorted(spans)))


@pytest.mark.parametrize("format", WRITERS)
@given(data=st.data(), encoding=st.sampled_from(["utf-8-sig", "utf-16"]), newline=st.sampled_from(["\n", "\r\n"]))
def test_writer_output_round_trips_through_read(tmp_path_factory, format, data, encoding, newline):
    sentences = data.draw(st.lists(generate_sentence(format == "conll"), min_size=1, max_size=4))
    path = tmp_path_factory.getbasetemp() / f"written.{format}"
    path.write_text("".join(WRITERS[format]("1", sentence) for sentence in sentences), encoding, newline=newline)
    assert [Sentence(sentence.text, sentence.entities) for sentence in read(path)] == sentences


@pytest.mark.parametrize(
    ("file_name", "expected_message"), [("clue-nested.json", "overlapping"), ("doccano-triples.jsonl", "line break")]
)
def test_conll_writer_rejects_unencodable_sentence_and_preserves_output_file(
    run_cli, tmp_path, file_name, expected_message
):
    output_path = tmp_path / "output"
    output_path.write_text("existing content")
    _, stderr = run_cli("convert", INPUT_DIRECTORY / file_name, "--to", "conll", "--output", output_path, status=2)
    assert expected_message in stderr
    assert output_path.read_text() == "existing content"
    assert list(tmp_path.iterdir()) == [output_path]
