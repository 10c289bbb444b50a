"""The built-in corpora: download URLs, checksums, licence terms and citations."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class SourceFile:
    """One file of a built-in corpus. If it is a zip archive, `member` is the archive member to read."""

    name: str
    sha256: str
    member: str = ""


@dataclass(frozen=True, slots=True)
class CorpusSource:
    """The catalog entry of a built-in corpus. One with an empty `base_url` is bundled with the package.

    `files` maps each upstream split to its file, and `hidden_test_file` is an unlabelled test set. If
    `has_paragraphs` is true, each record is a paragraph that must be split into sentences. `substitutions` maps each
    string that is replaced in a file, before parsing, to its replacement.

    `description` says what kind of text the corpus is. `type_groups` maps the name of a group of types that papers
    score separately to those types. `is_ranked` is false for a corpus that is not independent evidence, and so does
    not count towards the overall rank.
    """

    name: str
    base_url: str
    files: dict[str, SourceFile]
    terms: str
    citation: str
    caveat: str = ""
    has_paragraphs: bool = False
    hidden_test_file: SourceFile | None = None
    substitutions: dict[str, str] = field(default_factory=dict)
    description: str = ""
    chinese_name: str = ""
    type_groups: dict[str, tuple[str, ...]] = field(default_factory=dict)
    is_ranked: bool = True


_GITHUB_URL = "https://raw.githubusercontent.com"
_NLP_CORPUS_URL = f"{_GITHUB_URL}/OYE93/Chinese-NLP-Corpus/e9bb5b5f262466af5d45bcf7ee3380f2cb994907/NER"
_NO_LICENCE_TERMS = "No licence allows redistribution, so zhner ships none of its text."
_HIDDEN_TEST_CAVEAT = "tested on the official dev set, since the official test labels are hidden"
_MSRA_CITATION = "Labelled by Microsoft Research Asia for the SIGHAN 2006 bakeoff (Levow 2006)."

_SOURCES = (
    CorpusSource(
        name="cluener",
        description="Short passages of Sina news, with ten fine-grained types such as company, game and position.",
        chinese_name="CLUENER 细粒度新闻",
        base_url=f"{_GITHUB_URL}/DSXiangLi/ChineseNER/4c0280487206d8c21a6a7dbf8269009cbc1f25a3/data/cluener",
        files={
            "train": SourceFile("train.json", "60299d202779dc84f3c3bd81f4dc08f5323d0dbf762cb50cd62dd51aa9a871f8"),
            "test": SourceFile("dev.json", "90036b59832e007c45d11eafe5ed80549f58a18a29aaa7fe8b1229622c69ec38"),
        },
        terms=_NO_LICENCE_TERMS,
        citation="Labelled by the CLUE team: Xu et al. 2020, CLUENER2020, arXiv:2001.04351.",
        caveat=_HIDDEN_TEST_CAVEAT,
        hidden_test_file=SourceFile("test.json", "5ca36f6fbe29230a6e3244110fcd9487fc2f5a672f5bfeba82a30f0ece72aa69"),
    ),
    CorpusSource(
        name="peoples-daily",
        description="Newspaper sentences, with people, places and organisations.",
        chinese_name="人民日报",
        is_ranked=False,
        base_url=f"{_NLP_CORPUS_URL}/People%27s%20Daily",
        files={
            "train": SourceFile("example.train", "fbacf4110b131354270b7ff470c88eb84645f0ed8df30c3e409dde437cb45e70"),
            "dev": SourceFile("example.dev", "7d8e6fcd1745e6adcb99d90307d84c3a0f9f8ff5ee6fe62ca27646cb765fc38a"),
            "test": SourceFile("example.test", "233299005f941a4b055e38aadcf3ee853e44bc1f88166078d3b52b26b77ea362"),
        },
        terms=_NO_LICENCE_TERMS,
        citation="Its labellers are not stated upstream; text and entities are MSRA's (Levow 2006).",
        caveat="this usual split is MSRA's training text, so it is not independent of msra",
    ),
    CorpusSource(
        name="msra",
        description="News from the SIGHAN 2006 bakeoff, with people, places and organisations.",
        chinese_name="微软亚洲研究院新闻",
        base_url=f"{_NLP_CORPUS_URL}/MSRA",
        files={
            "train": SourceFile(
                "msra_train_bio.txt", "b403d1318c5289917ad2ca4136279592521684748327e93f1bf49a3845a40ac7"
            ),
            "test": SourceFile("msra_test_bio.txt", "2be8e580bcb22e9086e4403d82a7ec0f6e18019ebef35b0fd52941724bdf89a3"),
        },
        terms=_NO_LICENCE_TERMS,
        citation=_MSRA_CITATION,
    ),
    CorpusSource(
        name="peoples-daily-1998",
        description="The People's Daily of January 1998, with people, places and organisations.",
        chinese_name="人民日报 1998 年 1 月",
        base_url=f"{_GITHUB_URL}/jacken3/BigDataHomeWork/b9276d8324e72aaa1762234690784fef2a1fa48c",
        files={
            "train": SourceFile(
                "199801.zip",
                "aa4d4dd13694c11ec231c926ad9638c4922076954baa63a99d2a773cfbc2b077",
                member="199801.txt",
            ),
        },
        terms=f"Research use only. {_NO_LICENCE_TERMS}",
        citation="Labelled by Peking University's Institute of Computational Linguistics and Fujitsu.",
        has_paragraphs=True,
    ),
    CorpusSource(
        name="msra-46k",
        description="MSRA's news, in the 46,364 / 4,365 sentences that most papers use.",
        chinese_name="微软亚洲研究院新闻（论文常用切分）",
        is_ranked=False,
        base_url=f"{_GITHUB_URL}/v-mipeng/LexiconAugmentedNER/4975b8beec9d70ec4a844990e9fc5803512cb255/data/MSRA",
        files={
            "train": SourceFile(
                "train_dev.char.bmes", "98a5c331fa6e3e51858a3b9f98ae618b253947aaf7f39f9f51a3a8caa171431e"
            ),
            "test": SourceFile("test.char.bmes", "9cebc5ce1ea06477d1230d17be90daafa670e78f07eb628c27103af4a6e6dc3b"),
        },
        terms=_NO_LICENCE_TERMS,
        citation=_MSRA_CITATION,
        caveat="this usual cut has the text of msra, so it is not independent of it",
        substitutions={"-NR": "-PER", "-NS": "-LOC", "-NT": "-ORG"},
    ),
    CorpusSource(
        name="resume",
        description="Resumes of company executives from Sina Finance, with eight types such as title and education.",
        chinese_name="中文简历",
        base_url=f"{_GITHUB_URL}/jiesutd/LatticeLSTM/24d17f4270f11d2f75046789d8b67eaa2b907dce/ResumeNER",
        files={
            "train": SourceFile("train.char.bmes", "93b9bb0be5dd4730121587f9dc1378de3fbbe55cba1c575edec271f822c27be7"),
            "dev": SourceFile("dev.char.bmes", "1b0d67153e6e8543e9444936ed1b107bd843078c282533898085e1a9aa293952"),
            "test": SourceFile("test.char.bmes", "c4a9f42622819a4b59f66e184d446ebfa89b2f1dbba06e11d70675e59fe7e79b"),
        },
        terms=_NO_LICENCE_TERMS,
        citation="Labelled by the authors of Zhang and Yang 2018, Chinese NER Using Lattice LSTM, ACL.",
    ),
    CorpusSource(
        name="weibo",
        description="Social media messages from Weibo, 2013 to 2014, with names (NAM) and nominal mentions (NOM).",
        chinese_name="微博",
        base_url=f"{_GITHUB_URL}/hltcoe/golden-horse/7a73c08e45ed94312af4ef2d97cc35a47d029e99/data",
        files={
            "train": SourceFile(
                "weiboNER_2nd_conll.train", "4e8954c54ab33b0afc9a8abb85715c47422645cc6d1b49fdb24540f4a427e997"
            ),
            "dev": SourceFile(
                "weiboNER_2nd_conll.dev", "e72730d83aac680505280b6301c879b3ba470d29ac308979d48cdc58ee4907cc"
            ),
            "test": SourceFile(
                "weiboNER_2nd_conll.test", "faaf6c0ebde5348b935cfd5c89f0f22c9e0779d60667d8b5efbc647b6707d50e"
            ),
        },
        terms="The labels are under CC BY-SA 3.0, and the messages under Weibo's terms of service.",
        citation=(
            "Labelled by Mechanical Turk workers for Peng and Dredze, EMNLP 2015, "
            "and corrected by He and Sun, arXiv:1611.04234. Cite both."
        ),
        # One undecodable character was written as two replacement characters, with one tag.
        substitutions={"\ufffd\ufffd": "\ufffd"},
        type_groups={
            "NAM": ("GPE.NAM", "LOC.NAM", "ORG.NAM", "PER.NAM"),
            "NOM": ("GPE.NOM", "LOC.NOM", "ORG.NOM", "PER.NOM"),
        },
    ),
    CorpusSource(
        name="cmeee",
        description="Paediatric medical text (CMeEE version 1), with nine types and nested entities.",
        chinese_name="中文医学实体识别",
        base_url=(
            f"{_GITHUB_URL}/GuocaiL/nlp_corpus/f924a9e1117d14572cd1ea13e2e62538101328b4"
            "/open_ner_data/2020_ccks_ner/chip_2020_1_train"
        ),
        files={
            "train": SourceFile("train_data.txt", "5add6313dc58eef321a086c24fd763c8cb6f3344ff9967a4017aa0271b22c82c"),
            "test": SourceFile("val_data.txt", "5841c297eadf9dc3d5daeaa848a43633065af534b8960d8a510c5b61ffa5b690"),
        },
        terms="The mirror states no terms. The official release is reported as CC BY-NC-SA 4.0: no commercial use.",
        citation="Labelled by the CHIP 2020 task's organisers: Zan et al. 2021; Zhang et al., CBLUE, ACL 2022.",
        caveat=_HIDDEN_TEST_CAVEAT,
    ),
    CorpusSource(
        name="sample",
        description="Sentences about invented people and events, for checking that zhner works.",
        chinese_name="示例",
        is_ranked=False,
        base_url="",
        files={"train": SourceFile("sample.jsonl", "")},
        terms="Part of zhner. Its people and events are invented.",
        citation="Written and labelled by a language model for zhner.",
        caveat="model-labelled, and a demonstration only",
    ),
)
CORPORA = {source.name: source for source in _SOURCES}

_CMRC = CorpusSource(
    name="cmrc2018",
    description="Paragraphs of Chinese Wikipedia, without entity labels.",
    base_url=f"{_GITHUB_URL}/ymcui/cmrc2018/c0eb1b6ba219847457e6af3180da722bbeb656af/squad-style-data",
    files={
        "train": SourceFile("cmrc2018_train.json", "5497aa2f81908e31d6b0e27d99b1f90ab63a8f58fa92fffe5d17cf62eba0c212"),
        "dev": SourceFile("cmrc2018_dev.json", "e9ff74231f05c230c6fa88b84441ee334d97234cbb610991cd94b82db00c7f1f"),
        "trial": SourceFile("cmrc2018_trial.json", "f3fae95b57da8e03afb2b57467dd221417060ef4d82db13bf22fc88589f3a6f3"),
    },
    terms="The text is under CC BY-SA 4.0.",
    citation="Written by Wikipedia's contributors, and collected for CMRC 2018 (ymcui/cmrc2018).",
)
# Unlabelled text, for distillation.
RAW_TEXTS = {_CMRC.name: _CMRC}
