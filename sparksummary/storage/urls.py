"""Turn what a user typed into a `Location`. Runs on the driver."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from sparksummary.storage.location import Location

__all__ = ["Location", "resolve"]


def resolve(url: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> Location:
    text = os.fsdecode(url).removeprefix("file://")
    if "://" in text:
        raise ValueError(f"unknown scheme in {text!r}")
    return Location("file", "", os.path.abspath(os.path.expanduser(text)))
