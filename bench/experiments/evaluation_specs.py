"""The settings of a system that is evaluated without training: the flags of `evaluate`, or an entry of a suite."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

ENDPOINT_FIELDS = ("api_key_env", "prompt", "shots", "request", "concurrency", "timeout", "retries", "cache")


class EvaluationSpec(BaseModel, extra="forbid", frozen=True, coerce_numbers_to_str=True):
    """Each field has the meaning of the flag with its name. docs/evaluation.md describes them."""

    system: str = Field(min_length=1)
    name: str = ""
    description: str = ""
    url: str = Field(default="", pattern=r"^(https?://\S+)?$")
    extra_data: list[str] = []
    types: tuple[str, ...] | None = None
    rename: dict[str, str] = {}
    seed: Annotated[int, Field(ge=0, lt=2**32)] | None = None
    aggregation: Literal["simple", "first"] = "simple"
    model: list[str] = []
    base_url: str | None = None
    api_key_env: str = ""
    prompt: str = ""
    shots: NonNegativeInt = 0
    request: dict[str, JsonValue] = {}
    concurrency: PositiveInt = 8
    timeout: PositiveFloat = Field(default=300, le=86400)
    retries: NonNegativeInt = 5
    cache: str = ""

    @model_validator(mode="before")
    @classmethod
    def _accept_system_name(cls, value: Any) -> Any:
        return {"system": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_endpoint_fields(self) -> Self:
        if self.base_url is None and (names := [name for name in ENDPOINT_FIELDS if name in self.model_fields_set]):
            raise ValueError(f"{names[0]} applies only to an endpoint, and base_url is not set")
        return self
