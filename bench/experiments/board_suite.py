"""Apply the built-in suite of the published leaderboard to a corpus that the user names."""

from collections.abc import Sequence

from .suites import Stage, read_suite

BOARD_SUITE = "full"
DEFAULTS_SUITE = "defaults"


def select_corpus_stages(board_stages: Sequence[Stage], corpus: str) -> list[Stage]:
    """Return the `board_stages` that list `corpus` or, if none does, the stages of `DEFAULTS_SUITE`.

    The published recipes are shortened for each corpus, so mixing them with those of another corpus or with the
    defaults would compare systems that have different epoch counts.
    """
    stages = [stage for stage in board_stages if corpus in stage.corpora] or read_suite(DEFAULTS_SUITE)
    return [stage.model_copy(update={"corpora": [corpus]}) for stage in stages]
