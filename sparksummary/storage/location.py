"""Where a store is and how to reach it, in a form that travels from the driver to executors."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from sparksummary.storage.local import LocalStore
from sparksummary.storage.remote import RemoteStore
from sparksummary.storage.store import Store, normal_name


@dataclasses.dataclass(frozen=True, repr=False)
class Location:
    """A resolved directory. It means the same in every process, whatever that one's working directory.

    Secrets are only ever in `options`, which no text made from a location shows.
    """

    scheme: str
    authority: str
    path: str
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if ":" in self.path and self.scheme.endswith(("hdfs", "viewfs")):
            name = next(part for part in self.path.split("/") if ":" in part)
            raise ValueError(f"{name!r} can't name a file or run on HDFS, which forbids ':' in names.")

    def __repr__(self) -> str:
        return f"Location({self.url!r})"

    @property
    def is_local(self) -> bool:
        return self.scheme == "file"

    @property
    def url(self) -> str:
        """An absolute path if local, and otherwise a URL. Nothing in it is percent-encoded."""
        return self.path if self.is_local else f"{self.scheme}://{self.authority}{self.path}"

    def child(self, name: str) -> Location:
        name = normal_name(name)
        if not name:
            return self
        return Location(self.scheme, self.authority, f"{self.path.rstrip('/')}/{name}", self.options)

    def open(self) -> Store:
        """The store here. Nothing is imported, contacted or created until it is used."""
        return LocalStore(self) if self.is_local else RemoteStore(self)
