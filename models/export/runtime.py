"""Run an exported model with ONNX Runtime, on the CPU. Imports neither torch nor transformers."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import file_digest
from pathlib import Path

import numpy as np
import onnxruntime

from ...corpora.errors import InputError
from ...corpora.schemes import TagSet
from ..checkpoint_paths import EXPORT_FILE
from ..cpu.cores import count_usable_cores
from ..crf.decoding import CRFDecoder
from ..crf.types import Constraints, HostInputs, get_unconstrained_pattern
from ..host_layout import HostLayout
from ..runtime import Runtime
from ..span_decoding import ScoredSpans, SpanDecoder
from ..vocabulary import Ids
from ..windows import group_windows
from .config import GRAPH_FILE, LENGTHS_INPUT, SCORES_OUTPUT, ExportConfig, SpanDecoding, TagDecoding

# With more, the activations leave the cache.
_MAX_BATCH_CHARACTERS = 1024
_FATAL_LOG_LEVEL = 4
# This fused operator is not vectorized, and takes several times as long as its parts.
_SLOWER_FUSIONS = ["SkipLayerNormFusion"]


class _TagHead:
    max_width = None

    def __init__(self, decoding: TagDecoding) -> None:
        self._tagset = tagset = TagSet(decoding.tags)
        self.types, self.score_shape = tagset.types, [len(tagset)]
        self._potentials = [np.array(scores) for scores in (decoding.start, decoding.transitions, decoding.end)]
        constraints = Constraints(tagset)
        self._table = constraints.table if decoding.is_constrained else None
        self._pattern = constraints.pattern if decoding.is_constrained else get_unconstrained_pattern(len(tagset))

    def decode_spans(self, scores: np.ndarray, layout: HostLayout) -> ScoredSpans:
        inputs = HostInputs(scores, layout, self._potentials, self._table, self._pattern)
        return CRFDecoder(inputs).decode_spans(self._tagset)


class _SpanHead:
    def __init__(self, decoding: SpanDecoding) -> None:
        self.types, self.max_width = tuple(decoding.types), decoding.max_width
        self.score_shape = [len(self.types), self.max_width]
        self._decoder = SpanDecoder(self.types, frozenset(decoding.nested_types), decoding.threshold)

    def decode_spans(self, scores: np.ndarray, layout: HostLayout) -> ScoredSpans:
        return self._decoder.decode_spans([scores], layout)


class OnnxRuntime(Runtime):
    """A pretrained encoder divides each operation among `threads`. A small model runs one batch on each."""

    def __init__(self, directory: Path, threads: int | None = None) -> None:
        self._export = export = ExportConfig.read(directory)
        self.configs, self.device, self.precision = [export.model], "cpu", export.precision
        self._thread_count = threads or count_usable_cores()
        self._worker_count = 1 if export.model.transformer else self._thread_count
        _check_digest(directory / GRAPH_FILE, export.graph_sha256)
        self._session = _create_session(directory / GRAPH_FILE, self._thread_count // self._worker_count)
        try:
            decoding = export.decoding
            self._head = _TagHead(decoding) if isinstance(decoding, TagDecoding) else _SpanHead(decoding)
            # The kernels check no bounds.
            score_shape = self._session.get_outputs()[0].shape[1:]
            if score_shape != self._head.score_shape:
                raise ValueError(f"it describes scores of shape {self._head.score_shape}, not {score_shape}")
        except ValueError as error:
            raise InputError(f"{directory / EXPORT_FILE} is damaged, or belongs to another model: {error}") from error
        self.types, self.max_span_width = self._head.types, self._head.max_width

    @property
    def thread_count(self) -> int:
        return self._thread_count

    @property
    def parameter_count(self) -> int:
        return self._export.parameter_count

    @property
    def max_batch_characters(self) -> int:
        return _MAX_BATCH_CHARACTERS

    def run_batches(self, process_batch: Callable[[int], None], batch_count: int) -> None:
        if min(batch_count, self._worker_count) < 2:
            for batch_index in range(batch_count):
                process_batch(batch_index)
        else:
            with ThreadPoolExecutor(self._worker_count) as executor:
                list(executor.map(process_batch, range(batch_count)))

    def compute_scores(self, features: Sequence[dict[str, Ids]], lengths: Ids) -> tuple[HostLayout, list[np.ndarray]]:
        (ids,), layout, export = features, HostLayout(lengths), self._export
        if lengths.max() <= export.window:
            return layout, [self._run_graph(ids, lengths)]
        kept_scores = [
            self._run_graph({name: values[group.rows] for name, values in ids.items()}, group.lengths)[group.kept_rows]
            for group in group_windows(layout, export.window, export.lookahead, _MAX_BATCH_CHARACTERS)
        ]
        return layout, [np.concatenate(kept_scores)]

    def decode_spans(self, scores: Sequence[np.ndarray], layout: HostLayout) -> ScoredSpans:
        return self._head.decode_spans(scores[0], layout)

    def _run_graph(self, features: dict[str, Ids], lengths: Ids) -> np.ndarray:
        return np.asarray(self._session.run([SCORES_OUTPUT], features | {LENGTHS_INPUT: lengths})[0])


def _check_digest(path: Path, expected_sha256: str) -> None:
    """The graph of another model on the same corpus would load, and read the vocabulary's ids as other characters."""
    try:
        with path.open("rb") as file:
            actual_sha256 = file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if actual_sha256 != expected_sha256:
        raise InputError(f"{path} is damaged, or belongs to another model: it lacks the graph_sha256 of {EXPORT_FILE}")


def _create_session(path: Path, thread_count: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = _FATAL_LOG_LEVEL  # Each error is also raised.
    # Nearly every batch has a new shape, and a plan would be stored for each.
    options.enable_mem_pattern = False
    try:
        return onnxruntime.InferenceSession(
            path, options, providers=["CPUExecutionProvider"], disabled_optimizers=_SLOWER_FUSIONS
        )
    except Exception as error:  # ONNX Runtime's exceptions have no other common base class.
        raise InputError(f"cannot load {path} with onnxruntime {onnxruntime.__version__}: {error}") from error
