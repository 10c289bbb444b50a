"""An HTTP service for one model. docs/prediction.md describes its endpoints."""

import asyncio
import logging
import socket
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Discriminator, Field, Tag
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...corpora.errors import InputError
from ...corpora.formats.writers import serialize_entity
from ...corpora.spans import Prediction
from ...models.predictor import ServedModel
from ..networking import get_allowed_hosts
from .batcher import RequestBatcher
from .filters import EntityFilter, MinConfidence

log = logging.getLogger(__name__)

_WARMUP_TEXT = "热身"
_Fraction = Annotated[float, Field(ge=0, le=1)]
# The discriminator makes a validation error describe the form that the client sent.
_RequestedMinConfidence = Annotated[
    Annotated[_Fraction, Tag("number")] | Annotated[dict[str, _Fraction], Tag("by_type")],
    Discriminator(lambda value: "by_type" if isinstance(value, dict) else "number"),
]


@dataclass(frozen=True, slots=True)
class RequestLimits:
    """The maximum body size, text length and text count of a request. `/health` returns these fields by name."""

    body_bytes: int
    text_characters: int
    texts: int


class PredictedEntity(BaseModel):
    start: int
    end: int
    type: str
    text: str
    confidence: float


class PredictedSentence(BaseModel):
    id: str
    text: str
    entities: list[PredictedEntity]


class PredictResponse(BaseModel):
    sentences: list[PredictedSentence]


class ErrorResponse(BaseModel):
    detail: str


def create_app(
    tagger: ServedModel, limits: RequestLimits, host: str = "127.0.0.1", min_confidence: MinConfidence = 0.0
) -> FastAPI:
    """Return the application, after one warm-up prediction. The bind address `host` selects the allowed Host values.

    `min_confidence` applies to each request that has none. Raises `InputError` if it names an unknown type.
    """
    default_thresholds = dict(EntityFilter.from_options(tagger.types, None, min_confidence).thresholds)
    # The interactive documentation is disabled because it loads scripts from a CDN.
    app = FastAPI(title="zhner", version=version("zhner"), docs_url=None, redoc_url=None)
    # Its worker thread leaves the event loop free to accept requests, and to respond to /health.
    batcher = RequestBatcher[JSONResponse](tagger.predict)
    batcher.submit([_WARMUP_TEXT], lambda _: JSONResponse(None)).result()

    class PredictRequest(BaseModel, extra="forbid"):
        texts: list[Annotated[str, Field(max_length=limits.text_characters)]] = Field(max_length=limits.texts)
        types: list[str] | None = None
        min_confidence: _RequestedMinConfidence = Field(default_factory=lambda: default_thresholds)

    error_responses: dict[int | str, Any] = {413: {"model": ErrorResponse}, 422: {"model": ErrorResponse}}

    # A route's `name` determines its operationId in the OpenAPI schema.
    @app.post("/predict", name="predict", response_model=PredictResponse, responses=error_responses)
    async def predict_entities(request: PredictRequest) -> Any:
        """The entities of each text, in order. Offsets are half-open, and count code points."""
        entity_filter = EntityFilter.from_options(tagger.types, request.types, request.min_confidence)
        return await asyncio.wrap_future(batcher.submit(request.texts, partial(_build_response, entity_filter)))

    @app.get("/health", name="health")
    async def get_health() -> dict[str, Any]:
        models = tagger.model_names
        return {
            "status": "ok",
            "models": models,
            "types": tagger.types,
            "limits": limits,
            "min_confidence": min_confidence,
        }

    app.exception_handler(RequestValidationError)(_handle_validation_error)
    app.exception_handler(InputError)(_handle_input_error)
    app.add_middleware(_BodyLimitMiddleware, limits.body_bytes)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=get_allowed_hosts(host))
    return app


def serve_app(app: FastAPI, listener: socket.socket) -> None:
    """Serve `app` on the listening socket `listener` until interrupted."""
    host, port, *_ = listener.getsockname()
    log.info("serving on %s, port %d: POST /predict, GET /health and /openapi.json", host, port)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def _build_response(entity_filter: EntityFilter, predictions: list[Prediction]) -> JSONResponse:
    sentences = [
        {"id": str(index), "text": prediction.text, "entities": list(map(serialize_entity, prediction.entities))}
        for index, prediction in enumerate(map(entity_filter.apply, predictions))
    ]
    return JSONResponse({"sentences": sentences})


async def _handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
    first_error = error.errors()[0]
    detail = f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"
    if tuple(first_error["loc"]) == ("body",):
        detail += ". Send JSON, with Content-Type: application/json"
    # The request may contain a lone surrogate, which the UTF-8 response could not encode.
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, 422)


async def _handle_input_error(_: Request, error: InputError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422)


class _BodyLimitMiddleware:
    """Responds with 413 to a body over `max_bytes`.

    Content-Length is checked before reading. Received bytes are counted too, because that header is optional.
    """

    def __init__(self, app: ASGIApp, max_bytes: int) -> None:
        self._app = app
        self._max_bytes = max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        content_length = int(dict(scope.get("headers", ())).get(b"content-length", 0))
        received_bytes = 0

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            self._check_size(content_length)
            message = await receive()
            received_bytes += len(message.get("body", b""))
            self._check_size(received_bytes)
            return message

        await self._app(scope, receive_within_limit, send)

    def _check_size(self, byte_count: int) -> None:
        if byte_count > self._max_bytes:
            raise HTTPException(413, f"the body is larger than the limit of {self._max_bytes:,} bytes")
