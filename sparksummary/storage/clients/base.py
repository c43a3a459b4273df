"""What `RemoteStore` needs from a remote filesystem: single attempts, on absolute paths."""

from __future__ import annotations

import abc
import builtins
import contextlib
import enum
import re

from sparksummary.errors import StorageError
from sparksummary.storage.store import Entry, temporary_beside


class Failure(enum.Enum):
    """What an error means for the caller."""

    MISSING = enum.auto()
    TAKEN = enum.auto()
    DENIED = enum.auto()
    PERMANENT = enum.auto()
    TRANSIENT = enum.auto()


class Client(abc.ABC):
    """A connection to one server or bucket, shared by the threads of one process."""

    access_advice = "Check the credentials in storage_options, and what they may do there."

    def classify(self, error: BaseException) -> Failure:
        """What an error from one of the other methods means."""
        return classify_builtin(error)

    @abc.abstractmethod
    def make_directory(self, path: str) -> None:
        """Make a directory and its parents, on stores that have directories."""

    @abc.abstractmethod
    def list(self, path: str) -> builtins.list[Entry]:
        """The entries of a directory, by base name. A file has none."""

    @abc.abstractmethod
    def stat(self, path: str) -> Entry: ...

    @abc.abstractmethod
    def read(self, path: str, start: int, end: int | None) -> bytes:
        """The bytes of a range that is not empty, but may lie partly or wholly beyond the file's end."""

    @abc.abstractmethod
    def put(self, path: str, data: bytes, overwrite: bool) -> None:
        """Store a file whole or not at all, and make its parents."""

    @abc.abstractmethod
    def delete(self, path: str) -> None: ...


class RenamingClient(Client):
    """A filesystem that shows files while they are written, so each is written aside and then renamed."""

    def put(self, path: str, data: bytes, overwrite: bool) -> None:
        temporary = temporary_beside(path)
        try:
            self.write(temporary, data)
            self.rename(temporary, path, overwrite)
        except Exception:
            with contextlib.suppress(Exception):
                self.delete(temporary)
            raise

    @abc.abstractmethod
    def write(self, path: str, data: bytes) -> None:
        """Write and close a new file, and make its parents."""

    @abc.abstractmethod
    def rename(self, source: str, target: str, overwrite: bool) -> None: ...


class HadoopClient(RenamingClient):
    """HDFS, whose clients all pass on the name of the Java exception that the server threw."""

    access_advice = (
        "Check the directory's permissions and the user (HADOOP_USER_NAME). With Kerberos, the driver needs "
        "a ticket (kinit), and executors a ticket or a delegation token (HADOOP_TOKEN_FILE_LOCATION)."
    )

    def classify(self, error: BaseException) -> Failure:
        if not isinstance(error, StorageError):
            text = f"{getattr(error, 'exception', '')} {error}"
            for pattern, failure in _HADOOP_FAILURES:
                if re.search(pattern, text):
                    return failure
        return super().classify(error)


_HADOOP_FAILURES = [
    (r"\bParentNotDirectoryException|is not a directory|Parent path is not a dir", Failure.MISSING),
    (r"\b(Standby|Retriable|SafeMode)Exception", Failure.TRANSIENT),
    (r"\bFileNotFoundException", Failure.MISSING),
    (r"\bFileAlreadyExistsException", Failure.TAKEN),
    (r"\b(AccessControl|Authorization|Authentication|Security|Sasl)Exception|InvalidToken", Failure.DENIED),
    (r"^\s*(InvalidArgument|InvalidPath|UnsupportedFeature|UrlParseError)\(", Failure.PERMANENT),
    (r"SASL error|GSSAPI|Authentication failure|Permission denied", Failure.DENIED),
    (
        r"(QuotaExceeded|InvalidPath|PathComponentTooLong|IllegalArgument|ItemsExceeded)Exception",
        Failure.PERMANENT,
    ),
]


def classify_builtin(error: BaseException) -> Failure:
    """Unknown errors count as transient: a needless retry costs seconds, and a missed one costs a task."""
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return Failure.MISSING
    if isinstance(error, FileExistsError):
        return Failure.TAKEN
    if isinstance(error, PermissionError):
        return Failure.DENIED
    hopeless = StorageError | IsADirectoryError | ImportError | NotImplementedError | TypeError | ValueError
    return Failure.PERMANENT if isinstance(error, hopeless) else Failure.TRANSIENT


def base_name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def short_read(listed: int, readable: int) -> StorageError:
    return StorageError(
        f"it is listed with {listed} bytes but only {readable} can be read, because a writer has it open or "
        "died without closing it. Read it through webhdfs://, or close it with `hdfs debug recoverLease`"
    )
