"""Measure a checkpoint's load time, latency and throughput on the hardware that will serve it."""

import platform
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from itertools import cycle, islice
from pathlib import Path
from statistics import median, quantiles
from time import perf_counter

from pydantic import BaseModel

from ...corpora.errors import InputError
from ...corpora.loading import read
from ...models.checkpoint_paths import is_export
from ...models.tagger import Tagger
from ..measurement import get_peak_device_memory, get_peak_process_memory, measure_latencies, time_call
from ..serving.inputs import read_input_chunks
from ..tables.formats import align_columns

_LATENCY_TEXT_LENGTH = 40
_MIN_LATENCY_SAMPLES, _MAX_LATENCY_SAMPLES = 20, 1000
_INITIAL_TEXT_COUNT = 32
# The approximate duration of one round of each measurement.
_ROUND_SECONDS = 1.0


class InferenceSpeed(BaseModel):
    """Latency is for one text of 40 characters, and throughput for many texts in one call."""

    models: list[str]
    device_name: str
    precision: str
    threads: int
    load_seconds: float
    latency_ms: float
    latency_p95_ms: float
    predict_chars_per_second: float
    peak_memory_bytes: int

    def format_text(self) -> str:
        rows = [
            ["loading and the first answer, s", f"{self.load_seconds:.2f}"],
            [f"one text of {_LATENCY_TEXT_LENGTH} characters, median ms", f"{self.latency_ms:.2f}"],
            ["the same, 95th percentile", f"{self.latency_p95_ms:.2f}"],
            ["many texts, characters a second", f"{self.predict_chars_per_second:,.0f}"],
            ["peak memory, MB", f"{self.peak_memory_bytes / 1e6:,.0f}"],
        ]
        title = f"{' + '.join(self.models)} on {self.device_name}, {self.precision}, threads {self.threads}"
        return f"{title}\n{align_columns(rows)}"


def time_checkpoint(
    paths: Sequence[Path],
    device: str,
    precision: str,
    threads: int | None,
    trusted: Sequence[str],
    input_file: str | None,
    rounds: int,
) -> InferenceSpeed:
    """Time the tagger that `paths` load as, on the texts of the file `input_file`, or else of the sample corpus.

    `trusted` names the custom encoders whose code may be imported.
    """
    texts = _read_texts(input_file)
    if not any(map(is_export, paths)):
        import_module("....models.torch_runtime", __name__)  # The load time excludes the import of torch.
    start_time = perf_counter()
    tagger = Tagger.load(paths, device, precision, model=trusted, threads=threads)
    characters = cycle("".join(texts))

    def sample_latencies(count: int) -> list[float]:
        samples = ["".join(islice(characters, _LATENCY_TEXT_LENGTH)) for _ in range(count)]
        return measure_latencies(tagger, samples, tagger.device)

    sample_latencies(1)
    load_seconds = perf_counter() - start_time
    (estimate,) = sample_latencies(1)
    sample_count = max(_MIN_LATENCY_SAMPLES, min(int(rounds * _ROUND_SECONDS / estimate), _MAX_LATENCY_SAMPLES))
    latencies = sample_latencies(sample_count)
    chars_per_second = _measure_throughput(tagger, texts, rounds)
    return InferenceSpeed(
        models=tagger.model_names,
        device_name=_get_device_name(tagger),
        precision=tagger.precision,
        threads=tagger.runtime.thread_count,
        load_seconds=load_seconds,
        latency_ms=1000 * median(latencies),
        latency_p95_ms=1000 * quantiles(latencies, n=20)[-1],
        predict_chars_per_second=chars_per_second,
        peak_memory_bytes=get_peak_device_memory(tagger.device) or get_peak_process_memory(),
    )


def _get_device_name(tagger: Tagger) -> str:
    if not tagger.networks:
        return f"ONNX Runtime, {platform.machine()} CPU"
    from ..experiments.environment import get_device_name

    return get_device_name(tagger.device)


def _read_texts(input_file: str | None) -> list[str]:
    """Return the non-empty texts in the first chunk of the file `input_file`, or else in the sample corpus."""
    if input_file:
        texts = [item.text for item in next(read_input_chunks(None, input_file, None, False), [])]
    else:
        texts = [sentence.text for sentence in read("sample")]
    if not any(texts):
        raise InputError(f"--input {input_file} contains no text")
    return [text for text in texts if text]


def _measure_throughput(tagger: Tagger, texts: Sequence[str], rounds: int) -> float:
    """Return characters per second, on a number of texts that is doubled until one call takes half a round."""
    workload = texts[:_INITIAL_TEXT_COUNT]
    while _time_prediction(tagger, workload) < _ROUND_SECONDS / 2:
        workload = list(islice(cycle(texts), 2 * len(workload)))
    seconds = median(_time_prediction(tagger, workload) for _ in range(rounds))
    return sum(map(len, workload)) / seconds


def _time_prediction(tagger: Tagger, texts: Sequence[str]) -> float:
    _, seconds = time_call(tagger.device, partial(tagger.predict, texts))
    return seconds
