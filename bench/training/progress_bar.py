"""Show the progress of an epoch: a bar on a terminal, and otherwise a periodic log line."""

import logging
from time import monotonic
from typing import Self

from tqdm import tqdm

log = logging.getLogger(__name__)

_LOG_INTERVAL_SECONDS = 60


class ProgressBar:
    """A nonempty `prefix` identifies one of several concurrent runs, which share a terminal and so draw no bar."""

    def __init__(self, prefix: str, label: str, initial: int, total: int, is_enabled: bool) -> None:
        # With `disable=None`, tqdm draws only on a terminal.
        disable = None if is_enabled and not prefix else True
        self._bar = tqdm(desc=label, total=total, leave=False, disable=disable, initial=initial)
        self._logs_lines = is_enabled and self._bar.disable
        self._label = prefix + label
        self._initial = self._completed = initial
        self._total = total
        self._start_time = self._last_log_time = monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.close()

    def advance(self) -> None:
        self._completed += 1
        self._bar.update()

    def show_loss(self, loss: float) -> None:
        self._bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
        self.log_if_due("update", f"loss {loss:.3f}, ")

    def log_if_due(self, unit: str, details: str = "") -> None:
        is_log_due = monotonic() - self._last_log_time >= _LOG_INTERVAL_SECONDS
        if self._logs_lines and self._completed < self._total and is_log_due:
            self._last_log_time = monotonic()
            seconds_per_update = (self._last_log_time - self._start_time) / (self._completed - self._initial)
            remaining = tqdm.format_interval(seconds_per_update * (self._total - self._completed))
            counts = f"{self._completed}/{self._total}"
            log.info("  %s, %s %s: %sabout %s left", self._label, unit, counts, details, remaining)
