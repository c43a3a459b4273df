"""Stock TensorBoard on loopback, with either loader, queried over HTTP.

A server takes seconds to start, so most tests share the session's pair:

    def test_something(boards):
        run = boards.new_run()
        ...  # write to run.path
        boards.expect(lambda board: board.scalars(run.name, "loss"), [(0, 1.5)])

`start_tensorboard(logdir)` starts a fresh server for one test.
"""

import contextlib
import importlib.util
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import pytest

LOADERS = ("rust", "python")
DEADLINE = 120  # seconds; reached only by a failing test

_KEEP_EVERY_POINT = ",".join(
    f"{plugin}=1000000" for plugin in ("scalars", "histograms", "images", "audio", "text", "pr_curves")
)
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def missing(reason):
    """Skip for lack of a program, except in CI, where everything must run."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def fetch(url, body=None, method=None):
    """The body of the response to a GET, or to a POST of `body` as JSON."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
    with _DIRECT.open(request, timeout=DEADLINE) as response:
        return response.read()


def poll(query, accept=bool, timeout=DEADLINE):
    """Return the first result of `query()` that is accepted, or the last one when time is up."""
    deadline = time.monotonic() + timeout
    while not accept(result := query()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return result


class Server:
    """A process that prints the port it chose. It and its children end with `stop`."""

    def __init__(self, command, port_pattern, env=None):
        self._directory = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._log = Path(self._directory.name, "output")
        self._port_pattern = port_pattern
        self._url = None
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command,
                stdout=log,
                stderr=log,
                env={**os.environ, **(env or {}), "TMPDIR": self._directory.name},
                start_new_session=True,
            )

    @property
    def url(self):
        """The address, once the server is up. Waiting only here lets several start at once."""
        if self._url is None:
            poll(lambda: re.search(self._port_pattern, self.output) or self._process.poll() is not None)
            found = re.search(self._port_pattern, self.output)
            assert found, f"{self._process.args} did not start:\n{self.output}"
            self._url = f"http://127.0.0.1:{found[1]}"
        return self._url

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def stop(self):
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._directory.cleanup()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()


class TensorBoard(Server):
    """One server. It reloads every second and samples nothing away. Queries answer [] for unknown data."""

    def __init__(self, logdir, loader="rust", *, flags=(), env=None):
        if importlib.util.find_spec("tensorboard") is None:
            missing("TensorBoard is not installed")
        self.loader = loader
        command = [
            *(sys.executable, "-m", "tensorboard.main", f"--logdir={logdir}"),
            *("--host=127.0.0.1", "--port=0", "--reload_interval=1"),
            "--load_fast=" + {"rust": "true", "python": "false"}[loader],
            f"--samples_per_plugin={_KEEP_EVERY_POINT}",
            *flags,
        ]
        super().__init__(command, r"at http://127\.0\.0\.1:(\d+)/", env)

    def get(self, route, body=None, **parameters):
        """The bytes served at a route under /data/, such as "plugin/images/individualImage"."""
        query = "?" + urllib.parse.urlencode(parameters) if parameters else ""
        return fetch(f"{self.url}/data/{route}{query}", body)

    def json(self, route, body=None, **parameters):
        """The JSON served at a route, or `None` on an HTTP error, which is how some plugins say "no data"."""
        try:
            return json.loads(self.get(route, body, **parameters))
        except urllib.error.HTTPError as error:
            error.close()
            return None

    def runs(self):
        return sorted(self.json("runs"))

    def tags(self, run, plugin="scalars"):
        return sorted((self.json(f"plugin/{plugin}/tags") or {}).get(run, ()))

    def scalars(self, run, tag):
        """[(step, value)] in the order served. Values have been through float32."""
        points = self.json("plugin/scalars/scalars", run=run, tag=tag) or []
        return [(step, float(value)) for _, step, value in points]

    def histograms(self, run, tag):
        """[(step, [[left, right, count], ...])]. The route serves at most 500 steps."""
        points = self.json("plugin/histograms/histograms", run=run, tag=tag) or []
        return [(step, buckets) for _, step, buckets in points]

    def images(self, run, tag):
        """[(step, encoded image)]"""
        points = self.json("plugin/images/images", run=run, tag=tag) or []
        return [
            (point["step"], self.get(f"plugin/images/individualImage?{point['query']}")) for point in points
        ]

    def audio(self, run, tag):
        """[(step, WAV file)]"""
        points = self.json("plugin/audio/audio", run=run, tag=tag) or []
        return [
            (point["step"], self.get(f"plugin/audio/individualAudio?{point['query']}")) for point in points
        ]

    def text(self, run, tag):
        """[(step, HTML)]"""
        return [
            (point["step"], point["text"]) for point in self.json("plugin/text/text", run=run, tag=tag) or []
        ]

    def pr_curves(self, run, tag):
        """One dict per step, with "step", "precision", "recall", "true_positives" and so on."""
        return (self.json("plugin/pr_curves/pr_curves", run=run, tag=tag) or {}).get(run, [])

    def hparams(self, under=""):
        """{run: (hyperparameters, {metric: last value})} for rows whose run starts with `under`."""
        request = {"allowedStatuses": ["STATUS_UNKNOWN", "STATUS_SUCCESS"], "sliceSize": 10_000}
        groups = (self.json("plugin/hparams/session_groups", request) or {}).get("sessionGroups", [])
        return {
            session["name"]: (
                group["hparams"],
                {m["name"]["tag"]: m["value"] for m in session["metricValues"]},
            )
            for group in groups
            for session in group["sessions"]
            if session["name"].startswith(under)
        }

    def wait_for(self, query, timeout=DEADLINE):
        """Return `query(self)` as soon as it is not empty."""
        result = poll(lambda: query(self), timeout=timeout)
        assert result, f"the {self.loader} loader served nothing:\n{self.output}"
        return result

    def expect(self, query, expected, timeout=DEADLINE):
        """Wait until `query(self) == expected`."""
        served = poll(lambda: query(self), lambda result: result == expected, timeout)
        assert served == expected, f"the {self.loader} loader served {served!r}, not {expected!r}"


@dataclass(frozen=True)
class Run:
    name: str  # as TensorBoard names it
    path: Path  # not yet created


class Boards:
    """Both loaders watching one local directory. Iterate to get each `TensorBoard`."""

    def __init__(self, logdir):
        self.logdir = Path(logdir)
        self.rust, self.python = (TensorBoard(logdir, loader) for loader in LOADERS)
        self._numbers = itertools.count()

    def __iter__(self):
        return iter((self.rust, self.python))

    def new_run(self):
        name = f"run{next(self._numbers):04d}"
        return Run(name, self.logdir / name)

    def expect(self, query, expected, timeout=DEADLINE):
        """Wait until `query(board) == expected` on both loaders."""
        for board in self:
            board.expect(query, expected, timeout)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for board in self:
            board.stop()


@pytest.fixture(scope="session")
def boards(tmp_path_factory):
    """The shared pair. Put no damaged file under it: one bad record stops the Python loader for all runs."""
    with Boards(tmp_path_factory.mktemp("boards")) as pair:
        yield pair


@pytest.fixture
def start_tensorboard():
    """A function (logdir, loader="rust", *, flags=(), env=None) whose servers end with the test."""
    with contextlib.ExitStack() as servers:
        yield lambda *arguments, **options: servers.enter_context(TensorBoard(*arguments, **options))
