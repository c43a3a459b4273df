"""TFRecordWriter and read_records."""

import gzip
import itertools
import os
import pickle
import random
import subprocess
import sys
import tracemalloc
import zlib

import pytest

from sparksummary import (
    DamageError,
    SparkSummaryWarning,
    StorageError,
    TFRecordCompressionType,
    TFRecordOptions,
    TFRecordWriter,
    read_records,
)
from sparksummary.reading import tfrecords
from tests.format.by_hand import LIMIT, flip, header, record
from tests.support.faults import Faults, refusing_mount

pytestmark = pytest.mark.filterwarnings("error::sparksummary.SparkSummaryWarning")

INFLATE = {"": bytes, "GZIP": gzip.decompress, "ZLIB": zlib.decompress}
DEFLATE = {"": bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}
RECORDS = [b"", b"a", random.Random(0).randbytes(1_200_000), b"last"]  # more than the writer buffers
FRAMED = b"".join(map(record, RECORDS))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.tfrecord"


def write(path, records, *options, **keywords):
    with TFRecordWriter(path, *options, **keywords) as writer:
        for payload in records:
            writer.write(payload)


@pytest.mark.parametrize("compression", INFLATE)
def test_round_trip_on_every_store(logdir, compression):
    url, options = f"{logdir.url}/new dir/data", {"storage_options": logdir.options}
    write(url, [b"replaced"], **options)
    write(url, RECORDS, compression, **options)
    assert INFLATE[compression](logdir.store().read("new dir/data")) == FRAMED
    assert list(read_records(url, strict=True, **options)) == RECORDS


def test_flush_and_errors_on_every_store(logdir):
    url, options = f"{logdir.url}/data", {"storage_options": logdir.options}
    with TFRecordWriter(url, **options) as writer:
        assert list(read_records(url, **options)) == []
        for count in (1, 2):
            writer.write(b"x")
            writer.flush()
            assert list(read_records(url, **options)) == [b"x"] * count
    for call in (TFRecordWriter, read_records):
        with pytest.raises(IsADirectoryError):
            call(logdir.url, **options)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        read_records(f"{logdir.url}/nowhere", **options)


@pytest.mark.compat
class TestWriting:
    @pytest.mark.parametrize(
        ("options", "compression"),
        [
            (None, ""),
            (0, ""),
            (1, "ZLIB"),
            (TFRecordCompressionType.GZIP, "GZIP"),
            (TFRecordOptions(), ""),
            (TFRecordOptions(TFRecordCompressionType.ZLIB, window_bits=9, mem_level=1), "ZLIB"),
            (TFRecordOptions("GZIP", compression_level=0, window_bits=31, flush_mode=2), "GZIP"),
        ],
    )
    @pytest.mark.parametrize("records", [[], [b"abc"]], ids=len)
    def test_every_way_to_name_a_compression(self, options, compression, records, path):
        write(path, records, options)
        assert INFLATE[compression](path.read_bytes()) == b"".join(map(record, records))
        assert list(read_records(path, options)) == list(read_records(path)) == records
        assert TFRecordOptions.get_compression_type_string(options) == compression

    @pytest.mark.parametrize(
        ("options", "error"),
        [
            ("gzip", ValueError),
            ("NONE", ValueError),
            (3, ValueError),
            (True, TypeError),
            ({}, TypeError),
            (TFRecordOptions("GZIP", compression_level=99), ValueError),
            (TFRecordOptions("ZLIB", window_bits=-15), ValueError),
        ],
    )
    def test_bad_options_leave_an_existing_file_alone(self, options, error, path):
        path.write_bytes(b"precious")
        with pytest.raises(error, match=r"compression|window_bits"):
            TFRecordWriter(path, options)
        assert path.read_bytes() == b"precious"

    def test_a_bad_record_leaves_the_writer_usable(self, path):
        with TFRecordWriter(path) as writer:
            with pytest.raises(TypeError, match="not int"):
                writer.write(5)
            for payload in ("é", bytearray(b"b"), memoryview(b"c")):
                writer.write(payload)
        assert list(read_records(path)) == ["é".encode(), b"b", b"c"]

    def test_a_closed_writer_raises_os_errors(self, path):
        writer = TFRecordWriter(path)
        writer.close()
        writer.close()
        for call in (lambda: writer.write(b"x"), writer.flush):
            with pytest.raises(OSError, match="closed"):
                call()

    def test_a_file_in_place_of_a_parent_is_an_os_error(self, path):
        path.touch()
        with pytest.raises(OSError, match="a file is in the way"):
            TFRecordWriter(path / "below")

    def test_pickling_says_what_to_do(self, path):
        with TFRecordWriter(path) as writer, pytest.raises(TypeError, match="inside each task"):
            pickle.dumps(writer)

    def test_flush_shows_compressed_records(self, path):
        with TFRecordWriter(path, "GZIP") as writer:
            writer.write(b"early")
            writer.flush()
            with pytest.warns(SparkSummaryWarning, match="cut off"):
                assert list(read_records(path)) == [b"early"]

    def test_exit_closes_a_writer_and_a_fork_does_not(self, path):
        code = """if True:
            import os, sys, sparksummary
            writer = sparksummary.TFRecordWriter(sys.argv[1], "GZIP")
            writer.write(b"before")
            if not os.fork():
                sys.exit()
            os.wait()
            writer.write(b"after")
        """
        subprocess.run([sys.executable, "-c", code, path], check=True)
        assert list(read_records(path, strict=True)) == [b"before", b"after"]

    def test_a_mount_that_refuses_appends(self, path):
        with refusing_mount(path.parent):
            write(path, RECORDS)
        assert path.read_bytes() == FRAMED

    @pytest.mark.parametrize("appendable", [True, False])
    @pytest.mark.parametrize("when", ["before", "during", "after"])
    def test_a_failure_at_any_store_call_loses_and_doubles_nothing(self, when, appendable, path):
        for call in itertools.count(2):  # the constructor makes two
            faults = Faults(call, when, error=StorageError("down"), times=1, appendable=appendable)
            with faults.installed():
                writer = TFRecordWriter(path, "ZLIB")
            raised = 0
            for action in [lambda w: w.write(b"x"), TFRecordWriter.flush] * 3 + [TFRecordWriter.close] * 2:
                try:
                    action(writer)
                except StorageError:
                    raised += 1
            assert raised == faults.failures
            assert list(read_records(path, strict=True)) == [b"x"] * 3, f"failure at call {call}"
            if not faults.crashed:
                break
        assert call > 4


@pytest.mark.compat
class TestReading:
    @pytest.mark.parametrize("length", [0x9C78, 0x088B1F], ids=["zlib", "gzip"])
    def test_a_length_that_looks_like_a_signature(self, length, path):
        path.write_bytes(record(bytes(length)))
        assert list(read_records(path)) == [bytes(length)]

    def test_joined_gzip_members(self, path):
        path.write_bytes(gzip.compress(FRAMED[:20]) + gzip.compress(FRAMED[20:]))
        assert list(read_records(path, strict=True)) == RECORDS

    @pytest.mark.parametrize(("actual", "named"), list(itertools.permutations(DEFLATE, 2)))
    def test_the_wrong_compression(self, actual, named, path):
        path.write_bytes(DEFLATE[actual](record(b"x")))
        with pytest.raises(DamageError, match=f"looks like {actual or 'NONE'}"):
            list(read_records(path, named))

    @pytest.mark.parametrize("compression", DEFLATE)
    def test_a_damaged_record(self, compression, path):
        path.write_bytes(DEFLATE[compression](record(b"a") + flip(record(b"b"), 12) + record(b"c")))
        with pytest.warns(SparkSummaryWarning, match=r"data\.tfrecord.* 17 bytes at offset 17 "):
            assert list(read_records(path)) == [b"a", b"c"]
        with pytest.raises(DamageError, match="offset 17 "):
            list(read_records(path, strict=True))

    @pytest.mark.parametrize("compression", DEFLATE)
    def test_a_file_that_is_cut_off(self, compression, path):
        path.write_bytes(DEFLATE[compression](FRAMED)[:5000])
        with pytest.warns(SparkSummaryWarning, match="offset 33 .*cut off"):
            assert list(read_records(path)) == RECORDS[:2]
        with pytest.raises(DamageError, match="cut off"):
            list(read_records(path, strict=True))

    @pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
    def test_a_corrupt_stream(self, compression, path):
        path.write_bytes(flip(DEFLATE[compression](record(b"x")), -1))
        with pytest.raises(DamageError, match=f"{compression} stream is corrupt"):
            list(read_records(path))

    @pytest.mark.parametrize("claim", [header(LIMIT + 1), b""], ids=["long-record", "no-record"])
    def test_a_stream_that_inflates_past_the_limit_is_refused_in_little_memory(
        self, claim, path, monkeypatch
    ):
        monkeypatch.setattr(tfrecords, "MAX_RECORD_BYTES", 32 << 20)
        path.write_bytes(gzip.compress(record(b"kept") + claim) + gzip.compress(bytes(1 << 20)) * 1024)
        records = read_records(path)
        assert next(records) == b"kept"
        tracemalloc.start()
        try:
            with pytest.raises(DamageError, match=r"inflates past the limit .* offset 20 "):
                next(records)
            assert tracemalloc.get_traced_memory()[1] < 16 << 20
        finally:
            tracemalloc.stop()


def test_a_pipe_is_not_replaced(path):
    os.mkfifo(path)
    with pytest.raises(StorageError, match="a device or a pipe"):
        TFRecordWriter(path)
    assert path.is_fifo()
