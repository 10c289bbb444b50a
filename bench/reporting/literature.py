"""Entity-level F1 scores from the literature, as the named repositories quote them. Their protocols are not zhner's."""

from typing import NamedTuple


class Citation(NamedTuple):
    """The evaluation protocol of a published score, and where it is quoted."""

    protocol: str
    source: str


class PublishedScore(NamedTuple):
    """`f1` is a percentage."""

    system: str
    f1: float
    citation: Citation


_CLUE = Citation("hidden test set; CLUE's macro F1 over mention strings", "github.com/CLUEbenchmark/CLUENER2020")
_HEMINGKX = Citation("dev as test, with 10% of train held out", "github.com/hemingkx/CLUENER2020")
_BERT_NER_PYTORCH = Citation("dev", "github.com/lonePatient/BERT-NER-Pytorch")
_KASHGARI = Citation("best epoch; cut at 100 characters; weighted by type", "github.com/BrikerMan/Kashgari")
_GLOBAL_POINTER = "github.com/bojone/GlobalPointer"
_CMEEE_DEV = Citation("dev; version 1, nested entities included", _GLOBAL_POINTER)
_CBLUE = Citation("CBLUE's baselines; version 1, nested entities included", "github.com/CBLUEbenchmark/CBLUE")

_EZNLP = "github.com/syuoni/eznlp"
_LATTICE = f"Zhang and Yang 2018, in {_EZNLP}"
_DEEP_IE = "github.com/loujie0822/DeepIE"
_LEBERT = "the LEBERT paper, in github.com/yangjianxin1/LEBERT-NER-Chinese"
_ADA_SEQ = "github.com/modelscope/AdaSeq"
_PAPER_PROTOCOLS = {
    "msra-46k": "the 46,364 / 4,365 cut, which has no dev set; papers commonly select the model on test",
    "resume": "the official split; test",
    "weibo": "the revised version, names and nominals together; test",
}
# A system, its source, and its F1 on each corpus of `_PAPER_PROTOCOLS`. All have pretrained vectors or an encoder.
_PAPER_ROWS = [
    ("BiLSTM-CRF, pretrained character vectors", _LATTICE, 88.81, 93.48, 52.77),
    ("BiLSTM-CRF, pretrained character and bigram vectors", _LATTICE, 91.87, 94.41, 56.75),
    ("Lattice LSTM", _LATTICE, 93.18, 94.46, 58.79),
    ("SoftLexicon LSTM", f"Ma et al. 2020, in {_EZNLP}", 93.66, 95.53, 61.42),
    ("LR-CNN", _DEEP_IE, 93.71, 95.11, 59.92),
    ("FLAT", _DEEP_IE, 94.12, 95.45, 60.32),
    ("FLAT, with a second lexicon", _DEEP_IE, 94.35, 94.93, 63.42),
    ("gazetteer graph", f"Ding et al. 2019, in {_LEBERT}", 94.40, None, 59.50),
    ("BERT-CRF", _EZNLP, 95.92, 95.68, 68.79),
    ("BERT-BiLSTM-CRF", _EZNLP, 96.18, 95.97, 70.48),
    ("SoftLexicon + BERT", f"Ma et al. 2020, in {_EZNLP}", 95.42, 96.11, 70.50),
    ("FLAT + BERT", _EZNLP, 96.09, 95.86, 68.55),
    ("LEBERT", _LEBERT, 95.70, 96.08, 70.75),
    ("BERT-wwm biaffine", _EZNLP, 95.80, 96.34, 71.41),
    ("BERT-wwm biaffine, boundary smoothing", _EZNLP, 96.26, 96.66, 72.66),
    ("StructBERT-base + CRF, seeds and selection not stated", _ADA_SEQ, 96.69, 96.87, 72.77),
    ("best listed in 2023", _ADA_SEQ, 96.72, 96.79, 72.66),
]
_PAPER_SCORES = {
    corpus: [
        PublishedScore(system, f1, Citation(protocol, source))
        for system, source, *scores in _PAPER_ROWS
        if (f1 := scores[index])
    ]
    for index, (corpus, protocol) in enumerate(_PAPER_PROTOCOLS.items())
}

# Keyed by built-in corpus name.
PUBLISHED_SCORES = {
    "cluener": [
        PublishedScore("BERT span, adversarial training", 81.69, _BERT_NER_PYTORCH),
        PublishedScore("RoBERTa-wwm-large-ext", 80.42, _CLUE),
        PublishedScore("BERT GlobalPointer", 80.03, Citation("dev", _GLOBAL_POINTER)),
        PublishedScore("RoBERTa-wwm-large + BiLSTM-CRF", 79.64, _HEMINGKX),
        PublishedScore("BERT-CRF", 79.42, Citation("dev; 80.76 in another revision", _BERT_NER_PYTORCH.source)),
        PublishedScore("BERT-base", 78.82, _CLUE),
        PublishedScore("BiLSTM-CRF", 70.00, _CLUE),
        PublishedScore("BiLSTM-CRF", 67.47, _HEMINGKX),
        PublishedScore("human", 63.41, _CLUE),
    ],
    "peoples-daily": [
        PublishedScore("BERT-BiLSTM-CRF", 95.57, _KASHGARI),
        PublishedScore("BERT GlobalPointer", 95.51, Citation("test", _GLOBAL_POINTER)),
        PublishedScore("BERT-CRF", 95.35, Citation("test", "github.com/bojone/bert4keras")),
        PublishedScore("BiLSTM-CRF, random embeddings", 82.37, _KASHGARI),
    ],
    # Both cuts have the same test text.
    "msra": [
        *_PAPER_SCORES["msra-46k"],
        PublishedScore(
            "BERT", 94.62, Citation("a cut of 42,000 / 3,000 / 3,442", "github.com/lemonhu/NER-BERT-pytorch")
        ),
        PublishedScore("BiLSTM-CRF, random embeddings", 88.47, Citation("test", "github.com/Determined22/zh-NER-TF")),
    ],
    **_PAPER_SCORES,
    "cmeee": [
        PublishedScore("human", 67.0, _CBLUE),
        PublishedScore("BERT GlobalPointer", 64.84, _CMEEE_DEV),
        PublishedScore("BERT-CRF", 63.81, _CMEEE_DEV),
        PublishedScore("RoBERTa-wwm-ext-base", 62.4, _CBLUE),
        PublishedScore("BERT-base", 62.1, _CBLUE),
        PublishedScore("ALBERT-tiny", 50.5, _CBLUE),
    ],
}
