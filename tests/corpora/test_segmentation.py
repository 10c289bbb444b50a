from zhner.corpora.segmentation import split_paragraph
from zhner.corpora.spans import Sentence, Span


def test_split_paragraph_splits_after_closing_quotes_and_never_inside_entity():
    paragraph = Sentence("他说：“好！”加油！队到沪。完", (Span(7, 11, "ORG"), Span(12, 13, "LOC")), "p", "article")
    assert list(split_paragraph(paragraph)) == [
        Sentence("他说：“好！”", (), "p.1", "article"),
        Sentence("加油！队到沪。", (Span(0, 4, "ORG"), Span(5, 6, "LOC")), "p.2", "article"),
        Sentence("完", (), "p.3", "article"),
    ]
