"""PySpark's daemon, with the slow imports done before it forks. A failed task costs its worker.

sparksummary itself is left for each worker to import, as on a cluster.
"""

import contextlib
import importlib
import sys

from pyspark import daemon

SLOW = ("pandas", "pyarrow.compute", "google.protobuf.message", "pyspark.worker", "pyspark.testing.utils")

if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):  # the JVM reads the daemon's port from stdout
        for name in SLOW:
            with contextlib.suppress(ImportError):
                importlib.import_module(name)
    daemon.manager()
