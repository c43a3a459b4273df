"""Reading from every store, and what it costs."""

import os
import resource
import threading
import uuid

import pytest

from sparksummary import SparkSummaryWarning, StorageError, read_events, read_histograms, read_scalars
from sparksummary.reading import files
from sparksummary.storage.urls import resolve
from tests.format.by_hand import VERSION, event, flip, histogram, simple
from tests.support.faults import Faults


def points(*steps):
    return b"".join(event(step, simple("loss", step)) for step in steps)


def test_every_reader_on_every_store(logdir, monkeypatch):
    for name in ("_LOCAL_CHUNK_BYTES", "_REMOTE_CHUNK_BYTES"):
        monkeypatch.setattr(files, name, len(VERSION + points(1, 2)))  # files end before, at and past a chunk
    store, options = logdir.store(), {"storage_options": logdir.options}
    store.create("a [1] #é/tfevents.1", VERSION + points(1, 2))
    store.create("a [1] #é/tfevents.2", VERSION + points(2, 3, 4, 5))
    store.create("a [1] #é/tfevents.3", b"")
    store.create("tfevents.1", event(7, histogram("weights", 3)))

    table = read_scalars(logdir.url, **options)
    assert table.select(["run", "step"]).to_pydict() == {"run": ["a [1] #é"] * 5, "step": [1, 2, 3, 4, 5]}
    assert read_histograms(logdir.url, **options)["num"].to_pylist() == [3]
    one_file = read_events(f"{logdir.url}/tfevents.1", **options)
    assert [(run, event.step) for run, event in one_file] == [(".", 7)]
    with pytest.raises(FileNotFoundError, match="nowhere"):
        read_scalars(f"{logdir.url}/nowhere", **options)

    store.create("bad/tfevents.1", flip(points(1, 2), 20))
    with pytest.warns(SparkSummaryWarning, match=r"bad/tfevents\.1 .* offset 0 "):
        assert read_scalars(f"{logdir.url}/bad", **options)["step"].to_pylist() == [2]


@pytest.mark.compat
def test_thousands_of_files_need_few_descriptors(tmp_path):
    for step in range(2000):
        (tmp_path / f"tfevents.{step:04d}").write_bytes(points(step))
    read_scalars(tmp_path / "tfevents.0000")  # imports need descriptors too
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/dev/fd"))) + 4, limits[1]))
    try:
        table, events = read_scalars(tmp_path), list(read_events(tmp_path, raw=True))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert table["step"].to_pylist() == [event.step for _, event in events] == list(range(2000))


@pytest.mark.compat
def test_remote_files_are_fetched_concurrently_with_one_request_each():
    url = f"memory://{uuid.uuid4().hex}"
    for number in range(32):
        resolve(url, None).open().create(f"run{number // 2:02d}/tfevents.{number % 2}", points(number))
    together = threading.Barrier(8, timeout=30)
    with Faults(on_call=lambda verb, _: verb == "read" and together.wait()).installed() as faults:
        assert read_scalars(url)["step"].to_pylist() == list(range(32))
    assert sum(call.verb == "read" for call in faults.calls) == 32
    assert not faults.writes


@pytest.mark.compat
def test_a_file_is_read_past_its_listed_size(write_run):
    """https://github.com/tensorflow/tensorflow/issues/5438"""
    file = write_run(points(1))
    longer = VERSION + points(1, 2, 3)
    with Faults(on_call=lambda verb, _: verb == "read" and file.write_bytes(longer)).installed():
        assert read_scalars(file.parent, strict=True)["step"].to_pylist() == [1, 2, 3]


@pytest.mark.compat
def test_a_file_deleted_after_the_listing_is_an_error(write_run):
    file = write_run(points(1))
    deleting = Faults(on_call=lambda verb, _: verb == "read" and file.unlink())
    with deleting.installed(), pytest.raises(FileNotFoundError, match="deleted after it was listed"):
        read_scalars(file.parent)


@pytest.mark.compat
def test_a_failing_store_never_gives_a_short_table(write_run, tmp_path):
    write_run(points(1))
    write_run(points(2), run="other")
    with Faults().installed() as healthy:
        assert len(read_scalars(tmp_path)) == 2
    assert len(healthy.calls) > 3
    for call in range(len(healthy.calls)):
        with Faults(call, error=StorageError("down"), times=1).installed(), pytest.raises(StorageError):
            read_scalars(tmp_path)
