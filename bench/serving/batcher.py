"""Predict the texts of concurrent requests in one call."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from ...corpora.spans import Prediction

# Beyond this, a larger batch is no faster, and would only delay its first request.
_MAX_BATCH_CHARACTERS = 4096


class _Request[Result](NamedTuple):
    texts: Sequence[str]
    build_result: Callable[[list[Prediction]], Result]
    future: Future[Result]


class RequestBatcher[Result]:
    """Calls `predict` on one worker thread, which gives each batch all the cores.

    A batch is the requests that arrived during the previous call, in order, so no request waits for a timer.
    """

    def __init__(self, predict: Callable[[list[str]], list[Prediction]]) -> None:
        self._predict = predict
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._pending: deque[_Request[Result]] = deque()

    def submit(self, texts: Sequence[str], build_result: Callable[[list[Prediction]], Result]) -> Future[Result]:
        """Return a future of `build_result` of the predictions for `texts`. It runs on the worker thread."""
        request = _Request(texts, build_result, Future())
        self._pending.append(request)
        self._executor.submit(lambda: self._process_batch(self._take_batch()))
        return request.future

    def _take_batch(self) -> list[_Request[Result]]:
        batch, character_count = [], 0
        while self._pending:
            character_count += sum(map(len, self._pending[0].texts))
            if batch and character_count > _MAX_BATCH_CHARACTERS:
                break
            request = self._pending.popleft()
            if request.future.set_running_or_notify_cancel():
                batch.append(request)
        return batch

    def _process_batch(self, batch: list[_Request[Result]]) -> None:
        if not batch:
            return
        try:
            predictions = iter(self._predict([text for request in batch for text in request.texts]))
            results = [request.build_result([next(predictions) for _ in request.texts]) for request in batch]
        except Exception as error:
            if len(batch) == 1:
                batch[0].future.set_exception(error)
            else:  # Only the request that caused the error may fail.
                for request in batch:
                    self._process_batch([request])
        else:
            for request, result in zip(batch, results, strict=True):
                request.future.set_result(result)
