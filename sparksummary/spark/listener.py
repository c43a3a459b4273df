"""`StreamingListener`: the progress of streaming queries as scalars, by batch id. Runs on the driver."""

import collections
import threading
from collections.abc import Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, NoReturn

from pyspark.sql import Row
from pyspark.sql.streaming.listener import StreamingQueryListener

from sparksummary.errors import warn_caller
from sparksummary.spark.arguments import Writer, to_writer

_RATES = ("numInputRows", "inputRowsPerSecond", "processedRowsPerSecond")
_STATE = ("numRowsTotal", "numRowsUpdated", "numRowsRemoved", "numRowsDroppedByWatermark", "memoryUsedBytes")
_REMEMBERED_RUNS = 1000


class StreamingListener(StreamingQueryListener):
    """Log every batch of a session's queries. Pass it to `spark.streams.addListener` before they start.

    Tags begin with the query's name, or without one with the start of its id, and go on with Spark's names:
    `numInputRows`, the two rates, `durationMs/<phase>`, `state/<figure>` and `observed/<name>/<metric>`.
    """

    def __init__(self, writer: Writer) -> None:
        self._writer = to_writer(writer)
        self._changed = threading.Condition()
        self._ended: collections.deque[str] = collections.deque(maxlen=_REMEMBERED_RUNS)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a StreamingListener stays on the driver. With Spark Connect, that needs PySpark 4.")

    def wait_for(self, query: Any, timeout: float = 60) -> None:
        """Wait until all batches of a query that has stopped are logged. Spark reports them with a delay."""
        run = str(query.runId)
        with self._changed:
            if not self._changed.wait_for(lambda: run in self._ended, timeout):
                raise TimeoutError(
                    f"Spark did not report the end of the query within {timeout} s. Stop the query first, "
                    "and add the listener to its session before it starts."
                )

    def onQueryStarted(self, event: Any) -> None:
        pass

    def onQueryIdle(self, event: Any) -> None:
        pass

    def onQueryProgress(self, event: Any) -> None:
        progress = event.progress
        if "addBatch" not in progress.durationMs:  # a trigger that ran no batch has the next one's id
            return
        name = progress.name or f"query-{str(progress.id)[:8]}"
        began = datetime.fromisoformat(progress.timestamp.replace("Z", "+00:00")).timestamp()
        try:
            for tag, value in _numbers(name, _figures(progress)):
                self._writer.add_scalar(tag, value, progress.batchId, began)
        except (OSError, ValueError) as error:  # Spark would only put it in its own log
            warn_caller(f"the progress of batch {progress.batchId} of query {name!r} was not logged: {error}")

    def onQueryTerminated(self, event: Any) -> None:
        try:
            self._writer.flush()
        except OSError as error:
            warn_caller(str(error))
        finally:
            with self._changed:
                self._ended.append(str(event.runId))
                self._changed.notify_all()


def _figures(progress: Any) -> dict[str, Any]:
    operators = progress.stateOperators
    return {
        **{name: getattr(progress, name) for name in _RATES},
        "durationMs": progress.durationMs,
        "state": {name: sum(getattr(one, name) for one in operators) for name in _STATE if operators},
        "observed": progress.observedMetrics,
    }


def _numbers(tag: str, value: object) -> Iterator[tuple[str, float]]:
    """Nested values are flattened. Nulls and text have no curve."""
    if isinstance(value, Row):
        value = value.asDict()
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _numbers(f"{tag}/{name}", inner)
    elif isinstance(value, (int, float, Decimal)):
        yield tag, float(value)
