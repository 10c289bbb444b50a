"""Convert a corpus to a Hugging Face `DatasetDict`."""

from collections.abc import Iterator
from dataclasses import asdict
from hashlib import sha256
from typing import Any, cast

import datasets

from .catalog import CORPORA
from .corpus import Corpus
from .splits import SPLITS

_STRING, _OFFSET = datasets.Value("string"), datasets.Value("int32")
_FEATURES = datasets.Features(
    {
        "id": _STRING,
        "document": _STRING,
        "text": _STRING,
        "entities": datasets.List({"start": _OFFSET, "end": _OFFSET, "type": _STRING}),
    }
)


def build_dataset_dict(corpus: Corpus) -> datasets.DatasetDict:
    """Return the splits of `corpus`, with the columns `id`, `document`, `text` and `entities`."""
    corpus.check_splits()
    builder = CorpusBuilder(corpus)
    builder.download_and_prepare()
    return cast(datasets.DatasetDict, builder.as_dataset())


class CorpusBuilder(datasets.GeneratorBasedBuilder):
    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self.source = corpus, CORPORA.get(corpus.origin)
        # The `datasets` cache detects neither a changed file nor a changed parser, so key it on the parsed content.
        identifiers = [(sentence.id, sentence.document) for split in SPLITS for sentence in getattr(corpus, split)]
        digest = sha256(repr((corpus.digest, identifiers, self.source)).encode()).hexdigest()
        super().__init__(dataset_name=f"zhner-{self.source.name if self.source else 'files'}", config_name=digest[:16])

    def _info(self) -> datasets.DatasetInfo:
        info = datasets.DatasetInfo(description=self.corpus.caveat, features=_FEATURES)
        if source := self.source:
            info.citation, info.homepage, info.license = source.citation, source.base_url, source.terms
        return info

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(name=split, gen_kwargs={"split": split}) for split in SPLITS]

    def _generate_examples(self, **kwargs: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
        for index, sentence in enumerate(getattr(self.corpus, kwargs["split"])):
            yield index, asdict(sentence)
