"""A language model behind an OpenAI-compatible endpoint."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from importlib.util import find_spec
from statistics import median
from typing import TYPE_CHECKING

from ....corpora.corpus import Corpus
from ....corpora.errors import InputError
from ....corpora.spans import ExternalPrediction
from ...experiments.evaluation_specs import EvaluationSpec
from ...store.evaluation_details import EndpointSettings, EndpointUsage, EvaluationDetails
from ...store.leaks import Leak
from ...store.records import Cost, Environment
from ..chat_prompts import Mention, build_context_messages, build_prompt, parse_answer, select_shots
from ..prediction_file import find_mention
from ..type_matching import list_corpus_types
from .base import ExternalSystem, SystemOutput

if TYPE_CHECKING:
    from ...experiments.environment import HardwareOptions

log = logging.getLogger(__name__)

# One type for all that a model invents, which would otherwise swamp the macro average and put its text in the record.
_UNKNOWN_TYPE = "(unknown)"
_RESERVED_PARAMETERS = ("model", "messages", "stream")
# A shorter test sentence may be in a prompt by chance.
_MIN_LEAK_LENGTH = 8


class EndpointSystem(ExternalSystem):
    match = "mentions"

    def __init__(self, spec: EvaluationSpec, corpus: Corpus) -> None:
        super().__init__(spec, corpus)
        if not find_spec("openai"):
            raise InputError("--base-url needs the openai package: pip install openai")
        from ..chat_client import ChatClient

        if reserved := spec.request.keys() & _RESERVED_PARAMETERS:
            raise InputError(f"--request cannot set {min(reserved)}")
        parameters = {key: value for key, value in {"temperature": 0, **spec.request}.items() if value is not None}
        self._client = ChatClient(spec, parameters)
        self.name = f"{spec.system}-{spec.shots}shot" if spec.shots else spec.system
        self.types = list_corpus_types(corpus)
        prompt = build_prompt(spec.prompt, self.types)
        self._shot_indices = select_shots(corpus, spec.shots, spec.seed or 0)
        self._context = build_context_messages(prompt, [corpus.train[index] for index in self._shot_indices])
        self.leaks = [_find_prompt_leak(prompt, corpus)]
        settings = EndpointSettings(
            base_url=self._client.base_url,
            prompt=prompt,
            prompt_file=spec.prompt,
            shots=spec.shots,
            parameters=parameters,
        )
        self.details = EvaluationDetails(source="endpoint", system=spec.system, version=spec.system, endpoint=settings)

    def detect_environment(self, hardware: "HardwareOptions") -> Environment | None:
        return None

    def predict_and_measure(self, texts: Sequence[str], environment: Environment | None) -> SystemOutput:
        distinct_texts = list(dict.fromkeys(texts))
        conversations = [[*self._context, {"role": "user", "content": text}] for text in distinct_texts]
        completions = self._client.complete_all(conversations)
        choices = {text: completion.choices[0] for text, completion in zip(distinct_texts, completions, strict=True)}
        truncated_texts = {text for text, choice in choices.items() if choice.finish_reason == "length"}
        answers = {text: parse_answer(choices[text].message.content or "") for text in choices.keys() - truncated_texts}
        token_usages = [completion.usage for completion in completions]
        usage = EndpointUsage(
            requests=len(completions),
            prompt_tokens=_sum_counts([item.prompt_tokens if item else None for item in token_usages]),
            completion_tokens=_sum_counts([item.completion_tokens if item else None for item in token_usages]),
            request_seconds=sum(completion.seconds for completion in completions),
            truncated=sum(text in truncated_texts for text in texts),
            unparsable=sum(text in answers and answers[text] is None for text in texts),
            shot_indices=self._shot_indices,
            served_models=sorted({completion.model for completion in completions if completion.model}),
        )
        cost = Cost(latency_ms=1000 * median(completion.seconds for completion in completions))
        return SystemOutput(self._convert_answers(texts, [answers.get(text) or () for text in texts]), cost, usage)

    def _convert_answers(
        self, texts: Sequence[str], answers: Sequence[Collection[Mention]]
    ) -> list[ExternalPrediction]:
        """A mention that is not in its text, or whose type the prompt did not list, is a false positive."""
        # `rename` is applied to the result, and must not rename the prompt's types a second time.
        old_names = {new: old for old, new in self.corpus.label_filter.rename.items()}
        known_types = {name.lower(): name for name in self.spec.rename}
        known_types |= {name.lower(): old_names.get(name, name) for name in self.types or ()}
        predictions, unknown_counts = [], Counter[str]()
        for text, mentions in zip(texts, answers, strict=True):
            unknown_counts.update(mention.type for mention in mentions if mention.type.lower() not in known_types)
            pairs = sorted({(item.text, known_types.get(item.type.lower(), _UNKNOWN_TYPE)) for item in mentions})
            spans = [find_mention(text, *pair) if pair[0] else None for pair in pairs]
            unmatchable_types = tuple(pair[1] for pair, span in zip(pairs, spans, strict=True) if not span)
            predictions.append(ExternalPrediction(text, tuple(filter(None, spans)), unmatchable_types))
        if unknown_counts:
            log.warning(
                "%d mentions have a type that the corpus lacks. --rename can map %s",
                unknown_counts.total(),
                ", ".join(repr(name[:30]) for name, _ in unknown_counts.most_common(5)),
            )
        return predictions


def _find_prompt_leak(prompt: str, corpus: Corpus) -> Leak:
    texts = (sentence.text.rstrip("。！？ ") for sentence in corpus.test)
    return Leak.from_indices(
        "prompt", [index for index, text in enumerate(texts) if len(text) >= _MIN_LEAK_LENGTH and text in prompt]
    )


def _sum_counts(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))
