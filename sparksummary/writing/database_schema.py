"""The tables and indexes of TensorFlow's summary database. Queries written for it depend on these names."""

from collections.abc import Iterator

_ROW = "rowid INTEGER PRIMARY KEY"

_TABLES = {
    "Ids": "id INTEGER PRIMARY KEY",
    "Descriptions": "id INTEGER PRIMARY KEY, description TEXT",
    "Users": f"{_ROW}, user_id INTEGER NOT NULL, inserted_time REAL, user_name TEXT, email TEXT",
    "Experiments": f"{_ROW}, user_id INTEGER, experiment_id INTEGER NOT NULL, inserted_time REAL, "
    "started_time REAL, is_watching INTEGER, experiment_name TEXT",
    "Runs": f"{_ROW}, experiment_id INTEGER, run_id INTEGER NOT NULL, inserted_time REAL, "
    "started_time REAL, finished_time REAL, run_name TEXT",
    "Tags": f"{_ROW}, run_id INTEGER, tag_id INTEGER NOT NULL, inserted_time DOUBLE, tag_name TEXT, "
    "display_name TEXT, plugin_name TEXT, plugin_data BLOB",
    "Tensors": f"{_ROW}, series INTEGER, step INTEGER, dtype INTEGER, computed_time REAL, shape TEXT, "
    "data BLOB",
    "TensorStrings": f"{_ROW}, tensor_rowid INTEGER NOT NULL, idx INTEGER NOT NULL, data BLOB",
    "Graphs": f"{_ROW}, run_id INTEGER, graph_id INTEGER NOT NULL, inserted_time REAL, graph_def BLOB",
    "Nodes": f"{_ROW}, graph_id INTEGER NOT NULL, node_id INTEGER NOT NULL, node_name TEXT, op TEXT, "
    "device TEXT, node_def BLOB",
    "NodeInputs": f"{_ROW}, graph_id INTEGER NOT NULL, node_id INTEGER NOT NULL, idx INTEGER NOT NULL, "
    "input_node_id INTEGER NOT NULL, input_node_idx INTEGER, is_control INTEGER",
}

# Each is unique. A row is left out of one if a column in the last list is NULL.
_INDEXES = [
    ("UserIdIndex", "Users", "user_id", []),
    ("UserNameIndex", "Users", "user_name", ["user_name"]),
    ("UserEmailIndex", "Users", "email", ["email"]),
    ("ExperimentIdIndex", "Experiments", "experiment_id", []),
    ("ExperimentNameIndex", "Experiments", "user_id, experiment_name", ["experiment_name"]),
    ("RunIdIndex", "Runs", "run_id", []),
    ("RunNameIndex", "Runs", "experiment_id, run_name", ["run_name"]),
    ("TagIdIndex", "Tags", "tag_id", []),
    ("TagRunNameIndex", "Tags", "run_id, tag_name", ["run_id", "tag_name"]),
    ("TensorSeriesStepIndex", "Tensors", "series, step", ["series", "step"]),
    ("TensorStringIndex", "TensorStrings", "tensor_rowid, idx", []),
    ("GraphIdIndex", "Graphs", "graph_id", []),
    ("GraphRunIndex", "Graphs", "run_id", ["run_id"]),
    ("NodeIdIndex", "Nodes", "graph_id, node_id", []),
    ("NodeNameIndex", "Nodes", "graph_id, node_name", ["node_name"]),
    ("NodeInputsIndex", "NodeInputs", "graph_id, node_id, idx", []),
]


def statements() -> Iterator[str]:
    """SQL that creates whatever part of the schema is missing."""
    for table, columns in _TABLES.items():
        yield f"CREATE TABLE IF NOT EXISTS {table} ({columns})"
    for index, table, columns, required in _INDEXES:
        where = " WHERE " + " AND ".join(f"{column} IS NOT NULL" for column in required) if required else ""
        yield f"CREATE UNIQUE INDEX IF NOT EXISTS {index} ON {table} ({columns}){where}"
