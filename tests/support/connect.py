"""A Spark Connect server on loopback, in a process of its own, with two cores and four attempts per task."""

import contextlib
import importlib.util
import socket

import pytest

from tests.support.installing import unavailable
from tests.support.loopback import free_ports
from tests.support.spark import ROOT
from tests.support.submit import Daemon, submit_command


@pytest.fixture(scope="session")
def connect_server(tmp_path_factory):
    """Its URL. The server and its workers can import `tests`."""
    if importlib.util.find_spec("grpc_status") is None:
        unavailable("Spark Connect needs pyspark[connect]")
    (port,) = free_ports(1)
    conf = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.executorEnv.PYTHONPATH": ROOT,
    }
    options = ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    home = tmp_path_factory.mktemp("connect")
    (home / "empty.properties").touch()
    command = submit_command(
        "spark-internal",
        properties=home / "empty.properties",
        conf=conf,
        options=["--master", "local[2,4]", *options],
    )
    with contextlib.closing(Daemon(command, home, {"PYTHONPATH": ROOT})) as server:
        server.wait_until(lambda: _listens(port), "the Spark Connect server to start")
        yield f"sc://127.0.0.1:{port}"


@pytest.fixture
def connect(connect_server):
    """A new Connect session. During the test, this process looks like a client with no classic session."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SparkContext, "_active_spark_context", None)
        patch.setattr(SparkSession, "_instantiatedSession", None)
        patch.setattr(SparkSession, "_activeSession", None)
        patch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
        patch.setenv("SPARK_REMOTE", connect_server)
        session = SparkSession.builder.remote(connect_server).create()
        yield session
        session.stop()


@pytest.fixture(params=[pytest.param("spark", id="classic"), "connect"])
def any_spark(request):
    """Runs a test on the classic session, and then on Connect."""
    return request.getfixturevalue(request.param)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
