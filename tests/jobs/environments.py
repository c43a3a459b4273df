"""Pythons that have less installed than the one that runs the tests."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path


def run(*command, **options):
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def site_packages(python):
    return Path(sysconfig.get_path("purelib", vars={"base": python.parents[1]}))


def bare_python(home):
    venv.create(home, symlinks=True)
    return home / "bin" / "python"


def python_with_dependencies(home):
    """It sees this environment's packages, except sparksummary."""
    python = bare_python(home)
    for path in site_packages(Path(sys.executable)).iterdir():
        if "sparksummary" not in path.name and path.name != "__pycache__":
            (site_packages(python) / path.name).symlink_to(path)
    assert not can_import(python, "sparksummary")
    return python


def can_import(python, module):
    return subprocess.run([python, "-I", "-c", f"import {module}"], capture_output=True).returncode == 0
