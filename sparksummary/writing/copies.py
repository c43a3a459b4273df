"""Writers that stage: those that were built in a task, unpickled or forked.

All copies with one site share a file for as long as the process works as the same task, rank or process.
"""

from __future__ import annotations

import dataclasses
import functools
import os
import threading
import weakref
from collections.abc import Hashable

from sparksummary.errors import call_each, warn_caller
from sparksummary.identity import receipts
from sparksummary.identity.streams import at_batch_end, current_call, task_batch
from sparksummary.identity.task_end import at_task_end, in_child_of_task
from sparksummary.identity.workers import current_task, current_worker, task_attempt
from sparksummary.merging.concerns import warn_about
from sparksummary.merging.headers import Context, Task, Worker
from sparksummary.merging.logdirs import LogdirMerger
from sparksummary.merging.report import MergeReport
from sparksummary.storage.exiting import at_exit
from sparksummary.storage.forking import in_forked_child
from sparksummary.writing.lanes import Lane
from sparksummary.writing.outlets import StagedOutlet
from sparksummary.writing.recipe import Recipe
from sparksummary.writing.sink import Sink


class Shift:
    """What one site stages while this process is one worker: a file for the run, and one for each child."""

    def __init__(self, recipe: Recipe, worker: Worker) -> None:
        self.worker = worker
        self.place = _place()
        self.over = False
        self._recipe = recipe
        self._lock = threading.RLock()
        self._sinks: dict[str, tuple[Sink, StagedOutlet]] = {}
        task = current_task()
        self.batch = (task and task_batch(task)) or recipe.batch  # a UDF is pickled once, for all batches
        self.ends_with_task = task is not None and at_task_end(self._end)
        self._writes_through = task is not None and not self.ends_with_task and not in_child_of_task()

    def sink(self, child: str) -> Sink:
        with self._lock:
            if child not in self._sinks:
                recipe = self._recipe
                store = recipe.location.child(child).open()
                outlet = StagedOutlet(store, recipe.header(self.worker), recipe.check_shared)
                if recipe.options.raises:
                    outlet.check()
                if child:
                    self.sink("").add_note({"child": child})
                sink = Sink(outlet, recipe.options, owner=self)
                sink.writes_through |= self._writes_through
                self._sinks[child] = sink, outlet
            return self._sinks[child][0]

    def flush(self) -> None:
        sinks = list(self._sinks.values())
        for sink, outlet in sinks:
            _note_loss(sink, outlet)
        call_each(sink.flush for sink, _ in sinks)

    def _end(self, clean: bool) -> None:
        self.over = True
        call_each(functools.partial(self._finish, child, clean) for child in list(self._sinks))

    def _finish(self, child: str, clean: bool) -> None:
        sink, outlet = self._sinks[child]
        if not (outlet.stored or sink.waiting or sink.lost):
            return sink.close()
        _note_loss(sink, outlet)
        if clean:
            sink.note({"sealed": True})
        try:
            sink.close()
        except OSError:
            sink.abandon()  # the task fails, and another attempt logs it all again
            raise
        recipe = self._recipe
        if sink.lost:
            warn_caller(f"{sink.lost:,} events of this task could not be stored in {recipe.location.url}.")
        if clean and recipe.channel is not None:
            receipts.send(
                recipe.channel, receipts.Receipt(recipe.launch.id, child, outlet.header.file_id, sink.lost)
            )
        return None


def _note_loss(sink: Sink, outlet: StagedOutlet) -> None:
    if sink.lost:
        sink.note({"lost": {outlet.header.file_id: sink.lost}})


class _Shifts:
    """A shift lives while a writer refers to it, its task runs or a timer has to flush it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._shifts: weakref.WeakValueDictionary[Hashable, Shift] = weakref.WeakValueDictionary()
        self._hooked = False

    def current(self, recipe: Recipe) -> Shift:
        worker = current_worker(recipe.app, recipe.parent)
        key = recipe.location.url, recipe.launch.id, recipe.site, recipe.options, recipe.batch, worker
        with self._lock:
            shift = self._shifts.get(key)
            if shift is None or shift.over:
                shift = self._shifts[key] = Shift(recipe, worker)
            if not (self._hooked or shift.ends_with_task):
                self._hooked = True
                at_exit(self._flush)
            return shift

    def _flush(self) -> None:
        self._hooked = False
        call_each(shift.flush for shift in list(self._shifts.values()) if not shift.over)


_shifts = _Shifts()


class Copy:
    """The role of a writer that stages. Closing it ends nothing."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.report: MergeReport | None = None
        self._shift: Shift | None = None

    def __reduce__(self) -> tuple[type[Copy], tuple[Recipe]]:
        # The site stays: a new one in each attempt at a task would hide that they are the same work.
        recipe = self.recipe
        if (task := current_task()) is not None:
            parent, batch = task_attempt(task, recipe.app), task_batch(task) or recipe.batch
            return Copy, (dataclasses.replace(recipe, parent=parent, batch=batch),)
        batch = current_call().batch or recipe.batch
        return Copy, (dataclasses.replace(recipe, app=None, channel=None, batch=batch),)

    def here(self) -> Copy:
        return self

    def lane(self, child: str, context: Context, reopens: bool) -> Lane:
        shift = self._current()
        batch, steady = (shift.batch, True) if isinstance(shift.worker, Task) else current_call()
        if batch := batch or shift.batch:
            context = dataclasses.replace(context, stream=batch)
            at_batch_end(shift.flush)
        return Lane(shift.sink(child), context, steady and not shift.sink(child).writes_through)

    def flush(self) -> None:
        self._current().flush()

    def release(self) -> None:
        if not self._current().ends_with_task:
            self.flush()

    close = release

    def reopen(self) -> None:
        pass

    def settle(self) -> None:
        self.flush()

    def merge(self) -> MergeReport:
        if current_task() is not None:
            raise ValueError("a task can't merge. Call merge() or close() on the driver, after the action.")
        self.flush()
        self.report = LogdirMerger(self.recipe.location.open()).merge(keep_state=False)
        warn_about(self.report, self.recipe.location.url)
        return self.report

    def _current(self) -> Shift:
        shift = self._shift
        if shift is None or shift.over or shift.place != _place():
            shift = self._shift = _shifts.current(self.recipe)
        return shift


def _place() -> tuple[int, int | None]:
    """While this stays the same, so does the worker."""
    task = current_task()
    return os.getpid(), task and task.taskAttemptId()


def _after_fork() -> None:
    global _shifts
    _shifts = _Shifts()


in_forked_child(_after_fork)
