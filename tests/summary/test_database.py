import contextlib
import pickle
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from sparksummary import StorageError, summary
from sparksummary._proto.event_pb2 import Event
from sparksummary._proto.graph_pb2 import AttrValue, GraphDef, NodeDef
from sparksummary._proto.summary_pb2 import Summary
from sparksummary.writing.database import Database
from tests.summary.every_op import DESCRIPTION, write_every_op

pytestmark = pytest.mark.compat

TENSORFLOWS = Path(__file__).parents[3] / "shared/corpus/tensorflow/db/summaries.sqlite"
ROWS = (
    "SELECT tag_name, plugin_name, step, dtype, shape, data FROM Tensors JOIN Tags ON series = tag_id "
    "WHERE dtype IS NOT NULL ORDER BY tag_name, step"
)


def query(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql).fetchall()


@pytest.fixture
def db(tmp_path):
    path = tmp_path / "new" / "summaries.sqlite"
    with summary.create_db_writer(path) as writer, writer.as_default(step=1):
        yield path


@pytest.fixture
def tensorflows(tmp_path):
    if not TENSORFLOWS.exists():
        pytest.skip("the corpus of files that TensorFlow wrote is not beside this checkout")
    return shutil.copyfile(TENSORFLOWS, tmp_path / "tensorflow.sqlite")


def test_each_op_is_readable_at_once_as_little_endian_bytes(db):
    summary.scalar("loss", 2.0)
    summary.generic("count", np.int64(2))
    summary.write("flags", [[True, False]])
    summary.write_raw_pb(Summary(value=[{"tag": "short", "tensor": {"dtype": 3, "int_val": [7]}}]))
    summary.text("note", "'); --")
    assert query(db, ROWS) == [
        ("count", "", 1, 9, "", bytes.fromhex("0200000000000000")),
        ("flags", "", 1, 10, "1,2", b"\1\0"),
        ("loss", "scalars", 1, 1, "", bytes.fromhex("00000040")),
        ("note", "text", 1, 7, "", b"'); --"),
        ("short", "", 1, 3, "", b"\7\0\0\0"),
    ]


def test_every_kind_is_stored_in_its_tensor_form(db):
    write_every_op()
    rows = {tag: (plugin, shape, data) for tag, plugin, _, _, shape, data in query(db, ROWS)}
    assert rows["image"] == ("images", "3", None)
    assert rows["audio"] == ("audio", "1,2", None)
    plugin, shape, data = rows["histogram"]
    left, right, counts = np.frombuffer(data).reshape(-1, 3).T
    assert (plugin, shape, counts.sum()) == ("histograms", f"{len(counts)},3", 500)
    assert (left < right).all()
    strings = (
        "SELECT s.data FROM TensorStrings s JOIN Tensors t ON tensor_rowid = t.rowid "
        "JOIN Tags ON series = tag_id WHERE tag_name = 'image' ORDER BY idx"
    )
    assert [data[:4] for (data,) in query(db, strings)] == [b"6", b"6", b"\x89PNG"]
    about = "SELECT description FROM Descriptions JOIN Tags ON id = tag_id WHERE tag_name = 'scalar'"
    assert query(db, about) == [(DESCRIPTION,)]


def test_the_same_tag_and_step_replaces_the_row_and_its_strings(db):
    summary.text("t", ["a", "b"])
    summary.text("t", ["c"])
    assert query(db, "SELECT shape FROM Tensors") == [("1",)]
    assert query(db, "SELECT data FROM TensorStrings") == [(b"c",)]


def test_a_second_kind_under_a_tag_is_refused(db):
    summary.scalar("t", 1)
    with pytest.raises(ValueError, match=r"'t'.*scalar"):
        summary.text("t", "a")
    assert [row[1] for row in query(db, ROWS)] == ["scalars"]


def test_a_graph_is_split_into_nodes_and_inputs_and_replaces_the_last(db):
    summary.graph(GraphDef(node=[{"name": "old"}, {"name": "older", "input": ["old"]}]))
    nodes = [
        NodeDef(name="a", op="Const", device="cpu", attr={"n": AttrValue(i=1)}),
        NodeDef(name="b", op="Add", input=["a:1", "^a"]),
        NodeDef(name="b", op="Neg", input=["nowhere"]),
    ]
    summary.graph(GraphDef(node=nodes, version=3))
    assert query(db, "SELECT graph_def FROM Graphs") == [(GraphDef(version=3).SerializeToString(),)]
    assert query(db, "SELECT node_name, op, device, node_def FROM Nodes ORDER BY node_id") == [
        ("a", "Const", "cpu", NodeDef(attr={"n": AttrValue(i=1)}).SerializeToString()),
        ("b", "Add", "", b""),
        (None, "Neg", "", NodeDef(name="b", input=["nowhere"]).SerializeToString()),
    ]
    inputs = "SELECT node_id, idx, input_node_id, input_node_idx, is_control FROM NodeInputs"
    assert query(db, inputs) == [(1, 0, 0, 1, 0), (1, 1, 0, 0, 1)]


@pytest.mark.parametrize("names", [("exp's", "run 1", "ada"), ("", "", "")])
def test_the_same_names_continue_the_run(tmp_path, names):
    path = tmp_path / "a b.db"
    for step, uri in enumerate([path, path.as_uri() + "?mode=rw"]):
        with summary.create_db_writer(uri, *names) as writer, writer.as_default():
            summary.scalar("x", 1, step)
            assert query(path, "SELECT finished_time FROM Runs") == [(None,)]
    with pytest.raises(RuntimeError, match="already closed"):
        writer.set_as_default()
    writer.init()
    with writer, writer.as_default():
        summary.scalar("x", 1, 2)
    found = query(
        path,
        "SELECT experiment_name, run_name, user_name, finished_time >= Runs.started_time, step FROM Runs "
        "LEFT JOIN Experiments USING (experiment_id) LEFT JOIN Users USING (user_id) "
        "JOIN Tags USING (run_id) JOIN Tensors ON series = tag_id",
    )
    assert sorted(found) == [(names[0] or None, names[1], names[2] or None, 1, step) for step in range(3)]


def test_threads_and_writers_can_share_a_database(tmp_path):
    def log(writer, tag):
        with writer.as_default():
            return all(summary.scalar(tag, step, step) for step in range(5))

    path = tmp_path / "db"
    with summary.create_db_writer(path) as one, summary.create_db_writer(path, run_name="two") as two:
        assert all(ThreadPoolExecutor(4).map(log, [one, one, two, two], "abcd"))
    assert len(query(path, ROWS)) == 20


def test_a_call_that_fails_changes_nothing(tmp_path):
    good = Event(summary={"value": [{"tag": "x", "simple_value": 1}]})
    with Database(tmp_path / "db") as database:
        run = database.open_run("<any name>")
        with pytest.raises(ValueError, match="GraphDef"):
            database.add_events(run, [good, Event(graph_def=b"\xff")])
        assert query(tmp_path / "db", ROWS) == []
        assert database.add_events(run, [good, Event(file_version="brain.Event:2")]) == 1


@pytest.mark.parametrize(
    "bad",
    [
        {"experiment_name": "\0"},
        {"experiment_name": "x" * 257},
        {"run_name": "<b>"},
        *({"user_name": name} for name in ("-hi", "hi-", "@", "hi\n")),
    ],
)
def test_bad_names_are_refused_before_a_file_is_made(tmp_path, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        summary.create_db_writer(tmp_path / "db", **bad)
    assert list(tmp_path.iterdir()) == []


def test_what_is_no_local_database_is_refused_and_left_alone(tmp_path):
    with pytest.raises(ValueError, match="local path or a file: URI, not a hdfs: URL"):
        summary.create_db_writer("hdfs:///logs/db")
    (tmp_path / "notes").write_text("not a database, " * 20)
    with pytest.raises(StorageError, match="notes: file is not a database"):
        summary.create_db_writer(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "not a database, " * 20


def test_the_writer_cannot_be_shipped(tmp_path):
    with summary.create_db_writer(tmp_path / "db") as writer, pytest.raises(TypeError, match="export"):
        pickle.dumps(writer)


def test_the_schema_and_the_rows_are_tensorflows(tensorflows, db):
    def schema(path):
        return {"".join(sql.split()) for (sql,) in query(path, "SELECT sql FROM sqlite_master")}

    assert schema(db) == schema(tensorflows)
    for step in range(3):
        summary.scalar("loss", step + 0.1, step)
        summary.generic("count", np.int64(2**40 + step), step=step)
    summary.write("vec", [1.0, 2.0, 0.0], 2)
    summary.write("str", "text", 2)
    assert query(db, ROWS) == [row for row in query(tensorflows, ROWS) if row[0] not in ("hist", "v2")]


def test_a_run_that_tensorflow_began_can_be_continued(tensorflows):
    with summary.create_db_writer(tensorflows, run_name="run0") as writer, writer.as_default():
        summary.scalar("loss", 5, 3)
    assert [row[2] for row in query(tensorflows, ROWS) if row[0] == "loss"] == [0, 1, 2, 3]
    assert query(tensorflows, "SELECT count(*) FROM Runs") == [(1,)]
