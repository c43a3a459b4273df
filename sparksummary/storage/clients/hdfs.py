"""HDFS through hdfs-native, which speaks Hadoop's own protocol without a JVM.

Its client is used directly, because its fsspec wrapper cuts names at `#` and `?`.
"""

from __future__ import annotations

import builtins
import os
from typing import TYPE_CHECKING, Any

import hdfs_native

from sparksummary.storage.clients.base import HadoopClient, base_name, short_read
from sparksummary.storage.hdfs_options import process_user
from sparksummary.storage.store import Entry

if TYPE_CHECKING:
    from sparksummary.storage.location import Location

# RemoteStore retries, so the client need only try each NameNode of a name service.
_QUICK_FAILOVER = {
    "dfs.client.failover.max.attempts": "4",
    "dfs.client.failover.sleep.base.millis": "20",
    "dfs.client.failover.sleep.max.millis": "100",
}


class NativeHdfsClient(HadoopClient):
    def __init__(self, location: Location, options: dict[str, Any]) -> None:
        user = options.pop("user", None)
        if user and user != process_user():
            # Executors often run under a service account, and this is hdfs-native's only way to name a user.
            os.environ.setdefault("HADOOP_USER_NAME", user)
        login = {name: options.pop(name) for name in list(options) if name.startswith("kerberos_")}
        url = f"{location.scheme}://{location.authority}"
        self._client = hdfs_native.Client(url, {**_QUICK_FAILOVER, **options}, **login)

    def make_directory(self, path: str) -> None:
        self._client.mkdirs(path, create_parent=True)

    def list(self, path: str) -> builtins.list[Entry]:
        return [
            _entry(status) for status in self._client.list_status(path) if status.path.rstrip("/") != path
        ]

    def stat(self, path: str) -> Entry:
        return _entry(self._client.get_file_info(path))

    def read(self, path: str, start: int, end: int | None) -> bytes:
        reader = self._client.read(path)
        # hdfs-native silently leaves out the last block of a file that is open for writing.
        if (end is None or end > len(reader)) and (listed := self.stat(path).size) > len(reader):
            reader = self._client.read(path)  # it may just have been closed
            if listed > len(reader):
                raise short_read(listed, len(reader))
        end = len(reader) if end is None else min(end, len(reader))
        return bytes(reader.read_range(start, end - start)) if start < end else b""

    def write(self, path: str, data: bytes) -> None:
        file = self._client.create(path)
        file.write(data)
        file.close()

    def rename(self, source: str, target: str, overwrite: bool) -> None:
        self._client.rename(source, target, overwrite)

    def delete(self, path: str) -> None:
        self._client.delete(path)


def _entry(status: Any) -> Entry:
    return Entry(base_name(status.path), status.length, status.isdir, status.modification_time / 1000)
