"""Waiting for the native module's work: progress, warnings, Ctrl-C and the async forms."""

import contextvars
import functools
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from ._errors import AuditorWarning, StoppedError
from ._native import Output, Task

if TYPE_CHECKING:
    from concurrent.futures import Executor

P = ParamSpec("P")
T = TypeVar("T")

POLL_MILLISECONDS = 100
# How long the requests in flight may take to finish after Ctrl-C. They are paid for.
GRACE_SECONDS = 3
# Each async call waits on a thread, and further calls wait for one of those.
MAX_ASYNC_CALLS = 256

_cancelled: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("cancelled", default=None)


def wait(task: Task, progress: bool, take_rows: Callable[[str], None] | None = None) -> Output:
    """Waits without the GIL. Any exception, such as that of Ctrl-C, stops the work."""
    display = _Display(progress)
    cancelled = _cancelled.get()
    try:
        has_ended = False
        while not has_ended:
            if cancelled is not None and cancelled.is_set():
                raise StoppedError("interrupted")
            has_ended = task.wait(POLL_MILLISECONDS)
            display.update(task)
            if take_rows is not None:
                take_rows(task.take_rows())
    except BaseException:
        _stop(task)
        raise
    finally:
        display.close()
    return task.result()


def asynchronous(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The function's async form. Cancelling it stops the work as Ctrl-C would."""

    @functools.wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        import asyncio  # Imported late, as tqdm is, so that the command starts quickly.

        cancelled = threading.Event()
        context = contextvars.copy_context()
        context.run(_cancelled.set, cancelled)
        work = _executor().submit(context.run, functools.partial(function, *args, **kwargs))
        try:
            return await asyncio.wrap_future(work)
        finally:
            cancelled.set()

    call.__name__ += "_async"
    call.__qualname__ += "_async"
    return call


@functools.cache
def _executor() -> "Executor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(MAX_ASYNC_CALLS, thread_name_prefix="agent_auditor")


if hasattr(os, "register_at_fork"):
    # A child has none of the threads, and would wait for them.
    os.register_at_fork(after_in_child=_executor.cache_clear)


def _stop(task: Task) -> None:
    """A second Ctrl-C ends the wait for the requests in flight."""
    task.cancel()
    try:
        _wait_briefly(task)
    finally:
        task.abort()
    _wait_briefly(task)


def _wait_briefly(task: Task) -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    while not task.wait(POLL_MILLISECONDS) and time.monotonic() < deadline:
        pass


class _Display:
    """Notes and a progress bar on standard error, if they are wanted. Warnings are always issued."""

    def __init__(self, is_wanted: bool) -> None:
        self._is_wanted = is_wanted
        self._bar: Any = None
        self._stage_number = 0

    def update(self, task: Task) -> None:
        for message in task.take_messages():
            if self._bar is not None:
                self._bar.clear()
            if message["is_warning"]:
                warnings.warn(message["text"], AuditorWarning, stacklevel=_callers_level())
            elif self._is_wanted:
                print(message["text"], file=sys.stderr)
        stage = task.stage() if self._is_wanted else None
        if stage is None or stage["number"] != self._stage_number:
            self.close()
        if stage is not None:
            if self._bar is None:
                from tqdm import tqdm

                self._stage_number = stage["number"]
                total = stage["total"] or None
                self._bar = tqdm(desc=stage["name"], total=total, initial=stage["done"], leave=False, delay=0.5)
            self._bar.update(stage["done"] - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def _callers_level() -> int:
    """The `stacklevel` of the first frame outside this package, for the function that calls this one."""
    frame, level = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    return level
