"""Fixtures for real stores. A server starts when a test first asks for it, and is shared from then on."""

import ctypes.util
import dataclasses
import importlib.util
import uuid

import pytest

from sparksummary.storage.urls import resolve
from tests.support.hdfs_cluster import Hdfs, SecureHdfs
from tests.support.installing import unavailable
from tests.support.minio_server import Minio

STORES = ["local", "hdfs", "webhdfs", "s3a"]


@dataclasses.dataclass(frozen=True)
class Logdir:
    """A URL that nothing is stored under yet.

    It works in any process that passes `options` as storage_options, or has `env` among its variables.
    """

    kind: str
    url: str
    options: dict = dataclasses.field(default_factory=dict)
    env: dict = dataclasses.field(default_factory=dict)

    def store(self, **options):
        return resolve(self.url, {**self.options, **options}).open()


def new_logdir(request, kind):
    """A fresh Logdir on one of STORES, starting only the server that it needs."""
    name = uuid.uuid4().hex[:12]
    if kind == "local":
        return Logdir(kind, str(request.getfixturevalue("tmp_path") / name))
    if kind == "s3a":
        minio = request.getfixturevalue("minio")
        return Logdir(kind, f"{minio.url}/{name}", dict(minio.options), dict(minio.env))
    hdfs = request.getfixturevalue("hdfs")
    return Logdir(kind, f"{hdfs.url if kind == 'hdfs' else hdfs.web_url}/logs/{name}")


@pytest.fixture(params=STORES)
def logdir(request):
    """Narrow it with `@pytest.mark.parametrize("logdir", ["s3a"], indirect=True)`."""
    return new_logdir(request, request.param)


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    _require("hdfs_native", "hdfs")
    cluster = Hdfs(tmp_path_factory.mktemp("hdfs"))
    yield cluster
    cluster.close()


@pytest.fixture(scope="module")
def secure_hdfs(tmp_path_factory):
    _require("hdfs_native", "hdfs")
    if not ctypes.util.find_library("gssapi_krb5"):
        unavailable("Kerberos tickets need the system's GSSAPI library (Debian: libgssapi-krb5-2)")
    cluster = SecureHdfs(tmp_path_factory.mktemp("secure-hdfs"))
    yield cluster
    cluster.close()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    _require("s3fs")
    server = Minio(tmp_path_factory.mktemp("minio"))
    yield server
    server.stop()


def _require(*modules):
    for module in modules:
        if importlib.util.find_spec(module) is None:
            unavailable(f"the package {module} is not installed")
