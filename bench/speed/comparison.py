"""Run the comparisons that `zhner speed` is asked for."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from ...corpora.errors import InputError, build_unknown_name_error
from ...corpora.loading import load_corpus
from ...corpora.sources import locate_corpus
from ...models.recipes import OFF_VALUES, Value, resolve_recipe
from ..experiments.environment import HardwareOptions, detect_environment
from ..experiments.suites import SystemSpec
from ..experiments.systems import System, build_systems
from ..launch.coordinator import Placement
from .crf import time_crf
from .models import time_model
from .report import ModelSpeed, SpeedReport

log = logging.getLogger(__name__)

PARTS = ("models", "crf", "scoring")
# That of bert-base-chinese. The optimizer step's time depends on it.
_BERT_VOCABULARY_SIZE = 21128
# The keys that the baselines do not implement, with the off values at which every implementation is timed.
_UNSUPPORTED_SETTINGS = {key: OFF_VALUES[key].value for key in ("fgm_epsilon", "averaging", "lexicon")}
_NO_BASELINE_HINT = "`zhner run` records its speed, and so does `speed RUN`."


@dataclass(frozen=True, slots=True)
class SpeedRequest:
    """`parts` is a subset of `PARTS`, or None for all. `random_weights` replaces the pretrained encoder."""

    parts: Sequence[str] | None
    models: Sequence[str]
    corpora: Sequence[str]
    settings: Mapping[str, Value]
    rounds: int
    hardware: HardwareOptions
    random_weights: bool


def run_comparison(request: SpeedRequest) -> SpeedReport:
    """Validate `request`, and then time each of its parts."""
    _check_request(request)
    parts, rounds = request.parts or PARTS, request.rounds
    report = SpeedReport(environment=detect_environment(Placement(), request.hardware), rounds=rounds)
    with TemporaryDirectory() as encoder_directory:
        systems = _build_requested_systems(request, Path(encoder_directory)) if "models" in parts else []
        corpora = [load_corpus(name) for name in request.corpora] if systems or "scoring" in parts else []
        for system, corpus in product(systems, corpora):
            log.info("timing %s on %s", system.name, corpus.name)
            speed = time_model(system.recipe, corpus, report.environment, rounds)
            _log_speedups(speed)
            report.models.append(speed)
    torch.set_num_threads(report.environment.threads)
    if "crf" in parts:
        log.info("timing the CRF")
        report.crf = time_crf(torch.device(report.environment.device), rounds)
    if "scoring" in parts:
        from .scoring import time_scoring  # Importing evaluate takes seconds.

        log.info("timing the scorer")
        report.scoring = [time_scoring(corpus, rounds) for corpus in corpora]
    return report


def _check_request(request: SpeedRequest) -> None:
    for part in request.parts or ():
        if part not in PARTS:
            raise build_unknown_name_error("part", part, PARTS)
    for name in request.corpora:
        locate_corpus(name)
    for model in request.models:
        # The baselines are tagging models.
        if ":" in model or not resolve_recipe(model).is_applicable("scheme"):
            raise InputError(f"{model} has no baseline. {_NO_BASELINE_HINT}")
    if keys := request.settings.keys() & _UNSUPPORTED_SETTINGS:
        raise InputError(f"{min(keys)} has no baseline, so it is always off here. {_NO_BASELINE_HINT}")
    if request.random_weights and "encoder" in request.settings:
        raise InputError(f"--random-weights conflicts with --set encoder={request.settings['encoder']}. Remove one.")


def _build_requested_systems(request: SpeedRequest, encoder_directory: Path) -> list[System]:
    settings = {**request.settings, **_UNSUPPORTED_SETTINGS}
    if request.random_weights and any(resolve_recipe(model, settings).is_pretrained for model in request.models):
        _save_random_bert(encoder_directory)
        settings = {**settings, "encoder": str(encoder_directory)}
    grids = build_systems([SystemSpec(model=model) for model in request.models], dict(settings))
    return [system for grid in grids for system in grid]


def _save_random_bert(directory: Path) -> None:
    """Save an encoder with the shape, and so the speed, of bert-base-chinese. It needs no download."""
    from transformers.models.bert import BertConfig, BertModel

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens += [chr(ord("一") + offset) for offset in range(_BERT_VOCABULARY_SIZE - len(tokens))]
    (directory / "vocab.txt").write_text("\n".join(tokens) + "\n", encoding="utf-8")
    BertModel(BertConfig(vocab_size=len(tokens))).save_pretrained(directory)  # pyright: ignore[reportCallIssue]


def _log_speedups(speed: ModelSpeed) -> None:
    for task, throughput in (("training", speed.training), ("prediction", speed.prediction)):
        log.info("  %s: %s", task, ", ".join(f"{ratio:.2f}x {name}" for name, ratio in throughput.ratios.items()))
