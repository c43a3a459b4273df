"""The settings of a running Spark session reach the store, without Spark's copy of the driver's AWS keys."""

import logging
import os

import pytest

from sparksummary.errors import SparkSummaryWarning
from sparksummary.storage.urls import resolve

pytestmark = pytest.mark.spark


@pytest.fixture(autouse=True)
def without_clients(monkeypatch):
    """Nothing is contacted here, so this also runs where the extras aren't installed."""
    monkeypatch.setattr("sparksummary.storage.connecting.require_client", lambda location: None)


@pytest.fixture
def hadoop(spark):
    conf = spark.sparkContext._jsc.hadoopConfiguration()
    yield conf
    for name in ("fs.s3a.bucket.b.access.key", "fs.s3a.bucket.b.secret.key"):
        conf.unset(name)


@pytest.mark.compat
def test_keys_that_spark_copied_from_the_environment_do_not_travel(hadoop):
    assert hadoop.get("fs.s3a.secret.key") == os.environ["AWS_SECRET_ACCESS_KEY"]
    assert resolve("s3a://b/x").options == {"endpoint_url": os.environ["AWS_ENDPOINT_URL"]}


@pytest.mark.compat
def test_keys_that_the_user_set_travel_and_are_not_logged(hadoop, caplog):
    hadoop.set("fs.s3a.bucket.b.access.key", "chosen-key")
    hadoop.set("fs.s3a.bucket.b.secret.key", "chosen<&>secret")
    with caplog.at_level(logging.DEBUG), caplog.at_level(logging.DEBUG, "py4j"):
        options = resolve("s3a://b/x").options
    assert (options["key"], options["secret"]) == ("chosen-key", "chosen<&>secret")
    assert "chosen" not in caplog.text


@pytest.mark.compat
def test_the_default_filesystem_is_the_sessions(spark):
    spark.conf.set("fs.defaultFS", "hdfs://127.0.0.1:9")
    spark.conf.set("unrelated.separator", "\x01")
    try:
        assert resolve("hdfs:///logs").url == "hdfs://127.0.0.1:9/logs"
    finally:
        spark.conf.unset("fs.defaultFS")
        spark.conf.unset("unrelated.separator")


def test_a_connect_session_gives_its_settings(connect):
    settings = {"fs.defaultFS": "hdfs://127.0.0.1:9", "spark.hadoop.fs.s3a.endpoint": "http://127.0.0.1:7"}
    for name, value in settings.items():
        connect.conf.set(name, value)
    try:
        assert resolve("hdfs:///logs").url == "hdfs://127.0.0.1:9/logs"
        assert resolve("s3a://b/x").options == {"endpoint_url": "http://127.0.0.1:7"}
    finally:
        for name in settings:
            connect.conf.unset(name)


@pytest.mark.compat
def test_a_bare_path_warns_where_spark_would_look_on_hdfs(spark, monkeypatch, tmp_path):
    monkeypatch.setattr(spark.sparkContext, "master", "yarn")
    spark.conf.set("fs.defaultFS", "hdfs://127.0.0.1:9")
    try:
        with pytest.warns(SparkSummaryWarning, match="Write hdfs:///"):
            assert resolve(tmp_path).is_local
    finally:
        spark.conf.unset("fs.defaultFS")
