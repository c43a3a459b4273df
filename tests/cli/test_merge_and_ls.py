import json
import signal
import subprocess

import pytest

from sparksummary import SummaryWriter
from tests.cli.commands import COMMAND, append, call, files_in, flip, scalars, start
from tests.merging.runs import Run


def listed(logdir):
    return {run["run"]: run for run in call("ls", logdir, "--json").json["runs"]}


def test_merge_takes_a_method_for_each_glob(tmp_path):
    run = Run(tmp_path)
    for partition in (0, 1):
        run.task(partition).log({0: 1 + partition}, "a=b/rows").log({0: 1 + partition}, "loss").seal()
    output = call("merge", tmp_path, "--reduce", "a=b/*=sum", "--reduce", "mean")
    assert "published  2 points" in output.out
    assert run.curves() == {(".", "a=b/rows"): {0: 3}, (".", "loss"): {0: 1.5}}
    assert not listed(tmp_path)["."]["unmerged"]


def test_merge_reports_damage(tmp_path):
    Run(tmp_path).task().log({0: 1, 1: 2}).seal()
    [path] = (tmp_path / "_sparksummary").iterdir()
    path.write_bytes(flip(path.read_bytes(), path.stat().st_size - 60))
    report = call("merge", tmp_path, "--json", code=3).json
    assert not report["ok"]
    assert report["damage"][0]["path"] == str(path)


def test_watch_follows_a_job_and_merges_once_more_when_stopped(tmp_path):
    run = Run(tmp_path / "job", "sum")
    task = run.task(0).log(dict.fromkeys(range(500), 1))
    command = [*COMMAND, "merge", tmp_path, "--watch", "--interval", "0.05", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
        try:
            assert json.loads(watcher.stdout.readline())["published"] == 500
            task.log({500: 1})
            assert json.loads(watcher.stdout.readline())["published"] == 1
            run.task(1).log(dict.fromkeys(range(501), 1)).seal()
        finally:
            watcher.send_signal(signal.SIGTERM)
        last = json.loads(watcher.stdout.readlines()[-1])
    assert (watcher.returncode, last["kept"], last["deferred"]) == (0, 1002, False)
    assert run.curve() == dict.fromkeys(range(501), 2)


def test_ls_shows_what_survives_a_restart(tmp_path):
    append(tmp_path, 1, scalars({1: 1, 2: 2, 9: 9}), start(3), scalars({3: float("nan")}))
    [tag] = listed(tmp_path)["."]["tags"]
    assert (tag["points"], tag["first_step"], tag["last_step"], tag["last_value"]) == (3, 1, 3, "NaN")
    assert call("ls", tmp_path).out.splitlines()[2].split() == ["x", "scalar", "3", "1..3", "nan"]


def test_ls_names_kinds_and_open_runs(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_histogram("weights", [1, 2], 5)
        writer.add_text("note", "hello", 6)
        writer.flush()
        assert listed(tmp_path)["."]["open"]
    run = listed(tmp_path)["."]
    assert not run["open"]
    assert [(tag["kind"], tag["last_step"]) for tag in run["tags"]] == [("text", 6), ("histogram", 5)]


@pytest.mark.parametrize(("reduce", "name"), [("mean", "job"), ("each", "job/partition=0")])
def test_ls_tells_what_is_not_merged_and_writes_nothing(tmp_path, reduce, name):
    run = Run(tmp_path / "job", reduce)
    task = run.task().log({0: 1, 1: 2})
    run.merge()
    task.log({2: 3, 3: 4}).log({7: 1}, "new")
    before = files_in(tmp_path)
    tags = listed(tmp_path)[name]["tags"]
    assert [(t["tag"], t["points"], t["unmerged_steps"]) for t in tags] == [
        ("new", 0, [7, 7]),
        ("x", 2, [2, 3]),
    ]
    assert "sparksummary merge" in call("ls", tmp_path).err
    assert files_in(tmp_path) == before

    run.merge()
    assert [(tag["points"], tag["unmerged_steps"]) for tag in listed(tmp_path)[name]["tags"]] == [
        (1, None),
        (4, None),
    ]


def test_ls_says_when_there_are_no_runs(tmp_path):
    assert "holds no runs" in call("ls", tmp_path).err
    assert call("ls", tmp_path, "--json").json == {"runs": []}
