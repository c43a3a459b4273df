"""Decide which points of a run survive its restarts and rewinds.

A point is dropped if a later point of its tag has the same or a lower step, or if a later SessionLog.START
has. So the survivors of a tag are in file order and in step order at once, with one point for each step.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparksummary._proto.event_pb2 import Event, SessionLog

Start = tuple[int, int]
"""A SessionLog.START: how many points came before it, and its step."""


def is_start(event: Event) -> bool:
    return event.session_log.status == SessionLog.START


def survivors(
    tag: NDArray[np.integer[Any]], step: NDArray[np.int64], starts: Sequence[Start] = ()
) -> NDArray[np.intp]:
    """Given points in file order, return the rows that survive, ordered by tag number and then by step."""
    if not len(tag):
        return np.empty(0, np.intp)
    tag = tag.astype(np.min_scalar_type(int(tag.max())), copy=False)  # narrow numbers get a radix sort
    order = np.argsort(tag, kind="stable")
    tag, ordered = tag.take(order), step.take(order)
    keep = np.ones(len(order), np.bool_)

    backward = (ordered[1:] <= ordered[:-1]) & (tag[1:] == tag[:-1])
    if backward.any():
        restarted = np.unique(tag[1:][backward])
        for first, stop in zip(
            tag.searchsorted(restarted), tag.searchsorted(restarted, "right"), strict=True
        ):
            keep[first : stop - 1] = ordered[first : stop - 1] < _least_from_here(ordered[first + 1 : stop])

    if starts and (covered := starts[-1][0]):
        rows, steps = np.array(starts, np.int64).T
        spared = np.ones(len(order), np.bool_)
        spared[:covered] = step[:covered] < np.repeat(_least_from_here(steps), np.diff(rows, prepend=0))
        keep &= spared.take(order)
    return order if keep.all() else order[keep]


def _least_from_here(steps: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.minimum.accumulate(steps[::-1])[::-1]
