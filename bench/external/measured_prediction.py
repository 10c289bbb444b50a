"""Predict with a system in this process, and measure its cost. Imports no torch."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import median

from ...corpora.spans import ExternalPrediction, Prediction
from ...models.predictor import Predictor
from .. import measurement
from ..store.records import Cost

MeasuredPredictions = tuple[Sequence[Prediction | ExternalPrediction], Cost]


def predict_with_cost(
    load_predictor: Callable[[], Predictor], texts: Sequence[str], latency_texts: Sequence[str], device: str
) -> MeasuredPredictions:
    """Return the predictions for `texts`, with their throughput and peak memory and the latency of `latency_texts`."""
    measurement.reset_peak_memory()
    predictor = load_predictor()
    predictor.predict(latency_texts)  # Warm-up.
    latency = median(measurement.measure_latencies(predictor, latency_texts, device))
    predictions, seconds = measurement.time_call(device, partial(predictor.predict, texts))
    return predictions, Cost(
        predict_chars_per_second=sum(map(len, texts)) / seconds,
        latency_ms=1000 * latency,
        peak_memory_bytes=measurement.get_peak_device_memory(device) or measurement.get_peak_process_memory(),
    )
