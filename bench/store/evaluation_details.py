"""What a record of `zhner evaluate` stores about its system. It holds no API key and no text of the corpus."""

from typing import Literal

from pydantic import BaseModel, JsonValue

from ..metrics.scoring import Match
from .digests import compute_digest

SystemSource = Literal["classifier", "endpoint", "python", "checkpoint"]


class EndpointSettings(BaseModel, frozen=True):
    """`prompt` is the system message, `shots` the example count, and `parameters` the request's other fields.

    `prompt_file` is the path of the user's template, or "" for the default.
    """

    base_url: str
    prompt: str
    prompt_file: str = ""
    shots: int
    parameters: dict[str, JsonValue]


class EndpointUsage(BaseModel, frozen=True):
    """Totals over the distinct requests of a run, cached ones included. A token count is None if one is missing.

    `truncated` and `unparsable` count the test sentences whose answer was scored as empty.
    `shot_indices` index the train split. `served_models` are the model names in the responses.
    """

    requests: int
    prompt_tokens: int | None
    completion_tokens: int | None
    request_seconds: float
    truncated: int
    unparsable: int
    shot_indices: list[int]
    served_models: list[str]


class EvaluationDetails(BaseModel, frozen=True):
    """`system` is the command's argument, and `version` identifies the weights or code that it named.

    `types` and `rename` were applied to the predictions. `ignored_types` are the system's types that the corpus lacks.
    `trained_on` is the name of the corpus of a zhner run. `aggregation` is that of a token classifier.
    """

    source: SystemSource
    system: str
    version: str
    types: tuple[str, ...] | None = None
    rename: dict[str, str] = {}
    aggregation: str | None = None
    endpoint: EndpointSettings | None = None
    trained_on: str = ""
    ignored_types: list[str] = []
    usage: EndpointUsage | None = None

    def compute_recipe_digest(self, name: str, match: Match) -> str:
        """Return the digest of what was known before prediction, without any path."""
        excluded = {"system": True, "endpoint": {"prompt_file"}, "ignored_types": True, "usage": True}
        settings = self.model_dump(mode="json", exclude=excluded, exclude_defaults=True)
        return compute_digest(["external", name, match, settings])


def may_have_learned_corpus(details: EvaluationDetails | None) -> bool:
    """Return whether a corpus's overlap between its splits counts as a run's leak. None is any other kind of run.

    It does not where zhner checks the system's own input: a checkpoint's training text, or an endpoint's messages.
    """
    return details is None or details.source not in ("checkpoint", "endpoint")
