"""Find the HDFS delegation token that YARN or Kubernetes gave this process, in the form WebHDFS takes.

The file is Hadoop's `Credentials` in its default format: "HDTS", a zero, a count, and per token five
length-prefixed fields (alias, identifier, password, kind, service). WebHDFS wants the last four in base64.
"""

from __future__ import annotations

import base64
import contextlib
import io
import os
import socket
from collections.abc import Iterable

from sparksummary.errors import StorageError

_KINDS = (b"HDFS_DELEGATION_TOKEN", b"WEBHDFS delegation", b"SWEBHDFS delegation")


def ambient_token(authority: str, addresses: Iterable[str]) -> str | None:
    """The token for a NameNode or name service, whose servers are at these "host:port" addresses."""
    path = os.environ.get("HADOOP_TOKEN_FILE_LOCATION")
    if not path or not os.path.exists(path):
        return None
    with open(path, "rb") as file:
        content = file.read()
    try:
        tokens = _parse(content)
    except (ValueError, IndexError):
        raise StorageError(f"{path} is not a Hadoop token file in the default (writable) format") from None
    names = {authority}
    for host in (address.rsplit(":", 1)[0] for address in addresses):
        names.add(host)
        with contextlib.suppress(OSError):
            names.add(socket.gethostbyname(host))
    # A service is "address:port" or "ha-hdfs:name". Another cluster must not be shown this one's token.
    return next((token for service, token in tokens if names & set(service.split(":"))), None)


def _parse(content: bytes) -> list[tuple[str, str]]:
    stream = io.BytesIO(content)
    if stream.read(5) != b"HDTS\0":
        raise ValueError
    tokens = []
    for _ in range(_number(stream)):
        _field(stream)
        start = stream.tell()
        _, _, kind, service = (_field(stream) for _ in range(4))
        if kind in _KINDS:
            token = base64.urlsafe_b64encode(content[start : stream.tell()]).rstrip(b"=")
            tokens.append((service.decode(), token.decode()))
    return tokens


def _field(stream: io.BytesIO) -> bytes:
    size = _number(stream)
    data = stream.read(size)
    if len(data) != size:
        raise ValueError
    return data


def _number(stream: io.BytesIO) -> int:
    """Hadoop's variable-length integer: below 128 as it is, or else a byte that says how many follow."""
    first = stream.read(1)[0]
    if first > 0x8F:
        raise ValueError
    return first if first < 0x80 else int.from_bytes(stream.read(0x90 - first), "big")
