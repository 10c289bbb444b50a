"""Remote calls from the leader of a launch to its followers: the processes of the ranks above 0.

A follower has one thread and one link for each of its devices. It executes each call, and replies with the result.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import wait
from typing import Any

from ...corpora.errors import InputError
from ..training.job import RunError
from .links import HostLostError, Link
from .supervisor import PeerError, PipeEnd

# Receives the link to the leader, and a pipe that becomes readable when the follower is interrupted.
type RemoteCall[Result] = Callable[[Link, PipeEnd], Result]


class Signal(Enum):
    # Makes the link readable, which ends a call that polls it. It is ignored if that call has already ended.
    ABORT = auto()
    SHUTDOWN = auto()


def serve_leader(links: Sequence[Link]) -> None:
    """Execute calls until the leader shuts down. Raises `HostLostError` if it disappears instead."""
    if links:
        run_in_threads([partial(_serve_link, link) for link in links])


def run_in_threads(functions: Sequence[Callable[[PipeEnd], object]]) -> None:
    """Call `functions` concurrently, with a pipe that becomes readable on Ctrl-C or when one of them raises."""
    interrupt_pipe, interrupt_trigger = Pipe(duplex=False)
    # Only the main thread receives Ctrl-C. It closes the trigger, which stops the other threads, then joins them.
    with interrupt_pipe, ThreadPoolExecutor(len(functions)) as pool, interrupt_trigger:
        for future in as_completed([pool.submit(function, interrupt_pipe) for function in functions]):
            future.result()


def call_follower[Result](link: Link, call: RemoteCall[Result], interrupt_pipes: Sequence[PipeEnd] = ()) -> Result:
    """Return the result of `call` on a follower, or raise its error. Any of `interrupt_pipes` ends the wait."""
    link.send(call)
    if link.fileno() not in wait([link.fileno(), *interrupt_pipes]):
        raise KeyboardInterrupt
    reply = link.receive()
    if isinstance(reply, KeyboardInterrupt):
        raise HostLostError(f"{link.peer_name} was stopped")
    if isinstance(reply, InputError):
        raise InputError(f"{link.peer_name}: {reply}")
    return reply


class PeerCalls:
    """The calls in progress on the other ranks of one DDP run, which fails as soon as any rank does."""

    def __init__(self, calls: Iterable[tuple[Link, RemoteCall[None]]]) -> None:
        self._pending_links: list[Link] = []
        self._errors: list[RunError] = []
        for link, call in calls:
            link.send(call)
            self._pending_links.append(link)

    def has_failed(self) -> bool:
        """Read the replies that have arrived. Raises `KeyboardInterrupt` if a rank was stopped."""
        for link in [link for link in self._pending_links if link.is_readable()]:
            self._receive_reply(link)
        return bool(self._errors)

    def finish(self, own_error: RunError | None = None) -> None:
        """Wait for every reply, and raise the error of the rank that caused the run to fail, if it failed."""
        if own_error:
            self._errors.append(own_error)
            for link in self._pending_links:
                link.send(Signal.ABORT)
        while self._pending_links:
            self._receive_reply(self._pending_links[0])
        if self._errors:
            raise min(self._errors, key=lambda error: isinstance(error, PeerError))

    def _receive_reply(self, link: Link) -> None:
        self._pending_links.remove(link)
        reply = link.receive()
        if isinstance(reply, KeyboardInterrupt):
            raise reply
        if isinstance(reply, RunError):
            self._errors.append(type(reply)(f"{link.peer_name}: {reply}"))


def shut_down_follower(link: Link, is_complete: bool) -> None:
    """Close `link`. Unless the launch `is_complete`, the follower saves the run that it is training, and fails."""
    if is_complete:
        with suppress(HostLostError):
            link.send(Signal.SHUTDOWN)
    link.close()


def _serve_link(link: Link, interrupt_pipe: PipeEnd) -> None:
    while interrupt_pipe not in wait([link.fileno(), interrupt_pipe]):
        match link.receive():
            case Signal.SHUTDOWN:
                return
            case Signal.ABORT:
                pass
            case call:
                link.send(_execute_call(call, link, interrupt_pipe))


def _execute_call(call: RemoteCall[Any], link: Link, interrupt_pipe: PipeEnd) -> Any:
    try:
        return call(link, interrupt_pipe)
    except (RunError, InputError, KeyboardInterrupt) as error:
        return error
