"""Run code as a user's script would: in an interpreter of its own, with its own environment."""

import os
import subprocess
import sys
import textwrap


def run_script(code, *arguments, env=(), timeout=120):
    """The finished process, which must succeed. A variable set to None in `env` is removed."""
    variables = {name: str(value) for name, value in {**os.environ, **dict(env)}.items() if value is not None}
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done
