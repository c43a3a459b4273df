"""What the filesystem under a local path can't do.

Buckets mounted as directories refuse appends, links or renames, or upload the whole file for each append.
Some are known by their mount; the others are learned from their first refusal, once per process.
"""

from __future__ import annotations

import errno
import functools
import os
import re

_REFUSALS = {errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EPERM, errno.EINVAL, errno.ESPIPE}
_REFUSALS |= {errno.ENOLCK, errno.EXDEV}
_BUCKET_DRIVERS = re.compile("gcsfuse|mountpoint-s3|s3fs|blobfuse|goofys|rclone")

_refused: set[tuple[str, str]] = set()


def allows(operation: str, directory: str) -> bool:
    """Whether "append", "link" or "rename" is worth trying in a directory."""
    if (operation, directory) in _refused:
        return False
    return operation == "rename" or not f"{directory}/".startswith(_bucket_mounts())


def note_refusal(operation: str, directory: str, error: OSError) -> bool:
    """Remember the error if it means that the operation never works here, and return whether it does."""
    if error.errno in _REFUSALS:
        _refused.add((operation, directory))
    return error.errno in _REFUSALS


def bucket_mounts_in(table: str) -> tuple[str, ...]:
    """The mount points of buckets in the text of /proc/mounts, each ending with a slash."""
    rows = (line.split() for line in table.splitlines())
    return tuple(
        re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), row[1]) + "/"
        for row in rows
        if len(row) > 2 and row[2].startswith("fuse") and _BUCKET_DRIVERS.search(f"{row[0]} {row[2]}")
    )


@functools.cache
def _bucket_mounts() -> tuple[str, ...]:
    databricks = ("/dbfs/", "/Volumes/") if "DATABRICKS_RUNTIME_VERSION" in os.environ else ()
    try:
        with open("/proc/mounts", errors="surrogateescape") as table:
            return databricks + bucket_mounts_in(table.read())
    except OSError:
        return databricks
