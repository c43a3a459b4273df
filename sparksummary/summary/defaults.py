"""The default writer, step, recording condition and name scope.

Each thread has its own. So has each Spark task: workers are reused, and what one task set must not send
another job's summaries to its run.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sparksummary.identity.workers import current_task

if TYPE_CHECKING:
    from sparksummary.summary.writer import SummaryWriter


@dataclass
class Defaults:
    task: int | None  # its attempt id
    writer: SummaryWriter | None = None
    step: Any = None
    condition: Callable[[object], bool] | None = None  # takes the step passed to the op; None records
    prefix: str = ""


_thread = threading.local()


def defaults() -> Defaults:
    context = current_task()
    task = None if context is None else context.taskAttemptId()
    found: Defaults | None = getattr(_thread, "defaults", None)
    if found is None or found.task != task:
        found = _thread.defaults = Defaults(task)
    return found


@contextlib.contextmanager
def changed(**changes: Any) -> Iterator[None]:
    """Set some of the defaults for a block, and restore only those."""
    current = defaults()
    before = {name: getattr(current, name) for name in changes}
    vars(current).update(changes)
    try:
        yield
    finally:
        vars(current).update(before)
