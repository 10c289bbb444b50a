"""Stop requests in a worker process: Ctrl-C, SIGTERM or a request from the supervisor.

The worker exits immediately, except inside `defer_stop_requests`, where it has state to save first.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
STOPPED_EXIT_STATUS = 130

is_stop_requested = False
_is_deferred = False


def install_stop_handlers(stop_pipe: Any) -> None:
    """Treat SIGINT, SIGTERM and the closing of the other end of `stop_pipe` as stop requests.

    The supervisor uses the pipe, because unlike a signal it works on every platform.
    """

    def watch_pipe() -> None:
        wait([stop_pipe])
        _request_stop()

    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, _request_stop)
    if sys.platform == "linux":  # The fork server blocks them.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    threading.Thread(target=watch_pipe, daemon=True).start()


@contextmanager
def defer_stop_requests() -> Iterator[None]:
    """Within this context, a stop request only sets `is_stop_requested`, which the caller must poll."""
    global _is_deferred
    _is_deferred = True
    try:
        yield
    finally:
        # One request may arrive twice, and the duplicate must not exit before the worker has reported.
        _is_deferred = is_stop_requested


def _request_stop(*_: object) -> None:
    global is_stop_requested
    if not _is_deferred:
        os._exit(STOPPED_EXIT_STATUS)
    is_stop_requested = True
