"""Regenerate sparksummary/_proto from the schemas beside this file: `python proto/generate.py`.

The compiler is pinned to protoc 25.1, because newer ones emit code that refuses to load on a protobuf
runtime older than themselves. It gets an environment of its own, since it also pins an old runtime.
"""

import hashlib
import subprocess
import venv
from pathlib import Path

GRPCIO_TOOLS = "1.62.3"  # has wheels for Python 3.10 to 3.12
PACKAGE = "sparksummary/_proto"
ROOT = Path(__file__).resolve().parent.parent
STAMP = ROOT / "proto" / "generated.sha256"


def install_compiler() -> Path:
    """Return a Python that can run the pinned compiler."""
    environment = ROOT / ".cache" / f"protoc-{GRPCIO_TOOLS}"
    python = environment / "bin" / "python"
    if not python.exists():
        venv.create(environment, with_pip=True)
    pip = [str(python), "-m", "pip", "--disable-pip-version-check"]
    # The compiler finds its bundled schemas through pkg_resources, which later setuptools dropped.
    subprocess.run([*pip, "install", "--quiet", f"grpcio-tools=={GRPCIO_TOOLS}", "setuptools<80"], check=True)
    return python


def digests() -> str:
    """The checksums of the schemas and of the code. If they differ from STAMP, one was edited alone."""
    paths = sorted([*ROOT.glob("proto/*.proto"), *ROOT.glob(f"{PACKAGE}/*_pb2.py*")])
    sums = {path: hashlib.sha256(path.read_text("utf-8").encode()).hexdigest() for path in paths}
    return "".join(f"{digest}  {path.relative_to(ROOT).as_posix()}\n" for path, digest in sums.items())


def main() -> None:
    protoc = [str(install_compiler()), "-m", "grpc_tools.protoc"]
    schemas = sorted(f"{PACKAGE}/{path.name}" for path in (ROOT / "proto").glob("*.proto"))
    # Registering the files under the package's path keeps them from clashing with anyone's event.proto.
    options = [f"--proto_path={PACKAGE}=proto", "--python_out=.", "--pyi_out=."]
    subprocess.run([*protoc, *options, *schemas], cwd=ROOT, check=True)
    STAMP.write_text(digests())


if __name__ == "__main__":
    main()
