"""Look up `spark.sparksummary.*` settings, wherever this process can see them."""

import os
import sys
from collections.abc import Callable, Iterable

from sparksummary.identity.workers import current_task
from sparksummary.storage.hadoop_conf import connect_session, spark_context

PREFIX = "spark.sparksummary."


def read_settings(names: Iterable[str]) -> dict[str, str]:
    """Those that are set. RDD tasks can't see settings, so SPARKSUMMARY_<NAME> variables count too."""
    lookup = _lookup()
    found = {name: lookup(PREFIX + name) or os.environ.get(f"SPARKSUMMARY_{name.upper()}") for name in names}
    return {name: value for name, value in found.items() if value}


def _lookup() -> Callable[[str], str | None]:
    if (task := current_task()) is not None:
        return lambda key: task.getLocalProperty(key)
    context = spark_context()
    session = connect_session()
    if session is None and context is not None:
        session = getattr(sys.modules["pyspark.sql"].SparkSession, "_instantiatedSession", None)
        if session is None:
            return lambda key: context._conf.get(key, None)
    return lambda key: session and session.conf.get(key, None)


def application_order() -> str | None:
    """On a driver: a name for its application that sorts after those of earlier ones."""
    context = spark_context()
    return None if context is None else f"{context.startTime:016d}"
