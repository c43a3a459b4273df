"""Sources: who logged a point. Each has one text, one place in the order and one sub-run name."""

import hashlib
import json
import math
import re
import urllib.parse
from typing import Any, NamedTuple

import numpy as np

KINDS = ("key", "partition", "rank", "process")
SUB_RUN = re.compile(f"({'|'.join(KINDS)})=")

_LONGEST_NAME = 200  # bytes; most file systems allow 255
_UNSAFE = re.compile(r"[^\w .,@+-]|[ .]$|(?<=tf)e(?=vents)")


class Source(NamedTuple):
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind}={self.name}"

    def order(self) -> tuple[int, float, str]:
        """Numbers come first, by value, and then text."""
        number = _parsed(self.name)
        plain = isinstance(number, (int, float)) and -1e300 < number < 1e300
        return KINDS.index(self.kind), float(number) if plain else math.inf, self.name

    def sub_run(self) -> str:
        """A directory name that every store accepts and TensorBoard can't take for an event file."""
        name = _UNSAFE.sub(lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), self.name)
        if len(name.encode()) > _LONGEST_NAME:
            digest = hashlib.sha256(self.name.encode()).hexdigest()[:16]
            name = f"{urllib.parse.quote(name[:12], safe='%')}~{digest}"
        return f"{self.kind}={name}"


def key_name(key: object) -> str:
    """The text of a key, the same in every process. A tuple of one, as applyInPandas passes, is its item."""
    plain = _plain(key)
    if isinstance(plain, list) and len(plain) == 1:
        plain = plain[0]
    if isinstance(plain, str) and plain and plain.isprintable() and _parsed(plain) is _NOT_JSON:
        return plain
    text = json.dumps(plain, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()


def _plain(key: object) -> Any:
    if isinstance(key, np.datetime64):
        return str(key)
    if isinstance(key, np.generic):
        key = key.item()
    if isinstance(key, float) and key.is_integer():  # pandas turns integers to floats in a batch with a null
        return int(key)
    if key is None or isinstance(key, (str, int, float)):
        return key
    if isinstance(key, (tuple, list)):
        return [_plain(part) for part in key]
    text = str(key)
    if isinstance(key, (set, frozenset, dict)) or re.search(r" at 0x[0-9a-fA-F]+", text):
        raise TypeError(
            f"a key must read the same in every process, which a {type(key).__name__} doesn't. "
            "Pass a string, a number, a date, None or a tuple of these."
        )
    return text


_NOT_JSON = object()


def _parsed(text: str) -> Any:
    if text[:1] not in '-0123456789"[{ ' and text.strip() not in ("null", "true", "false", "NaN", "Infinity"):
        return _NOT_JSON
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return _NOT_JSON
