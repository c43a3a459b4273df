"""Requests, bytes and time on MinIO and HDFS. A relay in front of each counts the requests."""

import collections
import contextlib
import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from benchmarks.measuring import Result, duration, require
from benchmarks.session import CORES, POINTS, local_spark, run_tasks
from sparksummary import SummaryWriter
from tests.support.faults import Faults
from tests.support.hdfs_cluster import Hdfs
from tests.support.minio_server import Minio
from tests.support.relay import Relay

TASKS = 200

_S3_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1")
_NAMENODE_CALL = re.compile(rb"\n[\x01-\x1f](\w+)\x12.org\.apache\.hadoop\.hdfs\.protocol\.ClientProtocol")


def run() -> Iterator[Result]:
    os.environ.update(
        AWS_ACCESS_KEY_ID=Minio.key, AWS_SECRET_ACCESS_KEY=Minio.secret, AWS_DEFAULT_REGION="us-east-1"
    )
    with contextlib.ExitStack() as stack:
        minio = Minio(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(minio.stop)
        os.environ["AWS_ENDPOINT_URL"] = minio.endpoint
        hdfs = Hdfs(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(hdfs.close)
        spark = stack.enter_context(local_spark())
        with Relay(minio.port) as relay:
            options = {**minio.options, "endpoint_url": f"http://127.0.0.1:{relay.port}"}
            yield from _measure("S3", spark, minio.url, options, relay)
        with Relay(int(hdfs.url.rpartition(":")[2])) as relay:
            yield from _measure("HDFS", spark, f"hdfs://127.0.0.1:{relay.port}/logs", {}, relay)


def _measure(
    name: str, spark: SparkSession, url: str, options: dict[str, Any], relay: Any
) -> Iterator[Result]:
    with SummaryWriter(f"{url}/warm-up", storage_options=options, reduce="mean") as writer:
        run_tasks(spark, 4 * CORES, writer)
    began = time.perf_counter()
    run_tasks(spark, TASKS, None)
    silent = (time.perf_counter() - began) * CORES / TASKS

    with Faults().installed() as driver:
        writer = SummaryWriter(f"{url}/run", storage_options=options, reduce="mean", merge_secs=None)
        relay.sent.clear()
        began = time.perf_counter()
        run_tasks(spark, TASKS, writer)
        secs, requests = (time.perf_counter() - began) * CORES / TASKS, _requests(relay, TASKS)
        size = sum(entry.size for entry in writer._store.list("_sparksummary")) / TASKS
        figure = f"{requests}; {size / 1e3:.1f} kB sent"
        yield Result(
            f"{name}: a task that logs {POINTS} points",
            duration(secs),
            f"not logging, {duration(silent)}",
            figure,
        )

        relay.sent.clear()
        driver.calls.clear()
        began = time.perf_counter()
        writer.close()
        secs = time.perf_counter() - began
    require(writer.report and writer.report.kept == TASKS * POINTS, f"the merge on {name}")
    moved = f"{driver.bytes_read / 1e6:.2f} MB read, {driver.bytes_written / 1e6:.2f} MB sent"
    figure = f"{_requests(relay, 1)}; {moved}"
    yield Result(f"{name}: merging and packing {TASKS} such tasks", duration(secs), "", figure)


def _requests(relay: Any, per: int) -> str:
    sent = bytes(relay.sent)
    kinds = [b"LIST" if b"list-type" in path else method for method, path in _S3_REQUEST.findall(sent)]
    counts = collections.Counter(kinds + _NAMENODE_CALL.findall(sent))
    return ", ".join(f"{count / per:.3g} {kind.decode()}" for kind, count in counts.most_common())
