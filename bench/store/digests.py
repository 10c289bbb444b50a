"""The digests that identify systems. They name run directories and decide which runs are pooled."""

import json
from collections.abc import Sequence
from hashlib import sha256


def compute_digest(values: object) -> str:
    """Return the SHA-256 hex digest of `values` as JSON, independent of the order of dictionary keys."""
    return sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def compute_ensemble_digest(
    recipe_digests: Sequence[str], seeds: Sequence[int | None], weights: Sequence[float] | None
) -> str:
    """Return an ensemble's recipe digest. `weights` are normalized, or None if they are fitted on dev.

    A seed that all members share is omitted, so that ensembles of different seeds are pooled.
    """
    has_common_seed = len(set(seeds)) == 1 and seeds[0] is not None
    return compute_digest([recipe_digests, weights, None if has_common_seed else seeds])
