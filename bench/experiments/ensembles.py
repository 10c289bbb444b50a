"""Evaluate an ensemble of finished runs, and store it as a run."""

import logging
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError
from ...models.checkpoint_paths import ENSEMBLE_FILE, find_checkpoint
from ...models.config import EnsembleConfig, normalize_weights
from ...models.tagger import BatchOutput, Tagger
from ..reporting.caveats import list_extra_data
from ..reporting.leaderboard import build_leaderboards
from ..store.digests import compute_digest, compute_ensemble_digest
from ..store.record_writer import RunMetadata
from ..store.records import Member, Record
from ..store.run_store import RunKey, RunStore
from .costs import aggregate_member_costs
from .evaluation import evaluate_predictor
from .suites import EnsembleSpec

log = logging.getLogger(__name__)

_EM_ITERATIONS = 200


def store_ensemble(
    name: str,
    members: Sequence[Record],
    weights: Sequence[float] | None,
    corpus: Corpus,
    store: RunStore,
    trusted_encoders: Sequence[str] = (),
) -> Record:
    """Return the record of the ensemble of `members`, evaluating it on `corpus` unless `store` already has it.

    If `weights` is None, they are fitted on the dev split. `trusted_encoders` names, as `module:Class`, the custom
    encoders that the members' checkpoints may import.
    """
    _check_members(members, corpus)
    if weights is not None:
        weights = normalize_weights(weights, len(members))
    key = _build_ensemble_key(name, members, weights, corpus)
    if record := store.find_record(key):
        return record
    checkpoints = [find_checkpoint(member.directory) for member in members]
    if weights is None:
        weights = fit_ensemble_weights(Tagger.load(checkpoints, "auto", model=trusted_encoders), corpus)
        log.info("weights fitted on dev: %s", ", ".join(f"{weight:.3f}" for weight in weights))
    tagger = Tagger.load(checkpoints, "auto", weights=weights, model=trusted_encoders)
    metadata = RunMetadata(
        kind="ensemble",
        members=[
            Member(name=member.name, recipe_digest=member.recipe_digest, seed=member.seed, weight=weight)
            for member, weight in zip(members, weights, strict=True)
        ],
        leaks=[leak for member in members for leak in member.get_leaks()],
        extra_data=list(dict.fromkeys(item for member in members for item in list_extra_data(member))),
        max_span_width=tagger.max_span_width,
        cost=aggregate_member_costs([member.cost for member in members]),
        environment=members[0].environment if _find_common_value(_get_setup_digests(members)) else None,
    )
    save_model = partial(_save_ensemble, checkpoints=checkpoints, weights=weights)
    return evaluate_predictor(tagger, store, key, metadata, include_dev=True, save_model=save_model).record


def store_suite_ensemble(
    spec: EnsembleSpec, corpus: Corpus, seed: int, records: Sequence[Record], store: RunStore
) -> Record:
    """Call `store_ensemble` on the `records` that `spec` names. A member that is a grid uses its best setting."""
    corpus_records = [
        record for record in records if record.corpus.name == corpus.name and record.corpus.digest == corpus.digest
    ]
    records_by_name = {
        record.name: record
        for leaderboard in build_leaderboards(corpus_records)
        for entry in leaderboard.entries
        for record in entry.runs
        if record.seed == seed
    }
    for name in spec.members:
        if name not in records_by_name:
            raise InputError(f"its member {name} did not finish")
    members = [records_by_name[name] for name in spec.members]
    # The user named these models in the current command, so their code may be imported.
    trusted_encoders = [member.model or "" for member in members]
    return store_ensemble(spec.name, members, spec.weights, corpus, store, trusted_encoders)


def fit_ensemble_weights(tagger: Tagger, corpus: Corpus) -> list[float]:
    """Return the member weights that maximize the likelihood of the dev gold labels under the averaged probabilities.

    They are fitted by expectation-maximization.
    """
    ensemble = tagger.ensemble
    assert ensemble

    def compute_likelihoods(output: BatchOutput) -> np.ndarray:
        sentences = [corpus.dev[index] for index in output.indices]
        return ensemble.compute_gold_likelihoods(output.scores, output.layout, sentences, corpus.type_counts)

    batch_likelihoods = tagger.map_batches(compute_likelihoods, [sentence.text for sentence in corpus.dev])
    likelihoods = np.concatenate(batch_likelihoods).astype(np.float64) + 1e-30
    weights = np.full(len(tagger.networks), 1 / len(tagger.networks))
    for _ in range(_EM_ITERATIONS if len(likelihoods) else 0):
        weights *= (likelihoods / (likelihoods @ weights)[:, None]).mean(0)
    return weights.tolist()


def _check_members(members: Sequence[Record], corpus: Corpus) -> None:
    run_count = len({member.directory.resolve() for member in members})
    if run_count < 2:
        raise InputError(f"an ensemble needs at least two different runs, but got {run_count}")
    for member in members:
        if member.kind != "trained" or member.folds:
            raise InputError(f"{member.directory} is not a single trained model, so it cannot be a member")
        if member.corpus.digest != corpus.digest:
            raise InputError(
                f"{member.directory} was trained on other data than {corpus.name}, so it cannot be a member"
            )


def _build_ensemble_key(
    name: str, members: Sequence[Record], weights: Sequence[float] | None, corpus: Corpus
) -> RunKey:
    """If all members have one seed, the ensemble has that seed, so that ensembles can be pooled over seeds."""
    seeds = [member.seed for member in members]
    seed = _find_common_value(seeds)
    recipe_digests = [member.recipe_digest for member in members]
    recipe_digest = compute_ensemble_digest(recipe_digests, seeds, weights)
    setup_digests = _get_setup_digests(members)
    return RunKey(corpus, name, recipe_digest, seed, _find_common_value(setup_digests) or compute_digest(setup_digests))


def _get_setup_digests(members: Sequence[Record]) -> list[str | None]:
    return [member.setup.setup_digest if member.setup else None for member in members]


def _find_common_value[Item](values: Sequence[Item]) -> Item | None:
    """Return the value that all of `values` equal, or None if they differ."""
    return values[0] if len(set(values)) == 1 else None


def _save_ensemble(model_directory: Path, checkpoints: Sequence[Path], weights: Sequence[float]) -> None:
    """Copy the checkpoints, so that the ensemble still loads after its members are moved or pruned."""
    for member_index, checkpoint in enumerate(checkpoints, 1):
        shutil.copytree(checkpoint, model_directory / str(member_index), dirs_exist_ok=True)
    config = EnsembleConfig(weights=list(weights))
    (model_directory / ENSEMBLE_FILE).write_text(config.model_dump_json(), encoding="utf-8")
