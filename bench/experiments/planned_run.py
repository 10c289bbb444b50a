"""One run of a plan."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...corpora.corpus import Corpus
from ..reporting.caveats import Caveat, build_caveats
from ..store.leaks import Leak
from .systems import System
from .teachers import Teacher


@dataclass(frozen=True, slots=True)
class Run:
    """`teacher` is None until `TeacherBinder` has found the one that the system's recipe names, if any."""

    corpus: Corpus
    system: System
    seed: int
    leaks: Sequence[Leak] = ()
    teacher: Teacher | None = None

    @property
    def caveats(self) -> list[Caveat]:
        corpus = self.corpus
        return build_caveats(corpus.label_filter, corpus.removed_overlap, self.leaks, len(corpus.test))

    def __str__(self) -> str:
        setting = f" ({self.system.setting})" if self.system.setting else ""
        return f"{self.system.name}{setting} on {self.corpus.name}, seed {self.seed}"
