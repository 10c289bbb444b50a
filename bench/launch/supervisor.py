"""Start new worker processes for each job, so that no earlier job affects its measured time and memory."""

import logging
import os
import re
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from time import monotonic
from typing import Any

from ...corpora.errors import InputError
from ..training.job import OUT_OF_MEMORY_HINT, RunError, TrainingInterrupted, WorkerJob, WorkerResult
from . import processes, signals

log = logging.getLogger(__name__)

# One end of a `multiprocessing.Pipe`. Its class differs between POSIX and Windows.
type PipeEnd = Any
# The environment variables to set in a worker process.
type WorkerEnvironment = Mapping[str, object]

# After a stop request, how long a worker may take to finish an update or an evaluation and save its state.
STOP_TIMEOUT_SECONDS = 300
_POLL_INTERVAL_SECONDS = 1
# gloo raises a generic exception type, so only its text identifies a broken connection.
_BROKEN_CONNECTION = re.compile(r"Connection (closed|reset) by peer|gloo.*Broken pipe")


class PeerError(RunError):
    """A worker of a DDP run stopped only because another had failed."""


def supervise(
    job: WorkerJob,
    worker_environments: Sequence[WorkerEnvironment],
    interrupt_pipes: Sequence[PipeEnd] = (),
    has_peer_failed: Callable[[], bool] | None = None,
) -> WorkerResult | None:
    """Run `job` in one worker for each of `worker_environments`. Return rank 0's result, or None if it is elsewhere.

    The first failure kills all workers, so that none waits forever, and raises `RunError`. `has_peer_failed` is polled
    for failures under other supervisors. On Ctrl-C, the workers save their state before `KeyboardInterrupt`
    propagates. Any of `interrupt_pipes` has the same effect once it is readable, for a thread that receives no signals.
    """
    start_time = monotonic()
    context = processes.prepare_worker_context()
    stop_receiver, stop_trigger = context.Pipe(duplex=False)
    workers: list[BaseProcess] = []
    # The workers that have not reported yet, by the pipe that they report on.
    pending: dict[PipeEnd, BaseProcess] = {}
    try:
        for environment in worker_environments:
            result_receiver, result_sender = context.Pipe(duplex=False)
            job_receiver, job_sender = context.Pipe(duplex=False)
            worker_arguments = (job_receiver, dict(os.environ), environment, result_sender, stop_receiver, start_time)
            worker = context.Process(target=_run_worker, args=worker_arguments, daemon=True)
            worker.start()
            workers.append(worker)
            pending[result_receiver] = worker
            result_sender.close()
            job_receiver.close()
            # As an argument, a large corpus would block `start`, where a Ctrl-C would leave an untracked worker.
            with job_sender, suppress(BrokenPipeError):
                job_sender.send(job)
        return _wait_for_results(pending, interrupt_pipes, has_peer_failed)
    except KeyboardInterrupt:
        stop_trigger.close()
        _wait_until_saved(pending)
        raise
    finally:
        for worker in workers:
            worker.kill()
            worker.join()
        stop_trigger.close()
        stop_receiver.close()


def format_io_error(directory: Path, error: Exception) -> str:
    """Return the message for a run that failed to read or write under `directory`."""
    return f"cannot use {directory}: {error}. If the disk is full, free some space; the same command then resumes."


def _wait_for_results(
    pending: dict[PipeEnd, BaseProcess], interrupt_pipes: Sequence[PipeEnd], has_peer_failed: Callable[[], bool] | None
) -> WorkerResult | None:
    """Remove each worker from `pending` as it reports, and return the one result that is not None."""
    result = None
    while pending:
        ready_pipes = wait([*pending, *interrupt_pipes], timeout=_POLL_INTERVAL_SECONDS)
        if any(pipe in ready_pipes for pipe in interrupt_pipes):
            raise KeyboardInterrupt
        if ready_pipes:
            result = _receive_result(ready_pipes[0], pending.pop(ready_pipes[0])) or result
        elif has_peer_failed and has_peer_failed():
            raise PeerError("another process failed")
    return result


def _wait_until_saved(pending: dict[PipeEnd, BaseProcess]) -> None:
    """Wait for the workers to save. Return early if one fails or exits without saving, or on a second Ctrl-C."""
    deadline = monotonic() + STOP_TIMEOUT_SECONDS
    if pending:
        log.info("stopping once the state is saved")
    while pending and (ready_pipes := wait(list(pending), deadline - monotonic())):
        try:
            _receive_result(ready_pipes[0], pending.pop(ready_pipes[0]))
        except TrainingInterrupted:
            continue
        except RunError as error:
            log.error("%s", error)
            return
        except KeyboardInterrupt:
            return


def _receive_result(result_receiver: PipeEnd, worker: BaseProcess) -> WorkerResult | None:
    """Return the result that `worker` sent, or raise the exception that it sent or that its exit status implies."""
    try:
        message = result_receiver.recv()
    except EOFError:
        worker.join()
        if worker.exitcode == signals.STOPPED_EXIT_STATUS:
            raise KeyboardInterrupt from None
        cause = f"its worker process died with status {worker.exitcode}, possibly out of memory"
        raise RunError(f"{cause}. {OUT_OF_MEMORY_HINT}") from None
    if isinstance(message, BaseException):
        raise message
    return message


def _run_worker(
    job_receiver: PipeEnd,
    inherited_environment: Mapping[str, str],
    environment: WorkerEnvironment,
    result_sender: PipeEnd,
    stop_receiver: PipeEnd,
    start_time: float,
) -> None:
    """The entry point of a worker process: receive one job, and send back its result or an exception."""
    signals.install_stop_handlers(stop_receiver)
    try:
        job: WorkerJob = job_receiver.recv()
    except (EOFError, OSError):
        sys.exit(signals.STOPPED_EXIT_STATUS)
    try:
        os.environ.update(inherited_environment)  # The fork server has only the variables that it started with.
        processes.initialize_process(job.setup.threads, environment)
        processes.configure_training_process()
        from .worker import run_job

        result_sender.send(run_job(job, start_time))
    except TrainingInterrupted as interruption:
        result_sender.send(interruption)
    except Exception as error:
        is_peer_error = job.setup.processes > 1 and _BROKEN_CONNECTION.search(str(error))
        result_sender.send(PeerError(str(error)) if is_peer_error else RunError(_format_worker_error(error, job)))


def _format_worker_error(error: Exception, job: WorkerJob) -> str:
    """Return a message for an expected failure, and the traceback for any other."""
    if isinstance(error, RunError | InputError | FloatingPointError):
        return str(error)
    # torch's CPU allocator and safetensors raise generic exception types, so only their text identifies the cause.
    if isinstance(error, MemoryError) or "can't allocate memory" in str(error):
        return f"the machine ran out of memory. {OUT_OF_MEMORY_HINT}"
    if isinstance(error, OSError) or "os error" in str(error):
        return format_io_error(job.directory, error)
    return traceback.format_exc()
