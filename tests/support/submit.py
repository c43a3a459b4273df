"""Run Spark's own launchers in processes of their own: a script to its end, or a driver that takes calls."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from multiprocessing.connection import Client
from pathlib import Path

from tests.support.loopback import wait_until
from tests.support.spark import ROOT, SETTINGS

LOCAL = ROOT / "conf" / "local.properties"
QUICK_JVM = SETTINGS["spark.driver.extraJavaOptions"]


def spark_home():
    import pyspark

    return Path(pyspark.__file__).parent


def spark_env(extra=None):
    """A value of None in `extra` removes that variable."""
    scala = next((spark_home() / "jars").glob("scala-library-*.jar")).name.split("-")[2].rpartition(".")[0]
    env = {name: value for name, value in os.environ.items() if not name.startswith("SPARK_CONNECT")}
    env.update(SPARK_HOME=spark_home(), SPARK_SCALA_VERSION=scala, PYSPARK_PYTHON=sys.executable)
    env.update(extra or {})
    return {name: str(value) for name, value in env.items() if value is not None}


def submit_command(*arguments, properties=LOCAL, conf=None, options=()):
    settings = {**SETTINGS, **(conf or {})}
    command = [spark_home() / "bin" / "spark-submit", "--properties-file", properties, *options]
    command += [part for name, value in settings.items() for part in ("--conf", f"{name}={value}")]
    return [str(part) for part in (*command, *arguments)]


def submit(script, *arguments, cwd, env=None, check=True, timeout=300, **how):
    """Run `script` under spark-submit, and return a CompletedProcess with its output as text.

    `properties` is a file, `conf` holds settings that override it, and `options` are more flags.
    """
    command = submit_command(script, *arguments, **how)
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = subprocess.Popen(
            command, cwd=cwd, env=spark_env(env), stdout=out, stderr=err, start_new_session=True
        )
        try:
            process.wait(timeout)
        finally:
            _kill_group(process)
        out.seek(0), err.seek(0)
        result = subprocess.CompletedProcess(command, process.returncode, out.read(), err.read())
    assert not (check and result.returncode), f"{result.stdout[-6000:]}\n{result.stderr[-3000:]}"
    return result


class Daemon:
    """A process and its children, working in `home` and writing to the file `log` there."""

    def __init__(self, command, home, env=None):
        home.mkdir(parents=True, exist_ok=True)
        self.home = home
        with open(home / "log", "w") as log:
            self.process = subprocess.Popen(
                [str(part) for part in command],
                cwd=home,
                env=spark_env(env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def log(self):
        return (self.home / "log").read_text(errors="replace")

    def wait_until(self, condition, what):
        def holds():
            assert self.process.poll() is None, self.log()[-6000:]
            return condition()

        return wait_until(holds, what, 240)

    def close(self):
        _kill_group(self.process)


class Driver(Daemon):
    """One application under spark-submit, which several tests can share. Takes the keywords of `submit`.

    The driver can import `tests`. So can its executors, unless `conf` sets spark.executorEnv.PYTHONPATH.
    """

    def __init__(self, home, env=None, conf=None, **how):
        self._sockets = tempfile.TemporaryDirectory()  # a socket's path must be short
        self._address = os.path.join(self._sockets.name, "driver")
        self._connection = None
        script = Path(__file__).with_name("driver_program") / "serve_calls.py"
        conf = {"spark.executorEnv.PYTHONPATH": ROOT, **(conf or {})}
        super().__init__(submit_command(script, self._address, ROOT, conf=conf, **how), home, env)

    def call(self, function, *args, **kwargs):
        """Return `function(spark, *args, **kwargs)`, run on the driver. It may be a nested function."""
        from pyspark import cloudpickle

        self._connection = self._connection or self.wait_until(self._connect, "the driver to start")
        self._connection.send_bytes(cloudpickle.dumps((function, args, kwargs)))
        self.wait_until(self._connection.poll, f"{function.__name__} to return")
        failure, result = pickle.loads(self._connection.recv_bytes())
        assert failure is None, failure
        return result

    def close(self):
        super().close()
        self._sockets.cleanup()
        if self._connection:
            self._connection.close()

    def _connect(self):
        with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
            return Client(self._address)


def _kill_group(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
