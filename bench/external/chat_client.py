"""Send chat requests to an OpenAI-compatible endpoint: concurrently, with retries, and each at most once."""

import logging
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from threading import Event
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

import openai
from pydantic import BaseModel, Field, JsonValue, ValidationError
from tqdm import tqdm

from ...corpora.downloads import get_cache_directory
from ...corpora.errors import InputError
from ...corpora.storage import format_validation_error, write_atomically
from ..console import check_directory_writable
from ..experiments.evaluation_specs import EvaluationSpec
from ..networking import is_loopback
from ..store.digests import compute_digest
from .chat_prompts import Message

log = logging.getLogger(__name__)

_DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
# The client requires a key, and a local server ignores it.
_PLACEHOLDER_KEY = "no-key"
_MAX_ERROR_LENGTH = 300
_LOG_INTERVAL_SECONDS = 60


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _TokenUsage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Completion(BaseModel):
    """The fields of a chat completion that are used and cached. `seconds` is the successful attempt's latency."""

    model: str | None = None
    choices: list[_Choice] = Field(min_length=1)
    usage: _TokenUsage | None = None
    seconds: float = 0


class _Cancelled(BaseException):
    """Ends a request's retries. Not an `Exception`, which the client might retry."""


class ChatClient:
    """Asks the model `spec.system` at `spec.base_url`. `parameters` are the other fields of each request's body."""

    def __init__(self, spec: EvaluationSpec, parameters: Mapping[str, JsonValue]) -> None:
        self.base_url = _validate_base_url(spec.base_url or "")
        self._spec, self._parameters = spec, dict(parameters)
        self._api_key = _read_api_key(spec.api_key_env)
        self._cache_directory = Path(spec.cache).expanduser() if spec.cache else get_cache_directory() / "answers"
        check_directory_writable(self._cache_directory)

    def complete_all(self, conversations: Sequence[list[Message]]) -> list[Completion]:
        """Return the completion of each conversation. Raises `InputError` if a request fails after its retries."""
        paths = [self._get_cache_path(messages) for messages in conversations]
        pending = {path: messages for path, messages in zip(paths, conversations, strict=True) if not _read_cache(path)}
        log.info("%d requests to %s, and %d cached answers", len(pending), self.base_url, len(paths) - len(pending))
        try:
            self._cache_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._fetch_all(pending)
            return [Completion.model_validate_json(path.read_bytes()) for path in paths]
        except OSError as error:
            raise InputError(f"cannot cache the answers in {self._cache_directory}: {error.strerror}") from error

    def _get_cache_path(self, messages: list[Message]) -> Path:
        request = [self.base_url, self._spec.system, self._parameters, self._spec.seed, messages]
        return self._cache_directory / f"{compute_digest(request)}.json"

    def _fetch_all(self, conversations: Mapping[Path, list[Message]]) -> None:
        stop_event, last_log_time = Event(), monotonic()

        def fetch(path: Path) -> None:
            if stop_event.is_set():
                return
            try:
                completion = self._request_completion(client, conversations[path])
                with write_atomically(path) as temporary_path:
                    temporary_path.write_text(completion.model_dump_json(), encoding="utf-8")
            except _Cancelled:
                return
            except BaseException:
                stop_event.set()
                raise

        with (
            self._create_client(stop_event) as client,
            tqdm(desc="requests", total=len(conversations), leave=False, disable=None) as bar,
            ThreadPoolExecutor(self._spec.concurrency) as executor,
        ):
            try:
                futures = [executor.submit(fetch, path) for path in conversations]
                for count, future in enumerate(as_completed(futures), 1):
                    future.result()
                    bar.update()
                    if bar.disable and monotonic() - last_log_time >= _LOG_INTERVAL_SECONDS:
                        last_log_time = monotonic()
                        log.info("  request %d/%d", count, len(futures))
            except KeyboardInterrupt:
                log.info("waiting for the requests in flight, to cache their answers")
                raise
            finally:
                stop_event.set()

    def _create_client(self, stop_event: Event) -> openai.OpenAI:
        def check_not_stopped(_: object) -> None:
            if stop_event.is_set():
                raise _Cancelled

        # Text goes only to `base_url`: no redirect is followed, and a local server is never reached through a proxy.
        http_client = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=not is_loopback(urlsplit(self.base_url).hostname or ""),
            event_hooks={"request": [check_not_stopped]},
        )
        return openai.OpenAI(
            base_url=self.base_url,
            api_key=self._api_key or _PLACEHOLDER_KEY,
            timeout=self._spec.timeout,
            max_retries=self._spec.retries,
            http_client=http_client,
        )

    def _request_completion(self, client: openai.OpenAI, messages: Any) -> Completion:
        try:
            response = client.chat.completions.with_raw_response.create(
                model=self._spec.system, messages=messages, extra_body=self._parameters
            )
            completion = Completion.model_validate_json(response.content)
        except ValidationError as error:
            cause = f"the response is not a chat completion ({format_validation_error(error)})"
        except openai.APIStatusError as error:
            cause = f"status {error.status_code}: {error.response.text.strip()}"
        except openai.APIError as error:
            cause = f"{error.message} {error.__cause__ or ''}"
        else:
            return completion.model_copy(update={"seconds": response.elapsed.total_seconds()})
        if self._api_key:  # A server may quote the key that it rejects.
            cause = cause.replace(self._api_key, "[API key]")
        raise InputError(
            f"a request to {self.base_url}/chat/completions failed: {cause[:_MAX_ERROR_LENGTH].rstrip(' .')}. "
            "No run was stored. The answers so far are cached, so the same command resumes."
        )


def _read_cache(path: Path) -> Completion | None:
    """Return None if the file is missing or damaged."""
    with suppress(OSError, ValidationError):
        return Completion.model_validate_json(path.read_bytes())
    return None


def _read_api_key(variable: str) -> str:
    """Return "" if `variable` is "" and the default variable is not set. No message quotes the key or `variable`."""
    api_key = os.environ.get(variable or _DEFAULT_KEY_VARIABLE, "").strip()
    if variable and not api_key:
        raise InputError("--api-key-env takes the name of an environment variable, and this one is not set")
    if not (api_key.isascii() and api_key.isprintable()):
        raise InputError("the API key in the environment has characters other than printable ASCII")
    return api_key


def _validate_base_url(url: str) -> str:
    """Return `url` without a final slash. No message quotes it, because it may contain a key."""
    with suppress(ValueError):
        parts = urlsplit(url)
        has_extra_parts = "@" in parts.netloc or parts.query or parts.fragment or not url.isprintable()
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not has_extra_parts:
            return url.strip().rstrip("/").removesuffix("/chat/completions")
    raise InputError(
        "--base-url must be an http or https URL such as http://127.0.0.1:8000/v1, without a user, a password or a "
        f"query. The API key is read from {_DEFAULT_KEY_VARIABLE}."
    )
